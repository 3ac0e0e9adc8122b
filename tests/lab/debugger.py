"""Reading Xen's state through QEMU's gdb stub, which works even when no pCPU answers."""

import re
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from scripts import build
from scripts.common import BUILD

HANGS = BUILD / "hangs"


def ask(flavour: str, folder: Path, command: str) -> str:
    """What gdb prints, errors included. The host whose QEMU runs in `folder` stops meanwhile."""
    symbols = build.source(flavour) / "xen/xen-syms"
    argv = ["timeout", "120", "gdb", "-batch", "-nx", str(symbols), "-ex=target remote gdb"]
    return subprocess.run(
        [*argv, f"-ex={command}"],
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    ).stdout


def save_hang(flavour: str, folder: Path, why: str) -> Path:
    """Two looks, a second apart: they tell a pCPU that is stuck from one that is slow."""
    HANGS.mkdir(parents=True, exist_ok=True)
    saved = Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=HANGS))
    for look in ("first", "second"):
        state = ask(flavour, folder, f"source {Path(__file__).with_name('hang.gdb')}")
        (saved / f"{look}.txt").write_text(f"{why}\n\n{state}")
        time.sleep(1)
    shutil.copy(folder / "xen.log", saved)
    return saved


def summary(saved: Path) -> str:
    """For a report from a machine whose files are gone by the time that it is read."""
    state = (saved / "second.txt").read_text()
    stacks = [
        " < ".join(re.findall(r"^#\d+ +(?:0x\w+ in )?(\S+)", thread, re.M)[:8])
        for thread in re.split(r"^Thread \d+ ", state, flags=re.M)[1:]
    ]
    lines = re.findall(r"^(?:pCPUs? |d\d+v\d+:).*", state, re.M)
    return "\n".join([f"Its stacks and runqueues are in {saved}:", *stacks, *lines, ""])
