"""`make bench`: stock Xen against the series, on real Xen in the lab and in the simulator."""

import argparse
import json
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from fnmatch import fnmatch
from itertools import chain, product
from pathlib import Path

from scripts.common import BUILD, JOBS, Failure, command_line, say
from tests.bench import balancing, caches, moving, nested, report, scale, stored, wide
from tests.common import balance_policy, placement
from tests.common.cases import CASES, MODES, SCHEDULERS, Case
from tests.common.results import FORMAT, RUNS
from tests.lab import hardware
from tests.lab.measured import measure
from tests.lab.qemu import Machine
from tests.sim import bursty, large, overhead, random_hosts, servers, simulated
from tests.sim.program import program

PARTS = (
    "lab",
    "sim",
    "servers",
    "planner",
    "hosts",
    "caches",
    "cache-hosts",
    "placement",
    "balance",
    "move",
    "wide",
    "scale",
)
OPTIONS = {
    "credit": ("",),
    "credit2": ("", *(f"credit2_runqueue={each}" for each in ("cpu", "core", "node", "all"))),
}


def progress[T](what: str, items: Iterable[T], total: int) -> Iterator[T]:
    start = shown = time.monotonic()
    say(f"{what}: {total} runs")
    for done, item in enumerate(items, 1):
        if (now := time.monotonic()) - shown > 20:
            shown = now
            left = (now - start) / done * (total - done)
            say(f"{what}: {done} of {total}, about {left:.0f} s left")
        yield item


def in_parallel[T](
    what: str, function: Callable[..., T], jobs: Sequence[Iterable[object]]
) -> list[T]:
    with ThreadPoolExecutor(JOBS) as pool:
        return list(progress(what, pool.map(lambda job: function(*job), jobs), len(jobs)))


def flat[T](lists: Iterable[Iterable[T]]) -> list[T]:
    return list(chain.from_iterable(lists))


def write(folder: Path, part: str, missed: Sequence[str] | None, **data: object) -> None:
    text = stored.tables(data)
    if missed is not None:
        text += "### Targets missed\n\n" + ("".join(f"- {miss}\n" for miss in missed) or "None.\n")
    (folder / f"{part}.md").write_text(text)
    (folder / f"{part}.json").write_text(json.dumps({"format": FORMAT, **data}, default=asdict))
    print(text, flush=True)


def build_hosts(ours: str = "patched") -> None:
    """First of all, as a compiler would starve the lab."""
    for flavour in ("stock", ours):
        Machine(xen=flavour, tools=flavour).images()


def in_lab(
    cases: list[Case], scheds: Sequence[str], seconds: float, flavour: str, folder: Path
) -> None:
    build_hosts(flavour)
    runs = (result for sched in scheds for result in measure(cases, sched, RUNS, seconds, flavour))
    results = list(progress("Real Xen", runs, len(cases) * len(scheds) * len(RUNS)))
    write(folder, "lab", report.all_misses(results), results=results)
    report.plot(results, folder / "lab.png")


def under_kvm(scheds: Sequence[str], folder: Path) -> None:
    binding = hardware.bind(os.sched_getaffinity(0))
    say(f"Using CPUs {binding.cpus} of this machine's nodes {binding.nodes}")
    runs = (score for sched in scheds for score in nested.measure(binding, sched, seconds=20))
    total = len(scheds) * len(MODES) * len(nested.WORKLOADS) * len(nested.GUESTS)
    scores = list(progress("Linux guests", runs, total))
    write(folder, "kvm", None, host=hardware.describe(), binding=binding, scores=scores)
    say(f"To report these figures, post {folder / 'kvm.json'}: it has no personal data")


def in_simulator(cases: list[Case], scheds: Sequence[str], folder: Path) -> None:
    program("stock")
    program("patched")
    settings = [(sched, option) for sched in scheds for option in OPTIONS[sched]]
    jobs = [(case, *setting, *run) for setting in settings for case in cases for run in RUNS]
    wakes, scaled = [], []
    if len(cases) == len(CASES):
        wakes = [(name, " ".join(each).strip()) for each in settings for name in bursty.LOADS]
        scaled = [
            (overhead.scaled_case(cpus, load, with_caches), sched)
            for sched in scheds
            for load in overhead.LOADS
            for cpus, with_caches in overhead.SIZES
        ]
        for flavour in ("stock", "patched"):
            program(flavour, count_stores=True)

    results = in_parallel("Simulator", simulated.result, jobs)
    counts = [(*job, homes) for homes in (False, True) for job in scaled]
    costs = {
        "latency": flat(in_parallel("Wake latency", bursty.latencies, wakes)),
        "instructions": in_parallel("Instructions", overhead.instructions, counts),
        "moves": flat(in_parallel("Moves", bursty.moves, wakes)),
        "sharing": flat(in_parallel("Locks and lines", overhead.sharing, scaled)),
    }
    missed = report.all_misses(results) + [
        f"{what}, {c.name}: {c.ours:.0f} against stock's {c.stock:.0f}, over {c.limit} times"
        for what, comparisons in costs.items()
        for c in comparisons
        if c.ratio > c.limit
    ]
    write(folder, "sim", missed, results=results, **costs)


def with_servers(scheds: Sequence[str], folder: Path) -> None:
    program("stock")
    program("patched")
    jobs = [(name, sched) for name in servers.LOADS for sched in scheds]
    contests = in_parallel("Servers' loads", servers.contest, jobs)
    write(folder, "servers", flat(map(servers.misses, contests)), contests=contests)


def of_the_planner(scheds: Sequence[str], folder: Path) -> None:
    for flavour in ("stock", "patched"):
        program(flavour)
        program(flavour, large=True)
    costs = flat(in_parallel("The planner", large.costs, list(product(large.HOSTS, scheds))))
    missed = [f"{c.name}: {c.ours:.0f}" for c in costs if c.ratio > c.limit]
    write(folder, "planner", missed, planner=costs)


def on_random_hosts(
    part: str, family: random_hosts.Family, scheds: Sequence[str], seeds: range, folder: Path
) -> None:
    program("stock")
    program("patched")
    summaries = []
    for sched in scheds:
        jobs = [(family, seed, sched) for seed in seeds]
        trials = in_parallel(f"Random hosts, {sched}", random_hosts.trial, jobs)
        summaries.append(random_hosts.summary(family, trials))
    write(folder, part, flat(each.misses for each in summaries), summaries=summaries)


def in_caches(scheds: Sequence[str], folder: Path) -> None:
    build_hosts()
    total = 2 * len(scheds) * len(caches.HOSTS) * len(caches.LOADS)
    packings = list(progress("Caches", caches.measure(scheds), total))
    write(folder, "caches", list(caches.misses(packings)), packings=packings)


def time_placement(folder: Path) -> None:
    slowest = {nodes: placement.slowest_milliseconds(nodes) for nodes in (2, 8, 12, 16, 32, 64)}
    missed = [f"{nodes} nodes: {ms:.0f} ms, over 50" for nodes, ms in slowest.items() if ms > 50]
    write(folder, "placement", missed, milliseconds=slowest)


def with_balancer(scheds: Sequence[str], folder: Path) -> None:
    build_hosts()
    milliseconds = balance_policy.slowest_milliseconds()
    crowds = list(progress("A crowded node", map(balancing.crowded, scheds), len(scheds)))
    runs = progress("A hot node that moves", map(balancing.shifting, scheds), len(scheds))
    shifts = [shift for run in runs for shift in run]
    missed = [
        *balancing.misses(crowds, shifts),
        *["a pass took over 100 ms"] * (milliseconds > 100),
    ]
    write(folder, "balance", missed, crowded=crowds, shifting=shifts, pass_ms=milliseconds)
    report.plot_balancing(shifts, folder / "balance.png")


def with_moves(folder: Path) -> None:
    Machine().images()
    say("Moving memory")
    figures = moving.measure()
    write(folder, "move", list(moving.misses(figures)), moving=figures)


def with_wide_guests(scheds: Sequence[str], folder: Path) -> None:
    Machine().images()
    figures = list(wide.measure(scheds))
    write(folder, "wide", list(wide.misses(figures)), wide=figures)


def with_many_guests(folder: Path) -> None:
    build_hosts()
    timings = scale.measure()
    write(folder, "scale", list(scale.misses(timings)), scale=timings)


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
    parser.add_argument("--case", default="*", help="names or patterns with *, with commas between")
    parser.add_argument("--sched", choices=SCHEDULERS)
    parser.add_argument("--part", choices=PARTS)
    parser.add_argument("--first-seed", type=int, default=0, help="of the random hosts")
    parser.add_argument("--hosts", type=int, help="how many of them")
    parser.add_argument("--accel", choices=("tcg", "kvm"), default="tcg")
    parser.add_argument("--seconds", type=float, default=1.0, help="of each window in the lab")
    parser.add_argument(
        "--flavour", choices=("patched", "first"), default="patched", help="for lab"
    )
    parser.add_argument("--out", type=Path, default=BUILD / "bench")
    parser.add_argument("--show", type=Path, help="only print the tables of a stored JSON file")
    args = parser.parse_args()

    if args.show:
        print(stored.tables(stored.load(args.show)))
        return

    patterns = [pattern.strip() for pattern in args.case.split(",")]
    for pattern in patterns:
        if not any(fnmatch(case.name, pattern) for case in CASES):
            raise Failure(f"no case is {pattern!r}; there are {', '.join(c.name for c in CASES)}")
    if args.hosts is not None and args.hosts < 1:
        raise Failure(f"--hosts must be at least 1, not {args.hosts}")
    cases = [case for case in CASES if any(fnmatch(case.name, each) for each in patterns)]
    scheds = [args.sched] if args.sched else SCHEDULERS
    args.out.mkdir(parents=True, exist_ok=True)
    if args.accel == "kvm":
        under_kvm(scheds, args.out)
        return
    if args.part in (None, "lab"):
        in_lab(cases, scheds, args.seconds, args.flavour, args.out)
    if args.part in (None, "sim"):
        in_simulator(cases, scheds, args.out)
    everything = not args.part and args.case == "*"
    if everything or args.part == "servers":
        with_servers(scheds, args.out)
    if everything or args.part == "planner":
        of_the_planner(scheds, args.out)
    for part, family in ("hosts", random_hosts.NODES), ("cache-hosts", random_hosts.WITH_CACHES):
        if everything or args.part == part:
            seeds = range(args.first_seed, args.first_seed + (args.hosts or family.hosts))
            on_random_hosts(part, family, scheds, seeds, args.out)
    if everything or args.part == "caches":
        in_caches(scheds, args.out)
    if everything or args.part == "placement":
        time_placement(args.out)
    if everything or args.part == "balance":
        with_balancer(scheds, args.out)
    if everything or args.part == "move":
        with_moves(args.out)
    if everything or args.part == "wide":
        with_wide_guests(scheds, args.out)
    if everything or args.part == "scale":
        with_many_guests(args.out)
    say(f"The results are in {args.out}. Throughput is modelled: see docs/benchmark.md")


if __name__ == "__main__":
    with command_line():
        main()
