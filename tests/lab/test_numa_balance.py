"""`xl numa-balance` on real Xen."""

import re

import pytest

from tests.common.shapes import SHAPES
from tests.lab import jobs, xl

ONCE = "xl numa-balance -i 1"


@pytest.fixture
def host(lab):
    return lab()


def homes(host):
    return {d["name"]: (*d["nodes"], d["by_hand"]) for d in xl.numa_list(host)["domains"][1:]}


def test_it_moves_the_cheapest_guest_that_it_may(host):
    xl.create_automatic(host, [1], 0, memory=96)
    xl.create_automatic(host, [2], 0, memory=48)
    xl.create(host, 3, node_affinity=0, vcpus=1, memory=8)
    xl.create(host, 4, cpus="node:0", vcpus=1, memory=8, name="two\nlines")
    host.run("xl unpause g1; xl unpause g2")
    before = homes(host)

    plan = host.run(f"{ONCE} -n")
    assert "(g2) from node 0 to node 1: node 0 is crowded" in plan
    assert "(g3) because its nodes were chosen by hand" in plan
    assert "(two?lines) because it is pinned" in plan
    assert homes(host) == before

    host.run(ONCE)
    assert homes(host) == before | {"g2": (1, False)}
    assert xl.settled(host, 1).local > 0.95
    assert "no move would gain enough" in host.run(ONCE)
    host.run("xl destroy $(xl vcpu-list | awk '/^lines/ { print $2 }')")


@pytest.mark.guard
@pytest.mark.slow
def test_it_swaps_when_there_is_no_room(host):
    xl.create_automatic(host, [1, 2, 3], 0, memory=64)
    xl.create_automatic(host, [4], 1, memory=64)
    for node in (0, 1):
        xl.create(
            host, 8 + node, flags="-p", node_affinity=node, memory=xl.free_mib(host)[node] - 24
        )
    host.run("for g in 1 2 3 4; do xl unpause g$g; done; xl pause g4")

    assert "in exchange for" in host.run(ONCE)

    assert homes(host)["g4"] == (0, False)
    assert xl.counted_pages(host, "g4")[0] > 63 * 256
    assert xl.settled(host, 1).local > 0.95


@pytest.mark.slow
def test_it_brings_spilled_memory_home_once_there_is_room(host):
    xl.create(host, 9, flags="-p", node_affinity=1, memory=xl.free_mib(host)[1] - 40)
    xl.create(host, 1, node_affinity=1, memory=64)
    assert "Gathering" not in host.run(ONCE)

    host.run("xl destroy g9")

    assert "Gathering" in host.run(ONCE)
    assert xl.settled(host).of(1).local > 0.98
    assert homes(host) == {"g1": (1, True)}


@pytest.mark.slow
def test_a_guest_that_placement_had_to_spread_ends_on_one_node(host):
    xl.fill(host, 50, 50)
    xl.create(host, 1, memory=90, node_memory="strict", vnuma="none")
    assert homes(host)["g1"] == (0, 1, False)

    host.run("xl destroy g20; xl destroy g21")

    assert "from several nodes to node" in host.run(ONCE)
    assert len(homes(host)["g1"]) == 2
    assert xl.settled(host).of(1).local > 0.98


@pytest.mark.slow
def test_a_pinned_guests_load_counts_where_it_runs(host):
    xl.create_automatic(host, [1, 2, 3, 4, 5], 0)
    host.run("for g in 4 5; do xl vcpu-pin g$g all node:1 2>&1; done")
    host.run("for g in 1 2 3 4 5; do xl unpause g$g; done")

    assert "no move would gain enough" in host.run(f"{ONCE} -n")


@pytest.mark.slow
def test_room_that_is_free_for_a_moment_is_not_taken(host):
    """As while a guest reboots."""
    hog = xl.load_config(9, node_affinity=1, memory=xl.free_mib(host)[1] - 40)
    host.run(xl.create_command(hog, "-p"))
    xl.create(host, 1, node_affinity=1, memory=64)
    pid = host.run("xl numa-balance --watch -i 3 >/tmp/log 2>&1 & echo $!")

    log = host.run("sleep 10; xl destroy g9; sleep 3.5; cat /tmp/log")
    xl.wait_for("room that lasts", lambda: "Gathering" in host.run("cat /tmp/log"), timeout=20)
    host.run(f"kill {pid}")

    assert "Gathering" not in log


@pytest.mark.slow
def test_it_works_with_the_scheduling_changes_off(lab):
    host = lab(xen_arguments="sched-numa=0", sched="credit", reuse=False)
    xl.create_automatic(host, [1, 2, 3], 0)
    host.run("for g in 1 2 3; do xl unpause g$g; done")

    assert "Moving domain" in host.run(ONCE)
    assert sorted(homes(host).values()) == [(0, False), (0, False), (1, False)]


def test_one_runs_at_a_time(host):
    pid = host.run("xl numa-balance --watch -i 1 >/tmp/log 2>&1 & echo $!")
    xl.wait_for("it to start", lambda: "Leaving alone" in host.run("cat /tmp/log"), timeout=20)

    second = host.attempt(ONCE)
    host.run(f"kill -9 {pid}")

    assert (second.status, "another xl numa-balance is running" in second.err) == (1, True)
    host.run(ONCE)


def test_a_reason_that_has_passed_is_not_its_last_word(host):
    xl.create_automatic(host, [1], 1)
    balancer = jobs.Job(host, "xl numa-balance --watch -i 1")
    xl.wait_for("the reason", lambda: "has not run yet" in balancer.output(), timeout=20)

    host.run("xl unpause g1")

    xl.wait_for("its end", lambda: "No longer leaving" in balancer.output(), timeout=20)
    balancer.signal("TERM")
    balancer.wait()


def test_a_hard_affinity_that_reaches_both_nodes_is_no_obstacle(host):
    """As vm.cpumask="1-7" in xl.conf gives every guest."""
    xl.create_automatic(host, [1, 2, 3], 0, cpus="1-7")
    host.run("for g in 1 2 3; do xl unpause g$g; done")

    said = host.run(ONCE)

    assert "on 3 CPUs" in said
    assert set(homes(host).values()) == {(0, False), (1, False)}


@pytest.mark.slow
def test_it_says_what_keeps_it_from_a_move(host):
    for guest in (1, 2, 3):
        xl.create(host, guest, node_affinity=0, memory=64)
    assert "would gain, but its nodes were chosen by hand" in host.run(ONCE)

    host.run("for g in 1 2 3; do xl node-affinity g$g auto; done")
    xl.create(host, 9, flags="-p", node_affinity=1, memory=xl.free_mib(host)[1] - 24)
    assert "would gain, but no node that suits it has enough free memory" in host.run(ONCE)


def test_a_guest_without_a_home_counts_where_it_runs(host):
    xl.create(host, 1, node_affinity="all", vcpus=3)
    host.run("for v in 0 1 2; do xl vcpu-pin g1 $v $((v ? 4 + v : 1)); done")

    loads = re.findall(r"node \d: load ([\d.]+)", host.run(f"{ONCE} -n"))

    # Domain 0 adds a little. By its node affinity alone, the guest would have 1.5 on each.
    assert list(map(float, loads)) == pytest.approx([1.1, 2.1], abs=0.2)


@pytest.mark.slow
def test_memory_on_a_node_without_cpus_comes_home(lab):
    host = lab("hbm")
    xl.fill(host, 54, 20)
    xl.create_automatic(host, [1], "0,2", memory=300, vnuma="none")
    host.run("xl unpause g1; xl destroy g20")
    assert xl.share_on(host, "g1", 2) > 0.7

    host.run(ONCE)

    assert homes(host)["g1"] == (0, False)
    assert xl.settled(host).of(1).local > 0.98


@pytest.mark.slow
def test_an_idle_guest_makes_room_for_a_busy_one(lab):
    host = lab(SHAPES["two-socket"].with_memory(1536, 1024))
    xl.fill(host, 660, 660)
    for guests, node in (([2, 3], 0), ([4, 5], 1)):
        xl.create_automatic(host, guests, node, memory=160)
    host.run("for g in 2 3 4 5; do xl unpause g$g; sleep 0.2; xl pause g$g; done")
    xl.create(host, 1, memory=501, vnuma="none")
    assert xl.settled(host).of(1).local < 0.8

    assert "it is idle, and its memory is needed for" in host.run(ONCE)

    assert xl.settled(host).of(1).local > 0.98
    for guest in ("g2", "g3", "g4", "g5"):
        assert xl.share_on(host, guest, homes(host)[guest][0]) > 0.99


@pytest.mark.slow
def test_a_guest_whose_node_has_left_its_cpupool_follows_the_pool(lab):
    host = lab(reuse=False)
    xl.create_automatic(host, [1], 1)
    xl.create(host, 2, node_affinity=1)
    host.run("xl unpause g1; xl cpupool-cpu-remove Pool-0 node:1")

    said = host.run(ONCE)

    assert "(g1) to node 0: its cpupool has no CPU on its own nodes" in said
    assert homes(host) == {"g1": (0, False), "g2": (1, True)}
    assert xl.settled(host).of(1).local > 0.98


@pytest.mark.slow
def test_one_pass_finishes_a_swap_that_was_killed(host):
    for guest, node in ((1, 0), (2, 1)):
        xl.create(host, guest, node_affinity=node, memory=128)
    xl.fill(host, 16, 16)
    host.run("xl node-affinity g1 1; xl node-affinity g2 0")

    host.run(ONCE)

    assert min(xl.share_on(host, "g1", 1), xl.share_on(host, "g2", 0)) > 0.99
