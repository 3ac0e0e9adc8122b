/* SPDX-License-Identifier: GPL-2.0-only */
/* What the parts of XEN_DOMCTL_numa_move share.  See numa-move.c. */
#ifndef __X86_MM_NUMA_MOVE_PRIVATE_H__
#define __X86_MM_NUMA_MOVE_PRIVATE_H__

#include <xen/sched.h>

#include <asm/p2m.h>

#define CHUNK_ORDER PAGE_ORDER_2M
#define CHUNK_PAGES (1U << CHUNK_ORDER)

/* The state of one call. */
struct move {
    struct domain *d;
    struct p2m_domain *p2m;
    struct xen_domctl_numa_move *op;
    s_time_t stall;     /* How long the average running vCPU has waited. */

    /*
     * The nodes where the pages at hand may stay, and the one that the others
     * go to.  NUMA_NO_NODE stands for any node of the node affinity.
     */
    nodemask_t home;
    nodeid_t target;

    /*
     * The chunk, as survey() last saw it.  A plain page is ordinary writable
     * RAM that the domain owns.  An away page is a plain one outside @home.
     */
    unsigned long gfn;
    struct page_info *page[CHUNK_PAGES];    /* NULL unless it is plain RAM. */
    unsigned int order;                     /* Of the p2m entries. */
    unsigned int plain, away;

    /* The pages that the domain has lost, and that are yet to be freed. */
    struct page_list_head replaced;
};

static inline bool is_away(const struct move *m, const struct page_info *pg)
{
    return pg && !nodemask_test(page_to_nid(pg), &m->home);
}

/* The pages have no owner, and are not scrubbed: overwrite all of each. */
static inline struct page_info *alloc_on_node(struct domain *d,
                                              unsigned int order, nodeid_t node)
{
    return alloc_domheap_pages(d, order,
                               MEMF_no_owner | MEMF_node(node) |
                               MEMF_exact_node | MEMF_no_dma | MEMF_no_scrub);
}

static inline void free_spare_pages(struct page_list_head *spare)
{
    struct page_info *pg;

    while ( (pg = page_list_remove_head(spare)) )
        free_domheap_page(pg);
}

#define ONLY_ALLOCATED (PGC_allocated | 1)

/*
 * Only a hint, until the page is frozen.  A page that was once mapped uncached
 * counts as in use, because a cached copy of it could be stale.
 */
static inline bool is_in_use(const struct page_info *pg)
{
    return ACCESS_ONCE(pg->count_info) != ONLY_ALLOCATED ||
           (ACCESS_ONCE(pg->u.inuse.type_info) & PGT_non_coherent);
}

/*
 * Add rather than store, to keep the state bits of count_info, which
 * offline_page() may change at any time.
 */
static inline void thaw(struct page_info *pg)
{
    (void)arch_fetch_and_add(&pg->count_info, ONLY_ALLOCATED);
}

static inline bool freeze(struct page_info *pg)
{
    if ( cmpxchg(&pg->count_info, ONLY_ALLOCATED, 0) != ONLY_ALLOCATED )
        return false;

    if ( !(pg->u.inuse.type_info & PGT_non_coherent) )
        return true;

    thaw(pg);

    return false;
}

/* Set m->home and m->target for the chunk at @gfn. */
void numa_move_aim(struct move *m, unsigned long gfn);

/* As alloc_on_node(), for the chunk at which @m is aimed. */
struct page_info *numa_move_alloc(const struct move *m, unsigned int order);

/* Look at up to 2MiB each of the PoD cache's superpages and single pages. */
void numa_move_pod_cache(struct move *m);

#endif /* __X86_MM_NUMA_MOVE_PRIVATE_H__ */
