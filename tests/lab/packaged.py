"""A lab host made of the packages in build/deb, with Debian's own xl and libvirt beside them."""

from functools import cache
from pathlib import Path

from scripts import debian
from scripts.common import Failure, run
from scripts.deb import PACKAGES
from tests.lab import images, initramfs

BIN = "usr/lib/xen-4.17/bin"
LIB = "usr/lib/x86_64-linux-gnu"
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
    driver = f"{LIB}/libvirt/connection-driver/libvirt_driver_libxl.so"
    programs = {
        **{f"{BIN}/{name}": root() / BIN / name for name in PROGRAMS},
        "usr/bin/debian-xl": theirs / BIN / "xl",
        "usr/bin/virsh": Path("/usr/bin/virsh"),
        "usr/sbin/libvirtd": theirs / "usr/sbin/libvirtd",
        driver: theirs / driver,
    }
    files = {
        **initramfs.lab_files(),
        **initramfs.linux_guest(),
        **programs,
        **initramfs.libraries(programs.values(), root() / LIB),
        **{str(p)[1:]: p for p in sorted(Path("/usr/share/libvirt/cpu_map").glob("*.xml"))},
    }
    return initramfs.cpio("dom0-deb", files)
