"""The new and changed hypercalls, with what no library would give them."""

import errno

import pytest

from tests.lab import xl

SET_VCPU_AFFINITY, GET_VCPU_AFFINITY, MAX_VCPUS, SET_NODE_AFFINITY = 9, 25, 15, 68
GET_NUMA_STATS, NUMA_MOVE = 20000, 20001


@pytest.mark.parametrize(
    ("arguments", "answer"),
    [
        ("0 0 0 1 0 0", "wrote 1"),
        ("0 0 0 0 0 1", "wrote 0"),
        ("0 0 0 0xffffffff 0 0", "has 2 wrote 2"),
        ("0 0 0 2 1 0", "Invalid argument"),
        ("0 0 1 2 0 0", "Invalid argument"),
        ("0 1 0 9 0 0", "has 7 wrote 7"),
        ("0 1 0 4 0 0", "wrote 4"),
        ("0 1 0xffffffff 3 0 0", "No such file"),
        ("0 99 0 2 0 0", "Invalid argument"),
        ("0 2 0 64 0 0", "has 2 wrote 2"),
        ("0 2 1 64 0 0", "Invalid argument"),
        ("0 3 0 1 0 0", "has 2 wrote 1"),
        ("0 3 0 2 0 1", "Bad address"),
        ("0 4 0 64 0 0", "has 2 wrote 2"),
        ("0 4 1 64 0 0", "No such file"),
        ("0 4 0 2 0 1", "Bad address"),
        ("0 5 0 9 0 0", "has 7 wrote 7"),
        ("0 5 1 9 0 0", "Invalid argument"),
        ("0 5 0 5 0 1", "Bad address"),
        ("0 6 0 9 0 0", "has 0 wrote 0"),
        ("0 6 1 9 0 0", "Invalid argument"),
        ("0 7 0 9 0 0", "No such file"),
        ("0 9 0 3 0 0", "has 8 wrote 3"),
        ("0 9 1 3 0 0", "Invalid argument"),
        ("0 9 0 3 0 1", "Bad address"),
        ("0 10 0 2 0 0", "has 0 wrote 0"),
        ("0 11 0 9 0 0", "has 2 wrote 2"),
        ("0 11 1 9 0 0", "Invalid argument"),
        ("0 12 0 9 0 0", "has 2 wrote 2"),
        ("0 12 1 9 0 0", "Invalid argument"),
        ("0 0 0 2 0 1", "Bad address"),
        ("999 0 0 2 0 0", "No such process"),
    ],
)
def test_the_statistics_call_checks_every_field(lab, arguments, answer):
    assert answer in lab().run(f"labctl raw-stats {arguments}")


def test_large_pages_are_counted_from_any_index(lab):
    host = lab()
    xl.create(host, 1, flags="-p")

    for index in (0, 15, 0xFFFFFFFF):
        assert "has 2 wrote 2" in host.run(f"labctl raw-stats $(xl domid g1) 10 {index} 2 0 0")


def test_apic_ids_are_checked(lab):
    host = lab()
    xl.create(host, 1, flags="-p", vcpus=3)

    def taken(ids):
        return not host.attempt(f"labctl raw-apic-ids $(xl domid g1) {ids}").status

    bad = ("0 4 4", "2 0 4", "0 2 255", "0 2 4 6")
    assert [ids for ids in (*bad, "0 1 254") if taken(ids)] == ["0 1 254"]


@pytest.mark.parametrize(
    ("arguments", "answer", "nodes"),
    [
        ("1 64 0", "done", "0"),
        ("1 1 0", "done", "0"),
        ("1 0xfffffff0 0", "done", "0"),
        ("0x8000000000000001 64 0", "done", "0"),
        ("1 0 0", "Invalid argument", "1"),
        ("0 64 0", "Invalid argument", "1"),
        ("4 64 0", "Invalid argument", "1"),
        ("1 64 1", "Bad address", "1"),
    ],
)
def test_setting_the_node_affinity_checks_every_field(lab, arguments, answer, nodes):
    host = lab()
    xl.create(host, 1, node_affinity=1)

    assert answer in host.run(f"labctl raw-set $(xl domid g1) {arguments}")
    assert xl.affinities(host, "g1") == {f"all / all / {nodes}"}


def test_the_move_call_checks_every_field_and_is_bounded(lab):
    host = lab()
    xl.create(host, 1, node_affinity=1, memory=64)
    host.run("xl node-affinity g1 0")

    for arguments, answer in (
        ("$id 1 512 0", "Invalid argument"),
        ("$id 0 512 4", "Invalid argument"),
        ("$id 0 0 0", "obstacle 0 copied 0 next 0\n"),
        ("$id 0xfffffffffffffe00 512 0", "copied 0 next 0xffffffffffffffff"),
        ("0 0 512 0", "busy\nobstacle 2 copied 0"),
        ("999 0 512 0", "No such process"),
    ):
        assert answer in host.run(f"id=$(xl domid g1); labctl raw-move {arguments}")
    assert list(xl.pages_by_node(host, "g1")) == [1]

    assert "copied 512 next 0x600" in host.run("labctl raw-move $(xl domid g1) 1024 1 0")
    copied = host.run("labctl raw-move $(xl domid g1) 2048 0xffffffff 0").split()[3]
    assert 512 <= int(copied) <= 4096


def test_a_dying_domain_and_then_an_absent_one(lab):
    host = lab()
    xl.create(host, 1, node_affinity=1)
    domid = host.run("xl domid g1").strip()
    holder = xl.hold_page(host, "g1", 1000)
    calls = [
        f"raw-set {domid} 1 64 0",
        *(f"raw-stats {domid} {scope} 0 4 0 0" for scope in range(6)),
    ]

    host.run("xl destroy g1")
    dying = [host.run(f"labctl {call}").split()[0] for call in calls]
    assert "obstacle 1 copied 0" in host.run(f"labctl raw-move {domid} 0 512 0")
    host.run(f"xl vcpu-list; xl numa-list; xl vcpu-pin {domid} all 1 2; kill {holder}")
    xl.wait_for("the domain to go", lambda: not xl.domains(host), timeout=10)

    assert dying == ["done", *["has"] * 6]
    assert {host.run(f"labctl {call}") for call in calls} == {"No such process\n"}


@pytest.mark.parametrize(
    "command",
    [SET_VCPU_AFFINITY, GET_VCPU_AFFINITY, MAX_VCPUS, SET_NODE_AFFINITY, GET_NUMA_STATS, NUMA_MOVE],
)
def test_a_guest_is_refused(lab, command):
    host = lab()
    xl.create(host, 9, f"domctl={command}", vcpus=1)

    assert list(xl.settled(host).by("guest")) == [errno.EPERM]
