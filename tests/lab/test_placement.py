"""Placement and memory on real Xen, and the commands that show them."""

import json
import re
import shlex

import pytest

from tests.common.shapes import SHAPES, Shape
from tests.lab import xl
from tests.lab.xl import attempt, free_mib, place

PAGES_A_MIB = 256


class TestCrossed:
    @pytest.fixture
    def host(self, lab):
        return lab("crossed")

    def test_a_large_guest_gets_near_nodes(self, host):
        xl.create(host, 1, flags="-p", vcpus=4)

        assert set(xl.pages_by_node(host, "g1")) in ({0, 2}, {1, 3})

    def test_more_vcpus_than_pcpus(self, host):
        xl.create(host, 1, flags="-p", vcpus=12)

        assert xl.affinities(host, "g1") == {"all / all / all"}

    def test_the_rest_goes_to_the_nearest_node_and_is_reported(self, host):
        result = attempt(host, node_affinity=0, memory=free_mib(host)[0] + 60)

        pages = xl.pages_by_node(host, "g1")
        assert set(pages) == {0, 2}
        assert f"on node(s) 0: {-(-pages[2] // PAGES_A_MIB)} MiB on node 2" in result.err

    def test_strict_fails_cleanly(self, host):
        before = free_mib(host)
        # The first is refused at once, the second when its page tables have taken the last room.
        for memory in (before[1] + 60, before[1] - 1):
            result = attempt(host, node_affinity=1, node_memory=" Strict", memory=memory)

            assert result.status != 0
            assert "Node memory is strict" in result.err
            assert xl.domains(host) == []
        assert attempt(host, node_affinity=1, node_memory="strict").status == 0
        assert 'neither "preferred" nor "strict"' in attempt(host, 2, node_memory="tight").err

    def test_the_dma_reserve_is_not_counted_on(self, host):
        reported = int(re.search(r"^ +0: +\d+ +(\d+) +10,", host.run("xl info -n"), re.M)[1])
        usable = free_mib(host)
        assert usable[0] < reported - 100

        result = attempt(host, memory=max(usable[0], *usable[1:]) + 20, vcpus=1, vnuma="none")

        assert len(xl.pages_by_node(host, "g1")) == 2
        assert "Not all memory" in result.err
        assert int(re.search(r"^ +0: +\d+ +(\d+) +10,", host.run("xl info -n"), re.M)[1]) > 100

    @pytest.mark.slow
    def test_a_replacement_on_a_busy_host_is_at_home_and_scrubbed(self, host):
        memory = free_mib(host)[1] - 40
        xl.create(host, 1, flags="-p", node_affinity=1, memory=memory)
        assert int(host.run("labctl mark $(xl domid g1)")) == 0
        xl.create(host, 9, node_affinity="all", vcpus=10, memory=8)

        host.run("xl destroy g1")
        xl.create(host, 2, flags="-p", node_affinity=1, memory=memory)

        assert list(xl.pages_by_node(host, "g2")) == [1]
        assert int(host.run("labctl mark $(xl domid g2)")) == 0
        assert int(host.run("labctl mark $(xl domid g2)")) > 100

    def test_vnuma_keeps_its_own_nodes(self, host):
        vnuma = [
            [f"pnode={pnode}", "size=32", f"vcpus={vcpu}", f"vdistances={distances}"]
            for vcpu, (pnode, distances) in enumerate(((1, "10,20"), (2, "20,10")))
        ]
        result = attempt(host, memory=64, vnuma=vnuma, **xl.HVM)

        assert (result.status, "Not all memory" in result.err) == (0, False)
        pages = xl.pages_by_node(host, "g1")
        assert min(pages[1], pages[2]) > 30 * PAGES_A_MIB
        assert [v.affinity.split(" / ")[1] for v in xl.vcpu_list(host, "g1")] == ["2-3", "4-5"]

    def test_auto_takes_the_nodes_that_hold_the_memory(self, host):
        xl.create(host, 1, node_affinity=1)
        host.run("xl node-affinity g1 2")
        assert xl.numa_list(host, "g1")["domains"][0]["by_hand"]

        host.run("xl node-affinity g1 auto")

        assert xl.affinities(host, "g1") == {"all / all / 1"}
        assert not xl.numa_list(host, "g1")["domains"][0]["by_hand"]
        assert xl.settled(host).of(1).local > 0.9

    def test_an_automatic_choice_is_kept_over_a_soft_reset(self, host):
        host.run(xl.create_command(xl.load_config(1, vcpus=1, **xl.HVM), "").replace("-qe", "-q"))
        (before,) = xl.affinities(host, "g1")
        xl.create(host, 2, flags="-p", node_affinity=before[-1], vcpus=8)

        host.run("labctl shutdown $(xl domid g1) 5")

        xl.wait_until_back(host, timeout=30)
        assert xl.affinities(host, "g1") == {before}

    def test_numa_place_explains_what_create_then_does(self, host):
        xl.create(host, 2, flags="-p", node_affinity=2, vcpus=4)

        answer = json.loads(place(host, "-j", vcpus=4))
        text = place(host, vcpus=4)

        verdicts = {tuple(c["nodes"]): c["verdict"] for c in answer["candidates"]}
        assert answer["nodes"] == [1, 3]
        assert verdicts[1, 3] == "chosen"
        assert verdicts[0, 2] == "more_load"
        assert verdicts[(0,)] == "too_few_cores"
        assert "Nodes: 1,3 (automatic placement)" in text
        assert xl.domains(host) == ["g2"]
        log = host.attempt("xl -v create -pe /tmp/guest.cfg").err
        assert "NUMA placement: nodes 1,3," in log
        assert "Nodes: 2 (from the config)" in place(host, node_affinity=2)
        assert "no set of nodes fits" in place(host, memory=100_000)

    def test_numa_list_and_xentop_agree_with_the_outside_count(self, host):
        name = 'a"b\\c'
        xl.create(host, 1, node_affinity=1, vcpus=3, name=name)
        xl.settled(host)

        before = xl.numa_list(host)["domains"][1]
        work = host.ledger.measure(3)
        listing = xl.numa_list(host)
        header, *rows = host.run("xentop -b -i 2 -d 1").splitlines()[-3:]

        after = listing["domains"][1]
        home, away = (after[key] - before[key] for key in ("home_ns", "away_ns"))
        assert (after["name"], after["nodes"], after["by_hand"]) == (name, [1], True)
        assert home / (home + away) == pytest.approx(work.local, abs=0.02)
        pages = xl.pages_by_node(host, str(after["domid"]))
        assert after["memkb"] == [4 * pages.get(node, 0) for node in range(4)]
        assert listing["nodes"][1]["vcpus"] == 3.25  # with a quarter of dom0's
        assert header.split()[-4:-2] == ["SSID", "HOME(%)"]
        at_home = {row.split()[0]: row.split()[-3] for row in rows}
        assert at_home["Domain-0"] == "n/a"
        assert float(at_home[name]) == pytest.approx(100 * work.local, abs=3)
        assert re.search(r" 1 +hand +100\.0 .* 1:32 ", host.run("xl numa-list -l"), re.M)


@pytest.mark.slow
class TestTwoSockets:
    @pytest.fixture
    def host(self, lab):
        return lab(SHAPES["two-socket"].with_memory(2048, 1792))

    def crowd_node_1(self, host):
        """Returns a size of which each node holds one guest. Node 0 is the better for both."""
        xl.create(host, 9, flags="-p", node_affinity=1, vcpus=12, memory=8)
        return min(free_mib(host)) - 50

    def test_guests_created_at_once_get_a_node_each(self, host):
        memory = self.crowd_node_1(host)
        creates = (
            xl.create_command(xl.load_config(g, memory=memory), "-p").replace("guest.cfg", f"{g}")
            for g in (1, 2)
        )

        host.run("".join(f"({create}) & " for create in creates) + "wait")

        assert sorted(list(xl.pages_by_node(host, g)) for g in ("g1", "g2")) == [[0], [1]]

    def test_a_builds_claim_ends_with_its_domain(self, host):
        memory = self.crowd_node_1(host)
        before = free_mib(host)
        config = shlex.quote(xl.load_config(1, memory=memory, kernel="/tmp/fifo.img"))
        pid = host.run(
            f"mkfifo /tmp/fifo.img; printf %s {config} >/tmp/stuck.cfg;"
            "xl create -qe /tmp/stuck.cfg >/dev/null 2>&1 & echo $!"
        )
        xl.wait_for("the claim", lambda: free_mib(host)[0] < before[0] - memory + 20, 20)
        assert json.loads(place(host, "-j", memory=memory))["nodes"] == [1]

        host.run(f"kill -9 {pid.strip()}; xl destroy g1")

        assert json.loads(place(host, "-j", memory=memory))["nodes"] == [0]


@pytest.mark.slow
def test_a_guest_on_a_node_without_memory_gets_the_nearest(lab):
    host = lab(SHAPES["crossed"].with_memory(1024, 1024, 0, 0))
    for guest, settings in enumerate(({"node_affinity": 3}, {"cpus": "node:3"}), 1):
        xl.create(host, guest, flags="-p", **settings)

        assert list(xl.pages_by_node(host, f"g{guest}")) == [1]


@pytest.mark.slow
def test_an_unreachable_node_is_left_out(lab):
    host = lab(Shape((2,) * 3, (768,) * 3, ((10, 255, 21), (255, 10, 255), (21, 255, 10))))
    xl.create(host, 1, flags="-p", vcpus=4)

    assert set(xl.pages_by_node(host, "g1")) == {0, 2}


@pytest.mark.slow
def test_placement_works_beyond_16_nodes(lab):
    host = lab("large")
    xl.create(host, 1, flags="-p", vcpus=1)

    assert len(xl.pages_by_node(host, "g1")) == 1


@pytest.mark.slow
def test_dom0s_memory_off_its_node_is_linuxs_bounce_buffer(lab):
    def mib_on_node_0(arguments):
        host = lab(xen_arguments="dom0_nodes=1", linux_arguments=arguments, reuse=False)
        return xl.pages_by_node(host, "0").get(0, 0) / PAGES_A_MIB

    assert 64 <= mib_on_node_0("") < 70
    assert mib_on_node_0("swiotlb=2048") < 10
