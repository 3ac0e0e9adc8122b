"""The planner on a host of 768 threads with 4,000 vCPUs, and on one that is idle."""

from collections import Counter

from tests.common.shapes import SHAPES, Shape
from tests.sim.overhead import Comparison, count
from tests.sim.script import Script

HOSTS = {
    "8 nodes": SHAPES["eight-node"].with_cpus(48).with_smt(),
    "24 caches": SHAPES["epyc-two-socket"].with_caches(*[16] * 12).with_smt(),
}
GUESTS = 1000
MOST_AT_A_TIME = 300_000


def _started(shape: Shape, flavour: str, sched: str, nodes: int, sleep_us: int) -> Script:
    """All guests start at once, with their homes on the first few nodes."""
    script = Script(flavour, shape, sched)
    for guest in range(1, GUESTS + 1):
        script.create(guest, [guest % nodes], 4, burst_us=20_000, sleep_us=sleep_us, paused=True)
    for guest in range(1, GUESTS + 1):
        script.do("unpause", guest)
    return script


def slices(shape: Shape, sched: str, nodes: int, sleep_us: int) -> list[Counter[str]]:
    script = _started(shape, "patched", sched, nodes, sleep_us)
    script.run(400)
    options = "--collect-atstart=no", "--toggle-collect=plan_tick", "--dump-after=plan_tick"
    return count(script, *options)[0]


def longest_slice(shape: Shape, sched: str) -> int:
    """Instructions, with busy guests that belong on a few of the nodes, or sleepy ones on all."""
    loads = (max(1, len(shape.nodes) // 4), 0), (len(shape.nodes), 100_000)
    return max(each.total() for load in loads for each in slices(shape, sched, *load))


def removal(name: str, shape: Shape, sched: str) -> Comparison:
    def instructions(flavour: str) -> int:
        script = _started(shape, flavour, sched, len(shape.nodes), 10_000_000)
        # All are asleep by then. A running vCPU would make Xen try again.
        script.run(600)
        script.do("pool_remove", 0, 100)
        (costs,), _ = count(script, "--collect-atstart=no", "--toggle-collect=cpupool_do_sysctl")
        return costs.total()

    return Comparison(name, instructions("stock"), instructions("patched"), 2)


def _idle_timers(shape: Shape, flavour: str, sched: str, guests: int) -> float:
    """Timers a second, once guests that started one by one have all gone to sleep."""
    script = Script(flavour, shape, sched)
    # Credit's tick stops only on a pCPU that has run a guest.
    script.create(guests + 1, vcpus=sum(shape.cpus))
    script.run(100)
    script.do("pause", guests + 1)
    for guest in range(1, guests + 1):
        script.create(guest, [guest % len(shape.nodes)], burst_us=5000, sleep_us=10**9)
        if flavour != "stock":
            script.do("history", guest)
        script.run(7)
    script.run(5000)
    script.measure(5000)
    return script.play()[0].timers / 5


def idle_wakes(shape: Shape, sched: str, guests: int) -> float:
    """How many more a second than on stock Xen."""
    ours, stock = (_idle_timers(shape, each, sched, guests) for each in ("patched", "stock"))
    return ours - stock


def costs(host: str, sched: str) -> list[Comparison]:
    shape, where = HOSTS[host], f"{sched}, {host}"
    small = SHAPES["epyc" if shape.caches else "crossed"]
    longest, wakes = longest_slice(shape, sched), idle_wakes(small, sched, GUESTS)
    return [
        Comparison(f"{where}, instructions at a time", MOST_AT_A_TIME, longest, 1),
        removal(f"{where}, instructions to remove a CPU", shape, sched),
        Comparison(f"{where}, wakes a second of an idle host", 2, wakes, 1),
    ]
