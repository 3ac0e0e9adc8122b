"""The scheduler's policy, compiled without Xen. plan_policy.c drives it."""

from pathlib import Path

import pytest

from scripts.common import ROOT, run
from tests.common.compiling import compile_c

SCHED = ROOT / "xen/common/sched"


def plan(*units, cores=4, threads=4):
    """Each unit is (home, starting node, weight[, periods awake]). Returns nodes, and moves."""
    files = [SCHED / f"plan-{name}.c" for name in ("shares", "nodes")]
    driver = Path(__file__).with_name("plan_policy.c")
    flags = (f"-I{SCHED}", "-fsanitize=address,undefined", "-fno-sanitize-recover=all")
    program = compile_c("plan-policy", driver, *files, *flags, needs=files)
    fields = (cores, threads, *(field for unit in units for field in (*unit, 0b1111)[:4]))
    *nodes, moves = map(int, run(program, *map(str, fields)).split())
    return nodes, moves


def test_units_go_home_and_then_stay():
    assert plan(*[(0, 1, 256)] * 3, *[(1, 0, 256)] * 3) == ([0, 0, 0, 1, 1, 1], 6)


def test_only_the_excess_leaves_a_full_home():
    nodes, moves = plan(*[(0, 0, 256)] * 6)

    assert (nodes.count(1), moves) == (2, 2)


@pytest.mark.parametrize(("units", "away"), [(4, 0), (6, 2), (8, 4)])
def test_an_idle_core_next_door_beats_a_sibling_thread(units, away):
    assert plan(*[(0, 0, 256)] * units, threads=8)[0].count(1) == away


def test_an_even_overload_moves_nothing():
    assert plan(*[(0, 0, 256)] * 10, *[(1, 1, 256)] * 10) == ([0] * 10 + [1] * 10, 0)


def test_an_overload_is_evened_out_by_weight():
    nodes, _ = plan(*[(0, 0, 512)] * 8, *[(1, 1, 128)] * 8)

    assert (nodes[:8].count(1), nodes[8:].count(0)) == (3, 0)


def test_units_that_are_awake_together_need_room_together():
    assert plan(*[(0, 0, 256, 0b0011)] * 8)[0].count(1) == 4


def test_units_that_are_awake_in_turn_need_no_room_for_each_other():
    assert plan(*[(0, 0, 256, 0b0011)] * 4, *[(0, 0, 256, 0b1100)] * 4) == ([0] * 8, 0)


def test_the_units_of_least_weight_leave():
    assert plan(*[(0, 0, 512)] * 4, *[(0, 0, 256)] * 2)[0] == [0, 0, 0, 0, 1, 1]
