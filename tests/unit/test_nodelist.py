"""xl's parser of node lists, compiled as it ships."""

import ctypes

import pytest

from scripts.common import ROOT, run

INVALID, AUTO, ALL, NODES, AUTO_WITHIN = range(5)
EVERY = set(range(64))


@pytest.fixture(scope="module")
def parse(tmp_path_factory):
    library = tmp_path_factory.mktemp("nodelist") / "nodelist.so"
    source = ROOT / "tools/xl/numa/nodelist.c"
    run(
        "gcc",
        "-Wall",
        "-Wextra",
        "-Werror",
        "-shared",
        "-fPIC",
        f"-I{ROOT}/tools/xl",
        source,
        "-o",
        library,
    )
    function = ctypes.CDLL(str(library)).nodelist_parse

    def call(text, host=range(4)):
        nodes, why = ctypes.c_uint64(), ctypes.create_string_buffer(128)
        mask = ctypes.c_uint64(sum(1 << node for node in host))
        kind = function(text.encode(), mask, ctypes.byref(nodes), why, ctypes.c_size_t(128))
        found = {node for node in EVERY if nodes.value >> node & 1}
        if kind in (NODES, AUTO_WITHIN):
            return found if kind == NODES else (AUTO, found)
        return why.value.decode(errors="replace") if kind == INVALID else kind

    return call


@pytest.mark.parametrize(
    ("text", "nodes"),
    [
        ("2", {2}),
        ("02", {2}),
        ("0,2-3", {0, 2, 3}),
        (" 0 , 2 - 3 ,\r\n", {0, 2, 3}),
        ("0 2", {0, 2}),
        ("[0, 2]", {0, 2}),
        ("All, ^ 1", {0, 2, 3}),
        ("^1,all", {0, 2, 3}),
        ("0-3,^1-2", {0, 3}),
        ("node:1,Nodes:3", {1, 3}),
        ("0-3", {0, 1, 2, 3}),
        (" ALL ", ALL),
        ("AUTO", AUTO),
        ("[auto],", AUTO),
        ("auto,^1", (AUTO, EVERY - {1})),
        (" ^ 1 , Auto ", (AUTO, EVERY - {1})),
        ("auto, 0-2, ^1", (AUTO, {0, 2})),
        ("auto,all", (AUTO, EVERY)),
    ],
)
def test_good_lists(parse, text, nodes):
    assert parse(text) == nodes


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("0-4", "there is no node 4"),
        ("all,^9", "there is no node 9"),
        ("2-1", "the range 2-1 is reversed"),
        (" , ", "the set of nodes is empty"),
        ("1,^1", "the set of nodes is empty"),
        ("^1", 'start with "auto," or "all,"'),
        ("auto,^all", "the set of nodes is empty"),
        ("auto,^0-3", "the set of nodes is empty"),
        ("auto,^4", "there is no node 4"),
        ("64", "64 is too large"),
        ("0-4294967297", "4294967297 is too large"),
        ("9" * 500, "... is too large"),
        ("[1", "not closed"),
        *((junk, "is not a node") for junk in ("1x", "0x1", "1.5", "1-", "1-2-3", "+1", "1]")),
        *((junk, "is not a node") for junk in ("allx", "auto1", "^auto", "^", "^^1", "é", "%n%s")),
    ],
)
def test_bad_lists(parse, text, why):
    assert why in parse(text)


def test_hosts_with_gaps_and_with_64_nodes(parse):
    assert parse("all,^0", host=[0, 2, 5]) == {2, 5}
    assert parse("0-2", host=[0, 2, 5]) == "there is no node 1"
    assert parse("62-63", host=range(64)) == {62, 63}
