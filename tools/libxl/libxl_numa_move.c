/* SPDX-License-Identifier: LGPL-2.1-only */
/* Moving a running domain's memory to its node affinity. */

#include "libxl_osdeps.h" /* must come before any other headers */

#include "libxl_internal.h"
#include "libxl_numa_host.h"

#define KB_A_PAGE  (XC_PAGE_SIZE / 1024)
#define STEP_PAGES 512

/* Most pages that I/O holds are soon free again, and worth waiting for. */
#define PASSES   4
#define RETRY_US 50000

struct gathering {
    uint32_t domid, mib_per_s;
    uint64_t nodes, total_kb;
    libxl_numa_move_report *report;
};

static int call(libxl__gc *gc, uint32_t domid, struct xen_domctl_numa_move *op)
{
    BUILD_BUG_ON(LIBXL_NUMA_OBSTACLE_PAGING != XEN_NUMA_OBSTACLE_PAGING);

    if (!xc_domain_numa_move(CTX->xch, domid, op) || errno == EBUSY)
        return 0;
    if (errno == EOPNOTSUPP)
        return ERROR_NI;
    if (errno == ESRCH)
        return ERROR_DOMAIN_NOTFOUND;

    LOGED(ERROR, domid, "Asking Xen to move memory");
    return ERROR_FAIL;
}

int libxl_domain_numa_obstacle(libxl_ctx *ctx, uint32_t domid,
                               libxl_numa_obstacle *obstacle_r)
{
    GC_INIT(ctx);
    struct xen_domctl_numa_move op = { 0 };
    int rc = call(gc, domid, &op);

    *obstacle_r = op.obstacle;
    if (!rc && !op.obstacle &&
        libxl__domain_type(gc, domid) != LIBXL_DOMAIN_TYPE_PVH)
        *obstacle_r = LIBXL_NUMA_OBSTACLE_DEVICE_MODEL;

    GC_FREE;
    return rc;
}

static int memkb_away(libxl__gc *gc, const struct gathering *g, uint64_t *kb_r)
{
    uint64_t memkb[NUMA_MAX_NODES];
    int node, rc = libxl__numa_domain_memory(gc, g->domid, memkb);

    *kb_r = 0;
    numa_for_each_node(node, rc ? 0 : ~g->nodes)
        *kb_r += memkb[node];

    return rc;
}

static int64_t microseconds(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000) + now.tv_nsec / 1000;
}

/* Time that a slow step has lost is not made up in a burst. */
static void keep_to_rate(const struct gathering *g, uint64_t kb, int64_t since)
{
    int64_t wait = since + kb * 1000000 / 1024 / g->mib_per_s - microseconds();

    if (wait > 0)
        usleep(wait);
}

static int pass(libxl__gc *gc, const struct gathering *g, uint32_t flags)
{
    struct xen_domctl_numa_move op = { .max_pages = STEP_PAGES, .flags = flags };
    libxl_numa_move_report *report = g->report;

    report->in_use_memkb = report->no_room_memkb = 0;

    while (op.gfn != XEN_NUMA_MOVE_DONE) {
        int64_t start = microseconds();
        uint64_t nodes;
        int rc;

        rc = libxl__numa_domain_nodes(gc, g->domid, &nodes);
        if (!rc && nodes != g->nodes) {
            LOGD(ERROR, g->domid, "The node affinity was changed meanwhile");
            rc = ERROR_ABORTED;
        }
        rc = rc ?: call(gc, g->domid, &op);
        if (rc) return rc;

        report->obstacle = op.obstacle;
        report->moved_memkb += op.moved * KB_A_PAGE;
        report->large_memkb += op.moved_large * KB_A_PAGE;
        report->in_use_memkb += op.in_use * KB_A_PAGE;
        report->no_room_memkb += op.no_room * KB_A_PAGE;
        if (op.obstacle)
            return ERROR_ABORTED;

        if (op.moved && report->moved_memkb < g->total_kb)
            xtl_progress(CTX->lg, "libxl", "Moving memory, KiB",
                         report->moved_memkb, g->total_kb);
        if (g->mib_per_s)
            keep_to_rate(g, op.copied * KB_A_PAGE, start);
    }

    return 0;
}

int libxl_domain_gather_memory(libxl_ctx *ctx, uint32_t domid,
                               uint32_t mib_per_s,
                               libxl_numa_move_report *report_r)
{
    GC_INIT(ctx);
    struct gathering g = { domid, mib_per_s, .report = report_r };
    libxl__flock *lock, *reservation = NULL;
    uint64_t left_kb = 0, known_kb;
    int i, rc;

    libxl_numa_move_report_init(report_r);

    rc = libxl__numa_domain_nodes(gc, domid, &g.nodes) ?:
         memkb_away(gc, &g, &g.total_kb);
    if (rc || !g.total_kb) goto out;

    rc = libxl_domain_numa_obstacle(ctx, domid, &report_r->obstacle);
    if (!rc && report_r->obstacle)
        rc = ERROR_ABORTED;
    if (rc) goto out;

    /* A new domain is not to be placed in the room that this one needs. */
    lock = libxl__numa_lock_host(gc);
    if (lock) {
        reservation = libxl__numa_reserve(gc, domid, g.nodes);
        libxl__unlock_file(lock);
    }
    if (!reservation) {
        rc = ERROR_LOCK_FAIL;
        goto out;
    }

    /* Only the last pass gives up 2MiB pages. */
    for (i = 1; i <= PASSES; i++) {
        rc = pass(gc, &g, i == PASSES ? XEN_NUMA_MOVE_SPLIT : 0);
        rc = memkb_away(gc, &g, &left_kb) ?: rc;
        if (rc || !left_kb)
            break;
        if (report_r->in_use_memkb && i < PASSES)
            usleep(RETRY_US);
    }

    if (report_r->moved_memkb)
        xtl_progress(ctx->lg, "libxl", "Moving memory, KiB",
                     report_r->moved_memkb, report_r->moved_memkb);

    known_kb = report_r->in_use_memkb + report_r->no_room_memkb;
    report_r->other_memkb = left_kb > known_kb ? left_kb - known_kb : 0;

 out:
    if (reservation)
        libxl__unlock_file(reservation);
    GC_FREE;
    return rc;
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
