/* SPDX-License-Identifier: LGPL-2.1-only */
/* The nodes on which a domain's vCPUs would run, whatever its node affinity. */
#ifndef XL_REACH_H
#define XL_REACH_H

#include <libxl.h>

/* Sets of nodes are bit masks. */
struct reach {
    uint64_t nodes;     /* Left to it by its cpupool and its vCPUs' affinity. */
    uint64_t with_cpus; /* Of the host. */
    bool pinned;
    bool soft;          /* Other than a copy of an explicit node affinity. */
    bool is_explicit;   /* The node affinity. */
};

/* nodemap is the node affinity that the domain has now. */
int read_reach(uint32_t domid, const libxl_bitmap *nodemap,
               struct reach *reach_r);

uint64_t mask_of_nodes(const libxl_bitmap *nodemap);

#endif /* XL_REACH_H */

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
