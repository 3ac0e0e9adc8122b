/* SPDX-License-Identifier: LGPL-2.1-only */
/* Moving a running domain's memory to its node affinity. */

#include "libxl_osdeps.h" /* must come before any other headers */

#include "libxl_internal.h"
#include "libxl_numa_move.h"
#include "libxl_numa_wait.h"

#define STEP_PAGES 512

/* A failed move of less than this is undone: it has achieved nothing. */
#define LEAST_MOVED_KB 1024

/*
 * A page that is mapped for I/O cannot be moved, but is usually unmapped soon.
 * So make several passes, and wait between them if pages were in use.
 */
#define PASSES   4
#define RETRY_US 50000

/*
 * Pacing: the most of the time for which the average vcpu may be stalled, and
 * for which a call may be in progress.  A call can hold up the domain's I/O,
 * other domctls, and backends that share the caller's vcpu.
 */
#define STALL_PERCENT 6
#define CALL_PERCENT  12
/* A call that seems to need a longer rest was slow for some other reason. */
#define MOST_REST_US  1000000
/* Timeouts are coarse.  A step may make up for this much lateness. */
#define LATE_US       2000

typedef struct {
    libxl__ao *ao;
    uint32_t domid, mib_per_s;
    bool full_speed;
    libxl_numa_move_report *report;

    libxl_bitmap *new_nodes;    /* NULL if the node affinity stays. */
    bool by_hand;
    /* The choice of nodes to go back to, if nothing moves. */
    uint64_t old_nodes;
    bool was_by_hand, has_chosen;

    libxl__flock *lock;
    libxl__numa_wait wait;
    uint64_t nodes, total_kb;
    uint64_t room_kb;           /* Free on nodes, and not reserved by others. */
    libxl__flock *reservation;

    int pass;
    struct xen_domctl_numa_move op;
    uint64_t due_us;            /* The monotonic time of the next step. */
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

static int choose_new_nodes(libxl__gc *gc, gathering *g)
{
    int rc;

    rc = libxl_domain_choose_nodeaffinity(CTX, g->domid, g->new_nodes,
                                          g->by_hand);
    if (rc) return rc;

    g->has_chosen = true;
    return libxl__numa_domain_nodes(gc, g->domid, &g->nodes);
}

/* Undoes choose_new_nodes, unless someone else has chosen nodes since. */
static void choose_old_nodes(libxl__gc *gc, gathering *g)
{
    libxl_bitmap nodemap;
    uint64_t nodes;

    libxl_bitmap_init(&nodemap);

    if (!libxl__numa_domain_nodes(gc, g->domid, &nodes) && nodes == g->nodes &&
        (libxl__mask_to_nodes(gc, g->old_nodes, &nodemap) ||
         libxl_domain_choose_nodeaffinity(CTX, g->domid, &nodemap,
                                          g->was_by_hand)))
        LOGD(ERROR, g->domid, "Cannot restore the node affinity");

    libxl_bitmap_dispose(&nodemap);
}

static void finish(libxl__egc *egc, gathering *g, int rc)
{
    EGC_GC;
    uint64_t moved_kb = g->report->moved_memkb;

    if (moved_kb)
        xtl_progress(CTX->lg, "libxl", "Moving memory, KiB", moved_kb,
                     moved_kb);
    if (rc && g->has_chosen && moved_kb < LEAST_MOVED_KB)
        choose_old_nodes(gc, g);

    if (g->lock)
        libxl__unlock_file(g->lock);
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

static uint64_t now_us(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * UINT64_C(1000000) + now.tv_nsec / 1000;
}

/* Sets the time of the next step, after a call that began at began_us. */
static void pace(gathering *g, uint64_t began_us, uint64_t stall_ns)
{
    uint64_t call_us = now_us() - began_us, period_us = 0;
    /* A Xen that does not measure the stall pauses the domain. */
    uint64_t stall_us = min(stall_ns / 1000, call_us);

    if (!g->full_speed) {
        period_us = max(stall_us * 100 / STALL_PERCENT,
                        call_us * 100 / CALL_PERCENT);
        period_us = min(period_us, call_us + MOST_REST_US);
    }

    if (g->mib_per_s) {
        uint64_t at_rate_us = g->op.copied * UINT64_C(1000000) * KB_A_PAGE /
                              1024 / g->mib_per_s;

        period_us = max(period_us, at_rate_us);
    }

    g->due_us = max(g->due_us, began_us - LATE_US) + period_us;
}

static int move_some(libxl__gc *gc, gathering *g)
{
    libxl_numa_move_report *report = g->report;
    uint64_t nodes, began_us, stall_ns;
    int rc;

    rc = libxl__numa_domain_nodes(gc, g->domid, &nodes);
    if (rc) return rc;

    if (nodes != g->nodes) {
        LOGD(ERROR, g->domid, "The node affinity was changed meanwhile");
        return ERROR_ABORTED;
    }

    began_us = now_us();
    rc = libxl__numa_move_call(gc, g->domid, &g->op, &stall_ns);
    if (rc) return rc;

    pace(g, began_us, stall_ns);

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

    if (report->obstacle)
        return ERROR_ABORTED;

    return g->new_nodes && !g->has_chosen && g->op.moved
           ? choose_new_nodes(gc, g) : 0;
}

/* Says in the report why left_kb have stayed outside the nodes. */
static int account_for(libxl__gc *gc, gathering *g, uint64_t left_kb, bool full)
{
    libxl_numa_move_report *report = g->report;
    uint64_t all_kb;
    int rc;

    report->in_use_memkb = min(report->in_use_memkb, left_kb);
    report->other_memkb = left_kb - report->in_use_memkb;
    if (full || report->no_room_memkb > report->other_memkb)
        report->no_room_memkb = report->other_memkb;
    report->other_memkb -= report->no_room_memkb;

    if (report->moved_memkb >= LEAST_MOVED_KB || !g->has_chosen)
        return 0;

    /* Do not leave the vcpus on new nodes that lack most of the memory. */
    rc = libxl__memkb_outside(gc, g->domid, 0, &all_kb);
    if (rc || left_kb <= all_kb / 2) return rc;

    LOGD(ERROR, g->domid, "Next to none of the memory could be moved: %"PRIu64
         " KiB are in use, and %"PRIu64" KiB found no free memory",
         report->in_use_memkb, report->no_room_memkb);
    return ERROR_FAIL;
}

static void step(libxl__egc *egc, libxl__ev_time *ev,
                 const struct timeval *requested_abs, int rc)
{
    EGC_GC;
    gathering *g = CONTAINER_OF(ev, *g, timer);
    libxl_numa_move_report *report = g->report;
    uint64_t left_kb, at_us;
    bool full;

    if (rc != ERROR_TIMEDOUT) goto out;

    rc = g->room_kb && g->total_kb ? move_some(gc, g) : 0;
    if (rc) goto out;

    full = report->moved_memkb >= g->room_kb;
    if (full || !g->total_kb || g->op.gfn == XEN_NUMA_MOVE_DONE) {
        rc = libxl__memkb_outside(gc, g->domid, g->nodes, &left_kb);
        if (rc) goto out;

        if (full || !left_kb || g->pass == PASSES) {
            rc = account_for(gc, g, left_kb, full);
            goto out;
        }

        g->due_us += report->in_use_memkb ? RETRY_US : 0;
        begin_pass(g);
    }

    at_us = now_us();
    rc = libxl__ev_time_register_rel(g->ao, &g->timer, step,
                                     (max(g->due_us, at_us) - at_us) / 1000);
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
     * domain gains during the move are allocated on the new nodes too.  If the
     * nodes stay the same, the choice is made only once a page has moved.
     */
    if (g->new_nodes && g->nodes != g->old_nodes) {
        rc = choose_new_nodes(gc, g);
        if (rc) goto out;
    }

    g->due_us = now_us();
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

static int note_old_nodes(libxl__gc *gc, gathering *g)
{
    bool is_explicit;
    int rc;

    rc = libxl__numa_domain_nodes(gc, g->domid, &g->old_nodes);
    if (rc) return rc;

    rc = libxl_domain_nodeaffinity_is_explicit(CTX, g->domid, &is_explicit);
    if (rc) return rc;

    if (!is_explicit)
        g->old_nodes = NUMA_ALL_NODES;

    return libxl__numa_is_by_hand(gc, g->domid, &g->was_by_hand);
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
    g->mib_per_s = mib_per_s & ~LIBXL_NUMA_MOVE_FULL_SPEED;
    g->full_speed = mib_per_s & LIBXL_NUMA_MOVE_FULL_SPEED;
    g->report = report_r;
    libxl__ev_time_init(&g->timer);
    begin_pass(g);

    rc = libxl__lock_move(gc, domid, &g->lock);
    if (rc) goto out;

    if (nodemap) {
        rc = note_old_nodes(gc, g);
        if (rc) goto out;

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
