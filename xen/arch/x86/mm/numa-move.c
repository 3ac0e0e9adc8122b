/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Moving a running domain's pages to the nodes of its node affinity.
 *
 * The unit of work is a chunk, an aligned 2MiB of the guest's address space.
 * New pages are allocated first, without an owner.  Then, with the domain
 * paused and its p2m locked, each old page is frozen, copied, replaced in the
 * p2m, scrubbed and freed.  Between chunks nothing is left half done.
 *
 * Freezing a page sets its reference count to 0, and succeeds only if the one
 * reference is the allocation's.  So a page stays where it is if a grant, a
 * foreign mapping or Xen itself holds it, and nobody can take a reference to a
 * page while it is copied.  Code that looks up a GFN with neither the p2m lock
 * nor a reference is safe too: it only uses the p2m type, or logs the MFN.
 * DMA holds no reference, so a domain with any access to a device is refused.
 *
 * Locking, outermost first:
 * - The domctl lock keeps the domain from dying, from gaining a device and from
 *   entering log-dirty mode.
 * - The p2m lock keeps entries in place.  It is taken after the pause, because
 *   a vCPU that is being switched out needs it for its runstate area.
 * - d->page_alloc_lock is held while d->tot_pages counts both the old and the
 *   new pages, so that no allocation sees the inflated total.
 */

#include <xen/domain_page.h>
#include <xen/event.h>
#include <xen/iocap.h>
#include <xen/ioreq.h>
#include <xen/sched.h>
#include <xen/vm_event.h>

#include <asm/hvm/nestedhvm.h>
#include <asm/mem_paging.h>
#include <asm/mem_sharing.h>
#include <asm/numa-move.h>
#include <asm/p2m.h>
#include <asm/paging.h>

#include "mm-locks.h"
#include "p2m.h"

#define CHUNK_ORDER PAGE_ORDER_2M
#define CHUNK_PAGES (1U << CHUNK_ORDER)
/* A call holds up other domctls, so it returns once it has copied 16MiB. */
#define CALL_PAGES  (8 * CHUNK_PAGES)

#define ONLY_ALLOCATED (PGC_allocated | 1)

struct move {
    struct domain *d;
    struct p2m_domain *p2m;
    struct xen_domctl_numa_move *op;
    nodemask_t home;

    /*
     * The chunk, as survey() last saw it.  A plain page is ordinary writable
     * RAM that the domain owns.  An away page is a plain one outside @home.
     */
    unsigned long gfn;
    struct page_info *page[CHUNK_PAGES];    /* NULL unless it is plain RAM. */
    unsigned int order;                     /* Of the first p2m entry. */
    unsigned int plain, away;
};

static unsigned int obstacle(const struct domain *d)
{
    if ( d->is_dying )
        return XEN_NUMA_OBSTACLE_DYING;
    if ( d == current->domain || is_hardware_domain(d) || is_control_domain(d) )
        return XEN_NUMA_OBSTACLE_CONTROL;
    if ( is_iommu_enabled(d) || cache_flush_permitted(d) )
        return XEN_NUMA_OBSTACLE_PASSTHROUGH;
    if ( d->vnuma )
        return XEN_NUMA_OBSTACLE_VNUMA;
    if ( d->outstanding_pages )
        return XEN_NUMA_OBSTACLE_BUILDING;
    if ( paging_mode_log_dirty(d) )
        return XEN_NUMA_OBSTACLE_LOG_DIRTY;
    if ( !is_hvm_domain(d) )
        return XEN_NUMA_OBSTACLE_PV;
    if ( !hap_enabled(d) )
        return XEN_NUMA_OBSTACLE_SHADOW;
    if ( nestedhvm_enabled(d) )
        return XEN_NUMA_OBSTACLE_NESTED;
    if ( d->arch.hvm.params[HVM_PARAM_ALTP2M] )
        return XEN_NUMA_OBSTACLE_ALTP2M;
    if ( p2m_get_hostp2m(d)->pod.entry_count || p2m_get_hostp2m(d)->pod.count )
        return XEN_NUMA_OBSTACLE_POD;
    if ( mem_sharing_enabled(d) )
        return XEN_NUMA_OBSTACLE_SHARING;
    if ( mem_paging_enabled(d) )
        return XEN_NUMA_OBSTACLE_PAGING;

    return XEN_NUMA_OBSTACLE_NONE;
}

static bool is_away(const struct move *m, const struct page_info *pg)
{
    return pg && !nodemask_test(phys_to_nid(page_to_maddr(pg)), &m->home);
}

/* Only a hint, to avoid pausing the domain in vain.  freeze() decides. */
static bool is_in_use(const struct page_info *pg)
{
    return ACCESS_ONCE(pg->count_info) != ONLY_ALLOCATED;
}

static struct page_info *plain_page(const struct move *m, unsigned long gfn,
                                    mfn_t mfn)
{
    struct page_info *pg = mfn_valid(mfn) ? mfn_to_page(mfn) : NULL;

    return pg && page_get_owner(pg) == m->d && !is_special_page(pg) &&
           get_gpfn_from_mfn(mfn_x(mfn)) == gfn ? pg : NULL;
}

static void survey(struct move *m)
{
    unsigned int i = 0;

    ASSERT(p2m_locked_by_me(m->p2m));

    m->plain = m->away = 0;

    while ( i < CHUNK_PAGES )
    {
        unsigned int order = 0, end;
        p2m_access_t a;
        p2m_type_t t;
        mfn_t mfn = m->p2m->get_entry(m->p2m, _gfn(m->gfn + i), &t, &a, 0,
                                      &order, NULL);
        bool ram = t == p2m_ram_rw && a == p2m_access_rwx;

        if ( !i )
            m->order = order;

        for ( end = order < CHUNK_ORDER ? i + 1 : CHUNK_PAGES; i < end; i++ )
        {
            m->page[i] = ram ? plain_page(m, m->gfn + i, mfn) : NULL;
            m->plain += !!m->page[i];
            m->away += is_away(m, m->page[i]);
            mfn = mfn_add(mfn, 1);
        }
    }
}

/*
 * Add rather than store, to keep the state bits of count_info, which
 * offline_page() may change at any time.
 */
static void add_to_count(struct page_info *pg, unsigned long references)
{
    (void)arch_fetch_and_add(&pg->count_info, references);
}

static void thaw(struct page_info *const *pages, unsigned int nr)
{
    while ( nr-- )
        add_to_count(pages[nr], ONLY_ALLOCATED);
}

/* Freeze all of the pages or, on failure, none of them. */
static bool freeze(struct page_info *const *pages, unsigned int nr)
{
    unsigned int i;

    for ( i = 0; i < nr; i++ )
        if ( cmpxchg(&pages[i]->count_info, ONLY_ALLOCATED, 0) !=
             ONLY_ALLOCATED )
        {
            thaw(pages, i);
            return false;
        }

    return true;
}

/*
 * Free the old pages.  They keep their owner until they are freed, so that the
 * heap flushes stale TLB entries before it reuses them.  The heap does not
 * scrub a live domain's pages, so scrub them here.
 */
static void free_frozen(struct domain *d, struct page_info *const *pages,
                        unsigned int nr)
{
    unsigned int i;

    for ( i = 0; i < nr; i++ )
        scrub_one_page(pages[i]);

    spin_lock_recursive(&d->page_alloc_lock);

    /*
     * Account for the new pages, which were assigned with MEMF_no_refcount.
     * The old pages stay in the total until put_page() frees them.
     */
    if ( domain_adjust_tot_pages(d, nr) < 2 * nr )
        ASSERT_UNREACHABLE();

    for ( i = 0; i < nr; i++ )
    {
        add_to_count(pages[i], 1);
        put_page(pages[i]);
    }

    spin_unlock_recursive(&d->page_alloc_lock);
}

/*
 * Replace the 2^@order pages at @index of the chunk with @new, mapped by one
 * p2m entry.  Frees @new on failure.
 */
static void replace(struct move *m, unsigned int index, struct page_info *new,
                    unsigned int order)
{
    struct page_info *const *old = &m->page[index];
    unsigned int i, nr = 1U << order, away = order ? m->away : 1;
    gfn_t gfn = _gfn(m->gfn + index);
    mfn_t mfn = page_to_mfn(new);

    ASSERT(p2m_locked_by_me(m->p2m) && atomic_read(&m->d->pause_count));

    if ( !freeze(old, nr) )
    {
        m->op->in_use += away;
        goto free_new;
    }

    for ( i = 0; i < nr; i++ )
        copy_domain_page(mfn_add(mfn, i), page_to_mfn(old[i]));
    m->op->copied += nr;

    if ( p2m_set_entry(m->p2m, gfn, mfn, order, p2m_ram_rw, p2m_access_rwx) )
    {
        m->op->no_room += away;
        goto thaw_old;
    }

    /* Fails only for a dying domain. */
    if ( assign_pages(new, nr, m->d, MEMF_no_refcount) )
    {
        ASSERT_UNREACHABLE();
        BUG_ON(p2m_set_entry(m->p2m, gfn, INVALID_MFN, order, p2m_invalid,
                             p2m_access_rwx));
        goto thaw_old;
    }

    for ( i = 0; i < nr; i++ )
        set_gpfn_from_mfn(mfn_x(mfn) + i, gfn_x(gfn) + i);

    /*
     * EPT needs this flush.  NPT does not: pausing the domain switched its
     * vCPUs out, which retired their ASIDs.
     */
    p2m_tlb_flush_sync(m->p2m);
    free_frozen(m->d, old, nr);

    m->op->moved += away;
    if ( order )
        m->op->moved_large += away;

    return;

 thaw_old:
    thaw(old, nr);
 free_new:
    /* The heap scrubs pages that have no owner. */
    free_domheap_pages(new, order);
}

static struct page_info *alloc_at_home(struct domain *d, unsigned int order)
{
    return alloc_domheap_pages(d, order,
                               MEMF_no_owner | MEMF_exact_node | MEMF_no_dma);
}

/*
 * Pause the domain, lock its p2m and survey the chunk again.  Returns false if
 * there is now an obstacle.  Call resume() in either case.
 */
static bool hold_still(struct move *m)
{
    domain_pause(m->d);
    p2m_lock(m->p2m);

    survey(m);
    m->op->obstacle = obstacle(m->d);

    return !m->op->obstacle;
}

static void resume(struct move *m)
{
    p2m_unlock(m->p2m);
    domain_unpause(m->d);
}

/*
 * Move the chunk into one 2MiB page, even if it is made of 4KiB pages now.
 * Returns false only if the node affinity has no free 2MiB page.
 */
static bool move_whole(struct move *m)
{
    struct page_info *new = alloc_at_home(m->d, CHUNK_ORDER);

    if ( !new )
        return false;

    if ( hold_still(m) && m->plain == CHUNK_PAGES )
        replace(m, 0, new, CHUNK_ORDER);
    else
    {
        m->op->in_use += m->away;
        free_domheap_pages(new, CHUNK_ORDER);
    }

    resume(m);

    return true;
}

static bool may_move_singly(const struct move *m)
{
    return m->order < CHUNK_ORDER || (m->op->flags & XEN_NUMA_MOVE_SPLIT);
}

static void move_singly(struct move *m, unsigned int wanted)
{
    struct page_info *new;
    PAGE_LIST_HEAD(spare);
    unsigned int i, got;

    for ( got = 0; got < wanted && (new = alloc_at_home(m->d, 0)); got++ )
        page_list_add_tail(new, &spare);

    if ( !got )
    {
        m->op->no_room += wanted;
        m->op->in_use += m->away - wanted;
        return;
    }

    if ( hold_still(m) && may_move_singly(m) )
        for ( i = 0; i < CHUNK_PAGES; i++ )
        {
            if ( !is_away(m, m->page[i]) )
                continue;

            if ( is_in_use(m->page[i]) )
                m->op->in_use++;
            else if ( (new = page_list_remove_head(&spare)) )
                replace(m, i, new, 0);
            else if ( got < wanted )
                m->op->no_room++;
            else /* No spare: it was in use when move_chunk() counted. */
                m->op->in_use++;
        }

    resume(m);

    while ( (new = page_list_remove_head(&spare)) )
        free_domheap_page(new);
}

static void move_chunk(struct move *m)
{
    unsigned int i, in_use = 0, movable = 0;

    p2m_lock(m->p2m);
    survey(m);
    for ( i = 0; m->away && i < CHUNK_PAGES; i++ )
    {
        if ( m->page[i] && is_in_use(m->page[i]) )
            in_use++;
        else
            movable += is_away(m, m->page[i]);
    }
    p2m_unlock(m->p2m);

    if ( !m->away ||
         (m->plain == CHUNK_PAGES && !in_use && hap_has_2mb && move_whole(m)) )
        return;

    if ( may_move_singly(m) )
        move_singly(m, movable);
    else if ( in_use )
        m->op->in_use += m->away;
    else
        m->op->no_room += m->away;
}

int numa_move_domctl(struct domain *d, struct xen_domctl_numa_move *op)
{
    unsigned int most = min(op->max_pages, CALL_PAGES);
    struct move *m;

    if ( (op->flags & ~XEN_NUMA_MOVE_SPLIT) || (op->gfn & (CHUNK_PAGES - 1)) )
        return -EINVAL;

    op->copied = op->moved = op->moved_large = op->in_use = op->no_room = 0;
    op->obstacle = obstacle(d);
    if ( op->obstacle || !most )
        return op->obstacle ? -EBUSY : 0;

    m = xmalloc(struct move);
    if ( !m )
        return -ENOMEM;

    m->d = d;
    m->p2m = p2m_get_hostp2m(d);
    m->op = op;
    m->home = d->node_affinity;

    do {
        if ( op->gfn > m->p2m->max_mapped_pfn )
        {
            op->gfn = XEN_NUMA_MOVE_DONE;
            break;
        }

        m->gfn = op->gfn;
        move_chunk(m);

        /* A hole in the p2m can be of any size, so skip it in one step. */
        op->gfn = (m->gfn | ((1UL << (m->plain ? 0 : m->order)) - 1) |
                   (CHUNK_PAGES - 1)) + 1;
    } while ( !op->obstacle && op->copied < most &&
              !hypercall_preempt_check() );

    xfree(m);

    /*
     * Ask the device model to drop its cached mappings, which may be all that
     * keeps the pages in use.
     */
    if ( op->in_use )
        ioreq_request_mapcache_invalidate(d);

    return op->obstacle ? -EBUSY : 0;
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
