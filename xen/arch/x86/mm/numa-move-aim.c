/* SPDX-License-Identifier: GPL-2.0-only */
/* Which nodes XEN_DOMCTL_numa_move takes a chunk from, and to. */

#include <xen/vnodes.h>

#include "numa-move-private.h"

/*
 * Aim at the node that has least of the domain's memory, and can take more.
 * While that is short of an even share, the nodes with more give up pages too.
 */
static void even_out(struct move *m)
{
    const struct domain *d = m->d;
    unsigned long share = 0, least = ULONG_MAX;
    unsigned int node;

    for_each_online_node ( node )
    {
        unsigned long pages = ACCESS_ONCE(d->node_pages[node]);

        share += pages;
        if ( nodemask_test(node, &m->home) && pages < least &&
             avail_node_guest_pages(node, d) >= CHUNK_PAGES )
        {
            least = pages;
            m->target = node;
        }
    }

    if ( m->target == NUMA_NO_NODE )
        return;

    nodes_and(m->home, m->home, node_online_map);
    share /= nodes_weight(m->home);

    if ( least + CHUNK_PAGES / 2 < share )
        for_each_online_node ( node )
            if ( ACCESS_ONCE(d->node_pages[node]) > share + CHUNK_PAGES / 2 )
                node_clear(node, m->home);
}

void numa_move_aim(struct move *m, unsigned long gfn)
{
    m->target = vnodes_lookup(m->d, gfn, CHUNK_PAGES, &m->home);
    if ( m->target != NUMA_NO_NODE )
        return;

    m->home = m->d->node_affinity;
    if ( m->op->flags & XEN_NUMA_MOVE_EVEN )
        even_out(m);
}

struct page_info *numa_move_alloc(const struct move *m, unsigned int order)
{
    struct domain *d = m->d;
    nodemask_t untried = m->home;
    unsigned int node = d->last_alloc_node;
    bool has_room = false;

    if ( m->target != NUMA_NO_NODE )
        return alloc_on_node(d, order, m->target);

    /* Nodes without CPUs, such as CXL memory, are slow.  Fill others first. */
    while ( (node = cycle_node(node, untried)) < MAX_NUMNODES )
    {
        struct page_info *pg;

        node_clear(node, untried);
        if ( cpumask_empty(&node_to_cpumask(node)) )
            continue;

        pg = alloc_on_node(d, order, node);
        if ( pg )
            return pg;

        has_room |= avail_node_guest_pages(node, d) >> order;
    }

    /* Small pages near the CPUs are faster than a superpage far from them. */
    return has_room ? NULL : alloc_on_node(d, order, NUMA_NO_NODE);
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
