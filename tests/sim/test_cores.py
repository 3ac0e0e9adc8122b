"""Sibling threads, idle cores and the cost of moves, in the simulator."""

import pytest

from tests.common.shapes import SHAPES
from tests.sim import bursty, loads, random_hosts
from tests.sim.random_hosts import NODES
from tests.sim.script import Script

TWO, CROSSED = SHAPES["two-socket"].with_smt(), SHAPES["crossed"].with_smt()
pytestmark = pytest.mark.parametrize("sched", ["credit", "credit2"])


def settled(script):
    script.run(1000)
    script.measure(1000)
    return script.play()[-1]


def cores_of_work(report):
    return sum(vcpu.work for vcpu in report.vcpus) / 1e9


def test_busy_vcpus_take_idle_cores_next_door_before_threads_at_home(flavour, sched):
    script = Script(flavour, TWO, sched)
    script.create(1, [0], vcpus=8)

    assert cores_of_work(settled(script)) == pytest.approx(4 + 4 / 1.33, rel=0.01)


def test_an_idle_core_on_the_nearest_node_comes_first(flavour, sched):
    script = Script(flavour, CROSSED, sched)
    script.create(1, [1], vcpus=4)

    report = settled(script)

    assert report.ran_on(1, 1) == pytest.approx(0.5, abs=0.01)
    assert report.ran_on(1, 3) == pytest.approx(0.5, abs=0.01)


def test_vcpus_share_cores_at_home_when_no_core_is_idle(flavour, sched):
    script = Script(flavour, TWO, sched)
    script.create(9, pinned=[0], vcpus=16)
    script.create(1, [0], vcpus=6)
    script.create(2, [1], vcpus=6)
    script.run(500)
    script.do("destroy", 9)

    report = settled(script)

    assert min(report.ran_on(1, 0), report.ran_on(2, 1)) > 0.99


@pytest.mark.parametrize(
    ("option", "nodes"),
    [
        ("sched-numa-core-distance=10", [1]),
        ("sched_smt_power_savings=1", [1]),
        ("sched-numa-core-distance=18", [1, 3]),
    ],
)
def test_boot_options_limit_the_way_to_an_idle_core(flavour, sched, option, nodes):
    """The guest fills the threads of `nodes`, and the cores of twice as many."""
    script = Script(flavour, CROSSED, sched, [option])
    script.create(1, [1], vcpus=4 * len(nodes))

    assert settled(script).ran_on(1, *nodes) > 0.99


def test_an_idle_core_that_is_kept_for_dom0_keeps_no_vcpu_away(sched):
    """The second guest borrows idle cores of node 0, which the later ones need."""
    guests = [loads.Guest((node,), n) for node, n in ((0, 4), (1, 14), (0, 5), (0, 1), (0, 1))]
    load = loads.Load(TWO.with_cpus(20), guests, dom0_threads=2)

    assert loads.outcome(load, loads.start(load, sched, "ours", seed=1), 1000).local > 0.99


def test_short_bursts_move_less_than_on_stock_credit(sched):
    load = bursty.LOADS["short-bursts-smt"]

    ours, stock = (
        loads.outcome(load, loads.start(load, setting, mode, seed=1), 2000)
        for setting, mode in ((sched, "ours"), ("credit", "stock"))
    )

    assert ours.moves <= stock.moves
    assert ours.work >= stock.work


def test_a_few_random_hosts_meet_the_benchmarks_targets_for_work(sched):
    trials = [random_hosts.trial(NODES, seed, sched) for seed in range(5000, 5012)]
    misses = random_hosts.summary(NODES, trials).misses

    assert [miss for miss in misses if "latency" not in miss] == []
