"""`make demo`: node affinity at work on an emulated 4-node host."""

from scripts.common import Failure, command_line, say, step
from tests.lab import images, xl
from tests.lab.host import Host, boot
from tests.lab.qemu import Machine
from tests.lab.shapes import SHAPES

WEB = 1  # the id in examples/web.cfg


def show(host: Host, command: str) -> None:
    print(f"\ndom0# {command}", flush=True)
    print(host.run(f"{command} 2>&1"), end="", flush=True)


def where_web_runs(host: Host) -> int:
    work = xl.settled(host, 1).of(WEB)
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
    show(host, "xl info -n | grep -A5 numa_info")
    show(host, "cat db.cfg")
    for name in ("db", "web", "linux-pvh"):
        show(host, f"xl create {name}.cfg")
    with step("Waiting for Linux to boot"):
        xl.wait_for_linux(host, "linux-pvh")
    show(host, "xl vcpu-list")

    before = where_web_runs(host)
    target = next(node for node in (2, 3) if node != before)
    say(f"Sending web from node {before} to node {target}, pCPUs {host.shape.cpus_of(target)}")
    show(host, f"xl node-affinity web {target}")
    show(host, "xl vcpu-list web")
    if where_web_runs(host) != target:
        raise Failure("web's vCPUs did not follow its node affinity")


def main() -> None:
    machine = Machine(SHAPES["crossed"], linux_guests=True)
    images.xen(machine.xen)
    images.initramfs(machine.tools, machine.linux_guests)
    say("Booting Xen on an emulated host of 4 nodes with 2 pCPUs each")
    with boot(machine) as host:
        tour(host)
    say("Done. `make shell` gives you a prompt on such a host")


if __name__ == "__main__":
    with command_line():
        main()
