"""`xl numa-move`."""

import json
import re
import time

import pytest

from tests.lab import xl


@pytest.fixture
def host(lab):
    return lab("crossed")


def share_on(host, name, node):
    pages = xl.counted_pages(host, name)
    return pages.get(node, 0) / sum(pages.values())


def slow_move(host, name, node):
    """Starts a move, and returns its process id once it is under way."""
    command = f"xl numa-move -r 4 {name} {node} >/tmp/move.log 2>&1"
    host.run(f"({command} & echo $! >/tmp/pid; wait $!; echo status $? >>/tmp/move.log) >&2 &")
    xl.wait_for("the move", lambda: node in xl.counted_pages(host, name), timeout=20)
    return host.run("cat /tmp/pid").strip()


def ended(host):
    xl.wait_for("the move to end", lambda: "status" in host.run("cat /tmp/move.log"), timeout=60)
    return host.run("cat /tmp/move.log")


def test_home_and_memory_move_in_place(host):
    xl.create(host, 1, node_affinity=1, memory=128)
    domid, pages = host.run("xl domid g1").strip(), xl.pages_by_node(host, "g1")[1]
    host.run(f"labctl mark {domid}")
    marks, free = host.run(f"labctl mark {domid}"), xl.free_pages(host)

    result = host.attempt("xl numa-move g1 ' 2'")

    moved, large = map(int, re.search(r"moved (\d+) KiB, (\d+) KiB", result.out).groups())
    assert (result.status, result.err) == (0, "")
    assert moved >= 0.99 * 4 * pages
    assert large >= 124 << 10
    assert "in use by Xen or a backend" in result.out
    assert xl.pages_by_node(host, domid) == {1: pages - moved // 4, 2: moved // 4}
    assert xl.counted_pages(host, domid) == xl.pages_by_node(host, domid)
    assert host.run(f"labctl mark {domid}") == marks
    assert xl.free_pages(host) == free
    work = xl.settled(host).of(1)
    assert min(work.ran_on(2), work.pages_on(2)) > 0.98


def test_the_pages_left_behind_are_scrubbed(host):
    xl.create(host, 1, flags="-p", node_affinity=1, memory=256)
    host.run("labctl mark $(xl domid g1); xl numa-move g1 2")

    room = xl.numa_list(host)["nodes"][1]["free_memkb"] // 1024
    xl.create(host, 2, flags="-p", node_affinity=1, memory=room - 20)

    assert int(host.run("labctl mark $(xl domid g2)")) == 0
    assert int(host.run("labctl mark $(xl domid g1)")) > 500


def test_a_mapped_page_stays_and_its_large_page_is_joined_later(host):
    xl.create(host, 1, node_affinity=1)
    host.run("xl numa-move g1 3")
    always = xl.counted_pages(host, "g1")[1]
    holder = xl.hold_page(host, "g1", 3000)

    host.run("xl numa-move g1 2")
    assert xl.counted_pages(host, "g1")[3] == 1

    assert "moved 4 KiB, 4 KiB of it as 2 MiB" in host.run(f"kill {holder}; xl numa-move g1 2")
    assert xl.pages_by_node(host, "g1").keys() == {1, 2}
    assert xl.pages_by_node(host, "g1")[1] == always


@pytest.mark.parametrize(
    ("settings", "step", "why"),
    [
        ({"ioports": ["2e8-2ef"]}, "", "passthrough"),
        ({"hap": 0}, "", "shadow paging"),
        ({"altp2m": "external"}, "", "altp2m"),
        ({}, "labctl log-dirty $(xl domid g1)", "being migrated"),
        ({"cpus": "node:1"}, "", "pinning keeps its vCPUs off"),
        ({"cpus_soft": "2"}, "", "soft affinity keeps its vCPUs off"),
    ],
)
def test_a_guest_that_cannot_move_is_refused(host, settings, step, why):
    xl.create(host, 1, flags="-p", node_affinity=1, **settings)

    result = host.attempt(f"{step}\nxl numa-move g1 2")

    assert (result.status, why in result.err) == (1, True)
    assert xl.numa_list(host, "g1")["domains"][0]["nodes"] == [1]
    assert 2 not in xl.counted_pages(host, "g1")


@pytest.mark.parametrize(("start", "nodes"), [("0-2", [1, 2, 3]), ("1", [0, 1])])
def test_several_nodes_each_get_an_even_share(host, start, nodes):
    xl.create(host, 1, flags="-p", node_affinity=start, memory=96)

    host.run(f"xl numa-move -f g1 {nodes[0]}-{nodes[-1]}")

    pages = xl.pages_by_node(host, "g1")
    assert [pages[node] / 256 for node in nodes] == pytest.approx(
        [96 / len(nodes)] * len(nodes), abs=3
    )
    assert "moved 0 KiB" in host.run(f"xl numa-move -f g1 {nodes[0]}-{nodes[-1]}")


def test_a_spread_that_finds_no_room_changes_nothing(host):
    xl.create(host, 1, flags="-p", node_affinity=1)
    xl.create(host, 2, flags="-p", node_affinity=2, memory=xl.free_mib(host)[2])

    result = host.attempt("xl numa-move g1 1-2")

    assert (result.status, "Cannot spread the memory" in result.err) == (1, True)
    assert xl.listed(host, "g1")["nodes"] == [1]


def test_libxl_itself_keeps_memory_with_pinned_vcpus(host):
    xl.create(host, 1, flags="-p", node_affinity=1, cpus="node:1")

    result = host.attempt("labctl move $(xl domid g1) 2")

    assert (result.status, 'the obstacle is "pinned"' in result.err) == (1, True)
    assert (xl.listed(host, "g1")["nodes"], list(xl.counted_pages(host, "g1"))) == ([1], [1])


def test_bad_requests_change_nothing(host):
    xl.create(host, 1, flags="-p", node_affinity=1, memory=128)
    room = xl.numa_list(host)["nodes"][2]["free_memkb"] // 1024
    xl.create(host, 2, flags="-p", node_affinity=2, memory=room - 100)

    for arguments, why in (
        ("g1 2", "needs 129 MiB there"),
        ("g1 7", "there is no node 7"),
        ("g1 ALL", "Name the nodes"),
        ("-r fast g1 3", 'Invalid rate "fast"'),
        ("0 3", "control domain"),
    ):
        result = host.attempt(f"xl numa-move {arguments}")
        assert (result.status, why in result.err) == (1, True), result
    assert "would move" in host.run("xl -N numa-move g1 3")
    assert xl.affinities(host, "g1") == {"all / all / 1"}
    assert list(xl.pages_by_node(host, "g1")) == [1]


@pytest.mark.guard
@pytest.mark.slow
def test_of_two_moves_that_want_the_same_room_one_changes_nothing(host):
    for guest in (1, 2):
        xl.create(host, guest, flags="-p", node_affinity=1, memory=64)
    room = xl.numa_list(host)["nodes"][2]["free_memkb"] // 1024
    xl.create(host, 3, flags="-p", node_affinity=2, memory=room - 100)

    host.run("for g in g1 g2; do xl numa-move -r 32 $g 2 & done; wait")

    ends = [(xl.affinities(host, g), round(share_on(host, g, 2), 2)) for g in ("g1", "g2")]
    assert sorted(ends, key=str) == [({"all / all / 1"}, 0), ({"all / all / 2"}, 1)]


@pytest.mark.guard
@pytest.mark.slow
def test_a_killed_move_keeps_to_its_rate_and_can_be_finished(host):
    xl.create(host, 1, node_affinity=1, memory=128)
    start = time.monotonic()
    host.run(f"kill -9 {slow_move(host, 'g1', 2)}")
    assert xl.counted_pages(host, "g1")[2] / 256 <= 4 * (time.monotonic() - start) + 2

    assert xl.settled(host).of(1).total > 100
    assert xl.counted_pages(host, "g1") == xl.pages_by_node(host, "g1")

    host.run("xl numa-move g1 2")
    assert share_on(host, "g1", 2) > 0.99


@pytest.mark.parametrize(
    ("step", "why"),
    [
        ("xl destroy g1", "no longer exists|being destroyed"),
        ("lab-save-restore $(xl domid g1)", "no longer exists|being destroyed"),
        ("xl node-affinity g1 3", "was changed meanwhile"),
    ],
)
@pytest.mark.guard
@pytest.mark.slow
def test_a_move_that_is_overtaken_stops_and_leaks_nothing(host, step, why):
    # Xen keeps some 8 pages for good over its first few guests, moved or not.
    free = xl.free_pages(host) - 16
    xl.create(host, 1, node_affinity=1, memory=96)
    slow_move(host, "g1", 2)

    host.run(step)

    assert re.search(f"(?s)({why}).*status 1", ended(host))
    assert "destroy" in step or xl.settled(host).of(1).total > 100
    host.run("lab-reset")
    xl.wait_for("every page to be free", lambda: xl.free_pages(host) >= free, timeout=10)


def test_progress_is_for_a_terminal(host):
    xl.create(host, 1, flags="-p", node_affinity=1)

    assert "Moving memory" not in host.attempt("xl numa-move g1 2").err
    # dom0's console is a terminal, and goes to Xen's log.
    before = len(host.log)
    host.run("xl numa-move g1 1 2>/dev/hvc0; echo >/dev/hvc0")
    xl.wait_for("the progress", lambda: "Moving memory" in host.log[before:], timeout=10)


def test_a_dry_run_and_json(host):
    xl.create_automatic(host, [1], 1, memory=64)

    tried = json.loads(host.run("xl numa-move -n -j g1 2"))
    assert (tried["dry_run"], tried["need_memkb"] // 1024, tried["moved_memkb"]) == (True, 64, 0)
    assert list(xl.counted_pages(host, "g1")) == [1]

    done = json.loads(host.run("xl numa-move --full-speed --json g1 2"))
    assert (done["nodes"], done["error"], done["taken_from_balancer"]) == ([2], None, True)
    assert done["moved_memkb"] == 4 * xl.counted_pages(host, "g1")[2]

    refused = host.attempt("xl numa-move -j 0 2")
    assert (refused.status, json.loads(refused.out)["error"]) == (1, "it is the control domain")


def test_only_a_move_that_moves_takes_a_guest_from_the_balancer(host):
    xl.create_automatic(host, [1], 1)

    assert "balancer" not in host.run("xl numa-move g1 1")
    assert not xl.listed(host, "g1")["by_hand"]

    assert "the balancer will not change them" in host.run("xl numa-move g1 2")
    assert xl.listed(host, "g1")["by_hand"]
    assert "balancer" not in host.run("xl numa-move g1 1")


def test_a_guest_whose_pages_are_all_in_use_keeps_its_nodes(host):
    xl.create_automatic(host, [1], 1, memory=8)
    holder = xl.hold_page(host, "g1", 0, pages=4096)

    result = host.attempt("xl numa-move g1 2")
    host.run(f"kill {holder}")

    assert (result.status, "none of the memory could be moved" in result.err) == (1, True)
    assert (xl.listed(host, "g1")["nodes"], xl.listed(host, "g1")["by_hand"]) == ([1], False)


def test_a_guest_has_one_move_at_a_time(host):
    xl.create(host, 1, node_affinity=1, memory=256)
    first = slow_move(host, "g1", 2)

    second = host.attempt("xl numa-move g1 2")
    balancer = host.run("xl numa-balance -i 1")
    share = share_on(host, "g1", 2)
    host.run(f"kill -9 {first}")

    assert (second.status, "another move of it is under way" in second.err) == (1, True)
    assert "(g1) because another move of it is under way" in balancer
    assert share < 0.9
    ended(host)
    host.run("xl numa-move -f g1 2")


def test_setting_the_clock_back_does_not_stall_a_move(lab):
    host = lab("crossed", reuse=False)
    xl.create(host, 1, flags="-p", node_affinity=1, memory=24)
    slow_move(host, "g1", 2)

    host.run("date -s @$(($(date +%s) - 3600))")

    assert "status 0" in ended(host)


@pytest.mark.slow
def test_another_toolstacks_pv_guest_is_not_migrated(lab):
    host = lab("crossed", extras=("linux",))
    host.run("""xl create -qe linux-pv.cfg 'name="g1"' node_affinity=1""")
    # A migration would drop the pinning.
    assert "run: xl vcpu-pin" in host.attempt("xl vcpu-pin g1 all node:2").err
    host.run("xl vcpu-pin g1 all all; xl node-affinity g1 2")
    assert "numa-move -m" in host.attempt("xl numa-check").out
    assert "add -m" in host.attempt("xl numa-move g1 2").err
    assert "numa-move" not in host.attempt("xl pause g1; xl numa-check").out

    host.run("xl unpause g1; labctl adopt $(xl domid g1)")

    assert "numa-move" not in host.attempt("xl numa-check").out
    for flag in ("", "-m"):
        result = host.attempt(f"xl numa-move {flag} g1 2")
        assert (result.status, "another toolstack" in result.err) == (1, True)
        assert "add -m" not in result.err


@pytest.mark.slow
def test_a_move_ends_when_the_guest_shuts_down(host):
    xl.create(host, 1, node_affinity=1, memory=64)

    result = host.attempt("(sleep 3; labctl shutdown $(xl domid g1) 1) & xl numa-move -r 2 g1 2")

    assert (result.status, "has shut down" in result.out) == (1, True)
    assert xl.share_on(host, "g1", 2) < 0.5
