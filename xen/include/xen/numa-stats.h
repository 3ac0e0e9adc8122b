/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef __XEN_NUMA_STATS_H__
#define __XEN_NUMA_STATS_H__

#include <xen/errno.h>

struct domain;
struct xen_domctl_numa_stats;

#ifdef CONFIG_NODE_AFFINITY

int numa_stats_domctl(struct domain *d, struct xen_domctl_numa_stats *op);

#else

static inline int numa_stats_domctl(struct domain *d,
                                    struct xen_domctl_numa_stats *op)
{
    return -EOPNOTSUPP;
}

#endif

#endif /* __XEN_NUMA_STATS_H__ */
