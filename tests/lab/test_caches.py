"""Keeping guests in their last-level caches, on real Xen on hosts like an EPYC."""

import re
import time

import pytest

from tests.common.shapes import SHAPES
from tests.lab import virsh, xl

EPYC = SHAPES["epyc"]


def a_second_later(host):
    time.sleep(1)
    return host.ledger.measure(1)


def scatter(host, guests):
    """Each guest of two vCPUs is left with them in two caches."""
    for guest in guests:
        for vcpu in (0, 1):
            host.run(f"xl vcpu-pin g{guest} {vcpu} {(2 * guest - 1 + vcpu) % 8}")
    host.run("; ".join(f"xl vcpu-pin g{guest} all all" for guest in guests))


def caches_of(listing):
    return [[cache["cpus"] for cache in node["caches"]] for node in listing["nodes"]]


@pytest.mark.parametrize("load", ["", "burst=6 sleep=4"])
def test_each_guest_gets_a_cache(lab, sched, load):
    host = lab(EPYC, sched=sched)
    guests = range(1, 5)
    for guest in guests:
        xl.create(host, guest, load)
    scatter(host, guests)

    work = a_second_later(host)

    assert min(work.of(guest).in_main_caches(EPYC) for guest in guests) > 0.9


@pytest.mark.slow
def test_no_pcpu_takes_back_a_busy_vcpu_that_is_being_exchanged(lab, sched):
    """It is a race, so this tries often."""
    host = lab(EPYC, sched=sched)
    guests = range(1, 5)
    for guest in guests:
        xl.create(host, guest)

    for _ in range(10):
        scatter(host, guests)
        work = a_second_later(host)
        assert min(work.of(guest).in_main_caches(EPYC) for guest in guests) > 0.9


@pytest.mark.slow
def test_a_wide_guest_and_libvirts_get_a_cache_on_each_node_of_a_ballooned_host(lab):
    shape = SHAPES["epyc-two-socket"].with_memory(1400, 1400)
    host = lab(shape, extras=("libvirt",), ballooned=True, reuse=False)
    xl.create(host, 1, vcpus=4, vnuma="auto", node_affinity="0-1")
    host.run(f"{virsh.write_domain(2)}; {virsh.START}")
    host.run(f"{virsh.VIRSH} create /tmp/g2.xml")
    for name, cpus in (("g1", (1, 2, 5, 6)), ("g2", (0, 7))):
        host.run("; ".join(f"xl vcpu-pin {name} {v} {cpu}" for v, cpu in enumerate(cpus)))
    host.run("xl vcpu-pin g1 all all; xl vcpu-pin g2 all all")

    work = a_second_later(host)

    assert work.of(1).in_main_caches(shape, 2) > 0.9
    assert work.of(2).in_main_caches(shape) > 0.9
    assert work.local > 0.9


@pytest.mark.slow
def test_a_busy_linux_guest_gets_a_cache(lab):
    host = lab(EPYC, extras=("linux", "workloads"), reuse=False)
    # PVH Linux does not boot on this host, which says that it is Intel's and has SVM.
    host.run(xl.create_command(xl.work_config("g", "fork", cpus=["1", "2"], type="pv")))
    xl.wait_for("Linux to boot", lambda: xl.results(host, "g"))
    assert {vcpu.cpu for vcpu in xl.vcpu_list(host, "g")} == {1, 2}

    host.run("xl vcpu-pin g all all")
    time.sleep(1)

    assert len({EPYC.cache_of_cpu[vcpu.cpu] for vcpu in xl.vcpu_list(host, "g")}) == 1


def test_numa_list_shows_the_caches_and_who_is_in_several(lab):
    host = lab(EPYC)
    xl.create(host, 1, cpus=["1", "2"])
    xl.create(host, 2, cpus=["4", "5"])
    time.sleep(2)

    listing = xl.numa_list(host)
    table, metrics = host.run("xl numa-list -l g1"), host.run("xl numa-list --prometheus")

    assert caches_of(listing) == [[[0, 1], [2, 3], [4, 5], [6, 7]]]
    _, apart, together = listing["domains"]
    assert apart["recent_cache_percent"] == pytest.approx(50, abs=5)
    assert (together["recent_cache_percent"], together["local_percent"]) == (100, 100)
    heads, row, _, node_heads, node = (line.split() for line in table.splitlines())
    assert (heads[-1], float(row[-1])) == ("Cache(%)", pytest.approx(50, abs=5))
    assert (node_heads[-1], node[-1]) == ("Caches", "4")
    assert 'xen_numa_node_caches{node="0"} 4\n' in metrics
    assert re.search(r'recent_cache_ratio\{domain="g2",domid="\d+"\} 1\n', metrics)


def test_debug_key_r_shows_the_plan(lab):
    host = lab(EPYC)
    xl.create(host, 1)
    time.sleep(1)

    dump = host.debug_key("r")

    assert "cache 3: cpus={6-7} cores=2" in dump
    places = re.findall(rf"d{xl.domid(host, 'g1')}v\d:.* in-cache=(\d) planned-cache=(\d)", dump)
    assert (len(places), len({cache for place in places for cache in place})) == (2, 1)


def test_caches_follow_hotplug_and_a_cpupool_that_splits_one(lab, sched):
    host = lab(EPYC, sched=sched, reuse=False)
    for guest in (1, 2):
        xl.create(host, guest)
    host.run("xl cpupool-cpu-remove Pool-0 1,3; xen-hptool cpu-offline 4; xen-hptool cpu-offline 5")
    assert caches_of(xl.numa_list(host)) == [[[0, 1], [2, 3], [6, 7]]]
    assert set(a_second_later(host).by("cpu")) == {0, 2, 6, 7}

    host.run("xen-hptool cpu-online 5; xen-hptool cpu-online 4")

    work = a_second_later(host)
    assert min(work.of(guest).in_main_caches(EPYC) for guest in (1, 2)) > 0.9


@pytest.mark.slow
def test_with_sub_numa_clustering_each_node_has_its_part_of_the_sockets_cache(lab):
    host = lab(SHAPES["sub-numa"].with_cpus(1).with_smt(), reuse=False)

    listing = xl.numa_list(host)

    assert caches_of(listing) == [[[0, 1]], [[2, 3]], [[4, 5]], [[6, 7]]]
    assert listing["domains"][0]["recent_cache_percent"] is None
    assert "Cache" not in host.run("xl numa-list -l")


def test_credit2_keeps_to_a_soft_affinity_that_is_one_runqueue_of_the_only_node(lab):
    shape = SHAPES["flat"].with_cpus(8)
    host = lab(shape, xen_arguments="sched_credit2_max_cpus_runqueue=4", reuse=False)
    for guest in (1, 2):
        xl.create(host, guest, cpus_soft="0-3")
    time.sleep(2)  # for credit2's averages

    assert a_second_later(host).share(lambda cell: cell.cpu < 4) > 0.95


@pytest.mark.slow
def test_core_scheduling_keeps_a_guests_cores_in_a_cache(lab, sched):
    shape = EPYC.with_caches(2, 2).with_smt()
    host = lab(shape, sched=sched, xen_arguments="sched-gran=core", reuse=False)
    xl.create(host, 1, vcpus=4, cpus="2-5")
    host.run("xl vcpu-pin g1 all all")

    assert a_second_later(host).in_main_caches(shape) > 0.9


@pytest.mark.slow
@pytest.mark.parametrize("option", ["sched-numa-caches=0", "sched-numa=0"])
def test_a_boot_option_turns_it_off(lab, option):
    host = lab(EPYC, sched="credit", xen_arguments=option, reuse=False)
    guests = range(1, 5)
    for guest in guests:
        xl.create(host, guest)
    scatter(host, guests)

    work = a_second_later(host)

    assert min(work.of(guest).in_main_caches(EPYC) for guest in guests) < 0.6
    assert "planned-cache" not in host.debug_key("r")
