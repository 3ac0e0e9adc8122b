"""Teams, phases and weights in the simulator, and what the planner costs an idle host."""

from itertools import product

import pytest

from tests.common.cases import TWO
from tests.common.shapes import SHAPES
from tests.sim import large, loads, overhead, random_hosts, servers
from tests.sim.optimum import optimum
from tests.sim.script import MODEL, Script


@pytest.fixture(params=["credit", "credit2"])
def sched(request):
    return request.param


def play(name, sched, flavour):
    load = servers.LOADS[name]
    mode = "stock" if flavour == "stock" else "ours"
    return loads.outcome(load, loads.start(load, sched, mode, seed=1), 2000)


def test_each_vcpu_of_a_team_gets_a_core(sched, flavour):
    assert play("team-of-12", sched, flavour).work > 0.98 * 12 / 1.3


def test_a_team_that_must_share_cores_shares_none_away_from_home(sched, flavour):
    assert play("team-of-16", sched, flavour).work > 0.98 * (16 / 1.6 + 4)


def test_teams_do_not_cross_for_a_cpu_that_is_idle_for_a_moment(sched, flavour):
    assert play("six-teams", sched, flavour).local > 0.98


def test_a_sleeper_without_a_home_does_not_keep_heavier_guests_from_their_share(sched):
    sleeper = loads.Guest((), 8, burst_us=20, sleep_us=500_000)
    busy = [loads.Guest((0,), 2, weight=512)] * 6 + [loads.Guest((1,), 2)] * 6
    load = loads.Load(TWO, [sleeper, *busy])

    work = loads.outcome(load, loads.start(load, sched, "ours", seed=1), 2000).work_of

    # Twice the time, and a quarter of it away from home.
    assert sum(work[1:7]) / sum(work[7:]) > 1.75


def test_guests_that_are_busy_in_turn_stay_at_home_and_do_not_wait(sched, flavour):
    outcome = play("guests-in-turn", sched, flavour)

    assert outcome.local == 1
    assert outcome.latency < 100


def test_a_node_that_is_busy_in_turn_uses_the_other(sched, flavour):
    assert play("nodes-in-turn", sched, flavour).work > 0.98 * (8 + 4 / 1.3)


def test_a_guest_of_high_weight_keeps_its_home(sched, flavour):
    assert play("high-weight", sched, flavour).work_of[0] > 5.95


def test_guests_of_high_weight_get_room_to_be_busy_together(sched, flavour):
    in_phases, busy = play("high-weight-phases", sched, flavour).work_of[:2]

    assert in_phases > 1.3
    assert busy > 5.8


def test_on_credit_guests_of_high_weight_that_meet_by_chance_lose_little():
    """These hosts are overloaded, and their guests have weights of 64 and 2048."""

    def work(mode):
        total = 0
        for seed, again in product((1190, 1829, 3269, 3278), range(3)):
            guests = random_hosts.host(random_hosts.NODES, seed).guests
            played = random_hosts.play(random_hosts.NODES, seed, "credit", mode, MODEL, again)
            total += sum(w for g, w in zip(guests, played.work_of, strict=True) if g.weight > 64)
        return total

    assert work("ours") > 0.96 * work("stock")


def test_on_credit_no_other_node_comes_for_pinned_vcpus_of_high_weight():
    def remote_locks(weight):
        script = Script("patched", SHAPES["two-socket"], "credit")
        script.create(1, pinned=[0], vcpus=12)
        script.do("weight", 1, weight, 0)
        script.create(2, [1], vcpus=24)
        script.run(3000)
        script.measure(1000)
        (report,) = script.play()
        return report.remote_locks

    assert remote_locks(2048) < 1.25 * remote_locks(256)


def test_credit2_does_not_balance_runqueues_that_have_pcpus_to_spare():
    light = overhead.scaled_case(256, "light")

    assert overhead.instructions(light, "credit2", homes=True).ratio < 1.1


def test_a_pool_without_homes_is_planned_too(sched, flavour):
    best = optimum(servers.SMT, MODEL, [[0, 1]], [16])

    assert play("no-home", sched, flavour).work > 0.98 * best


@pytest.mark.parametrize("shape", ["crossed", "epyc"])
def test_an_idle_host_is_woken_once_a_second_for_all_of_its_guests(shape, sched):
    assert large.idle_wakes(SHAPES[shape], sched, guests=100) < 1.5


def test_the_planner_runs_on_an_idle_pcpu(sched):
    def interruptions(flavour):
        script = Script(flavour, SHAPES["two-socket"], sched)
        # At first the planner has only busy pCPUs to run on. Then one falls idle.
        script.create(1, vcpus=7)
        script.do("hard", 1, 0, 1, 2, 3, 4, 6, 7)
        script.create(2, vcpus=1)
        script.run(1000)
        script.do("pause", 2)
        script.run(500)
        script.measure(4000)
        return script.play()[0].busy_timers

    # A pass every 40 ms would add 100.
    assert interruptions("patched") < interruptions("stock") + 20


def test_on_credit2_a_guest_that_has_rested_on_an_idle_node_does_not_wake_in_debt():
    load = servers.LOADS["phases-of-50"]

    for seed in range(1, 4):
        script = loads.start(load, "credit2", "ours", seed)

        assert loads.outcome(load, script, 3000).latency < 2000, seed
