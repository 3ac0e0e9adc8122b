"""Downloads from Debian's archive, through an apt state that is private to the build.

apt checks the archive's signature. Nothing here needs root or changes the machine's apt set-up.
"""

import hashlib
import os
import re
import shutil
import subprocess
import tempfile
from functools import cache, cmp_to_key
from pathlib import Path

from scripts.common import BUILD, Failure, run, step

PINNED_VERSION = "4.17.5+72-g01140da4e8-1"
PINNED_SHA256 = "53922f4d0a02c577f2ea9d63f65989cd88715779eebeed879ca1d314103ee06e"
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
DOWNLOADS = BUILD / "downloads"


def xen_version() -> str:
    version = os.environ.get("XEN_VERSION", "").strip() or PINNED_VERSION
    return newest_listed(xen_listing()) if version.lower() == "newest" else version


@cache
def _apt_options() -> list[str]:
    """Fetch the indexes of the Debian 12 mirrors that this machine uses."""
    targets = run(
        "apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI) $(RELEASE)"
    )
    mirrors = set(re.findall(r"^\S+ (?:bookworm|(?:old)+stable)(?:-security)?$", targets, re.M))
    if not mirrors:
        raise Failure("apt's sources name no mirror of Debian 12 (bookworm)")
    state = BUILD / "apt"
    (state / "lists/partial").mkdir(parents=True, exist_ok=True)
    (state / "sources.list").write_text(
        "".join(
            f"{kind} [arch=amd64 signed-by={KEYRING}] {mirror} main\n"
            for mirror in sorted(mirrors)
            for kind in ("deb", "deb-src")
        )
    )
    options = [
        f"-oDir::Etc::SourceList={state}/sources.list",
        "-oDir::Etc::SourceParts=/dev/null",
        f"-oDir::State::Lists={state}/lists",
        "-oDir::State::status=/dev/null",
        f"-oDir::Cache={state}",
    ]
    run("apt-get", "update", *options)
    return options


def _download(into: Path, *request: str) -> None:
    """Fill a folder in one step, so that an interrupted download is never taken for done."""
    DOWNLOADS.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=DOWNLOADS) as scratch:
        partial = Path(scratch, "partial")
        partial.mkdir()
        run("apt-get", *request, *_apt_options(), cwd=partial)
        partial.rename(into)


def versions_listed(showsrc: str) -> list[str]:
    """The oldest comes first."""

    def compare(a: str, b: str) -> int:
        older = subprocess.run(["dpkg", "--compare-versions", a, "lt", b], check=False)
        return 1 if older.returncode else -1

    return sorted(set(re.findall(r"^Version: (\S+)$", showsrc, re.M)), key=cmp_to_key(compare))


def newest_listed(showsrc: str) -> str:
    if not (offered := versions_listed(showsrc)):
        raise Failure("apt lists no source package of Xen")
    return offered[-1]


@cache
def xen_listing() -> str:
    return run("apt-cache", "showsrc", "xen", *_apt_options())


def require_listed(version: str, showsrc: str) -> None:
    """Fail, naming the versions on offer, unless `apt-cache showsrc` lists this one."""
    offered = versions_listed(showsrc)
    if version not in offered:
        raise Failure(
            f"Debian's archive has no source for Xen {version}. Choose one of these with "
            f"XEN_VERSION=: {', '.join(offered)}"
        )


def require_checksum(tarball: Path, expected: str) -> None:
    found = hashlib.sha256(tarball.read_bytes()).hexdigest()
    if found != expected:
        raise Failure(f"{tarball} has SHA-256 {found}, not {expected}; delete its folder and retry")


def xen_tarball(version: str) -> Path:
    """Upstream's tarball from Debian's source package, without Debian's own patches."""
    folder = DOWNLOADS / f"xen_{version}"
    if not folder.is_dir():
        with step(f"Downloading the source of Xen {version}"):
            require_listed(version, xen_listing())
            _download(folder, "source", "--download-only", f"xen={version}")
    (tarball,) = folder.glob("*.orig.tar.*")
    if version == PINNED_VERSION:
        require_checksum(tarball, PINNED_SHA256)
    return tarball


@cache
def libvirt_dsc() -> Path:
    """The newest source package. Its other files are beside it."""
    version = versions_listed(run("apt-cache", "showsrc", "libvirt", *_apt_options()))[-1]
    folder = DOWNLOADS / f"libvirt_{version}"
    if not folder.is_dir():
        with step(f"Downloading the source of libvirt {version}"):
            _download(folder, "source", "--download-only", f"libvirt={version}")
    return folder / f"libvirt_{version}.dsc"


def unpacked(name: str, *packages: str) -> Path:
    """The files of binary packages that are not to be installed on this machine."""
    root = DOWNLOADS / name
    if not root.is_dir():
        with step(f"Downloading {', '.join(packages)}"):
            work = DOWNLOADS / f"{name}.partial"
            shutil.rmtree(work, ignore_errors=True)
            _download(work, "download", *packages)
            for package in work.glob("*.deb"):
                run("dpkg-deb", "--extract", package, work / "root")
            (work / "root").rename(root)
            shutil.rmtree(work)
    return root


@cache
def linux(pattern: str) -> Path:
    """A file of Debian's current kernel. The cloud kernel cannot be dom0."""
    root = DOWNLOADS / "kernel"
    if not root.is_dir():
        depends = run("apt-cache", "depends", "linux-image-amd64", *_apt_options())
        unpacked(root.name, re.findall(r"Depends: (linux-image-\S+)", depends)[0])
    (path,) = root.rglob(pattern)
    return path
