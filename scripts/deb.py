"""`make deb`: Debian's own Xen packages, with the series added."""

import email.utils
import re
import shutil
import tempfile
from pathlib import Path

from scripts import build, debian, mail, switch_xen
from scripts.common import BUILD, JOBS, ROOT, Failure, command_line, run, say, step
from scripts.switch_xen import SUFFIX
from scripts.tree import Tree

PACKAGES = BUILD / "deb"
SERVICE = "xen-numa-balance"


def add_series(source: Path, mails: list[Path]) -> None:
    """After Debian's own patches, which are applied already."""
    patches = source / "debian/patches"
    (patches / "node-affinity").mkdir()
    for path in mails:
        shutil.copy(path, patches / "node-affinity")
        with (patches / "series").open("a") as series:
            series.write(f"node-affinity/{path.name}\n")
    try:
        run("dpkg-source", "--before-build", source)
    except Failure as failure:
        applied = (source / ".pc/applied-patches").read_text()
        name = next(path.name for path in mails if path.name not in applied)
        raise Failure(f"{name} does not apply on Debian's patches: {failure}") from failure


def add_services(source: Path) -> None:
    """Ours come switched off, and an upgrade restarts them if they are running."""
    # The patches that bring them can be left out.
    units = sorted(source.glob("tools/hotplug/Linux/systemd/xen-numa-*"))
    for unit in units:
        shutil.copy(unit, source / f"debian/xen-utils-common.{unit.name}")
    # A hook, as Debian overrides this step for its own services.
    with (source / "debian/rules").open("a") as rules:
        rules.write("\nexecute_after_dh_installsystemd:\n")
        for name in sorted({unit.stem for unit in units}):
            flags = "--no-enable --no-start --restart-after-upgrade"
            rules.write(f"\tdh_installsystemd --name {name} {flags}\n")


def add_exact_dependency(source: Path) -> None:
    """Our xl needs functions that Debian's libxl lacks, but Debian asks only for a minimum."""
    package = f"xen-utils-{debian.XEN_BRANCH}"
    control = source / "debian/control"
    text, found = re.subn(
        rf"(^Package: {re.escape(package)}\n(?:.+\n)*?Depends:\s+)",
        rf"\1libxenmisc{debian.XEN_BRANCH} (= ${{binary:Version}}), ",
        control.read_text(),
        flags=re.M,
    )
    if found != 1:
        raise Failure(f"debian/control has no package {package} with a Depends line")
    control.write_text(text)


def add_changelog(source: Path, version: str, identity: dict[str, str]) -> None:
    """The folder has the name of the source package."""
    name = identity.get("GIT_AUTHOR_NAME", "Local build")
    address = identity.get("GIT_AUTHOR_EMAIL", "root@localhost")
    changelog = source / "debian/changelog"
    changelog.write_text(
        f"{source.name} ({version}{SUFFIX}) UNRELEASED; urgency=medium\n\n"
        "  * Add the node affinity series.\n\n"
        f" -- {name} <{address}>  {email.utils.formatdate()}\n\n{changelog.read_text()}"
    )


def build_packages(source: Path, into: Path, options: str = "", **env: str) -> None:
    env = {**build.environment(source), **env, "DEB_BUILD_OPTIONS": f"noautodbgsym {options}"}
    with step("Installing the build dependencies"):
        run(
            "apt-get", "build-dep", "--yes", "--no-install-recommends", source,
            env={"DEBIAN_FRONTEND": "noninteractive"},
        )  # fmt: skip
    with step("Building Debian's packages, which takes some minutes"):
        run(
            "dpkg-buildpackage", "--build=binary", "--no-sign", f"--jobs={JOBS}",
            cwd=source, env=env,
        )  # fmt: skip
    shutil.rmtree(into, ignore_errors=True)
    into.mkdir()
    for package in source.parent.glob("*.deb"):
        shutil.move(package, into)


def main() -> None:
    version = debian.xen_version(default="newest")
    if version != (newest := debian.newest_xen()):
        say(f"Warning: apt's newest Xen is {newest}, and {version} may lack its security fixes")
    tree = Tree()
    tree.update()
    dsc = debian.source_package("xen", version)
    identity = mail.sender(ROOT)

    # Not under build/: Xen's makefiles cannot take every path that a clone may have.
    with tempfile.TemporaryDirectory(prefix="xen-deb-") as name:
        scratch = Path(name)
        source = scratch / "xen"
        run("dpkg-source", "--no-copy", "--extract", dsc, source)
        mail.write_series(tree, scratch / "mail", identity)
        add_series(source, sorted((scratch / "mail").iterdir())[1:])
        add_services(source)
        add_exact_dependency(source)
        add_changelog(source, version, identity)
        build_packages(source, PACKAGES)
        shutil.copy(switch_xen.__file__, PACKAGES / "switch-xen")
    say(f"The packages are in {PACKAGES}; docs/install.md says how to install them")


if __name__ == "__main__":
    with command_line():
        main()
