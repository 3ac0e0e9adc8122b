"""A node affinity, and Xen's page counts, over the life of a real Linux guest."""

import base64
import re

import pytest

from tests.lab import xl

NAME = "linux-pvh"
STOCK_XL = "LD_LIBRARY_PATH=/stock /stock/xl"


@pytest.fixture
def host(lab):
    return lab("crossed", extras=("linux", "stock-xl"))


def nodes(host, name=NAME):
    """Its node affinity, once Xen's counts have been checked against a walk of its pages."""
    host.run(f"xl pause {name}")
    (domain,) = xl.numa_list(host, name)["domains"]
    counted = xl.counted_pages(host, name)
    assert counted == xl.pages_by_node(host, name)
    host.run(f"xl unpause {name}")
    return domain["nodes"], sorted(counted)


@pytest.mark.guard
@pytest.mark.slow
def test_a_chosen_node_affinity_lasts(host):
    host.run(f"xl create {NAME}.cfg node_affinity=1 'node_memory=\"strict\"'")
    xl.wait_for_linux(host, NAME)
    host.run(f"xl node-affinity {NAME} 2")
    assert nodes(host) == ([2], [1])

    host.run(f"xl reboot {NAME}")
    xl.wait_for_linux(host, NAME, boots=2)
    assert nodes(host) == ([2], [2])

    host.run(f"xl node-affinity {NAME} 1; xl migrate -s '' {NAME} 'xl migrate-receive'")
    assert nodes(host) == ([1], [1])

    host.run(f"xl node-affinity {NAME} 0; xl save {NAME} /tmp/guest.img")
    host.run(f"{STOCK_XL} restore /tmp/guest.img")
    assert nodes(host) == ([0], [0])

    host.run(f"{STOCK_XL} save {NAME} /tmp/guest.img; xl restore /tmp/guest.img")
    assert nodes(host) == ([0], [0])
    assert '"node-memory": "strict"' in host.run(f"xl list -l {NAME}")

    # As if it had been saved on a host with more nodes.
    host.run(f"xl save {NAME} /tmp/guest.img")
    header = base64.b64decode(host.run("head -c 2048 /tmp/guest.img | base64"))
    offset = re.search(rb'"nodemap": \[\s*(0)', header).start(1)
    host.run(f"printf 7 | dd of=/tmp/guest.img bs=1 seek={offset} conv=notrunc")
    restored = host.attempt("xl restore /tmp/guest.img")
    assert restored.status == 0
    assert "This host has no node 7" in restored.err
    affinity, memory = nodes(host)
    assert affinity == memory
    assert len(memory) == 1


@pytest.mark.slow
def test_a_pv_guest_balloons_is_placed_afresh_and_moves_by_migration(host):
    name = "linux-pv"
    host.run(f"xl create {name}.cfg")
    xl.wait_for_linux(host, name)
    (first,), _ = nodes(host, name)

    host.run(f"xl mem-set {name} 176")
    xl.wait_for("the balloon", lambda: " 176 " in host.run(f"xl list {name}"), timeout=30)
    assert nodes(host, name) == ([first], [first])

    xl.create(host, 1, flags="-p", node_affinity=first, vcpus=8)
    host.run(f"xl save {name} /tmp/guest.img; xl restore /tmp/guest.img")

    affinity, memory = nodes(host, name)
    assert affinity == memory != [first]

    refused = host.attempt(f"xl numa-move {name} {first}")
    assert (refused.status, "add -m" in refused.err) == (1, True)
    paused = host.attempt(f"xl pause {name}; xl numa-move -m {name} {first}; xl unpause {name}")
    assert "it is paused" in paused.err
    cron = "PATH=/usr/bin:/bin"  # which lacks xl
    assert "is now domain" in host.run(f"{cron} /usr/sbin/xl numa-move -m {name} {first}")
    assert nodes(host, name) == ([first], [first])
