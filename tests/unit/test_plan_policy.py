"""The scheduler's policy needs nothing of Xen."""

from scripts.common import ROOT, run


def test_it_compiles_and_links_alone(tmp_path):
    files = [ROOT / f"xen/common/sched/plan-{name}.c" for name in ("shares", "nodes", "queues")]
    library = tmp_path / "policy.so"

    run("gcc", "-Wall", "-Werror", "-shared", "-nostdlib", "-Wl,-z,defs", *files, "-o", library)

    assert " T plan_nodes" in run("nm", library)
