"""What a guest keeps when it reboots: its memory on its nodes, and the choice of them."""

import shlex

import pytest

from tests.lab import xl
from tests.lab.xl import create_watched, wait_until_back

REBOOT = "labctl shutdown $(xl domid g1) 1"
UNTIL_GONE = "while xl domid g1 >/dev/null 2>&1; do :; done"


@pytest.fixture
def host(lab, sched):
    return lab(sched=sched)


@pytest.mark.parametrize("rival", [{}, pytest.param({"node_affinity": 1}, marks=pytest.mark.slow)])
def test_a_strict_guest_keeps_its_memory_from_a_new_guest(host, rival):
    xl.create(host, 9, flags="-p", node_affinity=0, vcpus=12, memory=8)
    create_watched(host, node_affinity=1, node_memory="strict", memory=xl.free_mib(host)[1] - 40)
    create = xl.create_command(xl.load_config(2, memory=200, **rival), "-p")

    host.run(f"{REBOOT}; {UNTIL_GONE}; {create}")

    wait_until_back(host)
    assert list(xl.pages_by_node(host, "g1")) == [1]
    assert xl.share_on(host, "g2", 0) > 0.8


@pytest.mark.slow
def test_two_guests_that_share_a_full_node_reboot_together(host):
    half = xl.free_mib(host)[1] // 2 - 8
    create_watched(host, node_affinity=1, node_memory="strict", memory=half)
    create_watched(host, 2, node_affinity=1, memory=half + 30)

    host.run(f"labctl shutdown $(xl domid g2) 1; sleep 1; {REBOOT}")

    for name in ("g1", "g2"):
        wait_until_back(host, name)
    assert list(xl.pages_by_node(host, "g1")) == [1]


@pytest.mark.slow
def test_a_strict_guest_keeps_its_memory_from_the_balancer(host):
    create_watched(
        host, node_affinity=1, node_memory="strict", memory=xl.free_mib(host)[1] - 40, vcpus=1
    )
    xl.create(host, 2, node_affinity=1, memory=200)

    plan = host.run(f"(sleep 2; {REBOOT}) & xl numa-balance -i 1; wait")

    wait_until_back(host)
    assert list(xl.pages_by_node(host, "g1")) == [1], plan


@pytest.mark.parametrize(
    ("command", "placement"),
    [
        ("numa-move g1 1", "hand"),
        pytest.param("node-affinity g1 1", "hand", marks=pytest.mark.slow),
        pytest.param("node-affinity g1 auto", "auto", marks=pytest.mark.slow),
    ],
)
def test_a_choice_made_after_config_update_is_kept(host, command, placement):
    xl.create(host, 9, flags="-p", node_affinity=0, vcpus=12, memory=8)
    create_watched(host, node_affinity=0)
    update = shlex.quote(xl.load_config(1, node_affinity=0, vcpus=3))
    host.run(f"printf %s {update} >/tmp/new.cfg; xl config-update g1 /tmp/new.cfg")

    host.run(f"xl {command}; {REBOOT}")

    wait_until_back(host)
    assert (xl.listed(host, "g1")["placement"], len(xl.vcpu_list(host, "g1"))) == (placement, 3)
    assert list(xl.pages_by_node(host, "g1")) == [1]


def on_nodes_1_and_3(**settings):
    vnuma = [
        ["pnode=1", "size=64", "vcpus=0", "vdistances=10,11"],
        ["pnode=3", "size=64", "vcpus=1", "vdistances=11,10"],
    ]
    return {"memory": 128, "vnuma": vnuma, **settings}


def fill_node(host, node):
    xl.create(host, 9, flags="-p", node_affinity=node, memory=xl.free_mib(host)[node] - 40)


@pytest.mark.parametrize(
    ("settings", "command"),
    [
        ({}, "node-affinity g1 2"),
        ({"node_memory": "strict"}, "node-affinity g1 2"),
        ({"node_memory": "strict", "vnuma": None, "node_affinity": 1}, "node-affinity g1 2"),
        ({}, "mem-max g1 200"),
        ({"altp2m": "external"}, "mem-set g1 100"),
    ],
    ids=["vnuma", "strict-vnuma", "strict", "another-maximum", "ballooned-without-pod"],
)
def test_a_guest_that_could_boot_can_reboot(lab, settings, command):
    host = lab("crossed")
    create_watched(host, **on_nodes_1_and_3(**settings))
    vnodes = len(xl.pnodes(host, "g1"))
    host.run(f"xl {command}")
    fill_node(host, 2)

    host.run(REBOOT)

    wait_until_back(host)
    assert len(xl.pnodes(host, "g1")) == vnodes
    assert len(xl.settled(host).of(1).by("vcpu")) == 2


def test_a_strict_guest_is_not_restored_off_its_pnodes(lab):
    host = lab("crossed")
    xl.create(host, 1, **on_nodes_1_and_3(node_memory="strict"))
    xl.save(host, "g1")
    fill_node(host, 3)

    assert "Node memory is strict" in host.attempt("xl restore -e /tmp/guest.img").err

    host.run("xl destroy g9; xl restore -e /tmp/guest.img")
    assert xl.pnodes(host, "g1") == [1, 3]


def test_a_pnode_that_is_too_small_spills_unless_it_is_strict(lab):
    host = lab("crossed")
    fill_node(host, 3)

    refused = xl.attempt(host, **on_nodes_1_and_3(node_memory="strict"))
    assert "strict: 64 MiB are needed, and node(s) 3 can give" in refused.err
    spilt = xl.attempt(host, **on_nodes_1_and_3())
    assert (spilt.status, "Not all memory fitted" in spilt.err) == (0, True)

    first, second = (vnode["memkb"] for vnode in xl.listed(host, "g1")["vnodes"])
    assert (first[1], second[3] < 41 * 1024) == (sum(first), True)
