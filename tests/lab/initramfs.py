"""The root file systems of dom0 and of the Linux guests."""

import re
import shutil
import tempfile
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path

from scripts import build, debian
from scripts.common import run
from tests.common.compiling import cached, compile_c
from tests.lab import images, libvirtd
from tests.lab.images import HERE

# A path inside, and the file that goes there.
Files = dict[str, Path]

PROGRAMS = (
    "usr/sbin/xl",
    "usr/sbin/xenstored",
    "usr/sbin/xenconsoled",
    "usr/sbin/xen-hptool",
    "usr/sbin/xentop",
    "usr/sbin/xentrace",
    "usr/bin/xenalyze",
    "usr/bin/xenstore-read",
    "usr/bin/xenstore-rm",
    "usr/bin/xenstore-write",
    "usr/lib/xen/bin/xen-init-dom0",
    "usr/lib/xen/bin/xenconsole",
    "usr/lib/xen/bin/libxl-save-helper",
)
BUSYBOX = {"bin/busybox": Path("/bin/busybox")}


def libraries(programs: Iterable[Path], *search: Path) -> Files:
    listing = run("ldd", *programs, env={"LD_LIBRARY_PATH": ":".join(map(str, search))})
    found = {f"usr/lib/{n}": Path(p) for n, p in re.findall(r"(\S+) => (/.+) \(0x", listing)}
    for loaded in ("lib64/ld-linux-x86-64.so.2", "lib/x86_64-linux-gnu/libgcc_s.so.1"):
        found[loaded] = Path("/", loaded)
    return found


def modules(*names: str) -> Files:
    return {f"lib/modules/{name}.ko": images.module(name) for name in names}


def cpio(name: str, files: Files) -> Path:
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

    return cached(name, [Path(__file__), *files.values()], pack)


def lab_files() -> Files:
    """What every dom0 has, whoever built its Xen tools."""
    return {
        **BUSYBOX,
        **modules("xen-privcmd", "xenfs", "xen-evtchn", "xen-gntdev", "xen-gntalloc"),
        **{f"root/{path.name}": path for path in sorted(HERE.glob("examples/*"))},
        **{f"usr/bin/{path.name}": path for path in sorted(HERE.glob("dom0/lab-*"))},
        "init": HERE / "dom0/init",
        "etc/xen/xl.conf": HERE / "dom0/xl.conf",
        "guests/load": images.tiny_guest("load", "guest.c"),
        "guests/probe": images.tiny_guest("probe", "probe.c"),
    }


def built_tools(flavour: str) -> Files:
    """Xen's tools, and dom0/*.c on the same libraries."""
    usr = build.tools(flavour) / "usr"
    flags = (
        f"-I{usr}/include", f"-L{usr}/lib", f"-Wl,-rpath-link={usr}/lib", "-D__XEN_TOOLS__",
        "-lxenlight", "-lxenctrl", "-lxencall", "-lxenforeignmemory", "-lxentoollog",
        "-lxendevicemodel", "-lxenevtchn",
    )  # fmt: skip
    programs = {name: usr.parent / name for name in PROGRAMS}
    for source in sorted(HERE.glob("dom0/*.c")):
        programs[f"usr/bin/{source.stem}"] = compile_c(
            f"{source.stem}-{flavour}", source, *flags, needs=[usr / "lib/libxenlight.so"]
        )
    return programs | libraries(programs.values(), usr / "lib")


def linux_guest() -> Files:
    initrd = cpio("guest", {**BUSYBOX, "init": HERE / "guest/init"})
    return {"guests/vmlinux": images.vmlinux(), "guests/initrd": initrd, **modules("xen-pciback")}


def workloads() -> Files:
    """A larger initramfs for Linux guests, whose `lab_work=` picks a case of guest/lab-work."""
    programs = {"usr/bin/sysbench": Path("/usr/bin/sysbench")}
    for source in sorted(HERE.glob("guest/*.c")):
        programs[f"usr/bin/{source.stem}"] = compile_c(source.stem, source)
    files = {
        **BUSYBOX,
        **programs,
        **libraries(programs.values()),
        **modules("xen-blkfront", "xen-netfront", "virtio_blk"),
        "init": HERE / "guest/init",
        "usr/bin/lab-work": HERE / "guest/lab-work",
    }
    backends = modules("brd", "xen-blkback", "xen-netback")
    return {"guests/initrd-work": cpio("guest-work", files), **backends}


def boot_disk(work: str) -> Path:
    """For one kind of work. QEMU's own way to load a kernel takes minutes under emulation."""
    files = {"vmlinuz": debian.linux("vmlinuz-*"), "initrd": workloads()["guests/initrd-work"]}
    menu = "default vmlinuz initrd=initrd console=hvc0 quiet mitigations=off cryptomgr.notests"
    menu += " xen_emul_unplug=nics"  # or Linux has QEMU take its disk away

    def make(out: Path) -> None:
        run("mformat", "-C", "-t40", "-h64", "-s32", "-i", out)
        for name, path in files.items():
            run("mcopy", "-i", out, path, f"::{name}")
        run("mcopy", "-i", out, "-", "::syslinux.cfg", stdin=f"{menu} lab_work={work}\n")
        run("syslinux", "--install", out)

    return cached(f"boot-disk-{work}", [Path(__file__), *files.values()], make)


def device_model(work: str) -> Files:
    """Debian's QEMU and BIOS and our hvmloader, for a real HVM guest."""
    root = debian.unpacked("device-model", "qemu-system-xen")
    qemu = root / "usr/libexec/xen-qemu-system-i386"
    return {
        "usr/bin/qemu-xen": qemu,
        **libraries([qemu], build.tools("patched") / "usr/lib"),
        "usr/lib/xen/boot/hvmloader": build.hvmloader(),
        "guests/bios.bin": Path("/usr/share/seabios/bios-256k.bin"),
        "guests/keymaps/en-us": Path("/usr/share/qemu/keymaps/en-us"),
        "guests/disk": boot_disk(work),
    }


def stock_xl() -> Files:
    """In /stock, with its libraries. Without LD_LIBRARY_PATH it runs on the host's own."""
    usr = build.tools("stock") / "usr"
    files = {"xl": usr / "sbin/xl"} | libraries([usr / "sbin/xl"], usr / "lib")
    return {
        f"stock/{Path(name).name}" if path.is_relative_to(usr) else name: path
        for name, path in files.items()
    }


def libvirt(root: Path, driver: Path) -> Files:
    programs = libvirtd.programs(root, driver)
    search = (root / libvirtd.LIB, build.tools("patched") / "usr/lib")
    return {**programs, **libraries(programs.values(), *search), **dict(libvirtd.cpu_map())}


def stored() -> Files:
    """tests/stored. Busybox cannot undo xz's delta filter, so saved guests go in as gzip."""
    files = {}
    for path in sorted(HERE.parent.glob("stored/*/*")):
        name = f"stored/{path.parent.name}/{path.name}"
        if path.suffix == ".xz":
            files[name.removesuffix("xz") + "gz"] = images.xz_to_gzip(path)
        else:
            files[name] = path
    return files


EXTRAS: dict[str, Callable[[], Files]] = {
    "linux": linux_guest,
    "workloads": workloads,
    "libvirt": lambda: libvirt(Path("/"), libvirtd.driver()),
    "libvirt-packages": lambda: libvirt(libvirtd.our_root(), libvirtd.our_root() / libvirtd.DRIVER),
    "stored": stored,
    "stock-xl": stock_xl,
    "qemu": lambda: device_model("verify"),
    "qemu-topology": lambda: device_model("topology"),
    "qemu-bound": lambda: device_model("bound"),
}


@cache
def dom0(tools: str, extras: tuple[str, ...] = ()) -> Path:
    files = lab_files() | built_tools(tools)
    for extra in extras:
        files = EXTRAS[extra]() | files
    return cpio("-".join(("dom0", tools, *extras)), files)
