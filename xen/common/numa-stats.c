/* SPDX-License-Identifier: GPL-2.0-only */
/* XEN_DOMCTL_get_numa_stats.  No scope takes longer for a larger domain. */

#include <xen/guest_access.h>
#include <xen/numa-stats.h>
#include <xen/sched.h>

static int reply(struct xen_domctl_numa_stats *op, const uint64_t *figures,
                 unsigned int nr)
{
    if ( copy_to_guest(op->figures, figures, min(op->nr, nr)) )
        return -EFAULT;

    op->nr = nr;

    return 0;
}

static int domain_stats(const struct domain *d,
                        struct xen_domctl_numa_stats *op)
{
    const uint64_t figures[] = {
        [XEN_NUMA_DOMAIN_EXPLICIT] = !d->auto_node_affinity,
        [XEN_NUMA_DOMAIN_SCHEDULED] = opt_sched_numa,
    };

    return op->index ? -EINVAL : reply(op, figures, ARRAY_SIZE(figures));
}

int numa_stats_domctl(struct domain *d, struct xen_domctl_numa_stats *op)
{
    if ( op->pad )
        return -EINVAL;

    switch ( op->scope )
    {
    case XEN_NUMA_SCOPE_DOMAIN:
        return domain_stats(d, op);
    }

    return -EINVAL;
}

/*
 * Local variables:
 * mode: C
 * c-file-style: "BSD"
 * c-basic-offset: 4
 * tab-width: 4
 * indent-tabs-mode: nil
 * End:
 */
