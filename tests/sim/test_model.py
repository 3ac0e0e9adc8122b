"""The simulator's model of speed, and the optimum under it, against sums done by hand."""

import pytest

from tests.common.shapes import SHAPES
from tests.sim.optimum import optimum
from tests.sim.script import MODEL, Model, Phases, Script

TWO = SHAPES["two-socket"].with_smt()


def work(script):
    script.run(200)
    script.measure(1000)
    return sum(vcpu.work for vcpu in script.play()[-1].vcpus) / 1e9


@pytest.mark.parametrize("model", [MODEL, Model(distance=0.05, smt=1.45)])
@pytest.mark.parametrize(("cpus", "distance"), [((0, 2), 10), ((0, 1), 10), ((8, 10), 21)])
def test_work_follows_siblings_and_distance(model, cpus, distance):
    script = Script("stock", TWO, "credit", model=model)
    for guest, cpu in enumerate(cpus, 1):
        script.create(guest, [0], vcpus=1)
        script.do("hard", guest, cpu)

    cores = model.smt if cpus == (0, 1) else 2
    assert work(script) == pytest.approx(cores / (1 + model.distance * (distance - 10)), rel=0.01)


def test_each_move_between_nodes_costs_work():
    script = Script("stock", TWO, "credit", model=Model(distance=0, move_us=1000))
    script.create(1, vcpus=1)
    script.do("hard", 1, 8)
    script.run(10)
    script.do("report")
    for turn in range(100):
        script.do("hard", 1, 8 * (turn % 2))
        script.run(10)
    script.do("report")

    ((vcpu,),) = (report.vcpus for report in script.play())

    assert sum(vcpu.time) - vcpu.work == pytest.approx(100 * 1e6, rel=0.02)


@pytest.mark.parametrize(
    ("homes", "shares", "cores"),
    [
        ([[0]], [4], 4),
        ([[0]], [8], 4 + 4 / 1.33),
        ([[0], [1]], [8, 8], 8 * 1.25),
        ([[0], [1]], [12, 4], 4 * 1.25 + 2 * 1.25 + 2 * 1.25 / 1.33),
        ([[0, 1]], [2], 2 / 1.165),
    ],
)
def test_the_optimum(homes, shares, cores):
    assert optimum(TWO, MODEL, homes, shares) == pytest.approx(cores)


@pytest.mark.parametrize(("team", "time"), [("blocks", 2.3 / 1.3), ("spins", 2)])
def test_a_team_goes_at_the_pace_of_its_slowest(team, time):
    script = Script(
        "stock", SHAPES["two-socket"].with_cpus(1), "credit2", model=Model(socket=1.3, move_us=0)
    )
    script.create(1, [0], burst_us=5000, team=team)
    script.run(200)
    script.measure(1000)

    (report,) = script.play()

    assert sum(vcpu.work for vcpu in report.vcpus) / 1e9 == pytest.approx(2 / 1.3, rel=0.02)
    assert sum(sum(vcpu.time) for vcpu in report.vcpus) / 1e9 == pytest.approx(time, rel=0.02)


@pytest.mark.parametrize(("cpus", "slowdown"), [((0, 1), 1.05), ((0, 2), 1.1)])
@pytest.mark.parametrize("guests", [1, 2])
def test_work_follows_the_caches(guests, cpus, slowdown):
    script = Script("stock", SHAPES["epyc"], "credit")
    for guest in range(1, guests + 1):
        script.create(guest, [0], vcpus=2 // guests)
        script.do("hard", guest, *cpus)

    assert work(script) == pytest.approx(2 / (1 if guests == cpus[1] == 2 else slowdown), rel=0.005)


@pytest.mark.parametrize(
    ("vcpus", "cores"),
    [([1] * 4, 4), ([2], 2 / 1.05), ([4], 4 / (1 + 0.1 * 2 / 3) / 1.05)],
)
def test_the_optimum_with_caches(vcpus, cores):
    best = optimum(SHAPES["epyc"], MODEL, [[0]] * len(vcpus), vcpus, vcpus)

    assert best == pytest.approx(cores, rel=0.02)


def test_guests_that_take_turns_do_not_meet():
    script = Script("stock", TWO, "credit")
    for guest in (1, 2):
        script.create(guest, [0], vcpus=1, phases=Phases(50, 50, 50 * guest))
        script.do("hard", guest, 0)
        script.run(17)

    assert work(script) == pytest.approx(1, rel=0.01)
