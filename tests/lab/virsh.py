"""Driving libvirt in a lab host's dom0."""

import re
import shlex

from tests.lab import xl
from tests.lab.host import Host

VIRSH = "virsh -c xen:///system"
START = (
    "echo root:x:0:0::/root:/bin/sh >/etc/passwd; echo root:x:0: >/etc/group;"
    "mkdir -p /etc/libvirt; echo 'auth_unix_rw=\"none\"' >/etc/libvirt/libvirtd.conf;"
    # libvirt must name the host's CPU. Its least is a 486 with VME, which QEMU lacks.
    "sed -i /vme/d /usr/share/libvirt/cpu_map/x86_486.xml;"
    "ln -s /var/run /run; libvirtd >/tmp/libvirtd.log 2>&1 &"
    f"for try in $(seq 100); do {VIRSH} version 2>&1 | grep -q Xen && exit; sleep 0.5; done;"
    "cat /tmp/libvirtd.log; exit 1"
)


def write_domain(guest: int, more: str = "", mib: int = 32, vcpus: int = 2) -> str:
    """A command that writes the XML of a load guest to /tmp/gN.xml."""
    system = f"<type>xenpvh</type><kernel>/guests/load</kernel><cmdline>id={guest}</cmdline>"
    xml = (
        f"<domain type='xen'><name>g{guest}</name><memory unit='MiB'>{mib}</memory>"
        f"<vcpu>{vcpus}</vcpu><os>{system}</os>{more}</domain>"
    )
    return f"printf %s {shlex.quote(xml)} >/tmp/g{guest}.xml"


def shown(host: Host, flag: str = "") -> list[str]:
    """The mode and the nodes of g1."""
    return re.findall(r": *(\S*)\n", host.run(f"{VIRSH} numatune g1 {flag}"))


def reboot(host: Host) -> None:
    old = xl.domid(host, "g1")
    host.run(f"labctl shutdown {old} 1")
    running = f"{VIRSH} list | grep -v '^ *{old} ' | grep -q 'g1 *running'"
    xl.wait_for("the reboot", lambda: not host.attempt(running).status, timeout=60)
