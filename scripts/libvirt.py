"""`make libvirt`: Debian's libvirt packages, with our series for its libxl driver added.

The driver is compiled with the libxl headers of `make build`, but linked with Debian's libxl. So
its package asks no more of Xen than Debian's does.
"""

import shutil
import tempfile
from pathlib import Path

from scripts import build, deb, debian, mail
from scripts.common import BUILD, ROOT, command_line, run, say
from scripts.tree import LibvirtTree

PACKAGES = BUILD / "libvirt"


def main() -> None:
    tree = LibvirtTree()
    tree.update()
    dsc = debian.libvirt_dsc()
    identity = mail.sender(ROOT)

    with tempfile.TemporaryDirectory(prefix="libvirt-deb-") as name:
        scratch = Path(name)
        source = scratch / "libvirt"
        for header in build.dist("patched").glob("usr/include/*libxl*.h"):
            shutil.copy(header, scratch)
        run("dpkg-source", "--no-copy", "--extract", dsc, source)
        mail.write_series(tree, scratch / "mail", identity, "libvirt")
        deb.add_series(source, sorted((scratch / "mail").iterdir())[1:])
        deb.add_changelog(source, dsc.stem.partition("_")[2], identity)
        deb.build_packages(source, PACKAGES, "nocheck", DEB_CPPFLAGS_APPEND=f"-I{scratch}")
    say(f"The packages are in {PACKAGES}; docs/install.md says how to install them")


if __name__ == "__main__":
    with command_line():
        main()
