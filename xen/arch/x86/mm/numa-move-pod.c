/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Moving a domain's populate-on-demand (PoD) cache to its node affinity, and a
 * page that leaves the cache to the pnode of its GFN.
 *
 * The cache holds zeroed pages that no p2m entry maps, so a page is exchanged
 * for a new zeroed one without a copy or a flush.  Its two lists change between
 * calls, so no position in them can be kept.  Instead, the first page of a list
 * goes to the end once it has been looked at.
 *
 * Locking: the PoD lock guards the lists.  A move drops it to allocate and
 * clear pages, because a vCPU may be waiting for it with the p2m locked.
 */

#include <xen/domain_page.h>

#include "numa-move-private.h"

#include "mm-locks.h"
#include "p2m.h"

/* Freeze all of the pages or, on failure, none of them. */
static bool freeze_all(struct page_info *pg, unsigned int nr)
{
    unsigned int i;

    for ( i = 0; i < nr; i++ )
        if ( !freeze(pg + i) )
        {
            while ( i-- )
                thaw(pg + i);
            return false;
        }

    return true;
}

/* Send the list's first page to the end, and return it, or NULL if none. */
static struct page_info *rotate(struct move *m, struct page_list_head *list)
{
    struct page_info *pg;

    pod_lock(m->p2m);
    pg = page_list_remove_head(list);
    if ( pg )
        page_list_add_tail(pg, list);
    pod_unlock(m->p2m);

    return pg;
}

static struct page_info *cleared(struct page_info *pg, unsigned int order)
{
    unsigned int i;

    for ( i = 0; pg && i < (1U << order); i++ )
        clear_domain_page(page_to_mfn(pg + i));

    return pg;
}

static void take_off_page_list(struct domain *d, struct page_info *pg,
                               unsigned int nr)
{
    nrspin_lock(&d->page_alloc_lock);
    while ( nr-- )
        page_list_del(pg++, &d->page_list);
    nrspin_unlock(&d->page_alloc_lock);
}

/* Get @nr zeroed blocks of 2^@order pages or, on failure, none. */
static bool alloc_zeroed(struct move *m, unsigned int nr, unsigned int order,
                         struct page_list_head *spare)
{
    while ( nr-- )
    {
        struct page_info *pg = cleared(numa_move_alloc(m, order), order);

        if ( !pg )
        {
            free_spare_pages(spare);
            return false;
        }

        page_list_add_tail(pg, spare);
    }

    return true;
}

/* Give the domain a new block, and put it in the cache. */
static void add_to_cache(struct move *m, struct page_info *pg,
                         unsigned int order)
{
    struct pod_cache *cache = pod_cache_of(m->p2m, page_to_nid(pg));
    struct domain *d = m->d;

    ASSERT(pod_locked_by_me(m->p2m));

    /* This fails only for a dying domain, which the domctl lock rules out. */
    BUG_ON(assign_pages(pg, 1U << order, d, MEMF_no_refcount));
    take_off_page_list(d, pg, 1U << order);
    page_list_add_tail(pg, order ? &cache->super : &cache->single);
}

/* Replace the 2^@order pages at @old, which rotate() has just returned. */
static void replace_cached(struct move *m, struct page_list_head *list,
                           struct page_info *old, unsigned int order)
{
    unsigned int nr = 1U << order, new_order = order;
    struct page_info *new;
    PAGE_LIST_HEAD(spare);
    bool frozen;

    if ( !alloc_zeroed(m, 1, order, &spare) )
    {
        new_order = 0;
        if ( !order || !(m->op->flags & XEN_NUMA_MOVE_SPLIT) ||
             !alloc_zeroed(m, nr, 0, &spare) )
        {
            m->op->no_room += nr;
            return;
        }
    }

    m->op->copied += nr;

    pod_lock(m->p2m);

    /* If @old is no longer the last page, it may have left the cache. */
    frozen = !page_list_empty(list) && page_list_last(list) == old &&
             freeze_all(old, nr);
    if ( frozen )
    {
        page_list_del(old, list);
        while ( (new = page_list_remove_head(&spare)) )
            add_to_cache(m, new, new_order);
    }

    pod_unlock(m->p2m);

    if ( !frozen )
    {
        while ( (new = page_list_remove_head(&spare)) )
            free_domheap_pages(new, new_order);
        m->op->in_use += nr;
        return;
    }

    free_replaced_pages(old, order);
    m->op->moved += nr;
    if ( new_order )
        m->op->moved_large += nr;
}

/* If each node has a cache, one that is away and has pages.  Else the first. */
static struct pod_cache *cache_to_move(const struct move *m)
{
    struct pod_cache *cache;
    unsigned int node;

    pod_lock(m->p2m);

    for ( node = m->p2m->pod.nr_caches - 1; node; node-- )
        if ( !nodemask_test(node, &m->home) &&
             !pod_cache_is_empty(pod_cache_of(m->p2m, node)) )
            break;
    cache = pod_cache_of(m->p2m, node);

    pod_unlock(m->p2m);

    return cache;
}

void numa_move_pod_cache(struct move *m)
{
    struct pod_cache *cache = cache_to_move(m);
    struct page_list_head *super = &cache->super, *single = &cache->single;
    struct page_info *pg = rotate(m, super), *first_left = NULL;
    unsigned int i;

    if ( is_away(m, pg) )
        replace_cached(m, super, pg, CHUNK_ORDER);

    for ( i = 0; i < CHUNK_PAGES; i++ )
    {
        /* A short list comes round to a page that has been looked at. */
        pg = rotate(m, single);
        if ( !pg || pg == first_left )
            break;

        if ( is_away(m, pg) )
            replace_cached(m, single, pg, 0);
        else if ( !first_left )
            first_left = pg;
    }
}

/*
 * A balloon seldom takes alike from each virtual node, so one node's cache runs
 * out while another's has pages.  The PoD lock keeps a dying domain's page list
 * from being emptied meanwhile: see p2m_pod_empty_cache().
 */
struct page_info *numa_move_pod_page(struct p2m_domain *p2m,
                                     struct page_info *pg, unsigned int order,
                                     unsigned int node)
{
    struct domain *d = p2m->domain;
    unsigned int i, nr = 1U << order;
    struct page_info *new;

    ASSERT(pod_locked_by_me(p2m));

    if ( node == NUMA_NO_NODE || node == page_to_nid(pg) ||
         !(new = cleared(alloc_on_node(d, order, node), order)) )
        return pg;

    if ( !freeze_all(pg, nr) )
        goto keep;

    if ( assign_pages(new, nr, d, MEMF_no_refcount) )
    {
        for ( i = 0; i < nr; i++ )
            thaw(pg + i);
        goto keep;
    }

    take_off_page_list(d, pg, nr);
    free_replaced_pages(pg, order);

    return new;

 keep:
    free_domheap_pages(new, order);

    return pg;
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
