"""A benchmark case in the simulator."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import TypedDict

from tests.common.cases import Case
from tests.common.figures import Figures, figures, unit_cost
from tests.common.results import Result
from tests.sim.script import TEAMS, Phases, Report, Script

HOG = 1090


class Host(TypedDict, total=False):
    options: Sequence[str]
    seed: int


def prepare(
    case: Case,
    sched: str,
    mode: str,
    start: str,
    host: Host,
    flavour: str = "",
    settle_ms: int = 3000,
) -> Script:
    """A script that starts the case's guests, numbered from 1, and lets them settle."""
    script = Script(
        flavour or ("patched" if mode == "ours" else "stock"), case.shape, sched, **host
    )
    for number, guest in enumerate(case.guests, 1):
        script.create(
            number,
            home=[guest.node] if mode in ("stock", "ours") else [],
            pinned=[guest.node] if mode == "pinned" else [],
            vcpus=guest.vcpus,
            burst_us=guest.burst_ms * 1000,
            sleep_us=guest.sleep_ms * 1000,
            paused=True,
            team=TEAMS[guest.team],
            phases=Phases(guest.busy_ms, guest.rest_ms, guest.turn_ms),
        )
        script.do("weight", number, guest.weight, guest.cap)

    order = list(range(1, len(case.guests) + 1))
    if start == "scrambled":
        random.Random(host.get("seed", 1)).shuffle(order)
        script.create(HOG, pinned=[0], vcpus=2 * case.shape.cpus[0])
    for number in order:
        script.do("unpause", number)
        script.run(1000 // len(order) if start == "scrambled" else 0)
    if start == "scrambled":
        script.run(1000)
        script.do("destroy", HOG)
    script.run(settle_ms)
    return script


def figures_of(case: Case, mode: str, report: Report, seconds: float) -> Figures:
    """A vCPU's work is divided among the nodes by its time and its speed on each."""
    rates: dict[tuple[int, int, int], float] = defaultdict(float)
    cpus = [0.0] * len(case.guests)
    for vcpu in report.vcpus:
        pages = case.shape.nodes if mode == "none" else [case.guests[vcpu.guest - 1].node]
        done = [
            time / sum(unit_cost(case.shape.distances[node][page]) for page in pages)
            for node, time in enumerate(vcpu.time)
        ]
        rate = vcpu.work / 1e9 / seconds / unit_cost(10)
        for node, page in product(case.shape.nodes, pages):
            rates[vcpu.guest - 1, node, page] += rate * done[node] / (sum(done) or 1) / len(pages)
        cpus[vcpu.guest - 1] += sum(vcpu.time) / 1e9 / seconds
    return figures(case, rates, cpus)


def simulate(
    case: Case,
    sched: str,
    mode: str,
    start: str = "fresh",
    host: Host | None = None,
    seconds: int = 8,
) -> tuple[Figures, Report]:
    script = prepare(case, sched, mode, start, host or {})
    script.measure(seconds * 1000)
    (report,) = script.play()
    return figures_of(case, mode, report, seconds), report


def result(case: Case, sched: str, option: str, mode: str, start: str) -> Result:
    """Thirty seconds: long enough for credit's shares to even out."""
    if "core" in option:
        case = replace(case, shape=replace(case.shape, threads=2))
    overall, _ = simulate(case, sched, mode, start, Host(options=option.split()), seconds=30)
    return Result(case.name, f"{sched} {option}".strip(), mode, start, [overall], overall)
