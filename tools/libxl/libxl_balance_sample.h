/* SPDX-License-Identifier: LGPL-2.1-only */
/* What the NUMA balancer has seen.  Include after libxl_internal.h. */
#ifndef LIBXL_BALANCE_SAMPLE_H
#define LIBXL_BALANCE_SAMPLE_H

#include "libxl_balance_policy.h"

/* A domain, or one of its virtual nodes, which the policy takes for a guest. */
typedef struct {
    uint32_t domid, poolid;
    int vnode;                  /* Or LIBXL__WHOLE_DOMAIN. */
    libxl_uuid uuid;
    balance_guest guest;
    unsigned int samples;       /* How many of guest.load are valid. */
    double seen_at;             /* The time of the last sample, in seconds. */
    uint64_t run_ns, away_ns;   /* Xen's counters at that time. */
    uint64_t node_ns[NUMA_MAX_NODES];
    /* The node affinity or pnode: guest.nodes, unless that is out of reach. */
    uint64_t affinity;
    uint64_t off_limits;        /* Closed, or not among its auto nodes. */
    uint64_t stuck_kb;          /* Stray memory that a move left behind. */
    double stuck_at;            /* When that move was made. */
    /* Why the balancer must not change the domain's node affinity. */
    libxl_numa_reason left_alone;
    libxl_numa_reason reported;   /* The last left_alone that was reported. */
} libxl__sampled_domain;

typedef struct {
    uint32_t poolid;
    const char *name;           /* From the gc of the last sample. */
    balance_node nodes[NUMA_MAX_NODES];
    /* Each node's free memory in each sample.  The latest is first. */
    uint64_t free_kb[NUMA_MAX_NODES][BALANCE_SAMPLES];
    /* The last reason for making no move that was reported, and its domain. */
    libxl_numa_reason reported;
    uint32_t reported_domid;
} libxl__sampled_pool;

/* Zeroed at first.  The owner frees both arrays. */
typedef struct {
    libxl__sampled_domain *domains;
    libxl__sampled_pool *pools;
    int nr_domains, nr_pools;
} libxl__sampled_host;

/* Adds a sample.  Returns ERROR_NI if the hypervisor keeps no NUMA figures. */
_hidden int libxl__sample_host(libxl__gc *gc, libxl__sampled_host *host);
/* Sets each node's free_kb to what it is now. */
_hidden int libxl__sample_nodes(libxl__gc *gc,
                                balance_node nodes[NUMA_MAX_NODES]);
/*
 * Has anything that decides where the domain may go changed since it was last
 * sampled?
 */
_hidden bool libxl__sampled_domain_changed(libxl__gc *gc,
                                           const libxl__sampled_domain *d);

#endif /* LIBXL_BALANCE_SAMPLE_H */

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
