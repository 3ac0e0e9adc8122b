"""The real machine's NUMA nodes, for a lab host that runs nested under KVM."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from scripts.common import Failure
from tests.lab.shapes import Shape

MOST_CORES = 8
MIB_A_NODE = 4096


@dataclass(frozen=True)
class Binding:
    shape: Shape
    nodes: tuple[int, ...]  # the real node of each of the shape's
    cpus: tuple[int, ...]  # the real CPU of each pCPU

    def pin_threads(self, qemu: int) -> None:
        names = {
            path.read_text().split("/")[0]: int(path.parent.name)
            for path in Path(f"/proc/{qemu}/task").glob("*/comm")
        }
        for pcpu, real in enumerate(self.cpus):
            os.sched_setaffinity(names[f"CPU {pcpu}"], {real})


def _numbers(path: Path) -> list[int]:
    ranges = re.findall(r"(\d+)(?:-(\d+))?", path.read_text())
    return [n for first, last in ranges for n in range(int(first), int(last or first) + 1)]


def _require_nested_kvm(root: Path) -> None:
    if not os.access(root / "dev/kvm", os.R_OK | os.W_OK):
        raise Failure("ACCEL=kvm needs /dev/kvm, which is absent or not writable")
    switches = root.glob("sys/module/kvm_*/parameters/nested")
    if not any(path.read_text().strip() in ("Y", "1") for path in switches):
        raise Failure("ACCEL=kvm needs nested KVM: load kvm_intel or kvm_amd with nested=1")


def bind(usable: set[int], root: Path = Path("/")) -> Binding:
    """The two usable nodes that are furthest apart, with one thread of each core."""
    _require_nested_kvm(root)
    system = root / "sys/devices/system"
    online = _numbers(system / "node/online")
    cores, distances = {}, {}
    for node in online:
        folder = system / f"node/node{node}"
        (free_kb,) = re.findall(r"MemFree: +(\d+)", (folder / "meminfo").read_text())
        threads = {
            tuple(_numbers(system / f"cpu/cpu{cpu}/topology/thread_siblings_list")): cpu
            for cpu in reversed(_numbers(folder / "cpulist"))
            if cpu in usable
        }
        if len(threads) >= 2 and int(free_kb) >= MIB_A_NODE * 1024:
            cores[node] = sorted(threads.values())
            distances[node] = dict(zip(online, _numbers(folder / "distance"), strict=True))
    if len(cores) < 2:
        raise Failure(
            f"ACCEL=kvm needs two NUMA nodes with 2 cores and {MIB_A_NODE} MiB free each; "
            f"this host has {len(cores)} of those among {len(online)} nodes"
        )

    pair = max(((a, b) for a in cores for b in cores if a < b), key=lambda p: distances[p[0]][p[1]])
    each = min(MOST_CORES, *(len(cores[node]) for node in pair))
    table = tuple(tuple(distances[a][b] for b in pair) for a in pair)
    cpus = tuple(cpu for node in pair for cpu in cores[node][-each:])
    return Binding(Shape((each,) * 2, (MIB_A_NODE,) * 2, table), pair, cpus)
