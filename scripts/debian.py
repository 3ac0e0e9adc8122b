"""Downloads from Debian 13's archive, with the apt of the system that scripts/debian13 makes.

apt checks the archive's signature.
"""

import hashlib
import os
import re
import shutil
import subprocess
import tempfile
from functools import cache, cmp_to_key
from pathlib import Path

from scripts.common import BUILD, Failure, locked, run, say, step

PINNED_VERSION = "4.20.5+48-g22126b6311-0+deb13u1"
PINNED_SHA256 = "64b28e17e18cf4b8758b4d5460d04843a710587ef429cd8c724acba337c7b42f"
# Xen's major and minor version, as in the names of Debian's packages and folders.
XEN_BRANCH = ".".join(PINNED_VERSION.split(".")[:2])
DOWNLOADS = BUILD / "downloads"


@cache
def update() -> None:
    """A list that could not be fetched is an error: a stale one may hide a security release."""
    with locked("apt"):
        run("apt-get", "update", "--error-on=any")


def _compare(a: str, b: str) -> int:
    older = subprocess.run(["dpkg", "--compare-versions", a, "lt", b], check=False)
    return 1 if older.returncode else -1


def listed(source: str) -> list[str]:
    """The versions of a source package that apt knows of, the oldest first."""
    showsrc = run("apt-cache", "showsrc", "--only-source", source)
    return sorted(set(re.findall(r"^Version: (\S+)$", showsrc, re.M)), key=cmp_to_key(_compare))


def _newest_xen() -> str:
    offered = [version for version in listed("xen") if version.startswith(f"{XEN_BRANCH}.")]
    if not offered:
        raise Failure(f"apt lists no source package of Xen {XEN_BRANCH}")
    return offered[-1]


def newest_xen() -> str:
    update()
    return _newest_xen()


@cache
def _pinned_or_successor() -> str:
    if (DOWNLOADS / f"xen_{PINNED_VERSION}").is_dir():
        return PINNED_VERSION
    if not any(DOWNLOADS.glob("xen_*")):
        update()
    if PINNED_VERSION in listed("xen"):
        return PINNED_VERSION
    version = _newest_xen()
    say(f"Xen {PINNED_VERSION} has left Debian's archive, so this is the newest there, {version}")
    return version


def xen_version(default: str = "") -> str:
    """What XEN_VERSION= asks for; or else the default, or the version that the tests use."""
    version = os.environ.get("XEN_VERSION", "").strip() or default or _pinned_or_successor()
    return newest_xen() if version.lower() == "newest" else version


def _download(into: Path, *request: str) -> None:
    """Fill a folder in one step, so that an interrupted download is never taken for done."""
    DOWNLOADS.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=DOWNLOADS) as scratch:
        partial = Path(scratch, "partial")
        partial.mkdir()
        run("apt-get", *request, cwd=partial)
        partial.rename(into)


def source_package(name: str, version: str) -> Path:
    """Its .dsc file. The package's other files are beside that."""
    folder = DOWNLOADS / f"{name}_{version}"
    with locked(f"download-{name}"):
        if not folder.is_dir():
            with step(f"Downloading the source of {name} {version}"):
                update()
                if version not in (offered := listed(name)):
                    raise Failure(
                        f"Debian's archive has no source for {name} {version}. "
                        f"It has: {', '.join(offered)}"
                    )
                _download(folder, "source", "--download-only", f"{name}={version}")
    return folder / f"{name}_{version}.dsc"


def xen_tarball(version: str) -> Path:
    """Upstream's tarball from Debian's source package, without Debian's own patches."""
    (tarball,) = source_package("xen", version).parent.glob("*.orig.tar.*")
    found = hashlib.sha256(tarball.read_bytes()).hexdigest()
    if version == PINNED_VERSION and found != PINNED_SHA256:
        raise Failure(
            f"{tarball} has SHA-256 {found}, not {PINNED_SHA256}; delete its folder and retry"
        )
    return tarball


@cache
def libvirt_dsc() -> Path:
    """The newest source package."""
    update()
    return source_package("libvirt", listed("libvirt")[-1])


def unpacked(name: str, *packages: str) -> Path:
    """The files of binary packages that are not to be installed."""
    root = DOWNLOADS / name
    with locked(f"download-{name}"):
        if not root.is_dir():
            with step(f"Downloading {', '.join(packages)}"):
                work = DOWNLOADS / f"{name}.partial"
                shutil.rmtree(work, ignore_errors=True)
                update()
                _download(work, "download", *packages)
                for package in work.glob("*.deb"):
                    run("dpkg-deb", "--extract", package, work / "root")
                (work / "root").rename(root)
                shutil.rmtree(work)
    return root


@cache
def linux(pattern: str) -> Path:
    """A file of Debian's current kernel. The cloud kernel cannot be dom0."""
    root = DOWNLOADS / "linux"
    if not root.is_dir():
        update()
        depends = run("apt-cache", "depends", "linux-image-amd64")
        unpacked(root.name, re.findall(r"Depends: (linux-image-\S+)", depends)[0])
    (path,) = root.rglob(pattern)
    return path
