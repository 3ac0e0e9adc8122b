"""What a lab host boots: Xen, dom0's kernel, and an initramfs with the built tools and guests."""

import gzip
import hashlib
import lzma
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from pathlib import Path

from scripts import build, debian
from scripts.common import BUILD, locked, run

HERE = Path(__file__).parent
CACHE = BUILD / "lab"
PROGRAMS = (
    "usr/sbin/xl",
    "usr/sbin/xenstored",
    "usr/sbin/xenconsoled",
    "usr/sbin/xen-hptool",
    "usr/sbin/xentop",
    "usr/sbin/xentrace",
    "usr/bin/xenalyze",
    "usr/bin/xenstore-read",
    "usr/lib/xen/bin/xen-init-dom0",
    "usr/lib/xen/bin/xenconsole",
    "usr/lib/xen/bin/libxl-save-helper",
)
MODULES = ("xen-privcmd", "xenfs", "xen-evtchn", "xen-gntdev", "xen-gntalloc")
CC = ("gcc", "-O2", "-Wall", "-Wextra", "-Wno-unused-parameter", "-Wno-sign-compare", "-Werror")


def cached(name: str, inputs: Iterable[Path], make: Callable[[Path], object]) -> Path:
    """Make a file unless it was made from these very inputs. It appears whole or not at all."""
    digest = hashlib.sha256(Path(__file__).read_bytes())
    for path in inputs:
        digest.update(f"{path} {path.stat().st_mtime_ns}".encode())
    target = CACHE / name / digest.hexdigest()[:16]
    with locked(name):
        if not target.exists():
            shutil.rmtree(target.parent, ignore_errors=True)
            target.parent.mkdir(parents=True)
            make(target.with_suffix(".partial"))
            target.with_suffix(".partial").rename(target)
    return target


def xen(flavour: str) -> Path:
    packed = build.hypervisor(flavour) / "boot/xen.gz"
    return cached(
        f"xen-{flavour}",
        [packed],
        lambda out: out.write_bytes(gzip.decompress(packed.read_bytes())),
    )


def vmlinux() -> Path:
    """Debian's kernel, decompressed here because that takes seconds under emulation."""
    (packed,) = debian.linux().glob("vmlinuz-*")

    def unpack(out: Path) -> None:
        image = packed.read_bytes()
        setup = (image[0x1F1] + 1) * 512
        payload = setup + int.from_bytes(image[0x248:0x24C], "little")
        out.write_bytes(lzma.LZMADecompressor().decompress(image[payload:]))

    return cached("vmlinux", [packed], unpack)


def compile_c(name: str, program: Path, *flags: str | Path, needs: Iterable[Path] = ()) -> Path:
    inputs = [program, *program.parent.glob("*.h"), *needs]
    return cached(name, inputs, lambda out: run(*CC, program, *flags, "-o", out))


def plugin() -> Path:
    return compile_c("plugin", HERE / "native/plugin.c", "-shared", "-fPIC")


def _load_guest(flavour: str) -> Path:
    return compile_c(
        f"load-{flavour}", HERE / "native/guest.c", f"-I{build.source(flavour)}/xen/include/public",
        "-m32", "-ffreestanding", "-nostdlib", "-static", "-fno-pic", "-fno-stack-protector",
        "-mgeneral-regs-only", "-Wl,-Ttext-segment=0x100000,--build-id=none",
    )  # fmt: skip


def _dom0_programs(flavour: str) -> dict[str, Path]:
    """dom0/*.c, built on this flavour's libraries."""
    usr = build.tools(flavour) / "usr"
    flags = (
        f"-I{usr}/include", f"-L{usr}/lib", f"-Wl,-rpath-link={usr}/lib", "-D__XEN_TOOLS__",
        "-lxenlight", "-lxenctrl", "-lxencall", "-lxenforeignmemory", "-lxentoollog",
    )  # fmt: skip
    return {
        f"usr/bin/{program.stem}": compile_c(
            f"{program.stem}-{flavour}", program, *flags, needs=[usr / "lib/libxenlight.so"]
        )
        for program in sorted(HERE.glob("dom0/*.c"))
    }


def _libraries(programs: Iterable[Path], lib: Path) -> dict[str, Path]:
    listing = run("ldd", *programs, env={"LD_LIBRARY_PATH": str(lib)})
    found = {f"usr/lib/{n}": Path(p) for n, p in re.findall(r"(\S+) => (/.+) \(0x", listing)}
    for loaded in ("lib64/ld-linux-x86-64.so.2", "lib/x86_64-linux-gnu/libgcc_s.so.1"):
        found[loaded] = Path("/", loaded)
    return found


def _cpio(name: str, files: Mapping[str, Path]) -> Path:
    def pack(out: Path) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            root = Path(scratch)
            for folder in ("bin", "proc", "sys", "root"):
                (root / folder).mkdir()
            (root / "bin/sh").symlink_to("busybox")
            for inside, outside in files.items():
                (root / inside).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(outside, root / inside)
            names = "\n".join(str(path.relative_to(root)) for path in sorted(root.rglob("*")))
            run("cpio", "-o", "-Hnewc", "-R0:0", "-O", out, cwd=root, stdin=names)

    return cached(name, files.values(), pack)


@cache
def initramfs(tools: str, linux_guests: bool, stock_xl_too: bool = False) -> Path:
    dist = build.tools(tools)
    busybox = {"bin/busybox": Path("/bin/busybox")}
    programs = {name: dist / name for name in PROGRAMS} | _dom0_programs(tools)
    files = {
        **busybox,
        **programs,
        **_libraries(programs.values(), dist / "usr/lib"),
        **{f"lib/modules/{name}.ko": debian.linux() / f"{name}.ko" for name in MODULES},
        **{f"root/{path.name}": path for path in sorted(HERE.glob("examples/*"))},
        "init": HERE / "dom0/init",
        "usr/bin/lab-reset": HERE / "dom0/lab-reset",
        "etc/xen/xl.conf": HERE / "dom0/xl.conf",
        "guests/load": _load_guest(tools),
    }
    if linux_guests:
        files["guests/vmlinux"] = vmlinux()
        files["guests/initrd"] = _cpio("guest", {**busybox, "init": HERE / "dom0/guest-init"})
    if stock_xl_too:
        stock = build.tools("stock") / "usr"
        for name, path in _libraries([stock / "sbin/xl"], stock / "lib").items():
            if path.is_relative_to(stock):
                files[f"stock/{Path(name).name}"] = path
        files["stock/xl"] = stock / "sbin/xl"
    return _cpio(f"dom0-{tools}{'-linux' * linux_guests}{'-stock' * stock_xl_too}", files)
