"""Seeded random hosts and loads in the simulator: the series against stock and the optimum."""

import math
import random
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import product

from tests.bench.loads import Guest, Load, Outcome, busy_shares, outcome, start
from tests.bench.optimum import optimum
from tests.lab.shapes import SHAPES, Shape
from tests.sim.script import MODEL, Model

HOSTS = 1000
MACHINES = ("two-socket", "crossed", "sub-numa", "eight-node", "threadripper", "four-socket")
MOST_THREADS = 64
MEASURE_MS = 1500
# Every combination of the ends of the model's ranges.
ENDS = [Model(*each) for each in product((0.015, 0.05), (1.15, 1.45), (100, 1000))]


@dataclass(frozen=True)
class Trial:
    seed: int
    sched: str
    optimum: float | None  # for a CPU-bound load
    ours: Outcome
    stock: Outcome
    none: Outcome
    ends: float  # the series' work over stock's, with one of ENDS


def _log_uniform(rng: random.Random, least: float, most: float) -> float:
    return math.exp(rng.uniform(math.log(least), math.log(most)))


def _shape(rng: random.Random) -> Shape:
    """A real machine's distances, or those of its first few nodes."""
    real = SHAPES[rng.choice(("two-socket", *MACHINES))]
    nodes = len(real.nodes) if rng.random() < 0.7 else rng.randint(2, len(real.nodes))
    threads = rng.choice((1, 2, 2))
    cores = rng.randint(2, min(16, MOST_THREADS // nodes // threads))
    distances = tuple(row[:nodes] for row in real.distances[:nodes])
    return Shape((cores * threads,) * nodes, (0,) * nodes, distances, real.nodes_a_socket, threads)


def host(seed: int) -> Load:
    """Guests are placed evenly, at random, or mostly on one node. Half of the loads are bursty."""
    rng = random.Random(seed)
    shape = _shape(rng)
    wanted = _log_uniform(rng, 0.2, 3) * sum(shape.cpus)
    bursty = rng.choice((0, 0, 0.5, 1))
    weights = rng.choice(((256,), (256,), (128, 256, 512)))
    skew = rng.choice((None, 0, 0.7))
    loads = [0.0] * len(shape.nodes)
    guests: list[Guest] = []
    while sum(loads) < wanted:
        if skew is None:
            first = loads.index(min(loads))
        else:
            first = 0 if rng.random() < skew else rng.choice(shape.nodes)
        vcpus = min(int(_log_uniform(rng, 1, 17)), math.ceil(wanted), sum(shape.cpus))
        nearest = sorted(shape.nodes, key=lambda node: shape.distances[first][node])
        guest = Guest(tuple(nearest[: -(-vcpus // shape.cpus[0])]), vcpus, rng.choice(weights))
        if rng.random() < bursty:
            burst, duty = _log_uniform(rng, 200, 30_000), rng.uniform(0.1, 0.9)
            io = 20 * (rng.random() < 0.3)
            guest = replace(
                guest, burst_us=int(burst), sleep_us=int(burst / duty - burst), io_us=io
            )
        guests.append(guest)
        for node in guest.home:
            loads[node] += guest.demand / len(guest.home)
    return shape, guests


@cache
def play(seed: int, sched: str, mode: str, model: Model = MODEL) -> Outcome:
    return outcome(host(seed), start(host(seed), sched, mode, seed, model), MEASURE_MS)


def trial(seed: int, sched: str) -> Trial:
    shape, guests = host(seed)
    shares = busy_shares((shape, guests))
    best = optimum(shape, MODEL, [guest.home for guest in guests], shares) if shares else None
    ours, stock, none = (play(seed, sched, mode) for mode in ("ours", "stock", "none"))
    model = ENDS[seed % len(ENDS)]
    ends = play(seed, sched, "ours", model).work / play(seed, sched, "stock", model).work
    return Trial(seed, sched, best, ours, stock, none, ends)


def ratios(trials: Sequence[Trial]) -> dict[str, dict[int, float]]:
    """Of the series' work to each yardstick, by seed."""
    return {
        "the better of stock and no affinity": {
            t.seed: t.ours.work / max(t.stock.work, t.none.work) for t in trials
        },
        "the optimum, if CPU-bound": {t.seed: t.ours.work / t.optimum for t in trials if t.optimum},
        "stock, at the ends of the model": {t.seed: t.ends for t in trials},
    }


def costs(trials: Sequence[Trial]) -> dict[str, list[tuple[float, float]]]:
    """The series' figure and its limit, on each host that has such a figure."""
    waking = [t for t in trials if t.stock.latency]
    with_io = [t for t in trials if t.stock.dom0_latency]
    return {
        "guests' wake latency, 1.1 of stock's": [
            (t.ours.latency, 1.1 * t.stock.latency) for t in waking
        ],
        "dom0's wake latency, 1.1 of stock's": [
            (t.ours.dom0_latency, 1.1 * t.stock.dom0_latency) for t in with_io
        ],
        "guests' moves, stock credit's": [
            (t.ours.moves, play(t.seed, "credit", "stock").moves) for t in waking
        ],
        "dom0's moves, 1.25 of stock's": [
            (t.ours.dom0_moves, 1.25 * t.stock.dom0_moves) for t in with_io
        ],
        "gap from fair, 5% or stock's": [
            (t.ours.unfairness, max(0.05, t.stock.unfairness)) for t in trials if t.optimum
        ],
    }


@dataclass(frozen=True)
class Summary:
    sched: str
    work: dict[str, list[float]]  # the least ratio, the median and the greatest
    over_limit: dict[str, list[int]]  # how many hosts, and of how many
    misses: list[str]


def summary(trials: Sequence[Trial]) -> Summary:
    sched, work, misses = trials[0].sched, {}, []
    for (name, by_seed), least in zip(ratios(trials).items(), (0.98, 0.93, 0.95), strict=True):
        if values := list(by_seed.values()):
            work[name] = [min(values), statistics.median(values), max(values)]
        misses += [
            f"{sched}, seed {seed}: {ratio:.3f} of {name}, under {least}"
            for seed, ratio in by_seed.items()
            if ratio < least
        ]
        if values and "optimum" in name and work[name][1] < 0.98:
            misses.append(f"{sched}: a median of {work[name][1]:.3f} of the optimum, under 0.98")
    over = {
        name: [sum(ours > limit for ours, limit in pairs), len(pairs)]
        for name, pairs in costs(trials).items()
    }
    return Summary(sched, work, over, misses)
