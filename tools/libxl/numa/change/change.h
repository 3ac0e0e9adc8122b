/* SPDX-License-Identifier: LGPL-2.1-only */
/* Level 2 of libxl's NUMA code: giving a guest nodes, and memory on them. */
#ifndef LIBXL_NUMA_CHANGE_H
#define LIBXL_NUMA_CHANGE_H

#include "numa/model/model.h"

#pragma GCC visibility push(hidden)

/*----- affinity.c -----*/

/* Tells Xen alone, and updates g.  The vcpus follow, and the memory stays. */
int libxl__numa_apply_homes(libxl__gc *gc, const libxl__numa_host *host,
                            numa_guest *g, const numa_homes *homes);
/* Makes only the hypercall, for a domain that has no vcpus yet. */
int libxl__numa_set_nodes_early(libxl__gc *gc, uint32_t domid, uint64_t nodes);
/*
 * Also stores the choice, with wishes->by_hand and wishes->auto_nodes.  Changes
 * nothing, and returns ERROR_ABORTED, if someone has chosen since g was read.
 */
int libxl__numa_choose_homes(libxl__gc *gc, const libxl__numa_host *host,
                             numa_guest *g, const numa_homes *homes,
                             const numa_wishes *wishes);
/*
 * Takes the closed nodes out of dom0's node affinity, so that its balloon gets
 * no pages from them, and puts back those that have been opened.
 */
int libxl__numa_steer_dom0(libxl__gc *gc, bool is_ballooned);
/* Warns if the cpupool or an affinity keeps a vcpu off the node affinity. */
void libxl__numa_warn_unless_reachable(libxl__gc *gc,
                                       const libxl__numa_host *host,
                                       const numa_guest *g);

/*----- loan.c -----*/

/* As libxl__numa_refresh_host, and also reads host->spare_kb. */
int libxl__numa_refresh_room(libxl__gc *gc, libxl__numa_host *host,
                             uint32_t domid);

/* One operation's borrowing from dom0.  Zeroed at first. */
typedef struct {
    const char *limit;          /* Why dom0 gives no more: "; reason", or "". */
    libxl__carefd *lock;        /* While anyone holds this, nobody repays. */
    bool is_open;
    uint64_t began_s, progressed_s, dom0_kb, borrowed_kb;
} numa_loan;

/* Returns ERROR_NOT_READY while someone is repaying. */
int libxl__numa_open_loan(libxl__gc *gc, numa_loan *loan);
/*
 * Shrinks dom0 if the request would be better off for it.  Returns
 * ERROR_NOT_READY while dom0 is giving up memory that is worth waiting for.
 */
int libxl__numa_borrow(libxl__gc *gc, const libxl__numa_host *host,
                       const numa_host *view, const numa_request *request,
                       numa_loan *loan);
/* Raises dom0's target, unless anyone is borrowing.  Logs any failure. */
void libxl__numa_repay(libxl__gc *gc);

/*----- claim.c -----*/

/*
 * Replaces the domain's claim with this much on each node, or with NULL ends
 * it.  What is not free now is added as it comes free.  The claim lapses once
 * the domain has not drawn on it for so many seconds.
 */
int libxl__numa_stake(libxl__gc *gc, uint32_t domid, const uint64_t *memkb,
                      int seconds);
/* Claims memory as it comes free, for the next domain that has this UUID. */
int libxl__numa_bequeath(libxl__gc *gc, uint32_t domid, const uint64_t *memkb,
                         int seconds, const libxl_uuid *heir);

/* A wait until the right nodes have the memory that a domain needs. */
typedef struct numa_wait numa_wait;
struct numa_wait {
    /* Filled in by the caller, in a zeroed structure. */
    libxl__ao *ao;
    libxl__numa_host *host;
    uint32_t domid;
    bool borrows;               /* From dom0, if that is autoballooned. */
    bool needs_load;            /* Nodes are to be chosen. */
    /* Called with the host refreshed, and a gc that lasts until settle ends. */
    void (*look)(libxl__gc *gc, numa_wait *wait, const numa_host **view_r,
                 const numa_request **request_r);
    /*
     * Called when no more memory will come, to stake the claim or to refuse.
     * It returns ERROR_NOT_READY to have another look.
     */
    int (*settle)(libxl__gc *gc, numa_wait *wait);
    /* Called once, perhaps reentrantly. */
    void (*callback)(libxl__egc *egc, numa_wait *wait, int rc);

    /* The caller unlocks loan.lock when its operation ends, and repays. */
    numa_loan loan;

    /* Private. */
    libxl__ev_time timer;
    uint64_t began_s;
};

void libxl__numa_wait(libxl__egc *egc, numa_wait *wait);

#pragma GCC visibility pop

#endif /* LIBXL_NUMA_CHANGE_H */
