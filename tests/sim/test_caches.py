"""Keeping guests in their last-level caches, in the simulator."""

import pytest

from tests.common.shapes import SHAPES
from tests.sim import loads, random_hosts
from tests.sim.loads import Guest, Load
from tests.sim.random_hosts import WITH_CACHES
from tests.sim.script import Script

ONE, TWO = (SHAPES[name].with_caches(4, 4, 4, 4) for name in ("epyc", "epyc-two-socket"))
HOG = 99
CACHE, GATHER = (str(7 << 9 | move) for move in (8, 9))
pytestmark = pytest.mark.parametrize("sched", ["credit", "credit2"])


def a_second_after_a_hog(script, guests, **load):
    """The guests, each a number of vCPUs, start on node 0 while that is full."""
    script.create(HOG, pinned=[0], vcpus=script.shape.cpus[0])
    for guest, vcpus in enumerate(guests, 1):
        script.create(guest, [0], vcpus, **load)
        script.run(50)
    script.run(1000)
    script.do("pause", HOG)
    script.run(1000)
    script.measure(1000)
    return script.play()[-1]


def least_share(report, shape, guests):
    cores = max(shape.caches)
    return min(report.in_main_caches(g, -(-vcpus // cores)) for g, vcpus in enumerate(guests, 1))


@pytest.mark.parametrize("load", [{}, {"burst_us": 5000, "sleep_us": 3000}], ids=["busy", "bursts"])
@pytest.mark.parametrize(
    ("shape", "guests"),
    [
        (ONE, (2, 2, 4, 4, 4)),
        (ONE, (1, 1, 1, 1, 3, 3, 3, 3)),
        (ONE, (6, 6, 4)),
        (ONE.with_smt(), (2, 8, 3)),
        (TWO, (2, 2, 4, 4, 4)),
        (ONE.with_caches(4, 8), (2, 2, 8)),
        (ONE.with_caches(8, 8), (4, 3, 3, 2, 2, 2)),
        (ONE.with_caches(6, 6), (3, 3, 2, 2, 2)),
        (ONE.with_caches(8, 8, 8, 8), (4, 4, 4, 4, 8, 2, 2, 2, 2)),
    ],
)
def test_guests_that_can_be_packed_are(flavour, sched, shape, guests, load):
    report = a_second_after_a_hog(Script(flavour, shape, sched), guests, **load)

    assert least_share(report, shape, guests) > 0.9


def test_guests_spread_over_the_caches_and_then_stay(flavour, sched):
    report = a_second_after_a_hog(Script(flavour, ONE, sched), (2, 2, 2, 2))

    by_cache = map(sum, zip(*(vcpu.cache_time for vcpu in report.vcpus), strict=True))
    assert list(by_cache) == pytest.approx([2e9] * 4, rel=0.01)
    assert least_share(report, ONE, (2, 2, 2, 2)) == 1


@pytest.mark.parametrize("shape", [ONE, ONE.with_smt(), TWO])
def test_an_idle_core_in_another_cache_beats_waiting_a_sibling_and_another_node(sched, shape):
    """Five guests of three vCPUs do not fit whole into four caches of four cores."""
    report = a_second_after_a_hog(Script("patched", shape, sched), [3] * 5)

    assert sum(vcpu.work for vcpu in report.vcpus) / 1e9 > 15 / 1.1
    assert sorted(report.in_main_caches(guest) for guest in range(1, 6))[1] > 0.99


def test_guests_keep_their_caches_and_their_shares_in_overload(flavour, sched):
    guests = (4,) * 8

    report = a_second_after_a_hog(Script(flavour, ONE, sched), guests)

    # A busy pCPU of credit's still steals from other caches, for fairness.
    assert least_share(report, ONE, guests) > {"credit": 0.6, "credit2": 0.9}[sched]
    for guest in range(1, 9):
        assert sum(sum(v.time) for v in report.of(guest)) == pytest.approx(2e9, rel=0.1)


def test_overload_is_fair_in_a_cache_that_spans_runqueues(sched):
    """Credit2's runqueues of 16 pCPUs cut the last of these caches in two."""
    load = random_hosts.host(WITH_CACHES, 80370)
    assert (load.shape.caches, load.shape.threads) == ((4, 4, 6, 6), 2)
    script = loads.start(load, sched, "ours", 80370)
    script.measure(1500)

    (report,) = script.play()

    heavy = [n for n, guest in enumerate(load.guests, 1) if guest.weight == 2048]
    each = [sum(sum(v.time) for v in report.of(n)) / len(report.of(n)) for n in heavy]
    assert min(each) > 0.75 * max(each)


def test_a_light_guest_on_a_full_host_scatters_no_busy_one(sched):
    guests, shares = (6, 4, 3, 2, 1), []
    for seed in range(1, 11):
        script = Script("patched", ONE, sched, seed=seed)
        script.create(50, vcpus=1, burst_us=300, sleep_us=4000)
        shares.append(least_share(a_second_after_a_hog(script, guests), ONE, guests))

    assert sum(shares) / len(shares) > 0.94, shares


def test_a_dom0_that_has_gone_quiet_gives_up_its_room_though_it_still_wakes(flavour, sched):
    guests = (6, 4, 3, 2, 1)
    for seed in range(1, 6):
        script = Script(flavour, ONE, sched, seed=seed)
        script.create(0)
        script.create(HOG, burst_us=100, sleep_us=1000, io_us=3000)
        script.create(50, burst_us=50, sleep_us=50_000, io_us=50)
        for guest, vcpus in enumerate(guests, 1):
            script.create(guest, [0], vcpus, burst_us=12_000, sleep_us=4000)
        script.run(3000)
        script.do("pause", HOG)
        script.run(1000)
        script.measure(1000)

        assert least_share(script.play()[0], ONE, guests) > 0.9


def test_cores_that_are_kept_for_dom0_are_no_room_for_a_guest(sched):
    load = Load(ONE, [Guest((0,), vcpus) for vcpus in (2, 4, 4, 4)], dom0_threads=2)
    script = loads.start(load, sched, "ours", seed=1)
    script.measure(1000)

    assert least_share(script.play()[0], ONE, (2, 4, 4, 4)) > 0.99


def test_a_team_gets_cores_for_its_peak_and_not_for_its_mean(sched):
    load = Load(ONE.with_smt(), [Guest((0,), 14, burst_us=1800, team="blocks"), Guest((0,), 2)])

    assert loads.outcome(load, loads.start(load, sched, "ours", 1), 1000).work_of[0] > 14 / 1.2


@pytest.mark.parametrize("option", ["sched-numa-caches=0", "sched-numa-caches=1"])
@pytest.mark.parametrize("shape", [ONE, TWO])
def test_a_soft_affinity_for_some_runqueues_of_a_node_holds(sched, shape, option):
    script = Script("patched", shape, sched, [option, "sched_credit2_max_cpus_runqueue=4"])
    script.create(HOG, vcpus=8)
    script.do("hard", HOG, *range(8))
    for guest in (1, 2, 3):
        script.create(guest)
        script.do("soft", guest, *range(8))
    script.run(1000)
    script.do("destroy", HOG)
    script.run(1000)
    script.measure(3000)

    (report,) = script.play()

    assert min(sum(vcpu.cache_time[:2]) for vcpu in report.vcpus) > 0.95 * 3e9


def test_a_soft_affinity_for_one_cache_is_no_cap(sched):
    script = Script("patched", ONE.with_smt(), sched)
    for guest, vcpus in enumerate((16, 24), 1):
        script.create(guest, vcpus=vcpus)
    script.do("soft", 1, *range(8))
    script.run(2000)
    script.measure(2000)

    (report,) = script.play()

    assert sum(sum(v.time) for v in report.of(1)) == pytest.approx(16 * 0.8 * 2e9, rel=0.1)


def test_a_guest_that_has_spilled_from_its_soft_affinity_does_not_hop_between_caches(sched):
    shape = TWO.with_caches(2, 2).with_smt()
    script = Script("patched", shape, sched)
    script.create(1, vcpus=7)
    script.do("soft", 1, *shape.cpus_of(0))
    script.create(2, pinned=[1], vcpus=1, burst_us=3000, sleep_us=3000)
    script.run(2000)
    script.measure(2000)

    assert sum(vcpu.cache_moves for vcpu in script.play()[0].of(1)) < 50


def test_a_new_cache_and_the_way_there_are_traced(sched):
    script = Script("patched", ONE, sched)
    script.create(1, vcpus=2)
    script.do("hard", 1, 3, 4)
    script.run(100)
    script.do("trace")
    script.do("hard", 1, *range(16))
    script.measure(1000)

    traced = script.play()[0].traced

    assert (traced[CACHE], traced[GATHER] in (1, 2)) == (2, True)


def test_more_caches_than_xen_can_number_count_as_one_a_node(sched):
    script = Script("debug", ONE.with_caches(*[1] * 65), sched)
    script.create(1, vcpus=8)
    script.do("trace")
    script.measure(500)

    (report,) = script.play()

    assert CACHE not in report.traced
    assert sum(sum(vcpu.time) for vcpu in report.vcpus) > 0.99 * 8 * 5e8


def test_a_few_random_hosts_meet_the_benchmarks_targets_for_work(sched):
    trials = [random_hosts.trial(WITH_CACHES, seed, sched) for seed in range(5000, 5008)]
    misses = random_hosts.summary(WITH_CACHES, trials).misses

    assert [miss for miss in misses if "latency" not in miss] == []
