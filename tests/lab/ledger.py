"""The plugin's count of work units: where each ran and where its page was, without Xen's word."""

import mmap
import time
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from tests.common.figures import unit_cost
from tests.common.shapes import Shape

# As in native/work.h and native/plugin.c.
GUESTS, VCPUS, MAX_NODES, MAX_CPUS = 128, 16, 64, 64
HEADER = 3 + MAX_NODES + MAX_CPUS * MAX_NODES
# How much longer a unit takes while the core's other thread works. So two threads do 1.25 of one.
SHARED_COST = 1.6


class Cell(NamedTuple):
    guest: int
    vcpu: int
    cpu: int
    cpu_node: int
    page_node: int
    shared: bool = False  # the core's other thread was working

    def seconds(self, shape: Shape) -> float:
        cost = unit_cost(shape.distances[self.cpu_node][self.page_node])
        return cost * SHARED_COST if self.shared else cost


@dataclass(frozen=True)
class Work:
    """The units done during some seconds."""

    units: dict[Cell, int]
    seconds: float

    @property
    def total(self) -> int:
        return sum(self.units.values())

    def where(self, test: Callable[[Cell], bool]) -> "Work":
        return Work({cell: n for cell, n in self.units.items() if test(cell)}, self.seconds)

    def of(self, guest: int, vcpu: int | None = None) -> "Work":
        return self.where(lambda cell: cell.guest == guest and vcpu in (None, cell.vcpu))

    def share(self, test: Callable[[Cell], bool]) -> float:
        return self.where(test).total / self.total if self.total else 0.0

    def ran_on(self, *nodes: int) -> float:
        return self.share(lambda cell: cell.cpu_node in nodes)

    def pages_on(self, *nodes: int) -> float:
        return self.share(lambda cell: cell.page_node in nodes)

    @property
    def local(self) -> float:
        return self.share(lambda cell: cell.cpu_node == cell.page_node)

    def local_by_time(self, shape: Shape) -> float:
        """Over the nodes: the share of the time spent there, times that of the pages there."""
        seconds: dict[int, float] = defaultdict(float)
        for cell, count in self.units.items():
            seconds[cell.cpu_node] += count * cell.seconds(shape)
        return sum(t * self.pages_on(node) for node, t in seconds.items()) / sum(seconds.values())

    def in_main_caches(self, shape: Shape, count: int = 1) -> float:
        """The share of the work in the caches that had most of it."""
        caches: Counter[int] = Counter()
        for cpu, units in self.by("cpu").items():
            caches[shape.cache_of_cpu[cpu]] += units
        return sum(units for _, units in caches.most_common(count)) / self.total

    def by(self, field: str) -> Counter[int]:
        totals: Counter[int] = Counter()
        for cell, count in self.units.items():
            totals[getattr(cell, field)] += count
        return totals


def _padded(values: Iterable[int], size: int) -> list[int]:
    return [*values, *[0] * size][:size]


def _node_ends(shape: Shape) -> list[int]:
    """Physical addresses, in MiB. From 2.75 GiB of memory on, q35 has a hole from 2 to 4 GiB."""
    hole = 2048 if sum(shape.memory) >= 2816 else 0
    return [end + hole * (end > 2048) for end in accumulate(shape.memory)]


class Ledger:
    def __init__(self, path: Path, shape: Shape) -> None:
        self._node_of_cpu = shape.node_of_cpu
        self._nodes = len(shape.nodes)
        self._row = 8 * 2 * len(self._node_of_cpu) * self._nodes  # bytes for one vCPU
        header = [len(self._node_of_cpu), self._nodes, int(100 * SHARED_COST) * (shape.threads > 1)]
        header += _padded((end << 20 for end in _node_ends(shape)), MAX_NODES)
        for node in self._node_of_cpu:
            header += _padded((int(unit_cost(d) * 1e9) for d in shape.distances[node]), MAX_NODES)
        with path.open("w+b") as file:
            file.write(array("Q", header))
            file.truncate(8 * HEADER + GUESTS * VCPUS * self._row)
            self._map = mmap.mmap(file.fileno(), 0)

    def set_every_cost(self, seconds: float) -> None:
        """From now on a unit takes so long, whatever the distance."""
        costs = array("Q", [int(seconds * 1e9)] * MAX_CPUS * MAX_NODES)
        self._map[8 * (3 + MAX_NODES) : 8 * HEADER] = costs.tobytes()

    def measure(self, seconds: float) -> Work:
        start, before = time.monotonic(), self._map[8 * HEADER :]
        time.sleep(seconds)
        end, after = time.monotonic(), self._map[8 * HEADER :]

        units = {}
        row = self._row
        for slot in range(GUESTS * VCPUS):
            old, new = (data[slot * row : (slot + 1) * row] for data in (before, after))
            if old == new:
                continue
            for index, (a, b) in enumerate(zip(array("Q", old), array("Q", new), strict=True)):
                if b > a:
                    cpu, node = divmod(index // 2, self._nodes)
                    guest, vcpu = divmod(slot, VCPUS)
                    cell = Cell(guest, vcpu, cpu, self._node_of_cpu[cpu], node, bool(index % 2))
                    units[cell] = b - a
        return Work(units, end - start)
