"""`make check-series`: each patch builds, each part alone, and the whole in other guises."""

import argparse
import shutil
from pathlib import Path

from scripts import build
from scripts.common import BUILD, Failure, command_line, run, say, step
from scripts.tree import Tree

FLAVOUR = "check"
FOLDER = BUILD / FLAVOUR
SOURCE = build.source(FLAVOUR)
# Leaves out what the series does not touch: a change to sched.h rebuilds everything else.
PV_ONLY = ("PV", "TRACEBUFFER", "NODE_AFFINITY", "DEBUG", "SCHED_CREDIT")
LEAN = ("HVM", "MEM_SHARING", *PV_ONLY)
# The series' code for HVM guests. Only a change here needs them, which doubles the time.
HVM_CODE = "xen/arch/x86/mm/"
BASE_OPTIONS = ("EXPERT", "UNSUPPORTED", "SCHED_CREDIT2")


def hypervisor(name: str, start: str, *options: str, **env: str) -> Path:
    """Build in a folder of its own, from a make target for the config and some changes to that."""
    out = FOLDER / name
    out.mkdir(exist_ok=True)
    wanted = [f"CONFIG_{o}" if "=" in o else f"CONFIG_{o}=y" for o in options]
    if not (out / ".config").exists():
        build.run_make(FLAVOUR, "xen", f"O={out}", start, XEN_CONFIG_EXPERT="y", **env)
        with (out / ".config").open("a") as config:
            config.write("".join(f"{line}\n" for line in wanted))
    build.run_make(FLAVOUR, "xen", f"O={out}", "olddefconfig", **env)
    # xen.efi would be the same objects linked again.
    build.run_make(FLAVOUR, "xen", f"O={out}", "XEN_BUILD_PE=n", **env)
    return out


def small_hypervisor(changed: list[str]) -> None:
    if any(path.startswith(HVM_CODE) for path in changed):
        hypervisor("lean", "allnoconfig", *BASE_OPTIONS, *LEAN)
    else:
        hypervisor("pv", "allnoconfig", *BASE_OPTIONS, *PV_ONLY)


def quick_tools() -> None:
    """Without optimisation or static libraries, as most patches to libxl rebuild all of it."""
    flags = ("debug=y", "EXTRA_CFLAGS_XEN_TOOLS=-O0 -g0")
    build.make_tools(FLAVOUR, *flags, for_libraries=("TARGETS=lib$(LIB_FILE_NAME).so",))


def require(out: Path, option: str, on: bool) -> None:
    if (f"CONFIG_{option}=y" in (out / ".config").read_text().split()) != on:
        raise Failure(f"CONFIG_{option} is not {'on' if on else 'off'} in {out}")


def each_patch(tree: Tree, part: str, first: int) -> None:
    commits, wanted = tree.commits(), tree.commits(part)
    for number, commit in list(enumerate(commits, 1))[first - 1 :]:
        if commit not in wanted:
            continue
        subject = tree.git("log", "-1", "--format=%s", commit).strip()
        changed = tree.git("diff", "--name-only", f"{commit}^", commit).split()
        with step(f"{number}/{len(commits)} {subject}"):
            tree.check_out(commit, FOLDER)
            if any(path.startswith("xen/") for path in changed):
                small_hypervisor(changed)
            if any(path.startswith(("tools/", "xen/include/public/")) for path in changed):
                quick_tools()
            for path in changed:
                if path.startswith("docs/man/"):
                    run("pod2man", SOURCE / path)


def each_part(tree: Tree, part: str) -> None:
    for name in [part] if part else tree.parts():
        with step(f"The part {name}, with only what it needs"):
            tree.check_out(tree.alone(name), FOLDER)
            first, *_, last = tree.commits(name)
            small_hypervisor(tree.git("diff", "--name-only", f"{first}^", last).split())
            quick_tools()


def configurations(tree: Tree, part: str) -> None:
    tree.check_out(tree.commits(part)[-1], FOLDER)
    with step("With CONFIG_NODE_AFFINITY off"):
        out = hypervisor("off", "allnoconfig", *BASE_OPTIONS, *LEAN, "NODE_AFFINITY=n")
        require(out, "NODE_AFFINITY", False)
    with step("With XSM, and the Flask policy"):
        flask = ("XSM", "XSM_FLASK", "XSM_FLASK_POLICY")
        out = hypervisor("xsm", "allnoconfig", *BASE_OPTIONS, *LEAN, *flask)
        require(out, "NODE_AFFINITY", True)
        require(out, "XSM_FLASK_POLICY", True)
    with step("As the PV shim"):
        require(hypervisor("shim", "pvshim_defconfig"), "PV_SHIM_EXCLUSIVE", True)
    with step("For Arm64"):
        cross = {"XEN_TARGET_ARCH": "arm64", "CROSS_COMPILE": "aarch64-linux-gnu-"}
        require(hypervisor("arm64", "defconfig", **cross), "ARM_64", True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="make check-series", description=__doc__)
    parser.add_argument("first", type=int, help="the number of the first patch to build")
    parser.add_argument("part", type=lambda text: text.strip().lower(), nargs="?", default="")
    args = parser.parse_args()
    with command_line():
        tree = Tree()
        tree.update()
        shutil.rmtree(FOLDER, ignore_errors=True)
        SOURCE.mkdir(parents=True)
        each_patch(tree, args.part, args.first)
        each_part(tree, args.part)
        configurations(tree, args.part)
        say("Everything builds")
