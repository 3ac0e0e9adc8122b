"""Moving memory under Intel's EPT, which Bochs emulates."""

import pytest

from tests.lab import bochs, probe, xl
from tests.lab.host import PANIC
from tests.lab.qemu import Machine

MOVES = 200


@pytest.mark.stress
@pytest.mark.parametrize("options", ["", "hap_1gb=0 hap_2mb=0"], ids=["2MiB", "4KiB"])
def test_a_guest_that_writes_all_its_pages_reads_no_wrong_byte(options):
    with bochs.boot(Machine(xen="debug", xen_arguments=options)) as host:
        assert "Extended Page Tables" in host.log
        assert ("2MB [disabled]" in host.log) == bool(options)
        # One pCPU moves, while the guest writes on the other.
        host.run("xl vcpu-pin 0 all 0")
        config = xl.load_config(0, "", name="g", kernel="/guests/probe", memory=8, cpus="1")
        host.run(xl.create_command(config + 'cmdline = "vmx=1 balloon=1"\n'), timeout=600)
        probe.wait_for_progress(host, 1)

        moved = int(host.run(f"labctl shuttle 1 {MOVES} 1 0", timeout=30 * MOVES).split()[0])

        report = probe.wait_for_progress(host, 1)
        print(f"{MOVES} moves of {moved / MOVES:.0f} pages; rounds {report.rounds[:2]}")
        assert report.wrong == 0
        assert moved > 0.95 * MOVES * 8 * 256
        assert not PANIC.search(host.log)


@pytest.mark.stress
def test_a_guest_with_nested_virtualisation_is_refused():
    """Xen does not offer that on QEMU's processor."""
    with bochs.boot(Machine(xen="debug")) as host:
        xl.create(host, 1, flags="-p", node_affinity=0, nestedhvm=1)

        result = host.attempt("xl numa-move g1 0-1")

        assert (result.status, "nested" in result.err) == (1, True)
