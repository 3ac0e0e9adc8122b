"""Debian's host as installed: dom0 has all memory, and xl shrinks it for each guest."""

import json
import re
import textwrap
import time

import pytest

from scripts.common import ROOT
from tests.common.shapes import SHAPES
from tests.lab import jobs, xl
from tests.lab.findings import causes

SHAPE = SHAPES["two-socket"].with_memory(1400, 1400)
TARGET = "/local/domain/0/memory/target"


def dom0_mib(host):
    return int(host.run("xl list 0").split()[-4])


def target_mib(host):
    """The key appears when libxl first needs it."""
    written = host.attempt(f"xenstore-read {TARGET}").out
    return int(written) // 1024 if written else dom0_mib(host)


def settled_dom0_mib(host):
    xl.wait_for("dom0's balloon", lambda: abs(dom0_mib(host) - target_mib(host)) <= 2, timeout=30)
    return dom0_mib(host)


def nodes_with_all_memory(host, names):
    homes = [xl.listed(host, name)["nodes"] for name in names]
    for name, (node,) in zip(names, homes, strict=True):
        assert xl.share_on(host, name, node) >= 0.99
    return sorted(node for (node,) in homes)


@pytest.fixture
def host(lab, sched):
    """dom0 is given all memory again afterwards, for the next test."""
    host = lab(SHAPE, sched=sched, ballooned=True, extras=("stock-xl",))
    before = target_mib(host)
    yield host
    if not host.down:
        host.run(f"lab-reset; xl mem-set 0 {before}")
        settled_dom0_mib(host)


def four_guests(host):
    """Paused, because beside busy guests, an emulated dom0 can balloon too slowly."""
    for guest in range(1, 5):
        xl.create(host, guest, flags="-p", memory=256, vcpus=1)
    return settled_dom0_mib(host)


def test_each_guest_gets_a_node_and_dom0_keeps_the_rest(host):
    before = dom0_mib(host)

    left = four_guests(host)

    # Which node each gets depends on the load of the last 10 s, and so on the machine's speed.
    assert len(nodes_with_all_memory(host, ["g1", "g2", "g3", "g4"])) == 4
    host.run("labctl unpause $(for g in 1 2 3 4; do xl domid g$g; done)")
    assert xl.settled(host, 1).local > 0.98
    assert left > before - 4 * 264
    assert causes(host)[0] == (None, "ballooned_dom0")


@pytest.mark.slow
def test_dom0_ends_about_as_large_as_on_stock_xen(lab):
    stock, ours = (
        four_guests(lab(SHAPE, ballooned=True, reuse=False, xen=flavour, tools=flavour))
        for flavour in ("stock", "patched")
    )

    print(f"dom0 has {ours} MiB, and on stock Xen {stock} MiB")
    assert ours == pytest.approx(stock, rel=0.1)


def test_nodes_chosen_by_hand_strict_nodes_and_a_move_get_their_memory(host):
    before = dom0_mib(host)
    xl.create(host, 1, flags="-p", memory=256, node_affinity=1)
    xl.create(host, 2, flags="-p", memory=256, node_affinity=0, node_memory="strict")
    assert nodes_with_all_memory(host, ["g1", "g2"]) == [0, 1]

    host.run("xl numa-move g1 0")

    assert nodes_with_all_memory(host, ["g1", "g2"]) == [0, 0]
    assert settled_dom0_mib(host) > before - 2 * 264


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"memory": 1500, "node_affinity": 1, "node_memory": "strict"}, "Node memory is strict"),
        pytest.param(
            {"memory": 512, "node_affinity": 1, "kernel": "/etc/xen/xl.conf"},
            "no loader found",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_dom0_has_its_memory_back_after_a_failure(host, settings, cause):
    before = dom0_mib(host)

    result = xl.attempt(host, **settings)

    assert (result.status != 0, cause in result.err) == (True, True), result.err
    assert settled_dom0_mib(host) == pytest.approx(before, abs=2)


@pytest.mark.parametrize("signal", ["TERM", pytest.param("KILL", marks=pytest.mark.slow)])
def test_dom0_has_its_memory_back_after_a_signal_to_a_move(host, signal):
    xl.create(host, 1, flags="-p", memory=256, node_affinity=1)
    before = settled_dom0_mib(host)
    move = jobs.moving(host, "xl numa-move -r 4 g1 0", "g1", 0)
    assert target_mib(host) < before - 200

    move.signal(signal)
    move.wait()
    if signal == "KILL":
        xl.wait_for("the claim to lapse", lambda: not any(jobs.claimed_mib(host)), timeout=15)
        host.run("xl numa-balance -i 1")

    assert settled_dom0_mib(host) == pytest.approx(before, abs=6)


@pytest.mark.slow
def test_strict_virtual_nodes_get_their_memory(host):
    vnuma = [
        [f"pnode={n}", "size=200", f"vcpus={n}", f"vdistances={10 + 11 * n},{21 - 11 * n}"]
        for n in (0, 1)
    ]

    xl.create(host, 1, flags="-p", memory=400, vnuma=vnuma, node_memory="strict")

    for vnode in xl.listed(host, "g1")["vnodes"]:
        assert vnode["memkb"][vnode["node"]] == sum(vnode["memkb"])


@pytest.mark.slow
def test_guests_created_at_once_all_land_well(host):
    before = dom0_mib(host)
    creates = (
        xl.create_command(xl.load_config(g, memory=256), "-p").replace("guest.cfg", f"{g}.img")
        for g in range(1, 5)
    )

    host.run("".join(f"({create}) & " for create in creates) + "wait", timeout=240)

    assert nodes_with_all_memory(host, ["g1", "g2", "g3", "g4"]) == [0, 0, 1, 1]
    assert settled_dom0_mib(host) > before - 4 * 264


@pytest.mark.slow
def test_a_toolstack_that_shrinks_dom0_itself_gains_too(host):
    """Stock xl on our libxl makes the same calls as libvirt."""
    create = xl.create_command(xl.load_config(1, memory=256), "-p")
    for guest in (1, 2):
        host.run(create.replace("xl create", "/stock/xl create").replace("g1", f"g{guest}"))

    assert nodes_with_all_memory(host, ["g1", "g2"]) == [0, 1]


@pytest.mark.slow
def test_numa_place_counts_on_dom0_and_leaves_it_alone(host):
    before = target_mib(host)

    answer = json.loads(xl.place(host, "-j", memory=512))

    assert (len(answer["nodes"]), answer["refusal"], target_mib(host)) == (1, None, before)
    assert answer["dom0_memkb"] > 300 * 1024


@pytest.mark.guard
@pytest.mark.slow
def test_a_loan_that_a_killed_xl_left_is_repaid_by_the_next(host):
    before = dom0_mib(host)
    host.run("mkfifo /tmp/fifo.img")
    xl.place(host, memory=256, node_affinity=0, kernel="/tmp/fifo.img")
    pid = host.run("xl create -qe /tmp/guest.cfg >/dev/null 2>&1 & echo $!")
    xl.wait_for("the loan", lambda: target_mib(host) < before - 270, timeout=60)
    host.run(f"kill -9 {pid}")
    host.run("lab-reset")

    xl.create(host, 2, flags="-p", memory=128)

    assert settled_dom0_mib(host) > before - 264


@pytest.mark.slow
def test_a_size_that_is_set_during_a_creation_stands(host):
    before = dom0_mib(host)
    host.run("mkfifo /tmp/fifo.img")
    xl.place(host, memory=256, node_affinity=0, kernel="/tmp/fifo.img")
    host.run("(xl create -qe /tmp/guest.cfg; touch /tmp/ended.img) >/dev/null 2>&1 &")
    xl.wait_for("the build", lambda: "g1" in xl.domains(host), timeout=60)
    time.sleep(15)

    host.run(f"xl mem-set 0 {before - 600}; : >/tmp/fifo.img")

    xl.wait_for("the failure", lambda: not host.attempt("ls /tmp/ended.img").status, timeout=30)
    assert settled_dom0_mib(host) == pytest.approx(before - 600, abs=2)


@pytest.mark.slow
def test_dom0_keeps_what_it_uses(host):
    host.run("dd if=/dev/zero of=/tmp/used.img bs=1M count=1500 2>/dev/null")

    result = xl.attempt(host, memory=600, node_affinity=0, node_memory="strict")

    assert "domain 0 must keep" in result.err
    assert settled_dom0_mib(host) > 1700


def with_deaf_dom0(lab):
    without_balloon = "initcall_blacklist=balloon_init"
    host = lab(
        SHAPE,
        ballooned=True,
        reuse=False,
        xen_arguments="dom0_mem=2000M",
        linux_arguments=without_balloon,
    )
    host.run("""echo 'autoballoon = "on"' >/etc/xen/xl.conf""")
    return host


@pytest.mark.slow
def test_a_dom0_that_gives_nothing_up_does_not_hold_a_guest_back(lab):
    host = with_deaf_dom0(lab)
    before = target_mib(host)
    node = min((0, 1), key=xl.free_mib(host).__getitem__)
    start = time.monotonic()

    result = xl.attempt(host, memory=xl.free_mib(host)[node] + 50, node_affinity=node)

    assert (result.status, "does not give memory up" in result.err) == (0, True), result.err
    assert time.monotonic() - start < 20
    assert target_mib(host) == pytest.approx(before, abs=2)


@pytest.mark.slow
def test_the_guides_recipe_gives_a_node_to_one_guest_and_can_be_undone(lab):
    host = lab(SHAPE, ballooned=True, reuse=False, extras=("linux",))
    section = (ROOT / "docs/guide.md").read_text().split("## Keep a node for one guest")[1]
    recipe, undo = map(textwrap.dedent, re.findall(r"(?:^    .*\n)+", section, re.M)[:2])
    before = dom0_mib(host)
    xl.create_automatic(host, [1], 1, memory=128)
    host.run(xl.write_command(xl.load_config(2, name="db", memory=700), "db.cfg"))

    host.run(f"set -e\n{recipe}", timeout=600)

    assert nodes_with_all_memory(host, ["g1", "db"]) == [0, 1]
    assert xl.settled(host).of(2).local > 0.98
    settled_dom0_mib(host)
    held = xl.listed(host, "0")["memkb"][1]
    host.run("xl destroy g1; xl numa-balance -i 1")
    settled_dom0_mib(host)
    assert xl.listed(host, "0")["memkb"][1] <= held + 2048
    assert xl.free_mib(host)[0] < 16

    # The load guest has no driver that would hear `xl shutdown`.
    create = recipe.splitlines()[-1].replace("db.cfg", """linux-pvh.cfg 'name="db"' memory=700""")
    host.run(f"set -e; xl destroy db; {create}", timeout=600)
    xl.wait_for_linux(host, "db")
    host.run(f"set -e\n{undo}")

    assert (jobs.closed(host), xl.listed(host, "0")["placement"]) == (set(), "none")
    assert settled_dom0_mib(host) > before - 850


def test_dom0_does_not_grow_back_onto_a_closed_node(host):
    xl.create_automatic(host, [1], 1, memory=128)
    before = settled_dom0_mib(host)

    host.run("xl numa-drain 1")

    assert settled_dom0_mib(host) < before - 120
    assert xl.free_mib(host)[1] >= 128
    host.run("xl numa-drain --open 1")
    assert settled_dom0_mib(host) == pytest.approx(before, abs=6)
    assert xl.listed(host, "0")["placement"] == "none"


@pytest.mark.slow
def test_a_wide_guest_gets_the_nodes_that_were_predicted(lab):
    host = lab(SHAPES["sub-numa"].with_memory(*[2048] * 4), ballooned=True, reuse=False)
    predicted = json.loads(xl.place(host, "-j", memory=2600, vcpus=4))["nodes"]

    result = host.attempt("xl create -qpe /tmp/guest.cfg", timeout=900)

    assert result.status == 0, result.err
    assert xl.listed(host, "g1")["nodes"] in (predicted, [0, 1], [2, 3]), result.err


@pytest.mark.slow
def test_worse_nodes_than_predicted_are_said(lab):
    host = with_deaf_dom0(lab)
    memory = max(xl.free_mib(host)) + 30
    assert len(json.loads(xl.place(host, "-j", memory=memory))["nodes"]) == 1

    said = xl.attempt(host, memory=memory).err

    assert re.search(r"on node\(s\) 0,1, though [01] would be faster: .* does not give", said)
