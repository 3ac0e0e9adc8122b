"""Commands that run in dom0 beside each other, and what must hold once they have ended."""

import json
from itertools import count

from tests.lab import xl
from tests.lab.host import Host, Result

_numbers = count()


class Job:
    """One program in the background. Signals go to it, and not to a shell."""

    def __init__(self, host: Host, command: str) -> None:
        self.host, self.command = host, command
        self.file = f = f"/tmp/job{next(_numbers)}"
        host.run(
            f"({command} >{f}.out 2>{f}.err & echo $! >{f}.pid; wait $!; echo $? >{f}.status)"
            f" >/dev/null 2>&1 & until [ -s {f}.pid ]; do :; done"
        )

    def signal(self, name: str) -> None:
        self.host.attempt(f"[ -s {self.file}.status ] || kill -{name} $(cat {self.file}.pid)")

    def output(self) -> str:
        """So far."""
        return self.host.run(f"cat {self.file}.out")

    def wait(self, timeout: float = 120) -> Result:
        ended = f"[ -s {self.file}.status ]"
        xl.wait_for(f"`{self.command}`", lambda: not self.host.attempt(ended).status, timeout)
        done = self.host.attempt(
            f"cat {self.file}.out; cat {self.file}.err >&2; exit $(cat {self.file}.status)"
        )
        self.host.run(f"rm {self.file}.out {self.file}.err {self.file}.pid")
        return done


def moving(host: Host, command: str, name: str, node: int) -> Job:
    """Starts the command, and returns once it has brought some of a guest's memory to the node."""
    before = xl.listed(host, name)["memkb"][node]
    job = Job(host, command)
    xl.wait_for(f"`{command}`", lambda: xl.listed(host, name)["memkb"][node] > before + 1024, 40)
    return job


def claimed_mib(host: Host) -> list[int]:
    return [-(-node["claimed_memkb"] // 1024) for node in xl.numa_list(host)["nodes"]]


def closed(host: Host) -> set[int]:
    return {node["node"] for node in xl.numa_list(host)["nodes"] if node["closed"]}


def disagreements(host: Host) -> list[str]:
    """Between each guest's node affinity, its pnodes, and the config that it would reboot with."""
    stored = {d["domid"]: d["config"]["b_info"] for d in json.loads(host.run("xl list -l"))}
    found = []
    for guest in xl.numa_list(host)["domains"][1:]:
        nodes, pnodes = set(guest["nodes"]), {vnode["node"] for vnode in guest["vnodes"]}
        nodemap = set(stored[guest["domid"]].get("nodemap", ())) & set(host.shape.nodes)
        if nodemap != (nodes if guest["by_hand"] else set()) or not pnodes <= nodes:
            found.append(f"{guest['name']}: nodes {nodes}, pnodes {pnodes}, stored {nodemap}")
    return found
