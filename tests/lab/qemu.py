"""The QEMU command line for a lab host."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from tests.lab import images, initramfs, packaged
from tests.lab.hardware import Binding
from tests.lab.shapes import SHAPES, Shape

# Without rdrand, each `xl create` waits seconds for entropy.
EMULATED = (
    "-accel", "tcg,thread=multi", "-cpu", "qemu64,+svm,+npt,+rdrand",
    "-plugin", "./plugin.so,ledger=ledger",
)  # fmt: skip
# The threads get names, by which they are bound to real CPUs.
KVM = ("-accel", "kvm", "-cpu", "host", "-name", "lab,debug-threads=on")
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


def _topology(shape: Shape, binding: Binding | None) -> list[str]:
    sockets = [node // shape.nodes_a_socket for node in shape.node_of_cpu]
    cores = max(Counter(sockets).values())
    argv = ["-smp", f"{len(sockets)},sockets={len(set(sockets))},cores={cores}"]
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
        place = f"socket-id={socket},core-id={sockets[:cpu].count(socket)},thread-id=0"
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
    xen = f"{XEN_ARGUMENTS} dom0_mem={dom0},max:{dom0} sched={machine.sched}"
    return [
        # The kernel ends QEMU when its parent dies, however that happens.
        "setpriv", "--pdeathsig", "KILL",
        "qemu-system-x86_64", "-nodefaults", "-display", "none", "-no-reboot", "-M", "q35",
        *(KVM if machine.binding else EMULATED),
        "-m", f"{sum(machine.shape.memory)}M", *_topology(machine.shape, machine.binding),
        "-kernel", "xen", "-append", f"{xen} {machine.xen_arguments}",
        "-initrd", f"vmlinux {LINUX_ARGUMENTS} {machine.linux_arguments},initramfs",
        "-serial", "file:xen.log", "-serial", port, "-gdb", "unix:gdb,server=on,wait=off",
    ]  # fmt: skip
