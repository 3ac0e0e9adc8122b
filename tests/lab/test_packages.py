"""The packages that `make deb` has built. Run these with `make check-deb`."""

import re

import pytest

from scripts import deb
from scripts.common import run
from scripts.debian import XEN_BRANCH
from tests.lab import demo, virsh, xl


@pytest.mark.packages
def test_xl_needs_the_libraries_of_its_own_build():
    (package,) = deb.PACKAGES.glob(f"xen-utils-{XEN_BRANCH}_*.deb")
    version, depends = (run("dpkg-deb", "-f", package, f).strip() for f in ("Version", "Depends"))

    assert f"libxenmisc{XEN_BRANCH} (= {version})" in depends
    assert "--downgrade-to" in run(deb.PACKAGES / "switch-xen", "--help")


@pytest.mark.packages
def test_the_balancer_and_the_timer_under_systemd(lab):
    host = lab(xen="deb", tools="deb", linux_arguments="lab_systemd", reuse=False)
    metrics = "/var/lib/prometheus/node-exporter"

    def shown(key):
        return host.attempt(f"systemctl show --value -p {key} xen-numa-balance").out.strip()

    xl.wait_for("systemd", lambda: shown("LoadState") == "loaded")
    assert shown("ActiveState") == "inactive"
    xl.create(host, 1, "burst=1 sleep=200", node_affinity=1, vcpus=1)
    host.run(f"xl node-affinity g1 0; mkdir -p {metrics}")
    host.run("echo 'interval = 1; dry_run = 1' >/etc/xen/numa-balance.conf")
    host.run("systemctl enable --now xen-numa-balance xen-numa-metrics.timer")
    pid = shown("MainPID")

    def written():
        return host.attempt(f"cat {metrics}/xen.prom").out

    xl.wait_for("the timer", lambda: re.search(r"last_pass\w+ [1-9]", written()), timeout=150)
    assert 'cause="spilled"} 1' in written()

    host.run("echo 'interval = 1' >/etc/xen/numa-balance.conf; systemctl reload xen-numa-balance")
    xl.wait_for("the move", lambda: xl.share_on(host, "g1", 0) > 0.99)
    assert (shown("MainPID"), shown("NRestarts")) == (pid, "0")

    host.run(f"kill -9 {pid}")
    xl.wait_for("the restart", lambda: shown("MainPID") not in (pid, "0"))
    host.run("systemctl stop xen-numa-balance")
    assert (shown("Result"), shown("ActiveState")) == ("success", "inactive")


@pytest.mark.packages
class TestInstalled:
    @pytest.fixture
    def host(self, lab):
        return lab("crossed", xen="deb", tools="deb")

    def test_the_main_job(self, host):
        assert deb.SUFFIX in host.log

        demo.tour(host)
        # The tour may have sent web to db's node, which has pCPUs for only one of them.
        host.run("xl destroy web; xl unpause db")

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
        host.run(f"{virsh.write_domain(1)}; {virsh.START}")

        host.run(f"{virsh.VIRSH} create /tmp/g1.xml")
        assert "g1" in host.run(f"{virsh.VIRSH} list")
        assert xl.settled(host).of(1).local > 0.9

        host.run(f"{virsh.VIRSH} vcpupin g1 0 5")
        assert list(xl.settled(host).of(1, 0).by("cpu")) == [5]

        host.run(f"{virsh.VIRSH} destroy g1")
        assert xl.domains(host) == []
