"""The series as this repository stores it: patches/, and our files beside it.

The series is in parts, each with a folder under patches/. patches/series lists all of the patches
in the order in which they apply. libvirt's series is kept in the same way, with a list of its own.

A patch file is a commit message, a line `---`, a line `Adds: PATH` for each of our files that
the patch brings, a line `Removes: PATH` for each of Xen's that it deletes, and then its diff of
the files that were there before it.

One of our files is stored as it is compiled, after the last patch. The patch that adds it brings
it without the hunks of later patches.
"""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from scripts.common import Failure

# Where our files live here, and where they go in Xen's tree or libvirt's. The first match wins.
PLACES = (
    ("tools/libxc/", "tools/libs/ctrl/"),
    ("tools/libxl/", "tools/libs/light/"),
    ("tools/", "tools/"),
    ("xen/", "xen/"),
    ("docs/xen/", "docs/"),
    ("libvirt/", "src/libxl/"),
)


def path_in_xen(ours: str) -> str:
    for here, there in PLACES:
        if ours.startswith(here):
            return there + ours.removeprefix(here)
    raise Failure(f"{ours} is in no folder that maps to Xen's tree")


def path_in_repository(xens: str) -> str:
    for here, there in PLACES:
        if xens.startswith(there):
            return here + xens.removeprefix(there)
    raise Failure(f"the new file {xens} is outside xen/, tools/ and docs/")


@dataclass(frozen=True)
class File:
    path: str  # in the repository
    text: str
    executable: bool


@dataclass(frozen=True)
class Patch:
    part: str
    message: str
    files: tuple[File, ...]
    removed: tuple[str, ...]
    diff: str

    @property
    def subject(self) -> str:
        return self.message.splitlines()[0]

    @property
    def name(self) -> str:
        """Its path under patches/."""
        return (
            f"{self.part}/" + re.sub(r"[^a-z0-9]+", "-", self.subject.lower()).strip("-") + ".patch"
        )


def _read_patch(root: Path, name: str) -> Patch:
    try:
        message, found, rest = (root / "patches" / name).read_text().partition("\n---\n")
        if not found:
            raise Failure(f"patches/{name} has no line `---` after its message")
        files = []
        while rest.startswith("Adds: "):
            path, _, rest = rest.removeprefix("Adds: ").partition("\n")
            file = root / path
            files.append(File(path, file.read_text(), bool(file.stat().st_mode & 0o100)))
    except FileNotFoundError as error:
        raise Failure(f"the series needs {error.filename}, which does not exist") from error
    removed = []
    while rest.startswith("Removes: "):
        path, _, rest = rest.removeprefix("Removes: ").partition("\n")
        removed.append(path)
    return Patch(name.partition("/")[0], message.strip(), tuple(files), tuple(removed), rest)


def load(root: Path, index: str = "series") -> list[Patch]:
    return [_read_patch(root, name) for name in (root / "patches" / index).read_text().split()]


def store(root: Path, series: list[Patch], index: str = "series") -> None:
    """Replace the stored series, and drop the files that only the old one had."""
    if len({patch.name for patch in series}) != len(series):
        raise Failure("two patches have the same subject")
    listing = root / "patches" / index
    stale = {root / "patches" / name for name in listing.read_text().split()}
    stale |= {root / file.path for patch in load(root, index) for file in patch.files}
    for patch in series:
        adds = "".join(f"Adds: {file.path}\n" for file in patch.files)
        removes = "".join(f"Removes: {path}\n" for path in patch.removed)
        text = f"{patch.message}\n\n---\n{adds}{removes}{patch.diff}"
        for file in (File(f"patches/{patch.name}", text, False), *patch.files):
            target = root / file.path
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_text(file.text)
            target.chmod(0o755 if file.executable else 0o644)
            stale.discard(target)
    listing.write_text("".join(f"{patch.name}\n" for patch in series))
    for path in stale:
        path.unlink()
        if not any(path.parent.iterdir()):
            os.removedirs(path.parent)
