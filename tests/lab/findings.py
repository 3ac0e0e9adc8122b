"""Reading `xl numa-check`, and doing what it says."""

import json
from typing import Any

from tests.lab.host import Host


def found(host: Host, *names: str) -> Any:
    result = host.attempt(" ".join(("xl numa-check -j", *names)))
    findings = json.loads(result.out)["findings"]
    assert (result.status, result.err) == (2 if findings else 0, "")
    return findings


def causes(host: Host, *names: str) -> list[tuple[str | None, str]]:
    return [(finding["name"], finding["cause"]) for finding in found(host, *names)]


def mend(host: Host, cause: str, *names: str) -> list[str]:
    """Runs the remedy of the only finding, and returns it with its guest's id as ID."""
    (finding,) = found(host, *names)
    assert (finding["cause"], bool(finding["remedy"])) == (cause, True), finding
    for command in finding["remedy"]:
        host.run(command)
    return [command.replace(f" {finding['domid']} ", " ID ", 1) for command in finding["remedy"]]
