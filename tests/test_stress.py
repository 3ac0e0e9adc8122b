"""Random operations from several processes at once. `make stress` runs the long ones."""

import os
import re
import time
from collections import Counter

import pytest

from tests.lab import xl

SCHEDULER_IDS = {"credit": 5, "credit2": 6, "rtds": 8, "null": 9}
SEED = int(os.environ.get("SEED", "1"))
ROUND = 2000
# A block that is allocated anew, as for a pCPU, can be rounded up differently.
HEAP_SLACK = 1024


def check_counters(host):
    host.run("labctl pause $(xl list | awk 'NR > 2 { print $(NF - 4) }') || true")
    for domain in xl.numa_list(host)["domains"][1:]:
        domid = str(domain["domid"])
        assert xl.counted_pages(host, domid) == xl.pages_by_node(host, domid)
        assert domain["home_ns"] + domain["away_ns"] <= domain["run_ns"]
        ran = sum(vcpu.seconds for vcpu in xl.vcpu_list(host, domid))
        assert domain["run_ns"] / 1e9 == pytest.approx(ran, abs=0.2)


def play(host, seed, count, pools):
    out = host.run(f"stress {seed} {count} {SCHEDULER_IDS[pools]} 2>/dev/null", timeout=600)
    check_counters(host)
    host.run("stress reset")
    xl.wait_for("the guests to go", lambda: not xl.domains(host), timeout=30)
    return Counter({name: int(done) for name, done, _ in map(str.split, out.splitlines())})


def boot(lab, xen, sched):
    return lab("crossed", xen=xen, sched=sched, xen_arguments="dom0_max_vcpus=2", reuse=False)


def unused(host):
    """xmalloc() keeps a page for as long as any block in it is used, so it is counted in bytes."""
    time.sleep(2)  # for RCU
    used_bytes, pages = host.heap()
    return xl.free_pages(host) + pages, -used_bytes


def stress(lab, sched, pools, count):
    """Leaks are counted from the end of a first round, which makes what Xen makes only once."""
    host = boot(lab, "ubsan", sched)
    booted = len(host.log)
    play(host, SEED, ROUND // 2, pools)
    before = unused(host)

    done = Counter()
    for number in range(0, count, ROUND):
        done.update(play(host, SEED * count + number, ROUND, pools))
        pages, heap = (was - now for was, now in zip(before, unused(host), strict=True))
        print(f"{pools}: {done.total()} operations; {pages} pages and {heap} heap bytes lost")

    print(dict(done))
    assert not re.findall(r".*(?:UBSAN|Xen WARN|Xen BUG).*", host.log[booted:])
    assert pages <= 0
    assert heap <= HEAP_SLACK
    return done


@pytest.mark.parametrize("sched", [pytest.param("credit", marks=pytest.mark.slow), "credit2"])
def test_a_short_mix(lab, sched):
    done = play(boot(lab, "debug", sched), SEED, 400, sched)

    assert min(done[kind] for kind in ("create", "node-affinity", "pool-move", "pool-cpu")) > 0


@pytest.mark.stress
@pytest.mark.parametrize("sched", ["credit", "credit2"])
def test_ten_thousand_operations(lab, sched):
    assert min(stress(lab, sched, sched, 10_000).values()) > 0


@pytest.mark.stress
@pytest.mark.parametrize("pools", ["null", "rtds"])
def test_the_other_schedulers(lab, pools):
    """Dom0's pool keeps credit2: null would leave dom0 without a pCPU."""
    assert stress(lab, "credit2", pools, 2000)["pool-move"] > 0
