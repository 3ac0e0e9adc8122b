"""`make bench ACCEL=kvm`, as far as it goes without KVM or a second real node."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from scripts.common import Failure
from tests.bench import nested, report, stored
from tests.bench.__main__ import write
from tests.common.cases import MODES
from tests.common.shapes import SHAPES
from tests.lab import hardware, qemu

ALL = set(range(256))
# Node: its CPUs, GiB free and distances. CPU n and CPU n + 48 are threads of one core.
SUB_NUMA = {
    0: ("0-11,48-59", 30, "10 11 21 21"),
    1: ("12-23,60-71", 30, "11 10 21 21"),
    2: ("24-35,72-83", 1, "21 21 10 11"),
    4: ("36-47,84-95", 30, "21 21 11 10"),
}


def sample(root, nodes, nested_kvm="Y", cache_mib=8, flags="constant_tsc nonstop_tsc"):
    """Nearly all of the memory that is available is page cache."""
    system = "sys/devices/system"
    files = {
        "dev/kvm": "",
        "proc/cpuinfo": f"model name\t: Some CPU\nflags\t\t: fpu {flags}\nSerial\t: 1234",
        "sys/module/kvm_intel/parameters/nested": nested_kvm,
        f"{system}/node/online": ",".join(map(str, nodes)),
    }
    for node, (cpus, free, distances) in nodes.items():
        files[f"{system}/node/node{node}/cpulist"] = cpus
        files[f"{system}/node/node{node}/distance"] = distances
        files[f"{system}/node/node{node}/meminfo"] = (
            f"Node {node} MemTotal: {32 << 20} kB\nNode {node} MemFree:   1024 kB\n"
            f"Node {node} Inactive(file): {free << 20} kB"
        )
    for cpu in range(96):
        files[f"{system}/cpu/cpu{cpu}/topology/thread_siblings_list"] = (
            f"{cpu % 48},{cpu % 48 + 48}"
        )
        files[f"{system}/cpu/cpu{cpu}/cache/index0/size"] = "48K"
        files[f"{system}/cpu/cpu{cpu}/cache/index3/size"] = f"{cache_mib << 10}K"
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text + "\n")
    return root


def test_it_takes_far_nodes_with_room_and_binds_siblings_as_siblings(tmp_path):
    binding = hardware.bind(ALL, sample(tmp_path, SUB_NUMA))

    assert binding.nodes == (0, 4)
    assert binding.cpus == (8, 56, 9, 57, 10, 58, 11, 59, 44, 92, 45, 93, 46, 94, 47, 95)
    assert binding.shape.distances == ((10, 21), (21, 10))

    argv = " ".join(qemu.command(qemu.Machine(binding.shape, binding=binding), tmp_path, "null"))
    assert "id=ram1,size=4096M,host-nodes=4,policy=bind" in argv
    assert "-accel kvm -cpu host,+invtsc" in argv
    assert "sockets=2,cores=4,threads=2" in argv
    assert "-plugin" not in argv


def test_it_keeps_to_the_cpus_that_it_may_use(tmp_path):
    binding = hardware.bind({0, 1, 2, 48, 60, 61}, sample(tmp_path, SUB_NUMA))

    assert (binding.nodes, binding.cpus) == ((0, 1), (1, 2, 60, 61))


def test_the_working_set_outgrows_the_cache_and_the_nodes_grow_with_it(tmp_path):
    binding = hardware.bind(ALL, sample(tmp_path, SUB_NUMA, cache_mib=260))

    assert binding.block_mib == 1024
    assert binding.shape.memory[0] > 5 * 2048 + 1024


def test_the_file_to_post_has_the_topology_and_nothing_of_the_machine(tmp_path):
    root = sample(tmp_path / "root", SUB_NUMA)
    scores = [nested.Score("credit", mode, "fork", [1, 2]) for mode in MODES]

    write(tmp_path, "kvm", None, host=hardware.describe(root), scores=scores)

    host = stored.load(tmp_path / "kvm.json")["host"]
    assert (host["processor"], host["nodes"]["4"]["cores"][0]) == ("Some CPU", [36, 84])
    assert host["nodes"]["0"]["distances"] == {"0": 10, "1": 11, "2": 21, "4": 21}
    assert not re.search(f"1234|{tmp_path.name}", (tmp_path / "kvm.json").read_text())


def test_it_refuses_with_the_reason(tmp_path):
    with pytest.raises(Failure, match="needs /dev/kvm"):
        hardware.bind(ALL, tmp_path)
    with pytest.raises(Failure, match="nested=1"):
        hardware.bind(ALL, sample(tmp_path, SUB_NUMA, nested_kvm="N"))
    with pytest.raises(Failure, match="invariant TSC"):
        hardware.bind(ALL, sample(tmp_path, SUB_NUMA, flags="constant_tsc"))
    with pytest.raises(Failure, match="has 1 of those among 2 nodes"):
        hardware.bind(ALL, sample(tmp_path, {0: ("0-47", 30, "10 14"), 1: ("", 30, "14 10")}))


def test_qemus_threads_are_pinned_in_order():
    real = sorted(os.sched_getaffinity(0))
    binding = hardware.Binding(SHAPES["flat"], (0,), (real[-1], real[0]))
    argv = ["qemu-system-x86_64", "-nodefaults", "-display", "none", "-S", "-smp", "2"]
    options = ["-accel", "tcg,thread=multi", *qemu.KVM[-2:], "-qmp", "stdio"]

    with subprocess.Popen(argv + options, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            process.stdin.write(b'{"execute": "qmp_capabilities"}\n')
            process.stdin.flush()
            assert b"QMP" in process.stdout.readline()
            assert b"return" in process.stdout.readline()
            binding.pin_threads(process.pid)
            pinned = {
                path.read_text().strip(): os.sched_getaffinity(int(path.parent.name))
                for path in Path(f"/proc/{process.pid}/task").glob("*/comm")
            }
        finally:
            process.kill()

    assert (pinned["CPU 0/TCG"], pinned["CPU 1/TCG"]) == ({real[-1]}, {real[0]})


@pytest.mark.slow
def test_the_linux_workloads_report_under_emulation(lab):
    host = lab(xen="patched", extras=nested.EXTRAS)
    nested.start(host, "memory", "memory", "pinned", 1)
    nested.start(host, "fork", "fork", "ours", 0)

    mib_a_second, microseconds = nested.means(host, ["memory", "fork"], seconds=0)

    assert mib_a_second > 1
    assert 10 < microseconds < 1e6


def test_the_table_has_a_row_for_each_number_of_guests():
    scores = [
        nested.Score("credit", mode, "fork", [value, value + 2] * pairs)
        for mode, value in (("none", 90), ("pinned", 70), ("stock", 80), ("ours", 60))
        for pairs in (1, 2)
    ]

    assert "| 4 | 91 ±1 | 71 ±1 | 81 ±1 | 61 ±1 |" in report.scores(scores)
