"""What a lab host boots: Xen, Linux, and the lab's own programs. Each is made once."""

import gzip
import lzma
import struct
import subprocess
from pathlib import Path

from scripts import build, debian
from tests.common.compiling import cached, compile_c

HERE = Path(__file__).parent


def unzipped(name: str, packed: Path) -> Path:
    return cached(name, [packed], lambda out: out.write_bytes(gzip.decompress(packed.read_bytes())))


def xen(flavour: str) -> Path:
    return unzipped(f"xen-{flavour}", build.hypervisor(flavour) / "boot/xen.gz")


def vmlinux() -> Path:
    """Debian's kernel, decompressed here because that takes seconds under emulation."""
    packed = debian.linux("vmlinuz-*")

    def unpack(out: Path) -> None:
        image = packed.read_bytes()
        setup = (image[0x1F1] + 1) * 512
        start, length = struct.unpack_from("<II", image, 0x248)
        # The payload ends with four bytes of its unpacked size.
        payload = image[setup + start :][: length - 4]
        subprocess.run(["zstd", "-dqo", out], input=payload, check=True)

    return cached("vmlinux", [packed], unpack)


def module(name: str) -> Path:
    packed = debian.linux(f"{name}.ko.xz")
    return cached(name, [packed], lambda out: out.write_bytes(lzma.decompress(packed.read_bytes())))


def xz_to_gzip(packed: Path) -> Path:
    def convert(out: Path) -> None:
        out.write_bytes(gzip.compress(lzma.decompress(packed.read_bytes()), 1))

    return cached(f"{packed.parent.name}-{packed.stem}", [packed], convert)


def plugin() -> Path:
    return compile_c("plugin", HERE / "native/plugin.c", "-shared", "-fPIC")


def tiny_guest(name: str, source: str) -> Path:
    build.unpack("patched")
    return compile_c(
        name, HERE / "native" / source, f"-I{build.source('patched')}/xen/include/public",
        "-m32", "-ffreestanding", "-nostdlib", "-static", "-fno-pic", "-fno-stack-protector",
        "-mgeneral-regs-only", "-Wl,-Ttext-segment=0x100000,--build-id=none",
    )  # fmt: skip
