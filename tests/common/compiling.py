"""Files that the tests make once, and C programs that they compile."""

import ctypes
import hashlib
import shutil
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path

from scripts.common import BUILD, ROOT, locked, run

CACHE = BUILD / "lab"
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


def compile_c(name: str, program: Path, *flags: str | Path, needs: Iterable[Path] = ()) -> Path:
    inputs = [program, *sorted(program.parent.glob("*.h")), *needs]
    return cached(name, inputs, lambda out: run(*CC, program, *flags, "-o", out))


@cache
def policy(*names: str) -> ctypes.CDLL:
    """Files of libxl's policies, as they ship."""
    first, *others = (ROOT / f"tools/libxl/numa/policy/{name}.c" for name in names)
    flags = ("-shared", "-fPIC", "-Wno-missing-field-initializers")
    return ctypes.CDLL(str(compile_c(f"policy-{names[0]}", first, *others, *flags, needs=others)))
