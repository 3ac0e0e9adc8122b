"""Faults of stock Xen's schedulers. Each test shows one there, and its fix alone mending it."""

import re

import pytest

from scripts.common import Failure
from tests.common.shapes import SHAPES, Shape, grouped
from tests.sim.script import SCHEDULER_IDS, Script

TWO = SHAPES["two-socket"]


def test_credit2_frees_a_runqueue_whose_lock_a_cpu_is_about_to_take():
    def faults(flavour):
        count = 0
        for seed in range(20):
            script = Script(flavour, TWO, "credit2", ["credit2_runqueue=cpu"], seed=seed)
            script.create(1, vcpus=8, burst_us=300, sleep_us=300)
            script.do("stall", 500)
            for cpu in range(4, 8):
                script.run(5)
                script.do("pool_remove", 0, cpu)
            script.do("stall", 0)
            script.run(5)
            try:
                script.play()
            except Failure as failure:
                assert "A lock is freed that a pCPU is about to take" in str(failure)
                count += 1
        return count

    assert faults("stock") > 0
    assert faults("fixed") == faults("debug") == 0


@pytest.mark.parametrize("sched", ["credit", "credit2"])
@pytest.mark.parametrize("failing", range(1, 7))
def test_a_vcpu_that_gets_no_memory_leaves_nothing_behind(sched, failing):
    """Stock has no such fault. The locking that our fixes add must not bring one in."""
    script = Script("debug", TWO, sched)
    script.do("pool_create", 1, SCHEDULER_IDS[sched])
    script.do("pool_remove", 0, 7)
    script.do("pool_add", 1, 7)
    script.run(100)  # until the cpupool has its planner
    script.measure(10)
    script.do("create", 1, 2, 0, failing)
    script.do("start", 1, 1, *[0] * 7)
    script.do("unpause", 1)
    script.do("pool_move", 1, 1)
    script.measure(100)
    script.do("destroy", 1)
    script.measure(10)
    before, moved, after = script.play()

    assert moved.ran_on(1, 1) == 1
    assert after.allocations == before.allocations


def test_a_pool_move_leaks_cpumasks():
    def leaked(flavour):
        script = Script(flavour, TWO, "credit")
        script.do("pool_create", 1, SCHEDULER_IDS["credit"])
        script.do("pool_remove", 0, 7)
        script.do("pool_add", 1, 7)
        script.create(1)
        script.measure(10)
        script.do("pool_move", 1, 1)
        script.do("pool_move", 0, 1)
        script.measure(10)
        before, after = script.play()
        return after.allocations - before.allocations

    assert [leaked(flavour) for flavour in ("stock", "fixed", "debug")] == [12, 0, 0]


def test_destroying_a_domain_leaks_every_second_unit():
    def leaked(flavour):
        script = Script(flavour, TWO, "credit")
        script.measure(10)
        script.create(1, vcpus=4)
        script.do("destroy", 1)
        script.measure(10)
        before, after = script.play()
        return after.allocations - before.allocations

    # Two units, each with three masks.
    assert [leaked(flavour) for flavour in ("stock", "fixed", "debug")] == [8, 0, 0]


@pytest.mark.parametrize(
    ("granularity", "pinning"), [("cpu", ("pin_override", 1, 4)), ("core", ("hard", 1, 3, 4))]
)
def test_removing_a_cpu_leaves_a_unit_with_none_to_pick(granularity, pinning):
    def runs_on(flavour):
        script = Script(flavour, TWO, "credit", [f"sched-gran={granularity}"], threads=2)
        script.create(1)
        script.do(*pinning)
        script.run(50)
        script.do("pool_remove", 0, 4)
        script.measure(100)
        return sum(script.play()[0].of(1)[0].time) > 90e6

    with pytest.raises(Failure, match="d1v0 runs on pCPU 0, where it may not"):
        runs_on("stock")
    assert runs_on("fixed")
    assert runs_on("debug")


@pytest.mark.parametrize("flavour", ["fixed", "debug"])
class TestRemovingACpu:
    """Stock has neither fault. The fixes for its crashes must not bring them in."""

    def test_a_domain_that_is_being_created_is_no_obstacle(self, flavour):
        script = Script(flavour, TWO, "credit")
        script.create(1, vcpus=8)
        script.do("begin_create", 2, 0)
        script.do("pool_remove", 0, 4)
        script.measure(300)

        busy_cpus = sum(sum(vcpu.time) for vcpu in script.play()[0].vcpus) / 300e6
        assert round(busy_cpus) == 7

    @pytest.mark.parametrize("overridden", [1, 2])
    def test_a_removal_that_fails_leaves_other_guests_pinned(self, flavour, overridden):
        pinned = 3 - overridden
        script = Script(flavour, TWO, "credit")
        for guest in (1, 2):
            script.create(guest, vcpus=1)
        script.do("hard", pinned, 4)
        script.do("pin_override", overridden, 4)
        script.do("pool_remove", 0, 4)
        script.run(100)
        script.measure(600)

        # They share pCPU 4. Unpinned, each would have a pCPU to itself.
        assert sum(script.play()[0].of(pinned)[0].time) < 400e6


def test_credit_leaves_a_preempted_vcpu_waiting_beside_an_idler():
    def longest_wait(flavour):
        waits = []
        for seed in range(5):
            script = Script(flavour, SHAPES["flat"], "credit", seed=seed)
            script.create(1, vcpus=1)
            script.create(2, vcpus=1, burst_us=5000, sleep_us=50_000, paused=True)
            script.do("hard", 2, 1)
            script.do("hard", 1, 1)
            script.do("unpause", 2)
            script.run(100 + 7 * seed)
            script.do("hard", 1, 0, 1, 2, 3)
            script.measure(500, watch_waits=True)
            waits.append(script.play()[0].of(1)[0].longest_wait_by_idler)
        return max(waits)

    assert longest_wait("stock") >= 3e6
    assert longest_wait("fixed") <= 1e6


def test_credit2_takes_its_tolerance_from_the_wrong_runqueue():
    """Two small overloaded runqueues differ by 0.6, and the last one is large."""

    def moved(flavour):
        script = Script(flavour, Shape((2, 2, 8), (0,) * 3, grouped(3, 1, 0, 20)), "credit2")
        for node in range(3):
            script.create(node + 1, pinned=[node], vcpus=2)
        script.create(4, pinned=[2], vcpus=1, burst_us=1000, sleep_us=4000)
        script.create(5, pinned=[1], vcpus=2)
        script.run(5000)
        script.create(6, pinned=[0, 1], burst_us=1000, sleep_us=4000)
        script.run(5000)
        script.do("destroy", 5)
        script.run(8000)
        script.measure(2000)
        return script.play()[0].ran_on(6, 1)

    assert moved("stock") == 0
    assert moved("fixed") > 0.3


def test_credit2_cannot_give_up_a_cpu_of_an_overloaded_runqueue():
    def remove(flavour):
        script = Script(flavour, SHAPES["flat"], "credit2")
        script.create(1, vcpus=8)
        script.run(100)
        script.do("pool_remove", 0, 3)
        script.play()

    with pytest.raises(Failure, match="cannot be removed"):
        remove("stock")
    remove("fixed")


def test_credit2_takes_a_cap_while_vcpus_are_being_switched():
    """Only assertions show this one, so it has no half on stock."""
    script = Script("debug", SHAPES["flat"], "credit2")
    script.create(1, vcpus=8, burst_us=50, sleep_us=50)
    for cap in (400, 0) * 200:
        script.do("weight", 1, 256, cap)
        script.run(1)
    script.measure(10)

    assert all(sum(vcpu.time) for vcpu in script.play()[0].vcpus)


def test_credit2_takes_a_cap_on_a_cpu_that_joined_a_busy_core():
    """The CPU must not go on counting as an idle core. Only assertions show that."""
    script = Script("debug", TWO.with_smt(), "credit2")
    script.do("pool_remove", 0, 3)
    script.create(1, vcpus=1)
    script.do("hard", 1, 2)
    script.run(10)
    script.do("pool_add", 0, 3)
    script.create(2, vcpus=1)
    script.do("hard", 2, 3)
    script.run(10)
    script.do("weight", 2, 256, 50)
    script.measure(1000)

    assert sum(script.play()[0].of(2)[0].time) == pytest.approx(0.5e9, rel=0.1)


def test_credit2_leaves_a_capped_domain_parked_when_it_changes_pool():
    def ran(flavour):
        script = Script(flavour, TWO, "credit2")
        script.do("pool_create", 1, SCHEDULER_IDS["credit2"])
        script.do("pool_remove", 0, 7)
        script.do("pool_add", 1, 7)
        script.create(1)
        script.do("weight", 1, 256, 10)
        script.run(55)  # half way through a period, with the budget spent
        script.do("pool_move", 1, 1)
        script.measure(100)
        return [sum(vcpu.time) > 0 for vcpu in script.play()[0].vcpus]

    assert ran("stock") == [False, False]
    assert ran("fixed") == ran("debug") == [True, True]


def test_credit2_records_a_pick_in_the_wrong_runqueue(tmp_path):
    def biases(flavour):
        script = Script(flavour, TWO, "credit2")
        script.create(1, [1], vcpus=4)
        script.run(2000)
        script.create(2, [1])
        script.do("dump", 1)
        script.play("sh", "-c", f'exec "$0" 2>{tmp_path}/dump')
        return [
            int(n) // 4 for n in re.findall(r"pick_bias += (\d+)", (tmp_path / "dump").read_text())
        ]

    assert biases("stock") == [1, 1]
    assert biases("fixed") == [0, 1]
