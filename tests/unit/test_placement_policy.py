"""The placement policy against a search of every set, written from the manual's rules."""

import math
import random
from collections import namedtuple
from fractions import Fraction
from itertools import combinations

import pytest

from tests.common.placement import Domain, add_load, choose, host_of, limit, shortfall
from tests.common.shapes import CROSSED, grouped

MIB, GIB = 1 << 10, 1 << 20

Guest = namedtuple("Guest", "memkb vcpus whole devices")


def random_domain(rng, nodes):
    home, vcpus = rng.getrandbits(nodes), rng.randint(1, 8)
    return Domain(home, vcpus, rng.choice((0, 300, 1000)) * vcpus, home)


def random_case(rng, nodes):
    cores = [rng.choice((0, 1, 2, 4, 4, 8)) for _ in range(nodes - 1)] + [2]
    free = [rng.choice((0, 1, 2, 2, 3, 8)) * GIB for _ in range(nodes)]
    distances = [
        [10 if a == b else rng.choice((11, 16, 21, 21, 32, 255)) for b in range(nodes)]
        for a in range(nodes)
    ]
    host = host_of(free, cores, distances)
    add_load(host, [random_domain(rng, nodes) for _ in range(5)])
    host.eligible = rng.choice((host.eligible, rng.getrandbits(nodes) | 1 << (nodes - 1)))
    devices = rng.choice((0, 1 << rng.randrange(nodes)))
    return host, Guest(
        rng.randint(1, 12) * GIB, rng.choice((1, 2, 4, 8, 100)), rng.random() < 0.4, devices
    )


def members(mask):
    return [node for node in range(64) if mask >> node & 1]


def total(host, nodes, field):
    return sum(getattr(host.node[node], field) for node in nodes)


def usable(host, guest):
    return [node for node in members(host.eligible) if guest.whole or host.node[node].cores]


def fits(host, nodes, guest):
    cores = min(guest.vcpus, total(host, usable(host, guest), "cores"))
    memory = total(host, nodes if guest.whole else range(64), "free_kb")
    return memory >= guest.memkb and total(host, nodes, "cores") >= cores


def distance(host, nodes, to):
    return min(host.distance[node][to] for node in nodes)


def spills(host, nodes, memkb):
    """The distance and the KiB of each part of the memory that the nodes cannot give."""
    left = memkb - total(host, nodes, "free_kb")
    others = [node for node in range(64) if node not in nodes and host.node[node].free_kb]
    for far, node in sorted((distance(host, nodes, node), node) for node in others):
        if left > 0:
            yield far, min(left, host.node[node].free_kb)
            left -= host.node[node].free_kb


def skips_nearer(host, nodes, memkb):
    cored = [node for node in nodes if host.node[node].cores]
    others = [n for n in members(host.eligible) if n not in nodes and host.node[n].cores]
    return any(
        distance(host, cored, other) < distance(host, cored, node)
        for node in set(nodes) - set(cored)
        for other in others
        if host.node[other].free_kb > memkb // 64
    )


def rank(host, nodes, guest):
    diameter = max(host.distance[a][b] for a in nodes for b in nodes)
    spilled = list(spills(host, nodes, guest.memkb))
    at_home = min(total(host, nodes, "free_kb"), guest.memkb)
    cores, own = total(host, nodes, "pool_cores"), 1000 * guest.vcpus
    return (
        255 in (diameter, *(far for far, _ in spilled)),
        skips_nearer(host, nodes, guest.memkb),
        min(64, len(nodes) * guest.memkb // max(at_home, 1)),
        math.ceil(Fraction(2 * sum((far - 10) * kb for far, kb in spilled), guest.memkb)),
        len(nodes),
        diameter,
        sum(distance(host, nodes, node) for node in members(guest.devices)),
        8 * (total(host, nodes, "busy") + own) // (1000 * cores),
        Fraction(total(host, nodes, "load") + own, cores),
        -total(host, nodes, "free_kb"),
    )


@pytest.mark.parametrize("nodes", range(1, 9))
def test_the_choice_is_the_best_of_all_sets(nodes):
    rng = random.Random(nodes)
    for _ in range(200):
        host, guest = random_case(rng, nodes)
        sets = (s for size in range(1, nodes + 1) for s in combinations(usable(host, guest), size))
        ranks = [rank(host, s, guest) for s in sets if fits(host, s, guest)]

        chosen = choose(host, *guest)

        if ranks:
            assert fits(host, chosen, guest)
            assert rank(host, chosen, guest) == min(ranks)
        else:
            assert not chosen


@pytest.mark.parametrize("nodes", [17, 33, 64])
def test_large_hosts_get_a_set_that_fits_and_no_single_node_beats(nodes):
    rng = random.Random(nodes)
    for _ in range(100):
        host, guest = random_case(rng, nodes)
        singles = [[node] for node in usable(host, guest) if fits(host, [node], guest)]

        chosen = choose(host, *guest)

        assert bool(chosen) == fits(host, usable(host, guest), guest)
        assert chosen <= set(usable(host, guest))
        assert not chosen or fits(host, chosen, guest)
        assert all(rank(host, chosen, guest) <= rank(host, single, guest) for single in singles)


def test_a_guest_a_little_too_large_for_a_node_has_one_as_its_home():
    host = host_of([747 * MIB, 764 * MIB], [4, 4], grouped(2, 1, 0, 21))

    assert choose(host, 804 * MIB, 2) == {1}
    assert choose(host, 804 * MIB, 2, whole=True) == {0, 1}


@pytest.mark.parametrize(("far", "nodes"), [(50, {0, 1, 2}), (13, {0, 2})], ids=["cxl", "hbm"])
def test_a_node_without_cpus_comes_after_nearer_ones_with_them(far, nodes):
    host = host_of([GIB, GIB // 2, 4 * GIB], [4, 4, 0], [[10, 32, far], [32, 10, 60], [255] * 3])

    assert choose(host, 2 * GIB, 2, whole=True) == nodes


def test_sibling_threads_will_do_only_for_a_guest_that_would_be_striped():
    host = host_of([GIB] * 2, [4, 4], grouped(2, 1, 0, 21))
    assert len(choose(host, MIB, 8, striped=True)) == 2

    host.has_siblings = True

    assert [len(choose(host, MIB, vcpus, striped=True)) for vcpus in (8, 9)] == [1, 2]
    assert len(choose(host, MIB, 8)) == 2


def test_measured_load_counts_before_vcpus_and_a_device_before_both():
    host = host_of([GIB] * 2, [4, 4], grouped(2, 1, 0, 21))
    add_load(host, [Domain(0b01, 4, 4000, 0b01), Domain(0b10, 5, 0, 0b10)])

    assert choose(host, MIB, 2) == {1}
    assert choose(host, MIB, 2, devices=0b01) == {0}


@pytest.mark.parametrize(
    ("free_mib", "wanted_mib"), [((0, 0), 256), ((200, 100), 56), ((300, 0), 0), ((0, 300), 0)]
)
def test_dom0_is_asked_only_for_what_a_node_lacks(free_mib, wanted_mib):
    distances = grouped(2, 1, 0, 21)
    now = host_of([mib * MIB for mib in free_mib], [4, 4], distances)
    possible = host_of([GIB] * 2, [4, 4], distances)

    assert shortfall(now, possible, 256 * MIB, 2) == wanted_mib * MIB


def test_a_large_guest_keeps_to_one_group_of_a_large_host():
    host = host_of([4 * GIB] * 64, [4] * 64, grouped(64, 4, 12, 32))
    add_load(host, [Domain(1 << node, 2) for node in range(60)])

    assert choose(host, GIB, 16) == {60, 61, 62, 63}


def test_load_is_weighed_by_what_a_node_can_carry():
    host = host_of([GIB] * 2, [2, 16], grouped(2, 1, 0, 21))
    add_load(host, [Domain(0b01, 1), Domain(0b10, 8)])

    assert choose(host, 1, 2) == {1}


def test_terabytes_do_not_wrap():
    host = host_of([4096 * GIB + 1, 2 * GIB, 0, 0], [4] * 4, CROSSED)

    assert choose(host, 8 * GIB, 2) == {0}


@pytest.mark.parametrize(
    ("reach", "barred", "closed", "last_nodes", "gib", "left", "whole"),
    [
        (0b1111, 0, 0, 0, 1, 0b1111, False),
        (0b1111, 0b0010, 0b0100, 0, 1, 0b1001, True),
        # Nodes that the host lacks change nothing.
        (0b1111, 1 << 9, 1 << 8, 0, 1, 0b1111, False),
        # A cpupool or pinning that has no other node wins.
        (0b0010, 0b0010, 0b0010, 0, 1, 0b0010, False),
        # Xen could still spill to a closed node that is out of the vCPUs' reach.
        (0b0001, 0, 0b0010, 0, 1, 0b0001, True),
        (0b1111, 0b1101, 0b0010, 0, 1, 0, True),
        # A guest that reboots gets its closed node again only if it has to.
        (0b1111, 0, 0b1110, 0b0010, 1, 0b0001, True),
        (0b1111, 0, 0b1110, 0b0010, 3, 0b0011, True),
        (0b1111, 0b1101, 0b0010, 0b0100, 1, 0b0010, True),
    ],
)
def test_barred_and_closed_nodes(reach, barred, closed, last_nodes, gib, left, whole):
    host = host_of([2 * GIB] * 4, [2] * 4, CROSSED)
    host.eligible = reach

    request = limit(host, gib * GIB, closed, barred, last_nodes)

    assert (host.eligible, request.whole) == (left, whole)
