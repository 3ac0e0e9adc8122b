"""libxl's balancing policy, compiled as it ships, and how long a pass takes on the largest host."""

import random
import timeit
from collections.abc import Sequence
from ctypes import Structure, c_bool, c_size_t, c_uint16, c_uint32, c_uint64
from functools import partial

from tests.common.compiling import policy

# As in policy/balance.h.
NODES, SAMPLES, MOVES = 64, 3, 8
MOVE, SWAP, GATHER, NARROW, RESETTLE, MAKE_ROOM = range(6)
FILES = ("balance", "balance_load", "balance_memory")


class Node(Structure):
    _fields_ = (
        ("free_kb", c_uint64),
        *((name, c_uint32) for name in ("cpus", "cores", "crowded_s", "min_crowded_s")),
    )


class Guest(Structure):
    _fields_ = (
        *((name, c_uint64) for name in ("nodes", "memkb", "stray_kb")),
        ("load", c_uint32 * SAMPLES),
        ("away", c_uint32),
        ("vcpus", c_uint32),
        ("movable", c_bool),
        ("keeps_nodes", c_bool),
        ("barred", c_uint64),
        ("kb_on", c_uint64 * NODES),
        ("ran_on", c_uint16 * NODES),
    )


class Move(Structure):
    _fields_ = (
        *((name, c_uint32) for name in ("kind", "guest", "other", "start", "to", "gain")),
        ("with_last", c_bool),
    )


def guest_on(node: int, memkb: int, load: int = 0, vcpus: int = 2) -> Guest:
    """A movable guest with all its memory at home, and a steady load, half of it run away."""
    guest = Guest(1 << node, memkb, 0, (load,) * SAMPLES, load // 2, vcpus, True)
    guest.kb_on[node] = memkb
    return guest


def one_pass(
    nodes: Sequence[Node], guests: Sequence[Guest], seconds: int, rate: int = 0, least_gain: int = 0
) -> list[Move]:
    """Observes the latest sample, which updates the nodes, and plans."""
    host, array = (Node * NODES)(*nodes), (Guest * len(guests))(*guests)
    moves = (Move * MOVES)()
    policy(*FILES).balance_observe(host, array, c_size_t(len(guests)), seconds)
    for node, observed in zip(nodes, host, strict=False):
        node.crowded_s = observed.crowded_s
    terms = (c_uint32 * 2)(rate, least_gain)
    count = policy(*FILES).balance_plan(host, array, c_size_t(len(guests)), terms, moves)
    return list(moves[:count])


def slowest_milliseconds(domains: int = 1000) -> float:
    """The worst of 40 hosts of 64 nodes. Half have no free memory, so every pair is tried."""
    rng = random.Random(1)
    policy(*FILES)
    slowest = 0.0
    for full in (False, True) * 20:
        nodes = [Node(64 << (10 if full else 20), 16, 16, 600) for _ in range(NODES)]
        guests = []
        for _ in range(domains):
            node = rng.randrange(NODES)
            load = rng.randrange(2000, 4000) if node % 2 else rng.randrange(500)
            guests.append(guest_on(node, 2 << 20, load, 4))
        slowest = max(slowest, timeit.timeit(partial(one_pass, nodes, guests, 5), number=1))
    return slowest * 1000
