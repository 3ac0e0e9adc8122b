"""What placement makes of a guest's size, vCPUs, devices and vNUMA, and of the host's load."""

import json
import re
import time

import pytest

from tests.common.shapes import SHAPES, Shape
from tests.lab import qemu, xl

PAGES_A_MIB = 256
VNUMA = [["size=32", "vcpus=0", "vdistances=10,20"], ["size=32", "vcpus=1", "vdistances=20,10"]]


@pytest.fixture
def host(lab, sched):
    return lab(sched=sched)


def choice(host, **settings):
    """The nodes that g1 would get, and the verdict on each single node."""
    answer = json.loads(xl.place(host, "-j", **settings))
    singles = (c for c in answer["candidates"] if len(c["nodes"]) == 1)
    return answer["nodes"], {c["nodes"][0]: c["verdict"] for c in singles}


def test_a_guest_that_fits_nowhere_is_told_of_and_later_gathered(host):
    xl.fill(host, 30, 50)

    result = xl.attempt(host, memory=110)

    assert (result.status, "no set of nodes fits" in result.err) == (0, True), result.err
    pages, listed = xl.pages_by_node(host, "g1"), xl.listed(host, "g1")
    assert (listed["nodes"], listed["placement"]) == ([max(pages, key=pages.get)], "no_fit")

    host.run("xl destroy g20; xl destroy g21; xl unpause g1; xl numa-balance -i 1")

    assert xl.settled(host).of(1).local > 0.98


def test_a_guest_a_little_too_large_for_a_node_is_mostly_local(lab, sched):
    host = lab(SHAPES["two-socket"].with_memory(1500, 1024), sched=sched)
    xl.fill(host, 764, 747)

    xl.create(host, 1, memory=804, vnuma="none")

    assert len(xl.listed(host, "g1")["nodes"]) == 1
    assert xl.settled(host, 2).of(1).local > 0.9


@pytest.mark.slow
def test_only_the_excess_goes_to_a_node_without_cpus(lab, sched):
    distances = ((10, 21, 14, 24), (21, 10, 24, 14), (14, 24, 10, 26), (24, 14, 26, 10))
    host = lab(Shape((4, 4, 0, 0), (1024, 512, 640, 640), distances), sched=sched)

    xl.create(host, 1, flags="-p", memory=xl.free_mib(host)[0] + 20, vnuma="none")

    pages = xl.pages_by_node(host, "g1")
    assert set(pages) == {0, 2}
    assert 20 <= pages[2] / PAGES_A_MIB < 30


@pytest.mark.slow
def test_only_online_vcpus_count(lab, sched):
    host = lab(sched=sched, extras=("linux",))
    host.run("xl create -q linux-pvh.cfg vcpus=2 maxvcpus=6")
    (node,) = xl.pages_by_node(host, "linux-pvh")
    vcpus = [each["vcpus"] for each in xl.numa_list(host)["nodes"]]
    assert vcpus[node] - vcpus[1 - node] == 2

    xl.wait_for_linux(host, "linux-pvh")

    assert [each["vcpus"] for each in xl.numa_list(host)["nodes"]] == vcpus


def test_a_guest_goes_where_the_cpus_are_idle(host):
    xl.create(host, 2, node_affinity=0, vcpus=4)
    xl.create(host, 3, "burst=1 sleep=1000", node_affinity=1, vcpus=5)
    assert choice(host)[0] == [0], "g3 has only just started, so counts by its vCPUs"
    time.sleep(11)

    assert choice(host) == ([1], {0: "busier", 1: "chosen"})
    xl.create(host, 1)
    assert xl.settled(host).of(1).local > 0.98


@pytest.mark.slow
def test_a_guest_goes_beside_its_device_if_it_fits(lab, sched):
    host = lab(sched=sched, iommu=True, extras=("linux",), reuse=False)
    device = qemu.pci_device(1)
    passed = {"type": "pv", "pci": [device]}
    xl.create(host, 2, node_affinity=1)
    assert choice(host)[0] == [0]

    assert choice(host, **passed) == ([1], {0: "further_from_devices", 1: "chosen"})
    assert "Its PCI devices are on node(s) 1." in xl.place(host, **passed)
    host.run(f"insmod /lib/modules/xen-pciback.ko; xl pci-assignable-add {device}")
    host.run(f"""xl create -q linux-pv.cfg 'pci=["{device}"]' """)
    assert list(xl.pages_by_node(host, "linux-pv")) == [1]

    host.run("xl destroy linux-pv")
    xl.create(host, 3, flags="-p", node_affinity=1, memory=xl.free_mib(host)[1] - 40)
    assert choice(host, **passed, memory=128)[0] == [0]


@pytest.mark.slow
def test_a_stub_domain_goes_beside_its_guest(lab, sched):
    """Linux stands in for the device model. It never reports ready, so xl is still waiting."""
    host = lab(sched=sched, extras=("linux",), reuse=False)
    stub = {
        "device_model_stubdomain_override": 1,
        "stubdomain_kernel": "/guests/vmlinux",
        "stubdomain_memory": 128,
    }
    xl.place(host, node_affinity=1, **xl.HVM, **stub)

    host.run("xl create -q /tmp/guest.cfg >/tmp/log 2>&1 &")

    xl.wait_for("the stub domain", lambda: " 12" in host.attempt("xl list g1-dm").out, timeout=30)
    assert list(xl.pages_by_node(host, "g1-dm")) == [1]
    assert xl.affinities(host, "g1-dm") == {"all / all / 1"}


@pytest.mark.parametrize("command", ["xl", "/stock/xl"])
def test_virtual_nodes_without_a_pnode_go_where_placement_chose(lab, sched, command):
    """Stock xl on our libxl leaves the pnodes at 0 and placement on, as libvirt does."""
    host = lab("crossed", sched=sched, extras=("linux", "stock-xl"))
    xl.create(host, 2, flags="-p", node_affinity=0)
    nodes, _ = choice(host, memory=64, vnuma=VNUMA, **xl.HVM)

    host.run(f"{command} create -qep /tmp/guest.cfg")

    assert list(xl.pages_by_node(host, "g1")) == xl.listed(host, "g1")["nodes"] == nodes != [0]


def test_a_pnode_of_0_is_kept(lab):
    host = lab("crossed", extras=("linux", "stock-xl"))
    xl.create(host, 2, flags="-p", node_affinity=0)

    xl.create(host, 1, flags="-p", memory=64, vnuma=[["pnode=0", *v] for v in VNUMA], **xl.HVM)

    assert xl.share_on(host, "g1", 0) > 0.99


class TestNumaPlace:
    def test_it_takes_settings_as_create_does(self, lab):
        host = lab()
        xl.place(host)

        said = host.run("""xl numa-place /tmp/guest.cfg memory=900 'node_affinity="1"' vcpus=3""")
        stray = host.attempt("xl numa-place /tmp/guest.cfg memory 900")

        assert "and has 3 VCPUs.\nNodes: 1 (from the config)" in said
        assert 900 <= int(said.split()[2]) < 920
        assert (stray.status, '"memory" is not a setting' in stray.err) == (1, True)

    @pytest.mark.parametrize(
        ("settings", "refusal"),
        [
            (
                {"memory": 1100, "node_affinity": 1, "node_memory": "strict"},
                "Node memory is strict",
            ),
            ({"memory": 1900}, "and the host can give"),
            ({"memory": 1100, "node_affinity": 1}, None),
        ],
    )
    def test_it_says_what_create_would_refuse(self, lab, settings, refusal):
        host = lab()

        said = xl.place(host, **settings).partition("xl create would refuse it: ")[2]
        answer = json.loads(xl.place(host, "-j", **settings))

        assert bool(said) == bool(answer["refusal"]) == bool(refusal)
        assert not refusal or refusal in said
        assert bool(xl.attempt(host, **settings).status) == bool(refusal)


@pytest.mark.parametrize(
    ("key", "meant"),
    [
        ("nodeaffinity", "node_affinity"),
        ("node_afinity", "node_affinity"),
        ("numa_affinity", "node_affinity"),
        ("nodememory", "node_memory"),
        ("my_own_note", None),
    ],
)
def test_a_near_miss_of_a_key_is_pointed_out(lab, key, meant):
    host = lab()
    xl.place(host)

    for command in ("numa-place", "create -qn"):
        result = host.attempt(f"xl {command} /tmp/guest.cfg {key}=1")

        assert result.status == 0
        assert re.findall(r"Did you mean `(\w+)'", result.err) == ([meant] if meant else [])


@pytest.mark.parametrize(
    ("first", "added", "outcome"),
    [
        ('"0"', '"1"', '+= joins "0" and "1" into "01"'),
        ('"0"', '",2"', "Nodes: 0,2 "),
        ("[0]", "[2]", "Nodes: 0,2 "),
    ],
)
def test_adding_to_the_node_affinity(lab, first, added, outcome):
    host = lab("crossed")
    xl.place(host)

    result = host.attempt(
        f"xl numa-place /tmp/guest.cfg 'node_affinity={first}' 'node_affinity+={added}'"
    )

    assert outcome in result.out + result.err
    assert bool(result.status) == ("joins" in outcome)


@pytest.mark.parametrize(
    ("key", "value"), [("memory", "4G"), ("memory", None), ("maxmem", 0), ("vcpus", "two")]
)
def test_numa_place_names_a_key_that_lacks_a_number(lab, key, value):
    result = lab().attempt(xl.place_command(**{key: value}))

    assert (result.status, result.out, f": {key} must be" in result.err) == (1, "", True)


def test_numa_place_gives_the_line_of_a_negative_number(lab):
    result = lab().attempt(xl.place_command(maxmem=-1))

    assert (result.status, result.out) == (1, "")
    assert "guest.cfg:7: config parsing error near `-1'" in result.err
