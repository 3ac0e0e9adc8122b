"""Adding the series to Debian's source package, and switching a host's packages with apt.

The host is a folder that apt and dpkg take for the root, with stand-ins for Xen's packages.
"""

import os
import re
import subprocess

import pytest

from scripts import deb, debian, mail, switch_xen
from scripts.common import Failure, run
from scripts.switch_xen import SUFFIX
from scripts.tree import Tree

OLD, NEW = "4.20.0+68-g35cb38b222-1", "4.20.2+7-g1badcf5035-0+deb13u1"
LIBRARY, TOOLS = (name + debian.XEN_BRANCH for name in ("libxenmisc", "xen-utils-"))


def extract(folder):
    (dsc,) = debian.xen_tarball(debian.xen_version()).parent.glob("*.dsc")
    run("dpkg-source", "--no-copy", "--extract", dsc, folder / "xen")
    return folder / "xen"


@pytest.fixture(scope="module")
def our_depends(tmp_path_factory):
    """What our xen-utils asks of the library, from Debian's control file as we amend it."""
    source = extract(tmp_path_factory.mktemp("control"))
    deb.add_exact_dependency(source)
    stanzas = (source / "debian/control").read_text().split("\n\n")
    (stanza,) = (each for each in stanzas if f"Package: {TOOLS}\n" in each)
    return re.search(rf"{LIBRARY} \(.*?\)", stanza)[0]


class Host:
    def __init__(self, folder, our_depends):
        self.folder, self.root, self.our_depends = folder, folder / "root", our_depends
        for path in ("etc/apt/apt.conf.d", "etc/apt/preferences.d", "var/lib/dpkg", "var/log/apt"):
            (self.root / path).mkdir(parents=True)
        for path in ("var/cache/apt/archives", "var/lib/apt/lists"):
            (self.root / path / "partial").mkdir(parents=True)
        (self.root / "var/lib/dpkg/status").touch()
        (self.root / "etc/apt/sources.list").write_text(
            f"deb [trusted=yes] file:{folder}/archive ./\n"
        )
        (folder / "apt.conf").write_text(
            f'Dir "{self.root}"; Dir::State::status "{self.root}/var/lib/dpkg/status";'
            f'DPkg::Options {{ "--root={self.root}"; "--force-not-root"; "--force-bad-path";'
            f'"--log={folder}/dpkg.log"; }}; APT::Sandbox::User "";'
        )
        self.env = {"APT_CONFIG": str(folder / "apt.conf"), "DPKG_ROOT": str(self.root)}

    def build(self, version, into):
        """Stand-ins for two of Xen's packages."""
        exact = self.our_depends.replace("${binary:Version}", version)
        depends = exact if version.endswith(SUFFIX) else f"{LIBRARY} (>= 4.20.0)"
        (self.folder / into).mkdir(exist_ok=True)
        for name, more in ((LIBRARY, ""), (TOOLS, f"Depends: {depends}\n")):
            control = self.folder / "package/DEBIAN/control"
            control.parent.mkdir(mode=0o755, parents=True, exist_ok=True)
            control.write_text(
                f"Package: {name}\nSource: xen\nVersion: {version}\nArchitecture: all\n{more}"
                "Maintainer: Stand-in <stand-in@invalid>\nDescription: a stand-in\n"
            )
            run("dpkg-deb", "--build", self.folder / "package", self.folder / into)
        return sorted((self.folder / into).glob(f"*_{version}_*"))

    def publish(self, *versions):
        """Debian's archive gets these."""
        for version in versions:
            self.build(version, "archive")
        index = run("dpkg-scanpackages", "--multiversion", ".", cwd=self.folder / "archive")
        (self.folder / "archive/Packages").write_text(index)
        self.apt("update")

    def apt(self, *argv):
        return run("apt-get", "--yes", *argv, env=self.env)

    def start_with(self, version):
        self.apt("install", *self.build(version, "first"))

    def switch(self, *argv):
        argv = [switch_xen.__file__, "--yes", "--packages", self.folder / "ours", *argv]
        env = os.environ | self.env
        return subprocess.run(argv, env=env, capture_output=True, text=True, check=False)

    @property
    def versions(self):
        return set(run("dpkg-query", "-W", "-f", "${Version} ", env=self.env).split())


@pytest.fixture
def host(tmp_path, our_depends):
    host = Host(tmp_path, our_depends)
    host.publish(OLD)
    return host


def test_installing_lowers_xen_only_if_the_version_is_named(host):
    host.start_with(NEW)
    host.build(OLD + SUFFIX, "ours")

    for wrong in ((), ("--downgrade-to", "4.20.1-1")):
        refused = host.switch("install", *wrong)
        assert f"would lower Xen from {NEW} to {OLD}" in refused.stderr
        assert (refused.returncode, host.versions) == (1, {NEW})

    assert host.switch("install", "--downgrade-to", OLD).returncode == 0
    assert host.versions == {OLD + SUFFIX}


@pytest.mark.parametrize("start", [OLD, OLD + SUFFIX, NEW, f"{NEW}+b1"])
def test_any_host_gets_to_the_new_packages_and_back_to_debians_newest(host, start):
    host.publish(NEW)
    host.start_with(start)
    host.build(NEW + SUFFIX, "ours")

    assert (host.switch("install").returncode, host.versions) == (0, {NEW + SUFFIX})
    assert (host.switch("roll-back").returncode, host.versions) == (0, {NEW})


def test_rolling_back_lowers_xen_only_if_the_version_is_named(host):
    host.start_with(NEW + SUFFIX)

    refused = host.switch("roll-back")
    assert f"would lower Xen from {NEW} to {OLD}" in refused.stderr
    assert host.versions == {NEW + SUFFIX}

    host.publish(NEW)
    assert host.switch("roll-back", "--downgrade-to", OLD).returncode == 0
    assert host.versions == {OLD}


@pytest.mark.parametrize(
    ("base", "update"),
    [(OLD, f"{OLD}+deb13u1"), (OLD, f"{OLD}+b1"), (OLD, NEW), (NEW, NEW.replace("u1", "u2"))],
)
def test_debians_next_update_wins(host, base, update):
    host.start_with(base + SUFFIX)
    host.publish(base)
    host.apt("upgrade")
    assert host.versions == {base + SUFFIX}

    host.publish(update)
    host.apt("upgrade")
    assert host.versions == {update}


def test_our_xl_cannot_be_left_with_debians_libxl(host):
    host.start_with(OLD + SUFFIX)

    with pytest.raises(Failure, match="Packages need to be removed"):
        host.apt("install", "--allow-downgrades", "--no-remove", f"{LIBRARY}={OLD}")


def test_a_patch_that_clashes_with_debians_source_is_named(tmp_path):
    source = extract(tmp_path)
    mail.write_series(Tree(), tmp_path / "mail", {})
    (source / "tools/xentop/xentop.c").write_text("/* Rewritten. */\n")

    with pytest.raises(Failure, match=r"^\d{4}-xentop-\S+ does not apply"):
        deb.add_series(source, sorted((tmp_path / "mail").iterdir())[1:])
