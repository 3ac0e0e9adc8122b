"""How long a move rests between its calls."""

from ctypes import Structure, byref, c_bool, c_uint32, c_uint64

import pytest

from tests.common import compiling

CALL_US = 1000


# As in policy/pace.h.
class Pace(Structure):
    _fields_ = (
        ("mib_per_s", c_uint32),
        ("full_speed", c_bool),
        ("due_us", c_uint64),
        ("dom0_percent", c_uint32),
        ("seen_at_us", c_uint64),
        ("seen_dom0_us", c_uint64),
    )


@pytest.mark.parametrize(
    ("settings", "dom0_cpus", "stall_us", "share"),
    [
        ({}, 0, 0, 0.40),
        ({}, 0.2, 0, 0.24),
        ({}, 3, 0, 0.08),
        ({}, 0, 600, 0.10),
        ({}, 0, CALL_US, 0.06),
        ({"mib_per_s": 2}, 0, 0, 0.001),
        ({"mib_per_s": 1000, "full_speed": True}, 3, 600, 0.5),
    ],
)
def test_the_calls_share_of_the_time(settings, dom0_cpus, stall_us, share):
    policy = compiling.policy("pace")
    now = 9_000_000
    pace = Pace(**settings, due_us=now)

    for at in (now - 1_000_000, now):
        policy.numa_pace_dom0(byref(pace), c_uint64(at), c_uint64(int(at * dom0_cpus)))
    policy.numa_pace_call(byref(pace), *map(c_uint64, (now, now + CALL_US, stall_us, 2048)))

    assert CALL_US / (pace.due_us - now) == pytest.approx(share, rel=0.01)
