"""`make shell`: a dom0 prompt on an emulated host."""

import argparse
import subprocess
import tempfile
from pathlib import Path

from scripts.build import FLAVOURS
from scripts.common import Failure, command_line, say
from tests.common.shapes import SHAPES
from tests.lab import qemu
from tests.lab.ledger import Ledger


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--host", choices=SHAPES, default="crossed")
    parser.add_argument("--sched", choices=("credit", "credit2", "null", "rtds"), default="credit2")
    parser.add_argument("--flavour", choices=FLAVOURS, default="patched")
    parser.add_argument(
        "--with", dest="features", nargs="*", default=(), choices=("ballooned", "smt", "iommu")
    )
    args = parser.parse_args()
    shape = SHAPES[args.host].with_smt() if "smt" in args.features else SHAPES[args.host]
    machine = qemu.Machine(
        shape,
        args.sched,
        args.flavour,
        args.flavour,
        linux_arguments="lab_shell",
        extras=("linux",),
        ballooned="ballooned" in args.features,
        iommu="iommu" in args.features,
    )

    with tempfile.TemporaryDirectory(prefix="xen-lab-") as name:
        folder = Path(name)
        Ledger(folder / "ledger", shape)
        argv = qemu.command(machine, folder, "mon:stdio")
        say(f"Booting {args.host}. Xen's console is {folder}/xen.log; Ctrl-A X ends QEMU at once")
        if subprocess.run(argv, cwd=folder, check=False).returncode:
            raise Failure("QEMU failed")


if __name__ == "__main__":
    with command_line():
        main()
