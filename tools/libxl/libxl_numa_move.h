/* SPDX-License-Identifier: LGPL-2.1-only */
/* Moving a domain's memory between nodes.  Include after libxl_internal.h. */
#ifndef LIBXL_NUMA_MOVE_H
#define LIBXL_NUMA_MOVE_H

#include "libxl_vnodes.h"

/* In place of the number of a virtual node. */
#define LIBXL__WHOLE_DOMAIN (-1)

/* Where a move is to leave a domain's memory. */
typedef struct {
    uint32_t domid;
    uint64_t nodes;
    uint64_t away_kb;           /* What is not there yet. */

    /* For a domain without virtual nodes that is given several nodes: */
    bool even;                  /* Each is to have an even share. */
    uint64_t uneven_kb;         /* What some have beyond that. */

    /* For a domain with virtual nodes: */
    libxl__vnodes *vnodes;      /* NULL without. */
    unsigned int pnodes[VNUMA_MAX_NODES];
    uint64_t vnodes_kb;         /* The size of those that are to move. */

    /* In either case, what each node is to provide. */
    uint64_t need_kb[NUMA_MAX_NODES];
} libxl__move_goal;

/* vnode and nodemap are as in libxl__move_order. */
_hidden int libxl__move_goal_init(libxl__gc *gc, uint32_t domid, int vnode,
                                  const libxl_bitmap *nodemap,
                                  libxl__move_goal *goal);
/* Counts what is away now. */
_hidden int libxl__move_goal_away(libxl__gc *gc, const libxl__move_goal *goal,
                                  uint64_t *away_kb_r);
/* The free memory that the move can use.  It needs goal->away_kb. */
_hidden uint64_t libxl__move_goal_room(const libxl__move_goal *goal,
                                       const numa_host *host);

/* Calls xc_domain_numa_move.  An obstacle is in *op, and is no error. */
_hidden int libxl__numa_move_call(libxl__gc *gc, uint32_t domid,
                                  struct xen_domctl_numa_move *op);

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
/* What keeps all the vcpus of the domain, or of a virtual node, from there. */
_hidden int libxl__vcpu_obstacle(libxl__gc *gc, const libxl__move_goal *goal,
                                 libxl_numa_reason *obstacle_r);

/* As libxl_domain_choose_nodeaffinity. */
_hidden int libxl__choose_nodes(libxl__gc *gc, uint32_t domid, uint64_t nodes,
                                bool by_hand);

/* How much of the domain's memory is not on these nodes. */
_hidden int libxl__memkb_outside(libxl__gc *gc, uint32_t domid, uint64_t nodes,
                                 uint64_t *memkb_r);

typedef struct {
    uint32_t domid;
    /* Unless LIBXL__WHOLE_DOMAIN, only this gets a new pnode, from nodemap. */
    int vnode;
    libxl_bitmap *nodemap;      /* NULL to keep the node affinity. */
    bool by_hand;
    uint32_t mib_per_s;
    bool borrows;               /* From dom0, even without a nodemap. */
    /* May be NULL.  Once it is set, the move ends with ERROR_ABORTED. */
    const volatile sig_atomic_t *stop;
} libxl__move_order;

/*
 * Implements libxl_domain_move_to_nodes and libxl_domain_gather_memory.  This
 * starts an ao of its own, so it must not be called from within one.
 */
_hidden int libxl__numa_move(libxl_ctx *ctx, const libxl__move_order *order,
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
