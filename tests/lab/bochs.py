"""A lab host under Bochs, which unlike QEMU emulates Intel's VMX and EPT.

It is slow, and has no ledger. Xen's `numa=fake=2` splits its memory, and leaves both pCPUs on
node 0.
"""

import os
import pty
import shutil
import subprocess
import tempfile
import time
import tty
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Thread

from scripts.common import run
from tests.lab import qemu
from tests.lab.host import Host
from tests.lab.ledger import Ledger
from tests.lab.qemu import Machine

# Without cpuidle=0 and x2apic=0, stock Xen crashes as it starts CPU 1.
XEN_ARGUMENTS = f"{qemu.XEN_ARGUMENTS} dom0_mem=320M,max:320M numa=fake=2 cpuidle=0 x2apic=0"
CONFIG = """\
megs: 1024
cpu: model=corei7_haswell_4770, count=2, ips=50000000, quantum=16, ignore_bad_msrs=1
clock: sync=none
display_library: term
vgaromimage: file=/usr/share/bochs/VGABIOS-lgpl-latest
ata0-master: type=cdrom, path=boot.iso, status=inserted
boot: cdrom
com1: enabled=1, mode=file, dev=xen.log
com2: enabled=1, mode=term, dev={port}
speaker: enabled=0
sound: driver=dummy
log: qemu.log
info: action=ignore
error: action=ignore
panic: action=fatal
"""


class BochsHost(Host):
    def _send(self, text: str) -> None:
        """Bochs overruns the serial port's FIFO, rather than wait for dom0."""
        for character in text:
            super()._send(character)
            time.sleep(0.01)


def _make_cd(machine: Machine, folder: Path) -> None:
    cd = folder / "cd"
    cd.mkdir()
    for name, image in machine.images().items():
        shutil.copy(image, cd / name)
    shutil.copy("/usr/lib/ISOLINUX/isolinux.bin", cd)
    for module in ("ldlinux", "libcom32", "mboot"):
        shutil.copy(f"/usr/lib/syslinux/modules/bios/{module}.c32", cd)
    (cd / "isolinux.cfg").write_text(
        f"default mboot.c32 xen {XEN_ARGUMENTS} {machine.xen_arguments} "
        f"--- vmlinux {qemu.LINUX_ARGUMENTS} --- initramfs\n"
    )
    run(
        "xorrisofs", "-l", "-o", folder / "boot.iso", "-b", "isolinux.bin", "-no-emul-boot",
        "-boot-load-size", "4", "-boot-info-table", cd,
    )  # fmt: skip


def _discard(fd: int) -> None:
    """Bochs stops if nobody reads its screen."""
    subprocess.run(["cat"], stdin=fd, capture_output=True, check=False)


@contextmanager
def boot(machine: Machine) -> Iterator[Host]:
    (ours, port), (screen, terminal) = pty.openpty(), pty.openpty()
    tty.setraw(port)
    with tempfile.TemporaryDirectory(prefix="xen-lab-") as name:
        folder = Path(name)
        _make_cd(machine, folder)
        (folder / "bochsrc").write_text(CONFIG.format(port=os.ttyname(port)))
        process = subprocess.Popen(
            ["setpriv", "--pdeathsig", "KILL", "bochs-bin", "-q", "-f", "bochsrc"],
            cwd=folder,
            env=os.environ | {"TERM": "vt100"},
            stdin=terminal,
            stdout=terminal,
            stderr=terminal,
        )
        os.close(terminal)
        Thread(target=_discard, args=[screen], daemon=True).start()
        try:
            ledger = Ledger(folder / "ledger", machine.shape)
            host = BochsHost(machine, folder, process, ours, ledger)
            host.expect("\036ready\036", "boot", timeout=1200)
            yield host
        finally:
            process.kill()
            process.wait()
            for fd in (ours, port, screen):
                os.close(fd)
