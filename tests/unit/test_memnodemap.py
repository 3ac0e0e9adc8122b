"""Xen's map from addresses to nodes: populate_memnodemap(), compiled from Xen's own file."""

import re

import pytest

from scripts.common import run
from scripts.tree import BASE, Tree

# Node 0 has 0-2 GiB. Node 1 has 8-10 and 12-17 GiB. So a slot of the map is 8 GiB, and the last
# range starts in the middle of one slot and ends near the start of the next.
PROGRAM = """
#include <stdio.h>
#include <string.h>
#define __init
#define NUMA_NO_NODE 0xff
#define paddr_to_pdx(address) ((address) >> 12)
#define GIB (1UL << 30)
typedef unsigned char nodeid_t;
struct node { unsigned long start, end; };
static nodeid_t memnodemap[4];
static unsigned long memnodemapsize = 4;
%s
int main(void)
{
    struct node ranges[] = { { 0, 2 * GIB }, { 8 * GIB, 10 * GIB }, { 12 * GIB, 17 * GIB } };
    int rc = populate_memnodemap(ranges, 3, 21, (nodeid_t[]){ 0, 1, 1 });

    printf("%%d: %%d %%d %%d %%d", rc, memnodemap[0], memnodemap[1], memnodemap[2], memnodemap[3]);
}
"""


@pytest.mark.parametrize(("commit", "nodes"), [(BASE, "0 1 255 255"), ("HEAD", "0 1 1 255")])
def test_stock_leaves_out_the_tail_of_a_nodes_later_range(tmp_path, commit, nodes):
    source = Tree().git("show", f"{commit}:xen/arch/x86/numa.c")
    function = re.search(r"^static int __init populate_memnodemap.*?^}", source, re.M | re.S)[0]

    run("gcc", "-xc", "-", "-o", tmp_path / "map", stdin=PROGRAM % function)

    assert run(tmp_path / "map") == f"1: {nodes}"
