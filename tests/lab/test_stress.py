"""Random operations from several processes at once. `make stress` runs the long ones."""

import os
import re
import time
from collections import Counter
from itertools import pairwise

import pytest

from tests.common.shapes import SHAPES
from tests.lab import xl

SCHEDULER_IDS = {"credit": 5, "credit2": 6, "rtds": 8, "null": 9}
GUEST_KB = 12 * 1024  # as in stress.c
SEED = int(os.environ.get("SEED", "1"))


def check_counters(host):
    host.run("labctl pause $(xl list | awk 'NR > 2 { print $(NF - 4) }') || true")
    for domain in xl.numa_list(host)["domains"][1:]:
        domid = str(domain["domid"])
        assert xl.counted_pages(host, domid) == xl.pages_by_node(host, domid)
        *_, state, seconds = host.run(f"xl list {domid}").split()
        if domain["vnodes"] and "d" not in state:
            # They also map the shared info page, which is Xen's.
            mapped = [sum(kb) for kb in zip(*(v["memkb"] for v in domain["vnodes"]), strict=True)]
            assert sum(mapped) <= GUEST_KB
            assert all(kb <= own + 4 for kb, own in zip(mapped, domain["memkb"], strict=True))
        assert domain["home_ns"] + domain["away_ns"] <= domain["run_ns"]
        # xl list rounds to a tenth of a second.
        assert domain["run_ns"] / 1e9 == pytest.approx(float(seconds), abs=0.06)


def play(host, seed, count, pools):
    # Stock Xen crashes if a core leaves its cpupool under core scheduling: see docs/working.md.
    left_out = "pool-cpu pcpu-off-on" if "sched-gran" in host.machine.xen_arguments else ""
    command = f"stress {seed} {count} {SCHEDULER_IDS[pools]} {left_out} 2>/dev/null"
    out = host.run(command, timeout=1800)
    check_counters(host)
    host.run("stress reset")
    xl.wait_for("the guests to go", lambda: not xl.domains(host), timeout=30)
    return Counter({name: int(done) for name, done, _ in map(str.split, out.splitlines())})


def boot(lab, xen, sched, shape="crossed", option=""):
    return lab(shape, xen=xen, sched=sched, xen_arguments=f"dom0_max_vcpus=2 {option}", reuse=False)


def unused(host):
    """xmalloc() keeps a page for as long as any block in it is used, so it is counted in bytes."""
    time.sleep(2)  # for RCU
    used_bytes, pages = host.heap()
    return xl.free_pages(host) + pages, -used_bytes


def stress(lab, sched, pools, rounds, each, **machine):
    """A leak comes back in every round, unlike what Xen makes once or sizes for its peak."""
    host = boot(lab, "ubsan", sched, **machine)
    booted = len(host.log)
    play(host, SEED, 400, pools)

    done, left = Counter(), [unused(host)]
    for number in range(rounds):
        done.update(play(host, 1000 * SEED + number, each, pools))
        left.append(unused(host))
        print(f"{pools}: {done.total()} operations; (pages, heap bytes) left: {left}")

    print(dict(done))
    assert not re.findall(r".*(?:UBSAN|Xen WARN|Xen BUG).*", host.log[booted:])
    for figures, slack, most in zip(zip(*left, strict=True), (0, 256), (4, 20_000), strict=True):
        assert min(was - now for was, now in pairwise(figures)) <= slack
        assert figures[0] - figures[-1] <= most
    return done


@pytest.mark.slow
@pytest.mark.parametrize("sched", ["credit", pytest.param("credit2", marks=pytest.mark.guard)])
def test_a_short_mix(lab, sched):
    done = play(boot(lab, "debug", sched), SEED, 400, sched)

    assert min(done[kind] for kind in ("create", "node-affinity", "pool-move", "pool-cpu")) > 0


@pytest.mark.stress
@pytest.mark.parametrize("sched", ["credit", "credit2"])
def test_twenty_thousand_operations(lab, sched):
    assert min(stress(lab, sched, sched, 10, 2000).values()) > 0


@pytest.mark.stress
@pytest.mark.parametrize("option", ["", "sched_smt_power_savings", "smt=0", "sched-gran=core"])
@pytest.mark.parametrize("sched", ["credit", "credit2"])
def test_with_sibling_threads(lab, sched, option):
    shape = SHAPES["two-socket"].with_cpus(2).with_smt()

    assert stress(lab, sched, sched, 2, 600, shape=shape, option=option)["node-affinity"] > 0


@pytest.mark.stress
@pytest.mark.parametrize(
    ("shape", "option"),
    [
        (SHAPES["epyc"], ""),
        (SHAPES["epyc-two-socket"], ""),
        (SHAPES["epyc"].with_caches(2, 2).with_smt(), "sched-gran=core"),
    ],
    ids=["one-node", "two-nodes", "core-scheduling"],
)
@pytest.mark.parametrize("sched", ["credit", "credit2"])
def test_with_caches(lab, sched, shape, option):
    assert stress(lab, sched, sched, 2, 600, shape=shape, option=option)["pool-move"] > 0


@pytest.mark.stress
@pytest.mark.parametrize("pools", ["null", "rtds"])
def test_the_other_schedulers(lab, pools):
    """Dom0's pool keeps credit2: null would leave dom0 without a pCPU."""
    assert stress(lab, "credit2", pools, 3, 600)["pool-move"] > 0
