/* SPDX-License-Identifier: LGPL-2.1-only */
/* Where a domain's vcpus can run.  Include after libxl_internal.h. */
#ifndef LIBXL_NODE_REACH_H
#define LIBXL_NODE_REACH_H

#include "libxl_nodes.h"

typedef struct {
    /* Nodes with a CPU in both the vcpu's hard affinity and the cpupool. */
    uint64_t allowed;
    /*
     * The nodes that a node affinity can make the vcpu prefer: the same as
     * allowed, or only its home's nodes if its own soft affinity is its home.
     */
    uint64_t nodes;
    /* The hard affinity omits part of the cpupool. */
    bool pinned;
    bool soft;                  /* Its own soft affinity is its home. */
} libxl__vcpu_reach;

typedef struct {
    uint64_t with_cpus;         /* The host's nodes that have a CPU. */
    uint64_t in_pool;           /* The nodes with a CPU in the cpupool. */
    libxl__vcpu_reach *vcpus;   /* Allocated from the gc. */
    int nr_vcpus;
    libxl__vcpu_reach any;      /* The union over all vcpus. */
} libxl__node_reach;

_hidden int libxl__read_node_reach(libxl__gc *gc, uint32_t domid,
                                   libxl__node_reach *reach_r);

#endif /* LIBXL_NODE_REACH_H */

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
