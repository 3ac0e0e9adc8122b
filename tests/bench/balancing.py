"""`xl numa-balance` on real Xen: a crowded node, and a hot node that moves."""

import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass

from scripts.common import Failure
from tests.bench.cases import MODES, TWO
from tests.bench.measured import STARVED, CoreUse
from tests.lab import xl
from tests.lab.host import Host, boot
from tests.lab.qemu import Machine
from tests.lab.shapes import SHAPES, Shape

MIB = 64
PHASE_SECONDS = 120
HOT_NODES = (0, 1, 2)
STEP_SECONDS = 5


@dataclass(frozen=True)
class Crowded:
    sched: str
    seconds_to_local: float | None
    local: float
    throughput: dict[str, float]  # by mode, and "even" for three guests a node
    moves: int
    later_moves: int  # in a steady load, and then with bursts


@dataclass(frozen=True)
class Shifting:
    sched: str
    mode: str
    local: list[float]  # of each step
    throughput: list[float]


def _machine(shape: Shape, sched: str, mode: str) -> Machine:
    flavour = "patched" if mode == "ours" else "stock"
    return Machine(shape, sched, flavour, flavour)


def _create(host: Host, mode: str, guests: Iterable[int], node: int) -> None:
    if mode == "ours":
        xl.create_automatic(host, guests, node, memory=MIB)
        return
    soft = "all" if mode == "none" else f"node:{node}"
    hard = soft if mode == "pinned" else None
    for guest in guests:
        xl.create(host, guest, flags="-p", memory=MIB, cpus_soft=soft, cpus=hard)


def _labctl(host: Host, command: str, guests: Iterable[int]) -> None:
    host.run(f"labctl {command} {' '.join(map(str, guests))}")


def _start_balancer(host: Host) -> None:
    host.run("xl numa-balance --watch >/tmp/balance.log 2>&1 &")


def _moves(host: Host) -> int:
    return host.run("cat /tmp/balance.log").count("Moving domain")


def _throughput(host: Host) -> float:
    time.sleep(2)
    use = CoreUse()
    work = host.ledger.measure(STEP_SECONDS)
    if use.share() > STARVED:
        raise Failure("QEMU starved: this machine is too busy")
    return work.total / work.seconds


def crowded(sched: str) -> Crowded:
    """Six busy guests on node 0 of two."""
    throughput = {}
    busy = range(1, 7)
    with boot(_machine(TWO, sched, "stock")) as host:
        _create(host, "stock", busy, 0)
        _labctl(host, "unpause", busy)
        throughput["stock"] = _throughput(host)
        _labctl(host, "prepare", (n for guest in busy for n in (guest, 0xFF, -1, 256, 0)))
        throughput["pinned"] = _throughput(host)

    with boot(_machine(TWO, sched, "ours")) as host:
        _create(host, "ours", range(1, 10), 0)
        _create(host, "ours", range(10, 13), 1)
        even = (1, 2, 3, 10, 11, 12)
        _labctl(host, "unpause", even)
        throughput["even"] = _throughput(host)
        _labctl(host, "pause", even)

        _start_balancer(host)
        _labctl(host, "unpause", busy)
        start = time.monotonic()
        windows = (host.ledger.measure(2) for _ in range(40))
        local = any(work.local >= 0.98 for work in windows)
        seconds = time.monotonic() - start if local else None

        throughput["ours"] = _throughput(host)
        work, moves = host.ledger.measure(20), _moves(host)
        for _ in range(3):
            for command in ("unpause", "pause"):
                _labctl(host, command, (7, 8, 9))
                time.sleep(7 if command == "unpause" else 8)
        return Crowded(sched, seconds, work.local, throughput, moves, _moves(host) - moves)


def shifting(scheds: Sequence[str]) -> Iterator[Shifting]:
    """Three guests a node, of which one node's are busy. All the modes run at the same time."""
    shape = SHAPES["crossed"]
    settings = [(sched, mode) for sched in scheds for mode in MODES]

    def guests(node: int) -> range:
        return range(3 * node + 1, 3 * node + 4)

    with ExitStack() as stack, ThreadPoolExecutor(len(settings)) as pool:
        hosts = [stack.enter_context(boot(_machine(shape, *setting))) for setting in settings]

        def prepare(host: Host, setting: tuple[str, str]) -> None:
            for node in shape.nodes:
                _create(host, setting[1], guests(node), node)

        def play(host: Host, setting: tuple[str, str]) -> Shifting:
            result = Shifting(*setting, [], [])
            if result.mode == "ours":
                _start_balancer(host)
            for node in HOT_NODES:
                _labctl(host, "unpause", guests(node))
                for _ in range(PHASE_SECONDS // STEP_SECONDS):
                    work = host.ledger.measure(STEP_SECONDS)
                    result.local.append(work.local)
                    result.throughput.append(work.total / work.seconds)
                _labctl(host, "pause", guests(node))
            return result

        list(pool.map(prepare, hosts, settings))
        use = CoreUse()
        results = list(pool.map(play, hosts, settings))
        if use.share() > STARVED:
            raise Failure("QEMU starved: try one scheduler at a time, with SCHED=")
    yield from results


def misses(crowds: Sequence[Crowded], shifts: Sequence[Shifting]) -> Iterator[str]:
    for c in crowds:
        if c.seconds_to_local is None or c.seconds_to_local > 60 or c.local < 0.98:
            yield f"{c.sched}: not 98% local within 60 s"
        if c.throughput["ours"] < 0.98 * c.throughput["even"]:
            yield f"{c.sched}: throughput under 0.98 of an even placement"
        if c.later_moves:
            yield f"{c.sched}: {c.later_moves} moves after settling"
    for sched in sorted({shift.sched for shift in shifts}):
        best = max((s for s in shifts if s.sched == sched), key=lambda s: sum(s.throughput))
        if best.mode != "ours":
            yield f"{sched}: behind {best.mode} when the hot node moves"
