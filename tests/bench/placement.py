"""libxl's placement policy, compiled as it ships, and how long it takes on the largest host."""

import ctypes
import random
import time
from collections.abc import Sequence
from ctypes import Structure, byref, c_size_t, c_uint8, c_uint32, c_uint64
from functools import cache

from scripts.common import ROOT
from tests.lab.images import compile_c
from tests.lab.shapes import Distances, grouped

MAX_NODES = 64


# As in libxl_numa_policy.h.
class Node(Structure):
    _fields_ = (
        ("free_kb", c_uint64),
        ("cores", c_uint32),
        ("pool_cores", c_uint32),
        ("load", c_uint64),
    )


class Host(Structure):
    _fields_ = (
        ("eligible", c_uint64),
        ("node", Node * MAX_NODES),
        ("distance", c_uint8 * MAX_NODES * MAX_NODES),
    )


class Domain(Structure):
    _fields_ = (("nodes", c_uint64), ("vcpus", c_uint32))


class Request(Structure):
    _fields_ = (("memkb", c_uint64), ("vcpus", c_uint32))


class Set(Structure):
    _fields_ = (
        *((name, c_uint64) for name in ("nodes", "free_kb", "load")),
        *((name, c_uint32) for name in ("cores", "pool_cores", "diameter")),
    )


class Choice(Structure):
    _fields_ = (("best", Set), ("best_with", Set * MAX_NODES))


@cache
def _policy() -> ctypes.CDLL:
    source = ROOT / "tools/libxl/libxl_numa_policy.c"
    # libxl keeps these functions to itself.
    flags = ("-shared", "-fPIC", "-DNUMA_POLICY_EXPORTED")
    return ctypes.CDLL(str(compile_c("placement", source, *flags)))


def host_of(free_kb: Sequence[int], cores: Sequence[int], distances: Distances) -> Host:
    host = Host(eligible=2 ** len(cores) - 1)
    for node, row in enumerate(distances):
        host.node[node] = Node(free_kb[node], cores[node], cores[node], 0)
        host.distance[node][: len(row)] = row
    return host


def add_load(host: Host, domains: Sequence[Domain]) -> None:
    array = (Domain * len(domains))(*domains)
    _policy().numa_add_load(byref(host), array, c_size_t(len(domains)))


def choose(host: Host, memkb: int, vcpus: int) -> set[int]:
    choice = Choice()
    _policy().numa_choose(byref(host), byref(Request(memkb, vcpus)), byref(choice))
    return {node for node in range(MAX_NODES) if choice.best.nodes >> node & 1}


def slowest_milliseconds(nodes: int, domains: int = 1000) -> float:
    """The worst of 200 random hosts, with guests that need from one node to all of them."""
    rng = random.Random(1)
    _policy()
    slowest = 0.0
    for _ in range(200):
        free = [rng.randrange(64 << 20) for _ in range(nodes)]
        host = host_of(free, [16] * nodes, grouped(nodes, 4, 12, 32))
        load = [Domain(rng.getrandbits(nodes), rng.randint(1, 8)) for _ in range(domains)]
        memkb, vcpus = rng.randrange(sum(free)), rng.choice((2, 64, 2000))
        start = time.perf_counter()
        add_load(host, load)
        choose(host, memkb, vcpus)
        slowest = max(slowest, time.perf_counter() - start)
    return slowest * 1000
