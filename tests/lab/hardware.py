"""The real machine's NUMA nodes, for a lab host that runs nested under KVM."""

import os
import re
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

from scripts.common import Failure
from tests.common.shapes import Shape

MOST_CPUS = 8  # of a node
LEAST_MIB_A_NODE = 4096
DOM0_MIB = 1280  # with Xen's DMA reserve
GUESTS_A_NODE = 5
# Each of a guest's two vCPUs works on a block of at least so many times the last-level cache.
BLOCK_OF_CACHE = 2
LEAST_BLOCK_MIB = 32
# What the kernel frees when QEMU takes its memory.
AVAILABLE = ("MemFree", "Active(file)", "Inactive(file)", "SReclaimable")


def guest_mib(block_mib: int) -> int:
    """Linux needs 224 MiB, and page structures for the rest."""
    return 224 + 2 * block_mib + block_mib // 16


@dataclass(frozen=True)
class Node:
    cores: list[tuple[int, ...]]  # the CPUs of each
    mib: int
    available_mib: int
    cache_mib: float  # the largest cache
    distances: dict[int, int]


@dataclass(frozen=True)
class Topology:
    """It goes into a file that users post, so it has nothing that identifies a machine."""

    processor: str
    nodes: dict[int, Node]


@dataclass(frozen=True)
class Binding:
    shape: Shape
    nodes: tuple[int, ...]  # the real node of each of the shape's
    cpus: tuple[int, ...]  # the real CPU of each pCPU
    block_mib: int = LEAST_BLOCK_MIB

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


def _require_invariant_tsc(root: Path) -> None:
    """Without one, Xen traps each RDTSC of a guest."""
    if not {"constant_tsc", "nonstop_tsc"} <= set(_cpuinfo(root, "flags").split()):
        raise Failure("ACCEL=kvm needs an invariant TSC, which this processor does not report")


def _cpuinfo(root: Path, key: str) -> str:
    found = re.search(rf"^{key}\s*: (.*)", (root / "proc/cpuinfo").read_text(), re.M)
    return found[1] if found else ""


def _read_node(system: Path, node: int, online: list[int]) -> Node:
    folder = system / f"node/node{node}"
    kb = dict(re.findall(r"(\S+): +(\d+) kB", (folder / "meminfo").read_text()))
    cpus = [system / f"cpu/cpu{cpu}" for cpu in _numbers(folder / "cpulist")]
    cache_kb = [_numbers(size)[0] for cpu in cpus for size in cpu.glob("cache/index*/size")]
    return Node(
        cores=sorted({tuple(_numbers(cpu / "topology/thread_siblings_list")) for cpu in cpus}),
        mib=int(kb["MemTotal"]) // 1024,
        available_mib=sum(int(kb.get(kind, 0)) for kind in AVAILABLE) // 1024,
        cache_mib=max(cache_kb, default=0) / 1024,
        distances=dict(zip(online, _numbers(folder / "distance"), strict=True)),
    )


def describe(root: Path = Path("/")) -> Topology:
    system = root / "sys/devices/system"
    online = _numbers(system / "node/online")
    nodes = {node: _read_node(system, node, online) for node in online}
    return Topology(_cpuinfo(root, "model name"), nodes)


def bind(usable: set[int], root: Path = Path("/")) -> Binding:
    """The two usable nodes that are furthest apart, with sibling threads bound as siblings."""
    _require_nested_kvm(root)
    _require_invariant_tsc(root)
    nodes = describe(root).nodes

    block_mib = LEAST_BLOCK_MIB
    while block_mib < BLOCK_OF_CACHE * max(node.cache_mib for node in nodes.values()):
        block_mib *= 2
    need_mib = max(LEAST_MIB_A_NODE, DOM0_MIB + GUESTS_A_NODE * (guest_mib(block_mib) + 16))

    cores = {
        number: [own for core in node.cores if (own := [cpu for cpu in core if cpu in usable])]
        for number, node in nodes.items()
        if node.available_mib >= need_mib
    }
    fit = [number for number in cores if len(cores[number]) >= 2]
    if len(fit) < 2:
        raise Failure(
            f"ACCEL=kvm needs two NUMA nodes with 2 cores and {need_mib} MiB available each; "
            f"this host has {len(fit)} of those among {len(nodes)} nodes"
        )

    pair = max(combinations(fit, 2), key=lambda p: nodes[p[0]].distances[p[1]])
    threads = 2 if all(sum(len(core) > 1 for core in cores[n]) >= 2 for n in pair) else 1
    whole = [[core[:threads] for core in cores[n] if len(core) >= threads] for n in pair]
    each = min(MOST_CPUS // threads, *map(len, whole))
    table = tuple(tuple(nodes[a].distances[b] for b in pair) for a in pair)
    cpus = tuple(cpu for node in whole for core in node[-each:] for cpu in core)
    shape = Shape((each * threads,) * 2, (need_mib,) * 2, table, threads=threads)
    return Binding(shape, pair, cpus, block_mib)
