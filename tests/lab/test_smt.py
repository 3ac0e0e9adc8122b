"""Scheduling and balancing by cores, on real Xen with two threads a core."""

import re
import time

import pytest

from tests.common.shapes import SHAPES
from tests.lab import xl

SMT = SHAPES["two-socket"].with_cpus(2).with_smt()


def settled(host):
    time.sleep(1)
    return xl.settled(host, 1)


def shared(work):
    return work.share(lambda cell: cell.shared)


def test_busy_vcpus_get_a_core_each_and_share_at_home_when_they_must(lab, sched):
    host = lab(SMT, sched=sched)
    xl.create(host, 1, node_affinity=0, vcpus=4)

    work = settled(host)
    assert shared(work) < 0.1
    assert work.local_by_time(SMT) == pytest.approx(0.5, abs=0.05)

    xl.create(host, 2, node_affinity=1, vcpus=4)

    work = settled(host)
    assert shared(work) > 0.8
    assert work.local > 0.98


def test_the_balancer_moves_a_guest_to_idle_cores(lab):
    host = lab(SMT)
    xl.create_automatic(host, [1, 2], 0)
    host.run("xl unpause g1; xl unpause g2")

    said = host.run("xl numa-balance -i 1")

    assert "the threads of 2 cores" in said
    assert "from node 0 to node 1" in said
    work = settled(host)
    assert work.local > 0.95
    assert shared(work) < 0.1


@pytest.mark.parametrize(
    "option",
    [
        "sched_smt_power_savings",
        pytest.param("sched-numa-core-distance=10", marks=pytest.mark.slow),
    ],
)
@pytest.mark.slow
def test_a_boot_option_keeps_vcpus_on_sibling_threads_at_home(lab, sched, option):
    host = lab(SMT, sched=sched, xen_arguments=option, reuse=False)
    xl.create(host, 1, node_affinity=1, vcpus=4)

    assert settled(host).local > 0.98


@pytest.mark.slow
def test_with_smt_off_only_online_threads_count(lab, sched):
    host = lab(SMT, sched=sched, xen_arguments="smt=0", reuse=False)
    xl.create_automatic(host, [1, 2], 0)
    host.run("xl unpause g1; xl unpause g2")

    assert settled(host).local_by_time(SMT) == pytest.approx(0.5, abs=0.05)
    assert "node 1: cores=2 threads=2" in host.debug_key("r")
    assert re.search(r"node 0: load [\d.]+ on 2 CPUs.*crowded", host.run("xl numa-balance -i 1"))
    assert settled(host).local > 0.95


def test_core_scheduling_follows_the_node_affinity(lab, sched):
    host = lab(SMT, sched=sched, xen_arguments="sched-gran=core", reuse=False)
    xl.create(host, 1, node_affinity=1, vcpus=4)
    assert settled(host).ran_on(1) > 0.95

    host.run("xl node-affinity g1 0")

    assert settled(host).ran_on(0) > 0.95
