"""What users stored with earlier releases opens whole. The files are in tests/stored."""

import json
import re

import pytest

from scripts.common import ROOT
from tests.lab import virsh, xl
from tests.lab.virsh import VIRSH

pytestmark = pytest.mark.stored


@pytest.fixture
def host(lab):
    return lab("crossed", extras=("stored", "libvirt"))


def unpack(host, name):
    host.run(f"gunzip </stored/{name}.img.gz >/tmp/guest.img")


def restore(host, name):
    """Returns its settings that libxl keeps in xsdata."""
    unpack(host, name)
    host.run("xl restore -e /tmp/guest.img")
    (domain,) = json.loads(host.run("xl list -l g1"))
    return domain["config"]["c_info"].get("xsdata", {})


def assert_runs(host, vcpus=2):
    work = xl.settled(host, 1).of(1)
    assert len(work.by("vcpu")) == vcpus
    assert work.local > 0.9


@pytest.mark.parametrize("release", ["240086f", "c173eb5"])
@pytest.mark.parametrize(
    ("name", "node", "settings"), [("by-hand", 2, {}), ("strict", 3, {"node-memory": "strict"})]
)
def test_a_guest_with_nodes_by_hand(host, release, name, node, settings):
    assert restore(host, f"{release}/{name}") == settings

    listed = xl.listed(host, "g1")
    assert (listed["nodes"], listed["placement"]) == ([node], "hand")
    assert list(xl.pages_by_node(host, "g1")) == [node]
    assert_runs(host)


def test_a_guest_with_a_list_for_automatic_placement(host):
    xl.create(host, 9, flags="-p", node_affinity="2-3", vcpus=8, memory=8)

    assert list(restore(host, "c173eb5/auto-nodes")) == ["auto-nodes"]

    listed = xl.listed(host, "g1")
    assert (listed["nodes"] in ([2], [3]), listed["placement"]) == (True, "auto")
    assert_runs(host)


def test_a_guest_that_the_balancer_must_leave(host):
    assert list(restore(host, "c173eb5/no-balance")) == ["node-balance"]

    assert host.run("xl node-balance g1").split()[-1] == "0"
    assert_runs(host)


@pytest.mark.parametrize(
    ("name", "pnodes"),
    [
        ("c173eb5/vnuma-auto", [[1, 2], [2, 1]]),
        ("c173eb5/vnuma-by-hand", [[3, 2]]),
        ("39625c4/vnuma-auto", [[1, 2], [2, 1]]),
    ],
)
def test_a_guest_with_virtual_nodes(host, name, pnodes):
    assert ("vnuma" in restore(host, name)) == name.endswith("auto")

    vnodes = xl.listed(host, "g1")["vnodes"]
    assert [vnode["vcpus"] for vnode in vnodes] == [[0, 1], [2, 3]]
    assert [vnode["node"] for vnode in vnodes] in pnodes
    assert_runs(host, 4)


def test_the_closed_nodes_and_the_balancers_config(host):
    host.run("cp /stored/c173eb5/numa-closed-nodes /var/lib/xen")
    host.run("cp /stored/c173eb5/numa-balance.conf /etc/xen")

    assert [node["closed"] for node in xl.numa_list(host)["nodes"]] == [False, True, False, True]
    xl.create_automatic(host, (1, 2), 0, memory=8)
    host.run("xl unpause g1; xl unpause g2")
    lines = host.run("xl numa-balance --check && xl numa-balance -n -i 1").splitlines()
    assert any(isinstance(json.loads(line), dict) for line in lines if line.startswith("{"))


def test_guests_that_libvirt_saved(lab):
    host = lab("crossed", extras=("stored", "libvirt"), reuse=False)
    host.run(virsh.START)

    unpack(host, "c173eb5/libvirt")
    host.run(f"{VIRSH} restore /tmp/guest.img")
    assert virsh.shown(host) == ["strict", "2"]
    assert list(xl.pages_by_node(host, "g1")) == [2]
    assert_runs(host)
    host.run(f"{VIRSH} destroy g1")

    # That release could not restore this one either.
    unpack(host, "c173eb5/libvirt-memnode")
    assert "Per-node binding" in host.attempt(f"{VIRSH} restore /tmp/guest.img").err
    (step,) = re.findall(r"^ +(head .*\n.*)", (ROOT / "CHANGELOG.md").read_text(), re.M)
    host.run(f"cd /tmp; {step}\n{VIRSH} restore guest.img")
    assert xl.pnodes(host, "g1") == [3, 2]
    assert_runs(host)
