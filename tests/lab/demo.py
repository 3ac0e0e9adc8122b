"""`make demo`: node affinity at work on an emulated host that is set up as Debian installs it."""

import re

from scripts.common import Failure, command_line, say, step
from scripts.debian import XEN_BRANCH
from tests.common.cases import Case, spread
from tests.common.shapes import SHAPES
from tests.lab import xl
from tests.lab.host import Host, boot
from tests.lab.measured import Bench, window
from tests.lab.qemu import Machine

WEB = 1  # the id in examples/web.cfg


def show(host: Host, command: str) -> None:
    print(f"\ndom0# {command}", flush=True)
    # On a terminal, each of libxl's progress lines erases the one before.
    print(re.sub(r"[^\r\n]*\r(?!\n)", "", host.run(f"{command} 2>&1")), end="", flush=True)


def where_web_runs(host: Host) -> int:
    work = xl.settled(host, 2).of(WEB)
    if not work.total:
        raise Failure("the guest web does no work")
    node = work.by("cpu_node").most_common(1)[0][0]
    print(
        f"\nCounted outside Xen: web does {work.ran_on(node):.0%} of its work on node {node}, "
        f"{work.local:.0%} beside its memory.\n",
        flush=True,
    )
    return node


def tour(host: Host) -> None:
    show(host, "xl info -n | grep -A3 numa_info")
    say("dom0 has nearly all memory. xl takes each guest's from it, on the right node")
    show(host, "cat db.cfg")
    for name in ("db", "web", "linux-pv"):
        show(host, f"xl create {name}.cfg")
    with step("Waiting for Linux to boot"):
        xl.wait_for_linux(host, "linux-pv")
    show(host, "xl vcpu-list")

    before = where_web_runs(host)
    target = 1 if before == 0 else 0
    say("A vCPU would rather have an idle core next door than share one with db, so db pauses")
    show(host, "xl pause db")
    say(f"Sending web from node {before} to node {target}, pCPUs {host.shape.cpus_of(target)}")
    show(host, f"xl node-affinity web {target}")
    # The planner first has to forget the load of db and of xl.
    xl.wait_for("web's vCPUs to follow", lambda: xl.settled(host).of(WEB).ran_on(target) > 0.9)
    show(host, "xl vcpu-list web")
    where_web_runs(host)

    say("Its memory can follow, while it runs")
    show(host, f"xl numa-move web {target}")
    where_web_runs(host)
    show(host, "xl numa-list")


def balance(host: Host) -> None:
    say("Three busy guests that were all placed on one node of 4 pCPUs")
    host.run("lab-reset")
    # The balancer does not shrink dom0, so leave it the node that has the free memory.
    free = xl.free_mib(host)
    xl.create_automatic(host, (3, 4, 5), free.index(min(free)))
    host.run("for guest in g3 g4 g5; do xl unpause $guest; done")
    before = xl.settled(host, 1).local
    show(host, "xl numa-balance --interval 1")
    after = xl.settled(host, 1).local
    print(f"\nCounted outside Xen: {before:.0%} of the work was local, and now {after:.0%} is.\n")


def compare() -> None:
    case = Case("demo", "even", SHAPES["two-socket"], spread(6))
    say("Six busy 2-vCPU guests on 2 nodes of 4 pCPUs, under credit2, after a passing overload")
    for mode, xen, title in (
        ("stock", "stock", f"stock Xen {XEN_BRANCH}"),
        ("ours", "patched", "with this series"),
    ):
        with boot(Machine(case.shape, xen=xen)) as host:
            Bench(host).start(case, mode, "scrambled")
            quiet = window(host, 2)
            work = quiet or host.ledger.measure(5)
        speed = (
            f", {work.total / work.seconds:.0f} units a second (modelled)"
            if quiet
            else " (this machine is too busy to measure throughput)"
        )
        print(f"{title:>20}: {work.local:4.0%} of work beside its memory{speed}", flush=True)


def main() -> None:
    # With SMT the emulated processor runs Linux only as a PV guest.
    shape = SHAPES["two-socket"].with_cpus(2).with_smt()
    machine = Machine(shape, extras=("linux",), ballooned=True)
    machine.images()
    say("Booting Xen on an emulated host of 2 nodes, each of 2 cores with 2 threads")
    with boot(machine) as host:
        tour(host)
        balance(host)
    compare()
    say("Done. `make shell` gives you a prompt on such a host")


if __name__ == "__main__":
    with command_line():
        main()
