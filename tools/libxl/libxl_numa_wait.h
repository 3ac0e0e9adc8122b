/* SPDX-License-Identifier: LGPL-2.1-only */
/* Waiting for free memory on nodes.  Include after libxl_internal.h. */
#ifndef LIBXL_NUMA_WAIT_H
#define LIBXL_NUMA_WAIT_H

#include "libxl_numa_host.h"
#include "libxl_numa_lock.h"

typedef struct libxl__numa_wait libxl__numa_wait;

struct libxl__numa_wait {
    /* Filled in by the caller, in a zeroed structure. */
    libxl__ao *ao;
    uint32_t domid, poolid;
    const libxl_bitmap *hard;   /* As for libxl__numa_snapshot. */
    numa_request request;
    bool yields;                /* Let domains with strict nodes go first. */
    bool borrows;               /* Borrow from dom0, if it is autoballooned. */
    /* The reservation that was kept for a rebooting domain, if any. */
    libxl__numa_reservation kept;

    /*
     * Called at most once, when the wait is over, even if the memory has not
     * come free.  The placement lock is held, unless it could not be had.
     * claim should replace *reservation with a reservation of the memory to be
     * used.
     */
    int (*claim)(libxl__gc *gc, libxl__numa_wait *wait);
    /* Called once, perhaps reentrantly.  rc is claim's, if that was called. */
    void (*callback)(libxl__egc *egc, libxl__numa_wait *wait, int rc);

    /* Owned by the caller, which releases it whatever the outcome. */
    libxl__flock **reservation;

    /* Results, for claim. */
    numa_host host;
    /* Why dom0 gave no more, to append to a message: "; reason", or "". */
    const char *dom0_limit;

    /* Private. */
    libxl__ev_time timer;
    libxl__placement_lock lock;
    time_t began, progressed;
    uint64_t dom0_kb, borrowed_kb;
    bool is_waiting, has_yielded, has_looked;
};

_hidden void libxl__numa_wait_start(libxl__egc *egc, libxl__numa_wait *wait);

/*
 * Adds to each node's free memory what dom0 could be made to give up there,
 * which is nothing unless the application balloons dom0 automatically.
 */
_hidden int libxl__numa_add_dom0_memory(libxl__gc *gc, numa_host *host);

/*
 * Hands over what libxl_domain_keep_memory reserved for the domain with this
 * UUID, or returns NULL.
 */
_hidden libxl__flock *libxl__numa_take_kept(libxl__gc *gc,
                                            const libxl_uuid *uuid,
                                            libxl__numa_reservation *kept_r);

#endif /* LIBXL_NUMA_WAIT_H */

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
