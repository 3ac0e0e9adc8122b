"""A host and its guests in the simulator, and what comes of it."""

from collections.abc import Sequence
from dataclasses import dataclass

from tests.common.figures import fair_shares
from tests.common.shapes import Shape
from tests.sim.script import MODEL, Model, Phases, Script

SETTLE_MS = 2000


@dataclass(frozen=True)
class Guest:
    home: tuple[int, ...]  # empty: its memory is on every node
    vcpus: int
    weight: int = 256
    burst_us: int = 0
    sleep_us: int = 0
    io_us: int = 0
    team: str = ""
    phases: Phases | None = None
    cap: int = 0  # percent of one pCPU

    @property
    def is_cpu_bound(self) -> bool:
        return not (self.sleep_us or self.team or self.phases or self.cap)

    @property
    def demand(self) -> float:
        duty = self.burst_us / (self.burst_us + self.sleep_us) if self.sleep_us else 1
        if self.phases:
            duty *= self.phases.busy_ms / (self.phases.busy_ms + self.phases.rest_ms)
        return min(self.vcpus * duty, self.cap / 100 or self.vcpus)


@dataclass(frozen=True)
class Load:
    shape: Shape
    guests: Sequence[Guest]
    dom0_threads: int = 0  # dom0 is pinned to so many, and the guests to the others


@dataclass(frozen=True)
class Outcome:
    work: float  # in cores at home
    work_of: list[float]  # each guest
    local: float  # the share of the guests' time that they ran at home
    moves: float  # of the guests between nodes, a second
    dom0_moves: float
    latency: float  # the 99th percentile, in µs
    dom0_latency: float
    unfairness: float  # for a CPU-bound load


def far_over(latency: float) -> float:
    """No load's wake latency may exceed this, if stock's is as given."""
    return max(1.5 * latency, latency + 200)


def busy_shares(load: Load) -> list[float] | None:
    """Each guest's fair number of threads, if all are CPU-bound and may use every thread."""
    if load.dom0_threads or not all(guest.is_cpu_bound for guest in load.guests):
        return None
    weights = [guest.weight * guest.vcpus for guest in load.guests]
    return fair_shares(sum(load.shape.cpus), weights, [guest.vcpus for guest in load.guests])


def start(load: Load, setting: str, mode: str, seed: int, model: Model = MODEL) -> Script:
    """The guests start one after the other, beside a dom0 that serves their I/O.

    `setting` is a scheduler, and any boot options. The mode "control" is stock again: its guests
    do the same, and the hardware's delays differ.
    """
    sched, *options = setting.split()
    flavour = "patched" if mode == "ours" else "stock"
    script = Script(flavour, load.shape, sched, options, seed=seed, model=model)
    if mode == "control":
        script.do("jitter", seed + 2**32)
    script.create(0, vcpus=4)
    if load.dom0_threads:
        script.do("hard", 0, *range(load.dom0_threads))
    for number, g in enumerate(load.guests, 1):
        home = () if mode == "none" else g.home
        script.create(
            number, home, g.vcpus, (), g.burst_us, g.sleep_us, g.io_us, True, g.team, g.phases
        )
        if load.dom0_threads:
            script.do("hard", number, *range(load.dom0_threads, sum(load.shape.cpus)))
        script.do("weight", number, g.weight, g.cap)
        script.do("unpause", number)
        script.run(300 // len(load.guests))
    script.run(SETTLE_MS)
    return script


def outcome(load: Load, script: Script, milliseconds: int) -> Outcome:
    script.measure(milliseconds)
    (report,) = script.play()

    numbers = range(1, len(load.guests) + 1)
    unfairness = 0.0
    if shares := busy_shares(load):
        times = [sum(sum(vcpu.time) for vcpu in report.of(number)) for number in numbers]
        scale = sum(times) / sum(shares)
        unfairness = max(abs(t / (s * scale) - 1) for t, s in zip(times, shares, strict=True))
    seconds = milliseconds / 1000
    work_of = [0.0] * (1 + len(numbers))
    at_home = anywhere = 0
    for vcpu in report.of(*numbers):
        work_of[vcpu.guest] += vcpu.work / 1e9 / seconds
        at_home += sum(vcpu.time[node] for node in load.guests[vcpu.guest - 1].home)
        anywhere += sum(vcpu.time)
    return Outcome(
        work=sum(work_of),
        work_of=work_of[1:],
        local=at_home / anywhere,
        moves=sum(vcpu.moves for vcpu in report.of(*numbers)) / seconds,
        dom0_moves=sum(vcpu.moves for vcpu in report.of(0)) / seconds,
        latency=report.latency_p99 / 1000,
        dom0_latency=report.dom0_latency_p99 / 1000,
        unfairness=unfairness,
    )
