"""What worked with the last release works now. Run these with `make check-release`."""

import json

import pytest

from tests.lab import xl

pytestmark = pytest.mark.release


@pytest.mark.parametrize(
    "settings",
    [{"tools": "release"}, {"extras": ("release-xl",)}, {"xen": "release"}],
    ids=["its-tools-on-our-xen", "its-xl-on-our-libraries", "our-tools-on-its-xen"],
)
def test_guests_are_placed_listed_moved_and_balanced(lab, settings):
    host = lab(reuse=False, **settings)
    if "extras" in settings:
        host.run("cp /release/xl /usr/sbin/xl")

    assert "node" in xl.place(host).lower()
    xl.create(host, 1)
    xl.create(host, 2, node_affinity=1, node_memory="strict")
    (node,) = xl.pages_by_node(host, "g1")
    assert xl.affinities(host, "g1") == {f"all / all / {node}"}
    assert xl.settled(host).local > 0.95
    assert xl.listed(host, "g2")["by_hand"]
    assert "HOME(%)" in host.run("xentop -b -i 1")

    host.run("xl numa-move g2 0")
    assert xl.settled(host).of(2).ran_on(0) > 0.9
    assert xl.share_on(host, "g2", 0) > 0.99

    host.run("xl destroy g1")
    xl.create_automatic(host, [3, 4], 0)
    host.run("xl unpause g3; xl unpause g4")
    assert "from node 0 to node 1" in host.run("xl numa-balance -i 1")
    assert xl.settled(host, 1).local > 0.95


@pytest.mark.parametrize("strict", [False, True])
def test_a_guest_that_it_saved_restores_with_its_settings(lab, strict):
    host = lab("crossed", extras=("release-xl",))
    config = xl.load_config(1, node_affinity=1, memory=8, node_memory="strict" if strict else None)
    host.run(
        "export PATH=/release:$PATH LD_LIBRARY_PATH=/release;"
        f"{xl.create_command(config)} && xl node-affinity g1 2 &&"
        "lab-save $(xl domid g1) /tmp/guest.img"
    )
    assert xl.domains(host) == []

    host.run("xl restore -ep /tmp/guest.img")

    listed = xl.listed(host, "g1")
    (domain,) = json.loads(host.run("xl list -l g1"))
    assert (listed["nodes"], listed["placement"]) == ([2], "hand")
    assert list(xl.pages_by_node(host, "g1")) == [2]
    assert (domain["config"]["c_info"].get("xsdata") == {"node-memory": "strict"}) == strict
