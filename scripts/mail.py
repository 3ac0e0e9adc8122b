"""The series as mail, for `git am` and `git send-email`."""

import re
import shutil
from pathlib import Path

from scripts.common import BUILD, command_line, run, say
from scripts.tree import BASE, Tree


def sender(root: Path) -> dict[str, str]:
    """The user's git identity, as environment variables; empty if they have none."""
    name, email = (
        run("git", "config", "--default=", f"user.{key}", cwd=root).strip()
        for key in ("name", "email")
    )
    if not (name and email):
        return {}
    return {
        f"GIT_{role}_{field}": value
        for role in ("AUTHOR", "COMMITTER")
        for field, value in (("NAME", name), ("EMAIL", email))
    }


def write_series(tree: Tree, folder: Path, identity: dict[str, str]) -> None:
    """Write the tree's commits, from the sender and signed off by them alone."""
    tip = BASE
    for commit in tree.commits():
        message = tree.git("log", "-1", "--format=%B", commit).strip() + "\n"
        tip = tree.git(
            "commit-tree", f"{commit}^{{tree}}", "-p", tip, stdin=message, **identity
        ).strip()
    shutil.rmtree(folder, ignore_errors=True)
    options = ["--cover-letter", "--no-signature", *(["--signoff"] if identity else [])]
    tree.git("format-patch", *options, "-o", folder, f"{BASE}..{tip}", **identity)

    subject, _, body = (tree.root / "patches/cover-letter.txt").read_text().partition("\n\n")
    cover = folder / "0000-cover-letter.patch"
    parts = {"SUBJECT": subject, "BLURB": body.rstrip()}
    cover.write_text(re.sub(r"\*\*\* (\w+) HERE \*\*\*", lambda m: parts[m[1]], cover.read_text()))


if __name__ == "__main__":
    with command_line():
        tree = Tree()
        tree.update()
        identity = sender(tree.root)
        write_series(tree, BUILD / "series", identity)
        say(f"Wrote {len(tree.commits())} patches and a cover letter to {BUILD / 'series'}")
        if not identity:
            say("They are not signed off: set user.name and user.email in git before you send them")
