/* SPDX-License-Identifier: LGPL-2.1-only */
/* When a move makes its next call. */
#ifndef LIBXL_NUMA_PACE_H
#define LIBXL_NUMA_PACE_H

#include "nodemask.h"

/* The most of the time for which the domain's average vcpu may be stalled. */
#define NUMA_STALL_PERCENT 6

/* Times are in microseconds, on the monotonic clock. */
typedef struct {
    /* Filled in by the caller, in a zeroed structure. */
    uint32_t mib_per_s;
    bool full_speed;

    uint64_t due_us;            /* The time of the next call. */

    /* Private: how busy dom0 is with other work, in percent of a CPU. */
    uint32_t dom0_percent;
    uint64_t seen_at_us, seen_dom0_us;
} numa_pace;

/* Is it time to call numa_pace_dom0 again? */
bool numa_pace_wants_dom0(const numa_pace *pace, uint64_t now_us);
/* dom0_us is all the CPU time that dom0 has used, less the caller's. */
void numa_pace_dom0(numa_pace *pace, uint64_t now_us, uint64_t dom0_us);
/* Sets due_us after a call. */
void numa_pace_call(numa_pace *pace, uint64_t began_us, uint64_t ended_us,
                    uint64_t stall_us, uint64_t copied_kb);

#endif /* LIBXL_NUMA_PACE_H */
