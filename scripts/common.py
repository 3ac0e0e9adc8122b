"""Paths, progress messages and child processes, shared by every script."""

import fcntl
import os
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
JOBS = len(os.sched_getaffinity(0))


class Failure(Exception):
    """Something that the user can mend; the message says what."""


def say(message: str) -> None:
    print(f"==> {message}", file=sys.stderr, flush=True)


@contextmanager
def step(message: str) -> Iterator[None]:
    """Announce a slow step, and then how long it took."""
    say(message)
    start = time.monotonic()
    yield
    print(f"    done in {time.monotonic() - start:.0f} s", file=sys.stderr, flush=True)


@contextmanager
def locked(name: str) -> Iterator[None]:
    """Keep other processes out of one part of build/."""
    (BUILD / "locks").mkdir(parents=True, exist_ok=True)
    with (BUILD / "locks" / name).open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


@contextmanager
def command_line() -> Iterator[None]:
    """End the program with a message, not a traceback, on a Failure or Ctrl-C."""
    try:
        yield
    except Failure as failure:
        sys.exit(f"error: {failure}")
    except KeyboardInterrupt:
        sys.exit(130)


def run(
    *argv: str | Path,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    stdin: str = "",
) -> str:
    """Return a command's output; raise Failure, with the end of it, if the command fails."""
    done = subprocess.run(
        argv,
        cwd=cwd,
        env={**os.environ, "LC_ALL": "C", **(env or {})},
        input=stdin.encode(errors="surrogateescape"),
        capture_output=True,
        check=False,
    )
    out, err = (data.decode(errors="surrogateescape") for data in (done.stdout, done.stderr))
    if done.returncode:
        tail = "\n".join((out + err).splitlines()[-40:])
        how = f" on signal {-done.returncode}" if done.returncode < 0 else ""
        raise Failure(f"`{' '.join(map(str, argv[:6]))}` failed{how}:\n{tail}")
    return out
