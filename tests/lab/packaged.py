"""A lab host made of the packages in build/deb, with Debian's own xl and libvirt beside them."""

from functools import cache
from pathlib import Path

from scripts import debian
from scripts.common import Failure, run
from scripts.deb import PACKAGES
from tests.common.compiling import cached
from tests.lab import images, initramfs, libvirtd

BIN = f"usr/lib/xen-{debian.XEN_BRANCH}/bin"
PROGRAMS = ("xl", "xenstored", "xenconsoled", "xen-init-dom0", "xenconsole", "libxl-save-helper")


@cache
def root() -> Path:
    packages = [path for path in sorted(PACKAGES.glob("*.deb")) if "-dbg_" not in path.name]
    if not packages:
        raise Failure(f"there are no packages in {PACKAGES}: run `make deb`")

    def extract(out: Path) -> None:
        for package in packages:
            run("dpkg-deb", "--extract", package, out)

    return cached("deb-root", packages, extract)


def xen() -> Path:
    (packed,) = root().glob("boot/xen-*.gz")
    return images.unzipped("xen-deb", packed)


def systemd() -> initramfs.Files:
    """Just enough of it to run our units, which the kernel's `lab_systemd` starts."""
    lib = "usr/lib/systemd"
    programs = {
        name: Path("/", name)
        for name in (f"{lib}/systemd", f"{lib}/systemd-executor", "usr/bin/systemctl")
    }
    targets = ("default", "graphical", "multi-user", "basic", "sysinit", "timers", "shutdown")
    return {
        **programs,
        **initramfs.libraries(programs.values()),
        **{f"{lib}/system/{t}.target": Path(f"/{lib}/system/{t}.target") for t in targets},
        **{f"{lib}/system/{path.name}": path for path in root().glob(f"{lib}/system/xen-numa-*")},
        "etc/os-release": Path("/etc/os-release"),
    }


@cache
def dom0() -> Path:
    version = debian.newest_xen()
    theirs = debian.unpacked(
        f"debian-clients_{version}", f"xen-utils-{debian.XEN_BRANCH}", "libvirt-daemon-driver-xen"
    )
    programs = {
        # The first is where the programs look for each other, and the second is on the PATH.
        **{f"{at}/{name}": root() / BIN / name for name in PROGRAMS for at in (BIN, "usr/sbin")},
        "usr/bin/debian-xl": theirs / BIN / "xl",
        **libvirtd.programs(Path("/"), theirs / libvirtd.DRIVER),
    }
    files = {
        **initramfs.lab_files(),
        **initramfs.linux_guest(),
        **systemd(),
        **programs,
        **initramfs.libraries(programs.values(), root() / libvirtd.LIB),
        **dict(libvirtd.cpu_map()),
    }
    return initramfs.cpio("dom0-deb", files)
