"""Any two commands at once, on a small, a wide and a PV guest, with a signal at a random moment."""

import os
import random
import time

import pytest

from tests.common.shapes import SHAPES
from tests.lab import jobs, xl
from tests.lab.jobs import Job

SEED = int(os.environ.get("SEED", "1"))
SHAPE = SHAPES["crossed"].with_memory(1024, 768, 768, 768)
# Stock xl loses a guest if it is killed in one of these, so they get no signal.
UNSIGNALLED = ("save", "reboot", "replace")
KINDS = ("move", "move", "drain", "affinity", "balance", "create", "list", *UNSIGNALLED)


def command(host, rng, kind, guests):
    guest, small = rng.choice(guests), rng.choice(("g1", "g2"))
    some = ",".join(map(str, rng.sample(range(4), 2 if guest == "g2" else 1)))
    nodes = rng.choice((some, some, f"auto,{some}", "auto,all"))
    how = "-m" if guest == "linux-pv" else "-r 16"
    if kind in ("save", "reboot"):
        domid = xl.domid(host, small)
        return f"lab-restore-watched {domid}" if kind == "save" else f"labctl shutdown {domid} 1"
    if kind == "replace":
        domid = xl.domid(host, "by-libxl")
        return f"lab-replace {domid} {rng.randrange(4)}"
    return {
        "move": f"xl numa-move {how} {guest} {nodes}",
        "drain": f"xl numa-drain -r 16 {rng.randrange(4)}",
        "affinity": f"xl node-affinity {guest} {rng.choice((nodes, 'all'))}",
        "balance": "xl numa-balance -i 1 -r 16",
        "create": "xl create -qep /tmp/new.cfg",
        "list": "xl numa-list --prometheus",
    }[kind]


def automatic_nodes(host):
    guests = xl.numa_list(host)["domains"][1:]
    return {d["name"]: set(d["nodes"]) for d in guests if d["placement"] == "auto"}


def all_run(host, guests, ignored=()):
    rows = [line.split() for line in host.run("xl list").splitlines()[2:]]
    states = [(row[0], row[4][2:]) for row in rows if row[0] not in ("by-libxl", "g9", *ignored)]
    return sorted(states) == [(name, "----") for name in sorted(guests)]


def dom0_mib(host):
    return int(host.run("xenstore-read /local/domain/0/memory/target")) // 1024


def debt_kb(host):
    return int(host.attempt("xenstore-read /libxl/0/numa/borrowed-memkb").out or 0)


def play_round(host, rng, guests):
    if len(closed := jobs.closed(host)) > 1:
        host.run("xl numa-drain --open all")
        closed = set()
    before = automatic_nodes(host)
    kinds = [rng.choice(KINDS[:-3]), rng.choice(KINDS)]
    commands = [command(host, rng, kind, guests) for kind in kinds]
    signal, delay = rng.choice(("INT", "TERM", "HUP", "KILL", "0")), rng.uniform(0, 4)
    print(f"{commands[1]} & {commands[0]} & sleep {delay:.1f}; kill -{signal} $!")

    other, victim = Job(host, commands[1]), Job(host, commands[0])
    time.sleep(delay)
    victim.signal(signal)
    results = [victim.wait(300), other.wait(300)]
    assert all(result.status not in (128 + 6, 128 + 11) for result in results), results

    # Stock xl leaves a half-built domain behind when it is killed. A rebooting guest has no name
    # at first either, so wait for that.
    half_built = ("g3", "(null)")
    xl.wait_for(f"every guest to run: {results}", lambda: all_run(host, guests, half_built), 180)
    for line in host.run("xl list").splitlines()[2:] if "create" in kinds else ():
        name, domid, *_, state, _ = line.split()
        if name in half_built and state == "--p---":
            host.attempt(f"xl destroy {domid}")
    xl.wait_for(f"no other domain: {results}", lambda: all_run(host, guests), 180)

    assert jobs.disagreements(host) == [], results
    patience = 15 if signal == "KILL" else 1
    xl.wait_for(f"no claim: {results}", lambda: not any(jobs.claimed_mib(host)), patience)
    # With `auto`, xl node-affinity follows the memory. A guest's reboot outranks a closing.
    if not {"affinity", "reboot"} & set(kinds):
        after = automatic_nodes(host)
        for name in after.keys() & before.keys():
            assert not (after[name] - before[name]) & closed, (name, results)
        for kind, text, result in zip(kinds, commands, results, strict=True):
            if kind == "drain" and not result.status:
                stayed = {name for name, nodes in after.items() if int(text[-1]) in nodes}
                assert all(f"({name})" in result.out for name in stayed & before.keys()), results
    return signal


def play(host, rounds, pv=False, nearly_full=False):
    rng = random.Random(SEED)
    for guest, settings in enumerate(({"vcpus": 1}, {"vcpus": 3, "vnuma": "auto"}), 1):
        config = xl.load_config(guest, memory=24, **settings)
        host.run(xl.create_command(config).replace("-qe", "-q"))
    host.run("labctl create-on 1")
    if pv:
        host.run("xl create linux-pv.cfg")
        xl.wait_for_linux(host, "linux-pv")
    if nearly_full:
        xl.create(host, 9, flags="-p", node_affinity="all", memory=sum(xl.free_mib(host)) - 100)
    host.run(xl.write_command(xl.load_config(3, memory=40), "/tmp/new.cfg"))
    dom0 = dom0_mib(host) if host.machine.ballooned else 0

    for _ in range(rounds):
        signal = play_round(host, rng, ["g1", "g2", *["linux-pv"] * pv])

        if dom0:
            # What a killed xl had borrowed is repaid by the next move.
            if signal != "0":
                host.attempt("xl numa-move g1 $(xl node-affinity g1 | awk 'END { print $NF }')")
            # What is free on a closed node stays owed until that is opened.
            if debt_kb(host) and jobs.closed(host):
                host.run("xl numa-drain --open all")
            # Stock xl shrinks dom0 for good, for g3 and for a PV guest's second copy.
            assert (debt_kb(host), dom0_mib(host) > dom0 - 250) == (0, True)

    assert set(xl.settled(host, 3).by("guest")) == {1, 2}


@pytest.mark.guard
@pytest.mark.slow
def test_a_few_pairs(lab):
    play(lab("crossed", reuse=False), 6)


@pytest.mark.stress
@pytest.mark.parametrize("variant", ["roomy", "nearly-full", "ballooned"])
def test_many_pairs(lab, variant):
    host = lab(SHAPE, extras=("linux",), ballooned=variant == "ballooned", reuse=False)

    play(host, 40, pv=True, nearly_full=variant == "nearly-full")
