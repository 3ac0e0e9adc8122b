"""A lab host made of the packages in build/deb, with Debian's own xl and libvirt beside them."""

from functools import cache
from pathlib import Path

from scripts import debian
from scripts.common import Failure, run
from scripts.deb import PACKAGES
from tests.lab import images, initramfs, libvirtd

BIN = "usr/lib/xen-4.17/bin"
PROGRAMS = ("xl", "xenstored", "xenconsoled", "xen-init-dom0", "xenconsole", "libxl-save-helper")


@cache
def root() -> Path:
    packages = [path for path in sorted(PACKAGES.glob("*.deb")) if "-dbg_" not in path.name]
    if not packages:
        raise Failure(f"there are no packages in {PACKAGES}: run `make deb`")

    def extract(out: Path) -> None:
        for package in packages:
            run("dpkg-deb", "--extract", package, out)

    return images.cached("deb-root", packages, extract)


def xen() -> Path:
    (packed,) = root().glob("boot/xen-*.gz")
    return images.unzipped("xen-deb", packed)


@cache
def dom0() -> Path:
    version = debian.xen_version()
    theirs = debian.unpacked(
        f"debian-clients_{version}",
        f"xen-utils-4.17={version}",
        "libvirt-daemon",
        "libvirt-daemon-driver-xen",
    )
    programs = {
        **{f"{BIN}/{name}": root() / BIN / name for name in PROGRAMS},
        "usr/bin/debian-xl": theirs / BIN / "xl",
        "usr/bin/virsh": Path("/usr/bin/virsh"),
        "usr/sbin/libvirtd": theirs / "usr/sbin/libvirtd",
        libvirtd.DRIVER: theirs / libvirtd.DRIVER,
    }
    files = {
        **initramfs.lab_files(),
        **initramfs.linux_guest(),
        **programs,
        **initramfs.libraries(programs.values(), root() / libvirtd.LIB),
        **dict(libvirtd.cpu_map()),
    }
    return initramfs.cpio("dom0-deb", files)
