"""A guest's memory over its life: virtual nodes with a balloon, and 2 MiB pages."""

import pytest

from tests.common.shapes import SHAPES
from tests.lab import probe, xl

MIB = 256
SLOW = pytest.mark.slow
WIDE = {"vcpus": 4, "maxmem": 64}


@pytest.fixture
def host(lab):
    return lab("crossed")


def by_hand(*pnodes):
    return [
        [f"pnode={pnodes[0]}", "size=32", "vcpus=0-1", "vdistances=10,21"],
        [f"pnode={pnodes[1]}", "size=32", "vcpus=2-3", "vdistances=21,10"],
    ]


def mib_at_home_and_away(host):
    vnodes = xl.listed(host, "g1")["vnodes"]
    home = [v["memkb"][v["node"]] for v in vnodes]
    away = sum(sum(v["memkb"]) for v in vnodes) - sum(home)
    return [round(kb / 1024) for kb in home], round(away / 1024)


def balloon(host, first_mib, mib):
    host.run(f"labctl balloon $(xl domid g1) {first_mib * MIB} {mib * MIB}")


def touch(host, first_mib, end_mib):
    host.run(f"labctl wipe $(xl domid g1) {first_mib * MIB} {(end_mib - first_mib) * MIB}")


def fill(host, node, left_mib=0):
    memory = xl.free_mib(host)[node] - left_mib
    xl.create(host, 20 + node, flags="-p", node_affinity=node, memory=memory * 128 // 129)


class TestPopulateOnDemand:
    @pytest.mark.parametrize("nodes", [{"node_affinity": "1-2"}, {"vnuma": by_hand(1, 2)}])
    def test_each_page_is_local_however_the_balloon_takes(self, host, nodes):
        free = xl.free_pages(host)
        xl.create(host, 1, flags="-p", **WIDE, memory=40, **nodes)
        assert {n for n, pages in xl.counted_pages(host, "g1").items() if pages > 16} == {1, 2}

        balloon(host, 40, 24)
        touch(host, 2, 40)

        assert mib_at_home_and_away(host) == ([32, 8], 0)
        host.run("xl destroy g1")
        xl.wait_for("every page to be free", lambda: xl.free_pages(host) > free - 16, timeout=10)

    def test_full_pnodes_give_what_the_cache_has_of_them_and_then_remote_pages(self, host):
        xl.create(host, 1, flags="-p", **WIDE, memory=40, node_affinity="1-2")
        balloon(host, 40, 24)
        fill(host, 1)
        fill(host, 2)

        touch(host, 32, 40)
        touch(host, 2, 16)
        assert mib_at_home_and_away(host) == ([16, 8], 0)

        touch(host, 16, 32)
        (home, _), away = mib_at_home_and_away(host)
        assert (home + away, 8 <= away <= 14) == (32, True)

    @pytest.mark.guard
    @pytest.mark.slow
    def test_a_writer_loses_nothing_while_its_cache_is_exchanged_and_moved(self, host):
        sizes = {"memory": 64, "maxmem": 256, "vnuma": "auto", "node_affinity": "1-2"}
        domid = probe.create(host, "g1", "mib=44 inflate=1", **sizes)
        assert mib_at_home_and_away(host)[1] == 0

        host.run("xl numa-move g1 0,3")

        pages = xl.counted_pages(host, "g1")
        assert pages[0] + pages.get(3, 0) > 0.99 * sum(pages.values())
        assert probe.wait_for_progress(host, domid).wrong == 0

    @pytest.mark.parametrize("vnuma", [None, by_hand(3, 2)], ids=["default", "by-hand"])
    def test_a_guest_that_reboots_ballooned_has_its_virtual_nodes(self, host, vnuma):
        xl.create_watched(host, **WIDE, memory=64, vnuma=vnuma)
        host.run("xl mem-set g1 56")

        xl.reboot(host)

        assert round(sum(xl.counted_pages(host, "g1").values()) / MIB) == 56
        assert len(xl.pnodes(host, "g1")) == 2
        assert xl.settled(host, 1).of(1).pages_on(xl.pnodes(host, "g1")[0]) < 0.9
        assert mib_at_home_and_away(host)[1] == 0


def test_the_cache_follows_the_sizes_of_the_virtual_nodes(host):
    vnuma = by_hand(1, 2)
    vnuma[1][1] = "size=224"

    xl.create(host, 1, flags="-p", vcpus=4, memory=128, maxmem=256, vnuma=vnuma)

    assert xl.counted_pages(host, "g1")[1] / MIB == pytest.approx(16, abs=4)


@pytest.mark.guard
@pytest.mark.slow
def test_a_pv_guest_has_no_cache_to_empty_or_search(lab):
    host = lab("crossed", extras=("linux",), reuse=False)

    host.run("xl create -qp linux-pv.cfg && xl destroy linux-pv")
    # dom0 has most of these pages.
    for mfn in range(0x10000, 0x40000, 0x8000):
        host.attempt(f"xen-hptool mem-offline {mfn:x}")

    assert xl.domains(host) == []


class TestRestore:
    def save_uneven(self, host, **settings):
        """Its virtual nodes have 32 and 4 MiB."""
        xl.create(host, 1, **WIDE, memory=64, **settings)
        host.run("xl pause g1")
        balloon(host, 36, 28)
        host.run("xenstore-write /local/domain/$(xl domid g1)/memory/target 36864; xl unpause g1")
        xl.save(host, "g1")

    @pytest.mark.parametrize(
        ("settings", "left", "pnodes"),
        [
            ({"vnuma": by_hand(1, 2), "node_memory": "strict"}, {2: 10}, [1, 2]),
            pytest.param({"vnuma": by_hand(1, 2)}, {0: 0, 1: 24, 2: 10}, [3, 2], marks=SLOW),
            pytest.param({"node_affinity": "auto,1-2"}, {1: 10}, [2, 1], marks=SLOW),
        ],
        ids=["fits-its-pnodes", "the-fuller-does-not", "automatic"],
    )
    def test_each_virtual_node_gets_the_memory_that_it_has(self, host, settings, left, pnodes):
        self.save_uneven(host, **settings)
        for node, mib in left.items():
            fill(host, node, mib)

        host.run("xl restore -pe /tmp/guest.img")

        assert (xl.pnodes(host, "g1"), mib_at_home_and_away(host)) == (pnodes, ([32, 4], 0))
        assert (xl.listed(host, "g1")["placement"] == "auto") == (pnodes != [1, 2])

    @pytest.mark.parametrize(
        ("settings", "left"),
        [
            ({"node_affinity": "1-2", "node_memory": "strict"}, {1: 24, 2: 60}),
            pytest.param({"node_affinity": "auto,0-2"}, {0: 26, 1: 26, 2: 26}, marks=SLOW),
        ],
        ids=["strict", "left-out"],
    )
    def test_what_a_pnode_lacks_stays_on_the_guests_nodes(self, host, settings, left):
        xl.create(host, 1, **WIDE, memory=64, **settings)
        xl.save(host, "g1")
        for node, mib in left.items():
            fill(host, node, mib)

        host.run("xl restore -pe /tmp/guest.img")

        assert set(xl.counted_pages(host, "g1")) <= set(left)

    @pytest.mark.slow
    def test_a_ballooned_dom0_gives_each_what_it_has(self, lab):
        host = lab(SHAPES["two-socket"].with_memory(1400, 1400), ballooned=True, reuse=False)
        self.save_uneven(host, vnuma="auto", node_affinity="0-1")
        xl.create(host, 9, flags="-p", node_affinity="all", memory=sum(xl.free_mib(host)))

        host.run("xl restore -pe /tmp/guest.img")

        assert mib_at_home_and_away(host) == ([32, 4], 0)

    def test_2_mib_pages_come_back_and_are_counted(self, host):
        xl.create(host, 1, memory=32)
        whole = xl.listed(host, "g1")["large_memkb"]
        host.run("labctl reballoon $(xl domid g1) 4096 1")
        assert (whole >= 28 * 1024, whole - xl.listed(host, "g1")["large_memkb"]) == (True, 2048)

        host.run(xl.migrate_command("g1"))

        listed = xl.listed(host, "g1")
        assert (listed["large_memkb"], listed["large_percent"] > 85) == (whole, True)
        assert len(xl.settled(host).of(1).by("vcpu")) == 2

    def test_no_2_mib_page_spans_two_pnodes(self, host):
        vnuma = by_hand(1, 2)
        vnuma[0][1] = vnuma[1][1] = "size=9"
        xl.create(host, 1, vcpus=4, memory=18, vnuma=vnuma, node_memory="strict")
        xl.save(host, "g1")

        host.run("xl restore -pe /tmp/guest.img")

        assert mib_at_home_and_away(host) == ([9, 9], 0)
