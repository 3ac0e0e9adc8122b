/* SPDX-License-Identifier: GPL-2.0-only */
/* A domain's local time and recent load.  See common/numa-history.c. */
#ifndef __XEN_NUMA_HISTORY_H__
#define __XEN_NUMA_HISTORY_H__

#include <xen/time.h>

#define NUMA_HISTORY_SPAN SECONDS(10)

struct domain;

/* Sums over a domain's vCPUs, from its creation until @when. */
struct numa_sample {
    s_time_t when;
    uint64_t run_time, local_time, main_cache_time;
};

#ifdef CONFIG_NODE_AFFINITY

int numa_history_init(struct domain *d);
void numa_history_destroy(struct domain *d);

/*
 * Get an up-to-date sample in @now, and an earlier one in @then.  @then is
 * NUMA_HISTORY_SPAN old, or up to a second more.  If the domain first ran more
 * recently than that, @then is from just before it did.  On a host with one
 * node and one cache, @then has zero sums and the time stamp of @now.
 */
void numa_history_get(struct domain *d, struct numa_sample *then,
                      struct numa_sample *now);

#else

static inline int numa_history_init(struct domain *d) { return 0; }
static inline void numa_history_destroy(struct domain *d) {}

#endif

#endif /* __XEN_NUMA_HISTORY_H__ */
