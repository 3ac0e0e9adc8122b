"""Loads like those of real servers, in the simulator: teams, phases, weights, many guests."""

import statistics
from collections.abc import Iterator
from dataclasses import dataclass, replace

from tests.common.cases import TWO
from tests.sim.bursty import NETWORK, spread
from tests.sim.loads import Guest, Load, far_over, outcome, start
from tests.sim.script import Phases

SEEDS = range(1, 4)
MEASURE_MS = 3000
SMT = TWO.with_smt()
BUSY = Guest((0,), 4)
TEAM = Guest((0,), 4, burst_us=1000, team="blocks")
DESKTOP = Guest((0,), 2, burst_us=500, sleep_us=50_000)

LOADS = {
    "team-of-12": Load(SMT, [replace(TEAM, vcpus=12)]),
    "team-of-16": Load(SMT, [replace(TEAM, vcpus=16), Guest((1,), 4)]),
    "six-teams": Load(TWO, spread(6, TEAM)),
    "guests-in-turn": Load(
        TWO, [BUSY, *(replace(BUSY, phases=Phases(100, 400, 125 * turn)) for turn in range(4))]
    ),
    "nodes-in-turn": Load(
        TWO, [Guest((node,), 4, phases=Phases(50, 50, 50 * node)) for node in (0, 1)] * 3
    ),
    "phases-of-50": Load(TWO, spread(4, Guest((0,), 8, phases=Phases(50, 100)))),
    "phases-of-100": Load(SMT, spread(12, replace(BUSY, phases=Phases(100, 300)))),
    "no-home": Load(SMT, [Guest((), 16)]),
    "high-weight": Load(TWO, [Guest((0,), 6, 2048)] + [replace(BUSY, weight=64)] * 6),
    "high-weight-phases": Load(
        TWO,
        [Guest((0,), 8, 2048, phases=Phases(50, 150)), Guest((0,), 6, 2048)]
        + [Guest((1,), 4, 64)] * 6,
    ),
    "pinned-dom0": Load(SMT, spread(6, NETWORK) + spread(4, BUSY), dom0_threads=4),
    "desktops": Load(
        SMT.with_cpus(64),
        spread(400, DESKTOP) + spread(250, Guest((0,), 2, phases=Phases(100, 400))),
    ),
}


@dataclass(frozen=True)
class Medians:
    work: float
    heaviest: float  # the work of the guest with the greatest weight, if there is one
    local: float
    latency: float


@dataclass(frozen=True)
class Contest:
    name: str
    sched: str
    stock: Medians
    ours: Medians


def _medians(load: Load, sched: str, mode: str) -> Medians:
    runs = [outcome(load, start(load, sched, mode, seed), MEASURE_MS) for seed in SEEDS]
    weights = [guest.weight for guest in load.guests]
    heaviest, differ = weights.index(max(weights)), len(set(weights)) > 1
    figures = [(run.work, run.work_of[heaviest] * differ, run.local, run.latency) for run in runs]
    return Medians(*map(statistics.median, zip(*figures, strict=True)))


def contest(name: str, sched: str) -> Contest:
    return Contest(name, sched, *(_medians(LOADS[name], sched, m) for m in ("stock", "ours")))


def misses(c: Contest) -> Iterator[str]:
    where = f"{c.sched}, {c.name}"
    if c.ours.work < 0.99 * c.stock.work:
        yield f"{where}: {c.ours.work / c.stock.work:.3f} of stock's work"
    if c.ours.heaviest < 0.99 * c.stock.heaviest:
        yield f"{where}: {c.ours.heaviest / c.stock.heaviest:.3f} of stock's for the heaviest"
    if c.ours.latency > far_over(c.stock.latency):
        yield f"{where}: a wake latency of {c.ours.latency:.0f} µs, for {c.stock.latency:.0f}"
