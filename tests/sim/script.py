"""Scripts for the simulator, and what it reports."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path

from scripts.common import run
from tests.common.shapes import Shape
from tests.sim.program import program

SCHEDULER_IDS = {"credit": 5, "credit2": 6}
ALL_NODES = 2**64 - 1
TEAMS = ("", "blocks", "spins")


@dataclass(frozen=True)
class Model:
    """What speed depends on. These are assumptions: see docs/simulator.md."""

    distance: float = 0.03  # work takes 1 + this * (distance - 10)
    smt: float = 1.25  # the work of two busy threads of a core
    move_us: int = 300  # work lost at a move between nodes
    lock_ns: int = 500  # how long a lock is held at least
    socket: float = 0  # if not 0, work takes this long on another socket, and 1.1 within one
    # These three apply only to a shape with caches.
    cache_move_us: int = 300  # work lost at a move between the caches of a node
    split: float = 1.1  # how long work takes if the guest's other busy vCPUs are in other caches
    crowd: float = 1.05  # how long it takes if all other threads of the cache are busy

    def slowdown(self, distance: int) -> float:
        if self.socket and distance > 10:
            return self.socket if distance >= 20 else 1.1
        return 1 + self.distance * (distance - 10)


MODEL = Model()


@dataclass(frozen=True)
class Phases:
    """A guest works for about `busy_ms`, and then rests for about `rest_ms`."""

    busy_ms: int
    rest_ms: int
    turn_ms: int | None = None  # the lengths are exact, and a cycle starts at this time


@dataclass(frozen=True)
class Vcpu:
    """Times are nanoseconds since the last report. Xen's own counters run from creation."""

    guest: int
    vcpu: int
    time: list[int]  # on each node
    cache_time: list[int]
    cache_moves: int  # within a node
    work: int  # the time that it would have taken at home, on a core of its own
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
    latency_p99: int  # of the guests' wakes
    dom0_latency_p99: int
    remote_locks: int  # taken after a pCPU of another node took them
    remote_lines: int  # likewise, written; only counted with `count_stores`
    timers: int  # that have woken a pCPU, the guests' own among them
    busy_timers: int  # that have interrupted a vCPU
    traced: dict[str, int]
    vcpus: list[Vcpu]

    def of(self, *guests: int) -> list[Vcpu]:
        return [vcpu for vcpu in self.vcpus if vcpu.guest in guests]

    def ran_on(self, guest: int, *nodes: int) -> float:
        vcpus = self.of(guest)
        return sum(v.time[n] for v in vcpus for n in nodes) / sum(sum(v.time) for v in vcpus)

    def in_main_caches(self, guest: int, count: int = 1) -> float:
        """The share of the guest's time in the caches where it had most."""
        times = sorted(map(sum, zip(*(v.cache_time for v in self.of(guest)), strict=True)))
        return sum(times[-count:]) / sum(times)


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
        threads: int = 0,
        seed: int = 1,
        model: Model = MODEL,
    ) -> None:
        threads = threads or shape.threads
        self.flavour = flavour
        self.shape = shape
        self.lines = [f"option {option}" for option in (f"sched={sched}", *options)]
        self.do("seed", seed)
        of_caches = model.cache_move_us, model.split - 1, model.crowd - 1
        costs = (round(1000 * cost) * bool(shape.caches) for cost in of_caches)
        self.do("model", round(model.smt * 1000), model.move_us * 1000, model.lock_ns, *costs)
        caches = shape.cache_of_cpu
        for cpu, node in enumerate(shape.node_of_cpu):
            self.do("cpu", node, node // shape.nodes_a_socket, cpu // threads, caches[cpu])
        for a in shape.nodes:
            for b, distance in enumerate(shape.distances[a]):
                self.do("distance", a, b, distance, round(1000 * model.slowdown(distance)))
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
        io_us: int = 0,
        paused: bool = False,
        team: str = "",
        phases: Phases | None = None,
    ) -> None:
        """`home` and `pinned` are nodes. With neither, the guest's memory is on all of them.

        Guest 0 is dom0. It works for `io_us` before and after each sleep of another guest.
        The vCPUs of a team each work for `burst_us`, and then it "blocks" or "spins" for the last.
        """
        self.do("create", guest, vcpus, 0)
        if home:
            self.set_home(guest, home)
        if pinned:
            self.do("hard", guest, *self.cpus_of(pinned))
        memory = mask(home or pinned or self.shape.nodes)
        busy, rest, turn = astuple(phases or Phases(0, 0))
        times = busy * 1000, rest * 1000, 0 if turn is None else turn * 1000 + 1
        self.do("start", guest, memory, burst_us, sleep_us, io_us, TEAMS.index(team), *times)
        if not paused:
            self.do("unpause", guest)

    def run(self, milliseconds: int, watch_waits: bool = False) -> None:
        self.do("run", milliseconds, int(watch_waits))

    def measure(self, milliseconds: int, watch_waits: bool = False) -> None:
        """Run, and add a report on just this time to what `play` returns."""
        self.do("report")
        self.run(milliseconds, watch_waits)
        self.do("report")

    def play(self, *wrapper: str | Path, count_stores: bool = False) -> list[Report]:
        text = "".join(f"{line}\n" for line in self.lines)
        env = {"ASAN_OPTIONS": "detect_stack_use_after_return=0"}
        # A livelock in Xen must fail, not hang.
        out = run(
            "timeout",
            "--verbose",
            "300" if wrapper else "30",
            *wrapper,
            program(self.flavour, count_stores, large=sum(self.shape.cpus) > 256),
            stdin=text,
            env=env,
        )
        reports = [json.loads(line) for line in out.splitlines()[1::2]]
        return [Report(**{**r, "vcpus": [Vcpu(**v) for v in r["vcpus"]]}) for r in reports]
