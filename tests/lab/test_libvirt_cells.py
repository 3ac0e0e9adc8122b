"""A libvirt guest with NUMA cells is not lost. This is our driver in Debian's libvirtd."""

import pytest

from tests.lab import jobs, virsh, xl
from tests.lab.virsh import VIRSH


@pytest.fixture
def host(lab):
    host = lab("crossed", extras=("libvirt",), reuse=False)
    host.run(virsh.START)
    return host


def write(*modes, memory=""):
    """A guest whose two cells of 32 MiB ask for nodes 3 and 2."""
    cells = "".join(f"<cell id='{n}' cpus='{n}' memory='32' unit='MiB'/>" for n in (0, 1))
    tuned = "".join(
        f"<memnode cellid='{n}' mode='{mode}' nodeset='{3 - n}'/>" for n, mode in enumerate(modes)
    )
    more = f"<cpu><numa>{cells}</numa></cpu><numatune>{memory}{tuned}</numatune>"
    return virsh.write_domain(1, more, mib=64)


@pytest.mark.guard
@pytest.mark.slow
def test_new_nodes_last_over_a_reboot_and_a_save(host):
    memory = "<memory mode='preferred' nodeset='2-3'/>"
    host.run(f"{write('preferred', 'strict', memory=memory)}; {VIRSH} define /tmp/g1.xml")
    host.run(f"{VIRSH} start g1; {VIRSH} numatune g1 --nodeset 0,3 --live")
    assert "restrictive" in host.attempt(f"{VIRSH} numatune g1 --mode restrictive").err

    virsh.reboot(host)
    assert xl.pnodes(host, "g1") == [3, 0]

    host.run("xl numa-move g1 auto")
    nodes = set(xl.pnodes(host, "g1"))
    host.run(f"lab-suspending $(xl domid g1) {VIRSH} save g1 /tmp/g1.img")
    host.run(f"{VIRSH} restore /tmp/g1.img")
    assert set(xl.pnodes(host, "g1")) == nodes
    assert xl.settled(host).of(1).local > 0.9


def test_each_cell_has_its_own_mode_and_none_fails_a_reboot(host):
    xl.create(host, 9, flags="-p", node_affinity=3, memory=xl.free_mib(host)[3] - 16)

    def create(*modes):
        return host.attempt(f"{write(*modes)}; {VIRSH} create /tmp/g1.xml")

    assert "strict: 32 MiB are needed, and node(s) 3 can give" in create("strict", "preferred").err
    assert create("strict", "strict").status == 1
    assert xl.domains(host) == ["g9"]

    assert create("preferred", "strict").status == 0
    first, second = xl.listed(host, "g1")["vnodes"]
    assert (first["memkb"][3] < 20 * 1024, sum(second["memkb"])) == (True, second["memkb"][2])

    # The strict cell is left with a node that cannot hold it, and the guest has a balloon.
    host.run(f"xl node-affinity g1 3 && {VIRSH} setmem g1 60M --live")
    virsh.reboot(host)
    assert len(xl.settled(host).of(1).by("vcpu")) == 2


@pytest.mark.guard
@pytest.mark.slow
def test_a_guest_that_has_spilt_and_then_become_strict_reboots(host):
    xl.create(host, 9, flags="-p", node_affinity=3, memory=xl.free_mib(host)[3] - 16)
    tune = "<numatune><memory mode='preferred' nodeset='3'/></numatune>"
    host.run(f"{virsh.write_domain(1, tune)}; {VIRSH} create /tmp/g1.xml")
    host.run(f"{VIRSH} numatune g1 --mode strict")

    virsh.reboot(host)

    assert virsh.shown(host) == ["strict", "3"]


@pytest.mark.slow
def test_cells_that_prefer_a_node_that_the_host_lacks_are_placed(host):
    host.run(write(memory="<memory mode='preferred' nodeset='6-7'/>"))

    host.run(f"{VIRSH} create /tmp/g1.xml")

    assert len(xl.pnodes(host, "g1")) == 2


@pytest.mark.guard
@pytest.mark.slow
def test_destroying_a_guest_ends_its_move(host):
    tune = "<numatune><memory mode='preferred' nodeset='1'/></numatune>"
    host.run(f"{virsh.write_domain(1, tune, mib=400)}; {VIRSH} create /tmp/g1.xml")
    move = jobs.moving(host, f"{VIRSH} numatune g1 --nodeset 3 --live", "g1", 3)

    host.run(f"{VIRSH} destroy g1")

    assert "stopped moving" in move.wait().err
    assert (xl.domains(host), any(jobs.claimed_mib(host))) == ([], False)
