"""The scheduling policy, case by case, in the simulator."""

import random

import pytest

from tests.common.cases import CASES
from tests.common.shapes import SHAPES, Shape, grouped
from tests.sim.script import Phases, Script
from tests.sim.simulated import Host, simulate

SETTINGS = [
    "credit",
    "credit2",
    *(f"credit2 credit2_runqueue={each}" for each in ("cpu", "all")),
]
TWO, CROSSED = SHAPES["two-socket"], SHAPES["crossed"]
BOOST_START = "7"


@pytest.fixture(params=SETTINGS)
def host(request, flavour):
    sched, *options = request.param.split()
    return lambda shape: Script(flavour, shape, sched, options)


def last(script, settle, measure=1000):
    script.run(settle)
    script.measure(measure)
    return script.play()[-1]


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("name", ["even-8", "even-10", "crossed-12", "eight-16", "uneven-8+4"])
def test_locality_reaches_the_fair_ceiling_from_a_scrambled_start(setting, name, flavour):
    sched, *options = setting.split()
    (case,) = (case for case in CASES if case.name == name)
    mode = "stock" if flavour == "stock" else "ours"

    figures, _ = simulate(case, sched, mode, "scrambled", Host(options=options))

    assert abs(figures.local - figures.ceiling) < 0.02
    assert figures.idle < 0.01
    assert figures.unfairness < (0.2 if "=cpu" in setting else 0.1)


@pytest.mark.parametrize("setting", SETTINGS)
def test_two_strays_swap_back_on_a_full_host(setting, flavour):
    """Either one, sent home alone, finds its node full and spills straight back."""
    sched, *options = setting.split()
    (case,) = (case for case in CASES if case.name == "even-8")
    mode = "stock" if flavour == "stock" else "ours"

    for seed in range(20):
        figures, _ = simulate(case, sched, mode, "scrambled", Host(options=options, seed=seed), 1)

        assert figures.local > 0.99, seed


@pytest.mark.parametrize("sched", ["credit", "credit2"])
def test_samples_from_before_an_overload_keep_no_vcpu_from_home(sched, flavour):
    """Guests that start one after another leave such samples for 2.5 s."""
    for seed in range(1, 6):
        script = Script(flavour, SHAPES["eight-node"], sched, seed=seed)
        homes = dict(enumerate(random.Random(seed).sample([*range(8)] * 2, 16), 1))
        for guest, node in homes.items():
            script.create(guest, [node], 2, burst_us=12_000, sleep_us=4000)
            script.run(60)

        report = last(script, 500)

        assert sum(report.ran_on(*each) for each in homes.items()) / 16 > 0.9, seed


@pytest.mark.parametrize("sched", ["credit", "credit2"])
def test_a_heavy_stray_swaps_with_several_light_ones(sched, flavour):
    """One for one, the exchange would leave a node short of work."""
    (case,) = (case for case in CASES if case.name == "weights-mixed")
    mode = "stock" if flavour == "stock" else "ours"

    for seed in range(1, 9):
        assert simulate(case, sched, mode, "scrambled", Host(seed=seed), 2)[0].local > 0.98, seed


@pytest.mark.parametrize("sched", ["credit", "credit2"])
def test_bursty_vcpus_stay_at_home_if_it_has_a_cpu_for_each(sched, flavour):
    script = Script(flavour, SHAPES["four-socket"].with_cpus(2), sched)
    script.create(1, [0, 1], 4, burst_us=900, sleep_us=100)
    script.run(2000)

    assert last(script, 1000).ran_on(1, 0, 1) > 0.99


@pytest.mark.parametrize(
    ("name", "measured"),
    [("even-6", 1.0), ("even-10", 0.75), ("even-16", 0.85), ("uneven-6+0", 0.72)],
)
def test_stock_credit_behaves_here_as_on_real_xen(name, measured):
    (case,) = (case for case in CASES if case.name == name)

    runs = [simulate(case, "credit", "stock", host=Host(seed=seed))[0] for seed in range(1, 6)]

    assert abs(sum(run.local for run in runs) / len(runs) - measured) < 0.1


def test_spill_goes_to_the_nearest_node(host):
    script = host(CROSSED)
    script.create(1, [1], vcpus=4)

    report = last(script, 200)

    assert report.ran_on(1, 1) == pytest.approx(0.5, abs=0.01)
    assert report.ran_on(1, 3) == pytest.approx(0.5, abs=0.01)


def test_a_spilled_vcpu_moves_nearer_when_it_can(host):
    script = host(CROSSED)
    script.create(1, pinned=[3])
    script.create(2, [1], vcpus=4)
    script.run(500)
    script.do("destroy", 1)

    assert last(script, 100).ran_on(2, 1, 3) > 0.99


@pytest.mark.parametrize("sched", ["credit", "credit2"])
def test_no_vcpu_leaves_home_for_a_dom0_that_has_gone_to_sleep_there(flavour, sched):
    for seed in range(20):
        script = Script(flavour, TWO, sched, seed=seed)
        script.create(0, vcpus=1, pinned=[1], burst_us=10_000, sleep_us=1000)
        script.run(900 + 7 * seed)
        script.do("hard", 0, *script.cpus_of(TWO.nodes))
        script.run(50)
        script.do("pause", 0)
        script.create(1, [1], vcpus=4)

        assert last(script, 10).ran_on(1, 1) == 1


@pytest.mark.parametrize("sched", ["credit", "credit2"])
def test_a_busy_dom0_makes_way_for_a_new_guest_that_gains_little_at_home(flavour, sched):
    """Each node of the crossed host is 11 from another."""
    for seed in range(20):
        script = Script(flavour, CROSSED, sched, seed=seed)
        script.create(0, vcpus=1, burst_us=10_000, sleep_us=1000, phases=Phases(300, 300, 0))
        script.run(2000 + 7 * seed)
        script.create(1, [seed % 4])

        assert last(script, 400).ran_on(1, seed % 4) > 0.99


def test_a_vcpu_without_a_home_makes_way(host):
    script = host(TWO)
    script.create(1, pinned=[1], vcpus=4)
    script.create(2, vcpus=4)
    script.create(3, [0], vcpus=4)
    script.run(500)
    script.do("destroy", 1)

    # In one runqueue the swap is a race, which takes up to 500 ms for one seed in twenty.
    report = last(script, 600 if "option credit2_runqueue=all" in script.lines else 200)

    assert report.ran_on(3, 0) > 0.99
    assert report.ran_on(2, 1) > 0.99


def test_a_busy_vcpu_is_home_within_100_ms_of_there_being_room(host):
    script = host(TWO)
    script.create(1, pinned=[0], vcpus=8)
    script.create(2, [0], vcpus=4)
    script.run(2000)
    script.measure(500)
    script.do("pause", 1)
    script.run(100)
    script.measure(500)

    crowded, free = script.play()

    assert crowded.ran_on(2, 1) > 0.9
    assert free.ran_on(2, 0) == 1


def test_a_light_vcpu_is_home_within_100_ms_of_there_being_room(host):
    script = host(TWO)
    script.create(1, pinned=[0], vcpus=4)
    script.create(2, [0], vcpus=1, burst_us=200, sleep_us=100_000)
    script.run(2000)
    script.do("pause", 1)

    assert last(script, 100).ran_on(2, 0) == 1


def test_swapped_homes_on_a_full_host_are_followed_within_a_second(host):
    script = host(TWO)
    for guest in (1, 2):
        script.create(guest, [guest - 1], vcpus=6)
    script.run(2000)
    for guest in (1, 2):
        script.set_home(guest, [2 - guest])

    report = last(script, 1000)

    assert min(report.ran_on(1, 1), report.ran_on(2, 0)) > 0.98


def test_a_home_of_several_nodes(host):
    script = host(CROSSED.with_cpus(4))
    homes = {1: [0, 2], 2: [0], 3: [1, 3], 4: [3]}
    for guest, home in homes.items():
        script.create(guest, home, vcpus=8 if len(home) == 2 else 4)

    report = last(script, 3000, 4000)

    for guest, home in homes.items():
        assert report.ran_on(guest, *home) > 0.98
    times = [sum(sum(v.time) for v in report.of(g)) / len(report.of(g)) for g in homes]
    assert min(times) / max(times) > 0.7


def test_a_home_that_is_taken_from_the_pool_and_given_back(host):
    script = host(TWO)
    script.create(1, [1])
    script.create(2, [1], vcpus=1, burst_us=200, sleep_us=100_000)
    for command in ("pool_remove", "pool_add"):
        for cpu in TWO.cpus_of(1):
            script.do(command, 0, cpu)
        script.run(500 if command == "pool_remove" else 1)

    report = last(script, 100)

    assert report.ran_on(1, 1) == report.ran_on(2, 1) == 1


def test_soft_affinity_gains_as_much(host):
    script = host(TWO)
    for guest in range(1, 7):
        script.create(guest)
        script.do("soft", guest, *TWO.cpus_of(guest % 2))
    script.create(9, pinned=[0], vcpus=8)
    script.run(1000)
    script.do("destroy", 9)

    report = last(script, 3000)

    assert min(report.ran_on(guest, guest % 2) for guest in range(1, 7)) > 0.98


@pytest.mark.parametrize("sched", ["credit", "credit2"])
@pytest.mark.parametrize(("granularity", "vcpus"), [("core", 2), ("socket", 4)])
def test_core_and_socket_scheduling(sched, granularity, vcpus, flavour):
    script = Script(flavour, TWO, sched, [f"sched-gran={granularity}"], threads=2)
    script.create(9, pinned=[0], vcpus=16)
    for guest in range(1, 7):
        script.create(guest, [guest % 2], vcpus)
    script.run(1500)
    script.do("destroy", 9)

    report = last(script, 3000)

    assert min(report.ran_on(guest, guest % 2) for guest in range(1, 7)) > 0.98


@pytest.mark.parametrize("runqueue", ["cpu", "socket"])
def test_credit2s_moves_die_out_in_a_steady_uneven_load(runqueue, flavour):
    script = Script(flavour, CROSSED.with_cpus(4), "credit2", [f"credit2_runqueue={runqueue}"])
    for guest, node in enumerate((0, 0, 0, 0, 0, 1, 1, 2, 2, 3, 3, 3), 1):
        script.create(guest, [node])

    assert sum(vcpu.moves for vcpu in last(script, 8000, 5000).vcpus) == 0


def test_credit2_spreads_guests_without_a_home_beside_one_that_has(flavour):
    script = Script(flavour, TWO, "credit2")
    script.create(1, [0], vcpus=1, burst_us=100, sleep_us=100_000)
    script.create(2, pinned=[1], vcpus=4)
    script.create(3, vcpus=4)
    script.run(3000)
    script.do("destroy", 2)

    assert last(script, 4000).ran_on(3, 0) == pytest.approx(0.5, abs=0.01)


def test_a_new_guest_starts_on_the_home_that_it_was_given_last(host):
    script = host(CROSSED)
    script.create(1, [0], vcpus=1)
    script.create(2, [0, 1, 2], vcpus=2, paused=True)
    script.run(500)
    script.do("hard", 2, *CROSSED.cpus_of(0), *CROSSED.cpus_of(3))
    script.set_home(2, [3])
    script.run(500)
    script.do("unpause", 2)

    assert last(script, 1, 30).ran_on(2, 3) == 1


def test_a_node_that_no_guest_with_a_home_may_use_is_still_balanced(flavour):
    shape = CROSSED.with_cpus(4)
    script = Script(flavour, shape, "credit2", ["credit2_runqueue=cpu"])
    script.create(1, [0], vcpus=1, pinned=[0, 1])
    script.create(2, pinned=[3], vcpus=4)
    script.create(3, pinned=[3], vcpus=4)
    script.do("hard", 3, shape.cpus_of(3)[0])
    script.run(1000)
    script.do("hard", 3, *shape.cpus_of(3))

    times = [sum(vcpu.time) for vcpu in last(script, 2000, 4000).of(2, 3)]

    assert min(times) / max(times) > 0.9


def test_the_planner_keeps_to_a_soft_affinity_within_a_node(flavour):
    script = Script(flavour, TWO.with_smt(), "credit2", ["credit2_runqueue=core"])
    script.create(1, [0], vcpus=2)
    script.do("hard", 1, *range(1, 16, 2))
    script.do("soft", 1, 9, 11)
    script.create(2, [1], vcpus=2)

    report = last(script, 1000)

    assert sum(vcpu.work for vcpu in report.of(2)) > 1.98e9
    assert report.ran_on(1, 1) == 1


def test_credit_boosts_a_spilling_sleeper_at_each_wake_and_no_busy_vcpu(flavour):
    script = Script(flavour, TWO, "credit")
    script.create(1, pinned=[0], vcpus=4)
    script.create(3, [0], vcpus=1)
    script.create(2, [0], vcpus=1, burst_us=22_000, sleep_us=100_000)  # a tick ends each boost
    script.do("trace")

    report = last(script, 1000, 3000)

    assert report.ran_on(2, 1) > 0.9
    assert report.traced[BOOST_START] == report.of(2)[0].wakes > 15


def test_credit_boosts_a_dom0_that_has_been_moved_in_its_sleep(flavour):
    script = Script(flavour, TWO, "credit")
    script.create(0, burst_us=22_000, sleep_us=100_000)  # a tick ends each boost
    script.do("weight", 0, 2048, 0)
    script.create(1, [0], vcpus=4)
    script.run(500)
    script.do("trace")
    script.do("report")
    for node in (1, 0) * 10:
        script.set_home(1, [node])
        script.run(500)
    script.do("report")

    (report,) = script.play()

    assert report.traced[BOOST_START] == sum(vcpu.wakes for vcpu in report.of(0)) > 100


def test_xens_counters_agree_with_the_simulators(host):
    script = host(Shape((2, 2), (0, 0), grouped(2, 1, 0, 20)))
    script.create(1, [0], vcpus=3, paused=True)
    script.create(2, [0], vcpus=2, burst_us=3000, sleep_us=3000, paused=True)
    script.do("report")
    script.do("unpause", 1)
    script.do("unpause", 2)
    script.run(3000)
    script.do("report")

    (report,) = script.play()

    assert report.ran_on(1, 1) > 0.1
    for vcpu in report.vcpus:
        run_time, away_time, moves = vcpu.counters
        assert away_time / run_time == pytest.approx(vcpu.time[1] / sum(vcpu.time), abs=0.01)
        assert moves == pytest.approx(vcpu.moves, rel=0.05, abs=2)
