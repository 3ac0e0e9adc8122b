"""The lab itself: it shows Xen the host that was asked for, and counts what really happens."""

import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pexpect
import pytest

from scripts.common import ROOT, run
from tests.common.busy import busy_cores
from tests.common.shapes import SHAPES
from tests.lab import qemu, xl
from tests.lab.host import HostDown


@pytest.mark.parametrize(
    "name",
    [
        n if n in ("two-socket", "crossed") else pytest.param(n, marks=pytest.mark.slow)
        for n in SHAPES
    ],
)
def test_xen_sees_the_shape_and_the_plugin_finds_the_pages(lab, name):
    shape = SHAPES[name]
    host = lab(name)

    topology, _, nodes = host.run("xl info -n").partition("numa_info")
    cpus = re.findall(r"^ *\d+: +\d+ +(\d+) +(\d+)$", topology, re.M)
    assert [int(node) for _, node in cpus] == shape.node_of_cpu
    assert [int(socket) for socket, _ in cpus] == [
        node // shape.nodes_a_socket for node in shape.node_of_cpu
    ]
    rows = re.findall(r"^ *\d+: +\d+ +\d+ +([\d,-]+)$", nodes, re.M)
    assert [[int(d) % 256 for d in row.split(",")] for row in rows] == [
        list(row) for row in shape.distances
    ]

    with_memory = [node for node in shape.nodes if shape.memory[node]]
    for guest, node in enumerate({with_memory[0], with_memory[len(with_memory) // 2]}, 1):
        xl.create(host, guest, node_affinity=node, vcpus=1, memory=16)
        assert list(xl.pages_by_node(host, f"g{guest}")) == [node]
        assert xl.settled(host, 0.3).of(guest).pages_on(node) == 1


def test_distance_slows_work_down(lab):
    host = lab()
    xl.create(host, 1, vcpus=1, node_affinity=1, cpus="5")
    xl.create(host, 2, vcpus=1, node_affinity=0, cpus="6")

    work = xl.settled(host, 2)

    assert work.of(1).by("cpu").keys() == {5}
    assert (work.of(1).local, work.of(2).local) == (1, 0)
    assert work.of(1).total > 1.15 * work.of(2).total


@pytest.mark.parametrize(
    ("load", "cpus", "busy"),
    [("burst=5 team=3", ["1", "2", "2"], 1.5), ("busy=50 rest=150", ["1"], 0.25)],
    ids=["a-team-goes-at-the-pace-of-its-slowest", "a-guest-rests-between-phases"],
)
def test_the_work_of_teams_and_phases(lab, load, cpus, busy):
    host = lab()
    xl.create(host, 1, load, vcpus=len(cpus), cpus=cpus, node_affinity=0)
    xl.create(host, 2, vcpus=1, cpus="3", node_affinity=0)

    work = xl.settled(host, 2)

    ours, one_cpu = (sum(work.of(guest).units.values()) for guest in (1, 2))
    assert ours / one_cpu == pytest.approx(busy, rel=0.2)


def test_a_sleeping_guest_leaves_its_cpu_idle(lab):
    host = lab()
    xl.create(host, 1, vcpus=1)
    xl.create(host, 2, "burst=5 sleep=30", vcpus=1)

    work = xl.settled(host, 2)

    assert 0.1 < work.of(2).total / work.of(1).total < 0.5


@pytest.mark.slow
def test_xen_sees_sibling_threads_and_each_nodes_device(lab):
    host = lab(SHAPES["two-socket"].with_cpus(2).with_smt(), iommu=True, reuse=False)

    info = host.run("xl info -n")

    assert re.search(r"threads_per_core +: 2\n", info)
    assert re.search(r"virt_caps .* pv_directio", info)
    for node in (0, 1):
        assert re.search(rf"^{qemu.pci_device(node)} +{node}$", info, re.M)


def test_a_hang_fails_with_xens_log_and_leaves_stacks_and_runqueues(lab, sched):
    host = lab(sched=sched, reuse=False)
    # One may run and one be on its way off the pCPU, but the others are in the runqueue.
    xl.create(host, 1, vcpus=4, cpus="5")
    domid = xl.domid(host, "g1")
    xl.wait_for("every vCPU", lambda: all(vcpu.seconds for vcpu in xl.vcpu_list(host, "g1")))

    with pytest.raises(HostDown, match=r"(?s)hung for 1 s.*\(XEN\)") as down:
        host.run("sleep 30", timeout=1)

    saved = Path(re.search(r"runqueues are in (\S+):", str(down.value))[1])
    state = (saved / "first.txt").read_text()
    shutil.rmtree(saved)
    assert f"\nd{domid}v0: pCPU 5" in str(down.value)
    assert len(re.findall(r"^#0 ", state, re.M)) == 8
    assert len(re.findall(rf"^pCPU \d: .*, {sched} runqueue:", state, re.M)) == 8
    assert re.search(rf"runqueue:.* d{domid}v\d", state)
    assert "yet to answer a TLB flush: " in state
    assert len(re.findall(r"^IRR", state, re.M)) == 8


@pytest.mark.slow
@pytest.mark.alone
def test_pcpu_0_keeps_its_interrupts_while_another_pcpu_loads_fpu_state(lab):
    """Without the plugin's disable_cpu_clear_ignne(), QEMU hangs the host."""
    host = lab(sched="credit", reuse=False)
    host.run("xl vcpu-pin 0 0 7; xl sched-credit -s -t 1 -r 100")
    xl.create(host, 1, cpus="0")

    host.run("labctl load-fpu 20; xl destroy g1", timeout=60)

    assert xl.domains(host) == []


def test_a_panic_fails_with_xens_log(lab):
    with pytest.raises(HostDown, match=r"(?s)panicked.*Kernel panic|Dom0 crashed"):
        lab(reuse=False).run("echo c >/proc/sysrq-trigger; sleep 30")


def test_qemu_dies_with_the_process_that_started_it():
    script = (
        "import time; from tests.lab.host import boot, Machine\n"
        "with boot(Machine()) as host: print(host.process.pid, flush=True); time.sleep(600)"
    )
    with subprocess.Popen([sys.executable, "-c", script], cwd=ROOT, stdout=subprocess.PIPE) as test:
        pid = int(test.stdout.readline())
        folder = Path(f"/proc/{pid}/cwd").resolve()
        os.kill(test.pid, signal.SIGKILL)

    xl.wait_for("QEMU to end", lambda: not Path(f"/proc/{pid}/cwd").exists(), timeout=10)
    subprocess.run(["rm", "-r", folder], check=True)


@pytest.mark.slow
def test_make_shell_gives_a_prompt_with_working_examples():
    with pexpect.spawn("make shell", cwd=ROOT, timeout=600, encoding="utf-8") as shell:
        shell.expect("xl create db.cfg.*dom0# ")
        shell.sendline("xl create db.cfg && xl vcpu-list db")
        shell.expect("all / all / 1")
        shell.sendline("exit")
        shell.expect(pexpect.EOF)
    assert shell.exitstatus == 0


@pytest.mark.guard
@pytest.mark.slow
@pytest.mark.alone
def test_make_demo():
    demo = subprocess.run(["make", "demo"], cwd=ROOT, capture_output=True, text=True, check=False)

    assert demo.returncode == 0, demo.stdout + demo.stderr
    assert re.search(r"^linux-pv .* all / all / \d$", demo.stdout, re.M)
    assert not re.search(r"(libxl|xc):(?! Moving memory)", demo.stdout + demo.stderr)
    stock, ours = map(int, re.findall(r"(\d+)% of work beside its memory", demo.stdout))
    assert ours >= max(stock, 98)
    assert int(re.search(r"was local, and now (\d+)%", demo.stdout)[1]) >= 95
    assert re.search(r"^db .* all / all / 1$", demo.stdout, re.M)


@pytest.mark.slow
@pytest.mark.alone
def test_make_demo_on_a_busy_machine():
    with busy_cores():
        out = run("make", "demo", cwd=ROOT)

    assert len(re.findall(r"\d+% of work beside its memory \(this machine is too busy", out)) == 2
