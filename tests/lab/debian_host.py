"""A Debian 13 system with Debian's own Xen and libvirt, on which to try our packages with apt."""

import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from scripts import debian
from scripts.common import BUILD, ROOT, run

SYSTEMS = BUILD / "debian13"
DEBIANS = ("xen-system-amd64", "libvirt-daemon-driver-xen", "libvirt-clients", "dpkg-dev")
# No systemd runs there. This stands in for systemctl, and notes what it is asked.
SYSTEMCTL = """#!/bin/sh
case "$*" in *preset*) exec real-systemctl --root=/ "$@" ;; esac
echo "$*" >>/var/log/systemctl
"""


class DebianHost:
    root = SYSTEMS / "host"

    def __init__(self) -> None:
        self.run("scripts/install-packages", *DEBIANS, system="fresh-host")
        shutil.rmtree(self.root, ignore_errors=True)
        run("cp", "-a", SYSTEMS / "fresh-host", self.root)
        self.apt("update")
        self.apt("full-upgrade")
        (self.root / "usr/sbin/policy-rc.d").unlink()
        (self.root / "run/systemd/system").mkdir(parents=True, exist_ok=True)
        (self.root / "usr/bin/systemctl").rename(self.root / "usr/bin/real-systemctl")
        (self.root / "usr/bin/systemctl").write_text(SYSTEMCTL)
        (self.root / "usr/bin/systemctl").chmod(0o755)

    def run(self, *argv: str | Path, system: str = "host") -> str:
        env = {"DEBIAN_FRONTEND": "noninteractive"}
        return run(ROOT / "scripts/debian13", system, *argv, cwd=ROOT, env=env)

    def apt(self, *argv: str | Path) -> str:
        """Fails if dpkg asks about a conffile."""
        return self.run("apt-get", "--yes", *argv)

    def versions(self, source: str) -> dict[str, str]:
        """Of the installed packages that are built from this source package."""
        fields = "${source:Package} ${db:Status-Status} ${Package} ${Version}\\n"
        listing = self.run("dpkg-query", "-W", "-f", fields)
        return dict(re.findall(rf"^{source} installed (\S+) (\S+)", listing, re.M))

    def conffiles(self) -> set[str]:
        """Each with the checksum of what its package ships."""
        return set(self.run("dpkg-query", "-W", "-f", "${Conffiles}\\n").splitlines())

    def asked_of_systemd(self) -> list[str]:
        """Since the last call."""
        log = self.root / "var/log/systemctl"
        lines = log.read_text().splitlines()
        log.write_text("")
        return lines

    def publish_update(self, packages: Iterable[str]) -> str:
        """Offers Debian's Xen packages again with a higher version, which it returns."""
        old = debian.newest_xen()
        new = f"{old}+1"
        self.run(
            "sh", "-ec", f"""
            mkdir /srv/update; cd /srv/update
            apt-get download {" ".join(f"{name}={old}" for name in packages)}
            for deb in *.deb; do
                dpkg-deb --raw-extract $deb files
                sed -i 's/{old}/{new}/g' files/DEBIAN/control
                dpkg-deb -Znone --build files $deb
                rm -r files
            done
            dpkg-scanpackages . >Packages
            echo 'deb [trusted=yes] file:/srv/update ./' >>/etc/apt/sources.list
            apt-get update""",
        )  # fmt: skip
        return new
