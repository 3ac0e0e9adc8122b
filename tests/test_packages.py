"""`make deb`. The tests marked `packages` boot its result: run them with `make check-deb`."""

import shlex

import pytest

from scripts import deb, debian, mail
from scripts.common import Failure, run
from scripts.tree import Tree
from tests.lab import demo, xl

DOMAIN = """
<domain type='xen'>
  <name>g1</name><memory unit='MiB'>32</memory><vcpu>2</vcpu>
  <os><type>xenpvh</type><kernel>/guests/load</kernel><cmdline>id=1</cmdline></os>
</domain>
"""


def test_a_newer_xen_is_noticed():
    listing = "".join(f"Version: {v}\n" for v in ("4.17.3-1", debian.PINNED_VERSION, "4.17.10-1"))

    assert deb.newer_versions(debian.PINNED_VERSION, listing) == ["4.17.10-1"]
    assert deb.newer_versions("4.17.10-1", listing) == []


def test_a_patch_that_clashes_with_debians_source_is_named(tmp_path):
    (dsc,) = debian.xen_tarball(debian.xen_version()).parent.glob("*.dsc")
    run("dpkg-source", "--no-copy", "--extract", dsc, tmp_path / "xen")
    mail.write_series(Tree(), tmp_path / "mail", {})
    (tmp_path / "xen/tools/xentop/xentop.c").write_text("/* Rewritten. */\n")

    with pytest.raises(Failure, match=r"^00\d\d-xentop-\S+ does not apply"):
        deb.add_series(tmp_path / "xen", sorted((tmp_path / "mail").iterdir())[1:])


@pytest.mark.packages
def test_the_balancers_service_is_there_and_off():
    (package,) = deb.PACKAGES.glob("xen-utils-common_*.deb")
    postinst = run("dpkg-deb", "--info", package, "postinst")

    assert "systemd/system/xen-numa-balance.service" in run("dpkg-deb", "--contents", package)
    assert "debian-installed 'xen-numa-balance.service'" in postinst  # as for --no-enable
    assert "deb-systemd-invoke" not in postinst


@pytest.mark.packages
class TestInstalled:
    @pytest.fixture
    def host(self, lab):
        return lab("crossed", xen="deb", tools="deb")

    def test_the_main_job(self, host):
        assert deb.SUFFIX in host.log

        demo.tour(host)

        assert xl.affinities(host, "db") == {"all / all / 1"}
        assert xl.settled(host).of(2).local > 0.9

    def test_debians_own_xl(self, host):
        host.run(xl.create_command(xl.load_config(1)).replace("xl create", "debian-xl create"))
        assert "g1" in host.run("debian-xl list")
        assert xl.settled(host).of(1).local > 0.9

        host.run("debian-xl vcpu-pin g1 all 5")
        assert list(xl.settled(host).by("cpu")) == [5]
        assert host.run("debian-xl vcpu-list g1").endswith(" 5 / all\n")

        host.run("debian-xl destroy g1")
        assert xl.domains(host) == []

    def test_debians_libvirt(self, host):
        host.run(
            "echo root:x:0:0::/root:/bin/sh >/etc/passwd; echo root:x:0: >/etc/group;"
            "mkdir -p /etc/libvirt; echo 'auth_unix_rw=\"none\"' >/etc/libvirt/libvirtd.conf;"
            # libvirt must name the host's CPU. Its least is a 486 with VME, which QEMU lacks.
            "sed -i /vme/d /usr/share/libvirt/cpu_map/x86_486.xml;"
            f"printf %s {shlex.quote(DOMAIN)} >/tmp/g1.xml;"
            "ln -s /var/run /run; libvirtd >/tmp/libvirtd.log 2>&1 &"
        )
        virsh = "virsh -c xen:///system"
        xl.wait_for("libvirtd", lambda: "Xen" in host.run(f"{virsh} version || true"), timeout=60)

        host.run(f"{virsh} create /tmp/g1.xml")
        assert "g1" in host.run(f"{virsh} list")
        assert xl.settled(host).of(1).local > 0.9

        host.run(f"{virsh} vcpupin g1 0 5")
        assert list(xl.settled(host).of(1, 0).by("cpu")) == [5]

        host.run(f"{virsh} destroy g1")
        assert xl.domains(host) == []
