/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef __ASM_X86_NUMA_MOVE_H__
#define __ASM_X86_NUMA_MOVE_H__

#include <xen/errno.h>

struct domain;
struct xen_domctl_numa_move;

#if defined(CONFIG_NODE_AFFINITY) && defined(CONFIG_HVM)

int numa_move_domctl(struct domain *d, struct xen_domctl_numa_move *op);

/*
 * Counts the RAM in superpages from *@gfn, for a bounded time.  Sets *@gfn to
 * where to go on, or to 0 at the end.  For HAP only.
 */
unsigned long p2m_count_large_pages(struct domain *d, unsigned long *gfn);

#else

static inline int numa_move_domctl(struct domain *d,
                                   struct xen_domctl_numa_move *op)
{
    return -EOPNOTSUPP;
}

#endif

#endif /* __ASM_X86_NUMA_MOVE_H__ */
