"""`xl numa-balance` as a service: its config file, its limits, its log, and stopping it."""

import json
import shlex

import pytest

from tests.lab import xl

CONFIG = "/etc/xen/numa-balance.conf"


@pytest.fixture
def host(lab):
    return lab()


def configure(host, text):
    host.run(f"printf %s {shlex.quote(text)} >{CONFIG}")


def stray(host, guest, memory):
    """A guest whose memory the balancer will want to gather on node 0."""
    xl.create(host, guest, "burst=1 sleep=200", node_affinity=1, vcpus=1, memory=memory)
    host.run(f"xl node-affinity g{guest} 0")


def test_a_bad_config_is_refused_with_its_line(host):
    for line, why in (
        ("interval = 0", "interval must be a whole number from 1 to 3600"),
        ('mib_per_hour = "lots"', 'not "lots"'),
        ("least_gain_percent = [50]", "least_gain_percent must be a whole number from 25"),
        ("least_gain_percent = 0.5", "parsing error"),
        ("intervall = 5", "there is no key `intervall'"),
        ('pools = "Pool-0, nope"', 'there is no cpupool named "nope"'),
        ('pools = ""', "names no cpupool"),
        ('log = "xml"', 'log must be "text" or "json"'),
    ):
        configure(host, f"# comment\nrate = 9\n{line}\n\n# the end")

        result = host.attempt("xl numa-balance --check")

        assert (result.status, f"{CONFIG}:3:" in result.err, why in result.err) == (255, True, True)

    assert "/absent" in host.attempt("xl numa-balance -f /absent").err


def test_a_config_with_windows_line_ends_reads_the_same(host):
    host.run(rf"""printf 'interval = 1\r\n\r\nlog = "json" # why\r\n' >{CONFIG}""")

    start = json.loads(host.run("xl numa-balance -n").splitlines()[0])

    assert start["message"].endswith(" 3 s")


def test_it_logs_json_from_its_start_until_it_is_stopped_in_mid_move(host):
    stray(host, 1, 64)
    configure(host, 'interval=9; interval=" 1 "\nrate=4\nlog=" JSON "\npools=["Pool-0"] # only')
    host.run("(xl numa-balance --watch & echo $! >/tmp/pid; wait $!; echo $? >/tmp/rc) >/tmp/log &")
    xl.wait_for("the move", lambda: xl.listed(host, "g1")["memkb"][0] > 2048, timeout=30)

    host.run("rm -f /tmp/rc; kill $(cat /tmp/pid)")
    xl.wait_for("the stop", lambda: host.attempt("cat /tmp/rc").out == "0\n", timeout=5)

    start, *_, ended, stop = log = list(map(json.loads, host.run("cat /tmp/log").splitlines()))
    assert (start["event"], start["interval"], start["pools"]) == ("start", 1, ["Pool-0"])
    assert [entry["name"] for entry in log if entry["event"] == "gather"] == ["g1"]
    assert (ended["reason"], ended["failed"], stop["event"]) == ("stopped", False, "stop")
    assert 2048 < ended["moved_memkb"] < 48 << 10

    host.run("xl numa-balance -r 1000")
    assert xl.share_on(host, "g1", 0) > 0.99
    totals = xl.numa_list(host)["balancer"]
    assert (totals["failures"], round(totals["moved_memkb"] / 1024)) == (0, 64)


@pytest.mark.slow
@pytest.mark.parametrize("limit", ["moves_per_hour = 1", "mib_per_hour = 40"])
def test_the_hourly_limits_hold_from_one_run_to_the_next(host, limit):
    stray(host, 1, 32)
    stray(host, 2, 32)
    configure(host, f"interval = 1\n{limit}")

    assert host.run("xl numa-balance").count("Gathering") == 1
    assert "would exceed the limit" in host.run("xl numa-balance")
    assert xl.numa_list(host)["balancer"]["moves"] == 1


@pytest.mark.slow
def test_a_guest_too_large_for_the_limit_does_not_hold_up_a_small_one(host):
    xl.create(host, 1, node_affinity=1, memory=64)
    host.run("xl node-affinity g1 0")
    stray(host, 2, 16)
    configure(host, "interval = 1\nmib_per_hour = 40")

    host.run("xl numa-balance")

    assert (xl.share_on(host, "g1", 0), round(xl.share_on(host, "g2", 0))) == (0, 1)


@pytest.mark.slow
def test_it_keeps_to_its_pools_and_to_the_least_gain(lab):
    host = lab(reuse=False)
    host.run("""xl cpupool-create 'name="other"'""")
    xl.create_automatic(host, [1, 2, 3], 0)
    host.run("for g in 1 2 3; do xl unpause g$g; done")

    for setting, moves in (('pools="other"', 0), ("least_gain_percent=300", 0), ("", 1)):
        configure(host, f"interval = 1\n{setting}")

        assert host.run("xl numa-balance -n").count("Would move") == moves
