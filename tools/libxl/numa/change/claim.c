/* SPDX-License-Identifier: LGPL-2.1-only */
/*
 * Getting memory on nodes: waiting for dom0 to give it up, and claiming it.
 *
 * Xen's allocator enforces a claim, so nothing here needs a lock to be right.
 * Domains that are created together take turns all the same, from reading the
 * host's load until they have their nodes, so that each sees the others' load.
 */

#include "numa/change/change.h"

#define POLL_MS 100
#define TURN_MS 20
/* After so long, a domain is placed out of turn. */
#define TURN_S  10

static int claim(libxl__gc *gc, uint32_t domid, const uint64_t *memkb,
                 int seconds, const uint8_t *heir)
{
    xen_memory_claim_t claims[NUMA_MAX_NODES];
    int node, nr = 0;

    for (node = 0; memkb && node < NUMA_MAX_NODES; node++) {
        if (memkb[node])
            claims[nr++] = (xen_memory_claim_t){ memkb[node] / KB_A_PAGE,
                                                 node };
    }

    /* On stock Xen, memory goes to whoever comes first. */
    if (!xc_domain_claim_memory(CTX->xch, domid, claims, nr, seconds, heir) ||
        errno == EOPNOTSUPP)
        return 0;

    return libxl__numa_failed(gc, domid, "Cannot claim memory");
}

int libxl__numa_stake(libxl__gc *gc, uint32_t domid, const uint64_t *memkb,
                      int seconds)
{
    return claim(gc, domid, memkb, seconds, NULL);
}

int libxl__numa_bequeath(libxl__gc *gc, uint32_t domid, const uint64_t *memkb,
                         int seconds, const libxl_uuid *heir)
{
    return claim(gc, domid, memkb, seconds, libxl_uuid_bytearray_const(heir));
}

static int look_and_settle(libxl__gc *gc, numa_wait *wait)
{
    const numa_request *request;
    const numa_host *view;
    int rc = 0;

    wait->loan.limit = "";

    if (wait->borrows && !wait->loan.is_open && !wait->loan.lock)
        rc = libxl__numa_open_loan(gc, &wait->loan);
    if (rc) return rc;

    rc = wait->needs_load ? libxl__numa_read_load(&wait->ao->gc, wait->host)
         : 0;
    if (rc) return rc;

    if (wait->borrows)
        rc = libxl__numa_refresh_room(gc, wait->host, wait->domid);
    else
        rc = libxl__numa_refresh_host(gc, wait->host, wait->domid);
    if (rc) return rc;

    wait->look(gc, wait, &view, &request);

    if (wait->loan.is_open)
        rc = libxl__numa_borrow(gc, wait->host, view, request, &wait->loan);
    if (rc) return rc;

    wait->loan.limit = libxl__strdup(&wait->ao->gc, wait->loan.limit);
    return wait->settle(gc, wait);
}

static void attempt(libxl__egc *egc, libxl__ev_time *ev,
                    const struct timeval *requested_abs, int rc)
{
    numa_wait *wait = CONTAINER_OF(ev, *wait, timer);
    EGC_GC;
    libxl__carefd *turn = NULL;
    int poll_ms = TURN_MS;

    if (rc != ERROR_TIMEDOUT) goto out;

    rc = ERROR_ABORTED;
    if (CTX->numa_stop) goto out;

    if (!wait->needs_load ||
        libxl__numa_trylock(gc, "placement", LOCK_EX, &turn) ||
        numa_now_s() - wait->began_s >= TURN_S) {
        rc = look_and_settle(gc, wait);
        libxl__numa_unlock(&turn);
        if (rc != ERROR_NOT_READY) goto out;

        poll_ms = POLL_MS;
    }

    rc = libxl__ev_time_register_rel(wait->ao, &wait->timer, attempt, poll_ms);
    if (!rc) return;

 out:
    wait->callback(egc, wait, rc);
}

void libxl__numa_wait(libxl__egc *egc, numa_wait *wait)
{
    libxl__ev_time_init(&wait->timer);
    wait->began_s = numa_now_s();

    attempt(egc, &wait->timer, NULL, ERROR_TIMEDOUT);
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
