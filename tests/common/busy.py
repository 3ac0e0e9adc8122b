"""A machine that has other work to do."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from scripts.common import JOBS


@contextmanager
def busy_cores() -> Iterator[None]:
    hogs = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(JOBS)]
    try:
        yield
    finally:
        for hog in hogs:
            hog.kill()
            hog.wait()
