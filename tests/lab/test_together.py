"""Our commands beside each other, cut short, and on a full disk. test_pairs.py mixes at random."""

import json

import pytest

from tests.lab import jobs, xl
from tests.lab.jobs import Job, moving

BALANCE = "xl numa-balance -i 1"


@pytest.fixture
def host(lab):
    host = lab("crossed")
    yield host
    if not host.down:
        assert jobs.disagreements(host) == []


def wide(host, memory=64, nodes="0-1"):
    """g1: automatic, with a virtual node on each of two nodes."""
    xl.create(host, 1, flags="-p", node_affinity=nodes, vnuma="auto", vcpus=4, memory=memory)
    host.run("xl node-affinity g1 auto")


def mib_on(host, name, node):
    return xl.listed(host, name)["memkb"][node] // 1024


def assert_each_virtual_node_is_at_home(host):
    for vnode in xl.listed(host, "g1")["vnodes"]:
        assert vnode["memkb"][vnode["node"]] > 0.97 * sum(vnode["memkb"])


@pytest.mark.parametrize("signal", ["INT", pytest.param("KILL", marks=pytest.mark.slow)])
def test_a_drain_after_an_interrupted_wide_move_copies_nothing_onto_its_node(host, signal):
    wide(host)
    move = moving(host, "xl numa-move -r 2 g1 auto,1-2", "g1", 2)
    move.signal(signal)
    assert move.wait().status != 0
    host.run("xl node-affinity g1 auto,all")

    assert "backend" not in host.run("xl numa-drain 2")

    assert (mib_on(host, "g1", 2), 2 in xl.pnodes(host, "g1")) == (0, False)


def test_a_drain_names_a_wide_guest_that_an_interrupted_move_put_there_by_hand(host):
    wide(host)
    move = moving(host, "xl numa-move -r 2 g1 1-2", "g1", 2)
    move.signal("INT")
    assert "xl was told to stop" in move.wait().out
    before = mib_on(host, "g1", 2)

    assert "because its nodes were chosen by hand" in host.run("xl numa-drain 2")

    assert (mib_on(host, "g1", 2), xl.listed(host, "g1")["nodes"]) == (before, [1, 2])


def test_a_balancer_that_is_killed_while_it_moves_a_virtual_node_finishes_next_time(host):
    wide(host, nodes="1-2")
    host.run("xl unpause g1; echo 2,3 >/var/lib/xen/numa-closed-nodes")
    balancer = moving(host, f"{BALANCE} -r 2", "g1", 0)
    balancer.signal("KILL")
    balancer.wait()

    host.run(BALANCE)

    assert sorted(xl.pnodes(host, "g1")) == xl.listed(host, "g1")["nodes"] == [0, 1]
    assert_each_virtual_node_is_at_home(host)


def test_a_wide_move_that_cannot_store_its_choice_copies_nothing(host):
    wide(host)
    before = xl.listed(host, "g1")["vnodes"]
    host.run(
        "mkdir /tmp/lib; cp -a /var/lib/xen/* /tmp/lib;"
        "mount -t tmpfs -o size=64k none /var/lib/xen;"
        "mv /tmp/lib/* /var/lib/xen; rmdir /tmp/lib; ! cat /dev/zero >/var/lib/xen/filler"
    )

    result = host.attempt("xl numa-move g1 2-3")
    host.run("umount /var/lib/xen")

    assert (result.status, "No space left" in result.err) == (1, True)
    assert (xl.listed(host, "g1")["vnodes"], xl.listed(host, "g1")["nodes"]) == (before, [0, 1])


def test_a_second_drain_during_a_slow_first_leaves_no_guest_on_a_closed_node(host):
    xl.create_automatic(host, [1, 2], 1, vcpus=1)
    host.run("xl numa-drain 0")
    first = Job(host, "xl numa-drain -r 4 1")
    xl.wait_for("the move", lambda: mib_on(host, "g1", 1) < 31, timeout=20)
    (target,) = xl.listed(host, "g1")["nodes"]

    host.run(f"xl numa-drain {target}")

    assert first.wait().status == 0
    assert [xl.listed(host, name)["nodes"] for name in ("g1", "g2")] == [[5 - target]] * 2
    assert min(mib_on(host, name, 5 - target) for name in ("g1", "g2")) >= 31


def test_a_drain_waits_for_a_move_lock_that_looks_free_and_cannot_be_taken(host):
    xl.create_automatic(host, [1], 1)
    pid = int(host.run("(labctl stop-testing-move-lock $(xl domid g1) 2>/dev/null &) | head -n 1"))

    host.run(f"(sleep 3; kill -9 {pid}) & xl numa-drain 1")

    assert mib_on(host, "g1", 1) == 0


@pytest.mark.slow
def test_a_drain_waits_for_the_long_move_of_a_guest_that_has_got_a_new_id(host):
    xl.create(host, 1, node_affinity=1, vcpus=1)
    xl.create_automatic(host, [2], 1, vcpus=1, memory=40)
    drain = Job(host, "xl numa-drain -r 2 1")
    xl.wait_for("the larger guest's move", lambda: mib_on(host, "g2", 1) < 39, timeout=20)
    host.run(xl.migrate_command("g1"))
    move = moving(host, "xl numa-move -r 1 g1 2", "g1", 2)
    assert mib_on(host, "g2", 1) > 0

    assert (drain.wait().status, mib_on(host, "g1", 1), move.wait().status) == (0, 0, 0)


def test_a_drain_during_a_wide_move_leaves_no_virtual_node_on_its_node(host):
    wide(host)
    move = moving(host, "xl numa-move -r 2 g1 auto,2-3", "g1", 2)

    host.run("xl numa-drain 3")

    result = move.wait()
    assert (result.status, "those nodes are closed" in result.out) == (1, True)
    assert (mib_on(host, "g1", 3), 3 in xl.pnodes(host, "g1")) == (0, False)


def test_drains_at_once_leave_a_node_open(host):
    for _ in range(5):
        statuses = host.run("for n in 0-1 2-3; do (xl numa-drain $n >&2; echo $?) & done; wait")

        assert sorted(statuses.split()) == ["0", "1"]
        assert jobs.closed(host) in ({0, 1}, {2, 3})
        host.run("xl numa-drain --open all")


@pytest.mark.guard
@pytest.mark.slow
def test_of_two_moves_by_migration_one_is_refused(lab):
    host = lab("crossed", extras=("linux",))
    host.run("xl create linux-pv.cfg node_affinity=1")
    xl.wait_for_linux(host, "linux-pv")

    moves = {node: Job(host, f"xl numa-move -m linux-pv {node}") for node in (2, 3)}
    results = {node: move.wait(240) for node, move in moves.items()}

    winner, loser = sorted(results, key=lambda node: results[node].status)
    assert (results[winner].status, "another move of it" in results[loser].err) == (0, True)
    assert (xl.domains(host), list(xl.pages_by_node(host, "linux-pv"))) == (["linux-pv"], [winner])
    assert xl.listed(host, "linux-pv")["nodes"] == [winner]


@pytest.mark.parametrize("mode", ["strict", "preferred"])
def test_a_new_guest_does_not_take_the_room_that_a_virtual_node_is_moving_to(host, mode):
    wide(host, memory=128)
    xl.create(host, 9, flags="-p", node_affinity=2, memory=xl.free_mib(host)[2] - 90)
    move = moving(host, "xl numa-move -r 4 g1 1-2", "g1", 2)

    created = xl.attempt(host, 2, node_affinity=2, node_memory=mode, memory=48)

    assert (created.status == 0, move.wait().status) == (mode != "strict", 0)
    assert_each_virtual_node_is_at_home(host)
    assert jobs.claimed_mib(host) == [0] * 4


@pytest.mark.parametrize(("nodes", "wanted"), [("all", [0, 1, 2, 3]), ("0-1", [0, 1])])
def test_a_node_affinity_that_is_set_during_a_wide_move_stands(host, nodes, wanted):
    wide(host)
    move = moving(host, "xl numa-move -r 2 g1 2-3", "g1", 2)

    host.run(f"xl node-affinity g1 {nodes}")

    result = move.wait()
    assert (result.status, "was changed meanwhile" in result.out) == (1, True)
    assert (xl.listed(host, "g1")["nodes"], mib_on(host, "g1", 3)) == (wanted, 0)


@pytest.mark.guard
@pytest.mark.slow
def test_a_guest_that_is_saved_during_a_move_comes_back_whole(host):
    wide(host, memory=32)
    host.run("xl unpause g1")
    move = moving(host, "xl numa-move -r 1 g1 2-3", "g1", 2)

    host.run("lab-save-restore $(xl domid g1)")

    assert move.wait().status == 1
    assert_each_virtual_node_is_at_home(host)
    assert (len(xl.settled(host).of(1).by("vcpu")), jobs.claimed_mib(host)) == (4, [0] * 4)


def test_a_move_leaves_the_next_guest_with_its_domain_id_alone(host):
    xl.create(host, 1, flags="-p", node_affinity=1)
    domid = xl.domid(host, "g1")
    move = moving(host, "xl numa-move -r 1 g1 2", "g1", 2)

    move.signal("STOP")
    host.run(f"lab-replace {domid} 3")
    move.signal("CONT")

    assert move.wait().status == 1
    listed = xl.listed(host, "by-libxl")
    assert (listed["domid"], listed["nodes"], mib_on(host, "by-libxl", 3)) == (domid, [3], 32)


def test_the_balancers_budget_holds_while_the_run_directory_is_full(host):
    for guest in (1, 2, 3):
        xl.create(host, guest, "burst=1 sleep=200", node_affinity=1, vcpus=1, memory=16)
        host.run(f"xl node-affinity g{guest} 2")
    host.run("echo moves_per_hour=1 >/etc/xen/numa-balance.conf")
    host.run("mount -t tmpfs -o nr_inodes=1 none /var/run/xen")

    log = host.attempt(f"{BALANCE}; {BALANCE}").out
    totals = xl.numa_list(host)["balancer"]
    host.run("umount /var/run/xen")

    assert (log.count("Gathering"), totals["moves"]) == (1, 1)


def test_the_balancer_serves_a_cpupool_without_a_name_and_those_after_it(lab):
    host = lab("crossed", reuse=False)
    host.run("xl cpupool-cpu-remove Pool-0 node:2-3")
    for node in (2, 3):
        host.run(f"""xl cpupool-create 'name="p{node}"' 'cpus="node:{node}"' """)
        xl.create(host, node, "burst=1 sleep=200", node_affinity=1, vcpus=1, memory=16)
        host.run(f"xl cpupool-migrate g{node} p{node}; xl node-affinity g{node} {node}")
    host.run("xenstore-rm /local/pool/1")

    host.run(BALANCE)

    assert min(mib_on(host, f"g{node}", node) for node in (2, 3)) >= 15


@pytest.mark.parametrize("key", ["name", "cmdline"])
def test_a_guest_with_a_latin_1_byte_is_listed_and_drained(host, key):
    xl.place(host, node_affinity=1)
    host.run(rf"""printf '{key}="caf\351"\n' >>/tmp/guest.cfg; xl create -qep /tmp/guest.cfg""")
    domid = xl.numa_list(host)["domains"][1]["domid"]

    host.run(f"xl node-affinity {domid} auto && xl numa-drain 1 && xl numa-list --prometheus")

    guest = json.loads(host.run("xl numa-list -j"))["domains"][1]
    assert (guest["name"], guest["memkb"][1] // 1024) == ("caf\ufffd" if key == "name" else "g1", 0)


@pytest.mark.parametrize(
    "command",
    [
        *(f"numa-list {flag}" for flag in ("", "-j", "--prometheus")),
        *("numa-place /tmp/guest.cfg", "node-affinity g1", "node-balance g1"),
        *("numa-move -nj g1 2", "numa-drain -n 1", "numa-balance -n -i 1"),
    ],
)
def test_output_that_cannot_be_written_fails_the_command(host, command):
    xl.create(host, 1, flags="-p", node_affinity=1)

    result = host.attempt(f"xl {command} >/dev/full")

    assert (result.status != 0, "Cannot write the output" in result.err) == (True, True), result
