"""The probe guest (native/probe.c), which notices what a move of its memory does to it."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from tests.lab import xl
from tests.lab.host import Host

# As in native/probe.c.
REPORT_PAGE, BIN_SECONDS, BINS, TICK_SECONDS = 511, 50e-6, 1000, 0.015625
WITH_VIRIDIAN = {
    **xl.HVM,
    "firmware_override": "/guests/probe",
    "vcpus": 1,
    "viridian": ["base", "time_ref_count", "synic", "stimer"],
}


@dataclass(frozen=True)
class Report:
    wrong: int
    ticks: int
    tick_seconds: float  # the last tick's time, by Xen's clock
    reference_seconds: float  # and by viridian's reference counter
    rounds: Sequence[int]  # of each vCPU
    sweeps: Sequence[int]  # how many took 0 to 1, 1 to 2... times BIN_SECONDS

    @classmethod
    def parse(cls, text: str) -> "Report":
        wrong, ticks, tick_us, reference_us, *rest = map(int, text.split())
        return cls(wrong, ticks, tick_us / 1e6, reference_us / 1e6, rest[:16], rest[16:][:BINS])

    def ticks_lost_since(self, before: "Report") -> int:
        seconds = self.tick_seconds - before.tick_seconds
        return round(seconds / TICK_SECONDS) - (self.ticks - before.ticks)


def command(domid: int) -> str:
    """Prints what `Report.parse` reads."""
    return f"labctl peek {domid} {REPORT_PAGE}"


def read(host: Host, domid: int) -> Report:
    return Report.parse(host.run(command(domid)))


def reference_lag(host: Host, domid: int) -> float:
    """Seconds by which the guest's viridian reference time is behind Xen's system time.

    It is a median: the guest reads the two clocks in turn, and can be stalled between them.
    """
    reports = (read(host, domid) for _ in range(15))
    return statistics.median(r.tick_seconds - r.reference_seconds for r in reports)


def wait_for_progress(host: Host, domid: int) -> Report:
    """Until every vCPU has gone through all of its pages again, or there have been ticks."""
    vcpus, start = len(xl.vcpu_list(host, str(domid))), read(host, domid)

    def has_progressed() -> bool:
        now = read(host, domid)
        rounds = zip(now.rounds[:vcpus], start.rounds, strict=False)
        return now.ticks > start.ticks + 1 or all(new > old + 1 for new, old in rounds)

    xl.wait_for("the probe guest to make progress", has_progressed, timeout=60)
    return read(host, domid)


def create(host: Host, name: str, line: str = "", **settings: object) -> int:
    """Returns its id, once it is at work."""
    # Otherwise Xen traps each reading of the time, which takes longer than what is timed.
    defaults = {"name": name, "kernel": "/guests/probe", "cmdline": line, "tsc_mode": "native"}
    host.run(xl.create_command(xl.load_config(0, "", **defaults | settings)))
    domid = xl.domid(host, name)
    wait_for_progress(host, domid)
    return domid
