"""Results as Markdown tables and a plot."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from tests.bench.balancing import STEP_SECONDS, Crowded, Shifting
from tests.bench.caches import Packing
from tests.bench.nested import WORKLOADS, Score
from tests.common.cases import CASES, MODES
from tests.common.results import RUNS, Result, misses
from tests.sim.overhead import Comparison
from tests.sim.random_hosts import Summary
from tests.sim.servers import Contest

TITLES = {"none": "no affinity", "pinned": "pinned", "stock": "stock", "ours": "this series"}
COLOURS = {"none": "#b0b0b0", "pinned": "#5b8db8", "stock": "#e0a030", "ours": "#1a7f4b"}
FIGURES = (
    ("local", "Local share, %", 100, 1),
    ("throughput", "Modelled throughput, work units a second", 1, 0),
    ("unfairness", "Largest gap from a fair share of CPU time, %", 100, 1),
    ("idle", "pCPU time not spent on work, %", 100, 1),
)
Grouped = dict[str, dict[str, list[Result]]]


def grouped(results: Sequence[Result]) -> Grouped:
    """By setting, then by case."""
    groups: Grouped = defaultdict(lambda: defaultdict(list))
    for result in results:
        groups[result.setting][result.case].append(result)
    return groups


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = (header, ["---"] * len(header), *rows)
    return "".join(f"| {' | '.join(line)} |\n" for line in lines) + "\n"


def all_misses(results: Sequence[Result]) -> list[str]:
    cases = {case.name: case for case in CASES}
    return [
        f"{setting}, {name}, {miss}"
        for setting, by_case in grouped(results).items()
        for name, runs in by_case.items()
        for miss in misses(cases[name], runs)
    ]


def _cell(result: Result, figure: str, scale: int, digits: int) -> str:
    if not result.overall:
        return "rejected"
    text = f"{getattr(result.overall, figure) * scale:.{digits}f}"
    if len(result.windows) > 1:
        text += f" ±{result.spread(figure) * scale / 2:.{digits}f}"
    return text


def tables(results: Sequence[Result]) -> str:
    text = ""
    for setting, by_case in grouped(results).items():
        for figure, title, scale, digits in FIGURES:
            header = ["case", *(TITLES[m] + ", scrambled" * (s != "fresh") for m, s in RUNS)]
            rows = [
                [name, *(_cell(run, figure, scale, digits) for run in runs)]
                for name, runs in by_case.items()
            ]
            if figure == "local":
                header.append("fair ceiling")
                for row, runs in zip(rows, by_case.values(), strict=True):
                    row.append(_cell(runs[-1], "ceiling", scale, digits).split()[0])
            text += f"### {setting}: {title}\n\n{table(header, rows)}"
    return text


def scores(results: Sequence[Score]) -> str:
    """Each cell is the mean over the guests, and their standard deviation."""
    groups: dict[str, dict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
    for score in results:
        cell = f"{statistics.mean(score.guests):.0f} ±{statistics.stdev(score.guests):.0f}"
        groups[f"{score.sched}: {WORKLOADS[score.workload]}"][len(score.guests)].append(cell)
    header = ["guests", *(TITLES[mode] for mode in MODES)]
    return "".join(
        f"### {title}\n\n" + table(header, [[str(count), *row] for count, row in rows.items()])
        for title, rows in groups.items()
    )


def balancing(crowds: Sequence[Crowded], shifts: Sequence[Shifting]) -> str:
    modes = {"pinned": "pinned", "stock": "stock", "even": "even placement", "ours": "balanced"}
    header = ["", "seconds to 98% local", "local, %", "moves", "later moves", *modes.values()]
    rows = [
        [
            c.sched,
            "never" if c.seconds_to_local is None else f"{c.seconds_to_local:.0f}",
            *(f"{c.local * 100:.1f}", str(c.moves), str(c.later_moves)),
            *(f"{c.throughput[mode]:.0f}" for mode in modes),
        ]
        for c in crowds
    ]
    whole: dict[str, list[str]] = defaultdict(list)
    for shift in shifts:
        mean, local = statistics.mean(shift.throughput), statistics.mean(shift.local)
        whole[shift.sched].append(f"{mean:.0f} ({local:.0%})")
    return (
        "### Six busy guests on node 0; modelled work units a second\n\n"
        + table(header, rows)
        + "### The hot node moves; modelled work units a second (local share)\n\n"
        + table(["", *(TITLES[mode] for mode in MODES)], [[s, *row] for s, row in whole.items()])
    )


def plot_balancing(shifts: Sequence[Shifting], path: Path) -> None:
    scheds = list(dict.fromkeys(shift.sched for shift in shifts))
    figure = Figure(figsize=(13, 3), layout="constrained")
    for axes, sched in zip(figure.subplots(1, len(scheds), squeeze=False)[0], scheds, strict=True):
        for shift in (shift for shift in shifts if shift.sched == sched):
            seconds = [(step + 0.5) * STEP_SECONDS for step in range(len(shift.throughput))]
            label = TITLES[shift.mode] + ", with xl numa-balance" * (shift.mode == "ours")
            axes.plot(seconds, shift.throughput, color=COLOURS[shift.mode], label=label)
        title = f"{sched}: modelled work units a second, as the hot node moves"
        axes.set(title=title, xlabel="seconds", ylim=(0, None))
    figure.axes[0].legend(ncols=2, loc="lower left", frameon=False)
    figure.savefig(path, dpi=90)


def packings(results: Sequence[Packing]) -> str:
    rows: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for p in results:
        rows[p.sched, p.host, p.load].append("rejected" if p.share is None else f"{p.share:.0%}")
    header = ["scheduler", "host", "guests", TITLES["stock"], TITLES["ours"]]
    return "### The least share of a guest's work in its main caches\n\n" + table(
        header, [[*key, *cells] for key, cells in rows.items()]
    )


def comparisons(what: str, rows: Sequence[Comparison]) -> str:
    cells = [[c.name, f"{c.stock:.0f}", f"{c.ours:.0f}", f"{c.ratio:.3f}"] for c in rows]
    return table([what, "stock", "this series", "ratio"], cells)


def contests(rows: Sequence[Contest]) -> str:
    def both(c: Contest, figure: str, form: str) -> str:
        return ", ".join(format(getattr(side, figure), form) for side in (c.stock, c.ours))

    cells = [
        [
            c.name,
            c.sched,
            both(c, "work", ".2f"),
            both(c, "local", ".0%"),
            both(c, "latency", ".0f"),
        ]
        for c in rows
    ]
    header = ["stock, this series", "", "modelled work, cores", "local", "wake latency, µs"]
    return "### Servers' loads\n\n" + table(header, cells)


def random_hosts(summaries: Sequence[Summary]) -> str:
    work = [
        [s.sched, name, *(f"{ratio:.3f}" for ratio in ratios)]
        for s in summaries
        for name, ratios in s.work.items()
    ]
    over = [
        [s.sched, name, f"{n} of {of}", "".join(map(str, control))]
        for s in summaries
        for name, (n, of, *control) in s.over_limit.items()
    ]
    return (
        "### Random hosts\n\n"
        + table(["", "modelled work, relative to", "least", "median", "most"], work)
        + table(["", "figure, and its limit", "hosts over the limit", "in the control"], over)
    )


def plot(results: Sequence[Result], path: Path) -> None:
    """Each bar is the mean of a mode's starts; its whisker spans all of their windows."""
    groups = grouped(results)
    figure = Figure(figsize=(13, 3.4 * len(groups)), layout="constrained")
    for row, (setting, by_case) in zip(
        figure.subplots(len(groups), 2, squeeze=False), groups.items(), strict=True
    ):
        for axes, (name, title, scale, _) in zip(row, FIGURES, strict=False):
            for offset, mode in enumerate(MODES):
                for index, runs in enumerate(by_case.values()):
                    values = [
                        getattr(w, name) * scale for r in runs if r.mode == mode for w in r.windows
                    ] or [0]
                    x = index + (offset - 1.5) * 0.2
                    label = TITLES[mode] if index == 0 else None
                    axes.bar(x, sum(values) / len(values), 0.2, color=COLOURS[mode], label=label)
                    axes.vlines(x, min(values), max(values), color="black", linewidth=0.6)
            axes.set_xticks(range(len(by_case)), by_case, rotation=40, ha="right", fontsize=8)
            axes.set_title(f"{setting}: {title[0].lower()}{title[1:]}", fontsize=10)
    figure.axes[0].legend(ncols=4, loc="lower left", bbox_to_anchor=(0, 1.1), frameon=False)
    figure.savefig(path, dpi=90)
