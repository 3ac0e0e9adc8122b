"""The series: the way into a git tree of Xen, the way back, and the way to a mailing list."""

import filecmp
import os
import re
import shutil
import subprocess

import pytest

from scripts import debian, mail, patches
from scripts.common import ROOT, Failure, run
from scripts.tree import BASE, Tree

CORE = "xen/common/sched/core.c"
OURS = "xen/common/sched/home.c"
MOVER = "xen/arch/x86/mm/numa-move.c"  # no later patch changes it


def contents(root):
    return {
        str(path.relative_to(root)): path.read_bytes() for path in root.rglob("*") if path.is_file()
    }


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("series")
    for name in ("patches", "xen", "tools", "docs"):
        shutil.copytree(ROOT / name, folder / "repository" / name)
    Tree(folder / "tree", folder / "repository").update()
    return folder


@pytest.fixture
def tree(prepared, tmp_path):
    run("cp", "-a", prepared, tmp_path / "copy")
    yield Tree(tmp_path / "copy/tree", tmp_path / "copy/repository")
    shutil.rmtree(tmp_path / "copy")


def append(path, text="/* edited */\n"):
    path.write_text(path.read_text() + text)


def test_the_round_trip_is_lossless(tree):
    stored = contents(tree.root)
    tree.export()
    assert contents(tree.root) == stored

    append(tree.path / CORE)
    (tree.path / "tools/libs/light/new.c").write_text("int trailing_space; \n")
    tree.git("add", "--all")
    tree.git("commit", "-m", "xen: do something\n\nBecause.\n\n  | a table |\n# and a hash")
    tree.export()
    assert (tree.root / "tools/libxl/new.c").exists()

    again = Tree(tree.path.with_name("again"), tree.root)
    again.update()
    log = ("log", "--format=%T %B", f"{BASE}..")
    assert again.git(*log) == tree.git(*log)

    tree.git("reset", "--hard", "HEAD^")
    tree.export()
    assert contents(tree.root) == stored


@pytest.mark.parametrize("part", ["", "affinity"])
def test_git_am_takes_the_series_or_its_first_part_on_pristine_source(tree, tmp_path, part):
    sender = {
        f"GIT_{role}_{field}": value
        for role in ("AUTHOR", "COMMITTER")
        for field, value in (("NAME", "sender"), ("EMAIL", "sender@example.org"))
    }
    mail.write_series(tree, tmp_path / "mail", sender, part)
    cover, *mails = sorted((tmp_path / "mail").iterdir())
    wanted = tree.git("rev-parse", f"{tree.commits(part)[-1]}^{{tree}}")

    tree.git("checkout", "--detach", BASE)
    tree.git("am", "--whitespace=error", *mails)

    assert tree.git("rev-parse", "HEAD^{tree}") == wanted
    assert len(mails) == sum(part in ("", patch.part) for patch in patches.load(ROOT))
    assert "HERE ***" not in cover.read_text()
    tags = tree.git("log", "--format=%(trailers:only)", f"{BASE}..").split("\n")
    fixes = re.compile(r'Fixes: [0-9a-f]{12} \(".+"\)')
    assert {tag for tag in tags if not fixes.fullmatch(tag)} == {
        "",
        "Signed-off-by: sender <sender@example.org>",
    }


@pytest.mark.parametrize("part", ["affinity", "planner", "placement", "move"])
def test_the_cover_letters_outline_numbers_every_patch_of_its_part(part):
    letter = (ROOT / "patches" / part / "cover-letter.txt").read_text()
    ranges = re.findall(r"^  (\d+)-(\d+) ", letter, re.MULTILINE)

    listed = [n for first, last in ranges for n in range(int(first), int(last) + 1)]

    in_part = [patch for patch in patches.load(ROOT) if patch.part == part]
    assert listed == list(range(1, len(in_part) + 1))


def test_the_first_part_is_short_and_no_patch_is_long(tree):
    def changed(commit):
        """Lines that a reviewer reads, which leaves out generated files and deleted ones."""
        diff = ("diff", "--numstat", "--diff-filter=d", f"{commit}^", commit, "--", ":!*.gen.go")
        return sum(int(n) for line in tree.git(*diff).splitlines() for n in line.split()[:2])

    first = tree.commits("affinity")

    assert (len(first) <= 12, sum(map(changed, first)) <= 1500) == (True, True)
    assert max(map(changed, tree.commits())) <= 600


def test_the_fixes_do_not_need_node_affinity(tree):
    def has(part, path):
        return bool(tree.git("ls-tree", tree.alone(part), path))

    paths = (OURS, "tools/xl/xl_lock_wait.c")

    assert [has("affinity", path) for path in paths] == [True, False]
    assert [has("fixes", path) for path in paths] == [False, True]


def test_a_part_that_does_not_exist_leaves_the_last_mails(tree, tmp_path):
    mail.write_series(tree, tmp_path / "mail", {}, "move")
    written = contents(tmp_path / "mail")

    with pytest.raises(Failure, match="no part 'moves'; choose from affinity, fixes, planner"):
        mail.write_series(tree, tmp_path / "mail", {}, "moves")

    assert contents(tmp_path / "mail") == written
    assert len(written) == len(tree.commits("move")) + 1


def test_every_file_of_ours_is_in_one_patch():
    added = [file.path for patch in patches.load(ROOT) for file in patch.files]
    present = [
        str(path.relative_to(ROOT))
        for folder in ("xen", "tools", "docs/xen")
        for path in (ROOT / folder).rglob("*")
        if path.is_file()
    ]
    assert sorted(added) == sorted(present)


def test_an_edit_in_the_repository_reaches_the_tree(tree):
    append(tree.root / MOVER)
    tree.update()
    assert filecmp.cmp(tree.root / MOVER, tree.path / MOVER, shallow=False)


@pytest.mark.parametrize("committed", [False, True])
def test_neither_direction_discards_work(tree, committed):
    append(tree.path / CORE)
    if committed:
        tree.git("commit", "-am", "xen: edit")
    tree.update()
    append(tree.root / MOVER)

    with pytest.raises(Failure, match="not exported"):
        tree.update()
    with pytest.raises(Failure, match="has changed since" if committed else "uncommitted"):
        tree.export()

    assert "edited" in (tree.path / CORE).read_text()
    assert "edited" in (tree.root / MOVER).read_text()


def test_each_of_our_files_is_what_is_compiled(tree):
    for file in (file for patch in patches.load(ROOT) for file in patch.files):
        assert (tree.path / patches.path_in_xen(file.path)).read_text() == file.text


def test_a_later_patch_may_change_one_of_our_files(tree):
    append(tree.path / OURS)
    tree.git("commit", "-am", "xen: edit")

    tree.export()

    assert "edited" in (tree.root / OURS).read_text()
    assert "+/* edited */" in patches.load(tree.root)[-1].diff

    ours = tree.root / OURS
    ours.write_text(ours.read_text().replace("edited", "changed"))
    with pytest.raises(Failure, match=r"overlaps the lines that patches/move/xen-edit\.patch"):
        tree.update()


def test_a_patch_that_does_not_apply_is_named_and_can_be_mended(tree):
    first = tree.root / "patches" / patches.load(ROOT)[0].name
    good = first.read_text()
    first.write_text(good.replace("\n--- a/", "\n--- a/x").replace("\n+++ b/", "\n+++ b/x"))

    with pytest.raises(Failure, match=f"{first.name} does not apply"):
        tree.update()

    first.write_text(good)
    tree.update()
    assert len(tree.commits()) == len(patches.load(ROOT))


@pytest.fixture
def archive(tmp_path, monkeypatch):
    """Debian's archive, some time after the pinned version has left it."""
    versions = ("4.20.9-1+deb13u1", "4.20.10-1", "4.20.8-1", "4.22.0-1")
    listing = "".join(f"Version: {version}\n" for version in versions)
    monkeypatch.setattr(debian, "run", lambda *argv: listing)
    monkeypatch.setattr(debian, "update", lambda: None)
    monkeypatch.setattr(debian, "DOWNLOADS", tmp_path)
    monkeypatch.setattr(debian, "_pinned_or_successor", debian._pinned_or_successor.__wrapped__)
    monkeypatch.delenv("XEN_VERSION", raising=False)


def test_a_version_that_is_not_listed_brings_those_that_are(archive):
    with pytest.raises(Failure, match=r"It has: 4\.20\.8-1, 4\.20\.9-1\+deb13u1, 4\.20\.10-1"):
        debian.xen_tarball("4.20.7-1")


@pytest.mark.parametrize("word", ["newest", " Newest "])
def test_newest_goes_by_debians_order_of_versions(archive, monkeypatch, word):
    monkeypatch.setenv("XEN_VERSION", word)

    assert debian.xen_version() == "4.20.10-1"


def test_the_newest_of_the_branch_follows_a_pinned_version_that_has_left(archive, capsys):
    assert debian.xen_version() == "4.20.10-1"
    assert f"{debian.PINNED_VERSION} has left" in capsys.readouterr().err


def test_packages_take_the_newest_even_if_the_pinned_version_is_at_hand(archive, tmp_path):
    (tmp_path / f"xen_{debian.PINNED_VERSION}").mkdir()

    assert debian.xen_version() == debian.PINNED_VERSION
    assert debian.xen_version(default="newest") == "4.20.10-1"


def test_a_damaged_tarball_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(debian, "DOWNLOADS", tmp_path)
    folder = tmp_path / f"xen_{debian.PINNED_VERSION}"
    folder.mkdir()
    (folder / "xen.orig.tar.xz").write_text("not Xen")

    with pytest.raises(Failure, match="has SHA-256"):
        debian.xen_tarball(debian.PINNED_VERSION)


def test_another_distribution_gets_a_list(tmp_path):
    (tmp_path / "os-release").write_text('ID=fedora\nPRETTY_NAME="Fedora"\n')
    env = {**os.environ, "OS_RELEASE": str(tmp_path / "os-release")}

    argv = [ROOT / "scripts/install-packages", "bubblewrap"]

    done = subprocess.run(argv, env=env, capture_output=True, text=True, check=False)

    assert done.returncode == 1
    assert "Fedora" in done.stderr
    assert "bubblewrap" in done.stderr
