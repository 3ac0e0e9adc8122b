"""Guests that can be packed into the last-level caches, on real Xen."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

from tests.common.cases import Case, Guest
from tests.common.shapes import SHAPES, Shape
from tests.lab.host import boot
from tests.lab.measured import Bench
from tests.lab.qemu import Machine

ONE, TWO = SHAPES["epyc"], SHAPES["epyc-two-socket"]
# A host, and the vCPUs of each node's guests.
HOSTS: dict[str, tuple[Shape, Sequence[Sequence[int]]]] = {
    "4 caches of 2 cores": (ONE, [(2, 2, 2)]),
    "4 caches of 4 cores": (ONE.with_caches(4, 4, 4, 4), [(6, 4, 3, 2, 1)]),
    "2 nodes, each 2 caches of 4 cores": (TWO.with_caches(4, 4), [(4, 2, 2), (3, 3)]),
    "SMT, 4 caches of 2 cores": (ONE.with_smt(), [(4, 2, 2)]),
    "SMT, 2 nodes, each 2 caches of 2 cores": (TWO.with_smt(), [(2, 2), (2,)]),
}
LOADS = {"busy": (0, 0), "in bursts": (12, 4)}
LEAST = 0.9


@dataclass(frozen=True)
class Packing:
    """The least share that any guest had of its work in the fewest caches that hold it."""

    sched: str
    host: str
    load: str
    flavour: str
    share: float | None  # none if the run was rejected


def _least_share(bench: Bench, case: Case) -> float | None:
    """In the second that starts 1 s after a guest that crowded node 0 has been paused."""
    mode = "stock" if bench.host.machine.xen == "stock" else "ours"
    work = bench.run(case, mode, "scrambled", seconds=1, settle=1)
    if not work:
        return None
    return min(
        work.of(number).in_main_caches(case.shape, -(-guest.vcpus // case.shape.caches[0]))
        for number, guest in enumerate(case.guests)
    )


def measure(scheds: Sequence[str]) -> Iterator[Packing]:
    for sched, name, flavour in product(scheds, HOSTS, ("stock", "patched")):
        shape, sizes = HOSTS[name]
        with boot(Machine(shape, sched, flavour, flavour)) as host:
            bench = Bench(host)
            for load, (burst, sleep) in LOADS.items():
                guests = tuple(
                    Guest(node, vcpus, burst_ms=burst, sleep_ms=sleep)
                    for node, its in enumerate(sizes)
                    for vcpus in its
                )
                share = _least_share(bench, Case(load, "even", shape, guests))
                yield Packing(sched, name, load, flavour, share)


def misses(packings: Sequence[Packing]) -> Iterator[str]:
    for p in packings:
        if p.share is None:
            yield f"{p.sched}, {p.host}, {p.load}: a run was rejected: QEMU starved"
        elif p.flavour != "stock" and p.share < LEAST:
            yield f"{p.sched}, {p.host}, {p.load}: {p.share:.1%}, under {LEAST:.0%}"
