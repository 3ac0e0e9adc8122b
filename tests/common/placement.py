"""libxl's placement policy, compiled as it ships, and how long it takes on the largest host."""

import random
import timeit
from collections.abc import Sequence
from ctypes import Structure, byref, c_bool, c_uint8, c_uint32, c_uint64
from functools import partial

from tests.common.compiling import policy
from tests.common.shapes import Distances, grouped

MAX_NODES = 64


# As in policy/choose.h.
class Node(Structure):
    _fields_ = (
        ("free_kb", c_uint64),
        ("cores", c_uint32),
        ("pool_cores", c_uint32),
        ("load", c_uint64),
        ("busy", c_uint64),
    )


class Host(Structure):
    _fields_ = (
        ("eligible", c_uint64),
        ("node", Node * MAX_NODES),
        ("distance", c_uint8 * MAX_NODES * MAX_NODES),
        ("has_siblings", c_bool),
    )


class Domain(Structure):
    _fields_ = (
        ("nodes", c_uint64),
        ("vcpus", c_uint32),
        ("busy", c_uint32),
        ("busy_nodes", c_uint64),
    )


class Request(Structure):
    _fields_ = (
        ("memkb", c_uint64),
        ("vcpus", c_uint32),
        ("whole", c_bool),
        ("striped", c_bool),
        ("devices", c_uint64),
        ("nodes", c_uint64),
        ("exact_kb", c_uint64 * MAX_NODES),
        *((name, c_uint64) for name in ("barred", "last_nodes", "closed")),
    )


class Set(Structure):
    _fields_ = (
        *((name, c_uint64) for name in ("nodes", "free_kb", "load", "busy")),
        *((name, c_uint32) for name in ("cores", "pool_cores", "diameter")),
        *((name, c_uint32) for name in ("spread", "spill", "device_distance")),
        ("out_of_reach", c_bool),
        ("skips_nearer", c_bool),
    )


class Choice(Structure):
    _fields_ = (("best", Set), ("best_with", Set * MAX_NODES))


def host_of(free_kb: Sequence[int], cores: Sequence[int], distances: Distances) -> Host:
    host = Host(eligible=2 ** len(cores) - 1)
    for node, row in enumerate(distances):
        host.node[node] = Node(free_kb[node], cores[node], cores[node], 0)
        host.distance[node][: len(row)] = row
    return host


def add_load(host: Host, domains: Sequence[Domain]) -> None:
    for domain in domains:
        policy("choose").numa_add_load(byref(host), byref(domain), 1)


def choose(
    host: Host, memkb: int, vcpus: int, whole: bool = False, devices: int = 0, striped: bool = False
) -> set[int]:
    choice = Choice()
    request = Request(memkb, vcpus, whole, striped, devices)
    policy("choose").numa_choose(byref(host), byref(request), byref(choice))
    return {node for node in range(MAX_NODES) if choice.best.nodes >> node & 1}


def limit(host: Host, memkb: int, closed: int, barred: int = 0, last_nodes: int = 0) -> Request:
    """Narrows host.eligible."""
    request = Request(memkb, 1, barred=barred, last_nodes=last_nodes)
    policy("choose").numa_limit(byref(host), byref(request), c_uint64(closed))
    return request


def shortfall(now: Host, possible: Host, memkb: int, vcpus: int) -> int:
    policy("choose").numa_shortfall.restype = c_uint64
    return int(
        policy("choose").numa_shortfall(byref(now), byref(possible), byref(Request(memkb, vcpus)))
    )


def slowest_milliseconds(nodes: int, domains: int = 1000) -> float:
    """The worst of 200 random hosts, with guests that need from one node to all of them."""
    rng = random.Random(1)
    policy("choose")
    slowest = 0.0
    for _ in range(200):
        free = [rng.randrange(64 << 20) for _ in range(nodes)]
        host = host_of(free, [16] * nodes, grouped(nodes, 4, 12, 32))
        load = [Domain(rng.getrandbits(nodes), rng.randint(1, 8)) for _ in range(domains)]
        memkb, vcpus = rng.randrange(sum(free)), rng.choice((2, 64, 2000))
        steps = partial(add_load, host, load), partial(choose, host, memkb, vcpus)
        # timeit keeps Python's garbage collector out of the figure.
        slowest = max(slowest, sum(timeit.timeit(step, number=1) for step in steps))
    return slowest * 1000
