/* SPDX-License-Identifier: LGPL-2.1-only */
/*
 * Waiting until the right nodes have the memory that a domain needs.
 *
 * There are two reasons to wait.  An autoballooned dom0 can give memory up.
 * And as Xen does not enforce reservations, a domain with strict nodes must get
 * its reserved memory before another domain that could take that memory is
 * built.
 *
 * The wait polls the host's state under the placement lock.  The lock is
 * dropped between polls, and held from the last poll until the memory has been
 * claimed.
 */

#include "libxl_osdeps.h" /* must come before any other headers */

#include "libxl_internal.h"
#include "libxl_dom0_loan.h"
#include "libxl_numa_closed.h"
#include "libxl_numa_wait.h"

#define POLL_MS 100

/* Time limits, in seconds. */
#define DOM0_STALL     5
#define DOM0_BASE      20
#define DOM0_EACH_GIB  2
#define STRICT_DOMAINS 120

#define LEAST_STEP_KB (32 << 10)

/* Returns ERROR_NI if Xen cannot say where dom0's memory is. */
static int add_dom0_memory(libxl__gc *gc, const libxl__dom0_memory *dom0,
                           numa_host *host)
{
    uint64_t spare_kb = dom0->current_kb -
                        min(dom0->current_kb, dom0->floor_kb);
    uint64_t memkb[NUMA_MAX_NODES];
    int node, rc;

    rc = libxl__numa_domain_memory(gc, 0, memkb);
    if (rc) return rc;

    for (node = 0; node < NUMA_MAX_NODES; node++)
        host->node[node].free_kb += min(memkb[node], spare_kb);

    return 0;
}

int libxl__numa_add_dom0_memory(libxl__gc *gc, numa_host *host)
{
    libxl__dom0_memory dom0;
    int rc;

    if (!CTX->autoballoon)
        return 0;

    rc = libxl__dom0_read_memory(gc, &dom0);
    if (rc) return rc;

    rc = add_dom0_memory(gc, &dom0, host);
    return rc == ERROR_NI ? 0 : rc;
}

/*
 * Holds a reservation during the wait: the one kept over a reboot, or else an
 * empty one.  While any reservation is held, nobody repays dom0's loan.
 */
static void begin_waiting(libxl__gc *gc, libxl__numa_wait *wait)
{
    if (wait->is_waiting)
        return;

    wait->is_waiting = true;
    wait->kept.domid = wait->domid;
    libxl__numa_reserve(gc, &wait->kept, wait->reservation);
}

/* Why dom0 will give up no more memory, or NULL if it still may. */
static const char *dom0_limit(libxl__gc *gc, libxl__numa_wait *wait,
                              const libxl__dom0_memory *dom0, time_t now)
{
    time_t limit = DOM0_BASE + DOM0_EACH_GIB * (wait->request.memkb >> 20);

    /* dom0 has stalled only if it has been asked to shrink, and does not. */
    if (dom0->current_kb != wait->dom0_kb ||
        dom0->current_kb <= dom0->target_kb + DOM0_SLACK_KB)
        wait->progressed = now;
    wait->dom0_kb = dom0->current_kb;

    if (dom0->current_kb <= dom0->floor_kb + 2 * DOM0_SLACK_KB)
        return GCSPRINTF("; domain 0 must keep %"PRIu64" MiB",
                         dom0->floor_kb / 1024);
    if (now - wait->progressed > DOM0_STALL)
        return "; domain 0 does not give memory up when asked";
    if (now - wait->began > limit)
        return GCSPRINTF("; domain 0 did not give up enough in %ld s",
                         (long)limit);

    return NULL;
}

/* Sets *again_r if dom0 is giving up memory that is worth waiting for. */
static int shrink_dom0(libxl__gc *gc, libxl__numa_wait *wait, time_t now,
                       bool *again_r)
{
    libxl__dom0_memory dom0;
    uint64_t shortfall_kb, step_kb;
    numa_host *possible;
    const char *limit;
    int rc;

    rc = libxl__dom0_read_memory(gc, &dom0);
    if (rc) return rc;

    GCNEW(possible);
    *possible = wait->host;
    rc = add_dom0_memory(gc, &dom0, possible);
    if (rc) return rc == ERROR_NI ? 0 : rc;

    shortfall_kb = numa_shortfall(&wait->host, possible, &wait->request);
    limit = dom0_limit(gc, wait, &dom0, now);
    wait->dom0_limit = limit ?: "";
    if (limit)
        return 0;

    if (!shortfall_kb) {
        uint64_t nodes = wait->request.nodes ?: NUMA_ALL_NODES;
        uint64_t free_kb = numa_free_kb(&wait->host, nodes);

        if (free_kb < wait->request.memkb)
            wait->dom0_limit = GCSPRINTF(
                "; domain 0 must keep %"PRIu64" MiB, and can free only %"PRIu64
                " MiB on those nodes", dom0.floor_kb / 1024,
                (numa_free_kb(possible, nodes) - free_kb) / 1024);
        return 0;
    }

    *again_r = true;
    if (dom0.current_kb > dom0.target_kb + DOM0_SLACK_KB ||
        dom0.target_kb <= dom0.floor_kb)
        return 0;

    /* Steps grow, since dom0 may give up a long run of another node's pages. */
    step_kb = max(shortfall_kb, wait->borrowed_kb / 2);
    step_kb = max_t(uint64_t, step_kb, LEAST_STEP_KB);
    step_kb = min(step_kb, dom0.target_kb - dom0.floor_kb);
    wait->borrowed_kb += step_kb;

    begin_waiting(gc, wait);

    return libxl__dom0_borrow(gc, step_kb);
}

/* Is there a strict domain whose reserved memory this one could take? */
static bool must_yield(libxl__gc *gc, libxl__numa_wait *wait)
{
    const numa_request *request = &wait->request;
    libxl__numa_reservation *list;
    uint64_t nodes = request->nodes;
    numa_choice *choice;
    int i, nr;

    list = libxl__numa_reservations(gc, wait->domid, &nr);

    if (nr && !nodes) {
        GCNEW(choice);
        numa_choose(&wait->host, request, choice);
        nodes = choice->best.nodes;
    }

    for (i = 0; i < nr; i++) {
        if (!list[i].strict ||
            !numa_may_encroach(&wait->host, nodes, request->memkb,
                               list[i].nodes))
            continue;

        if (!wait->has_yielded)
            LOGD(WARN, wait->domid, "Waiting up to %d s for domain %"PRIu32
                 ", whose node memory is strict, to be built on node(s) %s",
                 STRICT_DOMAINS, list[i].domid,
                 libxl__numa_nodes_text(gc, list[i].nodes));
        wait->has_yielded = true;
        return true;
    }

    return false;
}

static int first_look(libxl__gc *gc, libxl__numa_wait *wait)
{
    uint64_t debt_kb = 0;
    int rc;

    /* A dom0 that is growing after a repayment could take any free memory. */
    if (wait->borrows) {
        rc = libxl__dom0_stop_repayment(gc, &debt_kb);
        if (rc) return rc;
    }

    /*
     * Memory on loan from dom0 looks free.  So the application may have seen no
     * need to balloon dom0, and CTX->autoballoon may still be off.  A debt
     * shows that dom0 is autoballooned all the same.
     */
    wait->borrows &= CTX->autoballoon || debt_kb;

    /*
     * With a debt, hold a reservation so that nobody repays it meanwhile.  A
     * reservation kept over a reboot has the old domid, so the snapshot would
     * count it against this domain: make it again with the new domid.
     */
    if (debt_kb || *wait->reservation)
        begin_waiting(gc, wait);

    return 0;
}

/* A rebooting domain needs no closed node if dom0 can make room elsewhere. */
static int limit_nodes(libxl__gc *gc, libxl__numa_wait *wait)
{
    const uint64_t closed = libxl__closed_nodes(gc);
    numa_host *possible;
    int rc;

    GCNEW(possible);
    *possible = wait->host;
    wait->request.last_nodes = wait->kept.nodes;

    if (closed && wait->kept.nodes && wait->borrows) {
        rc = libxl__numa_add_dom0_memory(gc, possible);
        if (rc) return rc;
    }

    numa_limit(possible, &wait->request, closed);
    wait->host.eligible = possible->eligible;

    return 0;
}

static int look(libxl__gc *gc, libxl__numa_wait *wait, bool *again_r)
{
    time_t now = libxl__monotonic_seconds();
    int rc;

    if (!wait->has_looked) {
        wait->has_looked = true;
        wait->began = wait->progressed = now;
        rc = first_look(gc, wait);
        if (rc) return rc;
    }

    rc = libxl__numa_snapshot(gc, wait->poolid, wait->hard, wait->domid,
                              &wait->host);
    if (rc) return rc;

    rc = limit_nodes(gc, wait);
    if (rc) return rc;

    if (wait->borrows) {
        rc = shrink_dom0(gc, wait, now, again_r);
        if (rc) return rc;
    }

    if (!*again_r && wait->yields && now - wait->began < STRICT_DOMAINS)
        *again_r = must_yield(gc, wait);

    return 0;
}

static void attempt(libxl__egc *egc, libxl__ev_time *ev,
                    const struct timeval *requested_abs, int rc)
{
    libxl__numa_wait *wait = CONTAINER_OF(ev, *wait, timer);
    EGC_GC;
    int poll_ms = PLACEMENT_LOCK_POLL_MS;
    bool again = false;

    if (rc != ERROR_TIMEDOUT) goto out;

    if (libxl__placement_trylock(gc, &wait->lock)) {
        rc = look(gc, wait, &again);
        if (!rc && !again)
            rc = wait->claim(gc, wait);
        libxl__placement_unlock(&wait->lock);
        if (rc || !again) goto out;

        poll_ms = POLL_MS;
    }

    rc = libxl__ev_time_register_rel(wait->ao, &wait->timer, attempt, poll_ms);
    if (!rc) return;

 out:
    wait->callback(egc, wait, rc);
}

void libxl__numa_wait_start(libxl__egc *egc, libxl__numa_wait *wait)
{
    libxl__ev_time_init(&wait->timer);
    wait->dom0_limit = "";

    attempt(egc, &wait->timer, NULL, ERROR_TIMEDOUT);
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
