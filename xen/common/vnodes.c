/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Keeping each virtual node of a domain on its pnode.
 *
 * A guest reads its virtual topology once, when it boots.  Only the map from
 * virtual nodes to pnodes can usefully change after that, and the toolstack
 * changes it by repeating XEN_DOMCTL_setvnumainfo.  Xen follows the map: a
 * vCPU's home is its pnode, and a new page comes from the pnode of its GFN.
 * Xen also counts where each virtual node's memory is.
 *
 * The counts have to start from an empty p2m.  So Xen follows only a topology
 * that an HVM or PVH domain is given before it has memory, and stops for good
 * if the topology is replaced with a different one.  A host with one node has
 * nothing to follow.
 *
 * Locking:
 * - d->vnodes is set once, and freed with the domain.  Its ranges and its map
 *   of vCPUs never change, so they are read without a lock.
 * - The cpupool lock serialises changes of the pnodes, and guards node_time.  A
 *   pnode is read without it.  Each change is followed by an update of all the
 *   scheduling units.
 * - The p2m lock serialises changes of the page counts, which are read without
 *   it.
 */

#include <xen/domain.h>
#include <xen/mm.h>
#include <xen/vnodes.h>

/* The smallest superpage. */
#define LARGE_ORDER (21 - PAGE_SHIFT)

static void free_vnodes(struct vnodes *vnodes)
{
    if ( vnodes )
    {
        xfree(vnodes->range);
        xfree(vnodes->of_vcpu);
        xfree(vnodes);
    }
}

void vnodes_destroy(struct domain *d)
{
    free_vnodes(d->vnodes);
    d->vnodes = NULL;
}

static bool can_follow(const struct domain *d, const struct vnuma_info *info)
{
    unsigned int i;

    for ( i = 0; i < info->nr_vmemranges; i++ )
        if ( info->vmemrange[i].nid >= info->nr_vnodes )
            return false;

    return is_hvm_domain(d) && !d->creation_finished && !domain_tot_pages(d);
}

static bool is_same_topology(const struct domain *d,
                             const struct vnuma_info *info)
{
    const struct vnodes *vnodes = d->vnodes;

    return vnodes->nr == info->nr_vnodes &&
           vnodes->nr_ranges == info->nr_vmemranges &&
           !memcmp(vnodes->range, info->vmemrange,
                   vnodes->nr_ranges * sizeof(*vnodes->range)) &&
           !memcmp(vnodes->of_vcpu, info->vcpu_to_vnode,
                   d->max_vcpus * sizeof(*vnodes->of_vcpu));
}

static void set_pnodes(struct vnodes *vnodes, const struct vnuma_info *info)
{
    unsigned int i;

    for ( i = 0; i < vnodes->nr; i++ )
        ACCESS_ONCE(vnodes->vnode[i].pnode) = info->vnode_to_pnode[i];
}

static int start_following(struct domain *d, const struct vnuma_info *info)
{
    struct vnodes *vnodes = xzalloc_flex_struct(struct vnodes, vnode,
                                                info->nr_vnodes);

    if ( !vnodes )
        return -ENOMEM;

    vnodes->nr = info->nr_vnodes;
    vnodes->nr_ranges = info->nr_vmemranges;
    vnodes->range = xmalloc_array(struct xen_vmemrange, vnodes->nr_ranges);
    vnodes->of_vcpu = xmalloc_array(unsigned int, d->max_vcpus);
    if ( !vnodes->range || !vnodes->of_vcpu )
    {
        free_vnodes(vnodes);
        return -ENOMEM;
    }

    memcpy(vnodes->range, info->vmemrange,
           vnodes->nr_ranges * sizeof(*vnodes->range));
    memcpy(vnodes->of_vcpu, info->vcpu_to_vnode,
           d->max_vcpus * sizeof(*vnodes->of_vcpu));
    set_pnodes(vnodes, info);

    smp_wmb(); /* Readers take no lock. */
    ACCESS_ONCE(d->vnodes) = vnodes;

    return 0;
}

/*
 * An explicit node affinity changes with the pnodes.  Otherwise a toolstack that
 * died between two calls would leave a virtual node outside it.
 */
static int remap(struct domain *d, const struct vnuma_info *info)
{
    nodemask_t pnodes = NODE_MASK_NONE;
    bool changed = false;
    unsigned int i;

    for ( i = 0; i < info->nr_vnodes; i++ )
    {
        changed |= d->vnodes->vnode[i].pnode != info->vnode_to_pnode[i];
        node_set(info->vnode_to_pnode[i], pnodes);
    }

    if ( changed && !d->auto_node_affinity &&
         domain_set_node_affinity(d, &pnodes) )
        return -EINVAL;

    set_pnodes(d->vnodes, info);

    return 0;
}

int vnodes_update(struct domain *d, const struct vnuma_info *info)
{
    int rc = 0;

    if ( num_online_nodes() == 1 )
        return 0;

    cpupool_lock_acquire();

    if ( !d->vnodes )
        rc = can_follow(d, info) ? start_following(d, info) : 0;
    else if ( is_same_topology(d, info) )
        rc = remap(d, info);
    else
        ACCESS_ONCE(d->vnodes->is_stale) = true;

    /* A domain loses its units only once it is dying, and under this lock. */
    if ( d->vnodes && !d->is_dying )
        sched_pnodes_changed(d);

    cpupool_lock_release();

    return rc;
}

/* How many of the @nr pages from @gfn are in the range. */
static unsigned long overlap(const struct xen_vmemrange *range,
                             unsigned long gfn, unsigned long nr)
{
    unsigned long start = max_t(unsigned long, gfn, PFN_DOWN(range->start));
    unsigned long end = min_t(unsigned long, gfn + nr, PFN_DOWN(range->end));

    return end > start ? end - start : 0;
}

nodeid_t vnodes_lookup(const struct domain *d, unsigned long gfn,
                       unsigned long nr, nodemask_t *pnodes)
{
    const struct vnodes *vnodes = domain_vnodes(d);
    nodeid_t pnode = NUMA_NO_NODE;
    unsigned int i;

    nodes_clear(*pnodes);

    for ( i = 0; vnodes && i < vnodes->nr_ranges; i++ )
        if ( overlap(&vnodes->range[i], gfn, nr) )
        {
            pnode = ACCESS_ONCE(vnodes->vnode[vnodes->range[i].nid].pnode);
            __set_bit(pnode, nodemask_bits(pnodes));
        }

    return pnode;
}

unsigned long vnodes_spread_gfn(const struct domain *d, unsigned int n)
{
    const struct vnodes *vnodes = domain_vnodes(d);
    unsigned long pages = 0;
    unsigned int i;

    if ( !vnodes )
        return 0;

    for ( i = 0; i < vnodes->nr_ranges; i++ )
        pages += overlap(&vnodes->range[i], 0, ULONG_MAX);

    /* Any number of multiples of the golden ratio are evenly spread. */
    pages = (pages * (n * 0x9e3779b9U >> 16)) >> 16;

    for ( i = 0; i < vnodes->nr_ranges; i++ )
    {
        unsigned long size = overlap(&vnodes->range[i], 0, ULONG_MAX);

        if ( pages < size )
            return PFN_DOWN(vnodes->range[i].start);
        pages -= size;
    }

    return 0;
}

void vnodes_count(struct vnodes *vnodes, unsigned long gfn, unsigned long nr,
                  nodeid_t node, int change)
{
    unsigned int i;

    for ( i = 0; i < vnodes->nr_ranges; i++ )
        vnodes->vnode[vnodes->range[i].nid].pages[node] +=
            change * overlap(&vnodes->range[i], gfn, nr);
}

struct page_info *alloc_pages_for_gfn(struct domain *d, unsigned long gfn,
                                      unsigned int order, unsigned int memflags)
{
    nodemask_t pnodes;
    nodeid_t pnode = vnodes_lookup(d, gfn, 1UL << order, &pnodes);

    /* Have the toolstack use smaller pages where two virtual nodes meet. */
    if ( !d->creation_finished && nodes_weight(pnodes) > 1 )
        return NULL;

    if ( pnode != NUMA_NO_NODE && MEMF_get_node(memflags) == NUMA_NO_NODE )
    {
        struct page_info *pg = alloc_domheap_pages(
            d, order,
            memflags | MEMF_node(pnode) | MEMF_exact_node | MEMF_no_dma);

        /*
         * A domain builder that is refused a superpage asks for smaller pages,
         * which may still fit on the pnode.
         */
        if ( pg || (order >= LARGE_ORDER && !d->creation_finished &&
                    (avail_node_guest_pages(pnode, d) >> LARGE_ORDER)) )
            return pg;
    }

    return alloc_domheap_pages(d, order, memflags);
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
