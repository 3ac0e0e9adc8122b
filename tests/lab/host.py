"""A booted lab host, and the channel that runs commands in its dom0."""

import json
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from socket import AF_UNIX, socket, socketpair

import pexpect
from pexpect.fdpexpect import fdspawn

from scripts.common import Failure
from tests.lab import debugger, qemu
from tests.lab.ledger import Ledger
from tests.lab.qemu import Machine

PANIC = re.compile(r"Panic on CPU|Kernel panic|Hardware Dom0 (?:crashed|halted)")
# The debug hypervisor prints 30 of these for each new guest.
SAVE_RECORD = re.compile(r"HVM ?\w+ (?:save|restore): ")


class HostDown(Failure):
    """Xen or dom0 panicked or hung. This is not the same as a command that fails."""


@dataclass(frozen=True)
class Result:
    status: int
    out: str
    err: str


class Host:
    def __init__(
        self,
        machine: Machine,
        folder: Path,
        process: subprocess.Popen[bytes],
        fd: int,
        ledger: Ledger,
    ) -> None:
        self.machine = machine
        self.shape = machine.shape
        self.folder = folder
        self.process = process
        self.ledger = ledger
        self.down = False
        self._channel = fdspawn(fd, encoding="utf-8", codec_errors="replace", maxread=65536)
        self._channel.delaybeforesend = None

    @property
    def log(self) -> str:
        """Xen's console, then QEMU's own messages."""
        logs = (self.folder / name for name in ("xen.log", "qemu.log"))
        return "".join(log.read_text(errors="replace") for log in logs if log.exists())

    def expect(self, pattern: str, what: str, timeout: float) -> re.Match[str]:
        deadline = time.monotonic() + timeout
        while True:
            outcome = self._channel.expect([pattern, pexpect.EOF, pexpect.TIMEOUT], timeout=0.5)
            if outcome == 0:
                assert isinstance(self._channel.match, re.Match)
                return self._channel.match
            if PANIC.search(self.log):
                raise self._down(f"the host panicked during {what}")
            if outcome == 1:
                raise self._down(f"QEMU ended during {what}")
            if time.monotonic() > deadline:
                why = f"the host hung for {timeout:.0f} s during {what}{self._pulse()}"
                saved = debugger.save_hang(self.machine.xen, self.folder, why)
                raise self._down(f"{why}. {debugger.summary(saved)}")

    def _pulse(self) -> str:
        """Tells a host that starves or spins from one that has lost a wake-up."""
        before = self.cpu_seconds()
        guests = sorted(self.ledger.measure(1).by("guest"))
        return f" (QEMU uses {self.cpu_seconds() - before:.1f} cores; guests at work: {guests})"

    def _down(self, why: str) -> HostDown:
        self.down = True
        log = [line for line in self.log.splitlines() if not SAVE_RECORD.search(line)]
        return HostDown(f"{why}\nXen's log ends:\n" + "\n".join(log[-80:]))

    def _send(self, text: str) -> None:
        self._channel.send(text)

    def attempt(self, command: str, timeout: float = 120) -> Result:
        """Run a shell command in dom0."""
        line = command.replace("\\", "\\\\").replace("\n", "\\n")
        self._send(line + "\n")
        reply = self.expect("^([^\036]*)\036(\\d+)\036([^\036]*)\036", f"`{command}`", timeout)
        return Result(int(reply[2]), reply[1], reply[3])

    def run(self, command: str, timeout: float = 120) -> str:
        """Run a shell command that must succeed, and return its output."""
        result = self.attempt(command, timeout)
        if result.status:
            raise Failure(f"`{command}` exited with {result.status}:\n{result.out}{result.err}")
        return result.out

    def freeze(self, frozen: bool) -> None:
        """A frozen host uses no real CPU, and its clocks stand still."""
        with socket(AF_UNIX) as qmp, qmp.makefile("rw", buffering=1) as lines:
            qmp.connect(str(self.folder / "qmp"))
            for command in ("qmp_capabilities", "stop" if frozen else "cont"):
                print(json.dumps({"execute": command}), file=lines, flush=True)
                next(line for line in lines if "return" in json.loads(line))

    def debug_key(self, key: str) -> str:
        return self.run(f"xl dmesg -c >/dev/null; xl debug-keys {key}; xl dmesg")

    def heap(self) -> tuple[int, int]:
        """Bytes in use by xmalloc(), and the pages that it holds for them. No guest may run.

        The bytes leave out the timer heaps, which Xen grows for each pCPU's peak and keeps.
        """
        script = Path(__file__).with_name("heap.gdb")
        out = debugger.ask(self.machine.xen, self.folder, f"source {script}")
        ((used, pages, timers),) = re.findall(r"^heap (\d+) (\d+) (\d+)$", out, re.M)
        # Each page has a block header, which counts as used.
        return int(used) - 16 * int(pages) - int(timers), int(pages)

    def cpu_seconds(self) -> float:
        """Real CPU time that QEMU has used."""
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


@contextmanager
def boot(machine: Machine) -> Iterator[Host]:
    """Tries once more if QEMU fails this assertion of its own while dom0 probes the PCI devices."""
    with ExitStack() as stack:
        try:
            host = stack.enter_context(_boot(machine))
        except HostDown as error:
            if "iotlb_to_section: Assertion" not in str(error):
                raise
            host = stack.enter_context(_boot(machine))
        yield host


@contextmanager
def _boot(machine: Machine) -> Iterator[Host]:
    ours, theirs = socketpair()
    with ours, theirs, tempfile.TemporaryDirectory(prefix="xen-lab-") as name:
        folder = Path(name)
        ledger = Ledger(folder / "ledger", machine.shape)
        virtio = replace(machine, linux_arguments=f"lab_virtio {machine.linux_arguments}")
        argv = qemu.command(virtio, folder, "null")
        argv += ["-device", "virtio-serial-pci,bus=pcie.0,vectors=0,max_ports=2"]
        argv += ["-device", "virtserialport,chardev=dom0", "-qmp", "unix:qmp,server=on,wait=off"]
        with (folder / "qemu.log").open("w") as log:
            process = subprocess.Popen(
                [*argv, "-chardev", f"socket,id=dom0,fd={theirs.fileno()}"],
                cwd=folder,
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        theirs.close()
        try:
            host = Host(machine, folder, process, ours.fileno(), ledger)
            host.expect("\036ready\036", "boot", timeout=240)
            if machine.binding:
                machine.binding.pin_threads(process.pid)
            yield host
        finally:
            process.kill()
            process.wait()
