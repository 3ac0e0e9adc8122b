"""The last release of this project, built by its own scripts, to test that it stays usable."""

import shutil
import sys
from functools import cache
from pathlib import Path

from scripts.common import BUILD, ROOT, locked, run, step

COMMIT = "240086f"
SHARED = ("apt", "ccache", "downloads")


def checkout() -> Path:
    folder = BUILD / "release" / COMMIT
    if not folder.exists():
        partial = folder.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        (partial / "build").mkdir(parents=True)
        run("git", "archive", "-o", partial / "build/source.tar", COMMIT, cwd=ROOT)
        run("tar", "-xf", "build/source.tar", cwd=partial)
        for name in SHARED:
            (BUILD / name).mkdir(exist_ok=True)
            (partial / "build" / name).symlink_to(Path("../../..", name))
        partial.rename(folder)
    return folder


def run_module(*argv: str | Path) -> str:
    """Run one of the release's own Python modules."""
    with locked("release"):
        return run(sys.executable, "-m", *argv, cwd=checkout())


@cache
def dist() -> Path:
    """Its hypervisor and tools, as an install tree."""
    with step(f"Building release {COMMIT}"):
        run_module("scripts.build", "patched")
    return checkout() / "build/patched/dist"
