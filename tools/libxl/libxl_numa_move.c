/* SPDX-License-Identifier: LGPL-2.1-only */
/* Moving a running domain's memory to its node affinity. */

#include "libxl_osdeps.h" /* must come before any other headers */

#include "libxl_internal.h"
#include "libxl_numa_move.h"
#include "libxl_numa_wait.h"

#define STEP_PAGES 512

/*
 * A page that is mapped for I/O cannot be moved, but is usually unmapped soon.
 * So make several passes, and wait between them if pages were in use.
 */
#define PASSES   4
#define RETRY_US 50000

typedef struct {
    libxl__ao *ao;
    uint32_t domid, mib_per_s;
    libxl_numa_move_report *report;

    libxl_bitmap *new_nodes;    /* NULL if the node affinity stays. */
    bool by_hand;

    libxl__numa_wait wait;
    uint64_t nodes, total_kb;
    uint64_t room_kb;           /* Free on nodes, and not reserved by others. */
    libxl__flock *reservation;

    int pass;
    struct xen_domctl_numa_move op;
    libxl__ev_time timer;
} gathering;

static void step(libxl__egc *egc, libxl__ev_time *ev,
                 const struct timeval *requested_abs, int rc);

/*
 * Reserves the memory that this move needs, so that others do not count on it.
 */
static int claim(libxl__gc *gc, libxl__numa_wait *wait)
{
    gathering *g = CONTAINER_OF(wait, *g, wait);
    libxl__numa_reservation reservation = {
        .domid = g->domid,
        .nodes = g->nodes,
    };
    int rc;

    g->room_kb = numa_free_kb(&wait->host, g->nodes);

    if (g->new_nodes && g->room_kb < g->total_kb) {
        g->report->no_room_memkb = g->total_kb - g->room_kb;
        if (*wait->dom0_limit)
            LOGD(ERROR, g->domid, "Node(s) %s lack %"PRIu64" MiB%s",
                 libxl__numa_nodes_text(gc, g->nodes),
                 DIV_ROUNDUP(g->report->no_room_memkb, 1024), wait->dom0_limit);
        return ERROR_NOMEM;
    }

    rc = libxl__memkb_outside(gc, g->domid, 0, &reservation.memkb);
    if (rc) return rc;

    libxl__numa_reserve(gc, &reservation, &g->reservation);

    return 0;
}

static void finish(libxl__egc *egc, gathering *g, int rc)
{
    EGC_GC;
    uint64_t moved_kb = g->report->moved_memkb;

    if (moved_kb)
        xtl_progress(CTX->lg, "libxl", "Moving memory, KiB", moved_kb,
                     moved_kb);
    libxl__numa_unreserve(&g->reservation);
    libxl__dom0_repay(gc);

    libxl__ao_complete(egc, g->ao, rc);
}

/* Only the last pass lets Xen split 2MiB pages that it cannot move whole. */
static void begin_pass(gathering *g)
{
    g->op = (struct xen_domctl_numa_move){
        .max_pages = STEP_PAGES,
        .flags = ++g->pass == PASSES ? XEN_NUMA_MOVE_SPLIT : 0,
    };
    g->report->in_use_memkb = g->report->no_room_memkb = 0;
}

static int move_some(libxl__gc *gc, gathering *g)
{
    libxl_numa_move_report *report = g->report;
    uint64_t nodes;
    int rc;

    rc = libxl__numa_domain_nodes(gc, g->domid, &nodes);
    if (rc) return rc;

    if (nodes != g->nodes) {
        LOGD(ERROR, g->domid, "The node affinity was changed meanwhile");
        return ERROR_ABORTED;
    }

    rc = libxl__numa_move_call(gc, g->domid, &g->op);
    if (rc) return rc;

    report->obstacle = g->op.obstacle;
    report->moved_memkb += g->op.moved * KB_A_PAGE;
    report->large_memkb += g->op.moved_large * KB_A_PAGE;
    report->in_use_memkb += g->op.in_use * KB_A_PAGE;
    report->no_room_memkb += g->op.no_room * KB_A_PAGE;

    /*
     * The stdio logger skips a step of less than 5%.  Stop short of that, or it
     * would skip finish()'s 100%, and never end its line.
     */
    if (g->op.moved && report->moved_memkb * 100 < g->total_kb * 95)
        xtl_progress(CTX->lg, "libxl", "Moving memory, KiB",
                     report->moved_memkb, g->total_kb);

    return report->obstacle ? ERROR_ABORTED : 0;
}

static int step_after(gathering *g, const struct timeval *since, uint64_t us)
{
    struct timeval when, wait = { us / 1000000, us % 1000000 };

    timeradd(since, &wait, &when);
    return libxl__ev_time_register_abs(g->ao, &g->timer, step, when);
}

static void step(libxl__egc *egc, libxl__ev_time *ev,
                 const struct timeval *requested_abs, int rc)
{
    EGC_GC;
    gathering *g = CONTAINER_OF(ev, *g, timer);
    libxl_numa_move_report *report = g->report;
    uint64_t left_kb, wait_us = 0;
    struct timeval began;
    bool full;

    if (rc != ERROR_TIMEDOUT) goto out;

    rc = libxl__gettimeofday(gc, &began);
    if (!rc && g->room_kb && g->total_kb)
        rc = move_some(gc, g);
    if (rc) goto out;

    /* Time that a slow step has lost is not made up in a burst. */
    if (g->mib_per_s)
        wait_us = g->op.copied * UINT64_C(1000000) * KB_A_PAGE / 1024 /
                  g->mib_per_s;

    full = report->moved_memkb >= g->room_kb;
    if (full || !g->total_kb || g->op.gfn == XEN_NUMA_MOVE_DONE) {
        rc = libxl__memkb_outside(gc, g->domid, g->nodes, &left_kb);
        if (rc) goto out;

        if (full || !left_kb || g->pass == PASSES) {
            left_kb -= min(left_kb, report->in_use_memkb);
            if (full)
                report->no_room_memkb = left_kb;
            report->other_memkb = left_kb - min(left_kb, report->no_room_memkb);
            goto out;
        }

        wait_us += report->in_use_memkb ? RETRY_US : 0;
        begin_pass(g);
    }

    rc = step_after(g, &began, wait_us);
    if (!rc) return;

 out:
    finish(egc, g, rc);
}

static void claimed(libxl__egc *egc, libxl__numa_wait *wait, int rc)
{
    gathering *g = CONTAINER_OF(wait, *g, wait);
    STATE_AO_GC(g->ao);

    if (rc) goto out;

    /*
     * Set the node affinity before moving anything, so that pages which the
     * domain gains during the move are allocated on the new nodes too.
     */
    if (g->new_nodes) {
        rc = libxl_domain_choose_nodeaffinity(CTX, g->domid, g->new_nodes,
                                              g->by_hand);
        if (rc) goto out;

        rc = libxl__numa_domain_nodes(gc, g->domid, &g->nodes);
        if (rc) goto out;
    }

    rc = libxl__ev_time_register_rel(ao, &g->timer, step, 0);
    if (!rc) return;

 out:
    finish(egc, g, rc);
}

static int check_obstacles(libxl__gc *gc, const gathering *g)
{
    libxl_numa_reason reason;
    int rc;

    if (g->total_kb) {
        rc = libxl_domain_numa_obstacle(CTX, g->domid, &g->report->obstacle);
        if (rc) return rc;
        if (g->report->obstacle)
            return ERROR_ABORTED;
    } else if (!g->new_nodes) {
        return 0;
    }

    rc = libxl__vcpu_obstacle(gc, g->domid, g->nodes, &reason);
    if (rc || !reason) return rc;

    LOGD(ERROR, g->domid, "Not moving memory to node(s) %s, where the vcpus "
         "cannot follow: %s", libxl__numa_nodes_text(gc, g->nodes),
         libxl_numa_reason_to_string(reason));
    return ERROR_INVAL;
}

int libxl__numa_move(libxl_ctx *ctx, uint32_t domid, libxl_bitmap *nodemap,
                     bool by_hand, uint32_t mib_per_s,
                     libxl_numa_move_report *report_r,
                     const libxl_asyncop_how *ao_how)
{
    AO_CREATE(ctx, domid, ao_how);
    gathering *g;
    int rc;

    libxl_numa_move_report_init(report_r);

    GCNEW(g);
    g->ao = ao;
    g->domid = domid;
    g->mib_per_s = mib_per_s;
    g->report = report_r;
    libxl__ev_time_init(&g->timer);
    begin_pass(g);

    if (nodemap) {
        GCNEW(g->new_nodes);
        g->new_nodes->size = nodemap->size;
        g->new_nodes->map = libxl__zalloc(gc, nodemap->size);
        libxl_bitmap_copy(ctx, g->new_nodes, nodemap);
        g->by_hand = by_hand;
        g->nodes = libxl__nodes_to_mask(nodemap);
    } else {
        rc = libxl__numa_domain_nodes(gc, domid, &g->nodes);
        if (rc) goto out;
    }

    rc = libxl__memkb_outside(gc, domid, g->nodes, &g->total_kb);
    if (rc) goto out;

    rc = check_obstacles(gc, g);
    if (rc) goto out;

    g->wait.ao = ao;
    g->wait.domid = domid;
    g->wait.poolid = LIBXL_CPUPOOL_POOLID_ANY;
    g->wait.request.nodes = g->nodes;
    g->wait.request.whole = true;
    g->wait.request.memkb = g->total_kb;
    /* Borrow from dom0 only for a move to new nodes, not for gathering. */
    g->wait.borrows = nodemap && g->nodes && g->total_kb;
    g->wait.reservation = &g->reservation;
    g->wait.claim = claim;
    g->wait.callback = claimed;
    libxl__numa_wait_start(egc, &g->wait);
    return AO_INPROGRESS;

 out:
    finish(egc, g, rc);
    return AO_INPROGRESS;
}

int libxl_domain_gather_memory(libxl_ctx *ctx, uint32_t domid,
                               uint32_t mib_per_s,
                               libxl_numa_move_report *report_r,
                               const libxl_asyncop_how *ao_how)
{
    return libxl__numa_move(ctx, domid, NULL, false, mib_per_s, report_r,
                            ao_how);
}

int libxl_domain_move_to_nodes(libxl_ctx *ctx, uint32_t domid,
                               libxl_bitmap *nodemap, bool by_hand,
                               uint32_t mib_per_s,
                               libxl_numa_move_report *report_r,
                               const libxl_asyncop_how *ao_how)
{
    return libxl__numa_move(ctx, domid, nodemap, by_hand, mib_per_s, report_r,
                            ao_how);
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
