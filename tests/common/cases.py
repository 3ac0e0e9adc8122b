"""The loads that the benchmark runs, in the lab and in the simulator alike."""

from dataclasses import dataclass
from typing import Literal

from tests.common.shapes import SHAPES, Shape, grouped

# none: no placement, memory striped. pinned: hard affinity to the guest's node.
# stock: the soft and node affinity that stock placement sets. ours: the series.
MODES = ("none", "pinned", "stock", "ours")
SCHEDULERS = ("credit", "credit2")


@dataclass(frozen=True)
class Guest:
    node: int
    vcpus: int = 2
    weight: int = 256
    cap: int = 0  # percent of one pCPU
    burst_ms: int = 0
    sleep_ms: int = 0
    team: int = 0  # 1: after a burst, each vCPU blocks until all have done theirs
    busy_ms: int = 0  # with rest_ms, it works in phases
    rest_ms: int = 0
    turn_ms: int = 0  # by which its phases are late

    @property
    def sleeps(self) -> bool:
        return bool(self.sleep_ms or self.team or self.rest_ms)


@dataclass(frozen=True)
class Case:
    name: str
    kind: Literal["even", "uneven", "sleeping", "crowded-cores", "blocking", "in-step"]
    shape: Shape
    guests: tuple[Guest, ...]


def spread(count: int, nodes: int = 2, **settings: int) -> tuple[Guest, ...]:
    return tuple(Guest(index % nodes, **settings) for index in range(count))


def on(node: int, count: int, **settings: int) -> tuple[Guest, ...]:
    return (Guest(node, **settings),) * count


def in_turn(count: int, busy_ms: int, rest_ms: int) -> tuple[Guest, ...]:
    step = (busy_ms + rest_ms) // count
    return tuple(
        Guest(0, 4, busy_ms=busy_ms, rest_ms=rest_ms, turn_ms=turn * step) for turn in range(count)
    )


TWO = Shape((8, 8), (1024, 1280), grouped(2, 1, 0, 20))
SMT = TWO.with_cpus(4).with_smt()
CROSSED = SHAPES["crossed"].with_cpus(4)
SUB_NUMA = SHAPES["sub-numa"].with_cpus(4)
EIGHT = SHAPES["eight-node"]

CASES = (
    *(Case(f"even-{count}", "even", TWO, spread(count)) for count in (2, 4, 6, 8, 10, 16, 24)),
    Case("uneven-6+0", "uneven", TWO, on(0, 6)),
    Case("uneven-8+4", "uneven", TWO, on(0, 8) + on(1, 4)),
    Case("weights-mixed", "even", TWO, spread(6, weight=512) + spread(10)),
    Case("weights-by-node", "uneven", TWO, on(0, 6, weight=512) + on(1, 6)),
    Case("caps", "even", TWO, spread(4, cap=50) + spread(10)),
    Case("sleeping-light", "sleeping", TWO, spread(10, burst_ms=20, sleep_ms=30)),
    Case("sleeping-overload", "sleeping", TWO, spread(16, burst_ms=30, sleep_ms=10)),
    *(
        Case(f"blocking-{count}", "blocking", TWO, spread(count, burst_ms=12, sleep_ms=4))
        for count in (12, 32)
    ),
    Case("teams-6", "in-step", TWO, spread(6, vcpus=4, burst_ms=8, team=1)),
    Case("guests-in-turn", "in-step", TWO, on(0, 1, vcpus=4) + in_turn(4, 100, 400)),
    Case("smt-team", "in-step", SMT, on(0, 1, vcpus=6, burst_ms=8, team=1)),
    Case("smt-even-4", "even", SMT, spread(4)),
    Case("smt-even-8", "even", SMT, spread(8)),
    Case("smt-4+0", "crowded-cores", SMT, on(0, 4)),
    Case("crossed-12", "even", CROSSED, spread(12, 4)),
    Case("crossed-uneven", "uneven", CROSSED, on(0, 4) + on(1, 1)),
    Case("sub-numa-12", "even", SUB_NUMA, spread(12, 4)),
    Case("eight-16", "even", EIGHT, spread(16, 8)),
    Case("eight-blocking", "blocking", EIGHT, spread(16, 8, burst_ms=12, sleep_ms=4)),
    Case("eight-uneven", "uneven", EIGHT, on(0, 3) + spread(8, 8)),
)
