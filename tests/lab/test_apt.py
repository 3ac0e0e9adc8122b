"""Our real packages and apt, on a Debian 13 system. No hypervisor runs."""

import pytest

from scripts import deb, libvirt
from scripts.switch_xen import SUFFIX
from tests.lab.debian_host import DebianHost

BALANCER = f"{deb.SERVICE}.service"
INSTALL = (deb.PACKAGES / "switch-xen", "--yes", "install")


@pytest.fixture
def host():
    return DebianHost()


def enabled(host):
    return {path.name for path in host.root.glob("etc/systemd/system/*.wants/xen*")}


@pytest.mark.packages
def test_no_conffile_changes_and_debians_update_goes_in_whole(host):
    debians = host.conffiles()
    with (host.root / "etc/xen/xl.conf").open("a") as conf:
        conf.write('autoballoon="off"\n')

    host.run(*INSTALL)
    ours = host.versions("xen")
    assert all(version.endswith(SUFFIX) for version in ours.values())
    assert host.conffiles() == debians

    update = host.publish_update(ours)
    host.apt("upgrade")
    assert host.versions("xen") == dict.fromkeys(ours, update)


@pytest.mark.packages
def test_the_balancer_comes_off_and_an_upgrade_restarts_it_only_if_it_runs(host):
    host.apt("purge", "xen-utils-common")
    assert enabled(host) == set()

    host.apt("install", "--no-install-recommends", *deb.PACKAGES.glob("xen-utils-common_*.deb"))
    assert enabled(host) == {"xen.service", "xendomains.service"}
    assert not [line for line in host.asked_of_systemd() if BALANCER in line and "start" in line]

    (host.root / "etc/systemd/system/multi-user.target.wants" / BALANCER).symlink_to(
        f"/usr/lib/systemd/system/{BALANCER}"
    )
    host.run(*INSTALL)

    actions = [line.split()[-2:] for line in host.asked_of_systemd()]
    changes = [each for each in actions if "start" in each[0] or "stop" in each[0]]
    assert [each for each in changes if "xen" in each[1]] == [["try-restart", BALANCER]]
    assert enabled(host) == {"xen.service", "xendomains.service", BALANCER}


@pytest.mark.libvirt
@pytest.mark.parametrize("command", ["upgrade", "full-upgrade"])
def test_our_libvirt_neither_holds_back_an_update_of_xen_nor_goes(host, command):
    debians = host.conffiles()
    host.run(*INSTALL)
    host.apt("install", *(next(libvirt.PACKAGES.glob(f"{n}_*")) for n in host.versions("libvirt")))
    xen, ours = host.versions("xen"), host.versions("libvirt")
    assert ours["libvirt-daemon-driver-xen"].endswith(SUFFIX)
    assert host.conffiles() == debians

    update = host.publish_update(xen)
    host.apt(command)

    assert (host.versions("xen"), host.versions("libvirt")) == (dict.fromkeys(xen, update), ours)
