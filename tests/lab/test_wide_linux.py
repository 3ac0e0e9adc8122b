"""What Debian's Linux makes of its virtual nodes and sockets, on QEMU's AMD processor."""

import re

import pytest

from tests.common.shapes import SHAPES
from tests.lab import xl

pytestmark = pytest.mark.slow
HOST = SHAPES["two-socket"].with_memory(1536, 1024)
TAINT_WARN = 1 << 9
LOGS = "cat $(ls -tr /var/log/xen/guest-g*.log)"  # a migration starts another


def start(host, **settings):
    host.run(xl.create_command(xl.work_config("g", "topology", **settings)).replace("-qe", "-q"))


def seen(host, online):
    """Linux's node and socket for each CPU, once it has so many. No cache may span nodes."""

    def report():
        log = host.run(LOGS)
        reports = re.findall(r"lab cpus (.*)\.\s+lab result (\d+)", log)[earlier:]
        # A CPU that is coming online has its socket before it has its caches.
        whole = (each for each in reports if not re.search(r":( |$)", each[0]))
        return next((each for each in whole if len(each[0].split()) == online), None)

    earlier = host.run(LOGS).count("lab result")
    xl.wait_for(f"Linux to have {online} CPUs", report, timeout=300)
    line, taint = report()
    cpus = [word.split(":") for word in line.split()]
    for _, node, _, sharers in cpus:
        assert all(n == node for cpu, n, _, _ in cpus if int(sharers, 16) >> int(cpu) & 1)
    assert not int(taint) & TAINT_WARN
    return [(int(node), int(socket)) for _, node, socket, _ in cpus]


@pytest.mark.guard
def test_pvh_keeps_its_sockets_and_2_mib_pages_over_a_migration(lab):
    host = lab(HOST, extras=("linux", "workloads"), reuse=False)
    # The first has one vCPU, so the APIC IDs are 0, 4 and 6.
    vnuma = [
        ["pnode=0", "size=144", "vcpus=0", "vdistances=10,21"],
        ["pnode=1", "size=144", "vcpus=1-2", "vdistances=21,10"],
    ]
    start(host, vcpus=3, vnuma=vnuma)
    assert seen(host, 3) == [(0, 0), (1, 1), (1, 1)]
    before = xl.listed(host, "g")["large_memkb"]

    host.run("xl vcpu-set g 1")
    seen(host, 1)
    host.run("xl migrate -s '' g 'xl migrate-receive'; xl vcpu-set g 3", timeout=300)

    assert seen(host, 3) == [(0, 0), (1, 1), (1, 1)]
    after = xl.listed(host, "g")
    print(f"2 MiB pages: {before} KiB, then {after['large_memkb']}: {after['large_percent']}%")
    assert after["large_percent"] >= 90


def test_a_cpuid_setting_keeps_the_default_socket_of_which_linux_warns(lab):
    host = lab(HOST, extras=("linux", "workloads"), reuse=False)

    start(host, vnuma="auto", node_affinity="0-1", cpuid=["0x80000008:ecx=" + "x" * 32])

    xl.wait_for("Linux to boot", lambda: xl.results(host, "g"), timeout=300)
    assert int(xl.results(host, "g")[0]) & TAINT_WARN


def test_pvh_that_reboots_ballooned_has_two_sockets_and_is_local(lab):
    host = lab(HOST, extras=("linux", "workloads"), reuse=False)
    start(host, memory=384, vnuma="auto", node_affinity="0-1")
    assert seen(host, 2) == [(0, 0), (1, 1)]

    host.run("xl mem-set g 336; xl reboot g")
    xl.wait_for_linux(host, "g", boots=2)

    assert seen(host, 2) == [(0, 0), (1, 1)]
    vnodes = xl.listed(host, "g")["vnodes"]
    print("KiB of each virtual node:", [v["memkb"] for v in vnodes])
    assert all(v["memkb"][v["node"]] > 0.99 * sum(v["memkb"]) for v in vnodes)


def test_hvm_gets_its_hotplugged_vcpus_in_the_right_sockets(lab):
    host = lab(HOST, extras=("workloads", "qemu-topology"), reuse=False)
    wide = {"vcpus": 2, "maxvcpus": 5, "memory": 384, "vnuma": "auto", "node_affinity": "0-1"}
    start(host, **xl.REAL_HVM, **wide)
    assert seen(host, 2) == [(0, 0), (1, 1)]

    host.run("xl vcpu-set g 5")

    assert seen(host, 5) == [(0, 0), (1, 1), (0, 0), (0, 0), (1, 1)]
