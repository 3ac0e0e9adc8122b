"""The comparison with Linux guests, for real NUMA nodes: nothing is modelled here."""

import statistics
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tests.common.cases import MODES
from tests.lab import xl
from tests.lab.hardware import LEAST_BLOCK_MIB, Binding, guest_mib
from tests.lab.host import Host, boot
from tests.lab.qemu import Machine

WORKLOADS = {"memory": "sysbench memory, MiB a second for each guest", "fork": "fork, µs"}
GUESTS = (2, 4, 6, 8, 10)
EXTRAS = ("linux", "workloads")


@dataclass(frozen=True)
class Score:
    sched: str
    mode: str
    workload: str
    guests: list[float]  # the mean of each


def start(
    host: Host, name: str, workload: str, mode: str, node: int, block_mib: int = LEAST_BLOCK_MIB
) -> None:
    # Stock placement ignores hard affinity, so pinning names the node for the memory too.
    placement = {
        "none": {"cpus_soft": "all"},
        "pinned": {"cpus": f"node:{node}", "cpus_soft": f"node:{node}"},
    }.get(mode, {})
    work = f"{workload} lab_block={block_mib}"
    config = xl.work_config(name, work, memory=guest_mib(block_mib), **placement)
    host.run(xl.create_command(config))


def means(host: Host, names: Sequence[str], seconds: float) -> list[float]:
    """Of what each guest reports from the time that all of them are at work."""
    xl.wait_for("the guests' first results", lambda: all(xl.results(host, n) for n in names), 300)
    # The result that is under way began before that.
    old = {name: len(xl.results(host, name)) + 1 for name in names}
    time.sleep(seconds)
    xl.wait_for("results", lambda: all(xl.results(host, n)[old[n] :] for n in names), 300)
    return [statistics.mean(xl.results(host, name)[old[name] :]) for name in names]


def measure(binding: Binding, sched: str, seconds: float) -> Iterator[Score]:
    for mode in MODES:
        flavour = "patched" if mode == "ours" else "stock"
        machine = Machine(binding.shape, sched, flavour, flavour, extras=EXTRAS, binding=binding)
        with boot(machine) as host:
            for workload in WORKLOADS:
                names: list[str] = []
                for count in GUESTS:
                    for number in range(len(names), count):
                        names.append(f"{workload}{number}")
                        start(host, names[-1], workload, mode, number % 2, binding.block_mib)
                    yield Score(sched, mode, workload, means(host, names, seconds))
                host.run("lab-reset")
