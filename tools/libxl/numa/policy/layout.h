/* SPDX-License-Identifier: LGPL-2.1-only */
/* Laying out a domain's virtual nodes, and mapping them to the host's. */
#ifndef LIBXL_NUMA_LAYOUT_H
#define LIBXL_NUMA_LAYOUT_H

#include "choose.h"

/* Xen's limit: the distances have to fit in a page. */
#define VNUMA_MAX_NODES 32

typedef struct {
    uint64_t memkb;             /* The guest's maximum memory. */
    uint64_t need_kb;           /* What it takes from the host at first. */
    uint64_t first_kb;          /* The least for virtual node 0. */
    uint32_t vcpus, max_vcpus;  /* Online at boot, and all. */
} vnuma_guest;

/* One virtual node of a new domain. */
typedef struct {
    uint32_t pnode;
    uint32_t vcpus, max_vcpus;
    uint64_t memkb;
} vnuma_share;

/* One virtual node of a domain whose topology is fixed. */
typedef struct {
    uint64_t memkb;
    uint64_t kb_on[NUMA_MAX_NODES];
    uint32_t vcpus;
    uint64_t allowed;           /* The nodes where its vcpus may run. */
    uint8_t distance[VNUMA_MAX_NODES];
    int pnode;                  /* -1 if it has none yet. */
} vnuma_part;

/*
 * Shares the guest out over the nodes, and returns the number of shares.  A
 * node that would get neither a vcpu nor memory has none.  Returns 0 if virtual
 * node 0 cannot have its least memory, or if there are too many shares.
 */
size_t vnuma_lay_out(const numa_host *host, uint64_t nodes,
                     const vnuma_guest *guest,
                     vnuma_share shares_r[NUMA_MAX_NODES]);

/*
 * Gives each part a pnode out of nodes, which must not be empty.  With spread,
 * a part may leave one of these nodes if it shares it.  Otherwise only parts
 * that are elsewhere change.  Returns how much free memory the pnodes lack.
 */
uint64_t vnuma_map(const numa_host *host, uint64_t nodes, bool spread,
                   vnuma_part *parts, size_t nr);

/*
 * Numbers a guest's vcpus so that those of each virtual node have an aligned
 * range of 2^bits APIC IDs, and returns bits.  Returns 0 if all are on one
 * virtual node, if one has over 64 vcpus, or if the xAPIC has too few IDs.
 */
unsigned int vnuma_apic_ids(const uint8_t *vnode_of, size_t nr_vcpus,
                            uint8_t *ids_r);

#endif /* LIBXL_NUMA_LAYOUT_H */
