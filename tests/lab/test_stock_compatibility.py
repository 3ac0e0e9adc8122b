"""Stock tools on the patched hypervisor, and the other way round."""

import re

import pytest

from scripts.common import ROOT
from tests.lab import xl


def test_stock_tools_work_and_xen_never_rewrites_their_soft_affinity(lab):
    host = lab(tools="stock", sched="credit")
    xl.create(host, 1)
    (node,) = xl.pages_by_node(host, "g1")
    cpus = ["0-3", "4-7"]
    assert xl.affinities(host, "g1") == {f"all / {cpus[node]}"}
    host.run("xl vcpu-pin g1 1 - 1,5")

    host.run(f"labctl short-map $(xl domid g1) {1 - node} && xl list -n")

    assert [v.affinity for v in xl.vcpu_list(host, "g1")] == [f"all / {cpus[node]}", "all / 1,5"]
    assert xl.settled(host).of(1, 0).ran_on(node) > 0.9


@pytest.mark.parametrize("command", ["node-affinity", "numa-move"])
def test_a_soft_affinity_that_copies_the_nodes_follows_them(lab, command):
    """Stock tools leave such a copy on each vCPU."""
    host = lab()
    xl.create(host, 1, node_affinity=0)
    host.run("xl vcpu-pin g1 0 - node:0; xl vcpu-pin g1 1 - 1,5")

    host.run(f"xl {command} g1 1")

    assert [v.affinity for v in xl.vcpu_list(host, "g1")] == ["all / 4-7 / 1", "all / 1,5 / 1"]
    assert xl.settled(host).of(1, 0).ran_on(1) > 0.9

    host.run("xl node-affinity g1 all")
    assert xl.vcpu_list(host, "g1")[0].affinity == "all / all / all"


def test_the_balancers_service_does_not_start_on_a_stock_hypervisor(lab):
    unit = (ROOT / "tools/hotplug/Linux/systemd/xen-numa-balance.service").read_text()
    (condition,) = re.findall(r"^ExecCondition=(.*)", unit, re.M)

    refused = lab(xen="stock", sched="credit").attempt(condition)

    # To systemd, 1 to 254 mean that the service is skipped, and is not restarted.
    assert (refused.status, "does not keep NUMA figures" in refused.err) == (1, True)
    assert lab().run(condition) == ""


def test_patched_tools_fall_back_to_soft_affinity(lab):
    host = lab(xen="stock", sched="credit")
    xl.create(host, 1, node_affinity=1)
    xl.create(host, 2, flags="-p")
    assert xl.affinities(host, "g1") == {"all / 4-7 / 1"}
    assert xl.affinities(host, "g2") == {"all / 0-3 / 0"}
    assert host.run("xl node-affinity g1").split()[-2:] == ["unknown", "1"]
    host.run("xl vcpu-pin g1 1 - 5")

    host.run("xl node-affinity g1 0")

    assert [v.affinity for v in xl.vcpu_list(host, "g1")] == ["all / 0-3 / 0", "all / 5 / 0"]
    assert xl.settled(host).of(1, 0).ran_on(0) > 0.9
    assert host.run("xl node-affinity g1").split()[-2:] == ["unknown", "0"]

    host.run("xl node-affinity g1 all")
    assert xl.vcpu_list(host, "g1")[0].affinity == "all / all / all"


def test_vcpu_list_only_grows_at_the_end_of_its_lines(lab):
    stock = lab(tools="stock", sched="credit")
    patched = lab(xen="stock", sched="credit")
    lines = []
    for host in (stock, patched):
        xl.create(host, 1, flags="-p", cpus="5", vcpus=1, cpus_soft="4-5")
        header, row = host.run("xl vcpu-list g1").splitlines()
        lines.append((header, row[:33] + row[38:]))  # less the domain's id

    (old_header, old_row), (header, row) = lines
    assert header == old_header.replace("Soft)", "Soft / Node)")
    assert row == old_row + " / 1"
