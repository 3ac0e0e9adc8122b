"""Guests that wake often, in the simulator: wake latency, and moves between nodes."""

import statistics
from dataclasses import replace
from functools import cache

from tests.common.cases import TWO
from tests.common.shapes import SHAPES
from tests.sim.loads import Guest, Load, Outcome, outcome, start
from tests.sim.overhead import Comparison

SEEDS = range(1, 6)
MEASURE_MS = 5000
BUSY = Guest((0,), 2)
# All of these sleep by waiting for I/O, which dom0 serves.
LIGHT = Guest((0,), 2, burst_us=1000, sleep_us=9000, io_us=20)
MEDIUM = replace(LIGHT, burst_us=2000, sleep_us=6000)
HEAVY = replace(LIGHT, burst_us=30_000, sleep_us=10_000)
RESTLESS = replace(LIGHT, burst_us=2000, sleep_us=300)
NETWORK = replace(LIGHT, vcpus=4, burst_us=200, sleep_us=500)


def spread(count: int, guest: Guest, nodes: int = 2) -> list[Guest]:
    return [replace(guest, home=(index % nodes,)) for index in range(count)]


LOADS: dict[str, Load] = {
    "light": Load(TWO, spread(16, LIGHT)),
    "half-load": Load(TWO, spread(16, MEDIUM)),
    "light-beside-busy": Load(TWO, spread(4, LIGHT) + spread(10, BUSY)),
    "light-in-full-home": Load(TWO, [LIGHT] * 2 + [BUSY] * 5),
    "overload": Load(TWO, spread(16, HEAVY)),
    "short-bursts-smt": Load(TWO.with_smt(), [RESTLESS] * 10),
    "network-smt": Load(SHAPES["crossed"].with_cpus(4).with_smt(), spread(8, NETWORK, 4)),
}


@cache
def _runs(name: str, setting: str, mode: str) -> list[Outcome]:
    load = LOADS[name]
    return [outcome(load, start(load, setting, mode, seed), MEASURE_MS) for seed in SEEDS]


def _median(name: str, setting: str, mode: str, figure: str) -> float:
    return float(statistics.median(getattr(run, figure) for run in _runs(name, setting, mode)))


def _compare(
    name: str, setting: str, who: str, figure: str, limit: float, rival: str = ""
) -> Comparison:
    stock = _median(name, rival or setting, "stock", figure)
    ours = _median(name, setting, "ours", figure)
    return Comparison(f"{setting}, {name}, {who}", stock, ours, limit)


def latencies(name: str, setting: str) -> list[Comparison]:
    return [
        _compare(name, setting, "guests", "latency", 1.1),
        _compare(name, setting, "dom0", "dom0_latency", 1.1),
    ]


def moves(name: str, setting: str) -> list[Comparison]:
    """Stock credit2 hardly moves a guest, as it lets it wait instead. So credit is the rival."""
    return [
        _compare(name, setting, "guests", "moves", 1, rival="credit"),
        _compare(name, setting, "dom0", "dom0_moves", 1.25),
    ]
