"""Which guests get virtual nodes without asking, where those go, and what xl says of it."""

import json

import pytest

from tests.common.shapes import SHAPES, Shape
from tests.lab import qemu, virsh, xl
from tests.lab.virsh import VIRSH

CXL = Shape((2, 2, 0), (1024, 512, 1024), ((10, 32, 50), (32, 10, 60), (255, 255, 10)))
NEEDS_SEVERAL = "needs several nodes, but cannot have virtual nodes with "


def warnings(result):
    return [line for line in result.err.splitlines() if "libxl: info" not in line]


def shares(host):
    """The vCPUs of each virtual node, and the MiB that it has on its pnode."""
    vnodes = xl.listed(host, "g1")["vnodes"]
    return [(len(v["vcpus"]), round(v["memkb"][v["node"]] / 1024)) for v in vnodes]


class TestDefault:
    """Each node of the crossed host has two cores."""

    @pytest.fixture
    def host(self, lab):
        return lab("crossed")

    @pytest.mark.parametrize("settings", [{}, {"cpus": "0-6"}, {"node_affinity": "1-2"}])
    def test_a_guest_that_needs_two_nodes_is_local_unasked(self, host, settings):
        result = xl.attempt(host, vcpus=4, **settings)
        host.run("xl unpause g1")

        assert (warnings(result), shares(host)) == ([], [(2, 16)] * 2)
        assert xl.settled(host).of(1).local > 0.9

    @pytest.mark.parametrize(
        "settings",
        [
            {"vcpus": 2},
            {"vcpus": 2, "type": "pv"},
            {"vcpus": 2, "cpus_soft": "all"},
            {"vcpus": 2, "node_affinity": "1-2"},
            {"vcpus": 4, "vnuma": "none"},
            {"vcpus": 4, "vnuma": []},
            {"vcpus": 4, "node_affinity": "all"},
        ],
    )
    def test_others_get_none_and_no_word_of_them(self, host, settings):
        result = host.attempt(xl.place_command("-j", **settings))

        assert (json.loads(result.out)["vnodes"], "virtual" in result.err) == ([], False)

    @pytest.mark.parametrize(
        ("settings", "why"), [({"type": "pv"}, 'type="pv"'), ({"cpus_soft": "0-3"}, "cpus_soft=")]
    )
    def test_one_that_cannot_have_them_gets_one_line(self, host, settings, why):
        (line,) = warnings(host.attempt(xl.place_command(vcpus=4, **settings)))

        assert line.endswith(NEEDS_SEVERAL + why)

    def test_xl_conf_opts_out_also_over_a_reboot(self, host):
        host.run("cp /etc/xen/xl.conf /tmp; echo 'vnuma=\"none\"' >>/etc/xen/xl.conf")
        try:
            xl.create_watched(host, vcpus=4)
            xl.create(host, 2, flags="-p", vcpus=4, vnuma="auto")
        finally:
            host.run("cp /tmp/xl.conf /etc/xen")

        xl.reboot(host)

        assert (xl.pnodes(host, "g1"), len(xl.pnodes(host, "g2"))) == ([], 2)

    def test_a_guest_that_no_set_of_its_nodes_holds_spills_as_without_them(self, host):
        result = xl.attempt(host, cpus="node:1", memory=xl.free_mib(host)[1] + 30)

        assert (result.status, xl.listed(host, "g1")["placement"]) == (0, "auto")
        assert set(xl.pages_by_node(host, "g1")) == {1, 3}


@pytest.mark.slow
def test_libvirts_guests_get_them_unless_they_interleave(lab):
    host = lab("crossed", extras=("libvirt",), reuse=False)
    host.run(virsh.START)
    interleave = "<numatune><memory mode='interleave' {}/></numatune>".format
    tunings = ("", interleave("nodeset='1,3'"), interleave("placement='auto'"))
    for guest, more in enumerate(tunings, 1):
        host.run(f"{virsh.write_domain(guest, more, vcpus=4)}; {VIRSH} create /tmp/g{guest}.xml")
    assert [len(xl.pnodes(host, name)) for name in ("g1", "g2", "g3")] == [2, 0, 0]
    assert virsh.shown(host)[0] == "preferred"

    host.run(f"{VIRSH} destroy g2; {VIRSH} destroy g3")
    host.run(f"{VIRSH} numatune g1 --nodeset 1-2 --live")
    virsh.reboot(host)
    host.run(f"lab-suspending $(xl domid g1) {VIRSH} save g1 /tmp/g1.img")
    host.run(f"{VIRSH} restore /tmp/g1.img")

    assert sorted(xl.pnodes(host, "g1")) == [1, 2]
    assert xl.settled(host).of(1).local > 0.9


@pytest.mark.slow
def test_vcpus_are_equal_although_a_node_is_short_of_memory(lab):
    host = lab()
    xl.create(host, 9, flags="-p", node_affinity=1, memory=xl.free_mib(host)[1] - 296)

    result = xl.attempt(host, vcpus=6, memory=720)

    (first, more), (second, less) = shares(host)
    assert (first, second, more + less, 270 < less < 296) == (3, 3, 720, True)
    assert f"not allow equal virtual nodes: 3 vcpus and {more} MiB on node 0, 3" in result.err


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings", [{}, {"vcpus": 1}, {"vnuma": "none"}, {"vnuma": "none", "node_memory": "strict"}]
)
def test_all_dram_comes_before_cxl(lab, settings):
    host = lab(CXL)
    first, second, _ = xl.free_mib(host)

    xl.create(host, 1, flags="-p", memory=first + second + 100, **settings)

    assert xl.pages_by_node(host, "g1")[2] / 256 == pytest.approx(115, abs=15)
    assert max(xl.free_mib(host)[:2]) < 15


def test_an_automatic_guest_keeps_off_a_node_that_is_left_out_and_nearer_than_cxl(lab):
    host = lab(CXL)
    xl.create(host, 2, flags="-p", node_affinity=2, memory=256)
    xl.fill(host, 100, 400, 2)
    xl.fragment(host, "g2", mib=256, pages=400)

    xl.create(host, 1, flags="-p", memory=200, node_affinity="auto,^1", vnuma="none")

    assert xl.pages_by_node(host, "g1").get(1, 0) < 100


@pytest.mark.slow
def test_a_move_keeps_2_mib_pages_if_one_node_with_cpus_has_some(lab):
    host = lab("hbm")
    xl.create(host, 2, flags="-p", node_affinity=0, memory=128)
    xl.fill(host, 2)
    xl.fragment(host, "g2", mib=128, pages=256)
    xl.create(host, 1, flags="-p", node_affinity=3, memory=32)
    whole = xl.listed(host, "g1")["large_memkb"]

    host.run("xl numa-move g1 0-2")

    assert xl.listed(host, "g1")["large_memkb"] == whole > 0
    assert xl.pages_by_node(host, "g1")[3] < 100


def test_an_automatic_move_fills_dram_before_cxl(lab):
    host = lab(CXL)
    xl.create_automatic(host, [1], node=1, vcpus=1, memory=128)
    xl.fill(host, 100)

    host.run("xl numa-move g1 auto,^1")

    assert xl.listed(host, "g1")["nodes"] == [0, 2]
    assert xl.pages_by_node(host, "g1")[1] < 100
    assert xl.free_mib(host)[0] < 15


@pytest.mark.slow
def test_a_device_on_another_socket_is_named(lab):
    host = lab("sub-numa", iommu=True, reuse=False)
    devices = [qemu.pci_device(node) for node in (1, 3)]

    def said(**settings):
        passed = {"type": "pv", "vnuma": "none", "vcpus": 4, "pci": devices}
        return warnings(host.attempt(xl.place_command(**passed, **settings)))

    (line,) = said()
    assert any(f"PCI device {device} is on node" in line for device in devices)
    assert said(node_affinity="1,3") == said(node_affinity="0,2") == []


@pytest.mark.slow
def test_two_threads_beat_striping_and_a_move_that_gains_nothing_copies_nothing(lab):
    host = lab(SHAPES["two-socket"].with_cpus(1).with_smt())
    for guest, settings in enumerate(({}, {"vnuma": "none"}, {"vnuma": "none", "vcpus": 4}), 1):
        xl.create(host, guest, flags="-p", **settings)
    assert shares(host) == [(1, 16)] * 2
    assert len(xl.listed(host, "g2")["nodes"]) == 1
    host.run("xl destroy g1; xl numa-move g3 0; xl node-affinity g3 0-1; xl destroy g2")

    assert json.loads(host.run("xl numa-move -j g3 auto"))["moved_memkb"] == 0
