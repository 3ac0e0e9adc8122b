"""An administrator's steps on a lab host: creating guests, and reading what xl prints."""

import json
import re
import shlex
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from scripts.common import Failure
from tests.lab.host import Host, Result
from tests.lab.ledger import Work
from tests.lab.qemu import LINUX_ARGUMENTS

# Settings that make a load guest HVM: soft reset does not work with PVH.
HVM = {
    "type": "hvm",
    "kernel": None,
    "cmdline": None,
    "firmware_override": "/guests/load",
    "device_model_version": "qemu-xen-traditional",
    "device_model_override": "/usr/bin/lab-device-model",
    "vga": "none",
}
# Settings that make a Linux guest HVM, with Debian's QEMU and BIOS.
REAL_HVM = {
    "type": "hvm",
    **dict.fromkeys(("kernel", "ramdisk", "cmdline", "disk")),
    "bios": "seabios",
    "bios_path_override": "/guests/bios.bin",
    "device_model_version": "qemu-xen",
    "device_model_override": "/usr/bin/qemu-xen",
    # QEMU provides the disk, and so keeps mapping the guest's memory.
    "device_model_args": [
        *("-L", "/guests", "-drive", "id=disk,if=none,format=raw,file=/guests/disk"),
        *("-device", "virtio-blk-pci,drive=disk,bootindex=0"),
    ],
    "vga": "none",
    "vnc": 0,
}
# Settings that give a Linux guest a disk and a network, once dom0 has run START_BACKENDS.
IO = {
    "disk": ["vdev=xvda,format=raw,backendtype=phy,script=/usr/bin/lab-backend,target=/dev/ram0"],
    "vif": ["type=vif,script=/usr/bin/lab-backend"],
}
START_BACKENDS = (
    "for m in 'brd.ko rd_nr=1' xen-blkback.ko xen-netback.ko; do insmod /lib/modules/$m; done"
)


def _config(settings: dict[str, object]) -> str:
    return "".join(
        f"{key} = {json.dumps(value)}\n" for key, value in settings.items() if value is not None
    )


def load_config(guest: int, load: str = "", **settings: object) -> str:
    """The config of a load guest named gN, which the ledger counts as guest N."""
    defaults = {"name": f"g{guest}", "type": "pvh", "kernel": "/guests/load", "memory": 32}
    return _config({**defaults, "vcpus": 2, "cmdline": f"id={guest} {load}", **settings})


def work_config(name: str, workload: str, **settings: object) -> str:
    """The config of a Linux guest that runs a case of guest/lab-work."""
    files = {"kernel": "/guests/vmlinux", "ramdisk": "/guests/initrd-work"}
    cmdline = f"{LINUX_ARGUMENTS} lab_work={workload}"
    defaults = {"name": name, "type": "pvh", "memory": 288, "vcpus": 2, "cmdline": cmdline}
    return _config({**defaults, **files, **settings})


def write_command(config: str, path: str = "/tmp/guest.cfg") -> str:
    return f"printf %s {shlex.quote(config)} >{path}"


def create_command(config: str, flags: str = "") -> str:
    return f"{write_command(config)} && xl create -qe {flags} /tmp/guest.cfg"


def create(host: Host, guest: int, load: str = "", flags: str = "", **settings: object) -> None:
    host.run(create_command(load_config(guest, load, **settings), flags))


def attempt(host: Host, guest: int = 1, **settings: object) -> Result:
    """Tries to create a load guest, paused."""
    return host.attempt(create_command(load_config(guest, "", **settings), "-p"))


def place_command(arguments: str = "", **settings: object) -> str:
    """g1's config stays in /tmp/guest.cfg."""
    config = write_command(load_config(1, "", **settings))
    return f"{config}; xl numa-place {arguments} /tmp/guest.cfg"


def place(host: Host, arguments: str = "", **settings: object) -> str:
    """What `xl numa-place` says of g1."""
    return host.run(place_command(arguments, **settings))


def create_watched(host: Host, guest: int = 1, **settings: object) -> None:
    """With the xl that reboots it."""
    host.run(create_command(load_config(guest, "", **settings)).replace("-qe", "-q"))


def wait_until_back(host: Host, name: str = "g1", timeout: float = 60) -> None:
    """Until the xl of `create_watched` has rebooted the guest, and watches it again."""
    log = f"/var/log/xen/xl-{name}.log"
    back = f"sed -n '/Rebooting now/,$p' {log} | grep 'Waiting for domain .* to die'"
    wait_for(f"{name} to come back", lambda: not host.attempt(back).status, timeout)


def reboot(host: Host) -> None:
    """Reboots g1, from `create_watched`. xl appends to its log, so that may be emptied."""
    host.run(": >/var/log/xen/xl-g1.log; labctl shutdown $(xl domid g1) 1")
    wait_until_back(host)


def fill(host: Host, *left_mib: int) -> None:
    """Paused guests g20, g21... take all but so many MiB of each node."""
    for node, (free, left) in enumerate(zip(free_mib(host), left_mib, strict=False)):
        # Page tables and the like take 1 MiB, and 1/128 of the rest.
        memory = (free - left - 1) * 128 // 129
        create(host, 20 + node, flags="-p", node_affinity=node, vcpus=1, memory=memory)


def fragment(host: Host, name: str, mib: int, pages: int) -> None:
    """Balloons so many pages out of each 2 MiB of a guest, from 6 MiB up to `mib`."""
    each = f"labctl balloon $id $((n*512)) {pages}"
    host.run(f"id=$(xl domid {name}); for n in $(seq 3 {mib // 2 - 1}); do {each}; done")


def create_automatic(host: Host, guests: Iterable[int], node: object, **settings: object) -> None:
    """Paused load guests, as if automatic placement had chosen this node, or list of nodes."""
    for guest in guests:
        config = load_config(guest, "", **settings, node_affinity=node)
        host.run(f"{create_command(config, '-p')} && xl node-affinity g{guest} auto")


def wait_for(what: str, test: Callable[[], object], timeout: float = 120) -> None:
    deadline = time.monotonic() + timeout
    while not test():
        if time.monotonic() > deadline:
            raise Failure(f"waited {timeout:.0f} s for {what}")
        time.sleep(0.5)


def wait_for_linux(host: Host, name: str, boots: int = 1) -> None:
    count = f"grep -c 'lab guest is up' /var/log/xen/guest-{name}.log"
    wait_for(f"{name} to boot", lambda: int(host.attempt(count).out or 0) >= boots, timeout=240)


def results(host: Host, name: str) -> list[float]:
    """What a guest made from `work_config` has reported so far."""
    log = host.run(f"cat /var/log/xen/guest-{name}.log")
    if "lab work has ended" in log:
        raise Failure(f"the work in {name} has failed:\n{log[-2000:]}")
    return [float(value) for value in re.findall(r"lab result ([\d.]+)\s", log)]


def settled(host: Host, seconds: float = 0.7) -> Work:
    """Where work runs, once the scheduler has had time to react."""
    time.sleep(0.3)
    return host.ledger.measure(seconds)


def domid(host: Host, name: str) -> int:
    """A test cannot foretell it: its host may have run other tests' guests."""
    return int(host.run(f"xl domid {name}"))


def save(host: Host, name: str) -> None:
    """A load guest, to /tmp/guest.img."""
    host.run(f"lab-save $(xl domid {name}) /tmp/guest.img")


def migrate_command(name: str, receiver: str = "xl") -> str:
    """Migrates a load guest to the same host."""
    migrate = f"xl migrate -s '' {name} '{receiver} migrate-receive -e'"
    return f"lab-suspending $(xl domid {name}) {migrate}"


def pnodes(host: Host, name: str) -> list[int]:
    return [vnode["node"] for vnode in listed(host, name)["vnodes"]]


def domains(host: Host) -> list[str]:
    return [line.split()[0] for line in host.run("xl list").splitlines()[2:]]


@dataclass(frozen=True)
class Vcpu:
    cpu: int | None
    seconds: float
    affinity: str


def vcpu_list(host: Host, name: str) -> list[Vcpu]:
    rows = (line.split(None, 6) for line in host.run(f"xl vcpu-list {name}").splitlines()[1:])
    return [Vcpu(None if r[3] == "-" else int(r[3]), float(r[5]), r[6]) for r in rows]


def affinities(host: Host, name: str) -> set[str]:
    return {vcpu.affinity for vcpu in vcpu_list(host, name)}


def hold_page(host: Host, name: str, gfn: int, pages: int = 1) -> str:
    """Map pages of the guest, as a backend would. Returns the id of the process that does."""
    hold = f"labctl hold $(xl domid {name}) {gfn} {pages}"
    return host.run(f"({hold} 2>/dev/null &) | head -n 1").strip()


def free_pages(host: Host) -> int:
    return int(host.run("labctl free-pages"))


def free_mib(host: Host) -> list[int]:
    """What a guest could get on each node."""
    return [node["free_memkb"] // 1024 for node in numa_list(host)["nodes"]]


def counted_pages(host: Host, name: str) -> dict[int, int]:
    """As `pages_by_node`, from the counts that Xen keeps."""
    return {node: kb // 4 for node, kb in enumerate(listed(host, name)["memkb"]) if kb}


def numa_list(host: Host, *names: str) -> Any:
    return json.loads(host.run(shlex.join(["xl", "numa-list", "-j", *names])))


def listed(host: Host, name: str) -> Any:
    """One domain's entry in `xl numa-list -j`."""
    return numa_list(host, name)["domains"][0]


def share_on(host: Host, name: str, node: int) -> float:
    """Of a domain's memory, by `pages_by_node`."""
    pages = pages_by_node(host, name)
    return pages.get(node, 0) / sum(pages.values())


def walked_pages(host: Host, name: str) -> tuple[int, dict[int, int]]:
    """Debug key `u`: a domain's total of pages, and those that a walk finds on each node."""
    number = name if name.isdigit() else domid(host, name)
    ((total, lines),) = re.findall(
        rf"\bd{number} \(total: (\d+).*\n((?:.* Node \d+: \d+\n)+)", host.debug_key("u")
    )
    nodes = re.findall(r"Node (\d+): (\d+)", lines)
    return int(total), {int(node): int(pages) for node, pages in nodes if int(pages)}


def pages_by_node(host: Host, name: str) -> dict[int, int]:
    """By Xen's own walk over a domain's pages; nodes without any are left out."""
    return walked_pages(host, name)[1]
