"""Guests that are too large for a node."""

import json
import re
import shlex
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from scripts.common import say
from tests.common.cases import CROSSED, EIGHT, TWO
from tests.lab import xl
from tests.lab.host import Host, boot
from tests.lab.qemu import Machine

VCPUS = 6
HOSTS = {"2 of 2": TWO.with_cpus(4), "2 of 4": CROSSED, "3 of 8": EIGHT}
WIDE: dict[str, Any] = {"vcpus": VCPUS, "memory": 48}
TURNS = 6
# The dom0 of each kind of Linux guest, and the guest's settings.
LINUX: dict[str, tuple[tuple[str, ...], dict[str, Any]]] = {
    "PVH": (("linux", "workloads"), {}),
    "HVM": (("workloads", "qemu-bound"), xl.REAL_HVM),
}


@dataclass(frozen=True)
class Figure:
    sched: str
    case: str
    name: str
    value: float


def _by_hand(layout: Sequence[Any]) -> dict[str, Any]:
    """The same virtual nodes written out, with each vCPU pinned to its node."""
    vnuma = [
        [
            f"pnode={vnode['node']}",
            f"size={vnode['size_memkb'] // 1024}",
            "vcpus=" + ",".join(map(str, vnode["vcpus"])),
            "vdistances=" + ",".join(map(str, vnode["distances"])),
        ]
        for vnode in layout
    ]
    return {"vnuma": vnuma, "cpus": [f"node:{v['node']}" for v in layout for _ in v["vcpus"]]}


def _alone(host: Host, layout: Sequence[Any]) -> Iterator[tuple[str, float]]:
    """Guest 1 is automatic. The three guests take turns, as the real machine's speed drifts."""
    xl.create(host, 2, flags="-p", **WIDE, **_by_hand(layout))
    xl.create(host, 3, flags="-p", **WIDE, vnuma="none")
    domids = {guest: xl.domid(host, f"g{guest}") for guest in (1, 2, 3)}
    windows = defaultdict(list)
    for _, (guest, domid) in product(range(TURNS), domids.items()):
        host.run(f"labctl unpause {domid}")
        windows[guest].append(xl.settled(host, 1).of(guest))
        host.run(f"labctl pause {domid}")
    host.run("xl destroy g2; xl destroy g3; xl unpause g1")

    speed = {guest: sum(w.total / w.seconds for w in each) for guest, each in windows.items()}
    yield "local", sum(w.local for w in windows[1]) / TURNS
    yield "local without vnuma", sum(w.local for w in windows[3]) / TURNS
    yield "of pinned by hand", speed[1] / speed[2]


def _overloaded(host: Host, layout: Sequence[Any]) -> Iterator[tuple[str, float]]:
    """Small guests bring each node to two busy vCPUs a pCPU."""
    vcpus = {1: VCPUS}
    own = {vnode["node"]: len(vnode["vcpus"]) for vnode in layout}
    for node, cpus in enumerate(host.shape.cpus):
        vcpus[10 + node] = 2 * cpus - own.get(node, 0)
        xl.create(host, 10 + node, flags="-p", vcpus=vcpus[10 + node], memory=8, node_affinity=node)
    small = " ".join(str(xl.domid(host, f"g{guest}")) for guest in vcpus if guest != 1)
    host.run(f"labctl unpause {small}")
    time.sleep(2)
    work = host.ledger.measure(6)
    host.run(f"labctl pause {small}; for domid in {small}; do xl destroy $domid; done")

    seconds: dict[int, float] = defaultdict(float)
    for cell, units in work.units.items():
        seconds[cell.guest] += units * cell.seconds(host.shape)
    fair = sum(seconds.values()) / sum(vcpus.values())
    yield "local in overload", work.of(1).local
    yield "unfairness", max(abs(seconds[g] / count / fair - 1) for g, count in vcpus.items())


def _after_changes(host: Host) -> Iterator[tuple[str, float]]:
    def local() -> float:
        return xl.settled(host, 3).of(1).local

    xl.save(host, "g1")
    host.run("xl restore -e /tmp/guest.img; rm /tmp/guest.img")
    yield "local after a restore", local()

    host.run(xl.migrate_command("g1"))
    yield "local after a migration", local()

    # Every virtual node but one has to move, even if the host has no other nodes.
    pnodes = xl.pnodes(host, "g1")
    nodes = [node for node in host.shape.nodes if node not in pnodes][: len(pnodes)] or pnodes
    host.run(f"xl numa-move g1 {pnodes[0]} && xl numa-move g1 {','.join(map(str, nodes))}")
    yield "local after a move", local()


def linux(host: Host, settings: dict[str, Any]) -> Iterator[tuple[str, float]]:
    """Compares what Linux sees, and where its bound processes' pages are, with `xl numa-place`."""
    config = xl.work_config("g", "bound", **settings, vcpus=3, memory=384)
    place = f"printf %s {shlex.quote(config)} >/tmp/guest.cfg; xl numa-place -j /tmp/guest.cfg"
    layout = json.loads(host.run(place))["vnodes"]
    host.run(xl.create_command(config))
    xl.wait_for("Linux to boot", lambda: xl.results(host, "g"), timeout=900)
    log = host.run("cat /var/log/xen/guest-g.log")
    seen = re.findall(r"lab node\d+: (\w+) (\d+) ([\d ]+)\.", log)
    xl.wait_for("its processes", lambda: len(host.ledger.measure(1).by("vcpu")) == len(seen))
    work = xl.settled(host, 5)

    # The kernel's image and its tables are not in MemTotal.
    same = len(seen) == len(layout) > 1 and all(
        int(cpus, 16) == sum(1 << vcpu for vcpu in vnode["vcpus"])
        and [int(each) for each in distances.split()] == vnode["distances"]
        and 0 <= vnode["size_memkb"] - int(kb) < 80 * 1024
        for (cpus, kb, distances), vnode in zip(seen, layout, strict=True)
    )
    if not same:
        say(f"Linux has the nodes {seen}, and xl numa-place gave {layout}")
    yield "has the layout", same
    yield "pages on the node", min(work.of(1, i).pages_on(v["node"]) for i, v in enumerate(layout))
    yield "local", work.local


def _figures(sched: str) -> Iterator[tuple[str, str, float]]:
    for case, shape in HOSTS.items():
        with boot(Machine(shape, sched)) as host:
            layout = json.loads(xl.place(host, "-j", **WIDE))["vnodes"]
            xl.create(host, 1, flags="-p", **WIDE)
            for part in (_alone(host, layout), _overloaded(host, layout), _after_changes(host)):
                yield from ((case, *figure) for figure in part)
    for kind, (extras, settings) in LINUX.items():
        with boot(Machine(TWO.with_cpus(2).with_memory(1536, 1024), sched, extras=extras)) as host:
            yield from ((f"Linux, {kind}", *figure) for figure in linux(host, settings))


def measure(scheds: Sequence[str]) -> Iterator[Figure]:
    for sched in scheds:
        for case, name, value in _figures(sched):
            say(f"{sched}, {case}, {name}: {value:.3f}")
            yield Figure(sched, case, name, float(value))


def misses(figures: Sequence[Figure]) -> Iterator[str]:
    least = {"local in overload": 0.95, "has the layout": 1, "pages on the node": 1}
    for each in figures:
        if each.name == "unfairness":
            missed = each.value > 0.05
        else:
            missed = each.name != "local without vnuma" and each.value < least.get(each.name, 0.98)
        if missed:
            yield f"{each.sched}, {each.case}, {each.name}: {each.value:.3f}"
