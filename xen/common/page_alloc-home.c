/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Part of page_alloc.c: memory for a domain that prefers some nodes.
 *
 * A dirty page is scrubbed once, but a remote page is slow on every access.  So
 * dirty memory at home (on the nodes of the domain's node affinity) comes
 * before clean memory elsewhere.  When the home nodes have no memory left, the
 * other nodes are tried in order of their distance from home.
 *
 * Locking: heap_lock is held.  The node affinity is read without its lock, as
 * in get_free_buddy(), and only once.
 */

#ifdef CONFIG_NODE_AFFINITY

/* The most that is scrubbed in one go just to stay at home: 2MiB. */
#define HOME_SCRUB_ORDER (21 - PAGE_SHIFT)

static bool wants_home_memory(const struct domain *d, unsigned int memflags)
{
    return d && MEMF_get_node(memflags) == NUMA_NO_NODE &&
           !nodes_subset(node_online_map, d->node_affinity);
}

static nodeid_t nearest_node(const nodemask_t *home, const nodemask_t *others)
{
    unsigned int from, to, least = UINT_MAX;
    nodeid_t nearest = NUMA_NO_NODE;

    for_each_node_mask ( to, *others )
        for_each_node_mask ( from, *home )
        {
            unsigned int distance = __node_distance(from, to);

            if ( distance < least )
            {
                least = distance;
                nearest = to;
            }
        }

    return nearest;
}

static struct page_info *get_buddy_near_home(
    unsigned int zone_lo, unsigned int zone_hi, unsigned int order,
    unsigned int memflags, const struct domain *d)
{
    nodemask_t home = d->node_affinity, others = NODE_MASK_NONE;
    unsigned int at_home = memflags | MEMF_exact_node, node;
    unsigned long left_at_home = 0;
    struct page_info *pg;
    /*
     * A domain builder that is refused a superpage asks for smaller pages,
     * which may still fit at home.  Xen has no such fallback when it allocates
     * its own buffers for a domain (MEMF_no_refcount).
     */
    bool can_refuse = order >= HOME_SCRUB_ORDER && !d->creation_finished &&
                      !(memflags & MEMF_no_refcount) &&
                      system_state == SYS_STATE_active;

    ASSERT(spin_is_locked(&heap_lock));

    /*
     * After a failure, alloc_domheap_pages() tries again with the DMA reserve
     * included.  Refuse that too: the builder should try smaller pages first.
     */
    if ( can_refuse && zone_lo <= last_reserved_zone() &&
         zone_hi > last_reserved_zone() )
        return NULL;

    /*
     * Above HOME_SCRUB_ORDER, take only clean memory at home.  Scrubbing a page
     * that large cannot be preempted, whereas a series of smaller ones can.
     */
    if ( can_refuse && order > HOME_SCRUB_ORDER )
        return get_free_buddy(zone_lo, zone_hi, order, at_home, d);

    pg = get_any_buddy(zone_lo, zone_hi, order, at_home, d);
    if ( pg || (memflags & MEMF_exact_node) )
        return pg;

    /* Leave out full nodes first: the search by distance is quadratic. */
    nodes_and(home, home, node_online_map);
    for_each_online_node ( node )
    {
        unsigned long pages = less(avail_in_zones(node, zone_lo, zone_hi),
                                   node_held[node] - held_by(d, node));

        if ( nodemask_test(node, &home) )
            left_at_home += pages;
        else if ( pages >> order )
            node_set(node, others);
    }

    if ( can_refuse && (left_at_home >> order) )
        return NULL;

    while ( !pg && (node = nearest_node(&home, &others)) != NUMA_NO_NODE )
    {
        node_clear(node, others);
        pg = get_any_buddy(zone_lo, zone_hi, order, at_home | MEMF_node(node),
                           d);
    }

    return pg;
}

#else

#define wants_home_memory(d, memflags) false
#define get_buddy_near_home get_any_buddy

#endif

/*
 * Local variables:
 * mode: C
 * c-file-style: "BSD"
 * c-basic-offset: 4
 * tab-width: 4
 * indent-tabs-mode: nil
 * End:
 */
