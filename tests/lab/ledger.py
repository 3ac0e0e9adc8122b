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

from tests.lab.shapes import Shape

# As in native/work.h and native/plugin.c.
GUESTS, VCPUS, MAX_NODES, MAX_CPUS = 128, 16, 64, 64
HEADER = 2 + MAX_NODES + MAX_CPUS * MAX_NODES


def unit_cost(distance: int) -> float:
    """Seconds that a work unit takes. A model: see docs/benchmark.md."""
    return 0.002 * (1 + 0.03 * (distance - 10))


class Cell(NamedTuple):
    guest: int
    vcpu: int
    cpu: int
    cpu_node: int
    page_node: int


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
            cost = unit_cost(shape.distances[cell.cpu_node][cell.page_node])
            seconds[cell.cpu_node] += count * cost
        return sum(t * self.pages_on(node) for node, t in seconds.items()) / sum(seconds.values())

    def by(self, field: str) -> Counter[int]:
        totals: Counter[int] = Counter()
        for cell, count in self.units.items():
            totals[getattr(cell, field)] += count
        return totals


def _padded(values: Iterable[int], size: int) -> list[int]:
    return [*values, *[0] * size][:size]


class Ledger:
    def __init__(self, path: Path, shape: Shape) -> None:
        self._node_of_cpu = shape.node_of_cpu
        self._nodes = len(shape.nodes)
        # QEMU 7.2 adds a node's base address twice; tests/test_lab.py checks this against Xen.
        ends = (
            2 * end - size for end, size in zip(accumulate(shape.memory), shape.memory, strict=True)
        )
        header = [len(self._node_of_cpu), self._nodes, *_padded((e << 20 for e in ends), MAX_NODES)]
        for node in self._node_of_cpu:
            header += _padded((int(unit_cost(d) * 1e9) for d in shape.distances[node]), MAX_NODES)
        with path.open("w+b") as file:
            file.write(array("Q", header))
            file.truncate(8 * (HEADER + GUESTS * VCPUS * len(self._node_of_cpu) * self._nodes))
            self._map = mmap.mmap(file.fileno(), 0)

    def measure(self, seconds: float) -> Work:
        start, before = time.monotonic(), self._map[8 * HEADER :]
        time.sleep(seconds)
        end, after = time.monotonic(), self._map[8 * HEADER :]

        units = {}
        row = 8 * len(self._node_of_cpu) * self._nodes
        for slot in range(GUESTS * VCPUS):
            old, new = (data[slot * row : (slot + 1) * row] for data in (before, after))
            if old == new:
                continue
            for index, (a, b) in enumerate(zip(array("Q", old), array("Q", new), strict=True)):
                if b > a:
                    cpu, node = divmod(index, self._nodes)
                    units[Cell(*divmod(slot, VCPUS), cpu, self._node_of_cpu[cpu], node)] = b - a
        return Work(units, end - start)
