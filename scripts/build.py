"""Builds a flavour of Xen and its tools into build/FLAVOUR/dist, redoing only what changed."""

import shutil
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path

from scripts.common import BUILD, JOBS, Failure, command_line, locked, run, step
from scripts.tree import BASE, Tree

FLAVOURS = ("patched", "stock", "debug")

# Leaves out everything that Xen's build would download, and what the lab does not run.
CONFIGURE = [
    "--prefix=/usr",
    "--libdir=/usr/lib",
    "--with-system-qemu",
    *(
        f"--disable-{part}"
        for part in (
            "stubdom", "seabios", "rombios", "ipxe", "ovmf", "qemu-traditional", "pvshim",
            "docs", "ocamltools", "golang", "systemd", "pygrub", "xsmpolicy",
        )
    ),
    # configure would use these if it found them, and the build would depend on what is installed.
    *(f"ac_cv_header_{name}_h=no" for name in ("bzlib", "lzo_lzo1x", "valgrind_memcheck")),
    "PKG_CONFIG_LIBDIR=/nonexistent",
    "libzstd_CFLAGS=-I/usr/include",
    "libzstd_LIBS=-lzstd",
]  # fmt: skip
KCONFIG = ["CONFIG_EXPERT=y", "CONFIG_UNSUPPORTED=y", "CONFIG_SCHED_NULL=y", "CONFIG_SCHED_RTDS=y"]
KCONFIG_DEBUG = [
    "CONFIG_DEBUG=y", "CONFIG_DEBUG_LOCKS=y", "CONFIG_SCRUB_DEBUG=n", "CONFIG_SHADOW_PAGING=y",
    # One fails on QEMU's processor, and its warning holds up each boot for 3 s.
    "CONFIG_SELF_TESTS=n",
]  # fmt: skip
KCONFIG_OF = {
    "patched": ["CONFIG_DEBUG=n"],
    "stock": ["CONFIG_DEBUG=n"],
    "debug": KCONFIG_DEBUG,
    "first": ["CONFIG_DEBUG=n"],  # the first part alone
    "ubsan": [*KCONFIG_DEBUG, "CONFIG_UBSAN=y"],
}
# In build order.
TOOLS = (
    "include", "libs", "xenstored", "xs-clients", "console", "helpers", "xl", "misc", "xentrace",
    "xentop",
)  # fmt: skip


def source(flavour: str) -> Path:
    return BUILD / flavour / "src"


def dist(flavour: str) -> Path:
    return BUILD / flavour / "dist"


def environment(folder: Path) -> dict[str, str]:
    return {
        "PATH": "/usr/lib/ccache:/usr/sbin:/usr/bin:/sbin:/bin",
        # Relative paths let the flavours share objects.
        "CCACHE_DIR": str(BUILD / "ccache"),
        "CCACHE_BASEDIR": str(folder),
        "CCACHE_NOHASHDIR": "1",
        # Spares a cold build the preprocessor's second run.
        "CCACHE_DEPEND": "1",
        # Our own make's variables mean other things to Xen's.
        "MAKEFLAGS": "",
        "MAKELEVEL": "",
        # Xen's build asks git for a version, and must not find this repository.
        "GIT_CEILING_DIRECTORIES": str(BUILD),
    }


def run_make(flavour: str, folder: str, *arguments: str, **env: str) -> None:
    run(
        "make", f"-j{JOBS}", "-C", source(flavour) / folder, *arguments,
        f"DESTDIR={dist(flavour)}", env=environment(source(flavour)) | env,
    )  # fmt: skip


def make_tools(flavour: str, *arguments: str, for_libraries: tuple[str, ...] = ()) -> None:
    if not (source(flavour) / "config/Tools.mk").exists():
        run("./configure", *CONFIGURE, cwd=source(flavour), env=environment(source(flavour)))
    for folder in TOOLS:
        more = for_libraries if folder == "libs" else ()
        run_make(flavour, f"tools/{folder}", *arguments, *more)


@cache
def unpack(flavour: str) -> str:
    """Put the flavour's source in place, with any edits in build/tree; return its git tree."""
    if flavour not in KCONFIG_OF:
        raise Failure(f"there is no flavour {flavour!r}; choose from {', '.join(KCONFIG_OF)}")
    with locked("tree"):
        return _unpack(flavour)


def _unpack(flavour: str) -> str:
    tree = Tree()
    tree.update()
    base = tree.git("rev-parse", f"{BASE}^{{tree}}").strip()
    if flavour == "first":
        wanted = tree.alone("affinity")
    else:
        wanted = base if flavour == "stock" else tree.snapshot()

    home = BUILD / flavour
    recipe = f"{base} {BUILD} {CONFIGURE} {TOOLS}"
    if not (dist(flavour).exists() and (home / "recipe").read_text() == recipe):
        shutil.rmtree(home, ignore_errors=True)
        source(flavour).mkdir(parents=True)
        (home / "recipe").write_text(recipe)
        dist(flavour).mkdir()
    tree.check_out(wanted, home)
    return wanted


def _build(
    flavour: str, part: str, make: Callable[[], None], *inputs: str, extra: str = ""
) -> Path:
    state = Tree().git("rev-parse", *(f"{unpack(flavour)}:{path}" for path in inputs)) + extra
    stamp = BUILD / flavour / f"{part}.built"
    with locked(f"{flavour}-{part}"):
        if not (stamp.exists() and stamp.read_text() == state):
            with step(f"Building the {flavour} {part}"):
                stamp.unlink(missing_ok=True)
                make()
                stamp.write_text(state)
    return dist(flavour)


@cache
def hypervisor(flavour: str) -> Path:
    options = "\n".join(KCONFIG + KCONFIG_OF[flavour])

    def make() -> None:
        # A .config that is written anew has everything recompiled.
        asked = BUILD / flavour / "options"
        if not (asked.exists() and asked.read_text() == options):
            (source(flavour) / "xen/.config").write_text(options + "\n")
        run_make(flavour, "xen", "olddefconfig")
        asked.write_text(options)
        run_make(flavour, "xen", "install")

    return _build(flavour, "hypervisor", make, "xen", extra=options)


@cache
def tools(flavour: str) -> Path:
    def make() -> None:
        # abidiff reads the libraries' types.
        make_tools(flavour, "install", "debug=n", "EXTRA_CFLAGS_XEN_TOOLS=-g")

    return _build(flavour, "tools", make, "tools", "xen/include/public")


@cache
def hvmloader() -> Path:
    """Only the tests of real HVM guests need it."""
    folder = "tools/firmware/hvmloader"
    tools("patched")
    _build("patched", "hvmloader", lambda: run_make("patched", folder), folder, "tools/libacpi")
    return source("patched") / folder / "hvmloader"


if __name__ == "__main__":
    with command_line():
        if sys.argv[2:] != ["tools"]:
            hypervisor(sys.argv[1])
        if sys.argv[2:] != ["hypervisor"]:
            print(tools(sys.argv[1]))
