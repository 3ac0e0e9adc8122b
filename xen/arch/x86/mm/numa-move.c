/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Moving a running domain's pages to the nodes of its node affinity, or to the
 * pnodes of its virtual nodes.
 *
 * The unit of work is a chunk, an aligned 2MiB of the guest's address space.
 * New pages are allocated first, without an owner.  Then, with the p2m locked,
 * the old pages are frozen, unmapped, flushed from the TLBs and copied, and the
 * new pages are mapped.  The old pages are freed after the unlock.  Between
 * chunks nothing is left half done.  The domain is never paused.
 *
 * Nothing can use a page during or after its copy:
 * - Software needs a reference, or the p2m lock.  Freezing a page sets its
 *   reference count to 0, and succeeds only if the one reference is the
 *   allocation's.  So a page stays where it is if a grant, a foreign mapping or
 *   Xen itself holds it.  Hypercalls, emulation and grant operations that look
 *   a page up wait for the p2m lock, and never meet a frozen page.
 * - A vCPU needs a translation.  After the flush it has none, so it faults,
 *   waits for the p2m lock in hvm_hap_nested_page_fault(), and tries again.
 * - Code that looks up a GFN without the p2m lock uses only the type.  The
 *   emulator must not take the chunk for MMIO, so the unmapped entries have the
 *   type p2m_populate_on_demand, as during a PoD sweep.  Such a lookup may
 *   still be in a table that unmapping has freed.  The table stays intact until
 *   the p2m reuses it, which is after the copy at the earliest.
 * - DMA holds no reference, so a domain with any access to a device is refused.
 *   Only an IOMMU lets a device use the domain's addresses, and whether it has
 *   one is fixed at its creation.  Access to I/O memory or ports is granted
 *   without the domctl lock, so it is checked again for each chunk.  It lets
 *   the domain bypass the caches, which no vCPU can do to an unmapped chunk.
 *
 * One flush, before the copy, is enough.  Neither EPT nor NPT caches an entry
 * that is not present, so no translation to an old page is left when it is
 * freed.  (Leaving the old pages readable would need a second flush before the
 * new ones became writable, or one vCPU could miss another's write.)  The flush
 * interrupts the CPUs in d->dirty_cpumask, and waits for them.  Any other CPU
 * drops its translations before it next enters the domain: with EPT because it
 * is in ept.invalidate, and with NPT because write_ptbase() retires a CPU's
 * ASIDs whenever it loads a vCPU's state.
 *
 * Locking, outermost first:
 * - The domctl lock keeps the domain from dying and from entering log-dirty
 *   mode.
 * - The p2m lock keeps entries in place.  Obstacles are checked again with it
 *   held, for those that can arise without the domctl lock.
 * - d->page_alloc_lock guards d->page_list.  d->tot_pages never changes.
 */

#include <xen/domain_page.h>
#include <xen/event.h>
#include <xen/iocap.h>
#include <xen/ioreq.h>
#include <xen/sched.h>
#include <xen/vm_event.h>
#include <xen/vnodes.h>

#include <asm/hvm/nestedhvm.h>
#include <asm/mem_paging.h>
#include <asm/mem_sharing.h>
#include <asm/numa-move.h>
#include <asm/p2m.h>
#include <asm/paging.h>

#include "mm-locks.h"
#include "numa-move-private.h"
#include "p2m.h"

/* A call holds up other domctls, so it returns once it has copied 16MiB. */
#define CALL_PAGES (8 * CHUNK_PAGES)

/* So many 4KiB pages keep the p2m locked for about as long as one of 2MiB. */
#define BATCH_PAGES (CHUNK_PAGES / 4)

/* Above every GFN, op->gfn counts the pages of the PoD cache looked at. */
#define POD_CACHE_GFN (1UL << 60)

static unsigned int obstacle(const struct domain *d)
{
    if ( d->is_dying )
        return XEN_NUMA_OBSTACLE_DYING;
    if ( d == current->domain || is_hardware_domain(d) || is_control_domain(d) )
        return XEN_NUMA_OBSTACLE_CONTROL;
    if ( is_iommu_enabled(d) || cache_flush_permitted(d) )
        return XEN_NUMA_OBSTACLE_PASSTHROUGH;
    if ( d->vnuma && !domain_vnodes(d) )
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
    if ( mem_sharing_enabled(d) )
        return XEN_NUMA_OBSTACLE_SHARING;
    if ( mem_paging_enabled(d) )
        return XEN_NUMA_OBSTACLE_PAGING;

    return XEN_NUMA_OBSTACLE_NONE;
}

/* The M2P check leaves out a page that the guest has also mapped elsewhere. */
static struct page_info *plain_page(const struct move *m, unsigned long gfn,
                                    mfn_t mfn)
{
    struct page_info *pg = mfn_valid(mfn) ? mfn_to_page(mfn) : NULL;

    return pg && page_get_owner(pg) == m->d && !is_special_page(pg) &&
           get_gpfn_from_mfn(mfn_x(mfn)) == gfn ? pg : NULL;
}

/*
 * Fill in m->page[], m->order and the counts for the pages of the chunk at
 * m->gfn from index @i up to @limit.  The caller holds the p2m lock, for
 * reading or for writing.
 */
static void survey(struct move *m, unsigned int i, unsigned int limit)
{
    memset(m->page, 0, sizeof(m->page));
    m->order = m->plain = m->away = 0;

    while ( i < limit )
    {
        unsigned int order = 0, end;
        p2m_access_t a;
        p2m_type_t t;
        mfn_t mfn = m->p2m->get_entry(m->p2m, _gfn(m->gfn + i), &t, &a, 0,
                                      &order, NULL);

        end = order < CHUNK_ORDER ? i + 1 : limit;

        if ( t != p2m_ram_rw || a != p2m_access_rwx )
        {
            if ( end == limit )
                break;
            i = min_t(unsigned long, limit,
                      p2m_skip_holes(m->p2m, m->gfn + end) - m->gfn);
            continue;
        }

        for ( m->order = order; i < end; i++, mfn = mfn_add(mfn, 1) )
        {
            m->page[i] = plain_page(m, m->gfn + i, mfn);
            m->plain += !!m->page[i];
            m->away += is_away(m, m->page[i]);
        }
    }
}

/*
 * Lock the p2m and survey @nr pages of the chunk again.  Returns false if there
 * is now an obstacle.  Call unlock_chunk() in either case.
 */
static bool lock_chunk(struct move *m, unsigned int first, unsigned int nr,
                       s_time_t *since)
{
    p2m_lock(m->p2m);
    *since = NOW();

    survey(m, first, first + nr);
    m->op->obstacle = obstacle(m->d);

    return !m->op->obstacle;
}

static void unlock_chunk(struct move *m, s_time_t since)
{
    unsigned int waiters = percpu_rw_waiters(&m->p2m->lock.lock), running = 0;
    const struct vcpu *v;

    if ( waiters )
    {
        for_each_vcpu ( m->d, v )
            running += v->is_running;

        m->stall += (NOW() - since) * waiters / max(running, waiters);
    }

    p2m_unlock(m->p2m);
}

static int map_entry(struct move *m, unsigned int index,
                     const struct page_info *pg, unsigned int order)
{
    return p2m_set_entry(m->p2m, _gfn(m->gfn + index), page_to_mfn(pg), order,
                         p2m_ram_rw, p2m_access_rwx);
}

/* Can fail for lack of p2m memory, and then changes no mapping. */
static int unmap_entry(struct move *m, unsigned int index, unsigned int order)
{
    return p2m_set_entry(m->p2m, _gfn(m->gfn + index), INVALID_MFN, order,
                         p2m_populate_on_demand, p2m_access_rwx);
}

/*
 * Copy the 2^@order pages at @index of the chunk to @new, and map @new with one
 * entry.  The old pages are frozen, unmapped and flushed, and end up on
 * m->replaced.
 */
static void replace(struct move *m, unsigned int index, struct page_info *new,
                    unsigned int order)
{
    struct page_info *const *old = &m->page[index];
    struct domain *d = m->d;
    unsigned int i, nr = 1U << order;

    ASSERT(p2m_locked_by_me(m->p2m) && !m->p2m->need_flush);

    for ( i = 0; i < nr; i++ )
        copy_domain_page(page_to_mfn(new + i), page_to_mfn(old[i]));

    /* This fails only for a dying domain, which the domctl lock rules out. */
    BUG_ON(assign_pages(new, nr, d, MEMF_no_refcount));

    for ( i = 0; i < nr; i++ )
    {
        set_gpfn_from_mfn(mfn_x(page_to_mfn(old[i])), INVALID_M2P_ENTRY);
        set_gpfn_from_mfn(mfn_x(page_to_mfn(new + i)), m->gfn + index + i);
    }

    nrspin_lock(&d->page_alloc_lock);
    for ( i = 0; i < nr; i++ )
    {
        page_list_del(old[i], &d->page_list);
        page_list_add_tail(old[i], &m->replaced);
    }
    nrspin_unlock(&d->page_alloc_lock);

    /* unmap_entry() has made the tables, so this needs no memory. */
    if ( map_entry(m, index, new, order) )
    {
        ASSERT_UNREACHABLE();
        domain_crash(d);
    }

    m->op->copied += nr;
}

/* Call with the p2m unlocked. */
static void free_replaced(struct move *m, unsigned int order)
{
    struct page_info *pg;

    /* A superpage is freed in one go, by its first page. */
    while ( (pg = page_list_remove_head(&m->replaced)) )
    {
        if ( order )
            INIT_PAGE_LIST_HEAD(&m->replaced);
        free_replaced_pages(pg, order);
    }
}

/*
 * Carry out the changes of type that are pending in the chunk's 4KiB entries.
 * Dropping their table would lose the accounting of those changes, and with EPT
 * would crash a vCPU that has faulted on one and is waiting for the lock.
 */
static int settle_entries(struct move *m)
{
    unsigned int i;

    for ( i = 0; m->order < CHUNK_ORDER && i < CHUNK_PAGES; i++ )
    {
        int rc = m->p2m->recalc(m->p2m, m->gfn + i);

        if ( rc < 0 )
            return rc;
    }

    return 0;
}

/* Changes nothing on failure.  -EBUSY says that a page is gone or in use. */
static int replace_whole(struct move *m, struct page_info *new)
{
    unsigned int frozen = 0;
    int rc;

    if ( m->plain == CHUNK_PAGES )
        while ( frozen < CHUNK_PAGES && freeze(m->page[frozen]) )
            frozen++;

    if ( frozen < CHUNK_PAGES )
        rc = -EBUSY;
    else if ( settle_entries(m) || unmap_entry(m, 0, CHUNK_ORDER) )
        rc = -ENOMEM;
    else
    {
        p2m_tlb_flush_sync(m->p2m);
        replace(m, 0, new, CHUNK_ORDER);
        m->op->moved += m->away;
        m->op->moved_large += m->away;

        return 0;
    }

    while ( frozen-- )
        thaw(m->page[frozen]);

    return rc;
}

/*
 * Move the chunk into the 2MiB page @new, even if it is made of 4KiB pages now.
 * Frees @new on failure.
 */
static int move_whole(struct move *m, struct page_info *new)
{
    s_time_t since;
    int rc;

    rc = lock_chunk(m, 0, CHUNK_PAGES, &since) ? replace_whole(m, new) : -EBUSY;
    unlock_chunk(m, since);

    if ( !rc )
        free_replaced(m, m->order < CHUNK_ORDER ? 0 : CHUNK_ORDER);
    else
        free_domheap_pages(new, CHUNK_ORDER);

    return rc;
}

static bool may_move_singly(const struct move *m)
{
    return m->order < CHUNK_ORDER || (m->op->flags & XEN_NUMA_MOVE_SPLIT);
}

/*
 * Replace the away pages of the batch at @first with pages from @spare, which
 * has @nr_spare.  @out_of_memory says that more of those were wanted.
 */
static void replace_batch(struct move *m, unsigned int first,
                          struct page_list_head *spare, unsigned int *nr_spare,
                          bool out_of_memory)
{
    unsigned int i;

    /* EPT would split all of a 1GiB entry into 4KiB ones, in 513 tables. */
    if ( m->order > CHUNK_ORDER &&
         (!m->page[first] ||
          map_entry(m, 0, m->page[first] - first, CHUNK_ORDER)) )
    {
        m->op->no_room += m->away;
        return;
    }

    m->p2m->batch_flush = true;

    for ( i = first; i < first + BATCH_PAGES; i++ )
    {
        struct page_info *pg = m->page[i];

        m->page[i] = NULL;

        if ( !is_away(m, pg) )
            continue;

        if ( !*nr_spare && out_of_memory && !is_in_use(pg) )
            m->op->no_room++;
        else if ( !*nr_spare || !freeze(pg) )
            m->op->in_use++;
        else if ( unmap_entry(m, i, 0) )
        {
            thaw(pg);
            m->op->no_room++;
        }
        else
        {
            m->page[i] = pg;
            --*nr_spare;
        }
    }

    m->p2m->batch_flush = false;
    p2m_tlb_flush_sync(m->p2m);

    for ( i = first; i < first + BATCH_PAGES; i++ )
        if ( m->page[i] )
        {
            replace(m, i, page_list_remove_head(spare), 0);
            m->op->moved++;
        }
}

static void move_singly(struct move *m, unsigned int wanted)
{
    struct page_info *new;
    PAGE_LIST_HEAD(spare);
    unsigned int got, left, first;
    s_time_t since;

    for ( got = 0; got < wanted && (new = numa_move_alloc(m, 0)); got++ )
        page_list_add_tail(new, &spare);

    if ( !got )
    {
        m->op->no_room += wanted;
        m->op->in_use += m->away - wanted;
        return;
    }

    for ( left = got, first = 0; first < CHUNK_PAGES && !m->op->obstacle;
          first += BATCH_PAGES )
    {
        if ( lock_chunk(m, first, BATCH_PAGES, &since) && m->away &&
             may_move_singly(m) )
            replace_batch(m, first, &spare, &left, got < wanted);
        unlock_chunk(m, since);

        free_replaced(m, 0);
    }

    free_spare_pages(&spare);
}

/* Skip the holes at op->gfn, and move the chunk that comes next. */
static void move_next_chunk(struct move *m)
{
    unsigned int i, in_use = 0, movable = 0;
    struct page_info *new;
    int rc;

    p2m_read_lock(m->p2m);

    m->gfn = p2m_skip_holes(m->p2m, m->op->gfn) & ~(CHUNK_PAGES - 1UL);
    m->away = 0;
    numa_move_aim(m, m->gfn);
    if ( m->gfn <= m->p2m->max_mapped_pfn )
        survey(m, 0, CHUNK_PAGES);

    for ( i = 0; m->away && i < CHUNK_PAGES; i++ )
    {
        if ( m->page[i] && is_in_use(m->page[i]) )
            in_use++;
        else
            movable += is_away(m, m->page[i]);
    }

    p2m_read_unlock(m->p2m);

    m->op->gfn = m->gfn + CHUNK_PAGES;

    if ( !m->away )
        return;

    if ( m->plain == CHUNK_PAGES && !in_use && hap_has_2mb &&
         (new = numa_move_alloc(m, CHUNK_ORDER)) )
        rc = move_whole(m, new);
    else
        rc = in_use ? -EBUSY : -ENOMEM;

    /* move_whole() fails if the guest has changed the chunk meanwhile. */
    if ( rc && !m->op->obstacle )
    {
        if ( may_move_singly(m) )
            move_singly(m, min(movable, m->away));
        else if ( rc == -EBUSY )
            m->op->in_use += m->away;
        else
            m->op->no_room += m->away;
    }

    if ( m->op->obstacle )
        m->op->gfn = m->gfn;
}

/* Do the work at op->gfn, and advance that. */
static void step(struct move *m)
{
    struct xen_domctl_numa_move *op = m->op;

    if ( op->gfn <= ACCESS_ONCE(m->p2m->max_mapped_pfn) )
        return move_next_chunk(m);

    op->gfn = max_t(uint64_t, op->gfn, POD_CACHE_GFN);

    if ( op->gfn - POD_CACHE_GFN < ACCESS_ONCE(m->p2m->pod.count) )
    {
        numa_move_aim(m, op->gfn);
        numa_move_pod_cache(m);
        op->gfn += CHUNK_PAGES;
        return;
    }

    /*
     * Ask the device model to drop its cached mappings, which may be all that
     * has kept pages in use during this pass.
     */
    ioreq_request_mapcache_invalidate(m->d);
    op->gfn = XEN_NUMA_MOVE_DONE;
}

int numa_move_domctl(struct domain *d, struct xen_domctl_numa_move *op)
{
    unsigned int most = min(op->max_pages, CALL_PAGES);
    struct move *m;

    if ( (op->flags & ~(XEN_NUMA_MOVE_SPLIT | XEN_NUMA_MOVE_EVEN)) ||
         (op->gfn & (CHUNK_PAGES - 1)) )
        return -EINVAL;

    op->copied = op->moved = op->moved_large = op->in_use = op->no_room = 0;
    op->stall_ns = 0;
    op->obstacle = obstacle(d);
    if ( op->obstacle || !most )
        return op->obstacle ? -EBUSY : 0;

    m = xzalloc(struct move);
    if ( !m )
        return -ENOMEM;

    m->d = d;
    m->p2m = p2m_get_hostp2m(d);
    m->op = op;
    INIT_PAGE_LIST_HEAD(&m->replaced);

    do {
        step(m);
    } while ( op->gfn != XEN_NUMA_MOVE_DONE && !op->obstacle &&
              op->copied < most && !hypercall_preempt_check() );

    op->stall_ns = m->stall;
    xfree(m);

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
