"""Compiles Xen's scheduler files, unmodified and on Xen's own headers, with the shim."""

import hashlib
import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

from scripts import build
from scripts.common import BUILD, JOBS, run, step
from scripts.tree import Tree

NATIVE = Path(__file__).parent / "native"
SCHED = "common/sched"
SCHEDULER_FILES = (
    "caches.c", "core.c", "cpupool.c", "credit*.c", "home.c", "locality.c", "plan*.c",
    "../numa-history.c",
)  # fmt: skip
HELPER_FILES = ("common/bitmap.c", "arch/x86/bitops.c", "lib/ctype.c")
XEN_FLAGS = (
    "-nostdinc", "-fno-builtin", "-fno-strict-aliasing", "-std=gnu99", "-D__XEN__",
    "-DHAVE_AS_NEGATIVE_TRUE", "-DHAVE_AS_CLAC_STAC", "-DHAVE_AS_NOPS_DIRECTIVE",
    "-DXEN_IMG_OFFSET=0", "-mno-red-zone", "-mno-sse", "-Iinclude",
    "-Iarch/x86/include", "-Iarch/x86/include/generated", "-Wa,-Iinclude",
    "-include", "xen/config.h", "-include", "sim-config.h",
)  # fmt: skip
FLAGS = ("-O2", "-g", "-Wall", "-Werror", "-ffunction-sections", "-fdata-sections", "-no-pie")
SANITIZERS = ("-fsanitize=address,undefined", "-fno-sanitize-recover=all")
# Has the compiler call a hook in lines.c before each store.
HOOK_STORES = (
    "-fsanitize=kernel-address", "--param=asan-instrumentation-with-call-threshold=0",
    "--param=asan-instrument-reads=0", "--param=asan-stack=0", "--param=asan-globals=0",
)  # fmt: skip


def _fixed_sources(folder: Path) -> Path:
    """The scheduler with all of the series' fixes, and none of its features."""
    tree = Tree()
    fixed = tree.alone("fixes")
    tree.git("archive", "-o", folder / "sched.tar", f"{fixed}:xen", SCHED, "include/xen")
    run("tar", "-xf", "sched.tar", cwd=folder)
    return folder / SCHED


@cache
def program(flavour: str, count_stores: bool = False, large: bool = False) -> Path:
    """A flavour of the build, where debug adds ASan and UBSan; or "fixed": stock with our fixes."""
    base = "stock" if flavour == "fixed" else flavour
    build.hypervisor(base)
    xen = build.source(base) / "xen"
    folder = BUILD / "sim" / (flavour + "-stores" * count_stores + "-large" * large)
    folder.mkdir(parents=True, exist_ok=True)

    digest = hashlib.sha256(build.unpack("patched" if flavour == "fixed" else flavour).encode())
    for path in (Path(__file__), *sorted(NATIVE.rglob("*.*"))):
        digest.update(path.read_bytes())
    stamp = folder / "built"
    if stamp.exists() and stamp.read_text() == digest.hexdigest():
        return folder / "sim"

    with step(f"Building the {flavour} simulator"):
        shutil.rmtree(folder)
        folder.mkdir()
        sched = _fixed_sources(folder) if flavour == "fixed" else xen / SCHED
        xens = [file for pattern in SCHEDULER_FILES for file in sorted(sched.glob(pattern))]
        xens += [xen / name for name in HELPER_FILES]
        headers = [f"-I{each}/include" for each in (NATIVE, folder)]
        flags = FLAGS + (SANITIZERS if flavour == "debug" else ()) + ("-DSIM_NR_CPUS=1024",) * large

        def compile_one(source: Path) -> Path:
            out = folder / f"{'xen' if source in xens else 'shim'}-{source.stem}.o"
            more = () if source.name == "libc.c" else (*headers, *XEN_FLAGS)
            if count_stores:
                more += ("-DSIM_COUNT_STORES", *(HOOK_STORES if source in xens else ()))
            env = {"CCACHE_DIR": str(BUILD / "ccache")}
            run("ccache", "gcc", *flags, *more, "-c", source, "-o", out, cwd=xen, env=env)
            return out

        with ThreadPoolExecutor(JOBS) as pool:
            objects = list(pool.map(compile_one, [*xens, *NATIVE.glob("*.c")]))
        link = f"-Wl,--gc-sections,-T,{NATIVE}/sections.lds"
        run("gcc", *flags, *objects, link, "-o", folder / "sim")
        stamp.write_text(digest.hexdigest())
    return folder / "sim"
