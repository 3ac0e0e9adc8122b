"""Benchmark cases on real Xen in the lab.

Creating a guest takes longer than measuring it, so cases with the same host and loads share their
guests, which are paused in between.
"""

import os
import random
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import groupby, product
from pathlib import Path

from tests.common.cases import Case, Guest
from tests.common.figures import Figures, figures
from tests.common.results import Result
from tests.lab import xl
from tests.lab.host import Host, boot
from tests.lab.ledger import VCPUS, Work
from tests.lab.qemu import Machine

SETTLE_SECONDS = 1.5
WINDOWS = 3
GUEST_MIB = 12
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


def window(host: Host, seconds: float) -> Work | None:
    """Nothing if QEMU, with whatever else runs here, needed more than the real cores could give."""
    use = CoreUse()
    work = host.ledger.measure(seconds)
    return work if use.share() < STARVED else None


def figures_of(case: Case, windows: Sequence[Work]) -> Figures:
    """The guests of the windows are numbered as the case's, from 0."""
    rates: dict[tuple[int, int, int], float] = defaultdict(float)
    cpus = [0.0] * len(case.guests)
    for work in windows:
        for cell, units in work.units.items():
            rate = units / work.seconds / len(windows)
            rates[cell.guest, cell.cpu_node, cell.page_node] += rate
            cpus[cell.guest] += rate * cell.seconds(case.shape)
    return figures(case, rates, cpus)


def _load(g: Guest) -> str:
    """The load guest's command line. A work unit is 2 ms."""
    return (
        f"burst={g.burst_ms // 2} sleep={g.sleep_ms} team={g.team * g.vcpus} "
        f"busy={g.busy_ms} rest={g.rest_ms} turn={g.turn_ms}"
    )


def _kind(guest: Guest, striped: bool) -> tuple[object, ...]:
    """What cannot be changed once a guest has been created."""
    return None if striped else guest.node, guest.vcpus, _load(guest)


class Bench:
    """Guests are numbered from 1 as they are created, so a number is a domain id too."""

    def __init__(self, host: Host) -> None:
        self.host = host
        self._guests: dict[tuple[object, ...], int] = {}

    def _guest(self, guest: Guest, copy: int, striped: bool) -> int:
        key = (*_kind(guest, striped), copy)
        if key not in self._guests:
            number = self._guests[key] = len(self._guests) + 1
            if striped:
                placement = {"cpus_soft": "all"}
            elif self.host.machine.tools == "stock":
                placement = {"cpus_soft": f"node:{guest.node}"}
            else:
                placement = {"node_affinity": str(guest.node)}
            size = {"vcpus": guest.vcpus, "memory": GUEST_MIB}
            xl.create(self.host, number, _load(guest), "-p", **size, **placement)
        return self._guests[key]

    def _prepare(self, guests: Sequence[Guest], mode: str) -> list[int]:
        copies: Counter[object] = Counter()
        numbers, arguments = [], []
        for guest in guests:
            kind = _kind(guest, striped=mode == "none")
            copies[kind] += 1
            numbers.append(self._guest(guest, copies[kind], striped=mode == "none"))
            node = sum(1 << cpu for cpu in self.host.shape.cpus_of(guest.node))
            hard, soft = (node if mode == uses else -1 for uses in ("pinned", "stock"))
            arguments += [numbers[-1], hard, soft, guest.weight, guest.cap]
        self._labctl("prepare", *arguments)
        return numbers

    def _labctl(self, command: str, *arguments: int) -> None:
        self.host.run(f"labctl {command} {' '.join(map(str, arguments))}")

    def start(self, case: Case, mode: str, start: str, settle: float = SETTLE_SECONDS) -> list[int]:
        """Returns the guests' numbers, once they have settled."""
        numbers = self._prepare(case.guests, mode)
        if start == "fresh":
            self._labctl("unpause", *numbers)
        else:
            hog = self._prepare([Guest(0, min(VCPUS, 2 * case.shape.cpus[0]))], "pinned")
            order = random.Random(1).sample(numbers, len(numbers))
            self._labctl("stagger", 1_000_000 // len(order), *hog, *order)
            self._labctl("pause", *hog)
        time.sleep(settle)
        return numbers

    def run(
        self, case: Case, mode: str, start: str, seconds: float, settle: float = SETTLE_SECONDS
    ) -> Work | None:
        numbers = self.start(case, mode, start, settle)
        work = next(filter(None, (window(self.host, seconds) for _ in range(ATTEMPTS))), None)
        self._labctl("pause", *numbers)
        if not work:
            return None
        units = {c._replace(guest=numbers.index(c.guest)): n for c, n in work.units.items()}
        return Work(units, work.seconds)


def boots(cases: Sequence[Case]) -> list[list[Case]]:
    """The cases of each boot. A host has no room for the guests of all its loads at once."""
    groups = groupby(cases, lambda case: (case.shape, {_load(guest) for guest in case.guests}))
    return [list(its_cases) for _, its_cases in groups]


def measure(
    cases: Sequence[Case],
    sched: str,
    runs: Sequence[tuple[str, str]],
    seconds: float,
    flavour: str = "patched",
) -> Iterator[Result]:
    """Ours runs on that flavour and the other modes on stock, each with its own tools.

    The speed of the real machine drifts, so both hosts are up, and the runs take turns. Throughput
    is compared from a fresh start, so one window is enough after a scrambled one.
    """
    xens = {mode: flavour if mode == "ours" else "stock" for mode, _ in runs}
    for its_cases in boots(cases):
        shape = its_cases[0].shape
        with ExitStack() as stack:
            benches = {
                xen: Bench(stack.enter_context(boot(Machine(shape, sched, xen, xen))))
                for xen in dict.fromkeys(xens.values())
            }
            for case in its_cases:
                windows: dict[tuple[str, str], list[Work | None]] = defaultdict(list)
                for turn, (mode, start) in product(range(WINDOWS), runs):
                    if start == "fresh" or not turn:
                        work = benches[xens[mode]].run(case, mode, start, seconds)
                        windows[mode, start].append(work)
                for (mode, start), all_windows in windows.items():
                    good = [work for work in all_windows if work]
                    each = [figures_of(case, [work]) for work in good]
                    overall = figures_of(case, good) if good else None
                    yield Result(case.name, sched, mode, start, each, overall)
