"""`xl numa-check`: each cause is named, and its remedy, run as printed, mends it."""

import json
import re
import time

import pytest

from tests.common.shapes import SHAPES, Shape, grouped
from tests.lab import jobs, qemu, xl
from tests.lab.findings import causes, found, mend

MOVE, FOLLOW = "xl numa-move ID auto", "xl node-affinity ID auto"
UNPIN = "xl vcpu-pin ID all all all"


@pytest.fixture
def host(lab):
    """Nodes 1 and 3 are near each other, and far from 0 and 2. Each has two pCPUs."""
    return lab("crossed")


@pytest.fixture
def pools(host):
    yield host
    if not host.down:
        others = "$(xl cpupool-list | awk 'NR > 2 { print $1 }')"
        host.run(f"lab-reset; for pool in {others}; do xl cpupool-destroy $pool; done")
        host.run("xl cpupool-cpu-add 0 all 2>&1; xl cpupool-rename 0 Pool-0")


def start_on(host, node, guest=1, **settings):
    xl.create_automatic(host, [guest], node, **settings)
    host.run(f"xl unpause g{guest}")


def assert_mended(host):
    assert xl.settled(host).local > 0.95
    assert causes(host) == []


def test_a_healthy_host_has_no_finding_even_at_a_distance_of_11(host):
    xl.create(host, 1, node_affinity="1,3", vnuma="none", vcpus=1)
    xl.create(host, 2, node_affinity=0, vcpus=1)
    xl.create(host, 3, flags="-p", vcpus=4)
    xl.create(host, 4, flags="-p", cpus="node:1", node_affinity=1)
    assert host.attempt("xl vcpu-pin g2 all node:2").err == ""

    assert host.run("xl numa-check") == "Nothing is badly placed.\n"
    assert causes(host, "g1", "0") == []
    assert host.attempt("xl numa-check g1 nobody").status == 1


@pytest.mark.parametrize(
    ("command", "cause", "remedy"),
    [
        ("xl vcpu-pin g1 all node:2", "pinned_away", [MOVE]),
        ("xl vcpu-pin g1 all - node:2", "pinned_away", [MOVE]),
        ("xl vcpu-pin g1 0 node:2", "pinned_away", [UNPIN]),
        ("xl node-affinity g1 all", "no_home", [FOLLOW]),
        ("xl node-affinity g1 2", "spilled", ["xl numa-move ID 2"]),
    ],
)
def test_a_command_that_parts_a_guest_from_its_memory(host, command, cause, remedy):
    start_on(host, 1)
    warning = host.attempt(command).err
    said = host.attempt("xl numa-check").out

    assert mend(host, cause) == remedy

    assert_mended(host)
    assert f"(g1): {cause}: " in said
    assert warning == (f"Warning: {said}" if "pin" in command else "")


@pytest.mark.parametrize(
    ("settings", "cause", "remedy"),
    [
        ({"cpus": "node:1"}, "old_config", [UNPIN, FOLLOW]),
        ({"cpus_soft": "node:1"}, "old_config", [UNPIN, FOLLOW]),
        ({"cpus_soft": "node:1-2"}, "old_config", [UNPIN, MOVE]),
        ({"node_affinity": "all"}, "striped", [MOVE]),
    ],
)
def test_a_config_that_overrides_placement(host, settings, cause, remedy):
    xl.create(host, 1, **settings)

    assert mend(host, cause) == remedy

    assert_mended(host)
    assert xl.listed(host, "g1")["placement"] == "auto"


def test_an_old_config_comes_back_with_a_reboot_until_xl_has_read_the_new_one(host):
    xl.create_watched(host, cpus="node:1")
    mend(host, "old_config")
    xl.reboot(host)
    (finding,) = found(host)
    assert "xl config-update" in finding["text"]

    host.run("sed -i /^cpus/d /tmp/guest.cfg; xl config-update g1 /tmp/guest.cfg 2>&1")
    xl.reboot(host)

    assert_mended(host)


def test_the_hosts_own_mask_is_not_taken_for_an_old_config(host):
    host.run("cp /etc/xen/xl.conf /tmp; echo 'vm.cpumask=\"node:1\"' >>/etc/xen/xl.conf")
    try:
        xl.create(host, 1, flags="-p")
        xl.create(host, 2, flags="-p", cpus="node:1")
    finally:
        host.run("cp /tmp/xl.conf /etc/xen")

    assert causes(host) == [("g2", "old_config")]


@pytest.mark.slow
def test_remedies_work_with_the_scheduling_changes_off(lab):
    host = lab(xen_arguments="sched-numa=0", sched="credit", reuse=False)
    xl.create(host, 1, cpus_soft="node:1")

    assert mend(host, "old_config") == [UNPIN, FOLLOW]

    assert (causes(host), xl.affinities(host, "g1")) == ([], {"all / 4-7 / 1"})


def test_no_remedy_fights_a_move(host):
    start_on(host, 1)
    move = jobs.moving(host, "xl numa-move -r 2 g1 2", "g1", 2)

    (finding,) = found(host)

    move.signal("TERM")
    move.wait()
    assert (finding["remedy"], "another move of it" in finding["text"]) == ([], True)


def test_no_remedy_takes_a_closed_node(pools):
    host = pools
    xl.create(host, 1, node_affinity=1)
    host.run("xl numa-drain 1; xl cpupool-cpu-remove Pool-0 node:1,node:3 2>&1")
    assert causes(host) == [(None, "unused_node"), ("g1", "pooled_away")]
    host.run("""xl cpupool-create 'name="db"' 'cpus="node:1"' """)

    assert mend(host, "pooled_away", "g1") == [MOVE]


def test_a_spilled_guest_gets_a_remedy_once_there_is_room(lab):
    host = lab()
    xl.fill(host, 30, 44)
    xl.create(host, 1, memory=64, vnuma="none")
    (finding,) = found(host)
    assert (finding["cause"], finding["remedy"]) == ("spilled", [])
    assert finding["text"].endswith("No node has room for all of it.")

    host.run("xl destroy g21")

    assert mend(host, "spilled") == [MOVE]
    assert_mended(host)


def test_a_named_guest_that_cannot_be_checked_gets_no_all_clear(host):
    xl.create(host, 1, flags="-p")
    host.run("rm /var/lib/xen/userdata-d.$(xl domid g1).*.libxl-json")

    result = host.attempt("xl numa-check g1")

    assert (result.status, result.out, "stored configuration" in result.err) == (1, "", True)
    assert causes(host) == []


def test_named_guests_are_not_promised_the_same_room(lab):
    host = lab()
    for guest in (1, 2):
        xl.create(host, guest, flags="-p", memory=64, node_affinity=0)
        host.run(f"xl node-affinity g{guest} 1 2>&1")
    xl.fill(host, 30, 100)

    findings = found(host, "g2", "g1")

    assert [f"xl numa-move {f['domid']} 1" in f["remedy"] for f in findings] == [True, False]
    assert found(host, "g2", "g1", "g2") == findings


def test_after_a_split_into_cpupools_nothing_is_copied(pools):
    host = pools
    start_on(host, 1)

    warning = host.attempt("xl cpupool-numa-split").err
    log = host.run("xl numa-balance -i 1")

    (advice,) = re.findall(r"^To fix this, run: (.*)", warning, re.M)
    assert (advice in log, "Moving" in log) == (True, False)
    (command,) = mend(host, "pooled_away")
    assert command.startswith("xl cpupool-migrate ID ")
    assert_mended(host)
    assert list(xl.pages_by_node(host, "g1")) == [1]


def test_no_remedy_squeezes_a_guest_into_a_small_cpupool(pools):
    host = pools
    start_on(host, 1)
    host.run("xl cpupool-cpu-remove Pool-0 node:1,node:3 2>&1")
    host.run("""xl cpupool-create 'name="small"' 'cpus="2,node:3"' """)

    assert mend(host, "pooled_away") == [MOVE]

    assert_mended(host)


def test_a_node_that_has_left_every_cpupool(pools):
    host = pools
    start_on(host, 1)
    host.run("xl cpupool-cpu-remove Pool-0 node:1,node:3 2>&1")
    assert causes(host) == [*[(None, "unused_node")] * 2, ("g1", "pooled_away")]
    assert host.run("xl numa-list -p").count('xen_numa_finding{cause="unused_node"} 1') == 1

    assert mend(host, "pooled_away", "g1") == [MOVE]
    for finding in found(host):
        host.run(*finding["remedy"])

    assert_mended(host)


def test_a_guest_that_has_outgrown_its_node(lab):
    host = lab()
    start_on(host, 1, vcpus=6, vnuma="none")

    (finding,) = found(host)
    log = [json.loads(line) for line in host.run("xl numa-balance -nj -i 1").splitlines()]

    assert (finding["cause"], finding["remedy"]) == ("outgrown", [])
    assert re.search(r'6 vcpus online, .* have 4 CPUs.* vnuma="none"', finding["text"])
    assert [entry["text"] for entry in log if entry["event"] == "finding"] == [finding["text"]]
    # While it runs, it also crowds its node.
    host.run("xl pause g1")
    assert causes(host) == [("g1", "outgrown")]
    host.run("xl numa-drain 0")
    assert causes(host) == []


@pytest.mark.slow
def test_linux_that_vcpu_set_has_grown_gets_virtual_nodes_by_its_reboot(lab):
    host = lab(SHAPES["two-socket"].with_cpus(1), extras=("linux",), reuse=False)
    host.run("xl create linux-pvh.cfg vcpus=2 node_affinity=1 memory=256")
    xl.wait_for_linux(host, "linux-pvh")
    host.run("xl vcpu-set linux-pvh 1")
    xl.wait_for("the vCPU to go", lambda: not causes(host), timeout=60)
    host.run("xl vcpu-set linux-pvh 2")
    xl.wait_for("the vCPU to come", lambda: causes(host), timeout=60)

    assert mend(host, "outgrown")[0] == FOLLOW

    xl.wait_for_linux(host, "linux-pvh", boots=2)
    assert (sorted(xl.pnodes(host, "linux-pvh")), causes(host)) == ([0, 1], [])


def test_a_crowded_node_loses_its_smallest_guest(lab):
    host = lab()
    for guest, memory in enumerate((48, 16, 48), 1):
        start_on(host, 0, guest, memory=memory)
    time.sleep(2)

    findings = found(host)
    (command,) = (command for finding in findings for command in finding["remedy"])
    host.run(command)

    assert {finding["cause"] for finding in findings} == {"crowded"}
    assert command == f"xl numa-move {xl.domid(host, 'g2')} auto"
    assert_mended(host)


def test_small_pages_are_joined(host):
    xl.create_automatic(host, [1], 1)
    host.run("id=$(xl domid g1); for n in $(seq 3 15); do labctl reballoon $id $((n*512)) 1; done")
    host.run("xl unpause g1")

    mend(host, "small_pages")

    assert_mended(host)
    assert xl.listed(host, "g1")["large_percent"] > 90
    assert xl.listed(host, "g1")["placement"] == "auto"


def test_no_move_is_advised_for_pages_that_a_balloon_has_split(host):
    xl.create(host, 1, flags="-p", memory=64, node_affinity=1)
    xl.fragment(host, "g1", mib=64, pages=200)
    host.run("xl mem-set g1 42")

    (finding,) = found(host)

    assert (finding["cause"], finding["remedy"]) == ("small_pages", [])


@pytest.mark.slow
def test_memory_on_a_named_node_without_cpus_is_no_finding(lab):
    host = lab("hbm")
    xl.create(host, 1, flags="-p", node_affinity="0,2", vnuma="none")

    assert (set(xl.pages_by_node(host, "g1")), causes(host)) == ({0, 2}, [])


@pytest.mark.slow
def test_a_far_device_and_a_pv_guest(lab):
    host = lab(iommu=True, extras=("linux",), reuse=False)
    device = qemu.pci_device(1)
    host.run(f"insmod /lib/modules/xen-pciback.ko; xl pci-assignable-add {device}")
    create = f"""xl create -q linux-pv.cfg 'pci=["{device}"]' node_affinity="""
    host.run(f"{create}0")
    (finding,) = found(host)
    assert (finding["cause"], f"{device} is on node 1" in finding["text"]) == ("far_device", True)
    host.run(f"xl destroy linux-pv; {create}1")
    assert causes(host) == []

    host.run("xl destroy linux-pv; rm /var/log/xen/guest-*")
    host.run("""xl create -q linux-pv.cfg 'node_affinity="all"' """)
    xl.wait_for_linux(host, "linux-pv")
    assert mend(host, "striped") == ["xl numa-move -m ID auto"]
    assert (len(xl.pages_by_node(host, "linux-pv")), causes(host)) == (1, [])


def test_closed_nodes_that_another_layout_has_left(host):
    host.run("xl numa-drain 1")
    assert causes(host) == []
    # As if the host had had two nodes when that ran.
    host.run("echo 1664 1280 >/var/lib/xen/numa-closed-nodes.layout; xl numa-drain 2")

    assert mend(host, "layout_changed") == ["xl numa-drain --open all"]

    host.run("xl numa-drain 1")
    assert causes(host) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shape", "option", "table"),
    [
        (Shape((2, 2), (1024,) * 2, grouped(2, 1, 0, 10)), "", "SLIT"),
        (SHAPES["two-socket"], "numa=noacpi", "SRAT"),
    ],
    ids=["SLIT", "SRAT"],
)
def test_tables_that_xen_has_discarded(lab, shape, option, table):
    (finding,) = found(lab(shape, xen_arguments=option, reuse=False))

    assert (finding["domid"], finding["cause"], finding["remedy"]) == (None, "firmware_tables", [])
    assert table in finding["text"]
