"""How the commands' time grows with the number of guests, and `xl create` beside stock's."""

import statistics
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from tests.common.shapes import SHAPES
from tests.lab import xl
from tests.lab.host import Host, boot
from tests.lab.qemu import Machine

FEW, MANY = 10, 100
TURNS = 9
CREATE = "xl create -qep /tmp/guest.cfg"
# The seconds that a command sleeps are not counted.
COMMANDS = {
    "xl numa-list": 0,
    "xl numa-list --prometheus": 0,
    "xl numa-place /tmp/guest.cfg": 0,
    "xl node-affinity s1 auto": 0,
    "xl numa-move -n s1 auto": 0,
    "xl numa-drain -n 1-2": 0,
    "xl numa-balance -n -i 1": 3,
}


@dataclass(frozen=True)
class Timing:
    command: str
    few: float  # median seconds, with FEW guests
    many: float


def _seconds(host: Host, command: str) -> float:
    start = time.monotonic()
    host.run(f"{command} >/dev/null")
    return time.monotonic() - start


def _creations(hosts: Sequence[Host]) -> list[float]:
    """The hosts take turns, as the real machine's speed drifts."""
    times: list[list[float]] = [[] for _ in hosts]
    for _ in range(2 * TURNS):
        for host, own in zip(hosts, times, strict=True):
            own.append(_seconds(host, CREATE))
            host.run("xl destroy g1")
    return [statistics.median(own) for own in times]


def _with_guests(hosts: Sequence[Host], first: int, last: int) -> dict[str, float]:
    for host in hosts:
        host.run(xl.write_command(xl.load_config(1, memory=8, vcpus=1)))
        create = f"""{CREATE} "name='s$n'" || exit"""
        host.run(f"for n in $(seq {first} {last}); do {create}; done", timeout=1800)

    ours, stock = _creations(hosts)
    return {"xl create": ours, "xl create, on stock Xen": stock} | {
        command: statistics.median(_seconds(hosts[0], command) for _ in range(TURNS)) - sleeps
        for command, sleeps in COMMANDS.items()
    }


def measure() -> list[Timing]:
    with ExitStack() as stack:
        machines = (Machine(SHAPES["crossed"], xen=f, tools=f) for f in ("patched", "stock"))
        hosts = [stack.enter_context(boot(machine)) for machine in machines]
        few, many = _with_guests(hosts, 1, FEW), _with_guests(hosts, FEW + 1, MANY)
    return [Timing(command, few[command], many[command]) for command in few]


def misses(timings: Sequence[Timing]) -> Iterator[str]:
    ours, stock, *_ = timings
    for guests, ratio in ((FEW, ours.few / stock.few), (MANY, ours.many / stock.many)):
        if ratio > 1:
            yield f"xl create among {guests} guests: {ratio:.2f} times stock's time"
    for each in timings:
        if each.many / each.few > MANY / FEW:
            yield f"{each.command}: {each.many / each.few:.1f} times as long with {MANY} guests"
