/* SPDX-License-Identifier: LGPL-2.1-only */
/*
 * Pacing a move.  Its calls stall the domain's vcpus, for a time that Xen
 * measures.  They also hold up the domain's I/O, other domctls, and backends
 * that share the caller's vcpu.  All of those are work for dom0.  So the busier
 * dom0 is otherwise, the smaller is the share of the time for calls.
 */

#include "pace.h"

/* The calls' share with dom0 idle, and with dom0 using BUSY_PERCENT or more. */
#define IDLE_CALL_PERCENT 40
#define BUSY_CALL_PERCENT 8
#define BUSY_PERCENT      40 /* Of a CPU. */

#define DOM0_SAMPLE_US 200000

/* A call that seems to need a longer rest was slow for some other reason. */
#define MOST_REST_US 1000000
/* Timeouts are coarse.  A call may make up for this much lateness. */
#define LATE_US      2000

static uint64_t larger(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static uint64_t smaller(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

bool numa_pace_wants_dom0(const numa_pace *pace, uint64_t now_us)
{
    return !pace->full_speed && now_us - pace->seen_at_us >= DOM0_SAMPLE_US;
}

void numa_pace_dom0(numa_pace *pace, uint64_t now_us, uint64_t dom0_us)
{
    uint64_t used_us = dom0_us - smaller(dom0_us, pace->seen_dom0_us);

    /* Until there are two readings, take dom0 to be busy. */
    pace->dom0_percent = pace->seen_at_us
        ? smaller(100 * used_us / (now_us - pace->seen_at_us), BUSY_PERCENT)
        : BUSY_PERCENT;
    pace->seen_at_us = now_us;
    pace->seen_dom0_us = dom0_us;
}

void numa_pace_call(numa_pace *pace, uint64_t began_us, uint64_t ended_us,
                    uint64_t stall_us, uint64_t copied_kb)
{
    uint64_t call_us = ended_us - began_us, period_us = 0;
    uint32_t call_percent = IDLE_CALL_PERCENT -
                            (IDLE_CALL_PERCENT - BUSY_CALL_PERCENT) *
                            pace->dom0_percent / BUSY_PERCENT;

    if (!pace->full_speed)
        period_us = smaller(larger(stall_us * 100 / NUMA_STALL_PERCENT,
                                   call_us * 100 / call_percent),
                            call_us + MOST_REST_US);

    if (pace->mib_per_s)
        period_us = larger(period_us,
                           copied_kb * 1000000 / 1024 / pace->mib_per_s);

    pace->due_us = larger(pace->due_us, began_us - LATE_US) + period_us;
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
