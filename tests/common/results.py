"""The benchmark's results, and the targets that they are held to."""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tests.common.cases import Case
from tests.common.figures import Figures

FORMAT = 1  # of lab.json and sim.json
# Figures this close, as a share or a ratio, count as equal: windows differ by as much.
NOISE = 0.01
RUNS = (
    ("none", "fresh"),
    ("pinned", "fresh"),
    ("stock", "fresh"),
    ("stock", "scrambled"),
    ("ours", "fresh"),
    ("ours", "scrambled"),
)


@dataclass(frozen=True)
class Result:
    case: str
    setting: str  # the scheduler, and any boot option
    mode: str
    start: str
    windows: list[Figures]  # none if the run was rejected
    overall: Figures | None  # of all the windows as one

    def median(self, figure: str) -> float:
        return float(statistics.median(getattr(window, figure) for window in self.windows))

    def spread(self, figure: str) -> float:
        values: list[float] = [getattr(window, figure) for window in self.windows]
        return max(values) - min(values)


def misses(case: Case, results: Sequence[Result]) -> Iterator[str]:
    """How the results of one case and setting fall short. Stock is judged by its worse start."""
    runs = {(r.mode, r.start): r.overall for r in results if r.overall}
    if len(runs) < len(RUNS):
        yield "a run was rejected: QEMU starved"
        return
    stock = [runs["stock", start] for start in ("fresh", "scrambled")]
    rival = max(runs[mode, "fresh"].throughput for mode in ("none", "pinned"))
    # With SMT, an uneven load gives up locality for idle cores, so only its throughput counts.
    smt = case.shape.threads > 1 or "core" in results[0].setting

    for start in ("fresh", "scrambled"):
        ours = runs["ours", start]
        least_local, least_throughput = {
            "even": (0.98, 0.98 * rival),
            "uneven": (
                0 if smt else ours.ceiling - 0.02,
                min(s.throughput for s in stock) * (1 - NOISE),
            ),
            "crowded-cores": (0, 1.35 * runs["pinned", "fresh"].throughput),
            "sleeping": (max(min(s.local for s in stock) - NOISE, 0.95 * (ours.idle < 0.1)), 0),
            "blocking": (0.9, 0),
            "in-step": (0, min(s.throughput for s in stock) * (1 - NOISE)),
        }[case.kind]
        most_unfair = max(0.05, *(s.unfairness + NOISE for s in stock))

        if ours.local < least_local:
            yield f"{start}: {ours.local:.1%} local, under {least_local:.1%}"
        if ours.throughput < least_throughput:
            yield f"{start}: throughput {ours.throughput:.0f}, under {least_throughput:.0f}"
        if ours.unfairness > most_unfair:
            yield f"{start}: unfairness {ours.unfairness:.1%}, over {most_unfair:.1%}"
        # Work that waits for a sleep, or for its team, takes less time at home.
        most_idle = (
            1 if case.kind in ("blocking", "in-step") else max(s.idle for s in stock) + NOISE
        )
        if ours.idle > most_idle:
            yield f"{start}: {ours.idle:.1%} idle, over {most_idle:.1%}"
