"""The balancer's policy, on a model of what its moves do to a host."""

import json
import random
from ctypes import c_uint64
from pathlib import Path

import pytest

from tests.common.balance_policy import (
    FILES,
    GATHER,
    MAKE_ROOM,
    MOVE,
    NARROW,
    RESETTLE,
    SWAP,
    Guest,
    Node,
    guest_on,
    one_pass,
)
from tests.common.compiling import policy

MIB, GIB = 1 << 10, 1 << 20


class Host:
    def __init__(self, cpus, free_kb, guests, threads=1):
        """Each guest is (node, KiB) or (node, KiB, movable)."""
        self.nodes = [
            Node(free, each, each // threads) for each, free in zip(cpus, free_kb, strict=True)
        ]
        self.guests = [guest_on(node, memkb) for node, memkb, *_ in guests]
        for guest, (_, _, *movable) in zip(self.guests, guests, strict=True):
            guest.movable = all(movable)

    def excess(self):
        loads = [0] * len(self.nodes)
        for guest in self.guests:
            loads[guest.nodes.bit_length() - 1] += guest.load[0]
        return sum(max(0, load - 1000 * n.cpus) for load, n in zip(loads, self.nodes, strict=True))

    def shift(self, index, start, to):
        guest = self.guests[index]
        assert guest.movable
        assert guest.nodes == 1 << start != 1 << to
        guest.nodes = 1 << to
        guest.kb_on[start], guest.kb_on[to] = 0, guest.memkb
        self.free[start] += guest.memkb
        self.free[to] -= guest.memkb

    def sample(self, loads, rate=0):
        for guest, load in zip(self.guests, loads, strict=True):
            guest.load[:] = [load, *guest.load[:2]]
            guest.away = load
        moves = one_pass(self.nodes, self.guests, 5, rate)
        self.free = [node.free_kb for node in self.nodes]
        for move in (move for move in moves if move.kind != GATHER):
            before = self.excess()
            self.shift(move.guest, move.start, move.to)
            if move.kind == SWAP:
                self.shift(move.other, move.to, move.start)
            assert min(self.free) >= 0
            assert before - self.excess() >= move.gain >= 250
        for node, free in zip(self.nodes, self.free, strict=True):
            node.free_kb = free
        return moves


def crowded(memkb=GIB):
    return Host([8, 8], [100 * GIB] * 2, [(0, memkb)] * 6)


@pytest.mark.parametrize("seed", range(40))
def test_a_noisy_steady_load_settles_where_no_move_gains(seed):
    rng = random.Random(seed)
    count = rng.randint(2, 8)
    guests = [
        (
            min(rng.randrange(count), rng.randrange(count)),
            rng.randint(1, 4) * GIB,
            rng.random() < 0.8,
        )
        for _ in range(5 * count)
    ]
    free = [rng.choice((16 * MIB, 3 * GIB, 50 * GIB)) for _ in range(count)]
    host = Host([rng.choice((2, 4, 8)) for _ in range(count)], free, guests)
    loads = [rng.choice((0, 100, 1000, 2000)) for _ in guests]

    passes = [host.sample([int(v * rng.uniform(0.98, 1)) for v in loads]) for _ in range(200)]

    assert not any(passes[150:])
    left = host.excess()
    for guest in (guest for guest in host.guests if guest.movable):
        home = guest.nodes
        for to, node in enumerate(host.nodes):
            if node.free_kb > guest.memkb + 8 * MIB:
                guest.nodes = 1 << to
                assert left - host.excess() < 600
        guest.nodes = home


def test_a_larger_guest_waits_longer_and_bursts_move_nothing():
    def seconds_until_a_move(memkb):
        host = crowded(memkb)
        return next(s for s in range(5, 2000, 5) if host.sample([2000] * 6))

    assert [seconds_until_a_move(size * GIB) for size in (1, 4, 32)] == [25, 55, 350]

    host = crowded(4 * GIB)
    # Ten samples can be a burst of 41 s, and this move pays back in 42.
    assert not any(host.sample([2000 * (n % 11 < 10)] * 6) for n in range(200))


def test_a_limit_on_the_rate_makes_a_move_wait_longer():
    host = crowded(4 * GIB)

    assert next(s for s in range(5, 2000, 5) if host.sample([2000] * 6, rate=10)) == 245


def test_a_guest_that_keeps_its_nodes_is_only_gathered():
    host = crowded()
    for guest in host.guests:
        guest.keeps_nodes = True
    assert not any(host.sample([2000] * 6) for _ in range(20))

    host.guests[3].stray_kb = 100 * MIB
    assert [(m.kind, m.guest) for m in host.sample([2000] * 6)] == [(GATHER, 3)]


@pytest.mark.parametrize(
    ("free_kb", "cores", "other_load", "narrowed"),
    [(2 * GIB, 4, 0, True), (GIB, 4, 0, False), (2 * GIB, 2, 0, False), (2 * GIB, 4, 500, False)],
)
def test_two_nodes_become_one_that_has_the_memory_cores_and_time(
    free_kb, cores, other_load, narrowed
):
    nodes = [Node(GIB, 4, 4), Node(free_kb, 4, cores)]
    wide = Guest(0b11, 3 * GIB, 0, (4000,) * 3, 0, 4, True, kb_on=(GIB, 2 * GIB))
    other = guest_on(1, GIB, other_load, 1)
    other.movable = False

    moves = one_pass(nodes, [wide, other], 5)

    assert [(m.kind, m.guest, m.to) for m in moves] == [(NARROW, 0, 1)] * narrowed


@pytest.mark.parametrize(
    ("stray_kb", "free_at_home", "keeps_nodes", "moves"),
    [
        (GIB // 4, 0, False, [(RESETTLE, 1)]),
        (GIB // 4, GIB, False, [(GATHER, 0)]),
        (GIB // 4, 0, True, []),
        (GIB // 16, 0, False, []),
    ],
)
def test_a_guest_leaves_a_home_that_cannot_hold_much_of_it(
    stray_kb, free_at_home, keeps_nodes, moves
):
    nodes = [Node(free_at_home, 4, 4), Node(2 * GIB, 4, 4)]
    guest = Guest(1, GIB, stray_kb, (1000,) * 3, 0, 2, True, keeps_nodes)
    guest.kb_on[0], guest.kb_on[2] = GIB - stray_kb, stray_kb

    assert [(move.kind, move.to) for move in one_pass(nodes, [guest], 5)] == moves


@pytest.mark.parametrize(
    ("guests", "moves"),
    [((2, 0), 1), ((1, 0), 0), ((2, 1), 0), ((3, 1), 1), ((3, 2), 0)],
    ids=["idle-cores", "a-core-each", "no-idle-core", "idle-threads", "no-idle-thread"],
)
def test_with_smt_a_guest_moves_for_idle_cores_and_then_for_idle_threads(guests, moves):
    nodes = [Node(GIB, 4, 2), Node(GIB, 4, 2)]
    busy = [
        guest_on(node, 64 * MIB, 2000) for node, count in enumerate(guests) for _ in range(count)
    ]

    passes = [one_pass(nodes, busy, 5) for _ in range(5)]

    assert [(move.kind, move.to, move.gain) for move in passes[-1]] == [(MOVE, 1, 2000)] * moves


def test_a_swap_is_the_last_resort():
    for free, kind in ((32 * MIB, SWAP), (2 * GIB, MOVE)):
        host = Host([4, 4], [free] * 2, [(0, GIB)] * 3 + [(1, GIB)])
        passes = [host.sample([2000, 2000, 2000, 0]) for _ in range(10)]

        assert [move.kind for moves in passes for move in moves] == [kind]


def test_stray_memory_of_the_busiest_goes_first_and_needs_room():
    host = Host([8, 8], [0, GIB], [(0, GIB), (0, GIB), (0, GIB, False)])
    for guest in host.guests:
        guest.stray_kb = 100 * MIB
    assert not host.sample([100, 1000, 2000])

    host.nodes[0].free_kb = 100 * MIB
    assert [(m.kind, m.guest) for m in host.sample([100, 1000, 2000])] == [(GATHER, 1)]


def test_a_recorded_load():
    """From `xl numa-list` on the crossed host: the guests of node 0 are busy, then node 1's."""
    recorded = json.loads(Path(__file__).with_name("recorded_load.json").read_text())
    host = Host([2] * 4, [GIB] * 4, [(node, 64 * MIB) for node in recorded["nodes"]])

    excess, moves = [], 0
    for loads in recorded["loads"]:
        moves += len(host.sample(loads))
        excess.append(host.excess())

    assert moves == 4
    assert max(excess) > 3000
    assert max(excess[len(excess) // 2 - 1], excess[-1]) < 250


def spread(nodes, load, *mib_on):
    kb_on = tuple(mib * MIB for mib in mib_on)
    stray_kb = sum(kb for node, kb in enumerate(kb_on) if not nodes >> node & 1)
    return Guest(nodes, sum(kb_on), stray_kb, (load,) * 3, 0, 2, True, kb_on=kb_on)


def planned(nodes, guests):
    return [(m.kind, m.guest, m.to, m.with_last) for m in one_pass(nodes, guests, 5)]


def test_a_guest_leaves_a_node_without_cpus_even_for_a_busy_one():
    nodes = [Node(GIB, 4, 4), Node(0, 4, 4), Node(0, 0, 0)]
    pinned = guest_on(0, GIB, 4000)
    pinned.movable = False

    assert planned(nodes, [spread(0b101, 2000, 54, 0, 246), pinned]) == [(NARROW, 0, 0, False)]


@pytest.mark.parametrize(
    ("load", "others_load", "others_mib", "free_mib", "moves"),
    [
        (2000, 0, 160, 100, [(MAKE_ROOM, 1, 1, False), (NARROW, 0, 0, True)]),
        (2000, 0, 160, 60, []),
        (
            2000,
            0,
            100,
            90,
            [(MAKE_ROOM, 1, 1, False), (MAKE_ROOM, 2, 1, True), (NARROW, 0, 0, True)],
        ),
        (0, 0, 160, 100, []),
        (2000, 500, 160, 100, []),
        (2000, 0, 250, 9, []),
    ],
    ids=["one", "no-refuge", "two", "idle-itself", "others-busy", "too-full-to-take-turns"],
)
def test_idle_guests_make_room_for_a_busy_one(load, others_load, others_mib, free_mib, moves):
    nodes = [Node(free_mib * MIB, 4, 4) for _ in range(2)]
    others = [guest_on(node, others_mib * MIB, others_load) for node in (0, 0, 1, 1)]

    assert planned(nodes, [spread(0b11, load, 251, 250), *others]) == moves


def test_guests_that_need_each_others_memory_are_gathered_together():
    nodes = [Node(0, 4, 4), Node(32 * MIB, 4, 4)]
    guests = [spread(0b01, 2000, 100, 400), spread(0b10, 0, 400, 100)]

    assert planned(nodes, guests) == [(GATHER, 1, 0, False), (GATHER, 0, 0, True)]


@pytest.mark.parametrize(("barred", "ran_on", "to"), [(0, 1, 2), (0, 2, 1), (0b100, 1, None)])
def test_a_move_avoids_barred_nodes_and_the_load_of_a_guest_without_a_home(barred, ran_on, to):
    nodes = [Node(9 * GIB, 4, 4, crowded_s=600) for _ in range(3)]
    busy = [guest_on(0, GIB, 2000) for _ in range(3)]
    for guest in busy:
        guest.barred = barred
    homeless = Guest(0b111, GIB, 0, (4000,) * 3, 0, 4)
    homeless.ran_on[ran_on] = 1000

    assert [move.to for move in one_pass(nodes, [*busy, homeless], 5)] == [to] * (to is not None)


@pytest.mark.parametrize(("least_gain", "moves"), [(0, 1), (1000, 1), (1001, 0)])
def test_the_least_gain_is_a_setting(least_gain, moves):
    nodes = [Node(1 << 20, 4, 4, 600) for _ in range(2)]
    guests = [guest_on(0, 1 << 10, 1000, 1) for _ in range(5)]

    assert len(one_pass(nodes, guests, 5, least_gain=least_gain)) == moves


def test_pages_that_stay_mapped_are_tried_ever_more_seldom():
    stuck = (c_uint64 * 3)(4 * MIB)  # KiB, since when, retries

    def stray(outside_kb, minute):
        return policy(*FILES).balance_stray_kb(stuck, c_uint64(outside_kb), c_uint64(60 * minute))

    tries = []
    for minute in range(3 * 24 * 60):
        if stray(4 * MIB, minute):
            tries.append(minute)
            stuck[:2] = 4 * MIB, 60 * minute

    assert [b - a - 1 for a, b in zip([0, *tries], tries, strict=False)] == [
        *(10, 20, 40, 80, 160, 320, 640, 1280, 1280)
    ]
    assert stray(100 * MIB, tries[-1]) == 96 * MIB
    assert (stray(0, tries[-1]), stuck[2]) == (0, 0)
