"""The packages that `make libvirt` has built. Run these with `make check-libvirt`."""

import re

import pytest

from scripts.common import run
from tests.lab import libvirtd, virsh, xl
from tests.lab.virsh import VIRSH, reboot, shown

pytestmark = pytest.mark.libvirt


@pytest.fixture
def host(lab):
    host = lab("crossed", extras=("libvirt-packages",), reuse=False)
    host.run(virsh.START)
    return host


def numatune(mode, nodes):
    return f"<numatune><memory mode='{mode}' nodeset='{nodes}'/></numatune>"


def assert_runs_on(host, node):
    assert xl.listed(host, "g1")["nodes"] == [node]
    assert xl.share_on(host, "g1", node) > 0.99
    assert xl.settled(host).of(1).local > 0.95


def test_define_start_change_reboot_save_and_restore(host):
    host.run(f"{virsh.write_domain(1, numatune('strict', 2))}; {VIRSH} define /tmp/g1.xml")
    assert shown(host) == ["strict", "2"]
    host.run(f"{VIRSH} start g1")
    assert_runs_on(host, 2)

    host.run(f"{VIRSH} numatune g1 --nodeset 3 --live")
    assert_runs_on(host, 3)
    host.run(f"{VIRSH} numatune g1 --nodeset 1 --mode preferred --config")
    assert (shown(host), shown(host, "--config")) == (["strict", "3"], ["preferred", "1"])

    reboot(host)
    assert_runs_on(host, 3)

    host.run("xl numa-move g1 2")
    reboot(host)
    assert_runs_on(host, 2)

    host.run("xl numa-move g1 3")
    host.run(f"lab-suspending $(xl domid g1) {VIRSH} save g1 /tmp/g1.img")
    host.run(f"{VIRSH} restore /tmp/g1.img")
    assert (shown(host), round(xl.share_on(host, "g1", 3), 2)) == (["strict", "3"], 1)

    host.run(f"{VIRSH} destroy g1; {VIRSH} start g1")
    assert_runs_on(host, 1)


def test_what_cannot_be_done_is_refused_with_the_reason(host):
    xl.create(host, 9, flags="-p", node_affinity=3, memory=xl.free_mib(host)[3] - 24)

    def create(mode, nodes):
        write = virsh.write_domain(1, numatune(mode, nodes), mib=64)
        return host.attempt(f"{write}; {VIRSH} create /tmp/g1.xml")

    assert "NUMA node 7 is unavailable" in create("strict", 7).err
    assert create("strict", 3).status == 1
    assert create("preferred", 3).status == 0

    host.run(f"{VIRSH} numatune g1 --nodeset 1")
    full = host.attempt(f"{VIRSH} numatune g1 --nodeset 3")
    assert re.search(r"needs 6[45] MiB on those", full.err)  # it has a few pages beyond its RAM
    assert "9 is unavailable" in host.attempt(f"{VIRSH} numatune g1 --nodeset 9").err
    assert shown(host) == ["preferred", "1"]

    host.run(f"{VIRSH} destroy g1")
    assert create("preferred", 7).status == 0


def test_a_change_keeps_the_mode_and_a_refused_start_keeps_the_saved_guest(host):
    host.run(f"{virsh.write_domain(1, mib=64)}; {VIRSH} define /tmp/g1.xml; {VIRSH} start g1")
    assert "9 is unavailable" in host.attempt(f"{VIRSH} numatune g1 --nodeset 9 --config").err
    host.run(f"{VIRSH} numatune g1 --nodeset 3")
    assert shown(host) == ["preferred", "3"]

    host.run(f"{VIRSH} numatune g1 --mode strict")
    host.run(f"lab-suspending $(xl domid g1) {VIRSH} managedsave g1")
    xl.create(host, 9, flags="-p", node_affinity=3, memory=xl.free_mib(host)[3] - 24)
    assert host.attempt(f"{VIRSH} start g1").status == 1

    assert re.search(r"Managed save: *yes", host.run(f"{VIRSH} dominfo g1"))
    host.run(f"xl destroy g9; {VIRSH} start g1")
    assert xl.share_on(host, "g1", 3) > 0.99


def test_cells_take_their_memnode_or_are_placed(host):
    cells = "".join(f"<cell id='{n}' cpus='{n}' memory='16' unit='MiB'/>" for n in (0, 1))
    numa = f"<cpu><numa>{cells}</numa></cpu>"
    tuned = "".join(f"<memnode cellid='{n}' mode='strict' nodeset='{3 - n}'/>" for n in (0, 1))
    host.run("xl numa-drain 0-1")

    for guest, more in ((1, numa), (2, f"{numa}<numatune>{tuned}</numatune>")):
        host.run(f"{virsh.write_domain(guest, more)}; {VIRSH} create /tmp/g{guest}.xml")

    assert set(xl.pnodes(host, "g1")) <= {2, 3}
    assert xl.pnodes(host, "g2") == [3, 2]


def test_an_automatic_guest_is_drained_and_keeps_off_the_closed_nodes(host):
    host.run("xl numa-drain 0,2-3")
    host.run(f"{virsh.write_domain(1)}; {VIRSH} create /tmp/g1.xml")
    assert_runs_on(host, 1)

    host.run("xl numa-drain --open 2; xl numa-drain 1")
    assert_runs_on(host, 2)

    reboot(host)
    assert_runs_on(host, 2)
    assert xl.listed(host, "g1")["placement"] == "auto"


def test_on_a_libxl_without_the_series_the_driver_refuses_what_it_cannot_do(lab):
    host = lab("crossed", tools="stock", extras=("libvirt-packages",), reuse=False)
    host.run(virsh.START)

    def create(mode):
        write = virsh.write_domain(1, numatune(mode, 2))
        return host.attempt(f"{write}; {VIRSH} create /tmp/g1.xml")

    assert "use the mode 'preferred'" in create("strict").err
    assert create("preferred").status == 0
    assert "cannot move memory" in host.attempt(f"{VIRSH} numatune g1 --nodeset 3").err

    host.run(f"{VIRSH} numatune g1 --mode strict")
    reboot(host)
    assert xl.share_on(host, "g1", 2) > 0.99


def test_the_driver_builds_against_stock_libxl():
    symbols = run("nm", libvirtd.driver("stock"))

    assert "libxlDomainMoveToNodes" in symbols
    assert "libxl_domain_move_to_nodes" not in symbols
