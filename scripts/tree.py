"""A git tree of Xen with a commit a patch, kept in step with the stored series.

An empty commit with the subject `Part: NAME` stands in front of each part. Unlike a tag, it keeps
its place in a rebase.

The tree remembers the series and the commit at which the two last agreed. That tells which side
has changed since, so that neither direction overwrites work.
"""

import hashlib
import json
import re
import shutil
import sys
import tempfile
from pathlib import Path

from scripts import debian, patches
from scripts.common import BUILD, ROOT, Failure, command_line, run, say, step
from scripts.patches import File, Patch

BASE = "refs/tags/base"
BRANCH = "series"
PART = "Part: "
# The first patch that adds this file is the first of the feature. Those before it are fixes.
FIRST_FILE = "xen/common/sched/home.c"
# Stored patches have no author, and these commits are never sent: see scripts/mail.py.
NOBODY = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "unsigned"), ("EMAIL", "unsigned@invalid"))
}
# The user's settings for diffs and hooks must not change what is stored.
PLAIN_GIT = {"GIT_CONFIG_GLOBAL": "/dev/null", "GIT_CONFIG_NOSYSTEM": "1", **NOBODY}


class Tree:
    project = "Xen"
    index = "series"  # under patches/

    def __init__(self, path: Path = BUILD / "tree", root: Path = ROOT) -> None:
        self.path = path
        self.root = root
        self._record = path / ".git/agreed.json"

    def version(self) -> str:
        return debian.xen_version()

    def tarball(self, version: str) -> Path:
        return debian.xen_tarball(version)

    def git(self, *argv: str | Path, stdin: str = "", **env: str) -> str:
        return run("git", *argv, cwd=self.path, env={**PLAIN_GIT, **env}, stdin=stdin)

    def parts(self) -> dict[str, list[str]]:
        """The commits of each part, in order."""
        parts: dict[str, list[str]] = {}
        for line in self.git("log", "--reverse", "--format=%H %s", f"{BASE}..HEAD").splitlines():
            commit, _, subject = line.partition(" ")
            if not subject.startswith(PART):
                if not parts:
                    raise Failure(f'"{subject}" comes before the first commit `{PART}NAME`')
                parts[next(reversed(parts))].append(commit)
                continue
            name = subject.removeprefix(PART)
            if name in parts or not re.fullmatch(r"\w+", name):
                raise Failure(f'"{subject}" must name a new part, in one word')
            if self.git("diff", "--name-only", f"{commit}^", commit):
                raise Failure(f'the commit "{subject}" must be empty')
            parts[name] = []
        return parts

    def commits(self, part: str = "") -> list[str]:
        """The patches of one part, or of all."""
        parts = self.parts()
        if part and part not in parts:
            raise Failure(f"the series has no part {part!r}; choose from {', '.join(parts)}")
        return parts[part] if part else [commit for each in parts.values() for commit in each]

    def alone(self, part: str) -> str:
        """A git tree with this part, and only what its cover letter says that it needs."""
        commits = self.commits(part)
        if part != "fixes":
            return self.git("rev-parse", f"{commits[-1]}^{{tree}}").strip()
        first_fixes = self.git("log", "--format=%P", "--diff-filter=A", "--", FIRST_FILE).strip()
        with tempfile.TemporaryDirectory() as scratch:
            index = {"GIT_INDEX_FILE": f"{scratch}/index"}
            self.git("read-tree", first_fixes, **index)
            for commit in commits:
                diff = self.git("diff", "--binary", "--full-index", f"{commit}^", commit)
                self.git("apply", "--cached", "--3way", stdin=diff, **index)
            return self.git("write-tree", **index).strip()

    def snapshot(self) -> str:
        """The id of a git tree that holds the files as they are now, committed or not."""
        with tempfile.TemporaryDirectory() as scratch:
            index = str(shutil.copy2(self.path / ".git/index", scratch))
            self.git("add", "--all", GIT_INDEX_FILE=index)
            return self.git("write-tree", GIT_INDEX_FILE=index).strip()

    def check_out(self, what: str, home: Path) -> None:
        """Into home/src. git rewrites only the files that differ, so make sees true timestamps."""
        index = str(home / "index")
        self.git(
            f"--work-tree={home}/src", "read-tree", "-u", "--reset", what, GIT_INDEX_FILE=index
        )

    def update(self) -> None:
        """Bring the stored series into the tree, if it has changed."""
        version = self.version()
        agreed = self._agreed()
        if (agreed.get("version"), agreed.get("series")) == (version, self._fingerprint()):
            return
        if agreed and (self._unfinished() or self._head() != agreed["head"]):
            raise Failure(
                f"{self.path} has work that is not exported, and the series or XEN_VERSION has "
                "changed too. Undo one side's change (`git stash`), or delete that tree."
            )
        if agreed.get("version") != version:
            self._import_base(version)
        try:
            self._apply(self._stored())
        except BaseException:
            self.git("reset", "--quiet", "--hard")
            self._agree(version, "")
            raise
        self._agree(version, self._fingerprint())

    def export(self) -> None:
        """Store the tree's commits as the series."""
        agreed = self._agreed()
        if not agreed:
            raise Failure(f"there is no tree at {self.path}: run `make tree`")
        if self._unfinished():
            raise Failure(f"{self.path} has uncommitted changes or a rebase under way")
        if agreed["series"] != self._fingerprint():
            raise Failure(
                "the stored series has changed since `make tree`, and exporting would undo that"
            )
        series = [
            self._as_patch(part, commit)
            for part, commits in self.parts().items()
            for commit in commits
        ]
        known = {file.path for patch in self._stored() for file in patch.files}
        for file in (file for patch in series for file in patch.files):
            if file.path not in known and (self.root / file.path).exists():
                raise Failure(f"exporting would overwrite {file.path}, which no patch adds")
        patches.store(self.root, series, self.index)
        self._agree(agreed["version"], self._fingerprint())

    def _stored(self) -> list[Patch]:
        return patches.load(self.root, self.index)

    def _head(self) -> str:
        return self.git("rev-parse", "HEAD").strip()

    def _unfinished(self) -> bool:
        return bool(self.git("status", "--porcelain")) or any(self.path.glob(".git/rebase-*"))

    def _fingerprint(self) -> str:
        return hashlib.sha256(repr(self._stored()).encode()).hexdigest()

    def _agreed(self) -> dict[str, str]:
        return json.loads(self._record.read_text()) if self._record.exists() else {}

    def _agree(self, version: str, series: str) -> None:
        record = {"version": version, "series": series, "head": self._head()}
        self._record.write_text(json.dumps(record))

    def _import_base(self, version: str) -> None:
        tarball = self.tarball(version)
        with step(f"Unpacking {self.project} {version}"):
            self.path.mkdir(parents=True, exist_ok=True)
            self.git("init", "--quiet")
            self.git("rm", "-rqf", "--ignore-unmatch", ".")
            run("tar", "-xf", tarball, "--strip-components=1", "--no-same-owner", cwd=self.path)
            self.git("add", "--all", "--force")
            tree = self.git("write-tree").strip()
            base = self.git("commit-tree", tree, "-m", f"{self.project} {version}").strip()
            self.git("update-ref", BASE, base)
            self.git("update-ref", "HEAD", base)

    def _apply(self, series: list[Patch]) -> None:
        self.git("checkout", "--quiet", "-B", BRANCH, BASE)
        arriving = self._as_added(series)
        part = ""
        for patch in series:
            if patch.part != part:
                part = patch.part
                self.git("commit", "--quiet", "--allow-empty", "--message", PART + part)
            try:
                self.git("apply", "--index", "--allow-empty", stdin=patch.diff)
                for path in patch.removed:
                    self.git("rm", "--quiet", "--", path)
            except Failure as failure:
                raise Failure(f"patches/{patch.name} does not apply: {failure}") from failure
            for file in patch.files:
                target = self.path / patches.path_in_xen(file.path)
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_text(arriving[file.path])
                target.chmod(0o755 if file.executable else 0o644)
                self.git("add", "--force", target)
            self.git("commit", "--quiet", "--allow-empty", "--file=-", stdin=patch.message)

    def _as_added(self, series: list[Patch]) -> dict[str, str]:
        """The text of each of our files as its patch adds it, with the later patches undone."""
        ours = {patches.path_in_xen(file.path): file for patch in series for file in patch.files}
        with tempfile.TemporaryDirectory() as scratch:
            for path, file in ours.items():
                Path(scratch, path).parent.mkdir(parents=True, exist_ok=True)
                Path(scratch, path).write_text(file.text)
            for patch in reversed(series):
                changed = [path for path in ours if f"\n+++ b/{path}\n" in patch.diff]
                if not changed:
                    continue
                try:
                    run(
                        "git", "apply", "--reverse", *(f"--include={path}" for path in changed),
                        cwd=Path(scratch), env=PLAIN_GIT, stdin=patch.diff,
                    )  # fmt: skip
                except Failure as failure:
                    raise Failure(
                        f"an edit overlaps the lines that patches/{patch.name} changes. "
                        f"Make that edit in {self.path}, and export it: {failure}"
                    ) from failure
            return {file.path: Path(scratch, path).read_text() for path, file in ours.items()}

    def _as_patch(self, part: str, commit: str) -> Patch:
        message = self.git("log", "-1", "--format=%B", commit).strip()
        subject = message.partition("\n")[0]
        if "\n---\n" in f"{message}\n":
            raise Failure(f'the message of "{subject}" has a line `---`, where `git am` would cut')
        diff = ("diff", "--no-renames", "--binary", f"{commit}^", commit)
        files = tuple(
            File(
                patches.path_in_repository(path),
                self.git("show", f"HEAD:{path}"),
                self.git("ls-tree", "HEAD", path).startswith("100755"),
            )
            for path in self.git(*diff, "--name-only", "--diff-filter=A").split()
        )
        # Blob ids would change in every later patch whenever an early one is edited.
        edits = re.sub(
            r"^index \w+\.\.\w+.*\n", "", self.git(*diff, "--diff-filter=ad"), flags=re.M
        )
        removed = self.git(*diff, "--name-only", "--diff-filter=D").split()
        return Patch(part, message, files, tuple(removed), edits)


class LibvirtTree(Tree):
    project = "libvirt"
    index = "libvirt/series"

    def __init__(self, path: Path = BUILD / "libvirt-tree", root: Path = ROOT) -> None:
        super().__init__(path, root)

    def version(self) -> str:
        """Of the upstream tarball, which Debian's updates do not change."""
        return "11.3.0"

    def tarball(self, version: str) -> Path:
        return debian.libvirt_dsc().with_name(f"libvirt_{version}.orig.tar.xz")


def tree_for(part: str) -> Tree:
    return LibvirtTree() if part.strip().lower() == "libvirt" else Tree()


if __name__ == "__main__":
    with command_line():
        tree = tree_for(sys.argv[-1])
        if sys.argv[1:2] == ["export"]:
            tree.export()
            say(f"Exported {len(tree.commits())} patches")
        else:
            tree.update()
            say(f"{tree.path} has {len(tree.commits())} patches on top of the tag `base`")
