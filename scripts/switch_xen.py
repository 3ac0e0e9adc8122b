#!/usr/bin/python3
"""Switches a Debian host to the Xen packages with the node affinity series, or back to Debian's.

It never goes to an older Xen than the host has, unless --downgrade-to names that version.
`make deb` copies this file beside the packages, so it imports nothing of the project.
"""

import argparse
import re
import subprocess
import sys
from pathlib import Path

# Sorts after the version that it is built on. The digit makes it sort before all that Debian adds
# to a version for an update, such as +deb13u2 and +b1.
SUFFIX = "+0numa1"
OURS = re.compile(r"\+0numa\d+$")


def output(*argv: str | Path) -> str:
    return subprocess.run(argv, stdout=subprocess.PIPE, text=True, check=True).stdout


def release(version: str) -> str:
    """The version of Debian's source package that a package was built from."""
    return re.sub(r"\+b\d+$", "", OURS.sub("", version))


def is_older(a: str, b: str) -> bool:
    return subprocess.run(["dpkg", "--compare-versions", a, "lt", b], check=False).returncode == 0


def installed() -> dict[str, str]:
    """The version of each package on this host that is built from Xen's source package."""
    fields = "${source:Package} ${db:Status-Status} ${Package} ${Version}\\n"
    rows = (line.split() for line in output("dpkg-query", "-W", "-f", fields).splitlines())
    absent = ("not-installed", "config-files")
    return {row[2]: row[3] for row in rows if row[0] == "xen" and row[1] not in absent}


def require_no_downgrade(has: str, gets: str, named: str | None, remedy: str) -> None:
    if is_older(release(gets), release(has)) and named != release(gets):
        sys.exit(
            f"error: this would lower Xen from {release(has)} to {release(gets)}, which may lack "
            f"security fixes. {remedy}, or add --downgrade-to {release(gets)}"
        )


def to_install(folder: Path, named: str | None) -> list[str]:
    host, files = installed(), {}
    for path in sorted(folder.resolve().glob("*.deb")):
        name, version = output("dpkg-deb", "-W", "--showformat=${Package} ${Version}", path).split()
        if name in files:
            sys.exit(f"error: {folder} has more than one version of {name}")
        if name in host:
            require_no_downgrade(host[name], version, named, "Run `make deb` again")
            files[name] = str(path)
    if not files:
        sys.exit(f"error: {folder} has none of the Xen packages that this host has installed")
    return list(files.values())


def to_roll_back(named: str | None) -> list[str]:
    wanted = []
    for name, has in installed().items():
        if not OURS.search(has):
            continue
        # madison puts the newest first.
        rows = [row.split("|") for row in output("apt-cache", "madison", name).splitlines()]
        listed = [row[1].strip() for row in rows if row[2].endswith("Packages")]
        debians = [v for v in listed if not OURS.search(v) and named in (None, release(v))]
        if not debians:
            sys.exit(f"error: apt lists no {named or 'version'} of {name}. Try apt update")
        require_no_downgrade(has, debians[0], named, "Add Debian's security archive to apt")
        wanted.append(f"{name}={debians[0]}")
    if not wanted:
        sys.exit("error: this host has no Xen package with the node affinity series")
    return wanted


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("action", choices=("install", "roll-back"))
    parser.add_argument("--packages", type=Path, default=Path(__file__).parent, metavar="FOLDER")
    parser.add_argument("--downgrade-to", metavar="VERSION", help="accept this older Xen")
    parser.add_argument("-y", "--yes", action="store_true", help="do not let apt ask")
    args = parser.parse_args()

    if args.action == "install":
        wanted = to_install(args.packages, args.downgrade_to)
    else:
        wanted = to_roll_back(args.downgrade_to)

    # To dpkg, taking our suffix off is a downgrade too.
    options = ["--allow-downgrades", "--reinstall", "--no-remove", *["--yes"] * args.yes]
    return subprocess.run(["apt-get", "install", *options, *wanted], check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
