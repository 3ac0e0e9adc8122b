"""What a move costs the guest, a bystander and other commands."""

import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import NamedTuple

from scripts.common import say
from tests.common.cases import TWO
from tests.lab import probe, xl
from tests.lab.host import Host, boot
from tests.lab.qemu import Machine

ROUNDS = 4
MIB = 256
SLICE_SECONDS = 0.4
SIZES = (256, 1024, 8192)
# An emulated pCPU answers no IPI during a work unit, so units are as short as two real cores allow.
UNITS_A_SECOND = 6000
# A sweep that takes this much longer than the usual one was stalled.
STALLED_SECONDS = 0.0002
# The backends' counts of bytes or sectors.
COUNTERS = {
    "disk": "/sys/bus/xen-backend/devices/vbd-*/statistics/rd_sect",
    "network": "/sys/class/net/vif*/statistics/rx_bytes",
}

Figures = Iterator[tuple[str, float]]


@dataclass(frozen=True)
class Figure:
    name: str
    ours: float
    release: float | None = None  # of the release before, in results that c173eb5 stored


class Window(NamedTuple):
    seconds: float
    before: str
    after: str


def _during(host: Host, command: str, reading: str = ":") -> Window:
    """Runs a command between two readings."""
    mark = f"echo @; {reading}; echo @; cut -d' ' -f1 /proc/uptime; echo @"
    out = host.run(f"set -e; {mark}; {{ {command}; }} >&2; {mark}", timeout=900).split("@")
    return Window(float(out[5]) - float(out[2]), out[1], out[4])


def _warm_up(host: Host, name: str) -> None:
    """QEMU's first write to a page of the host is slow, so two moves go unmeasured."""
    host.run(f"labctl shuttle $(xl domid {name}) 2 0 1", timeout=900)


def _by_turns(host: Host, name: str, reading: str) -> tuple[list[Window], list[Window]]:
    """Windows with a move of the guest from node 1 or back, and windows without one."""
    _warm_up(host, name)
    moving, still = [], []
    for turn in range(ROUNDS):
        moving.append(_during(host, f"xl numa-move {name} {turn % 2}", reading))
        time.sleep(1)
        still.append(_during(host, "sleep 2", reading))
    return moving, still


def _ratio(moving: Sequence[Window], still: Sequence[Window], count: Callable[[str], int]) -> float:
    during, usual = (
        sum(count(w.after) - count(w.before) for w in windows) / sum(w.seconds for w in windows)
        for windows in (moving, still)
    )
    return during / usual


def _percentile(counts: Sequence[int], share: float) -> int:
    return next(i for i, n in enumerate(accumulate(counts)) if n >= share * sum(counts))


def _stall_seconds(moving: Sequence[Window]) -> float:
    """The 99th percentile of the sweeps that were stalled, less a usual sweep."""
    counts = [0] * probe.BINS
    for window in moving:
        before, after = (probe.Report.parse(text).sweeps for text in window[1:])
        counts = [n + new - old for n, new, old in zip(counts, after, before, strict=True)]
    usual = _percentile(counts, 0.5)
    first = usual + round(STALLED_SECONDS / probe.BIN_SECONDS)
    return (first + _percentile(counts[first:], 0.99) + 1 - usual) * probe.BIN_SECONDS


def _busy_guest(host: Host, vcpus: int) -> Figures:
    host.ledger.set_every_cost(vcpus / UNITS_A_SECOND)
    # Either guest, as a whole, writes to every 2 MiB as often: two real cores cannot do more.
    line = f"id=1 every={max(vcpus // 2, 1)}"
    domid = probe.create(host, "g", line, memory=MIB, vcpus=vcpus, node_affinity=1)
    copies = host.run("labctl time-copy").split()
    moving, still = _by_turns(host, "g", probe.command(domid))
    copies += host.run("labctl time-copy").split()
    yield (
        f"speed, {vcpus} vCPUs",
        _ratio(moving, still, lambda text: sum(probe.Report.parse(text).rounds)),
    )
    yield f"stall, {vcpus} vCPUs, ms", 1000 * _stall_seconds(moving)
    yield f"copying 4 MiB, {vcpus} vCPUs, ms", 1000 * statistics.median(map(float, copies))
    yield f"stall without a move, {vcpus} vCPUs, ms", 1000 * _stall_seconds(still)
    yield f"MiB/s, {vcpus} vCPUs", MIB / statistics.median(w.seconds for w in moving)
    host.run("lab-reset")


def _windows_timer(host: Host) -> Figures:
    domid = probe.create(host, "g", "", **probe.WITH_VIRIDIAN, memory=MIB, node_affinity=1)
    lag = probe.reference_lag(host, domid)
    before = probe.read(host, domid)
    for turn in range(ROUNDS):
        host.run(f"xl numa-move g {turn % 2}")
    yield "ticks lost", probe.wait_for_progress(host, domid).ticks_lost_since(before)
    yield "reference time lost, ms", 1000 * (probe.reference_lag(host, domid) - lag)
    host.run("lab-reset")


def _other_commands(host: Host) -> Figures:
    xl.create(host, 1, flags="-p", memory=2 * MIB, node_affinity=1)
    commands = {
        "xl list": "for i in 1 2 3 4 5; do xl list; done",
        "xl create": xl.create_command(xl.load_config(2), "-p"),
    }
    seconds = defaultdict(list)
    for _ in range(ROUNDS):
        for moving in (False, True):
            if moving:
                moves = "xl numa-move g1 0; xl numa-move g1 1"
                host.run(
                    f"(until [ -e /tmp/stop ]; do {moves}; done; rm /tmp/stop) >/tmp/log 2>&1 &"
                )
                time.sleep(1)
            for name, command in commands.items():
                seconds[name, moving].append(_during(host, command).seconds)
            if moving:
                host.run("touch /tmp/stop; while [ -e /tmp/stop ]; do sleep 0.2; done")
            host.run("xl destroy g2")
    for name in commands:
        yield f"time of {name}", sum(seconds[name, True]) / sum(seconds[name, False])
    host.run("lab-reset")


def _sizes(host: Host, sizes: Sequence[int]) -> Figures:
    for mib in sizes:
        xl.create(host, 1, flags="-p", memory=mib, node_affinity=1)
        _warm_up(host, "g1")
        window = _during(host, "/bin/time -o /tmp/peak -f %M xl numa-move g1 0")
        yield f"MiB/s, paused, {mib} MiB", mib / window.seconds
        yield f"xl's memory, {mib} MiB, KiB", int(host.run("cat /tmp/peak"))
        host.run("lab-reset", timeout=900)


def _holes(host: Host) -> Figures:
    for name, line in (("dense", "id=1"), ("scattered over 1 TiB", "id=1 scatter=1000")):
        probe.create(host, "g", line, memory=114, vcpus=1, shadow_memory=16, node_affinity=1)
        host.run("xl pause g")
        yield f"114 MiB {name}, s", _during(host, "xl numa-move g 0").seconds
        host.run("lab-reset")


def _stop_and_go(host: Host, move: str, counter: str) -> list[float]:
    """The counter's rate in slices of time: with xl moving, with xl stopped, and so on."""
    mark = "read -r count <$counter; read -r now _ </proc/uptime; echo $now $count"
    out = host.run(
        f"counter=$(echo {counter}); {move} >&2 & sleep 1; "
        f"while kill -CONT $! 2>/dev/null; do {mark}; sleep {SLICE_SECONDS}; "
        f"kill -STOP $! 2>/dev/null || break; {mark}; sleep {SLICE_SECONDS}; done; wait $!",
        timeout=900,
    )
    marks = [[float(word) for word in line.split()] for line in out.splitlines()]
    rates = [(b[1] - a[1]) / (b[0] - a[0]) for a, b in pairwise(marks)]
    return rates[: len(rates) // 2 * 2]


def _throughput(host: Host, figure: str, name: str, counter: str) -> Figures:
    """On two real cores, the rate of I/O drifts by a quarter within seconds."""
    _warm_up(host, name)
    rates = [
        rate
        for turn in range(ROUNDS)
        for rate in _stop_and_go(host, f"xl numa-move {name} {turn % 2}", counter)
    ]
    moving, still = rates[::2], rates[1::2]
    gaps = [a - b for a, b in zip(moving, still, strict=True)]
    yield figure, sum(moving) / sum(still)
    yield f"standard error of {figure}", statistics.stdev(gaps) * len(gaps) ** 0.5 / sum(still)


def _input_and_output(host: Host) -> Figures:
    host.run(f"{xl.START_BACKENDS}; nc -ll -p 9 -e dd of=/dev/null bs=64k >/dev/null 2>&1 &")
    for work, counter in COUNTERS.items():
        host.run(xl.create_command(xl.work_config("io", work, **xl.IO, vcpus=1, node_affinity=1)))
        xl.create(host, 1, flags="-p", memory=MIB, node_affinity=1)
        xl.wait_for("the guest's I/O", lambda: xl.results(host, "io"), timeout=600)
        yield from _throughput(host, f"{work} throughput", "io", counter)
        yield from _throughput(host, f"a bystander's {work}", "g1", counter)
        host.run("lab-reset; rm -f /var/log/xen/guest-io.log")


def _figures() -> Figures:
    # dom0 has a vCPU for the move and one for its other work, as on any real host.
    def machine(cpus: int, mib: int, *extras: str) -> Machine:
        shape = TWO.with_cpus(cpus).with_memory(mib + 1024, mib)
        return Machine(shape, "credit2", xen_arguments="dom0_max_vcpus=2", extras=extras)

    with boot(machine(4, 1024)) as host:
        yield from _busy_guest(host, 1)
        yield from _busy_guest(host, 2)
        yield from _windows_timer(host)
        yield from _holes(host)
        yield from _sizes(host, SIZES[:1])
        yield from _other_commands(host)
    with boot(machine(9, 1024)) as host:
        yield from _busy_guest(host, 16)
    with boot(machine(4, 1536, "linux", "workloads")) as host:
        yield from _input_and_output(host)
    with boot(machine(2, max(SIZES) + 1280)) as host:
        yield from _sizes(host, SIZES[1:])


def _announced(figures: Figures) -> Figures:
    for name, value in figures:
        say(f"{name}: {value:.2f}")
        yield name, value


def measure() -> list[Figure]:
    return [Figure(name, value) for name, value in _announced(_figures())]


def misses(figures: Sequence[Figure]) -> Iterator[str]:
    ours = {figure.name: figure.ours for figure in figures}
    for figure in figures:
        least = {
            "speed,": 0.9,
            "disk throughput": 0.8,
            "network throughput": 0.8,
            "a bystander's": 0.95,
        }
        most = {
            "stall,": ours.get(figure.name.replace("stall", "copying 4 MiB"), 0),
            "ticks lost": 0,
            "reference time lost": 1,
            "time of": 1.5,
        }
        for start, limit in least.items():
            if figure.name.startswith(start) and figure.ours < limit:
                yield f"{figure.name}: {figure.ours:.2f}, under {limit:.2f}"
        for start, limit in most.items():
            if figure.name.startswith(start) and figure.ours > limit:
                yield f"{figure.name}: {figure.ours:.2f}, over {limit:.2f}"
