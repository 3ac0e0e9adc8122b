"""The reader of CPUID's caches, compiled without Xen. llc.c drives it.

The processors' leaves and APIC ids are from the CPUID dumps that InstLatx64 has collected.
"""

from collections import Counter
from pathlib import Path

import pytest

from scripts.common import ROOT, run
from tests.common.compiling import compile_c

X86 = ROOT / "xen/arch/x86"
INTEL, AMD, HYGON = 1, 2, 16
UNKNOWN = -1
ZEN = (0x4121, 0x4122, 0x4143)  # the first and second levels
ZEN_WITHOUT_SMT = (0x121, 0x122, 0x143)


def cache(apic, entries, vendor=AMD, family=0x19, siblings=2, topoext=1, leaf=None):
    driver = Path(__file__).with_name("llc.c")
    program = compile_c("llc", driver, f"-I{X86}", needs=[X86 / "cpu/llc.c"])
    leaf = leaf or (4 if vendor == INTEL else 0x8000001D)
    return int(run(program, *map(str, (vendor, family, topoext, leaf, siblings, apic, *entries))))


def ids(count, step=0, times=1):
    return [step * group + each for group in range(times) for each in range(count)]


def sizes(apics, entries, **cpu):
    """How many caches have each number of threads."""
    caches = Counter(cache(apic, (*entries, 0), **cpu) for apic in apics)
    assert UNKNOWN not in caches
    return Counter(caches.values())


@pytest.mark.parametrize(
    ("family", "l3", "apics", "expected"),
    [
        pytest.param(0x17, 0x1C163, ids(64), {8: 8}, id="Zen 1, EPYC 7551P"),
        pytest.param(0x17, 0x14163, ids(6, 8, 8), {6: 8}, id="Zen 1, EPYC 7401P"),
        pytest.param(0x17, 0x1C163, ids(256), {8: 32}, id="Zen 2, two EPYC 7742"),
        pytest.param(0x19, 0x3C163, ids(128), {16: 8}, id="Zen 3, EPYC 7713"),
        pytest.param(0x19, 0x3C163, ids(192, 256, 2), {16: 24}, id="Zen 4, two EPYC 9654"),
        pytest.param(0x19, 0x1C163, ids(8, 16, 4), {8: 4}, id="Zen 4, EPYC 9124"),
        pytest.param(0x19, 0x3C163, ids(256), {16: 16}, id="Zen 4c, EPYC 9754"),
    ],
)
def test_amd(family, l3, apics, expected):
    assert sizes(apics, (*ZEN, l3), family=family) == expected


@pytest.mark.parametrize(
    ("family", "l3", "apics", "expected"),
    [
        pytest.param(0x19, 0x1C163, ids(128), {8: 16}, id="Zen 3, two EPYC 7763"),
        pytest.param(0x1A, 0x1C163, ids(8, 16, 8), {8: 8}, id="Zen 5, 64 cores of an EPYC 9655"),
        pytest.param(0x1A, 0x3C163, ids(192, 256, 2), {16: 24}, id="Zen 5c, two EPYC 9965"),
    ],
)
def test_amd_with_smt_off_in_the_firmware(family, l3, apics, expected):
    assert sizes(apics, (*ZEN_WITHOUT_SMT, l3), family=family, siblings=1) == expected


def test_the_unequal_caches_of_a_ryzen_ai_9_hx_370():
    small = {cache(apic, (*ZEN, 0x1C163, 0), family=0x1A) for apic in range(8)}
    large = {cache(apic, (*ZEN, 0x3C163, 0), family=0x1A) for apic in range(16, 32)}

    assert (small, large) == ({0}, {16})


def test_a_hygon_3185():
    assert sizes(ids(16), (*ZEN, 0x1C163), vendor=HYGON, family=0x18) == {8: 2}


@pytest.mark.parametrize(
    ("cores", "l3", "apics", "expected"),
    [
        pytest.param(0x3C, 0x7C163, ids(10, 16, 2), {20: 1}, id="Xeon Gold 5215"),
        pytest.param(0x7C, 0xFC163, ids(48, 64, 2), {48: 2}, id="two Xeon Gold 6336Y"),
        pytest.param(0xFC, 0x1FC163, ids(56, 128, 2), {56: 2}, id="two Xeon Gold 5520+"),
        pytest.param(0xFC, 0x1FC163, ids(48), {48: 1}, id="Xeon 658X"),
    ],
)
def test_a_xeon_has_one_cache_a_socket(cores, l3, apics, expected):
    """Xen divides it among the socket's nodes: see the lab's test of sub-NUMA clustering."""
    entries = [cores << 24 | entry for entry in (*ZEN, l3)]

    assert sizes(apics, entries, vendor=INTEL, family=6) == expected


def test_an_opteron_6238_whose_caches_are_not_aligned_is_ignored():
    """Its two caches have the ids 32 to 37, and 38 to 43."""
    assert cache(38, (0x121, 0x4122, 0x4143, 0x14163, 0), family=0x15) == UNKNOWN


@pytest.mark.parametrize(
    ("entries", "cpu"),
    [
        pytest.param((*ZEN, 0), {}, id="no third level"),
        pytest.param(ZEN, {}, id="a list without an end"),
        pytest.param((*ZEN, 0, 0x3C163), {}, id="an entry after the end"),
        pytest.param((*ZEN, 0x163, 0), {}, id="a cache that splits a core"),
        pytest.param((*ZEN, 0x4163, 0), {}, id="a cache for each core"),
        pytest.param((*ZEN, 0x3C163), {"topoext": 0}, id="no topology extensions"),
        pytest.param((*ZEN, 0x3C163), {"leaf": 0x8000001A}, id="too few of AMD's leaves"),
        pytest.param((*ZEN, 0x3C163), {"vendor": INTEL, "leaf": 2}, id="too few of Intel's"),
    ],
)
def test_what_makes_no_sense_is_ignored(entries, cpu):
    assert cache(5, entries, **cpu) == UNKNOWN
