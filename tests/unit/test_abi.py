"""Programs that were built against stock Xen's libraries still fit ours."""

import re
import subprocess

import pytest

from scripts import build

CHANGED = 4  # abidiff's exit status for any change; 8 is added for an incompatible one


@pytest.mark.parametrize("name", ["libxenctrl", "libxenlight", "libxenstat", "libxlutil"])
def test_only_additions(name):
    old, ours = (build.tools(flavour) / "usr" for flavour in ("stock", "patched"))
    done = subprocess.run(
        ["abidiff", "--fail-no-debug-info", "--leaf-changes-only", "--drop-private-types",
         "--headers-dir1", old / "include", "--headers-dir2", ours / "include",
         old / f"lib/{name}.so", ours / f"lib/{name}.so"],
        capture_output=True, text=True, check=False,
    )  # fmt: skip

    assert done.returncode == CHANGED, done.stdout + done.stderr
    assert re.search(r"functions summary: 0 Removed, 0 Changed.*, [1-9]\d* Added", done.stdout)
    assert re.search(r"variables summary: 0 Removed, 0 Changed", done.stdout)
    assert re.search(r"Changed leaf types summary: 0 ", done.stdout), done.stdout
