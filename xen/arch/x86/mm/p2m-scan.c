/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Going through a p2m, at the cost of a load for each empty entry.
 * p2m->get_entry() would walk the tables from the top for each one.
 *
 * EPT and NPT tables agree in all that matters here: they have four levels,
 * bit 0 is set in an entry for a table or for readable memory, bit 7 marks a
 * superpage, and the MFN is in the same bits.
 */

#include <xen/domain_page.h>
#include <xen/sched.h>

#include <asm/numa-move.h>
#include <asm/p2m.h>

#include "mm-locks.h"
#include "p2m.h"

/* Bounds the time for which a call keeps the p2m locked. */
#define MOST_LOOKUPS 2048

unsigned long p2m_skip_holes(const struct p2m_domain *p2m, unsigned long gfn)
{
    mfn_t mfn = pagetable_get_mfn(p2m_get_pagetable(p2m));
    unsigned int shift;

    ASSERT(hap_enabled(p2m->domain));

    for ( shift = 3 * PAGETABLE_ORDER; ; shift -= PAGETABLE_ORDER )
    {
        const l1_pgentry_t *table = map_domain_page(mfn);
        unsigned int first = (gfn >> shift) & (L1_PAGETABLE_ENTRIES - 1), i;
        l1_pgentry_t entry = l1e_empty();

        for ( i = first; i < L1_PAGETABLE_ENTRIES; i++ )
        {
            entry = table[i];
            if ( l1e_get_intpte(entry) & _PAGE_PRESENT )
                break;
        }

        unmap_domain_page(table);

        if ( i > first )
            gfn = ((gfn >> shift) + i - first) << shift;

        if ( i == L1_PAGETABLE_ENTRIES || !shift ||
             (l1e_get_intpte(entry) & _PAGE_PSE) )
            return gfn;

        mfn = l1e_get_mfn(entry);
    }
}

unsigned long p2m_count_large_pages(struct domain *d, unsigned long *gfn)
{
    struct p2m_domain *p2m = p2m_get_hostp2m(d);
    unsigned long pages = 0, at = *gfn, next;
    unsigned int i;

    p2m_read_lock(p2m);

    for ( i = 0; i < MOST_LOOKUPS && !d->is_dying && at <= p2m->max_mapped_pfn;
          i++, at = next )
    {
        unsigned int order = 0;
        p2m_access_t a;
        p2m_type_t t;

        at = p2m_skip_holes(p2m, at);
        p2m->get_entry(p2m, _gfn(at), &t, &a, 0, &order, NULL);

        next = (at | ((1UL << max(order, PAGE_ORDER_2M + 0U)) - 1)) + 1;
        if ( order >= PAGE_ORDER_2M && p2m_is_ram(t) )
            pages += next - at;
    }

    *gfn = !d->is_dying && at <= p2m->max_mapped_pfn ? at : 0;

    p2m_read_unlock(p2m);

    return pages;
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
