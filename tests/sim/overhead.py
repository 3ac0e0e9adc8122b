"""What the policy costs, in the simulator: instructions, locks and cache lines a decision."""

import math
import re
import tempfile
from collections import Counter
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from scripts.common import run
from tests.common.cases import Case, on, spread
from tests.common.shapes import Shape, grouped
from tests.sim.program import program
from tests.sim.script import Report, Script
from tests.sim.simulated import Host, prepare

LIGHT = {"burst_ms": 1, "sleep_ms": 9}
LOADS = ("busy", "light", "overload", "uneven")
SIZES = ((16, False), (64, False), (256, False), (64, True))  # pCPUs, and whether with caches


@dataclass(frozen=True)
class Comparison:
    name: str
    stock: float
    ours: float
    limit: float  # the target for the ratio

    @property
    def ratio(self) -> float:
        if not self.stock:
            return math.inf if self.ours else 1
        return self.ours / self.stock


def scaled_case(cpus: int, load: str, with_caches: bool = False) -> Case:
    """Up to 8 nodes, or 2 with caches. Overload is 4 vCPUs a pCPU, of which a quarter sleep."""
    nodes = 2 if with_caches else min(cpus // 8, 8)
    shape = Shape((cpus // nodes,) * nodes, (0,) * nodes, grouped(nodes, 2, 16, 32))
    if with_caches:
        shape = shape.with_caches(*[8] * (cpus // nodes // 8))
    guests = {
        "busy": spread(cpus * 5 // 16 // nodes * nodes + nodes, nodes, vcpus=4),
        "light": spread(cpus // 2, nodes, vcpus=4, burst_ms=2, sleep_ms=6),
        "overload": spread(cpus * 3 // 4, nodes, vcpus=4)
        + spread(cpus // 4, nodes, vcpus=4, **LIGHT),
        "uneven": on(0, cpus // nodes // 2, vcpus=4) + spread(cpus // 4, nodes, vcpus=4),
    }[load]
    return Case(f"{load}, {cpus} pCPUs" + ", caches" * with_caches, "even", shape, guests)


@cache
def _xens_functions(flavour: str) -> frozenset[str]:
    symbols = run("nm", "--defined-only", *program(flavour).parent.glob("xen-*.o"))
    return frozenset(re.findall(r"^\w+ [tT] (\w+)\S*$", symbols, re.M))


def count(script: Script, *options: str) -> tuple[list[Counter[str]], list[Report]]:
    """Play under callgrind. Returns the instructions of each of Xen's functions, in each dump."""
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "callgrind")
        reports = script.play(
            "valgrind", "--tool=callgrind", f"--callgrind-out-file={out}", "--compress-strings=no",
            "--compress-pos=no", "--separate-recs=1", "--combine-dumps=yes", *options,
        )  # fmt: skip
        dumps = out.read_text().split("\npart: ")[1:]

    counts: list[Counter[str]] = [Counter() for _ in dumps]
    for dump, costs in zip(dumps, counts, strict=True):
        for block in dump.split("\nfn=")[1:]:
            name, _, lines = block.partition("\n")
            if name.partition(".")[0] in _xens_functions(script.flavour):
                # The line after a call has the callee's cost, which is counted there.
                own = re.sub(r"^calls=.*\n.*", "", lines, flags=re.M)
                costs[name] += sum(map(int, re.findall(r"^\d+ (\d+)$", own, re.M)))
    return counts, reports


def profile(case: Case, sched: str, mode: str, flavour: str) -> dict[str, float]:
    """Instructions for each of Xen's functions, divided by the calls of the scheduler."""
    script = prepare(case, sched, mode, "fresh", Host(), flavour, settle_ms=1000)
    script.do("count")
    script.measure(max(300, 32_000 // sum(case.shape.cpus)))
    (costs,), (report,) = count(
        script,
        "--zero-before=sim_start_counting",
        "--toggle-collect=report_print",
        "--collect-atstart=yes",
    )
    return {name: cost / report.decisions for name, cost in costs.items()}


def instructions(case: Case, sched: str, homes: bool) -> Comparison:
    stock, ours = (
        sum(profile(case, sched, mode if homes else "none", flavour).values())
        for mode, flavour in (("stock", "stock"), ("ours", "patched"))
    )
    kind, limit = ("homes", 1.1) if homes else ("no home", 1.02)
    return Comparison(f"{sched}, {kind}, {case.name}", stock, ours, limit)


def sharing(case: Case, sched: str) -> list[Comparison]:
    """Locks and written cache lines that pass between nodes, in a thousand decisions."""

    def counts(mode: str) -> tuple[float, float]:
        script = prepare(case, sched, mode, "fresh", Host(), settle_ms=1000)
        script.measure(1000)
        (report,) = script.play(count_stores=True)
        thousands = report.decisions / 1000
        return report.remote_locks / thousands, report.remote_lines / thousands

    return [
        Comparison(f"{sched}, {what}, {case.name}", stock, ours, 1.25)
        for what, stock, ours in zip(
            ("locks", "lines"), counts("stock"), counts("ours"), strict=True
        )
    ]
