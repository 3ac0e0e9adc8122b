"""`xl numa-balance` as a service: its config file, its limits, its log, and stopping it."""

import json
import shlex

import pytest

from tests.lab import jobs, xl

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
        ("least_gain_percent = [50, 60]", "least_gain_percent must be a whole number from 25"),
        ("least_gain_percent = 0.5", 'not "0.5"'),
        ("rate = 0", 'For no limit, write "unlimited". To only watch, write dry_run = 1'),
        ("interval = 10G", 'not "10G"'),
        ("interval: 10", "write interval = VALUE"),
        ('pools = ["Pool-0"', "lacks a closing ]"),
        ("intervall = 5", "there is no key `intervall'"),
        ('pools = "Pool-0, nope"', 'there is no cpupool named "nope"'),
        ('pools = ""', "names no cpupool"),
        ('log = "xml"', 'log must be "text" or "json"'),
    ):
        configure(host, f"# comment\nrate = 9\n{line}\n\n# the end")

        result = host.attempt("xl numa-balance --check")

        assert (result.status, f"{CONFIG}:3:" in result.err, why in result.err) == (255, True, True)

    assert "/absent" in host.attempt("xl numa-balance -f /absent").err


def start_of(host):
    """The settings that the service logs as it starts."""
    balancer = jobs.Job(host, "xl numa-balance --watch")
    xl.wait_for("the start", balancer.output, timeout=10)
    balancer.signal("TERM")
    start = json.loads(balancer.wait().out.splitlines()[0])
    return {key: value for key, value in start.items() if key not in ("time", "message")}


def test_a_config_as_people_write_it_reads_as_the_clean_one(host):
    clean = 'interval = 10\nmib_per_hour = 4096\nleast_gain_percent = 50\nlog = "json"\n'
    configure(host, clean + 'moves_per_hour = 3\npools = ["Pool-0"]\ndry_run = 1\n')
    expected = start_of(host)
    written = (
        "\ufeffInterval = 10s\r\n\r\nmib_per_hour=4G # why\r\nleast_gain_percent = 50 %\r\n"
        "log =\xa0JSON # a lone CR\rmoves-per-hour = 3,\r\nrate = Unlimited; DRY_RUN = yes\r\n"
        "pools = [ # these\r\n  'Pool-0',\r\n]"
    )

    configure(host, written)

    assert start_of(host) == expected
    assert (expected["mib_per_hour"], expected["dry_run"]) == (4096, True)


def test_sighup_reloads_the_config_and_keeps_the_old_one_if_the_new_is_bad(host):
    balancer = jobs.Job(host, "xl numa-balance --watch -j -r 7")

    def events():
        log = map(json.loads, balancer.output().splitlines())
        return [(e["event"], e.get("interval"), e.get("rate")) for e in log if "domid" not in e]

    for count, text in enumerate(("interval = 2; rate = 9", "interval = soon"), 1):
        xl.wait_for("an event", lambda count=count: len(events()) == count, timeout=10)
        configure(host, text)
        balancer.signal("HUP")
    xl.wait_for("the refusal", lambda: len(events()) == 3, timeout=10)

    assert events() == [("start", 5, 7), ("start", 2, 7), ("reload_failed", None, None)]
    balancer.signal("TERM")
    ended = balancer.wait()
    assert (ended.status, f"{CONFIG}:1: interval" in ended.err) == (0, True)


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
