"""Seeded random hosts and loads in the simulator: the series against stock and the optimum."""

import math
import random
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import product

from tests.common.shapes import SHAPES, Shape
from tests.sim.loads import Guest, Load, Outcome, busy_shares, outcome, start
from tests.sim.optimum import optimum
from tests.sim.script import MODEL, Model, Phases

HOSTS = 1000
MACHINES = ("two-socket", "crossed", "sub-numa", "eight-node", "threadripper", "four-socket")
MOST_THREADS = 64
MOST_GUESTS = 400
BUSY, LIGHT = set[str](), {"light"}
# A kind of guest is a set of traits. Those that are listed twice are twice as likely.
KINDS = (
    BUSY, {"bursts"}, {"bursts"}, {"team"}, {"team"}, {"phases"}, {"phases"}, LIGHT,
    {"bursts", "phases"}, {"team", "phases"}, {"cap"},
)  # fmt: skip
MEASURE_MS = 1500
RUNS_OF_A_MISS = 5
MODES = ("ours", "stock", "control")
LEAST_WORK, LEAST_OF_OPTIMUM, LEAST_AT_ENDS = 0.98, 0.93, 0.95
# Every combination of the ends of the model's ranges.
ENDS = [
    replace(distance, smt=smt, move_us=move_us)
    for distance in (Model(0.015), Model(0.05), Model(socket=2))
    for smt, move_us in product((1.15, 1.45), (100, 1000))
]


@dataclass(frozen=True)
class Trial:
    seed: int
    sched: str
    optimum: float | None  # for a CPU-bound load
    ours: Outcome
    stock: Outcome
    control: Outcome  # stock again, with other chances
    work: float  # the series' over the better of stock's and that with no affinity
    ends: float  # over stock's, with one of ENDS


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


def _behave(rng: random.Random, guest: Guest, kind: set[str]) -> Guest:
    if "bursts" in kind:
        burst, duty = _log_uniform(rng, 200, 30_000), rng.uniform(0.1, 0.9)
        io = 20 * (rng.random() < 0.3)
        guest = replace(guest, burst_us=int(burst), sleep_us=int(burst / duty - burst), io_us=io)
    if "light" in kind:
        burst, duty = _log_uniform(rng, 100, 2000), _log_uniform(rng, 0.005, 0.05)
        guest = replace(guest, vcpus=2, burst_us=int(burst), sleep_us=int(burst / duty))
    if "team" in kind and guest.vcpus > 1:
        team = rng.choice(("blocks", "blocks", "spins"))
        guest = replace(guest, burst_us=int(_log_uniform(rng, 300, 10_000)), team=team)
    if "phases" in kind:
        busy = _log_uniform(rng, 20, 200)
        guest = replace(guest, phases=Phases(int(busy), int(busy * rng.uniform(0.5, 4))))
    if "cap" in kind:
        guest = replace(guest, cap=int(guest.vcpus * rng.uniform(20, 80)))
    return guest


def host(seed: int) -> Load:
    """Guests are placed evenly, at random, or mostly on one node. A host has up to three kinds."""
    rng = random.Random(seed)
    shape = _shape(rng)
    wanted = _log_uniform(rng, 0.2, 3) * sum(shape.cpus)
    kinds = [BUSY] if rng.random() < 0.2 else rng.sample(KINDS, rng.randint(1, 3))
    if LIGHT in kinds:
        kinds += [LIGHT] * 20 + [BUSY] * (len(kinds) == 1)
    weights = rng.choice(((256,), (256,), (128, 256, 512), (64, 64, 64, 2048)))
    skew = rng.choice((None, 0, 0.7))
    loads = [0.0] * len(shape.nodes)
    guests: list[Guest] = []
    while sum(loads) < wanted and len(guests) < MOST_GUESTS:
        if skew is None:
            first = loads.index(min(loads))
        else:
            first = 0 if rng.random() < skew else rng.choice(shape.nodes)
        vcpus = min(int(_log_uniform(rng, 1, 17)), math.ceil(wanted), sum(shape.cpus))
        guest = _behave(rng, Guest((), vcpus, rng.choice(weights)), rng.choice(kinds))
        nearest = sorted(shape.nodes, key=lambda node: shape.distances[first][node])
        guests.append(replace(guest, home=tuple(nearest[: -(-guest.vcpus // shape.cpus[0])])))
        for node in guests[-1].home:
            loads[node] += guest.demand / len(guests[-1].home)
    pins_dom0 = shape.cpus[0] >= 8 and rng.random() < 0.2
    return Load(shape, guests, rng.choice((2, 4)) * pins_dom0)


@cache
def play(seed: int, sched: str, mode: str, model: Model = MODEL, again: int = 0) -> Outcome:
    script = start(host(seed), sched, mode, seed + again * 10**6, model)
    return outcome(host(seed), script, MEASURE_MS)


def _ratio(seed: int, sched: str, rivals: Sequence[str], model: Model, least: float) -> float:
    """Of our work to the best rival's. Chance moves one run by more than the targets allow."""

    def over(runs: int) -> float:
        ours, *theirs = (
            sum(play(seed, sched, mode, model, again).work for again in range(runs))
            for mode in ("ours", *rivals)
        )
        return ours / max(theirs)

    return over(1) if over(1) >= least else over(RUNS_OF_A_MISS)


def trial(seed: int, sched: str) -> Trial:
    load = host(seed)
    shares = busy_shares(load)
    best = optimum(load.shape, MODEL, [g.home for g in load.guests], shares) if shares else None
    ours, stock, control = (play(seed, sched, mode, MODEL, 0) for mode in MODES)
    work = _ratio(seed, sched, ("stock", "none"), MODEL, LEAST_WORK)
    ends = _ratio(seed, sched, ("stock",), ENDS[seed % len(ENDS)], LEAST_AT_ENDS)
    return Trial(seed, sched, best, ours, stock, control, work, ends)


def ratios(trials: Sequence[Trial]) -> dict[str, dict[int, float]]:
    """Of the series' work to each yardstick, by seed."""
    return {
        "the better of stock and no affinity": {t.seed: t.work for t in trials},
        "the optimum, if CPU-bound": {t.seed: t.ours.work / t.optimum for t in trials if t.optimum},
        "stock, at the ends of the model": {t.seed: t.ends for t in trials},
    }


def _far_over(latency: float) -> float:
    return max(1.5 * latency, latency + 200)


# An outcome's figure, and its limit in that trial. The limit is 0 if the host has no such figure.
COSTS: dict[str, Callable[[Trial, Outcome], tuple[float, float]]] = {
    "work, 0.98 of stock's": lambda t, o: (0.98 * t.stock.work, o.work),
    "guests' wake latency, 1.1 of stock's": lambda t, o: (o.latency, 1.1 * t.stock.latency),
    "guests' wake latency, 1.5 of stock's and 200 µs more": lambda t, o: (
        o.latency,
        t.stock.latency and _far_over(t.stock.latency),
    ),
    "dom0's wake latency, 1.1 of stock's": lambda t, o: (
        o.dom0_latency,
        1.1 * t.stock.dom0_latency,
    ),
    "dom0's wake latency, 1.5 of stock's and 200 µs more": lambda t, o: (
        o.dom0_latency,
        t.stock.dom0_latency and _far_over(t.stock.dom0_latency),
    ),
    "guests' moves, stock credit's": lambda t, o: (
        o.moves,
        t.stock.latency and max(1, play(t.seed, "credit", "stock", MODEL, 0).moves),
    ),
    "dom0's moves, 1.25 of stock's": lambda t, o: (
        o.dom0_moves,
        t.stock.dom0_latency and max(1, 1.25 * t.stock.dom0_moves),
    ),
    "gap from fair, 5% or stock's": lambda t, o: (
        o.unfairness,
        max(0.05, t.stock.unfairness) if t.optimum else 0,
    ),
}


def _hosts_over(trials: Sequence[Trial], name: str) -> list[int]:
    ours = [COSTS[name](t, t.ours) for t in trials]
    control = [COSTS[name](t, t.control) for t in trials]
    over, control_over = (sum(0 < limit < figure for figure, limit in c) for c in (ours, control))
    return [over, sum(limit > 0 for _, limit in ours), control_over]


@dataclass(frozen=True)
class Summary:
    sched: str
    work: dict[str, list[float]]  # the least ratio, the median and the greatest
    over_limit: dict[str, list[int]]  # how many hosts, of how many, and how many in the control
    misses: list[str]


def summary(trials: Sequence[Trial]) -> Summary:
    sched, work, misses = trials[0].sched, {}, []
    targets = LEAST_WORK, LEAST_OF_OPTIMUM, LEAST_AT_ENDS
    for (name, by_seed), least in zip(ratios(trials).items(), targets, strict=True):
        if values := list(by_seed.values()):
            work[name] = [min(values), statistics.median(values), max(values)]
        misses += [
            f"{sched}, seed {seed}: {ratio:.3f} of {name}, under {least}"
            for seed, ratio in by_seed.items()
            if ratio < least
        ]
        if values and "optimum" in name and work[name][1] < 0.98:
            misses.append(f"{sched}: a median of {work[name][1]:.3f} of the optimum, under 0.98")
    over = {name: _hosts_over(trials, name) for name in COSTS}
    misses += [
        f"{sched}: {name}: over on {hosts} hosts, and the control on {control}"
        for name, (hosts, _, control) in over.items()
        if "latency" in name and hosts > (0 if "200" in name else control)
    ]
    return Summary(sched, work, over, misses)
