"""Virtual NUMA: `vnuma="auto"`, and what becomes of virtual nodes afterwards."""

import base64
import gzip
import json
import struct
import textwrap

import pytest

from tests.common.shapes import SHAPES
from tests.lab import xl

# Each node of the crossed host has two cores. Nodes 0 and 2 are near, and so are 1 and 3.
WIDE = {"vcpus": 4, "memory": 16, "vnuma": "auto"}
BY_HAND = [
    ["pnode=3", "size=8", "vcpus=0-1", "vdistances=10,21"],
    ["pnode=2", "size=8", "vcpus=2-3", "vdistances=21,10"],
]


@pytest.fixture
def host(lab):
    return lab("crossed", extras=("stock-xl",))


def layout(host, **settings):
    return json.loads(xl.place(host, "-j", **WIDE | settings))["vnodes"]


def assert_at_home(host, pnodes):
    """By the ledger, which does not ask Xen. The guest has two vCPUs on each virtual node."""
    assert xl.pnodes(host, "g1") == pnodes
    work = xl.settled(host, 1)
    for vcpu in range(2 * len(pnodes)):
        assert work.of(1, vcpu).pages_on(pnodes[vcpu // 2]) == 1
    if len(set(pnodes)) == len(pnodes):
        assert work.of(1).local > 0.9


def save_small(host):
    """Saves a guest of 16 MiB, and makes the image small enough for a serial line.

    The pages that the guest does not need are cleared. After its memory, the image lists the hole
    up to 4 GiB in records of 8,208 bytes, and most of those are left out.
    """
    host.run("id=$(xl domid g1); labctl wipe $id 0 256; labctl wipe $id 320 3776")
    xl.save(host, "g1")
    cut = 2**24 + 5 * 8208
    parts = f"head -c {cut} /tmp/guest.img; tail -c +{cut + 1 + 1000 * 8208} /tmp/guest.img"
    return gzip.decompress(base64.b64decode(host.run(f"({parts}) | gzip -4 | base64")))


def upload(host, image):
    host.run(": >/tmp/text")
    for line in textwrap.wrap(base64.b64encode(gzip.compress(image)).decode(), 3000):
        host.run(f"echo {line} >>/tmp/text")
    host.run("base64 -d /tmp/text | gunzip >/tmp/guest.img")


class TestCreation:
    def test_a_wide_guest_gets_the_layout_that_was_foretold_and_runs_locally(self, host):
        foretold = layout(host)
        first, second = (vnode["node"] for vnode in foretold)
        assert f"Virtual node 1: node {second}, 8 MiB, VCPUs 2-3, distances 11,10" in xl.place(
            host, **WIDE
        )

        xl.create(host, 1, **WIDE)

        assert_at_home(host, [first, second])
        listed = xl.listed(host, "g1")
        assert [v["vcpus"] for v in listed["vnodes"]] == [v["vcpus"] for v in foretold]
        assert [v["memkb"][v["node"]] for v in listed["vnodes"]] == pytest.approx([8192] * 2, abs=8)
        assert listed["local_percent"] > 90
        assert host.run("xl numa-list -l g1").splitlines()[1].endswith(f" {first},{second}")

    def test_an_hvm_guest_gets_them_on_the_nodes_that_it_names(self, host):
        xl.create(host, 1, flags="-p", **WIDE | xl.HVM | {"memory": 64}, node_affinity="1-2")

        vnodes = xl.listed(host, "g1")["vnodes"]
        assert [[node for node, kb in enumerate(v["memkb"]) if kb] for v in vnodes] == [[1], [2]]

    def test_shares_follow_free_memory_and_include_offline_vcpus(self, host):
        xl.create(host, 9, flags="-p", node_affinity=2, memory=xl.free_mib(host)[2] - 70)

        first, second = layout(host, node_affinity="1-2", vcpus=3, maxvcpus=6, memory=300)

        assert (first["vcpus"], second["vcpus"]) == ([0, 1, 3], [2, 4, 5])
        assert 40 * 1024 < second["size_memkb"] < 70 * 1024
        assert first["size_memkb"] + second["size_memkb"] == 300 * 1024

    @pytest.mark.parametrize(
        ("settings", "count"),
        [
            ({"vnuma": " Auto "}, 2),
            ({"vnuma": ["auto"]}, 2),
            ({"vnuma": "none"}, 0),
            ({"vcpus": 2}, 0),
        ],
    )
    def test_the_key_may_be_written_loosely(self, host, settings, count):
        assert len(layout(host, **settings)) == count

    @pytest.mark.parametrize(
        ("settings", "why"),
        [
            ({"type": "pv"}, 'vnuma="auto" cannot work with type="pv"'),
            ({"cpus_soft": "0-3"}, 'vnuma="auto" cannot work with cpus_soft='),
            ({"vnuma": "atuo"}, 'Invalid vnuma: "atuo"'),
        ],
    )
    def test_what_cannot_work_is_refused(self, host, settings, why):
        result = xl.attempt(host, **WIDE | settings)

        assert (result.status != 0, why in result.err) == (True, True)
        assert xl.domains(host) == []

    @pytest.mark.slow
    def test_a_ballooned_dom0_gives_each_node_its_share(self, lab):
        host = lab(SHAPES["two-socket"].with_memory(1400, 1400), ballooned=True, reuse=False)

        xl.create(host, 1, flags="-p", **WIDE | {"vcpus": 6, "memory": 256})

        shares = [v["memkb"][v["node"]] / 1024 for v in xl.listed(host, "g1")["vnodes"]]
        assert shares == pytest.approx([128, 128], abs=4)

    def test_on_stock_xen_soft_affinities_stand_in(self, lab):
        host = lab(xen="stock", sched="credit")

        result = xl.attempt(host, 1, **WIDE | {"vcpus": 6})
        host.run("xl unpause g1")

        assert "cannot give each virtual node a socket" in result.err
        assert [v.affinity.split(" / ")[1] for v in xl.vcpu_list(host, "g1")] == [
            *["0-3"] * 3,
            *["4-7"] * 3,
        ]
        assert xl.settled(host).local > 0.9


class TestLasting:
    def test_ballooned_pages_come_back_on_their_node(self, host):
        xl.create(host, 1, flags="-p", **WIDE, node_affinity="1-2")
        before = xl.listed(host, "g1")["vnodes"]

        host.run("labctl reballoon $(xl domid g1) 1024 2048")

        # Once it runs, it maps the shared info page, which is on any node.
        assert xl.listed(host, "g1")["vnodes"] == before
        host.run("xl unpause g1")
        assert_at_home(host, [1, 2])

    @pytest.mark.slow
    def test_a_guest_that_cannot_finish_dying_has_none_left(self, host):
        xl.create(host, 1, **WIDE)
        xl.create(host, 2)
        wide, small = xl.domid(host, "g1"), xl.domid(host, "g2")
        host.run(f"labctl raw-vnuma {small} 0 0")
        holders = [xl.hold_page(host, name, 1000) for name in ("g1", "g2")]
        assert host.run(f"labctl count-vnodes {wide}") == "2\n"

        host.run("xl destroy g1; xl destroy g2")

        assert host.run(f"labctl count-vnodes {wide}") == "0\n"
        assert host.attempt(f"labctl raw-vnuma {small} 0 0").status == 1
        assert "vnodes" not in host.debug_key("u")
        host.run(f"xl numa-list -j && xl numa-list --prometheus && kill {' '.join(holders)}")
        xl.wait_for("the guests to go", lambda: not xl.domains(host), timeout=10)

    @pytest.mark.slow
    def test_a_change_of_cpupool_keeps_the_homes(self, lab):
        host = lab("crossed", reuse=False)
        xl.create(host, 1, **WIDE, node_affinity="2-3")

        host.run(
            "xl cpupool-cpu-remove Pool-0 2-7 &&"
            "xl cpupool-create 'name=\"p\"' 'cpus=\"2-7\"' && xl cpupool-migrate g1 p"
        )

        assert_at_home(host, [2, 3])

    @pytest.mark.parametrize("vnuma", ["auto", BY_HAND], ids=["auto", "by-hand"])
    def test_a_migration_keeps_the_topology(self, host, vnuma):
        xl.create(host, 1, **WIDE | {"vnuma": vnuma})

        host.run(xl.migrate_command("g1"))

        pnodes = xl.pnodes(host, "g1")
        assert len(set(pnodes)) == 2
        assert_at_home(host, pnodes if vnuma == "auto" else [3, 2])

    @pytest.mark.slow
    @pytest.mark.parametrize(
        ("vnuma", "shape"), [(BY_HAND, "two-socket"), ("auto", "two-socket"), (BY_HAND, "flat")]
    )
    def test_a_host_with_fewer_nodes_maps_them_afresh(self, lab, host, vnuma, shape):
        xl.create(host, 1, **WIDE | {"vnuma": vnuma})
        smaller = lab(shape)
        upload(smaller, save_small(host))

        smaller.run("xl restore -e /tmp/guest.img")

        vnodes = xl.listed(smaller, "g1")["vnodes"]
        assert [vnode["vcpus"] for vnode in vnodes] == [[0, 1], [2, 3]]
        assert len({vnode["node"] for vnode in vnodes}) == 1
        assert xl.settled(smaller, 1).of(1).local > 0.9

    @pytest.mark.slow
    def test_a_saved_config_that_has_both_kinds_of_vnuma_restores(self, host):
        """libxl drops a layout that it may choose afresh, and must not read it afterwards."""
        xl.create(host, 1, **WIDE | {"vnuma": BY_HAND})
        image = save_small(host)
        (length,) = struct.unpack_from("<I", image, 48)
        config = json.loads(image[52 : 52 + length].rstrip(b"\0"))
        config["c_info"]["xsdata"] = {"vnuma": "auto"}
        upload(
            host,
            image[:52] + json.dumps(config).encode().ljust(length, b"\0") + image[52 + length :],
        )

        host.run("xl restore -e /tmp/guest.img")

        assert_at_home(host, xl.pnodes(host, "g1"))
        assert len(xl.pnodes(host, "g1")) == 2

    def test_a_ballooned_guest_restores_where_its_virtual_nodes_fit(self, host):
        xl.create(host, 1, **WIDE | {"vnuma": BY_HAND})
        host.run("xenstore-write /local/domain/$(xl domid g1)/memory/target 16000")
        xl.save(host, "g1")
        xl.create(host, 9, flags="-p", node_affinity=3, memory=xl.free_mib(host)[3])

        result = host.attempt("xl restore -e /tmp/guest.img")

        assert (result.status, "lack the memory: mapping" in result.err) == (0, True)
        assert_at_home(host, xl.pnodes(host, "g1"))

    @pytest.mark.parametrize(
        "vnuma", ["auto", pytest.param(BY_HAND, marks=pytest.mark.slow)], ids=["auto", "by-hand"]
    )
    def test_a_receiver_without_the_series_runs_the_guest(self, host, vnuma):
        xl.create(host, 1, **WIDE | {"vnuma": vnuma})

        host.run(xl.migrate_command("g1", "LD_LIBRARY_PATH=/stock /stock/xl"))

        assert (xl.domains(host), xl.pnodes(host, "g1")) == (["g1"], [])
        assert sorted(xl.settled(host).by("vcpu")) == [0, 1, 2, 3]

    @pytest.mark.slow
    @pytest.mark.parametrize(("vcpus", "runs"), [(4, True), (6, False)])
    def test_stock_xen_runs_the_guest_or_refuses_its_apic_ids(self, lab, host, vcpus, runs):
        xl.create(host, 1, **WIDE | {"vcpus": vcpus}, node_affinity="1-2")
        stock = lab(xen="stock", tools="stock")
        upload(stock, save_small(host))

        result = stock.attempt("xl restore -e /tmp/guest.img")

        assert ("Unable to restore HVM context" in result.err) != runs
        assert xl.domains(stock) == ["g1"] * runs
        assert len(xl.settled(stock).by("vcpu")) == vcpus * runs

    @pytest.mark.slow
    def test_a_migration_that_is_refused_after_the_last_record_leaves_the_guest_running(self, host):
        """As when stock Xen refuses the APIC IDs. This receiver reads the stream, and exits."""
        xl.create(host, 1, **WIDE | {"vcpus": 6}, node_affinity="1-2")
        before = xl.domid(host, "g1")
        greeting = "xl migration receiver ready, send binary domain data."
        receiver = f"echo {greeting}; timeout 8 cat >/dev/null; :"

        result = host.attempt(xl.migrate_command("g1", receiver))

        assert (result.status, "resuming at sender" in result.err) == (1, True)
        assert (xl.domid(host, "g1"), xl.pnodes(host, "g1")) == (before, [1, 2])
        assert sorted(xl.settled(host).by("vcpu")) == list(range(6))

    def test_a_damaged_topology_is_refused(self, host):
        """The magic, two of the counts, a range's virtual node, and a vCPU's."""
        xl.create(host, 1, **WIDE | {"memory": 8})
        xl.save(host, "g1")
        head = base64.b64decode(host.run("head -c 8192 /tmp/guest.img | base64"))

        for offset in (0, 4, 8, 36, 80):
            at = head.index(b"vNUM") + offset
            result = host.attempt(
                "cp /tmp/guest.img /tmp/bad.img;"
                f"printf c | dd of=/tmp/bad.img bs=1 seek={at} conv=notrunc;"
                "xl restore -e /tmp/bad.img"
            )

            assert (result.status, "topology is damaged" in result.err) == (1, True)
            assert xl.domains(host) == []


class TestMoving:
    def test_only_the_virtual_node_that_must_moves(self, host):
        xl.create(host, 1, **WIDE, node_affinity="1-2")

        outcome = json.loads(host.run("xl numa-move -j g1 2-3"))

        assert outcome["moved_memkb"] == pytest.approx(8192, abs=256)
        assert_at_home(host, [3, 2])
        assert xl.listed(host, "g1")["nodes"] == [2, 3]

    def test_virtual_nodes_share_a_node_and_part_again(self, host):
        xl.create(host, 1, **WIDE, node_affinity="1-2")

        host.run("xl numa-move g1 3")
        assert xl.pnodes(host, "g1") == [3, 3]
        assert xl.share_on(host, "g1", 3) > 0.98

        host.run("xl numa-move g1 1,3")
        assert_at_home(host, [3, 1])

    def test_pnodes_that_were_written_by_hand_are_stored_as_moved(self, host):
        xl.create(host, 1, **WIDE | {"vnuma": BY_HAND})

        host.run("xl numa-move g1 1-2")

        assert_at_home(host, [1, 2])
        (domain,) = json.loads(host.run("xl list -l g1"))
        assert [v["pnode"] for v in domain["config"]["b_info"]["vnuma_nodes"]] == [1, 2]

    @pytest.mark.parametrize(
        ("settings", "why"), [({}, "are free"), ({"cpus": "node:1,node:2"}, "pinning")]
    )
    def test_a_move_that_one_virtual_node_cannot_make_changes_nothing(self, host, settings, why):
        xl.create(host, 1, flags="-p", **WIDE | {"memory": 64}, node_affinity="1-2", **settings)
        if not settings:
            xl.create(host, 9, flags="-p", node_affinity=3, memory=xl.free_mib(host)[3] - 16)
            xl.create(host, 8, flags="-p", node_affinity=0, memory=xl.free_mib(host)[0] - 24)

        result = host.attempt("xl numa-move g1 0,3")

        assert (result.status, why in result.err) == (1, True)
        assert (xl.pnodes(host, "g1"), xl.listed(host, "g1")["nodes"]) == ([1, 2], [1, 2])

    def test_local_counts_by_virtual_node_and_the_balancer_fetches_the_memory(self, host):
        xl.create(host, 1, flags="-p", **WIDE, node_affinity="1-2")

        host.run("xl node-affinity g1 2-3; xl unpause g1")

        assert xl.settled(host, 2).of(1).local == pytest.approx(0.5, abs=0.12)
        assert xl.listed(host, "g1")["local_percent"] == pytest.approx(50, abs=8)
        assert "Gathering virtual node 0 of" in host.run("xl numa-balance -i 1")
        assert_at_home(host, [3, 2])

    def test_a_move_back_to_the_memory_copies_next_to_nothing(self, host):
        xl.create(host, 1, **WIDE, node_affinity="1-2")
        host.run("xl node-affinity g1 0,3")

        outcome = json.loads(host.run("xl numa-move -j g1 1-2"))

        assert outcome["moved_memkb"] < 256
        assert_at_home(host, [1, 2])

    def test_the_balancer_moves_one_virtual_node_off_a_crowded_node(self, host):
        xl.create_automatic(host, [1], "1-2", **WIDE)
        xl.create(host, 2, node_affinity=2, memory=8)
        host.run("xl unpause g1")

        out = host.run("xl numa-balance -i 1")

        assert "Moving virtual node 1 of" in out
        first, second = xl.pnodes(host, "g1")
        assert (first, second in (0, 3)) == (1, True)
        assert_at_home(host, [first, second])
        listed = xl.listed(host, "g1")
        assert (listed["nodes"], listed["by_hand"]) == (sorted([first, second]), False)

    @pytest.mark.parametrize("vnuma", ["auto", None])
    def test_a_topology_that_comes_too_late_is_not_followed(self, host, vnuma):
        xl.create(host, 1, vnuma=vnuma, node_affinity="1-2")

        host.run("labctl raw-vnuma $(xl domid g1) 7 63")

        assert xl.pnodes(host, "g1") == []
        assert "does not follow" in host.attempt("xl numa-move g1 3").err
        assert xl.settled(host).ran_on(1, 2) > 0.9
