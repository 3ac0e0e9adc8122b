"""The benchmark's arithmetic, its verdicts, and that it runs."""

import json
import sys
from collections import Counter
from dataclasses import asdict, replace

import pytest

from scripts.common import ROOT, run
from tests.bench import stored, wide
from tests.common.busy import busy_cores
from tests.common.cases import CASES
from tests.common.figures import Figures, fair_shares, figures
from tests.common.results import RUNS, Result, misses
from tests.lab import measured
from tests.lab.ledger import GUESTS
from tests.sim import overhead

BY_NAME = {case.name: case for case in CASES}


def test_fair_shares_pass_on_what_a_guest_cannot_use():
    assert fair_shares(4, [1, 1, 6], [2, 2, 2]) == [1, 1, 2]
    assert fair_shares(8, [1, 1], [2, 0.5]) == [2, 0.5]


def test_the_guests_of_each_boot_fit_the_ledger_and_their_host():
    for cases in measured.boots(CASES):
        homed = Counter()
        for case in cases:
            homed |= Counter(replace(guest, weight=0, cap=0) for guest in case.guests)
        # Each has a striped twin, and one more scrambles the start.
        guests = 2 * homed.total() + 1

        assert guests < GUESTS
        assert guests * measured.GUEST_MIB < sum(cases[0].shape.memory) / 2


def test_figures_of_pinning_on_an_uneven_load():
    rates = {(guest, 0, 0): 500 for guest in range(8)} | {(g, 1, 1): 1000 for g in range(8, 12)}

    result = figures(BY_NAME["uneven-8+4"], rates, [1] * 8 + [2] * 4)

    assert (result.local, result.throughput, result.idle) == (1, 8000, 0)
    assert result.unfairness == pytest.approx(0.5)
    assert result.ceiling == pytest.approx(0.867, abs=0.001)


@pytest.mark.parametrize(
    ("change", "word"),
    [
        ({"local": 0.97}, "local"),
        ({"throughput": 7800}, "throughput"),
        ({"unfairness": 0.06}, "unfairness"),
        ({"idle": 0.02}, "idle"),
    ],
)
def test_each_miss_is_reported(change, word):
    good = Figures(local=1, ceiling=1, throughput=8000, unfairness=0.01, idle=0)
    results = [Result("even-10", "credit", *run, [good], good) for run in RUNS]
    assert list(misses(BY_NAME["even-10"], results)) == []

    results[-1] = replace(results[-1], overall=replace(good, **change))

    (miss,) = misses(BY_NAME["even-10"], results)
    assert word in miss


@pytest.mark.slow
def test_a_starved_run_is_rejected(lab):
    host = lab()
    with busy_cores():
        assert measured.window(host, 0.6) is None


def test_one_case_runs_alone(tmp_path):
    options = ["--case=even-10", "--sched=credit", "--part=sim", f"--out={tmp_path}"]
    out = run(sys.executable, "-m", "tests.bench", *options, cwd=ROOT)

    assert "### Targets missed\n\nNone." in out
    assert len(json.loads((tmp_path / "sim.json").read_text())["results"]) == len(RUNS)


def test_instructions_are_counted_for_xens_functions_alone():
    costs = overhead.profile(overhead.scaled_case(16, "busy"), "credit", "ours", "patched")

    assert costs["plan_decide"] > 10
    assert "pcpu" not in costs
    assert 500 < sum(costs.values()) < 10_000


@pytest.mark.stored
@pytest.mark.parametrize("release", ["240086f", "c173eb5"])
def test_results_that_a_release_stored_load_whole(release):
    path = ROOT / "tests/stored" / release / "sim.json"

    assert json.loads(json.dumps(stored.load(path), default=asdict)) == json.loads(path.read_text())
    assert "even-2" in run(sys.executable, "-m", "tests.bench", "--show", path, cwd=ROOT)


@pytest.mark.slow
def test_linux_sees_a_wide_layout_and_its_bound_pages_are_on_those_nodes(lab):
    extras, settings = wide.LINUX["PVH"]

    figures = dict(wide.linux(lab("crossed", extras=extras), settings))

    assert (figures["has the layout"], figures["pages on the node"]) == (True, 1)
