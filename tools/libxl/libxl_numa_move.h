/* SPDX-License-Identifier: LGPL-2.1-only */
/* Moving a domain's memory between nodes.  Include after libxl_internal.h. */
#ifndef LIBXL_NUMA_MOVE_H
#define LIBXL_NUMA_MOVE_H

#include "libxl_node_reach.h"

/* Calls xc_domain_numa_move_timed.  An obstacle is in *op, and is no error. */
_hidden int libxl__numa_move_call(libxl__gc *gc, uint32_t domid,
                                  struct xen_domctl_numa_move *op,
                                  uint64_t *stall_ns_r);

/*
 * Takes the lock that a move of the domain holds throughout, or fails with
 * ERROR_LOCK_FAIL.  If the lock's file cannot be made, this warns, and succeeds
 * with *lock_r set to NULL.
 */
_hidden int libxl__lock_move(libxl__gc *gc, uint32_t domid,
                             libxl__flock **lock_r);

/*
 * As libxl_domain_numa_obstacle, but if Xen lacks XEN_DOMCTL_numa_move, reports
 * an obstacle instead of ERROR_NI.  Another move is an obstacle too.
 */
_hidden int libxl__memory_obstacle(libxl__gc *gc, uint32_t domid,
                                   libxl_numa_reason *obstacle_r);
/* What keeps all of the domain's vcpus off these nodes, if anything does. */
_hidden int libxl__vcpu_obstacle(libxl__gc *gc, uint32_t domid, uint64_t nodes,
                                 libxl_numa_reason *obstacle_r);

/* How much of the domain's memory is not on these nodes. */
_hidden int libxl__memkb_outside(libxl__gc *gc, uint32_t domid, uint64_t nodes,
                                 uint64_t *memkb_r);

/*
 * Implements libxl_domain_move_to_nodes or, if nodemap is NULL,
 * libxl_domain_gather_memory.  This starts an ao of its own, so it must not be
 * called from within one.
 */
_hidden int libxl__numa_move(libxl_ctx *ctx, uint32_t domid,
                             libxl_bitmap *nodemap, bool by_hand,
                             uint32_t mib_per_s,
                             libxl_numa_move_report *report_r,
                             const libxl_asyncop_how *ao_how);

#endif /* LIBXL_NUMA_MOVE_H */

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
