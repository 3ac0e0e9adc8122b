"""The series as mail, for `git am` and `git send-email`."""

import re
import shutil
import sys
from pathlib import Path

from scripts.common import BUILD, command_line, run, say
from scripts.tree import Tree, tree_for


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


def cover_letter(tree: Tree, part: str) -> tuple[str, str]:
    """A subject and a body. The letter of the whole series goes on with those of its parts."""
    text = (tree.root / "patches" / part / "cover-letter.txt").read_text()
    subject, _, body = text.rstrip().partition("\n\n")
    last = 0
    for name, commits in ({} if part else tree.parts()).items():
        first, last = last + 1, last + len(commits)
        title, letter = cover_letter(tree, name)
        body += f"\n\n== Patches {first}-{last}: {title} ==\n\n{letter}"
    return subject, body


def write_series(tree: Tree, folder: Path, identity: dict[str, str], part: str = "") -> None:
    """Write one part or all, from the sender and signed off by them alone."""
    commits = tree.commits(part)
    tip = start = f"{commits[0]}^"
    for commit in commits:
        message = tree.git("log", "-1", "--format=%B", commit).strip() + "\n"
        tip = tree.git(
            "commit-tree", f"{commit}^{{tree}}", "-p", tip, stdin=message, **identity
        ).strip()
    subject, body = cover_letter(tree, part)
    shutil.rmtree(folder, ignore_errors=True)
    options = ["--cover-letter", "--no-signature", *(["--signoff"] if identity else [])]
    tree.git("format-patch", *options, "-o", folder, f"{start}..{tip}", **identity)

    cover = folder / "0000-cover-letter.patch"
    blanks = {"SUBJECT": subject, "BLURB": body}
    cover.write_text(re.sub(r"\*\*\* (\w+) HERE \*\*\*", lambda m: blanks[m[1]], cover.read_text()))


if __name__ == "__main__":
    with command_line():
        part = "".join(sys.argv[1:]).strip().lower()
        tree = tree_for(part)
        tree.update()
        identity = sender(tree.root)
        write_series(tree, BUILD / "series", identity, part)
        say(f"Wrote {len(tree.commits(part))} patches and a cover letter to {BUILD / 'series'}")
        if not identity:
            say("They are not signed off: set user.name and user.email in git before you send them")
