"""What `xl numa-list` gives to monitoring."""

import json
import re
import time

import pytest

from scripts import debian
from scripts.common import ROOT, run
from tests.lab import jobs, xl

RULES = ROOT / "docs/xen/misc/xen-numa-alerts.yml"
UUID = "11111111-2222-3333-4444-555555555555"


def promtool():
    return debian.unpacked("promtool", "promtool") / "usr/bin/promtool"


@pytest.fixture
def host(lab):
    return lab("crossed")


def test_the_json_says_who_waits_and_who_can_move(host):
    xl.create(host, 1, uuid=UUID, cpus="2", vcpus=2)
    xl.create(host, 2, node_affinity=3, vcpus=1)
    time.sleep(2)

    listing = xl.numa_list(host)

    dom0, crowded, alone = listing["domains"]
    assert (crowded["uuid"], crowded["pool"], crowded["poolid"]) == (UUID, "Pool-0", 0)
    assert crowded["wait_ns"] == pytest.approx(crowded["run_ns"], rel=0.2)
    assert alone["wait_ns"] < alone["run_ns"] / 4
    assert [(d["can_move"], d["obstacle"]) for d in (dom0, crowded, alone)] == [
        *((False, "control"), (False, "pinned"), (True, None))
    ]
    node = listing["nodes"][3]
    assert (node["size_memkb"] // 1024, node["closed"]) == (host.shape.memory[3], False)
    assert node["load"] == pytest.approx(1 + listing["nodes"][2]["load"], abs=0.2)
    assert listing["balancer"] == {"moves": 0, "failures": 0, "moved_memkb": 0}


def test_the_metrics_pass_promtool_and_keep_any_name_as_text(host):
    xl.create(host, 1, flags="-p", node_affinity=2)
    domid = xl.domid(host, "g1")
    host.run(r"""xl rename g1 "$(printf 'a"} 1\n\\é\377\355\240\200')" """)

    metrics = host.run("xl numa-list --prometheus")

    run(promtool(), "check", "metrics", stdin=metrics)
    labels = 'domain="a\\"} 1\\n\\\\é' + "\ufffd" * 4 + f'",domid="{domid}"'
    (in_bytes,) = re.findall(re.escape(f'memory_bytes{{{labels},node="2"}} ') + r"(\d+)", metrics)
    assert int(in_bytes) == 1024 * xl.listed(host, str(domid))["memkb"][2]
    # The channel would replace a byte that is not UTF-8, so dom0 looks for them.
    assert host.run(r"(xl numa-list -j; xl numa-list -p) | tr -dc '\377\355' | wc -c") == "0\n"
    host.run(f"xl destroy {domid}")


def test_an_absent_domain_is_named_and_does_not_stop_the_list(host):
    listed = host.attempt("xl numa-list -j nobody 0 999")

    assert (listed.status, listed.err) == (1, "nobody: no such domain\n999: no such domain\n")
    assert [d["domid"] for d in json.loads(listed.out)["domains"]] == [0]
    for command in ("numa-move 999 1", "node-affinity 999", "node-balance 999 0", "numa-list 999"):
        assert host.attempt(f"xl {command}").err == "999: no such domain\n"


def test_the_timers_command_writes_what_the_alerts_read(host):
    unit = (ROOT / "tools/hotplug/Linux/systemd/xen-numa-metrics.service").read_text()
    xl.create(host, 1, node_affinity="all")
    balancer = jobs.Job(host, "xl numa-balance --watch -i 1")
    xl.wait_for("a pass", lambda: "Leaving alone" in balancer.output(), timeout=20)
    balancer.signal("TERM")
    balancer.wait()

    metrics = host.run(f"cd /tmp; {re.search('ExecStart=(.*)', unit)[1]}; cat xen.prom")

    run(promtool(), "check", "metrics", stdin=metrics)
    assert re.search(
        r'^xen_numa_finding{domain="g1",domid="\d+",cause="striped"} 1$', metrics, re.M
    )
    last_pass = int(re.search(r"^xen_numa_balancer_last_pass\w+ (\d+)", metrics, re.M)[1])
    assert 0 <= int(host.run("date +%s")) - last_pass < 30
    offered = re.findall(r"^xen_numa_\w+", metrics, re.M)
    assert set(re.findall(r"xen_numa_\w+", RULES.read_text())) <= set(offered)

    host.run(re.search('"(xenstore-rm .*)"', RULES.read_text())[1])
    assert f"\n{PASS} 0\n" in host.run("xl numa-list --prometheus")


RUN = 'xen_numa_domain_run_seconds_total{domid="1"}'
FINDING = 'xen_numa_finding{{domid="1",cause="{}"}}'.format
PASS = "xen_numa_balancer_last_pass_timestamp_seconds"
WRITTEN = 'node_textfile_mtime_seconds{file="/var/lib/prometheus/node-exporter/xen.prom"}'
UNIT = 'node_systemd_unit_state{name="xen-numa-balance.service",state="failed"}'
ONE, ZERO, CLOCK = "1x60", "0x60", "0+60x60"


@pytest.mark.parametrize(
    ("series", "alert"),
    [
        ({RUN: CLOCK, FINDING("spilled"): ONE}, "GuestFarFromMemory"),
        (
            {RUN: CLOCK, FINDING("spilled"): "1x25 stale", FINDING("striped"): "_x25 1x35"},
            "GuestFarFromMemory",
        ),
        ({RUN: "0+1x60", FINDING("spilled"): ONE}, None),
        ({RUN: CLOCK, FINDING("old_config"): ONE}, None),
        ({'xen_numa_finding{cause="unused_node"}': ONE}, "XenHostMisconfigured"),
        ({"xen_numa_unreadable_domains": ONE}, "XenDomainUnreadable"),
        ({WRITTEN: "60x60"}, "XenNumaMetricsStale"),
        ({PASS: "60x60"}, "XenNumaBalancerStopped"),
        ({PASS: ZERO, UNIT: ONE}, "XenNumaBalancerStopped"),
        ({PASS: "60x60", 'xen_numa_domain_info{obstacle="moving"}': ONE}, None),
        ({PASS: ZERO, UNIT: ZERO}, None),
        ({PASS: CLOCK, WRITTEN: CLOCK, RUN: CLOCK}, None),
    ],
)
def test_the_alerts(tmp_path, series, alert):
    """Each series has a sample a minute."""
    firing = {
        "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
        "eval_time": "50m",
        "exp_samples": [{"labels": f'{{alertname="{alert}"}}', "value": 1}] if alert else [],
    }
    inputs = [{"series": name, "values": values} for name, values in series.items()]
    tests = [{"interval": "1m", "input_series": inputs, "promql_expr_test": [firing]}]
    (tmp_path / "test.yml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": tests}))

    assert "SUCCESS" in run(promtool(), "test", "rules", tmp_path / "test.yml")
