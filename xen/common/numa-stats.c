/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * XEN_DOMCTL_get_numa_stats.  Every figure comes from a counter, so no call
 * walks a domain's pages.
 */

#include <xen/caches.h>
#include <xen/guest_access.h>
#include <xen/nospec.h>
#include <xen/numa-history.h>
#include <xen/numa-stats.h>
#include <xen/sched.h>
#include <xen/vnodes.h>

#ifdef CONFIG_X86
#include <asm/numa-move.h>
#endif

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

static int vcpu_stats(const struct domain *d, struct xen_domctl_numa_stats *op)
{
    const struct vcpu *v = domain_vcpu(d, op->index);
    uint64_t figures[XEN_NUMA_VCPU_WAIT_NS + 1];
    uint64_t node_time[MAX_NUMNODES] = { 0 };
    struct vcpu_runstate_info runstate;
    struct vcpu_locality counters;
    bool is_soft;

    if ( !v )
        return -ENOENT;

    cpupool_lock_acquire();
    sched_locality_get(v, &counters, node_time, NULL);
    figures[XEN_NUMA_VCPU_NODES] = sched_preferred_nodes(v, &is_soft);
    vcpu_runstate_get(v, &runstate);
    cpupool_lock_release();

    if ( op->scope == XEN_NUMA_SCOPE_RUN_NS )
        return reply(op, node_time, last_node(node_online_map) + 1);

    figures[XEN_NUMA_VCPU_RUN_NS] = counters.run_time;
    figures[XEN_NUMA_VCPU_AWAY_NS] = counters.away_time;
    figures[XEN_NUMA_VCPU_MOVES] = counters.moves;
    figures[XEN_NUMA_VCPU_HOME_NS] = counters.home_time;
    figures[XEN_NUMA_VCPU_HOME_IS_SOFT] = is_soft;
    figures[XEN_NUMA_VCPU_WAIT_NS] = runstate.time[RUNSTATE_runnable];

    return reply(op, figures, ARRAY_SIZE(figures));
}

static int local_stats(struct domain *d, struct xen_domctl_numa_stats *op)
{
    uint64_t figures[XEN_NUMA_LOCAL_RECENT_CACHES_NS + 1];
    struct numa_sample then, now;

    BUILD_BUG_ON(NUMA_HISTORY_SPAN != XEN_NUMA_RECENT_NS);

    if ( op->index )
        return -EINVAL;

    numa_history_get(d, &then, &now);
    figures[XEN_NUMA_LOCAL_RUN_NS] = now.run_time;
    figures[XEN_NUMA_LOCAL_NS] = now.local_time;
    figures[XEN_NUMA_LOCAL_RECENT_RUN_NS] = now.run_time - then.run_time;
    figures[XEN_NUMA_LOCAL_RECENT_NS] = now.local_time - then.local_time;
    figures[XEN_NUMA_LOCAL_INTERVAL_NS] = max(now.when - then.when, 0L);
    figures[XEN_NUMA_LOCAL_HAS_CACHES] = nodes_have_caches;
    figures[XEN_NUMA_LOCAL_RECENT_CACHES_NS] =
        min(now.main_cache_time - then.main_cache_time,
            figures[XEN_NUMA_LOCAL_RECENT_RUN_NS]);

    return reply(op, figures, ARRAY_SIZE(figures));
}

/* The nodes are read one by one, so the figures are not of one moment. */
static int page_stats(const struct domain *d, struct xen_domctl_numa_stats *op)
{
    uint64_t figures[MAX_NUMNODES] = { 0 };
    unsigned int node;

    if ( op->index )
        return -EINVAL;

    for_each_online_node ( node )
        switch ( op->scope )
        {
        case XEN_NUMA_SCOPE_PAGES:
            figures[node] = ACCESS_ONCE(d->node_pages[node]);
            break;

        case XEN_NUMA_SCOPE_FREE_PAGES:
            figures[node] = avail_node_guest_pages(node, d);
            break;

        case XEN_NUMA_SCOPE_CLAIMED_PAGES:
            figures[node] = claimed_node_pages(node);
            break;

        case XEN_NUMA_SCOPE_PRESENT_PAGES:
            figures[node] = node_present_pages(node);
            break;
        }

    return reply(op, figures, last_node(node_online_map) + 1);
}

static int vnode_stats(const struct domain *d, struct xen_domctl_numa_stats *op)
{
    const struct vnodes *vnodes = domain_vnodes(d);
    unsigned int nr = vnodes ? vnodes->nr : 0, i;
    uint64_t figures[MAX_NUMNODES] = { 0 };
    const struct vnode *vnode;

    if ( op->scope == XEN_NUMA_SCOPE_PNODES )
    {
        /* vnuma_alloc() allows only as many as have a page of distances. */
        BUILD_BUG_ON(ARRAY_SIZE(figures) * ARRAY_SIZE(figures) <
                     PAGE_SIZE / sizeof(unsigned int));

        for ( i = 0; i < nr; i++ )
            figures[i] = ACCESS_ONCE(vnodes->vnode[i].pnode);

        return op->index ? -EINVAL : reply(op, figures, nr);
    }

    if ( op->index >= nr )
        return -ENOENT;

    vnode = &vnodes->vnode[array_index_nospec(op->index, nr)];
    for_each_online_node ( i )
        figures[i] = ACCESS_ONCE(vnode->pages[i]);

    return reply(op, figures, last_node(node_online_map) + 1);
}

static int cache_stats(struct xen_domctl_numa_stats *op)
{
    unsigned int cpu;

    if ( op->index )
        return -EINVAL;

    for ( cpu = 0; cpu < min(op->nr, nr_cpu_ids); cpu++ )
    {
        uint64_t cache = !cpu_online(cpu) ? XEN_NUMA_CPU_OFFLINE :
                         nodes_have_caches ? cpu_to_cache(cpu) : 0;

        if ( copy_to_guest_offset(op->figures, cpu, &cache, 1) )
            return -EFAULT;
    }

    op->nr = nr_cpu_ids;

    return 0;
}

static int large_page_stats(struct domain *d, struct xen_domctl_numa_stats *op)
{
#if defined(CONFIG_X86) && defined(CONFIG_HVM)
    if ( hap_enabled(d) )
    {
        unsigned long gfn = (unsigned long)op->index << PAGE_ORDER_2M;
        uint64_t figures[XEN_NUMA_LARGE_NEXT + 1];

        figures[XEN_NUMA_LARGE_PAGES] = p2m_count_large_pages(d, &gfn);
        figures[XEN_NUMA_LARGE_NEXT] = gfn >> PAGE_ORDER_2M;

        return reply(op, figures, ARRAY_SIZE(figures));
    }
#endif

    op->nr = 0;

    return 0;
}

static int firmware_stats(struct xen_domctl_numa_stats *op)
{
    const uint64_t figures[] = {
        [XEN_NUMA_FIRMWARE_NO_NODES] = numa_disabled(),
        [XEN_NUMA_FIRMWARE_NO_DISTANCES] = numa_fw_distances_bad,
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

    case XEN_NUMA_SCOPE_VCPU:
    case XEN_NUMA_SCOPE_RUN_NS:
        return vcpu_stats(d, op);

    case XEN_NUMA_SCOPE_LOCAL:
        return local_stats(d, op);

    case XEN_NUMA_SCOPE_PAGES:
    case XEN_NUMA_SCOPE_FREE_PAGES:
    case XEN_NUMA_SCOPE_CLAIMED_PAGES:
    case XEN_NUMA_SCOPE_PRESENT_PAGES:
        return page_stats(d, op);

    case XEN_NUMA_SCOPE_PNODES:
    case XEN_NUMA_SCOPE_VNODE_PAGES:
        return vnode_stats(d, op);

    case XEN_NUMA_SCOPE_CPU_CACHES:
        return cache_stats(op);

    case XEN_NUMA_SCOPE_LARGE_PAGES:
        return large_page_stats(d, op);

    case XEN_NUMA_SCOPE_FIRMWARE:
        return firmware_stats(op);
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
