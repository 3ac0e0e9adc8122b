"""Credit and credit2 keep guests at home, on real Xen, by the count from outside."""

import re
import time

import pytest

from tests.lab import xl


@pytest.mark.parametrize("sched", ["credit", "credit2"])
class TestOnTwoNodes:
    def test_a_busy_guest_alone_stays_whole(self, lab, sched):
        host = lab(sched=sched)
        xl.create(host, 1, node_affinity=1, vcpus=4)
        time.sleep(2)

        assert xl.settled(host).local > 0.98

    def test_displaced_vcpus_return(self, lab, sched):
        host = lab(sched=sched)
        xl.create(host, 1, node_affinity=0, vcpus=3)
        xl.create(host, 2, cpus="node:0", vcpus=8)
        xl.wait_for("g1 to be displaced", lambda: xl.settled(host).of(1).local < 0.2, timeout=15)

        host.run("xl pause g2")

        assert xl.settled(host).of(1).local > 0.98

    def test_swapped_homes_on_a_full_host(self, lab, sched):
        host = lab(sched=sched)
        for guest in (1, 2):
            xl.create(host, guest, node_affinity=guest - 1, vcpus=5)

        host.run("xl node-affinity g1 1; xl node-affinity g2 0; sleep 1")

        work = xl.settled(host, 1.5)
        assert min(work.of(1).ran_on(1), work.of(2).ran_on(0)) > 0.95

    def test_counters_and_trace_tell_of_time_away(self, lab, sched):
        host = lab(sched=sched)
        xl.create(host, 1, node_affinity=1, vcpus=6)
        read = "id=$(xl domid g1); for v in 0 1 2 3 4 5; do labctl figures $id 1 $v 3; echo; done"

        def totals():
            rows = (map(int, line.split()) for line in host.run(read).splitlines())
            return [sum(column) for column in zip(*rows, strict=True)]

        before = totals()
        work = host.ledger.measure(3)
        run_time, away_time, _ = (b - a for a, b in zip(before, totals(), strict=True))

        slower = 1.33  # at distance 21
        away = work.ran_on(0) * slower
        assert away_time / run_time == pytest.approx(away / (away + work.ran_on(1)), abs=0.02)

        trace = host.run(
            "xentrace -D -S 64 -e 0x22000 -T 2 /tmp/trace.img &"
            "sleep 1; xl node-affinity g1 0; wait;"
            "xenalyze --dump-all /tmp/trace.img 2>/dev/null | grep home: | head -50"
        )
        assert re.search(r"home:(return|spill|evict|share) d\d+v\d, cpu \d", trace)
        assert totals()[2] > before[2]


@pytest.mark.parametrize("sched", ["credit", "credit2"])
def test_a_large_guest_fills_its_home_and_then_the_nearest_node(lab, sched):
    host = lab("crossed", sched=sched)
    xl.create(host, 1, node_affinity=1, vcpus=4)
    time.sleep(2)

    work = xl.settled(host, 1)

    assert work.ran_on(1) == pytest.approx(0.5, abs=0.05)
    assert work.ran_on(3) == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("sched", ["credit", "credit2"])
def test_guests_that_are_busy_in_turn_stay_on_a_node_that_never_fills(lab, sched):
    host = lab(sched=sched)
    xl.create(host, 1, node_affinity=1, memory=12)
    for turn in range(4):
        xl.create(
            host, 2 + turn, f"busy=100 rest=400 turn={125 * turn}", node_affinity=1, memory=12
        )
    time.sleep(2)

    assert xl.settled(host, 2).local > 0.97


def test_only_a_cpupool_of_several_nodes_is_planned_and_the_dump_shows_it(lab):
    host = lab("crossed", reuse=False)
    host.run(
        "xl cpupool-cpu-remove Pool-0 node:1,node:2,node:3 &&"
        """xl cpupool-create 'name="far"' 'cpus="node:2,node:3"'"""
    )
    xl.create(host, 1, node_affinity=3, vcpus=1, pool="far")
    domid = xl.domid(host, "g1")

    def planned():
        _, first, second = re.split(r"Cpupool \d+:", host.debug_key("r"))
        assert "Node plan" not in first
        return re.search(rf"d{domid}v0: home=\{{3\}} on=3 planned=3 demand=100%", second)

    xl.wait_for("a plan for the busy vCPU", planned, timeout=30)

    host.run("xl cpupool-cpu-remove far node:2; sleep 1")

    assert "Node plan" not in host.debug_key("r").rpartition("Cpupool 0:")[2]


def test_the_scheduler_dump_survives_a_free_cpu(lab):
    host = lab("crossed", sched="credit", reuse=False)
    host.run("xl cpupool-cpu-remove Pool-0 7")

    assert "CPU[07]" in host.debug_key("r")


@pytest.mark.slow
def test_socket_scheduling_follows_a_node_that_is_not_its_sockets_first(lab):
    host = lab("sub-numa", xen_arguments="sched-gran=socket")
    xl.create(host, 1, node_affinity=1, vcpus=4)
    assert xl.settled(host).ran_on(0, 1) > 0.9

    host.run("xl node-affinity g1 3")

    assert xl.settled(host).ran_on(2, 3) > 0.9
