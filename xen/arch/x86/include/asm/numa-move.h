/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef __ASM_X86_NUMA_MOVE_H__
#define __ASM_X86_NUMA_MOVE_H__

#include <xen/errno.h>

struct domain;
struct xen_domctl_numa_move;

#if defined(CONFIG_NODE_AFFINITY) && defined(CONFIG_HVM)

int numa_move_domctl(struct domain *d, struct xen_domctl_numa_move *op);

#else

static inline int numa_move_domctl(struct domain *d,
                                   struct xen_domctl_numa_move *op)
{
    return -EOPNOTSUPP;
}

#endif

#endif /* __ASM_X86_NUMA_MOVE_H__ */
