"""A guest that runs on while its memory moves loses no data, no tick and no time."""

import re

import pytest

from tests.lab import probe, xl

# Stock reprogram_timer() overflows for a timer that is hours away, as an HVM guest can have.
STOCK_OVERFLOW = re.compile(
    r"UBSAN: [^\n]* arch/x86/apic\.c:(?:(?!UBSAN).)*? __ubsan_handle_mul_overflow\S*\s+"
    r"[^\n]* reprogram_timer\+",
    re.S,
)


@pytest.fixture
def host(lab):
    return lab("crossed")


def counted_share(host, domid, node):
    pages = xl.counted_pages(host, str(domid))
    return pages.get(node, 0) / sum(pages.values())


def pages_accounted_for(host, domid):
    """Free, in Xen's heap, or the guest's."""
    host.run(f"xl pause {domid}")
    counted = xl.counted_pages(host, str(domid))
    # Xen's walk leaves out the populate-on-demand cache.
    total, walked = xl.walked_pages(host, str(domid))
    assert all(pages <= counted[node] for node, pages in walked.items())
    assert sum(counted.values()) == total
    pages = xl.free_pages(host) + host.heap()[1] + sum(counted.values())
    host.run(f"xl unpause {domid}")
    return pages


def writer_survives(host, moves):
    """It has 2 MiB pages, 4 KiB pages that can be joined, and some that cannot."""
    domid = probe.create(host, "g", "balloon=1", memory=8, node_affinity=1)
    # Xen and libxc allocate a little for good at the first move.
    host.run(f"labctl shuttle {domid} 2 2 1")
    before = pages_accounted_for(host, domid)

    shuttle = host.run(f"labctl shuttle {domid} {moves} 2 1", timeout=120 + moves)
    moved, fewest = map(int, shuttle.split())

    report = probe.wait_for_progress(host, domid)
    print(f"{moves} moves of {moved / moves:.0f} pages, least {fewest}; rounds {report.rounds[:2]}")
    assert report.wrong == 0
    assert fewest > 0.95 * sum(xl.counted_pages(host, "g").values())
    assert pages_accounted_for(host, domid) == before


def test_a_guest_that_writes_all_its_pages_reads_no_wrong_byte(host):
    writer_survives(host, 30)


@pytest.mark.stress
def test_it_survives_ten_thousand_moves(lab):
    host = lab("crossed", xen="ubsan", reuse=False)

    writer_survives(host, 10_000)

    assert "UBSAN" not in host.log


def test_a_device_model_hears_of_a_change_during_its_own_request(host):
    xl.create(host, 1, "mmio=1", "-p", vcpus=1)

    requests = host.run("ioreq-server $(xl domid g1)").split()

    assert requests == ["read", "write", "invalidate", "read"]


@pytest.mark.slow
def test_a_windows_guest_keeps_its_ticks_and_its_time(host):
    domid = probe.create(host, "g", **probe.WITH_VIRIDIAN, memory=128, node_affinity=1)
    lag = probe.reference_lag(host, domid)

    def ticks_lost(node):
        before = probe.read(host, domid)
        host.run(f"xl numa-move g {node}")
        return probe.wait_for_progress(host, domid).ticks_lost_since(before)

    # Xen also drops ticks whenever the real machine leaves a pCPU waiting for over a period.
    assert any(ticks_lost(node) == 0 for node in (2, 1) * 4)
    assert abs(probe.reference_lag(host, domid) - lag) < 0.05


@pytest.mark.guard
@pytest.mark.slow
def test_a_guest_below_its_maxmem_moves_with_its_cache_while_it_balloons(host):
    free = xl.free_pages(host) - 16
    domid = probe.create(host, "g", "mib=24 inflate=1", memory=64, maxmem=256, node_affinity=1)
    cached = sum(xl.counted_pages(host, "g").values()) - sum(xl.pages_by_node(host, "g").values())
    assert cached > 30 * 256

    for node in (2, 3, 1):
        host.run(f"xl numa-move g {node}")
        assert counted_share(host, domid, node) > 0.99

    # A page that is first used now comes out of the cache, whose node has held the guest's data.
    for gfn in range(100 * 256, 120 * 256, 512):
        assert set(host.run(f"labctl peek {domid} {gfn}").split()) == {"0"}
    assert probe.wait_for_progress(host, domid).wrong == 0
    host.run("lab-reset")
    xl.wait_for("every page to be free", lambda: xl.free_pages(host) >= free, timeout=10)


@pytest.mark.slow
def test_pages_scattered_over_a_terabyte_all_move(host):
    domid = probe.create(host, "g", "scatter=1000", memory=16, shadow_memory=16, node_affinity=1)

    host.run("xl numa-move g 2")

    assert xl.pages_by_node(host, "g")[1] < 100
    assert probe.wait_for_progress(host, domid).wrong == 0


def survives_moves(host, moves, before_each=lambda number: "", **settings):
    """Returns the least share of its memory that a move left on the target."""
    settings = {"node_affinity": 1} | settings
    host.run(f"{xl.START_BACKENDS}; nc -ll -p 7 -e cat >/dev/null 2>&1 &")
    host.run(xl.create_command(xl.work_config("g", "verify", **xl.IO | settings)))
    xl.wait_for("the guest to start checking", lambda: xl.results(host, "g"), timeout=900)
    domid = xl.domid(host, "g")

    before, shares = pages_accounted_for(host, domid), []
    for number in range(moves):
        node = 2 - number % 2
        host.run(f"{before_each(number)}\nxl numa-move -f {domid} {node}")
        shares.append(counted_share(host, domid, node))

    beats = len(xl.results(host, "g"))
    xl.wait_for("more checks", lambda: len(xl.results(host, "g")) >= beats + 3)
    assert pages_accounted_for(host, domid) == before
    is_hvm = settings.get("type") == "hvm"
    assert "UBSAN" not in (STOCK_OVERFLOW.sub("", host.log) if is_hvm else host.log)
    print(f"{moves} moves, {beats} checks; least share moved {min(shares):.2%}")
    return min(shares)


@pytest.mark.stress
def test_a_busy_linux_guest_survives(lab):
    host = lab("crossed", xen="ubsan", extras=("linux", "workloads"), reuse=False)

    assert survives_moves(host, 100) >= 0.95


@pytest.mark.stress
@pytest.mark.alone
def test_an_hvm_guest_with_debians_qemu_survives(lab):
    host = lab("crossed", xen="ubsan", extras=("workloads", "qemu"), reuse=False)

    assert survives_moves(host, 100, **xl.REAL_HVM) >= 0.95


@pytest.mark.stress
@pytest.mark.parametrize("nodes", ["1", "0,3"], ids=["small", "wide"])
def test_a_linux_guest_that_balloons_below_its_maxmem_survives(lab, nodes):
    host = lab("crossed", xen="ubsan", extras=("linux", "workloads"), reuse=False)

    def balloon(number):
        return f"xl mem-set g {(320, 380, 350)[number % 3]}"

    sizes = {"memory": 384, "maxmem": 448, "vnuma": "auto", "node_affinity": nodes}
    assert survives_moves(host, 100, balloon, **sizes) >= 0.95
