/* SPDX-License-Identifier: GPL-2.0-only */
/* Counting the RAM that a p2m maps for each virtual node. */

#include <xen/vnodes.h>

#include <asm/p2m.h>

#include "mm-locks.h"
#include "p2m.h"

void p2m_count_vnode_pages(struct p2m_domain *p2m, unsigned long gfn,
                           unsigned int order, int change)
{
    unsigned long end = gfn + (1UL << order), next;

    ASSERT(p2m_locked_by_me(p2m));

    if ( !p2m_is_hostp2m(p2m) )
        return;

    for ( ; gfn < end && gfn <= p2m->max_mapped_pfn; gfn = next )
    {
        unsigned int entry_order = 0;
        p2m_access_t a;
        p2m_type_t t;
        mfn_t mfn = p2m->get_entry(p2m, _gfn(gfn), &t, &a, 0, &entry_order,
                                   NULL);

        next = min(end, (gfn | ((1UL << entry_order) - 1)) + 1);

        /* A superpage comes from one allocation, and so from one node. */
        if ( p2m_is_ram(t) && mfn_valid(mfn) )
            vnodes_count(p2m->domain->vnodes, gfn, next - gfn,
                         mfn_to_nid(mfn), change);
    }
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
