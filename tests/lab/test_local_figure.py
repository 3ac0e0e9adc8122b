"""Local, the share of a guest's time beside its memory, against the count from outside Xen."""

import re
import time

import pytest

from tests.lab import xl

POINTS = 3


def pinned_away(host):
    xl.create(host, 1, cpus="node:1")
    host.run("xl vcpu-pin g1 all node:2")


def half_pinned_away(host):
    xl.create(host, 1, node_affinity=1)
    host.run("xl vcpu-pin g1 0 node:2")


def in_another_pool(host):
    xl.create(host, 1, node_affinity=1)
    split_off_node_3(host)
    host.run("xl cpupool-migrate g1 other")


def striped(host):
    xl.create(host, 1, node_affinity="all", memory=256)


def overflowing(host):
    xl.create(host, 1, node_affinity=1, vcpus=3)


def split_off_node_3(host):
    host.run("xl cpupool-cpu-remove Pool-0 node:3")
    host.run("""xl cpupool-create 'name="other"' 'cpus="node:3"' """)


@pytest.fixture
def host(lab, sched):
    host = lab("crossed", sched=sched)
    yield host
    if not host.down and "other" in host.run("xl cpupool-list"):
        host.run("lab-reset; xl cpupool-destroy other; xl cpupool-cpu-add Pool-0 node:3")


@pytest.mark.parametrize(
    "arrange",
    [
        pinned_away,
        striped,
        *(
            pytest.param(each, marks=pytest.mark.slow)
            for each in (half_pinned_away, in_another_pool, overflowing)
        ),
    ],
)
def test_numa_list_and_xentop_agree_with_the_outside_count(host, arrange):
    arrange(host)
    time.sleep(1)

    host.run("xentop -b -i 2 -d 10 >/tmp/top &")
    outside = 100 * host.ledger.measure(10.5).of(1).local_by_time(host.shape)
    listed, table = xl.listed(host, "g1"), host.run("xl numa-list g1")

    xl.wait_for("xentop", lambda: host.run("cat /tmp/top").count(" g1 ") == 2, timeout=10)
    top = re.findall(r" g1 .*", host.run("cat /tmp/top"))[1].split()[-2]
    figures = [listed["recent_local_percent"], float(table.splitlines()[1].split()[3]), float(top)]
    print(f"outside {outside:.1f}, ours {figures}")
    assert figures == pytest.approx([outside] * 3, abs=POINTS)


def test_time_since_boot_counts_by_where_the_memory_then_was(host):
    xl.create(host, 1, node_affinity=1, cpus="node:2")
    time.sleep(3)
    apart = xl.listed(host, "g1")

    host.run("xl numa-move g1 2; sleep 3")

    later = xl.listed(host, "g1")
    assert apart["local_percent"] == 0
    assert 30 < later["local_percent"] < 100 * (1 - apart["run_ns"] / later["run_ns"])
    assert later["node_run_ns"][2] == pytest.approx(later["run_ns"], rel=0.05)


def test_all_time_is_local_on_one_node(lab):
    host = lab("flat")
    xl.create(host, 1)
    xl.settled(host)

    assert xl.listed(host, "g1")["local_percent"] == 100


def test_a_move_to_another_cpupool_names_a_command_that_mends_it(host):
    xl.create(host, 1, node_affinity=2)
    split_off_node_3(host)

    warning = host.attempt("xl cpupool-migrate g1 other").err
    host.run(re.search(r"^To fix this, run: (xl .*)", warning, re.M)[1])

    assert "has its memory on node(s) 2" in warning
    assert xl.settled(host).of(1).local > 0.98


@pytest.mark.slow
def test_unpinning_a_guest_without_a_home_or_pinning_one_that_cannot_move(host):
    xl.create(host, 1, cpus="node:1", cpus_soft="all")
    xl.create(host, 2, flags="-p", node_affinity=2, memory=xl.free_mib(host)[2] - 16)

    for pin in ("all", "node:2"):
        warning = host.attempt(f"xl vcpu-pin g1 all {pin}").err
        host.run(re.search(r"^To fix this, run: (xl vcpu-pin .*)", warning, re.M)[1])

        assert xl.settled(host).of(1).local > 0.98


def test_pinning_beside_the_memory_is_silent(host):
    xl.create(host, 1, node_affinity=1)

    assert host.attempt("xl vcpu-pin g1 0 2; xl vcpu-pin g1 all all").err == ""


def test_the_list_says_how_each_guest_came_by_its_nodes(host):
    kinds = {"auto": {}, "hand": {"node_affinity": 1}, "all": {"node_affinity": "all"}}
    for guest, settings in enumerate(kinds.values(), 1):
        xl.create(host, guest, flags="-p", **settings)

    table, long = (host.run(f"xl numa-list {flag}").splitlines() for flag in ("", "-l"))

    assert [each["placement"] for each in xl.numa_list(host)["domains"]] == ["none", *kinds]
    assert [row.split()[4] for row in table[1:5]] == ["none", *kinds]
    assert [row.split()[-4] for row in long[1:5]] == ["none", *kinds]
    assert [row.split()[3] for row in long[1:5]] == ["-", "auto", "hand", "hand"]
    assert (table[0].split()[2], max(map(len, table)) < 80) == ("Local(%)", True)
    # The PCI hole is within node 2.
    assert [int(row.split()[4]) for row in table[-3:]] == list(host.shape.memory[1:])
