/* SPDX-License-Identifier: GPL-2.0-only */
/* Which nodes XEN_DOMCTL_numa_move takes a chunk from, and to. */

#include <xen/vnodes.h>

#include "numa-move-private.h"

/* Of @nodes that can take a chunk, the one with least of @d's memory. */
static nodeid_t least_used(const struct domain *d, const nodemask_t *nodes)
{
    unsigned long least = ULONG_MAX;
    nodeid_t best = NUMA_NO_NODE;
    unsigned int node;

    for_each_online_node ( node )
    {
        unsigned long pages = ACCESS_ONCE(d->node_pages[node]);

        if ( nodemask_test(node, nodes) && pages < least &&
             avail_node_guest_pages(node, d) >= CHUNK_PAGES )
        {
            least = pages;
            best = node;
        }
    }

    return best;
}

/*
 * Aim at the node that has least of the domain's memory, and can take more.
 * While that is short of an even share, the nodes with more give up pages too.
 */
static void even_out(struct move *m)
{
    const struct domain *d = m->d;
    unsigned long share = 0;
    unsigned int node;

    m->target = least_used(d, &m->home);
    if ( m->target == NUMA_NO_NODE )
        return;

    for_each_online_node ( node )
        share += ACCESS_ONCE(d->node_pages[node]);

    nodes_and(m->home, m->home, node_online_map);
    share /= nodes_weight(m->home);

    if ( ACCESS_ONCE(d->node_pages[m->target]) + CHUNK_PAGES / 2 < share )
        for_each_online_node ( node )
            if ( ACCESS_ONCE(d->node_pages[node]) > share + CHUNK_PAGES / 2 )
                node_clear(node, m->home);
}

/* Nodes without CPUs, such as CXL memory, are slow.  Fill the others first. */
static void prefer_nodes_with_cpus(struct move *m)
{
    nodemask_t with_cpus = m->home;
    unsigned int node;

    for_each_online_node ( node )
        if ( cpumask_empty(&node_to_cpumask(node)) )
            node_clear(node, with_cpus);

    if ( !nodes_equal(with_cpus, m->home) )
        m->target = least_used(m->d, &with_cpus);
}

void numa_move_aim(struct move *m, unsigned long gfn)
{
    m->target = vnodes_lookup(m->d, gfn, CHUNK_PAGES, &m->home);
    if ( m->target != NUMA_NO_NODE )
        return;

    m->home = m->d->node_affinity;
    if ( m->op->flags & XEN_NUMA_MOVE_EVEN )
        even_out(m);
    else
        prefer_nodes_with_cpus(m);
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
