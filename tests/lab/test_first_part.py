"""The part `affinity` by itself, as a maintainer would try it."""

import pytest

from tests.lab import xl


@pytest.mark.guard
@pytest.mark.slow
@pytest.mark.parametrize("sched", ["credit", "credit2"])
def test_placement_sets_a_node_affinity_that_the_scheduler_follows(lab, sched):
    host = lab(sched=sched, xen="first", tools="first", reuse=False)
    assert host.attempt("xl numa-list").status != 0
    for guest in (1, 2):
        xl.create(host, guest)
    (first,), (second,) = (xl.pages_by_node(host, name) for name in ("g1", "g2"))

    assert (first + second, xl.affinities(host, "g1")) == (1, {f"all / all / {first}"})
    assert xl.settled(host, 1).local > 0.98

    host.run(f"xl node-affinity g1 {second}")
    xl.wait_for("g1 to follow", lambda: xl.settled(host).of(1).ran_on(second) > 0.98, timeout=10)

    host.run(f"xl vcpu-pin g1 all node:{first}")
    assert xl.settled(host).of(1).ran_on(first) == 1

    # With more vCPUs than its node has pCPUs, a guest also uses the idle ones of the other.
    host.run("xl destroy g1; xl destroy g2")
    xl.create(host, 3, node_affinity=1, vcpus=6)
    assert list(xl.pages_by_node(host, "g3")) == [1]
    xl.wait_for("g3 to spill", lambda: 0.2 < xl.settled(host, 1).ran_on(0) < 0.5, timeout=10)
