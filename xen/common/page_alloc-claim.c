/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Part of page_alloc.c: claims on the free memory of particular nodes.
 *
 * A claim holds free pages of each node for one domain, whose allocations draw
 * on it.  No other domain can have those pages, and no host-wide claim
 * (XENMEM_claim_pages) can count on them.  What a claim wants and does not yet
 * hold is added to it as pages are freed on that node.
 *
 * A claim with an heir outlives its domain, so it fills up with that domain's
 * own pages.  It passes to the next domain that is created with that handle.
 *
 * The toolstack can die while it has a claim.  So a claim lapses once it has
 * neither gained nor given a page for as long as its lease.
 *
 * The DMA reserve is never claimed.  Xen itself takes claimed pages, for
 * allocations that belong to no domain, only once that reserve is used up.
 *
 * Locking: heap_lock guards all that is here, and d->node_claim.  The domctl
 * lock keeps a domain from dying while its claim is set.
 */

#ifdef CONFIG_NODE_AFFINITY

struct node_claim {
    struct list_head list;
    /* Once the claim is an orphan, this is only compared with pages' owners. */
    struct domain *d;
    bool has_heir, is_orphan;
    xen_domain_handle_t heir;
    unsigned int lease, idle;   /* In seconds. */
    unsigned long held[MAX_NUMNODES], wanted[MAX_NUMNODES];
};

/* Those with an heir come first. */
static LIST_HEAD(node_claims);
static struct timer claim_timer;

/* Sums over the claims. */
static unsigned long node_held[MAX_NUMNODES], node_wanted[MAX_NUMNODES];
static unsigned long total_held;

static unsigned long avail_in_zones(unsigned int node, unsigned int zone_lo,
                                    unsigned int zone_hi)
{
    unsigned long pages = 0;

    for ( ; avail[node] && zone_lo <= zone_hi; zone_lo++ )
        pages += avail[node][zone_lo];

    return pages;
}

static unsigned int last_reserved_zone(void)
{
    return dma_bitsize ? bits_to_zone(dma_bitsize) : MEMZONE_XEN;
}

/* Pages can go offline, so a claim can hold more than there is. */
static unsigned long less(unsigned long a, unsigned long b)
{
    return a > b ? a - b : 0;
}

static unsigned long node_unclaimed(unsigned int node)
{
    return less(avail_in_zones(node, last_reserved_zone() + 1, NR_ZONES - 1),
                node_held[node]);
}

static unsigned long host_unclaimed(void)
{
    return less(total_avail_pages, outstanding_claims + total_held);
}

static unsigned long held_by(const struct domain *d, unsigned int node)
{
    return d && d->node_claim ? d->node_claim->held[node] : 0;
}

static unsigned long all_held_by(const struct domain *d)
{
    unsigned long pages = 0;
    unsigned int node;

    for_each_online_node ( node )
        pages += held_by(d, node);

    return pages;
}

/* Do the claims let @d have 2^@order pages from this zone of this node? */
static bool claims_allow(unsigned int node, unsigned int zone,
                         unsigned int order, unsigned int memflags,
                         const struct domain *d)
{
    unsigned long pages = 1UL << order;

    if ( likely(!total_held) || (memflags & MEMF_no_claims) )
        return true;

    if ( zone > last_reserved_zone() )
    {
        pages = less(pages, held_by(d, node));
        if ( pages && node_held[node] && pages > node_unclaimed(node) )
            return false;
    }

    return pages <= host_unclaimed() ||
           (d && !(memflags & MEMF_no_refcount) &&
            pages <= d->outstanding_pages);
}

/* @d has been given these pages.  Returns how many its claim has covered. */
static unsigned long claim_draw(struct domain *d, unsigned int node,
                                unsigned int zone, unsigned long pages)
{
    struct node_claim *claim = d ? d->node_claim : NULL;

    if ( likely(!claim) || zone <= last_reserved_zone() )
        return 0;

    pages = min(pages, claim->held[node]);
    claim->held[node] -= pages;
    node_held[node] -= pages;
    total_held -= pages;
    if ( pages )
        claim->idle = 0;

    return pages;
}

/* Adds up to @most unclaimed pages to the claim, and returns how many. */
static unsigned long claim_add(struct node_claim *claim, unsigned int node,
                               unsigned long most)
{
    unsigned long pages = min(most, claim->wanted[node]);

    if ( !pages )
        return 0;

    pages = min(pages, min(node_unclaimed(node), host_unclaimed()));
    claim->wanted[node] -= pages;
    node_wanted[node] -= pages;
    claim->held[node] += pages;
    node_held[node] += pages;
    total_held += pages;
    if ( pages )
        claim->idle = 0;

    return pages;
}

/* These pages, which were @owner's, have been freed.  Its claim goes first. */
static void claims_fill(const struct domain *owner, unsigned int node,
                        unsigned int zone, unsigned long pages)
{
    struct node_claim *claim;

    if ( likely(!node_wanted[node]) || zone <= last_reserved_zone() )
        return;

    list_for_each_entry ( claim, &node_claims, list )
        if ( claim->d == owner )
            pages -= claim_add(claim, node, pages);

    list_for_each_entry ( claim, &node_claims, list )
        pages -= claim_add(claim, node, pages);
}

/* The caller frees the claim, once it has dropped heap_lock. */
static void claim_remove(struct node_claim *claim)
{
    unsigned int node;

    ASSERT(spin_is_locked(&heap_lock));

    for ( node = 0; node < MAX_NUMNODES; node++ )
    {
        node_held[node] -= claim->held[node];
        total_held -= claim->held[node];
        node_wanted[node] -= claim->wanted[node];
    }

    list_del(&claim->list);
    if ( !claim->is_orphan )
        claim->d->node_claim = NULL;
}

/* Runs once a second while there are claims. */
static void cf_check claims_age(void *unused)
{
    struct node_claim *claim, *next;
    LIST_HEAD(lapsed);

    spin_lock(&heap_lock);

    list_for_each_entry_safe ( claim, next, &node_claims, list )
        if ( claim->idle++ >= claim->lease )
        {
            claim_remove(claim);
            list_add(&claim->list, &lapsed);
        }

    if ( !list_empty(&node_claims) )
        set_timer(&claim_timer, NOW() + SECONDS(1));

    spin_unlock(&heap_lock);

    list_for_each_entry_safe ( claim, next, &lapsed, list )
        xfree(claim);
}

static int __init cf_check claims_init(void)
{
    init_timer(&claim_timer, claims_age, NULL, 0);

    return 0;
}
__initcall(claims_init);

/* Replaces the domain's claim with @claim, which may be NULL. */
static void claim_replace(struct domain *d, struct node_claim *claim)
{
    struct node_claim *old;
    unsigned int node;

    spin_lock(&heap_lock);

    /*
     * A move that ends as its domain reboots must not end the reboot's claim.
     */
    old = d->node_claim;
    if ( old && old->has_heir && !(claim && claim->has_heir) )
    {
        spin_unlock(&heap_lock);
        xfree(claim);
        return;
    }

    if ( claim && list_empty(&node_claims) )
        set_timer(&claim_timer, NOW() + SECONDS(1));

    if ( old )
        claim_remove(old);

    d->node_claim = claim;
    if ( claim )
    {
        list_add(&claim->list,
                 claim->has_heir ? &node_claims : node_claims.prev);

        for_each_online_node ( node )
        {
            node_wanted[node] += claim->wanted[node];
            if ( !claim->has_heir )
                claim_add(claim, node, ULONG_MAX);
        }
    }

    spin_unlock(&heap_lock);

    xfree(old);
}

int claim_memory_domctl(struct domain *d,
                        const struct xen_domctl_claim_memory *op)
{
    static const xen_domain_handle_t nobody;
    bool has_heir = op->flags & XEN_CLAIM_MEMORY_HEIR;
    struct node_claim *claim;
    struct xen_memory_claim one;
    unsigned int i;
    int rc = 0;

    if ( (op->flags & ~XEN_CLAIM_MEMORY_HEIR) || op->nr_claims > MAX_NUMNODES ||
         (!has_heir && memcmp(op->heir, nobody, sizeof(nobody))) ||
         op->seconds > XEN_CLAIM_MEMORY_MAX_SECONDS ||
         (op->nr_claims && !op->seconds) )
        return -EINVAL;

    if ( d->is_dying )
        return -ESRCH;

    if ( !op->nr_claims )
    {
        claim_replace(d, NULL);
        return 0;
    }

    claim = xzalloc(struct node_claim);
    if ( !claim )
        return -ENOMEM;

    claim->d = d;
    claim->lease = op->seconds;
    claim->has_heir = has_heir;
    memcpy(claim->heir, op->heir, sizeof(claim->heir));

    for ( i = 0; i < op->nr_claims && !rc; i++ )
    {
        if ( copy_from_guest_offset(&one, op->claims, i, 1) )
            rc = -EFAULT;
        else if ( one.pad || one.node >= MAX_NUMNODES ||
                  !node_online(one.node) || one.pages > max_page )
            rc = -EINVAL;
        else
            claim->wanted[array_index_nospec(one.node, MAX_NUMNODES)] +=
                one.pages;
    }

    if ( rc )
        xfree(claim);
    else
        claim_replace(d, claim);

    return rc;
}

void node_claim_orphan(struct domain *d)
{
    spin_lock(&heap_lock);
    if ( d->node_claim && d->node_claim->has_heir )
    {
        d->node_claim->is_orphan = true;
        d->node_claim = NULL;
    }
    spin_unlock(&heap_lock);

    claim_replace(d, NULL);
}

void node_claim_inherit(struct domain *d)
{
    struct node_claim *claim;

    spin_lock(&heap_lock);
    list_for_each_entry ( claim, &node_claims, list )
        if ( claim->is_orphan &&
             !memcmp(claim->heir, d->handle, sizeof(d->handle)) )
        {
            claim->is_orphan = claim->has_heir = false;
            claim->idle = 0;
            claim->d = d;
            d->node_claim = claim;
            break;
        }
    spin_unlock(&heap_lock);
}

unsigned long avail_node_guest_pages(unsigned int node, const struct domain *d)
{
    unsigned long pages;

    spin_lock(&heap_lock);
    pages = node_unclaimed(node) + held_by(d, node);
    spin_unlock(&heap_lock);

    return pages;
}

unsigned long claimed_node_pages(unsigned int node)
{
    return ACCESS_ONCE(node_held[node]);
}

#else

#define total_held 0UL
#define all_held_by(d) 0UL
#define last_reserved_zone() 0U
#define claims_allow(node, zone, order, memflags, d) true
#define claim_draw(d, node, zone, pages) 0UL
#define claims_fill(owner, node, zone, pages) ((void)(owner))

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
