"""What `xl numa-list` gives to monitoring."""

import json
import re
import textwrap
import time

import pytest

from scripts import debian
from scripts.common import ROOT, run
from tests.lab import xl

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


def test_the_guides_alert_fires_for_a_busy_remote_guest_only(tmp_path, host):
    guide = (ROOT / "docs/guide.md").read_text()
    rules = textwrap.dedent(re.search(r"^    groups:\n(    .*\n)+", guide, re.M)[0])
    (tmp_path / "rules.yml").write_text(rules)
    seconds_a_minute = {"remote": (60, 20), "local": (60, 59), "idle": (1, 0)}
    series = [
        {
            "series": f'xen_numa_domain_{kind}_seconds_total{{domain="{name}"}}',
            "values": f"0+{n}x60",
        }
        for name, each in seconds_a_minute.items()
        for kind, n in zip(("run", "local"), each, strict=True)
    ]
    firing = [{"exp_labels": {"domain": "remote"}}]
    check = {"eval_time": "50m", "alertname": "GuestFarFromMemory", "exp_alerts": firing}
    tests = [{"interval": "1m", "input_series": series, "alert_rule_test": [check]}]
    (tmp_path / "test.yml").write_text(json.dumps({"rule_files": ["rules.yml"], "tests": tests}))

    assert "SUCCESS" in run(promtool(), "test", "rules", tmp_path / "test.yml")
    offered = re.findall(r"^xen_numa_\w+", host.run("xl numa-list -p"), re.M)
    assert set(re.findall(r"xen_numa_\w+", rules)) <= set(offered)
