"""Limits on automatic choices: `auto,NODES`, `xl numa-drain` and `node_balance`."""

import json
import re

import pytest

from tests.lab import xl

BALANCE = "xl numa-balance -i 1"


@pytest.fixture
def host(lab):
    return lab("crossed")


def where(host):
    """Each guest's nodes, and how it came by them."""
    return {d["name"]: (*d["nodes"], d["placement"]) for d in xl.numa_list(host)["domains"][1:]}


def mib_on(host, node):
    return sum(d["memkb"][node] for d in xl.numa_list(host)["domains"][1:]) // 1024


class TestAutoWithin:
    def test_placement_keeps_to_the_list_and_does_not_stripe(self, host):
        for guest, nodes in enumerate(("auto,^0-1,^3", " Auto , 3 ", ["auto", "2-3"]), 1):
            assert "warning" not in xl.attempt(host, guest, node_affinity=nodes, vcpus=1).err

        placed = where(host)
        assert (placed["g1"], placed["g2"]) == ((2, "auto"), (3, "auto"))
        assert placed["g3"] in ((2, "auto"), (3, "auto"))
        assert xl.listed(host, "g3")["auto_nodes"] == [2, 3]

    def test_a_list_that_stripes_a_small_guest_is_warned_of(self, host):
        striped = xl.attempt(host, 1, node_affinity="all,^1", vcpus=1)
        needed = xl.attempt(host, 2, node_affinity="2-3", vcpus=4)
        moved = host.attempt("xl numa-move -n g1 2-3")

        assert (striped.status, "warning" in needed.err, moved.status) == (0, False, 0)
        assert re.search('over nodes 0,2,3 .* 1/3 .* "auto,"', striped.err)
        assert re.search(r'\(g1\) over 2 nodes .* "auto,"', moved.err)

    @pytest.mark.slow
    def test_no_memory_spills_to_a_node_that_is_left_out(self, host):
        xl.fill(host, 60, 60, 400, 60)

        xl.create(host, 1, flags="-p", node_affinity="auto,^2", memory=80, vcpus=1)

        assert xl.listed(host, "g1")["memkb"][2] < 1024

    @pytest.mark.guard
    @pytest.mark.slow
    def test_the_settings_last_over_save_and_restore(self, host):
        xl.create(host, 1, node_affinity="auto,3")
        host.run("xl node-balance g1 off")

        xl.save(host, "g1")
        host.run("xl restore -e /tmp/guest.img")

        listed = xl.listed(host, "g1")
        assert (listed["nodes"], listed["auto_nodes"], listed["node_balance"]) == ([3], [3], False)

    def test_a_move_to_auto_chooses_and_leaves_the_guest_automatic(self, host):
        xl.create(host, 1, node_affinity=1)
        assert "(g1) is node(s) 3, with 32 MiB" in host.run("xl numa-move -n g1 auto,3")
        assert where(host) == {"g1": (1, "hand")}

        host.run("xl numa-move g1 auto, ^0-1 ^3")
        assert where(host) == {"g1": (2, "auto")}
        assert xl.share_on(host, "g1", 2) > 0.99

        assert json.loads(host.run("xl numa-move -j g1 auto"))["moved_memkb"] < 1024
        assert xl.listed(host, "g1")["auto_nodes"] == [2]

    @pytest.mark.slow
    def test_a_move_to_auto_without_room_changes_nothing(self, host):
        xl.create(host, 1, node_affinity=1, memory=64)
        xl.create(host, 2, flags="-p", node_affinity=3, memory=xl.free_mib(host)[3] - 30)

        result = host.attempt("xl numa-move g1 auto,3")

        assert (result.status, "have the free memory" in result.err) == (1, True)
        assert where(host)["g1"] == (1, "hand")
        assert xl.listed(host, "g1")["auto_nodes"] == [0, 1, 2, 3]

    @pytest.mark.slow
    def test_the_balancer_keeps_to_the_list(self, host):
        xl.create(host, 1, node_affinity="auto,1")
        xl.create(host, 2, node_affinity="auto,1")
        assert "left out by its node_affinity" in host.run(BALANCE)

        host.run("xl node-affinity g2 auto,3")

        assert "(g2) to node 3: its own nodes are closed, or left out" in host.run(BALANCE)
        assert where(host) == {"g1": (1, "auto"), "g2": (3, "auto")}


class TestDraining:
    def test_automatic_guests_leave_and_the_others_are_listed(self, host):
        xl.create_automatic(host, [1, 2], 1)
        host.run("xl unpause g1")
        xl.create(host, 3, flags="-p", node_affinity=1, memory=8)
        xl.create(host, 4, flags="-p", cpus="node:1", memory=8)
        xl.create(host, 5, flags="-p", node_affinity="auto,1", node_balance=0, memory=8)
        before = where(host)

        plan = host.run("xl numa-drain -n 1")
        assert where(host) == before
        assert not any(node["closed"] for node in xl.numa_list(host)["nodes"])

        done = host.run("xl numa-drain 1")
        after = where(host)
        assert len({1, after["g1"][0], after["g2"][0]}) == 3
        assert after["g1"][1:] == after["g2"][1:] == ("auto",)
        assert mib_on(host, 1) == 3 * 8
        assert len(set(re.findall(r"Would move .* to node\(s\) (\d)", plan))) == 2
        for out in (plan, done):
            assert "(g3), with 8 MiB there, because its nodes were chosen by hand" in out
            assert "(g4), with 8 MiB there, because it is pinned" in out
            assert "(g5), with 8 MiB there, because it has node_balance=0" in out

    @pytest.mark.guard
    @pytest.mark.slow
    def test_a_closed_node_is_kept_for_a_guest_that_is_placed_by_hand(self, host):
        host.run("xl numa-drain 1")
        xl.fill(host, 40, 400, 40, 40)
        taken = mib_on(host, 1)

        refused = xl.attempt(host, 1, memory=200)
        assert (refused.status, "Node(s) 1 are closed" in refused.err) == (3, True)
        assert "are closed" in xl.place(host, memory=200)
        xl.create(host, 2, flags="-p", memory=64, vcpus=1)
        assert mib_on(host, 1) == taken

        xl.create(host, 3, flags="-p", memory=100, node_affinity=1)
        host.run("xl numa-drain --open 1")
        xl.create(host, 1, flags="-p", memory=200)
        assert (where(host)["g3"], where(host)["g1"]) == ((1, "hand"), (1, "auto"))

    @pytest.mark.slow
    def test_a_guest_without_room_stays_until_the_balancer_finds_some(self, host):
        xl.create_automatic(host, [1], 1, memory=200, vcpus=1)
        host.run("xl unpause g1")
        xl.fill(host, 30, 300, 30, 30)

        result = host.attempt("xl numa-drain 1")
        assert result.status == 1
        assert "(g1), with 200 MiB there, because no open nodes" in result.out

        host.run(f"xl destroy g22; {BALANCE}")
        assert where(host)["g1"] == (2, "auto")

    @pytest.mark.slow
    def test_the_balancer_moves_nothing_onto_closed_nodes(self, host):
        xl.create_automatic(host, [1, 2], 3)
        host.run("xl unpause g1; xl unpause g2; xl numa-drain 0-2")

        assert "would gain, but those nodes are closed" in host.run(BALANCE)
        assert set(where(host).values()) == {(3, "auto")}

    @pytest.mark.slow
    def test_spilled_memory_and_virtual_nodes_leave_too(self, host):
        xl.create(host, 1, flags="-p", node_affinity=1)
        host.run("xl node-affinity g1 2")
        xl.create(host, 2, node_affinity="auto,0-1", vnuma="auto", vcpus=4, memory=64)
        host.run("xl node-affinity g2 auto,all")

        host.run("xl numa-drain 1")

        assert mib_on(host, 1) == 0
        assert where(host)["g1"] == (2, "hand")
        assert len(set(xl.pnodes(host, "g2")) - {1}) == 2

    @pytest.mark.guard
    @pytest.mark.slow
    def test_a_guest_that_has_to_stay_survives_its_reboot(self, host):
        config = xl.load_config(1, node_affinity="auto,1", memory=100)
        host.run(xl.create_command(config).replace("-qe", "-q"))
        first = xl.domid(host, "g1")
        host.attempt("xl numa-drain 1")

        host.run(f"labctl shutdown {first} 1")

        running = "xl list g1 | grep -q -- ' r-----'"
        xl.wait_for("g1", lambda: not host.attempt(f"! xl list {first} && {running}").status, 30)
        assert where(host) == {"g1": (1, "auto")}

    @pytest.mark.slow
    def test_a_guest_may_spill_to_an_open_node_that_is_nearer_than_the_closed_one(self, host):
        xl.create(host, 9, flags="-p", node_affinity=1, memory=xl.free_mib(host)[1] - 30)
        host.run("xl numa-drain 2")
        xl.create(host, 1, flags="-p", cpus="node:1", memory=64)

        host.run("xl numa-drain --open 2; xl destroy g1; xl numa-drain 3")

        assert "are closed" in xl.attempt(host, cpus="node:1", memory=64).err

    @pytest.mark.slow
    @pytest.mark.parametrize("stalled", [False, True])
    def test_another_commands_move_is_waited_for_unless_it_stalls(self, host, stalled):
        xl.create_automatic(host, [1], 1, memory=48)
        host.run("xl unpause g1; xl numa-move -r 4 g1 auto,2 >/dev/null 2>&1 & echo $! >/tmp/pid")
        xl.wait_for("the move", lambda: 2 in xl.counted_pages(host, "g1"), timeout=20)
        host.run(f"kill -{'STOP' if stalled else 'CONT'} $(cat /tmp/pid)")

        result = host.attempt("xl numa-drain 1")
        host.attempt("kill -9 $(cat /tmp/pid)")

        assert (result.status, "another move of it" in result.out) == (stalled, stalled)
        assert (mib_on(host, 1) > 0) == stalled

    @pytest.mark.slow
    def test_a_guest_whose_cpupool_has_no_name_leaves_too(self, lab):
        host = lab("crossed", reuse=False)
        host.run("xl cpupool-cpu-remove Pool-0 node:2-3")
        host.run("""xl cpupool-create 'name="other"' 'cpus="node:2-3"' """)
        xl.create_automatic(host, [1], 3, pool="other", vcpus=1)
        host.run("xl unpause g1; xenstore-rm /local/pool")

        host.run("xl numa-drain 3")

        assert where(host) == {"g1": (2, "auto")}

    def test_the_list_is_a_file_that_outlasts_a_boot_and_bad_requests_change_nothing(self, host):
        host.run("printf '1, x,2\\r\\n' >/var/lib/xen/numa-closed-nodes")

        for nodes, why in (("0,3", "no node with CPUs"), ("7", "no node 7"), ("auto", "Name the")):
            result = host.attempt(f"xl numa-drain {nodes}")
            assert (result.status, why in result.err) == (1, True)

        assert re.findall(r"open|closed", host.run("xl numa-list")) == [
            *("open", "closed", "closed", "open")
        ]
        assert host.run("xl numa-drain --open 1; cat /var/lib/xen/numa-closed-nodes").endswith(
            ": 2\n2\n"
        )


class TestNodeBalance:
    def test_the_balancer_does_not_copy_a_guest_that_has_opted_out(self, host):
        xl.create(host, 1, node_affinity=1, node_balance=" No ")
        host.run("xl node-affinity g1 2")

        assert "(g1) because it has node_balance=0" in host.run(BALANCE)
        assert xl.share_on(host, "g1", 1) > 0.99

        assert host.run("xl node-balance g1 1; xl node-balance g1").count("(g1) is 1") == 2
        assert "Gathering" in host.run(BALANCE)
        assert xl.share_on(host, "g1", 2) > 0.99

    def test_a_bad_value_or_key_is_named(self, host):
        bad = xl.attempt(host, node_balance="sometimes")
        slip = xl.attempt(host, nodebalance=0)

        assert (bad.status, 'node_balance: "sometimes"' in bad.err) == (1, True)
        assert "Did you mean `node_balance'" in slip.err
