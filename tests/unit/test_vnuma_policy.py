"""How libxl shares a wide guest out, and maps its virtual nodes."""

import random
from ctypes import Structure, byref, c_bool, c_int, c_size_t, c_uint8, c_uint32, c_uint64

import pytest

from tests.common import compiling
from tests.common.placement import MAX_NODES, Host
from tests.common.shapes import CROSSED, grouped

MAX_VNODES = 32


# As in policy/layout.h.
class Guest(Structure):
    _fields_ = (
        *((name, c_uint64) for name in ("memkb", "need_kb", "first_kb")),
        *((name, c_uint32) for name in ("vcpus", "max_vcpus")),
    )


class Share(Structure):
    _fields_ = (
        *((name, c_uint32) for name in ("pnode", "vcpus", "max_vcpus")),
        ("memkb", c_uint64),
    )


class Part(Structure):
    _fields_ = (
        ("memkb", c_uint64),
        ("kb_on", c_uint64 * MAX_NODES),
        ("vcpus", c_uint32),
        ("allowed", c_uint64),
        ("distance", c_uint8 * MAX_VNODES),
        ("pnode", c_int),
    )


@pytest.fixture(scope="module")
def policy():
    return compiling.policy("layout")


def host_of(cores, free_mib, distances=None):
    host = Host()
    for node, row in enumerate(distances or grouped(len(cores), 1, 0, 21)):
        host.node[node].cores, host.node[node].free_kb = cores[node], free_mib[node] * 1024
        host.distance[node][: len(row)] = row
    return host


def lay_out(policy, cores, free_mib, mib, vcpus, max_vcpus=0):
    """A (node, online vCPUs, all vCPUs, MiB) for each virtual node."""
    guest = Guest(mib * 1024, mib * 1024, 2048, vcpus, max_vcpus or vcpus)
    shares = (Share * MAX_NODES)()
    nodes = c_uint64((1 << len(cores)) - 1)
    count = policy.vnuma_lay_out(byref(host_of(cores, free_mib)), nodes, byref(guest), shares)
    return [(s.pnode, s.vcpus, s.max_vcpus, s.memkb // 1024) for s in shares[:count]]


@pytest.mark.parametrize(
    ("cores", "free_mib", "guest", "shares"),
    [
        ([4, 4], [900, 600], (600, 6), [(0, 3, 3, 300), (1, 3, 3, 300)]),
        ([8, 4], [900, 900], (900, 10), [(0, 6, 6, 540), (1, 4, 4, 360)]),
        ([8, 4], [900, 900], (900, 6), [(0, 3, 3, 450), (1, 3, 3, 450)]),
        ([4, 4], [900, 290], (720, 6), [(0, 3, 3, 430), (1, 3, 3, 290)]),
        ([4, 4, 0], [500, 400, 900], (1000, 1), [(0, 1, 1, 500), (1, 0, 0, 400), (2, 0, 0, 100)]),
        ([4, 4], [900, 250], (1000, 4), [(0, 3, 3, 750), (1, 1, 1, 250)]),
        ([4, 4], [900, 100], (600, 8), [(0, 4, 4, 500), (1, 4, 4, 100)]),
        ([4, 4], [900, 900], (601, 6, 16), [(0, 3, 8, 300), (1, 3, 8, 301)]),
        ([4, 4], [500, 500], (800, 1), [(0, 1, 1, 500), (1, 0, 0, 300)]),
        ([4, 0], [500, 900], (800, 2), [(0, 2, 2, 500), (1, 0, 0, 300)]),
        ([2, 2], [0, 900], (400, 4), [(1, 2, 2, 400), (0, 2, 2, 0)]),
        ([4] * 4, [900] * 4, (400, 2), [(0, 1, 1, 200), (1, 1, 1, 200)]),
        ([1] * 40, [900] * 40, (400, 40), []),
    ],
    ids=[
        "even",
        "as-equal-as-the-cores-allow",
        "equal-on-unequal-nodes",
        "equal-although-memory-is-short",
        "dram-before-cxl",
        "vcpus-follow-memory",
        "but-not-beyond-the-cores",
        "offline-vcpus-and-an-odd-size",
        "one-vcpu",
        "a-node-without-cpus",
        "a-node-without-memory",
        "more-nodes-than-vcpus",
        "more-than-xen-allows",
    ],
)
def test_shares(policy, cores, free_mib, guest, shares):
    assert lay_out(policy, cores, free_mib, *guest) == shares


def test_on_any_host_the_shares_add_up_and_fit_if_the_guest_does(policy):
    rng = random.Random(1)
    for _ in range(2000):
        count = rng.randint(2, 8)
        cores = [rng.choice([1, 4, 6, 64]) for _ in range(count)]
        free = [2 * rng.choice([40, 500, 300_000]) for _ in range(count)]
        mib, vcpus = 2 * rng.randint(32, sum(free) // 2), rng.randint(1, min(sum(cores), 100))

        shares = lay_out(policy, cores, free, mib, vcpus, 128)

        assert [sum(column) for column in zip(*shares, strict=True)][1:] == [vcpus, 128, mib]
        assert all(v <= cores[node] and size <= free[node] for node, v, _, size in shares)


def apic_ids(policy, vnode_of):
    ids = (c_uint8 * len(vnode_of))()
    bits = policy.vnuma_apic_ids(bytes(vnode_of), c_size_t(len(vnode_of)), ids)
    return bits, list(ids) if bits else []


@pytest.mark.parametrize(
    ("vnode_of", "bits", "ids"),
    [
        ([0, 0, 1, 1], 2, [0, 2, 4, 6]),
        ([0, 0, 0, 1, 1, 1], 3, [0, 2, 4, 8, 10, 12]),
        ([2, 0, 2, 0], 2, [0, 4, 2, 6]),
        ([0] * 64 + [1] * 64, 7, list(range(0, 256, 2))),
        ([1, 1], 0, []),
        ([0] * 100 + [1, 2], 0, []),
    ],
    ids=["xens-own", "three-each", "mixed", "largest", "one-socket", "too-uneven"],
)
def test_apic_ids(policy, vnode_of, bits, ids):
    assert apic_ids(policy, vnode_of) == (bits, ids)


def test_equal_virtual_nodes_of_any_size_get_a_socket_each(policy):
    for nodes in range(2, MAX_VNODES + 1):
        for each in range(1, 128 // nodes + 1):
            vnode_of = [node for node in range(nodes) for _ in range(each)]

            bits, ids = apic_ids(policy, vnode_of)

            assert [number >> bits for number in ids] == vnode_of
            assert (len(set(ids)), max(ids) < 255) == (len(ids), True)


def mapped(policy, host, nodes, pnodes, mib=(100,) * 4, spread=True, distances=CROSSED):
    parts = (Part * len(pnodes))()
    for index, (part, pnode) in enumerate(zip(parts, pnodes, strict=True)):
        part.memkb, part.vcpus, part.allowed, part.pnode = mib[index] * 1024, 2, 2**64 - 1, pnode
        part.kb_on[max(pnode, 0)] = part.memkb * (pnode >= 0)
        part.distance[:4] = distances[index]
    mask = c_uint64(sum(1 << node for node in nodes))
    lack_kb = policy.vnuma_map(byref(host), mask, c_bool(spread), parts, c_size_t(len(parts)))
    return [part.pnode for part in parts], lack_kb // 1024


def test_a_virtual_node_goes_back_to_the_node_that_has_its_memory(policy):
    parts = (Part * 2)()
    for index, part in enumerate(parts):
        part.memkb = part.kb_on[index] = 1024
        part.pnode = 2 + index

    policy.vnuma_map(byref(host_of([4] * 4, [100, 900, 0, 0])), c_uint64(3), False, parts, 2)

    assert [part.pnode for part in parts] == [0, 1]


def test_mapping(policy):
    host = host_of([4] * 4, [500] * 4, CROSSED)
    tight = host_of([4] * 4, [500, 150, 50, 500], CROSSED)

    assert mapped(policy, host, [1, 2], [0, 1]) == ([2, 1], 0)
    assert mapped(policy, host, [0, 1], [0, 0]) == ([0, 1], 0)
    assert mapped(policy, host, [0, 1], [0, 0], spread=False) == ([0, 0], 0)
    assert mapped(policy, host, [0, 1], [-1] * 4) == ([0, 1, 0, 1], 0)
    assert mapped(policy, tight, [0, 1], [-1, -1], mib=(100, 400)) == ([1, 0], 0)
    assert mapped(policy, tight, [1, 2], [0, 3]) == ([1, 2], 50)
