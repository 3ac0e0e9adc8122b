"""Seeded random hosts and loads in the simulator: the series against stock and the optimum."""

import math
import random
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import product

from tests.common.shapes import SHAPES, Shape
from tests.sim.loads import Guest, Load, Outcome, busy_shares, far_over, outcome, start
from tests.sim.optimum import optimum
from tests.sim.script import MODEL, Model, Phases

MACHINES = ("two-socket", "crossed", "sub-numa", "eight-node", "threadripper", "four-socket")
# The cores of each cache of a socket: Zen 2 to 5, parts with cores fused off, and mixed dies.
CACHES = (
    (4,) * 4, (4,) * 8, (6,) * 2, (6,) * 4, (8,) * 2, (8,) * 4, (16,) * 2,
    (4, 8), (8, 16), (4, 4, 6, 6), (6, 8, 8, 8),
)  # fmt: skip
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
OPTIMUM, LEAST_OF_OPTIMUM, MEDIAN_OF_OPTIMUM = "the optimum, if CPU-bound", 0.93, 0.98
# Every combination of the ends of the model's ranges.
ENDS = tuple(
    replace(distance, smt=smt, move_us=move_us)
    for distance in (Model(0.015), Model(0.05), Model(socket=2))
    for smt, move_us in product((1.15, 1.45), (100, 1000))
)
FREE_CACHES = Model(cache_move_us=0, split=1, crowd=1)
DEAR_CACHES = Model(cache_move_us=1000, split=1.2, crowd=1.1)


@dataclass(frozen=True)
class Trial:
    seed: int
    sched: str
    optimum: float | None  # for a CPU-bound load
    ours: Outcome
    stock: Outcome
    control: Outcome  # stock again, with other chances
    credit_moves: float  # stock credit's
    ratios: list[tuple[float, float]]  # of our work, and the control's, to each yardstick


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


def _shape_with_caches(rng: random.Random) -> Shape:
    caches = rng.choice(CACHES)
    threads = rng.choice((1, 2, 2))
    two = sum(caches) * threads <= MOST_THREADS // 2 and rng.random() < 0.6
    real = SHAPES["epyc-two-socket" if two else "epyc"]
    return replace(real, threads=threads).with_caches(*caches)


@dataclass(frozen=True)
class Yardstick:
    name: str
    least: float  # the target for the ratio of work
    rival: str = "stock"
    models: tuple[Model, ...] = (MODEL,)  # the hosts take these in turn


@dataclass(frozen=True)
class Family:
    hosts: int
    shape: Callable[[random.Random], Shape]
    busy: float  # the share of the hosts that have only CPU-bound guests
    yardsticks: tuple[Yardstick, ...]


NODES = Family(
    1000,
    _shape,
    0.2,
    (
        Yardstick("stock", 0.98),
        Yardstick("no affinity", 0.98, rival="none"),
        Yardstick("stock, at the ends of the model", 0.95, models=ENDS),
    ),
)
WITH_CACHES = Family(
    500,
    _shape_with_caches,
    0.4,
    (
        Yardstick("stock", 0.98),
        Yardstick("stock, if caches cost nothing", 0.98, models=(FREE_CACHES,)),
        Yardstick("stock, if caches cost most", 0.98, models=(DEAR_CACHES,)),
    ),
)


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


def host(family: Family, seed: int) -> Load:
    """Guests are placed evenly, at random, or mostly on one node. A host has up to three kinds."""
    rng = random.Random(seed)
    shape = family.shape(rng)
    wanted = _log_uniform(rng, 0.2, 3) * sum(shape.cpus)
    kinds = [BUSY] if rng.random() < family.busy else rng.sample(KINDS, rng.randint(1, 3))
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
def play(family: Family, seed: int, sched: str, mode: str, model: Model, again: int) -> Outcome:
    load = host(family, seed)
    return outcome(load, start(load, sched, mode, seed + again * 10**6, model), MEASURE_MS)


def _ratio(family: Family, seed: int, sched: str, mode: str, yardstick: Yardstick) -> float:
    """Chance moves one run by more than the targets allow, so a miss is measured more closely.

    That spares some hosts that should miss. The control is spared as many.
    """
    model = yardstick.models[seed % len(yardstick.models)]

    def over(runs: int) -> float:
        own, rivals = (
            sum(play(family, seed, sched, each, model, again).work for again in range(runs))
            for each in (mode, yardstick.rival)
        )
        return own / rivals

    return over(1) if over(1) >= yardstick.least else over(RUNS_OF_A_MISS)


def trial(family: Family, seed: int, sched: str) -> Trial:
    load = host(family, seed)
    shares = busy_shares(load)
    homes, vcpus = [g.home for g in load.guests], [g.vcpus for g in load.guests]
    best = optimum(load.shape, MODEL, homes, shares, vcpus) if shares else None
    ours, stock, control = (play(family, seed, sched, mode, MODEL, 0) for mode in MODES)
    moves = play(family, seed, "credit", "stock", MODEL, 0).moves
    ratios = [
        (_ratio(family, seed, sched, "ours", each), _ratio(family, seed, sched, "control", each))
        for each in family.yardsticks
    ]
    return Trial(seed, sched, best, ours, stock, control, moves, ratios)


# An outcome's figure, and its limit in that trial. The limit is 0 if the host has no such figure.
COSTS: dict[str, Callable[[Trial, Outcome], tuple[float, float]]] = {
    "guests' wake latency, 1.1 of stock's": lambda t, o: (o.latency, 1.1 * t.stock.latency),
    "guests' wake latency, 1.5 of stock's and 200 µs more": lambda t, o: (
        o.latency,
        t.stock.latency and far_over(t.stock.latency),
    ),
    "dom0's wake latency, 1.1 of stock's": lambda t, o: (
        o.dom0_latency,
        1.1 * t.stock.dom0_latency,
    ),
    "dom0's wake latency, 1.5 of stock's and 200 µs more": lambda t, o: (
        o.dom0_latency,
        t.stock.dom0_latency and far_over(t.stock.dom0_latency),
    ),
    "guests' moves, stock credit's": lambda t, o: (
        o.moves,
        t.stock.latency and max(1, t.credit_moves),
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


def summary(family: Family, trials: Sequence[Trial]) -> Summary:
    sched, work, over = trials[0].sched, {}, {}
    misses: list[str] = []

    def rate(name: str, least: float, by_seed: dict[int, float]) -> None:
        values = by_seed.values()
        work[name] = [min(values), statistics.median(values), max(values)]
        misses.extend(
            f"{sched}, seed {seed}: {ratio:.3f} of {name}, under {least}"
            for seed, ratio in by_seed.items()
            if ratio < least
        )

    for index, yardstick in enumerate(family.yardsticks):
        rate(yardstick.name, yardstick.least, {t.seed: t.ratios[index][0] for t in trials})
        ours, control = (sum(t.ratios[index][i] < yardstick.least for t in trials) for i in (0, 1))
        over[f"work, {yardstick.least} of {yardstick.name}"] = [ours, len(trials), control]

    if bound := {t.seed: t.ours.work / t.optimum for t in trials if t.optimum}:
        # With caches the optimum is a looser bound, and only the median has a target.
        rate(OPTIMUM, LEAST_OF_OPTIMUM * (family is NODES), bound)
        if work[OPTIMUM][1] < MEDIAN_OF_OPTIMUM:
            misses.append(f"{sched}: a median of {work[OPTIMUM][1]:.3f} of the optimum")

    over |= {name: _hosts_over(trials, name) for name in COSTS}
    misses += [
        f"{sched}: {name}: over on {hosts} hosts, and the control on {control}"
        for name, (hosts, _, control) in over.items()
        if "latency" in name and hosts > (0 if "200" in name else control)
    ]
    return Summary(sched, work, over, misses)
