"""Scripts for the simulator, and what it reports."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from scripts.common import run
from tests.lab.shapes import Shape
from tests.sim.program import program

SCHEDULER_IDS = {"credit": 5, "credit2": 6}
ALL_NODES = 2**64 - 1


@dataclass(frozen=True)
class Vcpu:
    """Times are nanoseconds since the last report. Xen's own counters run from creation."""

    guest: int
    vcpu: int
    time: list[int]  # on each node
    wakes: int
    moves: int
    longest_wait: int
    longest_wait_by_idler: int
    counters: list[int]  # run time, time away, moves


@dataclass(frozen=True)
class Report:
    now: int
    decisions: int
    hash: int  # of every context switch so far, with its time and pCPU
    allocations: int
    latency_p99: int
    traced: dict[str, int]
    vcpus: list[Vcpu]

    def of(self, *guests: int) -> list[Vcpu]:
        return [vcpu for vcpu in self.vcpus if vcpu.guest in guests]

    def ran_on(self, guest: int, *nodes: int) -> float:
        vcpus = self.of(guest)
        return sum(v.time[n] for v in vcpus for n in nodes) / sum(sum(v.time) for v in vcpus)


def mask(nodes: Iterable[int]) -> int:
    return sum(1 << node for node in set(nodes))


class Script:
    """A host, and then steps on it. A vCPU's home is its soft affinity on stock Xen."""

    def __init__(
        self,
        flavour: str,
        shape: Shape,
        sched: str,
        options: Sequence[str] = (),
        threads: int = 1,
        seed: int = 1,
    ) -> None:
        self.flavour = flavour
        self.shape = shape
        self.lines = [f"option {option}" for option in (f"sched={sched}", *options)]
        self.do("seed", seed, 20)  # 2% of trylocks fail
        for cpu, node in enumerate(shape.node_of_cpu):
            self.do("cpu", node, node // shape.nodes_a_socket, cpu // threads)
        for a in shape.nodes:
            for b in shape.nodes:
                self.do("distance", a, b, shape.distances[a][b])
        self.do("boot")
        self.run(1)

    def do(self, command: str, *arguments: int) -> None:
        self.lines.append(" ".join(map(str, (command, *arguments))))

    def cpus_of(self, nodes: Iterable[int]) -> list[int]:
        return [cpu for node in nodes for cpu in self.shape.cpus_of(node)]

    def set_home(self, guest: int, nodes: Sequence[int]) -> None:
        if self.flavour == "stock":
            self.do("soft", guest, *self.cpus_of(nodes or self.shape.nodes))
        self.do("nodes", guest, mask(nodes) or ALL_NODES)

    def create(
        self,
        guest: int,
        home: Sequence[int] = (),
        vcpus: int = 2,
        pinned: Sequence[int] = (),
        burst_us: int = 0,
        sleep_us: int = 0,
        paused: bool = False,
    ) -> None:
        """`home` and `pinned` are nodes. With neither, the guest's memory is on all of them."""
        self.do("create", guest, vcpus, 0)
        if home:
            self.set_home(guest, home)
        if pinned:
            self.do("hard", guest, *self.cpus_of(pinned))
        self.do("start", guest, burst_us, sleep_us, mask(home or pinned or self.shape.nodes))
        if not paused:
            self.do("unpause", guest)

    def run(self, milliseconds: int, watch_waits: bool = False) -> None:
        self.do("run", milliseconds, int(watch_waits))

    def measure(self, milliseconds: int, watch_waits: bool = False) -> None:
        """Run, and add a report on just this time to what `play` returns."""
        self.do("report")
        self.run(milliseconds, watch_waits)
        self.do("report")

    def play(self, *wrapper: str | Path) -> list[Report]:
        text = "".join(f"{line}\n" for line in self.lines)
        env = {"ASAN_OPTIONS": "detect_stack_use_after_return=0"}
        # A livelock in Xen must fail, not hang.
        out = run(
            "timeout",
            "--verbose",
            "300" if wrapper else "30",
            *wrapper,
            program(self.flavour),
            stdin=text,
            env=env,
        )
        reports = [json.loads(line) for line in out.splitlines()[1::2]]
        return [Report(**{**r, "vcpus": [Vcpu(**v) for v in r["vcpus"]]}) for r in reports]
