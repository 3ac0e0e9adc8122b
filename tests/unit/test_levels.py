"""A module uses only lower levels. docs/working.md has the tables."""

import re
from graphlib import TopologicalSorter

from scripts import build
from scripts.common import ROOT, run

LIBXL = ("policy", "model", "change", "operation", "service")
RIGS = {
    "common": set(),
    "sim": {"common"},
    "lab": {"common"},
    "unit": {"common"},
    "bench": {"common", "sim", "lab"},
}


def calls(folder, pattern):
    """For each object file, those whose symbols it uses."""

    def symbols(path, *flags):
        return set(run("nm", "--just-symbols", "--extern-only", *flags, path).split())

    build.tools("patched")
    folder = build.source("patched") / folder
    objects = [path for path in folder.glob(pattern) if path.with_suffix(".c").exists()]
    owner = {name: path for path in objects for name in symbols(path, "--defined-only")}
    return {path: {owner[name] for name in symbols(path, "-u") & owner.keys()} for path in objects}


def test_libxl_calls_only_downwards_and_has_no_cycle():
    graph = calls("tools/libs/light/numa", "*/*.opic")

    assert len(graph) == len(list(ROOT.glob("tools/libxl/numa/*/*.c")))
    TopologicalSorter(graph).prepare()
    for caller, callees in graph.items():
        for callee in callees:
            assert LIBXL.index(callee.parent.name) <= LIBXL.index(caller.parent.name), caller


def test_xl_has_no_cycle():
    graph = calls("tools/xl/numa", "*.o")

    assert len(graph) == len(list(ROOT.glob("tools/xl/numa/*.c")))
    TopologicalSorter(graph).prepare()


def test_the_rigs_share_code_only_through_common():
    for rig, allowed in RIGS.items():
        for path in (ROOT / "tests" / rig).glob("*.py"):
            imported = set(re.findall(r"^from tests\.(\w+)", path.read_text(), re.MULTILINE))
            assert imported <= allowed | {rig}, path
