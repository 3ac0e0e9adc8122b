"""A host with busy, bursty and I/O-bound guests in the simulator, and what comes of it."""

from collections.abc import Sequence
from dataclasses import dataclass

from tests.bench.figures import fair_shares
from tests.lab.shapes import Shape
from tests.sim.script import MODEL, Model, Script

SETTLE_MS = 2000


@dataclass(frozen=True)
class Guest:
    home: tuple[int, ...]
    vcpus: int
    weight: int = 256
    burst_us: int = 0
    sleep_us: int = 0  # 0: CPU-bound
    io_us: int = 0

    @property
    def demand(self) -> float:
        duty = self.burst_us / (self.burst_us + self.sleep_us) if self.sleep_us else 1
        return self.vcpus * duty


Load = tuple[Shape, Sequence[Guest]]


@dataclass(frozen=True)
class Outcome:
    work: float  # in cores at home
    moves: float  # of the guests between nodes, a second
    dom0_moves: float
    latency: float  # the 99th percentile, in µs
    dom0_latency: float
    unfairness: float  # for a CPU-bound load


def busy_shares(load: Load) -> list[float] | None:
    """Each guest's fair number of threads, if all are CPU-bound."""
    shape, guests = load
    if any(guest.sleep_us for guest in guests):
        return None
    weights = [guest.weight * guest.vcpus for guest in guests]
    return fair_shares(sum(shape.cpus), weights, [guest.vcpus for guest in guests])


def start(load: Load, setting: str, mode: str, seed: int, model: Model = MODEL) -> Script:
    """The guests start one after the other, beside a dom0 that serves their I/O.

    `setting` is a scheduler, and any boot options.
    """
    sched, *options = setting.split()
    shape, guests = load
    flavour = "patched" if mode == "ours" else "stock"
    script = Script(flavour, shape, sched, options, seed=seed, model=model)
    script.create(0, vcpus=4)
    for number, guest in enumerate(guests, 1):
        home = () if mode == "none" else guest.home
        script.create(number, home, guest.vcpus, (), guest.burst_us, guest.sleep_us, guest.io_us)
        script.do("weight", number, guest.weight, 0)
        script.run(300 // len(guests))
    script.run(SETTLE_MS)
    return script


def outcome(load: Load, script: Script, milliseconds: int) -> Outcome:
    _, guests = load
    script.measure(milliseconds)
    (report,) = script.play()

    numbers = range(1, len(guests) + 1)
    unfairness = 0.0
    if shares := busy_shares(load):
        times = [sum(sum(vcpu.time) for vcpu in report.of(number)) for number in numbers]
        scale = sum(times) / sum(shares)
        unfairness = max(abs(t / (s * scale) - 1) for t, s in zip(times, shares, strict=True))
    seconds = milliseconds / 1000
    return Outcome(
        work=sum(vcpu.work for vcpu in report.of(*numbers)) / 1e9 / seconds,
        moves=sum(vcpu.moves for vcpu in report.of(*numbers)) / seconds,
        dom0_moves=sum(vcpu.moves for vcpu in report.of(0)) / seconds,
        latency=report.latency_p99 / 1000,
        dom0_latency=report.dom0_latency_p99 / 1000,
        unfairness=unfairness,
    )
