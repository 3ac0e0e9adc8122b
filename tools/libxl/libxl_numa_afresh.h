/* SPDX-License-Identifier: LGPL-2.1-only */
/* Placing a running domain afresh.  Include after libxl_internal.h. */
#ifndef LIBXL_NUMA_AFRESH_H
#define LIBXL_NUMA_AFRESH_H

#include "libxl_numa_host.h"

/* A move that is taken as made. */
typedef struct {
    numa_domain load;           /* On its new nodes. */
    uint64_t memkb;
} libxl__assumed_move;

typedef struct {
    uint64_t within;            /* No other node is chosen. */
    uint64_t barred, closed;    /* As for numa_limit. */
    const libxl__assumed_move *assumed;
    int nr_assumed;
} libxl__afresh_terms;

/* *nodes_r is 0 if no set of nodes can hold all of the domain's memory. */
_hidden int libxl__choose_afresh(libxl__gc *gc, uint32_t domid,
                                 const libxl__afresh_terms *terms,
                                 uint64_t *nodes_r);

#endif /* LIBXL_NUMA_AFRESH_H */

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
