"""node_affinity=, `xl node-affinity` and `xl vcpu-list`."""

import re

import pytest

from scripts import build
from scripts.common import run
from tests.lab import xl

BAD = [
    ("4", "there is no node 4"),
    ("3-1", "the range 3-1 is reversed"),
    ("", "the set of nodes is empty"),
    ("all,^0-3", "the set of nodes is empty"),
    ("99999999999999999999", "too large"),
    ("banana", '"banana" is not a node'),
    ("-1", '"-1" is not a node'),
]


def test_automatic_placement_sets_the_node_affinity_alone(lab):
    host = lab("crossed")
    for guest in (1, 2, 3):
        xl.create(host, guest, vcpus=1)
    work = xl.settled(host)

    homes = set()
    for guest in (1, 2, 3):
        (node,) = xl.pages_by_node(host, f"g{guest}")
        homes.add(node)
        assert xl.affinities(host, f"g{guest}") == {f"all / all / {node}"}
        assert work.of(guest).pages_on(node) == 1
    assert len(homes) == 3
    assert host.run("xl node-affinity g1").split()[-2] == "yes"


def test_all_means_no_placement_and_no_preference(lab):
    host = lab("crossed")
    xl.create(host, 1, node_affinity="ALL")

    assert len(xl.pages_by_node(host, "g1")) > 1
    assert xl.affinities(host, "g1") == {"all / all / all"}
    assert host.run("xl node-affinity g1").split()[-2:] == ["no", "all"]


@pytest.mark.parametrize(
    ("value", "nodes"),
    [(2, "2"), ([0, 2], "0,2"), (["ALL", "^1"], "0,2-3"), (" 0, 2 - 3 ", "0,2-3")],
)
def test_config_is_read_as_people_write_it(lab, value, nodes):
    host = lab("crossed")
    xl.create(host, 1, flags="-p", node_affinity=value)

    assert xl.affinities(host, "g1") == {f"all / all / {nodes}"}


def test_auto_is_the_default(lab):
    host = lab("crossed")
    xl.create(host, 1, flags="-p", node_affinity=" Auto")

    assert re.fullmatch(r"all / all / \d", *xl.affinities(host, "g1"))


def test_bad_config_names_the_cause_and_leaves_no_domain(lab):
    host = lab("crossed")
    for value, cause in [*BAD, ([], "empty"), ([0, [1]], "is not a node")]:
        result = host.attempt(xl.create_command(xl.load_config(1, node_affinity=value)))

        assert result.status != 0
        assert cause in result.err
        assert "This host's nodes: 0-3" in result.err
    assert xl.domains(host) == []


def test_bad_nodes_name_the_cause_and_change_nothing(lab):
    host = lab("crossed")
    xl.create(host, 1, flags="-p", node_affinity=1)
    for value, cause in BAD:
        result = host.attempt(f"xl node-affinity g1 '{value}'")

        assert result.status != 0
        assert cause in result.err
        assert "This host's nodes: 0-3" in result.err
    assert xl.affinities(host, "g1") == {"all / all / 1"}


def test_node_affinity_shows_sets_and_resets(lab):
    host = lab("crossed")
    xl.create(host, 1, node_affinity=1)

    assert "memory stays where it is" in host.run("xl node-affinity g1 0, 2")
    assert host.run("xl node-affinity g1").split()[-2:] == ["yes", "0,2"]
    assert host.run("xl -N node-affinity g1 3") == "nodemap: 3\n"
    assert xl.affinities(host, "g1") == {"all / all / 0,2"}

    host.run("xl node-affinity g1 all")
    assert host.run("xl node-affinity g1").split()[-2:] == ["no", "all"]
    assert host.attempt("xl node-affinity nobody 1").status != 0


@pytest.mark.parametrize(
    ("shape", "settings", "why"),
    [
        ("crossed", {"node_affinity": 1, "cpus": "4-5"}, "pinned to other nodes"),
        ("crossed", {"node_affinity": 1, "cpus_soft": "4-5"}, "its own soft affinity"),
        ("hbm", {"node_affinity": 2}, "those nodes have no CPUs"),
    ],
)
def test_unreachable_nodes_are_accepted_with_a_warning(lab, shape, settings, why):
    host = lab(shape)
    node = settings["node_affinity"]

    created = host.attempt(xl.create_command(xl.load_config(1, **settings)))
    changed = host.attempt(f"xl node-affinity g1 {node}")

    assert (created.status, changed.status) == (0, 0)
    assert why in created.err
    assert why in changed.err
    assert list(xl.pages_by_node(host, "g1")) == [node]


def test_help_and_manuals_know_the_new_words(lab):
    assert "auto,^1" in lab("crossed").run("xl help node-affinity")
    for page, word in (("xl.1", "node-affinity *domain-id*"), ("xl.cfg.5", "node_affinity=")):
        assert word in run("pod2text", build.source("patched") / f"docs/man/{page}.pod.in")


def test_placement_keeps_within_the_hard_affinity(lab):
    host = lab()
    for node in (0, 1):
        xl.create(host, 1, flags="-p", cpus=f"node:{node}", memory=128)
        assert list(xl.pages_by_node(host, "g1")) == [node]
        host.run("xl destroy g1")


def test_libxl_stays_inside_a_short_node_map(lab):
    host = lab()
    xl.create(host, 1, flags="-p")

    assert host.run("labctl short-map $(xl domid g1) 1") == "stored 02 00 read 02 55\n"


def test_libxl_fails_creation_on_nodes_that_xen_refuses(lab):
    host = lab()

    assert host.attempt("labctl create-on 7").status == 1
    assert xl.domains(host) == []
    host.run("labctl create-on 1")
    assert list(xl.pages_by_node(host, "by-libxl")) == [1]
