"""`xl numa-balance` on real Xen: a crowded node, and a hot node that moves."""

import statistics
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass

from scripts.common import Failure
from tests.common.cases import MODES, TWO
from tests.common.shapes import SHAPES, Shape
from tests.lab import xl
from tests.lab.host import Host, boot
from tests.lab.measured import SETTLE_SECONDS, STARVED, CoreUse
from tests.lab.qemu import Machine

MIB = 64
ROUNDS = 3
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


def _require_spare_time(use: CoreUse) -> None:
    if use.share() > STARVED:
        raise Failure("QEMU starved: this machine is too busy")


def _throughput(host: Host, guests: Sequence[int]) -> float:
    _labctl(host, "unpause", guests)
    time.sleep(SETTLE_SECONDS)
    use = CoreUse()
    work = host.ledger.measure(1.5)
    _require_spare_time(use)
    _labctl(host, "pause", guests)
    return work.total / work.seconds


def crowded(sched: str) -> Crowded:
    """Six busy guests on node 0 of two."""
    busy, bursty = range(1, 7), range(7, 10)
    with boot(_machine(TWO, sched, "ours")) as host, boot(_machine(TWO, sched, "stock")) as stock:
        _create(host, "ours", (*busy, *bursty), 0)
        _create(host, "ours", range(10, 13), 1)
        _create(stock, "stock", busy, 0)

        _start_balancer(host)
        _labctl(host, "unpause", busy)
        start = time.monotonic()
        windows = (host.ledger.measure(2) for _ in range(40))
        local = any(work.local >= 0.98 for work in windows)
        seconds = time.monotonic() - start if local else None

        time.sleep(5)
        moves, work = _moves(host), host.ledger.measure(20)
        for _ in range(3):
            for command, lasting in (("unpause", 4), ("pause", 14)):
                _labctl(host, command, bursty)
                time.sleep(lasting)
        later_moves = _moves(host) - moves
        host.run("killall xl")
        _labctl(host, "pause", busy)

        # In turns, as the speed of the real machine drifts.
        rounds: dict[str, list[float]] = defaultdict(list)
        for _ in range(ROUNDS):
            rounds["ours"].append(_throughput(host, busy))
            rounds["even"].append(_throughput(host, range(7, 13)))
            for mode, hard, soft in (("stock", -1, 0xFF), ("pinned", 0xFF, -1)):
                _labctl(stock, "prepare", (n for g in busy for n in (g, hard, soft, 256, 0)))
                rounds[mode].append(_throughput(stock, busy))

    throughput = {mode: statistics.median(values) for mode, values in rounds.items()}
    return Crowded(sched, seconds, work.local, throughput, moves, later_moves)


def shifting(sched: str) -> list[Shifting]:
    """Three guests a node, of which one node's are busy. All the modes run at the same time."""
    shape = SHAPES["crossed"]

    def guests(node: int) -> range:
        return range(3 * node + 1, 3 * node + 4)

    def prepare(mode: str) -> Host:
        host = stack.enter_context(boot(_machine(shape, sched, mode)))
        for node in shape.nodes:
            _create(host, mode, guests(node), node)
        return host

    def play(host: Host, mode: str) -> Shifting:
        result = Shifting(sched, mode, [], [])
        if mode == "ours":
            _start_balancer(host)
        for node in HOT_NODES:
            use = CoreUse()
            _labctl(host, "unpause", guests(node))
            for _ in range(PHASE_SECONDS // STEP_SECONDS):
                work = host.ledger.measure(STEP_SECONDS)
                result.local.append(work.local)
                result.throughput.append(work.total / work.seconds)
            _labctl(host, "pause", guests(node))
            _require_spare_time(use)
        return result

    # A host ends with the thread that booted it.
    with ThreadPoolExecutor(len(MODES)) as pool, ExitStack() as stack:
        return list(pool.map(play, list(pool.map(prepare, MODES)), MODES))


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
