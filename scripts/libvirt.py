"""`make libvirt`: Debian's libvirt packages, with our series for its libxl driver added.

The driver is compiled against the libxl of `make build`, which has the interface of `make deb`'s.
"""

import re
import sys
import tempfile
from pathlib import Path

from scripts import build, deb, debian, mail
from scripts.common import BUILD, ROOT, command_line, run, say
from scripts.switch_xen import SUFFIX
from scripts.tree import LibvirtTree

PACKAGES = BUILD / "libvirt"


def field(name: str) -> str:
    (value,) = re.findall(rf"^{name}: (.*)", debian.libvirt_dsc().read_text(), re.M)[:1]
    return str(value)


def build_dependencies() -> list[str]:
    names = [re.split(r"[ :]", each.strip())[0] for each in field("Build-Depends").split(",")]
    return [name.removesuffix("-compat") for name in names]


def describe_libxl(flavour: str, folder: Path) -> None:
    """For pkg-config. The folders of firmware and programs are those of Debian's Xen."""
    usr = folder / "usr"
    folder.mkdir()
    usr.symlink_to(build.tools(flavour) / "usr")
    (folder / "xenlight.pc").write_text(
        "xenfirmwaredir=/usr/lib/xen-4.17/boot\nlibexec_bin=/usr/lib/xen-4.17/bin\n"
        "Name: Xenlight\nDescription: libxl\nVersion: 4.17.0\n"
        f"Cflags: -I{usr}/include\nLibs: -L{usr}/lib -Wl,-rpath-link={usr}/lib -lxenlight\n"
    )


def main() -> None:
    tree = LibvirtTree()
    tree.update()
    identity = mail.sender(ROOT)

    with tempfile.TemporaryDirectory(prefix="libvirt-deb-") as name:
        scratch = Path(name)
        source = scratch / "libvirt"
        describe_libxl("patched", scratch / "libxl")
        run("dpkg-source", "--no-copy", "--extract", debian.libvirt_dsc(), source)
        mail.write_series(tree, scratch / "mail", identity, "libvirt")
        deb.add_series(source, sorted((scratch / "mail").iterdir())[1:])
        deb.add_exact_dependency(source, "libvirt-daemon-driver-xen", debian.xen_version() + SUFFIX)
        deb.add_changelog(source, field("Version"), identity)
        deb.build_packages(
            source,
            PACKAGES,
            "nocheck",
            PKG_CONFIG_PATH=str(scratch / "libxl"),
            # Or the linker would check our libxl against the libxc that is installed.
            DEB_LDFLAGS_APPEND=f"-Wl,-rpath-link={scratch}/libxl/usr/lib",
        )
    say(f"The packages are in {PACKAGES}; docs/install.md says how to install them")


if __name__ == "__main__":
    with command_line():
        if sys.argv[1:] == ["dependencies"]:
            print(*build_dependencies())
        else:
            main()
