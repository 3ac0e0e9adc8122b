"""The planner on a host of 768 threads with 4,000 vCPUs, and on one that is idle."""

from collections import Counter

from tests.common.shapes import SHAPES
from tests.sim.overhead import Comparison, count
from tests.sim.script import Script

SHAPE = SHAPES["eight-node"].with_cpus(48).with_smt()
GUESTS = 1000
MOST_AT_A_TIME = 300_000


def _started(flavour: str, sched: str, nodes: int, sleep_us: int = 0) -> Script:
    """All guests start at once, with their homes on the first few nodes."""
    script = Script(flavour, SHAPE, sched)
    for guest in range(1, GUESTS + 1):
        script.create(guest, [guest % nodes], 4, burst_us=20_000, sleep_us=sleep_us, paused=True)
    for guest in range(1, GUESTS + 1):
        script.do("unpause", guest)
    return script


def slices(sched: str, nodes: int, sleep_us: int) -> list[Counter[str]]:
    script = _started("patched", sched, nodes, sleep_us)
    script.run(400)
    options = "--collect-atstart=no", "--toggle-collect=plan_tick", "--dump-after=plan_tick"
    return count(script, *options)[0]


def longest_slice(sched: str) -> int:
    """Instructions, with busy guests that belong on two of the nodes, or sleepy ones on all."""
    loads = (2, 0), (len(SHAPE.nodes), 100_000)
    return max(each.total() for load in loads for each in slices(sched, *load))


def removal(sched: str) -> Comparison:
    def instructions(flavour: str) -> int:
        script = _started(flavour, sched, len(SHAPE.nodes), 10_000_000)
        script.run(200)
        script.do("pool_remove", 0, 100)
        (costs,), _ = count(script, "--collect-atstart=no", "--toggle-collect=cpupool_do_sysctl")
        return costs.total()

    name = f"{sched}, instructions to remove a CPU"
    return Comparison(name, instructions("stock"), instructions("patched"), 2)


def _idle_timers(flavour: str, sched: str, guests: int) -> float:
    """Timers a second, once guests that started one by one have all gone to sleep."""
    script = Script(flavour, SHAPES["crossed"], sched)
    for guest in range(1, guests + 1):
        script.create(guest, [guest % 4], burst_us=5000, sleep_us=10**9)
        if flavour != "stock":
            script.do("history", guest)
        script.run(7)
    script.run(5000)
    script.measure(5000)
    return script.play()[0].timers / 5


def idle_wakes(sched: str, guests: int) -> float:
    """How many more a second than on stock Xen."""
    return _idle_timers("patched", sched, guests) - _idle_timers("stock", sched, guests)


def costs(sched: str) -> list[Comparison]:
    return [
        Comparison(f"{sched}, instructions at a time", MOST_AT_A_TIME, longest_slice(sched), 1),
        removal(sched),
        Comparison(f"{sched}, wakes a second of an idle host", 2, idle_wakes(sched, GUESTS), 1),
    ]
