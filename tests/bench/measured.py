"""Benchmark cases on real Xen in the lab.

Creating a guest takes longer than measuring it, so the cases of one host share their guests,
which are paused in between.
"""

import os
import random
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

from tests.bench.cases import Case, Guest
from tests.bench.figures import figures
from tests.bench.results import Result
from tests.lab import xl
from tests.lab.host import Host, boot
from tests.lab.ledger import VCPUS, Work
from tests.lab.qemu import Machine

SETTLE_SECONDS = 1.5
WINDOWS = 3
ATTEMPTS = 3
# Beyond this share of the real cores, emulated pCPUs wait for them and the figures mean nothing.
STARVED = 0.85


def _idle_seconds() -> float:
    """Of the cores that this process may use."""
    cores = {f"cpu{core}" for core in os.sched_getaffinity(0)}
    rows = (line.split() for line in Path("/proc/stat").read_text().splitlines())
    return sum(int(r[4]) + int(r[5]) for r in rows if r[0] in cores) / os.sysconf("SC_CLK_TCK")


class CoreUse:
    """How busy the real cores have been since this was made."""

    def __init__(self) -> None:
        self._start, self._idle = time.monotonic(), _idle_seconds()

    def share(self) -> float:
        supply = (time.monotonic() - self._start) * len(os.sched_getaffinity(0))
        return 1 - (_idle_seconds() - self._idle) / supply


def windows(host: Host, seconds: float) -> list[Work]:
    """Nothing if QEMU, with whatever else runs here, needed more than the real cores could give."""
    use = CoreUse()
    work = [host.ledger.measure(seconds) for _ in range(WINDOWS)]
    return work if use.share() < STARVED else []


class Bench:
    """Guests are numbered from 1 as they are created, so a number is a domain id too."""

    def __init__(self, host: Host) -> None:
        self.host = host
        self._guests: dict[tuple[object, ...], int] = {}

    def _guest(self, guest: Guest, copy: int, striped: bool) -> int:
        key = (None if striped else guest.node, guest.vcpus, guest.burst_ms, guest.sleep_ms, copy)
        if key not in self._guests:
            number = self._guests[key] = len(self._guests) + 1
            if striped:
                placement = {"cpus_soft": "all"}
            elif self.host.machine.tools == "stock":
                placement = {"cpus_soft": f"node:{guest.node}"}
            else:
                placement = {"node_affinity": str(guest.node)}
            load = f"burst={guest.burst_ms // 2} sleep={guest.sleep_ms}"
            xl.create(self.host, number, load, "-p", vcpus=guest.vcpus, memory=12, **placement)
        return self._guests[key]

    def _prepare(self, guests: Sequence[Guest], mode: str) -> list[int]:
        copies: Counter[object] = Counter()
        numbers, arguments = [], []
        for guest in guests:
            kind = (mode != "none" and guest.node, guest.vcpus, guest.burst_ms, guest.sleep_ms)
            copies[kind] += 1
            numbers.append(self._guest(guest, copies[kind], striped=mode == "none"))
            node = sum(1 << cpu for cpu in self.host.shape.cpus_of(guest.node))
            hard, soft = (node if mode == uses else -1 for uses in ("pinned", "stock"))
            arguments += [numbers[-1], hard, soft, guest.weight, guest.cap]
        self._labctl("prepare", *arguments)
        return numbers

    def _labctl(self, command: str, *arguments: int) -> None:
        self.host.run(f"labctl {command} {' '.join(map(str, arguments))}")

    def run(self, case: Case, mode: str, start: str, seconds: float) -> Result:
        numbers = self._prepare(case.guests, mode)
        if start == "fresh":
            self._labctl("unpause", *numbers)
        else:
            hog = self._prepare([Guest(0, min(VCPUS, 2 * case.shape.cpus[0]))], "pinned")
            order = random.Random(1).sample(numbers, len(numbers))
            self._labctl("stagger", 1_000_000 // len(order), *hog, *order)
            self._labctl("pause", *hog)
        time.sleep(SETTLE_SECONDS)
        attempts = (windows(self.host, seconds) for _ in range(ATTEMPTS))
        work = next(filter(None, attempts), [])
        self._labctl("pause", *numbers)

        def rates(some: Sequence[Work]) -> dict[tuple[int, int, int], float]:
            result: dict[tuple[int, int, int], float] = defaultdict(float)
            for window in some:
                for cell, units in window.units.items():
                    key = (numbers.index(cell.guest), cell.cpu_node, cell.page_node)
                    result[key] += units / window.seconds / len(some)
            return result

        each = [figures(case, rates([window])) for window in work]
        overall = figures(case, rates(work)) if work else None
        return Result(case.name, self.host.machine.sched, mode, start, each, overall)


def measure(
    cases: Sequence[Case],
    sched: str,
    runs: Sequence[tuple[str, str]],
    seconds: float,
    tools: str = "",
) -> Iterator[Result]:
    """Ours runs on patched Xen and the other modes on stock, each with its own tools by default."""
    for shape, group in groupby(cases, lambda case: case.shape):
        its_cases = list(group)
        for xen, its_runs in groupby(runs, lambda run: "patched" if run[0] == "ours" else "stock"):
            with boot(Machine(shape, sched, xen, tools or xen)) as host:
                bench = Bench(host)
                for mode, start in its_runs:
                    for case in its_cases:
                        yield bench.run(case, mode, start, seconds)
