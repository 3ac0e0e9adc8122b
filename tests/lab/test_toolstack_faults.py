"""xl and libxl beside a stuck lock, a run directory that cannot be written, damage and a kill."""

import json

import pytest

from tests.lab import xl

PLACEMENT_LOCK = "/var/run/xen/numa-placement.lock"
# Until this is renamed, a new stored config is not in effect.
NEW_CONFIG = "$(ls /var/lib/xen/userdata-d.$(xl domid g1).*-json | sed s/-d[.]/-n./)"


@pytest.fixture
def host(lab):
    return lab()


def stop_with_lock(host, which=""):
    return host.run(f"(labctl stop-with-lock {which} 2>/dev/null &) | head -n 1").strip()


def create(host, **settings):
    """Gives up, so that a creation that hangs does not look like a host that has."""
    command = xl.create_command(xl.load_config(1, **settings), "-p")
    return host.attempt(command.replace("xl create", "timeout 40 xl create"))


def in_xen_and_stored(host):
    (domain,) = json.loads(host.run("xl list -l g1"))
    listed = xl.listed(host, "g1")
    return listed["nodes"], domain["config"]["b_info"].get("nodemap"), listed["by_hand"]


def test_a_stopped_holder_of_the_placement_lock_is_passed(host):
    holder = stop_with_lock(host)

    result = create(host)
    host.run(f"kill -9 {holder}")

    assert result.status == 0
    assert len(xl.counted_pages(host, "g1")) == 1


def test_a_stopped_holder_of_the_autoballoon_lock_is_named_and_passed(host):
    host.run("cp /etc/xen/xl.conf /tmp; echo 'autoballoon=\"on\"' >>/etc/xen/xl.conf")
    holder = stop_with_lock(host, "1")

    result = create(host)
    host.run(f"kill -9 {holder}; mv /tmp/xl.conf /etc/xen")

    assert (result.status, f"process {holder} holds it, and is stopped" in result.err) == (0, True)


def test_a_fifo_with_the_name_of_the_lock_blocks_nothing(host):
    host.run(f"rm -f {PLACEMENT_LOCK}; mkfifo {PLACEMENT_LOCK}")

    result = create(host)
    host.run(f"rm {PLACEMENT_LOCK}")

    assert (result.status, "Going on without" in result.err) == (0, False)


@pytest.mark.parametrize(("option", "cause"), [("ro", "Read-only"), ("nr_inodes=1", "No space")])
def test_guests_are_placed_and_moved_without_a_usable_run_directory(host, option, cause):
    host.run(f"mount -t tmpfs -o {option} none /var/run/xen")

    created = create(host, node_affinity="auto,0", node_memory="strict")
    moved = host.attempt("xl numa-move g1 1")
    host.run("umount /var/run/xen")

    assert (created.status, moved.status, xl.domains(host)) == (0, 0, ["g1"])
    assert f"{PLACEMENT_LOCK}: {cause}" in created.err
    assert xl.share_on(host, "g1", 1) > 0.99


def test_a_truncated_config_hides_only_its_own_guest(host):
    for guest in (1, 2):
        xl.create(host, guest, flags="-p")
    domid = host.run("xl domid g1").strip()
    host.run(f"truncate -s 100 /var/lib/xen/userdata-d.{domid}.*-json")

    table, listed = (host.attempt(f"xl numa-list {flag}") for flag in ("", "-j"))

    assert (table.status, f"Cannot list domain {domid} (g1)" in table.err) == (1, True)
    assert "g2" in table.out
    assert [domain["name"] for domain in json.loads(listed.out)["domains"]] == ["Domain-0", "g2"]
    assert "(g1) because its configuration cannot be read" in host.run("xl numa-balance -n -i 1")


def test_a_kill_while_a_choice_is_stored_changes_nothing(host):
    xl.create(host, 1, flags="-p", node_affinity=0)

    # A full FIFO in the new config's place stops xl there.
    host.run(
        f"fifo={NEW_CONFIG}; mkfifo $fifo; exec 3<>$fifo; head -c 65536 /dev/zero >&3;"
        "xl node-affinity g1 1 & sleep 5; kill -9 $!; wait; rm $fifo"
    )

    assert in_xen_and_stored(host) == ([0], [0], True)


def test_the_config_of_a_guest_placed_by_hand_follows_xen(host):
    """So a kill between storing a choice and making the hypercall leaves them in step."""
    xl.create(host, 1, flags="-p", node_affinity=0)

    host.run("labctl raw-set $(xl domid g1) 2 8 0")

    assert in_xen_and_stored(host) == ([1], [1], True)


def test_a_choice_that_cannot_be_stored_is_undone(host):
    xl.create(host, 1, flags="-p", node_affinity=0)

    result = host.attempt(f"mkdir {NEW_CONFIG}; xl node-affinity g1 1")
    host.run(f"rmdir {NEW_CONFIG}")

    assert (result.status, "Cannot set the node affinity" in result.err) == (1, True)
    assert in_xen_and_stored(host) == ([0], [0], True)
