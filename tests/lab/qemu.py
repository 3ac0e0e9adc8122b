"""The QEMU command line for a lab host."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from tests.common.shapes import SHAPES, Shape
from tests.lab import images, initramfs, packaged
from tests.lab.hardware import Binding

QEMU = "qemu-system-x86_64"
EMULATED = ("-accel", "tcg,thread=multi", "-plugin", "./plugin.so,ledger=ledger")
# Without rdrand, each `xl create` waits seconds for entropy.
CPU = "qemu64,+svm,+npt,+rdrand"
# QEMU hides the invariant TSC unless asked, and without topoext an AMD processor's sibling threads.
# The threads get names, by which they are bound to real CPUs.
KVM = ("-accel", "kvm", "-cpu", "host,+invtsc,+topoext", "-name", "lab,debug-threads=on")
XEN_ARGUMENTS = "console=com1 dom0_max_vcpus=1 spec-ctrl=no bootscrub=0 noreboot"
LINUX_ARGUMENTS = "console=hvc0 quiet mitigations=off cryptomgr.notests rodata=off"


@dataclass(frozen=True)
class Machine:
    shape: Shape = SHAPES["two-socket"]
    sched: str = "credit2"
    xen: str = "patched"
    tools: str = "patched"
    xen_arguments: str = ""
    linux_arguments: str = ""
    extras: tuple[str, ...] = ()  # of initramfs.EXTRAS
    binding: Binding | None = None  # real nodes: KVM, and no plugin
    ballooned: bool = False  # as Debian installs it: no dom0_mem=, and xl shrinks dom0
    iommu: bool = False  # and on each node a PCI device, at `pci_device(node)`

    def images(self) -> dict[str, Path]:
        """Builds them if need be. The flavour "deb" is what `make deb` made."""
        return {
            "xen": packaged.xen() if self.xen == "deb" else images.xen(self.xen),
            "vmlinux": images.vmlinux(),
            "initramfs": (
                packaged.dom0() if self.tools == "deb" else initramfs.dom0(self.tools, self.extras)
            ),
            "plugin.so": images.plugin(),
        }


def _processor(machine: Machine) -> tuple[str, ...]:
    if machine.binding:
        return KVM
    # Xen finds no sibling threads or caches on QEMU's AMD processor. It still uses SVM on this one.
    vendor = ",vendor=GenuineIntel" if machine.shape.threads > 1 or machine.shape.caches else ""
    # With dies, QEMU would offer leaf 0x1f, and abort as that is read.
    return (*EMULATED, "-cpu", CPU + vendor + ",level=13" * bool(machine.shape.caches))


def _bus(node: int) -> int:
    return 0x10 + 4 * node


def pci_device(node: int) -> str:
    return f"0000:{_bus(node) + 1:02x}:00.0"


def _iommu(shape: Shape) -> list[str]:
    devices = ["intel-iommu"]
    for node in shape.nodes:
        devices += [
            f"pxb-pcie,id=bus{node},bus=pcie.0,bus_nr={_bus(node)},numa_node={node}",
            f"pcie-root-port,id=port{node},bus=bus{node},chassis={node + 1}",
            f"virtio-rng-pci,bus=port{node}",
        ]
    return [word for device in devices for word in ("-device", device)]


def _topology(shape: Shape, binding: Binding | None) -> list[str]:
    sockets = [node // shape.nodes_a_socket for node in shape.node_of_cpu]
    dies = len(shape.caches) or 1  # each has a cache, so a socket's are equal
    cores = max(Counter(sockets).values()) // shape.threads // dies
    layout = f"sockets={len(set(sockets))},cores={cores},threads={shape.threads}"
    layout += f",dies={dies}" * (dies > 1)
    argv = ["-smp", f"{len(sockets)},{layout}"]
    for node in shape.nodes:
        memory = ""
        if shape.memory[node]:
            backend = f"memory-backend-ram,id=ram{node},size={shape.memory[node]}M"
            if binding:
                backend += f",host-nodes={binding.nodes[node]},policy=bind,prealloc=on"
            argv += ["-object", backend]
            memory = f",memdev=ram{node}"
        argv += ["-numa", f"node,nodeid={node}{memory}"]
    for cpu, (node, socket) in enumerate(zip(shape.node_of_cpu, sockets, strict=True)):
        core, thread = divmod(sockets[:cpu].count(socket), shape.threads)
        place = f"socket-id={socket},core-id={core % cores},thread-id={thread}"
        place += f",die-id={core // cores}" * (dies > 1)
        argv += ["-numa", f"cpu,node-id={node},{place}"]
    for a in shape.nodes:
        for b in shape.nodes:
            if a != b:
                argv += ["-numa", f"dist,src={a},dst={b},val={shape.distances[a][b]}"]
    return argv


def command(machine: Machine, folder: Path, port: str) -> list[str]:
    """To be run in `folder`, where Xen's console goes to xen.log; `port` is dom0's ttyS1."""
    # QEMU splits these names at spaces and commas, so it gets short relative ones.
    for name, image in machine.images().items():
        (folder / name).symlink_to(image)
    dom0 = "576M" if machine.extras or machine.tools == "deb" else "320M"
    xen = f"{XEN_ARGUMENTS} sched={machine.sched}"
    if not machine.ballooned:
        xen += f" dom0_mem={dom0},max:{dom0}"
    return [
        # The kernel ends QEMU when its parent dies, however that happens.
        "setpriv", "--pdeathsig", "KILL",
        QEMU, "-nodefaults", "-display", "none", "-no-reboot", "-M", "q35",
        *_processor(machine),
        "-m", f"{sum(machine.shape.memory)}M", *_topology(machine.shape, machine.binding),
        *(_iommu(machine.shape) if machine.iommu else ()),
        "-kernel", "xen", "-append", f"{xen} {machine.xen_arguments}",
        "-initrd", f"vmlinux {LINUX_ARGUMENTS} {machine.linux_arguments},initramfs",
        "-serial", "file:xen.log", "-serial", port, "-gdb", "unix:gdb,server=on,wait=off",
    ]  # fmt: skip
