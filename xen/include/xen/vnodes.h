/* SPDX-License-Identifier: GPL-2.0-only */
/* Keeping each virtual node of a domain on its pnode.  See common/vnodes.c. */
#ifndef __XEN_VNODES_H__
#define __XEN_VNODES_H__

#include <xen/sched.h>

#ifdef CONFIG_NODE_AFFINITY

struct vnode {
    nodeid_t pnode;
    /* The RAM that is mapped in its ranges, by node. */
    unsigned int pages[MAX_NUMNODES];
    /* Its vCPUs' run time by node, at numa-history.c's latest sample. */
    uint64_t node_time[MAX_NUMNODES];
};

struct vnodes {
    bool is_stale;      /* The domain has since been given another topology. */
    unsigned int nr, nr_ranges;
    struct xen_vmemrange *range;
    unsigned int *of_vcpu;
    struct vnode vnode[];
};

/* The domain's virtual nodes, or NULL if it has none that Xen follows. */
static inline struct vnodes *domain_vnodes(const struct domain *d)
{
    struct vnodes *vnodes = ACCESS_ONCE(d->vnodes);

    return unlikely(vnodes) && !ACCESS_ONCE(vnodes->is_stale) ? vnodes : NULL;
}

/* The pnode of the vCPU's virtual node, or NUMA_NO_NODE. */
static inline nodeid_t vcpu_pnode(const struct vcpu *v)
{
    const struct vnodes *vnodes = domain_vnodes(v->domain);

    return vnodes
           ? ACCESS_ONCE(vnodes->vnode[vnodes->of_vcpu[v->vcpu_id]].pnode)
           : NUMA_NO_NODE;
}

/* @info is about to become the domain's vNUMA information. */
int vnodes_update(struct domain *d, const struct vnuma_info *info);
void vnodes_destroy(struct domain *d);

/*
 * Sets @pnodes to the pnodes of the @nr pages from @gfn.  Returns one of them,
 * or NUMA_NO_NODE if no virtual node has any of the pages.
 */
nodeid_t vnodes_lookup(const struct domain *d, unsigned long gfn,
                       unsigned long nr, nodemask_t *pnodes);
/* The same, for one page. */
static inline nodeid_t gfn_pnode(const struct domain *d, unsigned long gfn)
{
    nodemask_t pnodes;

    return domain_vnodes(d) ? vnodes_lookup(d, gfn, 1, &pnodes) : NUMA_NO_NODE;
}

/* For @n from 0 up, GFNs that are spread evenly over the virtual nodes. */
unsigned long vnodes_spread_gfn(const struct domain *d, unsigned int n);
/* The p2m has gained (@change 1) or lost (-1) @nr pages of RAM on @node. */
void vnodes_count(struct vnodes *vnodes, unsigned long gfn, unsigned long nr,
                  nodeid_t node, int change);
/* As alloc_domheap_pages(), for pages that are to be mapped at @gfn. */
struct page_info *alloc_pages_for_gfn(struct domain *d, unsigned long gfn,
                                      unsigned int order,
                                      unsigned int memflags);

#else

static inline int vnodes_update(struct domain *d, const struct vnuma_info *info)
{
    return 0;
}

static inline void vnodes_destroy(struct domain *d) {}

#define gfn_pnode(d, gfn)    NUMA_NO_NODE
#define alloc_pages_for_gfn(d, gfn, order, memflags) \
    alloc_domheap_pages(d, order, memflags)

#endif

#endif /* __XEN_VNODES_H__ */
