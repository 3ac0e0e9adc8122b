"""Random hosts and random steps in the simulator, with Xen's assertions, ASan and UBSan.

The shim itself ends a run in which a vCPU runs outside its hard affinity or its pool, locks are
taken in both orders, or memory is allocated under a runqueue lock.
"""

import random
from dataclasses import replace

import pytest

from tests.common.shapes import Shape
from tests.sim.script import SCHEDULER_IDS, Script

RUNQUEUES = ("cpu", "core", "socket", "node", "all")


def random_script(flavour, sched, seed, nodes=None, options=(), caches=False, soft=True):
    rng = random.Random(seed)
    nodes = nodes or rng.choice((2, 2, 3, 4, 8))
    threads = rng.choice((1, 2))
    cpus = tuple(threads * rng.randint(1, 3) * (3 if nodes == 1 else 1) for _ in range(nodes))
    distances = tuple(
        tuple(10 if a == b else rng.choice((11, 16, 21, 32, 255)) for b in range(nodes))
        for a in range(nodes)
    )
    shape = Shape(cpus, (0,) * nodes, distances, rng.choice((1, 1, 2)))
    if caches:
        cores = [rng.randint(1, 3) for _ in range(rng.randint(2, 4 if nodes == 1 else 2))]
        shape = replace(shape, threads=threads).with_caches(*cores)
        cpus = shape.cpus
    core_scheduling = threads == 2 and rng.random() < 0.25
    options = [*options, f"credit2_runqueue={rng.choice(RUNQUEUES)}"]
    options += ["sched-gran=core"] * core_scheduling
    script = Script(flavour, shape, sched, options, threads, seed)
    script.do("pool_create", 1, SCHEDULER_IDS[sched])

    def some(items):
        return rng.sample(items, rng.randint(1, min(len(items), rng.choice((1, 2, 8)))))

    def some_cpus():
        if rng.random() < 0.3:
            return range(sum(cpus))
        cores = some(range(sum(cpus) // threads))
        picked = [core * threads + thread for core in cores for thread in range(threads)]
        return rng.choice((picked, script.cpus_of(some(shape.nodes))))

    guests = []
    for number in range(1, 41):
        step = rng.choice(("create",) * 3 + ("home", "soft", "hard", "weight", "pool", "destroy"))
        guest = rng.choice(guests) if guests else None
        if step == "create" or not guest:
            sleep = rng.choice((0, 0, 2000, 20_000))
            home = some(shape.nodes) if rng.random() < 0.8 else []
            vcpus = rng.randint(1, 4)
            script.create(number, home, vcpus, burst_us=rng.choice((300, 5000)), sleep_us=sleep)
            guests.append(number)
        elif step == "home":
            script.set_home(guest, rng.choice(([], some(shape.nodes))))
        elif step == "hard" or (step == "soft" and soft):
            script.do(step, guest, *some_cpus())
        elif step == "weight":
            script.do("weight", guest, rng.choice((128, 256, 512)), rng.choice((0, 0, 50, 100)))
        elif step == "pool":
            cpu, (source, target) = rng.randrange(threads, sum(cpus)), rng.sample((0, 1), 2)
            script.do("pool_remove", source, cpu)
            script.do("pool_add", target, cpu)
            script.do("pool_move", target, guest)
        elif step == "destroy":
            script.do("destroy", guest)
            guests.remove(guest)
        script.run(rng.choice((0, 1, 30)))
    script.run(1500)
    script.measure(2000, watch_waits=True)
    return script


@pytest.mark.parametrize(
    ("first", "nodes", "caches"),
    [*((first, None, False) for first in (0, 15, 30, 45)), (0, 1, True), (15, 2, True)],
)
@pytest.mark.parametrize("sched", ["credit", "credit2"])
def test_nobody_starves_or_waits_beside_an_idle_cpu(sched, first, nodes, caches):
    for seed in range(first, first + 15):
        (report,) = random_script("debug", sched, seed, nodes, caches=caches).play()

        for vcpu in report.vcpus:
            # The lightest load wants 30 ms of these 2 s. A capped vCPU can rightly wait for long.
            assert sum(vcpu.time) >= 15e6, (seed, vcpu)
            assert vcpu.longest_wait <= {"credit": 800e6, "credit2": 150e6}[sched], (seed, vcpu)
            # Credit looks again at each tick, and a pinned vCPU may hold a pCPU for a slice.
            assert vcpu.longest_wait_by_idler <= 100e6, (seed, vcpu)


@pytest.mark.parametrize("sched", ["credit", "credit2"])
@pytest.mark.parametrize(
    ("nodes", "caches", "options"),
    [
        pytest.param(1, False, [], id="one-node"),
        pytest.param(None, False, ["sched-numa=0"], id="turned-off"),
        pytest.param(2, True, ["sched-numa=0"], id="turned-off-with-caches"),
        pytest.param(1, True, ["sched-numa-caches=0"], id="caches-turned-off"),
    ],
)
def test_the_decisions_are_stocks_apart_from_the_fixes(sched, nodes, caches, options):
    # A soft affinity is planned even on one node, as credit2 follows none over its runqueues.
    soft = sched == "credit" or "sched-numa=0" in options
    for seed in range(15):
        (ours,) = random_script("patched", sched, seed, nodes, options, caches, soft).play()
        (stock,) = random_script("fixed", sched, seed, nodes, (), caches, soft).play()

        assert ours.decisions > 0
        assert (ours.hash, ours.decisions) == (stock.hash, stock.decisions), seed
