"""What the policy costs, in the simulator: wake latency, and instructions a decision."""

import re
import statistics
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from scripts.common import run
from tests.bench.cases import TWO, Case, on, spread
from tests.bench.simulated import Host, prepare
from tests.lab.shapes import Shape, grouped
from tests.sim.program import program

LIGHT = {"burst_ms": 1, "sleep_ms": 9}
LOADS = ("busy", "light", "overload", "uneven")
LATENCY_CASES = (
    Case("light", "sleeping", TWO, spread(16, **LIGHT)),
    Case("half-load", "sleeping", TWO, spread(16, burst_ms=2, sleep_ms=6)),
    Case("light-beside-busy", "sleeping", TWO, spread(4, **LIGHT) + spread(10)),
    Case("light-in-full-home", "sleeping", TWO, on(0, 2, **LIGHT) + on(0, 5)),
    Case("overload", "sleeping", TWO, spread(16, burst_ms=30, sleep_ms=10)),
)


@dataclass(frozen=True)
class Comparison:
    name: str
    stock: float
    ours: float
    limit: float  # the target for the ratio

    @property
    def ratio(self) -> float:
        return self.ours / self.stock


def wake_latency(case: Case, sched: str, option: str) -> Comparison:
    """The 99th percentile in microseconds: the median of five seeds, 20 simulated seconds each."""

    def p99(mode: str, seed: int) -> float:
        script = prepare(case, sched, mode, "fresh", Host(seed=seed, options=option.split()))
        script.measure(20_000)
        return script.play()[0].latency_p99 / 1000

    stock, ours = (
        statistics.median(p99(mode, seed) for seed in range(1, 6)) for mode in ("stock", "ours")
    )
    return Comparison(f"{sched} {option}".strip() + f", {case.name}", stock, ours, 1.1)


def scaled_case(cpus: int, load: str) -> Case:
    """Up to 8 nodes. Overload is 4 vCPUs a pCPU, of which a quarter sleep."""
    nodes = min(cpus // 8, 8)
    shape = Shape((cpus // nodes,) * nodes, (0,) * nodes, grouped(nodes, 2, 16, 32))
    guests = {
        "busy": spread(cpus * 5 // 16 // nodes * nodes + nodes, nodes, vcpus=4),
        "light": spread(cpus // 2, nodes, vcpus=4, burst_ms=2, sleep_ms=6),
        "overload": spread(cpus * 3 // 4, nodes, vcpus=4)
        + spread(cpus // 4, nodes, vcpus=4, **LIGHT),
        "uneven": on(0, cpus // nodes // 2, vcpus=4) + spread(cpus // 4, nodes, vcpus=4),
    }[load]
    return Case(f"{load}, {cpus} pCPUs", "even", shape, guests)


@cache
def _xens_functions(flavour: str) -> frozenset[str]:
    symbols = run("nm", "--defined-only", *program(flavour).parent.glob("xen-*.o"))
    return frozenset(re.findall(r"^\w+ [tT] (\S+)$", symbols, re.M))


def profile(case: Case, sched: str, mode: str, flavour: str) -> dict[str, float]:
    """Instructions for each of Xen's functions, divided by the calls of the scheduler."""
    script = prepare(case, sched, mode, "fresh", Host(), flavour, settle_ms=1000)
    script.do("count")
    script.measure(max(300, 32_000 // sum(case.shape.cpus)))
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "callgrind")
        (report,) = script.play(
            "valgrind", "--tool=callgrind", f"--callgrind-out-file={out}", "--compress-strings=no",
            "--compress-pos=no", "--zero-before=sim_start_counting", "--separate-recs=1",
            "--toggle-collect=guests_report", "--collect-atstart=yes",
        )  # fmt: skip
        text = out.read_text()

    costs: dict[str, float] = {}
    for block in text.split("\nfn=")[1:]:
        name, _, lines = block.partition("\n")
        if name in _xens_functions(flavour):
            # The line after a call has the callee's cost, which is counted there.
            own = re.findall(r"^\d+ (\d+)$", re.sub(r"^calls=.*\n.*", "", lines, flags=re.M), re.M)
            costs[name] = costs.get(name, 0) + sum(map(int, own)) / report.decisions
    return costs


def instructions(case: Case, sched: str, homes: bool) -> Comparison:
    stock, ours = (
        sum(profile(case, sched, mode if homes else "none", flavour).values())
        for mode, flavour in (("stock", "stock"), ("ours", "patched"))
    )
    kind, limit = ("homes", 1.15) if homes else ("no home", 1.02)
    return Comparison(f"{sched}, {kind}, {case.name}", stock, ours, limit)
