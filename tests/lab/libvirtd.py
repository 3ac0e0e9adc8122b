"""The files of libvirt for a lab host's dom0."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

from scripts import build
from scripts.common import BUILD, JOBS, Failure, locked, run
from scripts.libvirt import PACKAGES
from scripts.tree import LibvirtTree
from tests.common.compiling import cached

LIB = "usr/lib/x86_64-linux-gnu"
DRIVER = f"{LIB}/libvirt/connection-driver/libvirt_driver_libxl.so"


def cpu_map() -> Iterator[tuple[str, Path]]:
    return ((str(p)[1:], p) for p in sorted(Path("/usr/share/libvirt/cpu_map").glob("*.xml")))


def programs(root: Path, driver: Path) -> dict[str, Path]:
    return {DRIVER: driver} | {name: root / name for name in ("usr/bin/virsh", "usr/sbin/libvirtd")}


@cache
def driver(flavour: str = "patched") -> Path:
    """Our driver alone, for Debian's libvirtd. All of libvirt takes many minutes to build."""
    usr = build.tools(flavour) / "usr"
    home = BUILD / "libvirt-driver" / flavour
    env = {**build.environment(home), "PKG_CONFIG_PATH": str(home), "CPATH": f"{usr}/include"}
    archive = "src/libxl/libvirt_driver_libxl_impl.a"

    with locked("libvirt-driver"):
        tree = LibvirtTree()
        tree.update()
        if not (home / "build.ninja").exists():
            home.mkdir(parents=True, exist_ok=True)
            for name in ("xenlight", "xlutil", "xenstore", "xentoollog"):
                (home / f"{name}.pc").write_text(
                    f"Name: {name}\nDescription: Xen\nVersion: 4.13.0\n"
                )
            run(
                "meson", "setup", home, tree.path, "--auto-features=disabled", "--werror",
                "-Dsystem=true", "-Drunstatedir=/run", "-Doptimization=1",
                *(f"-Ddriver_{name}=enabled" for name in ("libxl", "libvirtd", "remote")), env=env,
            )  # fmt: skip
        run("ninja", f"-j{JOBS}", "-C", home, archive, env=env)

    def link(out: Path) -> None:
        run(
            "gcc", "-shared", "-o", out, "-Wl,--whole-archive", home / archive,
            "-Wl,--no-whole-archive", f"-L{usr}/lib", "-l:libvirt.so.0",
            *(f"-l{name}" for name in ("xenlight", "xlutil", "xenstore", "xentoollog")),
        )  # fmt: skip

    return cached(f"libvirt-driver-{flavour}", [home / archive], link)


def our_root() -> Path:
    """The packages that `make libvirt` has built, unpacked."""
    names = ("libvirt0", "libvirt-clients", "libvirt-daemon", "libvirt-daemon-driver-xen")
    packages = [path for name in names for path in PACKAGES.glob(f"{name}_*.deb")]
    if len(packages) != len(names):
        raise Failure(f"there are no packages in {PACKAGES}: run `make libvirt`")

    def extract(out: Path) -> None:
        for package in packages:
            run("dpkg-deb", "--extract", package, out)

    return cached("libvirt-root", packages, extract)
