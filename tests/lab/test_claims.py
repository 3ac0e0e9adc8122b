"""Claims on a node's memory, which Xen's allocator enforces."""

import pytest

from tests.lab import jobs, xl

HEIR = 1


@pytest.fixture
def host(lab):
    return lab("crossed")


def claim(host, name, node, mib, seconds=60, flags=0, pad=0, nr=1, bad_pointer=0):
    fields = f"{seconds} {flags} {node} {mib * 256} {pad} {nr} {bad_pointer}"
    return host.run(f"labctl raw-claim $(xl domid {name}) {fields}").strip()


def test_only_the_claimant_gets_claimed_memory(host):
    xl.create(host, 1, flags="-p", node_affinity=1, memory=64)
    xl.create(host, 2, flags="-p", node_affinity=1, memory=64)
    host.run("xl node-affinity g1 2; xl node-affinity g2 2")
    claim(host, "g1", 2, xl.free_mib(host)[2] + 1)

    # This goes straight to the allocator, as a balloon driver does.
    host.run("for g in g2 g1; do labctl reballoon $(xl domid $g) 4096 4096; done")

    assert [xl.counted_pages(host, name).get(2, 0) for name in ("g1", "g2")] == [4096, 0]


def test_a_claim_fills_as_memory_is_freed_and_ends_with_its_domain(host):
    xl.create(host, 1, flags="-p", node_affinity=1)
    xl.create(host, 2, flags="-p", node_affinity=2, memory=xl.free_mib(host)[2] - 30)
    claim(host, "g1", 2, 100)
    assert 0 < jobs.claimed_mib(host)[2] < 30

    host.run("xl destroy g2")
    assert jobs.claimed_mib(host) == [0, 0, 100, 0]

    host.run("xl destroy g1")
    assert jobs.claimed_mib(host) == [0] * 4


@pytest.mark.parametrize("flags", [0, HEIR])
def test_a_claim_that_is_not_used_lapses(host, flags):
    xl.create(host, 1, flags="-p", node_affinity=1)
    claim(host, "g1", 1, 20, seconds=8, flags=flags)
    if flags:
        host.run("xl destroy g1")
    assert jobs.claimed_mib(host)[1] == 20

    xl.wait_for("the claim to lapse", lambda: not any(jobs.claimed_mib(host)), timeout=12)


def test_a_move_that_ends_leaves_a_reboots_claim(host):
    xl.create(host, 1, flags="-p", node_affinity=1)
    claim(host, "g1", 1, 20, seconds=6, flags=HEIR)

    claim(host, "g1", 0, 0, nr=0)
    host.run("xl destroy g1")

    assert jobs.claimed_mib(host)[1] == 20
    xl.wait_for("the claim to lapse", lambda: not any(jobs.claimed_mib(host)), timeout=12)


def test_a_host_wide_claim_cannot_count_on_claimed_memory(host):
    xl.create(host, 1, flags="-p", node_affinity=0, memory=8)
    claim(host, "g1", 1, xl.free_mib(host)[1])

    refused = xl.attempt(host, 2, memory=xl.free_pages(host) // 256 - 300)

    assert (refused.status != 0, xl.domains(host)) == (True, ["g1"])
    assert jobs.claimed_mib(host)[1] > 500


@pytest.mark.parametrize(
    ("fields", "error"),
    [
        ({"node": 4}, "Invalid argument"),
        ({"node": 2**32 - 1}, "Invalid argument"),
        ({"mib": 2**40}, "Invalid argument"),
        ({"seconds": 0}, "Invalid argument"),
        ({"seconds": 601}, "Invalid argument"),
        ({"flags": 2}, "Invalid argument"),
        ({"pad": 1}, "Invalid argument"),
        ({"nr": 65}, "Invalid argument"),
        ({"bad_pointer": 1}, "Bad address"),
    ],
    ids=str,
)
def test_a_bad_field_leaves_the_earlier_claim(host, fields, error):
    assert claim(host, "Domain-0", 1, 8) == "done"

    result = claim(host, "Domain-0", **{"node": 2, "mib": 16} | fields)
    held = jobs.claimed_mib(host)
    claim(host, "Domain-0", 0, 0, nr=0)

    assert (result, held, jobs.claimed_mib(host)) == (error, [0, 8, 0, 0], [0] * 4)
