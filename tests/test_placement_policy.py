"""The placement policy against a search of every set, written from the manual's rules."""

import random
from fractions import Fraction
from itertools import combinations

import pytest

from tests.bench.placement import Domain, add_load, choose, host_of
from tests.lab.shapes import CROSSED, grouped

GIB = 1 << 20


def random_case(rng, nodes):
    cores = [rng.choice((0, 1, 2, 4, 4, 8)) for _ in range(nodes - 1)] + [2]
    free = [rng.choice((0, 1, 2, 2, 3, 8)) * GIB for _ in range(nodes)]
    distances = [
        [10 if a == b else rng.choice((11, 16, 21, 21, 32, 255)) for b in range(nodes)]
        for a in range(nodes)
    ]
    host = host_of(free, cores, distances)
    add_load(host, [Domain(rng.getrandbits(nodes), rng.randint(1, 8)) for _ in range(5)])
    host.eligible = rng.choice((host.eligible, rng.getrandbits(nodes) | 1 << (nodes - 1)))
    return host, rng.randint(1, 12) * GIB, rng.choice((1, 2, 4, 8, 100))


def total(host, nodes, field):
    return sum(getattr(host.node[node], field) for node in nodes)


def eligible(host):
    return [node for node in range(64) if host.eligible >> node & 1]


def fits(host, nodes, memkb, vcpus):
    cores = min(vcpus, total(host, eligible(host), "cores"))
    return total(host, nodes, "free_kb") >= memkb and total(host, nodes, "cores") >= cores


def rank(host, nodes, vcpus):
    diameter = max(host.distance[a][b] for a in nodes for b in nodes)
    load = Fraction(total(host, nodes, "load") + 1000 * vcpus, total(host, nodes, "pool_cores"))
    return diameter == 255, len(nodes), diameter, load, -total(host, nodes, "free_kb")


@pytest.mark.parametrize("nodes", range(1, 9))
def test_the_choice_is_the_best_of_all_sets(nodes):
    rng = random.Random(nodes)
    for _ in range(200):
        host, memkb, vcpus = random_case(rng, nodes)
        sets = (s for size in range(1, nodes + 1) for s in combinations(eligible(host), size))
        ranks = [rank(host, s, vcpus) for s in sets if fits(host, s, memkb, vcpus)]

        chosen = choose(host, memkb, vcpus)

        if ranks:
            assert fits(host, chosen, memkb, vcpus)
            assert rank(host, chosen, vcpus) == min(ranks)
        else:
            assert not chosen


@pytest.mark.parametrize("nodes", [17, 33, 64])
def test_large_hosts_get_a_set_that_fits_and_the_best_single_node(nodes):
    rng = random.Random(nodes)
    for _ in range(100):
        host, memkb, vcpus = random_case(rng, nodes)
        singles = [rank(host, [n], vcpus) for n in eligible(host) if fits(host, [n], memkb, vcpus)]

        chosen = choose(host, memkb, vcpus)

        assert bool(chosen) == fits(host, eligible(host), memkb, vcpus)
        assert chosen <= set(eligible(host))
        assert not chosen or fits(host, chosen, memkb, vcpus)
        assert not singles or rank(host, chosen, vcpus) == min(singles)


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
