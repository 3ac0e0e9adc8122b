"""Stock tools on the patched hypervisor, and the other way round."""

from tests.lab import xl


def test_stock_tools_work_and_their_soft_affinity_follows_the_node_affinity(lab):
    host = lab(tools="stock", sched="credit")
    xl.create(host, 1)
    (node,) = xl.pages_by_node(host, "g1")
    cpus = ["0-3", "4-7"]
    assert xl.affinities(host, "g1") == {f"all / {cpus[node]}"}
    host.run("xl vcpu-pin g1 1 - 1,5")

    host.run(f"labctl short-map $(xl domid g1) {1 - node} && xl list -n")

    assert [v.affinity for v in xl.vcpu_list(host, "g1")] == [
        f"all / {cpus[1 - node]}",
        "all / 1,5",
    ]
    assert xl.settled(host).of(1, 0).ran_on(1 - node) > 0.9


def test_patched_tools_fall_back_to_soft_affinity(lab):
    host = lab(xen="stock", sched="credit")
    xl.create(host, 1, node_affinity=1)
    xl.create(host, 2, flags="-p")
    assert xl.affinities(host, "g1") == {"all / 4-7 / 1"}
    assert xl.affinities(host, "g2") == {"all / 0-3 / 0"}
    assert host.run("labctl ask 0").splitlines() == [
        "libxc explicit -1 scheduled 0",
        "libxl explicit -1 scheduled 0",
    ]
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
