"""The names that the last release's docs show are still there. Run by `make check-release`."""

import re
from functools import cache

import pytest

from scripts import build
from scripts.common import ROOT, run
from tests.lab import images, xl

pytestmark = pytest.mark.release

RELEASE = "c173eb5"
GUIDES = ("README.md", "docs/*.md", "docs/xen")


@cache
def text(*paths):
    return run("git", "grep", "-hI", "", RELEASE, "--", *paths, cwd=ROOT)


def man_pages():
    """What the release's patches add to them."""
    hunks = re.findall(
        r"^\+\+\+ b/docs/(?:man|misc)/.*\n((?:[-+ @].*\n|\n)*)", text("patches"), re.M
    )
    return "\n".join(re.findall(r"^\+(.*)", "".join(hunks), re.M))


def shown(pattern):
    found = set(re.findall(pattern, text(*GUIDES) + man_pages(), re.M))
    assert found
    return found


def missing(names, where):
    return sorted(name for name in names if not re.search(rf"(?<![\w-]){name}(?![\w-])", where))


def test_make_targets():
    targets = shown(r"\bmake ([a-z-]+)") & set(re.findall(r"^([a-z-]+):", text("Makefile"), re.M))

    assert missing(targets, run("make", "help", cwd=ROOT)) == []


def test_xl_commands_and_flags(lab):
    host = lab()
    sections = re.split(r"^=item B<((?:numa|node)-\w+)>", man_pages(), flags=re.M)[1:]
    assert len(sections) >= 14

    for command, section in zip(sections[::2], sections[1::2], strict=True):
        items = "".join(re.findall(r"\A.*|^=item B<-.*", section, re.M))
        flags = re.findall(r"[BI]<(-[\w-]+)>", items)
        assert missing([command, *flags], host.run(f"xl help {command}")) == []


def test_metrics(lab):
    host = lab()
    xl.create(host, 1)

    assert missing(shown(r"\bxen_numa_\w*[a-z]\b"), host.run("xl numa-list --prometheus")) == []


def test_config_keys_json_keys_and_their_values():
    """Each word in the docs' markup that the release's tools had as a string."""
    strings = set(re.findall(r'"([a-z_]+)"', text("tools", "patches")))
    words = shown(r"(?:`|[BC]<|^    )([a-z]+(?:_[a-z]+)*)\b") & strings
    usr = build.tools("patched") / "usr"
    ours = (usr / "sbin/xl").read_bytes() + (usr / "lib/libxenlight.so").read_bytes()

    assert {"node_affinity", "least_gain_percent", "can_move"} <= words
    assert [word for word in words if word.encode() + b"\0" not in ours] == []


def test_boot_options():
    ours = images.xen("patched").read_bytes()

    assert [o for o in shown(r"sched-numa[a-z-]*") if o.encode() + b"\0" not in ours] == []


def test_functions():
    lib = build.tools("patched") / "usr/lib"
    exported = run("nm", "-D", "--defined-only", lib / "libxenlight.so", lib / "libxenctrl.so")

    assert missing(shown(r"\b((?:libxl|xc)_[a-z]\w+)\(\)"), exported) == []
