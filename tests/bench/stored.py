"""Reading the JSON files that the benchmark writes."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from scripts.common import Failure
from tests.bench import report, scale, wide
from tests.bench.balancing import Crowded, Shifting
from tests.bench.caches import Packing
from tests.bench.moving import Figure
from tests.bench.nested import Score
from tests.common.figures import Figures
from tests.common.results import FORMAT, Result
from tests.sim.overhead import Comparison
from tests.sim.random_hosts import Summary
from tests.sim.servers import Contest, Medians


def _result(windows: list[Any], overall: Any, **names: str) -> Result:
    return Result(
        **names,
        windows=[Figures(**window) for window in windows],
        overall=Figures(**overall) if overall else None,
    )


def _contest(stock: Any, ours: Any, **names: str) -> Contest:
    return Contest(**names, stock=Medians(**stock), ours=Medians(**ours))


# The keys that hold a list of records, and what makes one.
RECORDS: dict[str, Callable[..., object]] = {
    "results": _result,
    "latency": Comparison,
    "instructions": Comparison,
    "moves": Comparison,
    "sharing": Comparison,
    "summaries": Summary,
    "contests": _contest,
    "planner": Comparison,
    "packings": Packing,
    "crowded": Crowded,
    "shifting": Shifting,
    "scores": Score,
    "moving": Figure,
    "wide": wide.Figure,
    "scale": scale.Timing,
}


def load(path: Path) -> dict[str, Any]:
    try:
        data: dict[str, Any] = json.loads(path.read_text())
        if data["format"] != FORMAT:
            raise Failure(f"{path} has format {data['format']}, and this reads format {FORMAT}")
        for key in RECORDS.keys() & data.keys():
            data[key] = [RECORDS[key](**record) for record in data[key]]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise Failure(f"{path} is not a result of the benchmark: {error}") from error
    return data


def tables(data: dict[str, Any]) -> str:
    """The tables of one part of the benchmark, from its records."""
    text = report.tables(data["results"]) if "results" in data else ""
    if "latency" in data:
        text += "### Wake latency\n\n" + report.comparisons("99th percentile, µs", data["latency"])
        text += "### Instructions\n\n"
        text += report.comparisons("instructions a decision", data["instructions"])
    if "moves" in data:
        text += "### Moves between nodes\n\n" + report.comparisons("a second", data["moves"])
        text += "### Locks and cache lines that pass between nodes\n\n"
        text += report.comparisons("in 1,000 decisions", data["sharing"])
    if "summaries" in data:
        text += report.random_hosts(data["summaries"])
    if "contests" in data:
        text += report.contests(data["contests"])
    if "planner" in data:
        rows = [[c.name, f"{c.ours:.0f}", f"{c.stock * c.limit:.0f}"] for c in data["planner"]]
        text += "### The planner's cost\n\n" + report.table(["", "this series", "limit"], rows)
    if "packings" in data:
        text += report.packings(data["packings"])
    if "scores" in data:
        text += report.scores(data["scores"])
    if "milliseconds" in data:
        rows = [[str(nodes), f"{ms:.2f}"] for nodes, ms in data["milliseconds"].items()]
        text += "### Placement among 1,000 domains\n\n"
        text += report.table(["nodes", "slowest, ms"], rows)
    if "moving" in data:
        rows = [
            [each.name, f"{each.ours:.2f}" + (f" (was {each.release:.2f})" if each.release else "")]
            for each in data["moving"]
        ]
        text += "### Moving memory\n\n" + report.table(["", "the series"], rows)
    if "scale" in data:
        rows = [[t.command, f"{t.few:.2f}", f"{t.many:.2f}"] for t in data["scale"]]
        heads = ["seconds", f"{scale.FEW} guests", f"{scale.MANY} guests"]
        text += "### Many guests\n\n" + report.table(heads, rows)
    if "wide" in data:
        rows = [[each.sched, each.case, each.name, f"{each.value:.3f}"] for each in data["wide"]]
        text += "### Wide guests\n\n" + report.table(["scheduler", "guest", "", ""], rows)
    if "crowded" in data:
        text += report.balancing(data["crowded"], data["shifting"])
        text += (
            f"The slowest pass over 1,000 domains on 64 nodes took {data['pass_ms']:.1f} ms.\n\n"
        )
    return text
