/* SPDX-License-Identifier: LGPL-2.1-only */
/*
 * Moving a running domain's memory to its node affinity.
 *
 * A domain with virtual nodes moves one of them at a time, so that the vcpus of
 * the others stay beside their memory.  Each gets its new pnode and one pass.
 * The node affinity changes last, and the usual passes then bring what is left.
 */

#include "libxl_osdeps.h" /* must come before any other headers */

#include "libxl_internal.h"
#include "libxl_numa_move.h"
#include "libxl_numa_pace.h"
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

#define LOOK_US 200000

typedef struct {
    libxl__ao *ao;
    uint32_t domid;
    libxl_numa_move_report *report;
    libxl__move_goal goal;
    const volatile sig_atomic_t *stop;

    bool has_new_nodes, by_hand;
    /* The choice of nodes to go back to, if nothing moves. */
    uint64_t old_nodes;
    unsigned int old_pnodes[VNUMA_MAX_NODES];
    bool was_by_hand, has_chosen, has_remapped;

    libxl__flock *lock;
    libxl__numa_wait wait;
    uint64_t total_kb;
    uint64_t room_kb;           /* Free on nodes, and not reserved by others. */
    libxl__flock *reservation;

    bool was_shut_down;
    uint64_t looked_at_us;      /* When its state was last read. */

    int pass;
    struct xen_domctl_numa_move op;
    numa_pace pace;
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
        .nodes = g->goal.nodes,
    };
    int rc;

    g->room_kb = libxl__move_goal_room(&g->goal, &wait->host);

    if (g->has_new_nodes && g->room_kb < g->goal.away_kb) {
        g->report->no_room_memkb = g->goal.away_kb - g->room_kb;
        if (*wait->dom0_limit)
            LOGD(ERROR, g->domid, "Node(s) %s lack %"PRIu64" MiB%s",
                 libxl__numa_nodes_text(gc, g->goal.nodes),
                 DIV_ROUNDUP(g->report->no_room_memkb, 1024), wait->dom0_limit);
        return ERROR_NOMEM;
    }

    /* Evening out frees as much on the nodes as it takes. */
    g->room_kb += g->goal.uneven_kb;

    rc = libxl__memkb_outside(gc, g->domid, 0, &reservation.memkb);
    if (rc) return rc;

    libxl__numa_reserve(gc, &reservation, &g->reservation);

    return 0;
}

int libxl__choose_nodes(libxl__gc *gc, uint32_t domid, uint64_t nodes,
                        bool by_hand)
{
    libxl_bitmap nodemap;
    int rc;

    libxl_bitmap_init(&nodemap);

    rc = libxl__mask_to_nodes(gc, nodes, &nodemap);
    if (!rc)
        rc = libxl_domain_choose_nodeaffinity(CTX, domid, &nodemap, by_hand);

    libxl_bitmap_dispose(&nodemap);
    return rc;
}

static int choose_new_nodes(libxl__gc *gc, gathering *g)
{
    int rc;

    rc = libxl__choose_nodes(gc, g->domid, g->goal.nodes, g->by_hand);
    if (rc) return rc;

    g->has_chosen = true;
    return libxl__numa_domain_nodes(gc, g->domid, &g->goal.nodes);
}

/*
 * Gives the next virtual node its new pnode or, if all have theirs, the domain
 * its new node affinity.  *again_r says whether that calls for another pass.
 */
static int next_vnode(libxl__gc *gc, gathering *g, bool *again_r)
{
    libxl__vnodes *v = g->goal.vnodes;
    unsigned int i, pnodes[VNUMA_MAX_NODES];

    *again_r = v && g->has_new_nodes && !g->has_chosen;
    if (!*again_r)
        return 0;

    for (i = 0; i < v->nr && v->pnodes[i] == g->goal.pnodes[i];)
        i++;

    if (i == v->nr) {
        *again_r = g->goal.nodes != g->old_nodes || g->has_remapped;
        return *again_r ? choose_new_nodes(gc, g) : 0;
    }

    memcpy(pnodes, v->pnodes, sizeof(pnodes));
    pnodes[i] = g->goal.pnodes[i];
    g->has_remapped = true;

    return libxl__vnodes_set(gc, g->domid, v, pnodes);
}

/* Has someone else given the domain other nodes? */
static int is_superseded(libxl__gc *gc, const gathering *g, bool *superseded_r)
{
    const libxl__vnodes *v = g->goal.vnodes;
    unsigned int pnodes[VNUMA_MAX_NODES];
    uint64_t nodes = 0;
    uint32_t nr = 0;
    int rc;

    rc = v ? libxl__vnodes_pnodes(gc, g->domid, pnodes, &nr)
           : libxl__numa_domain_nodes(gc, g->domid, &nodes);

    *superseded_r = v ? nr != v->nr ||
                        memcmp(pnodes, v->pnodes, nr * sizeof(*pnodes))
                      : nodes != g->goal.nodes;
    return rc;
}

/* Undoes the choice of new nodes, unless someone else has chosen since. */
static void choose_old_nodes(libxl__gc *gc, gathering *g)
{
    bool superseded;
    int rc = 0;

    if (is_superseded(gc, g, &superseded) || superseded)
        return;

    if (g->has_remapped)
        rc = libxl__vnodes_set(gc, g->domid, g->goal.vnodes, g->old_pnodes);
    if (!rc && g->has_chosen)
        rc = libxl__choose_nodes(gc, g->domid, g->old_nodes, g->was_by_hand);
    if (rc)
        LOGD(ERROR, g->domid, "Cannot restore the node affinity");
}

/* A move of virtual nodes has stopped half way: make its result last. */
static void choose_present_pnodes(libxl__gc *gc, gathering *g)
{
    const libxl__vnodes *v = g->goal.vnodes;
    bool superseded;

    if (!is_superseded(gc, g, &superseded) && !superseded &&
        libxl__choose_nodes(gc, g->domid,
                            libxl__pnodes_to_mask(v->pnodes, v->nr),
                            g->by_hand))
        LOGD(ERROR, g->domid, "Cannot set the node affinity to the pnodes");
}

static void finish(libxl__egc *egc, gathering *g, int rc)
{
    EGC_GC;
    uint64_t moved_kb = g->report->moved_memkb;

    if (moved_kb)
        xtl_progress(CTX->lg, "libxl", "Moving memory, KiB", moved_kb,
                     moved_kb);
    if (rc && (g->has_chosen || g->has_remapped) && moved_kb < LEAST_MOVED_KB)
        choose_old_nodes(gc, g);
    else if (rc && g->has_remapped && !g->has_chosen)
        choose_present_pnodes(gc, g);

    if (g->lock)
        libxl__unlock_file(g->lock);
    libxl__numa_unreserve(&g->reservation);
    libxl__dom0_repay(gc);

    libxl__ao_complete(egc, g->ao, rc);
}

/*
 * Only the last pass lets Xen split 2MiB pages that it cannot move whole.  Only
 * the first evens out, so that later ones may use whichever node has room.
 */
static void begin_pass(gathering *g)
{
    g->op = (struct xen_domctl_numa_move){ .max_pages = STEP_PAGES };
    if (++g->pass == PASSES)
        g->op.flags = XEN_NUMA_MOVE_SPLIT;
    else if (g->pass == 1 && g->goal.even)
        g->op.flags = XEN_NUMA_MOVE_EVEN;

    g->report->in_use_memkb = g->report->no_room_memkb = 0;
}

static uint64_t clock_us(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return now.tv_sec * UINT64_C(1000000) + now.tv_nsec / 1000;
}

static uint64_t now_us(void)
{
    return clock_us(CLOCK_MONOTONIC);
}

static void watch_dom0(libxl__gc *gc, gathering *g)
{
    xc_domaininfo_t info;

    if (numa_pace_wants_dom0(&g->pace, now_us()) &&
        xc_domain_getinfolist(CTX->xch, LIBXL_TOOLSTACK_DOMID, 1, &info) == 1)
        numa_pace_dom0(&g->pace, now_us(), info.cpu_time / 1000 -
                                           clock_us(CLOCK_THREAD_CPUTIME_ID));
}

/*
 * Has the domain shut down since the move began?  Its toolstack may then be
 * waiting for the move to end, in order to reboot it.  A domain that has only
 * suspended may resume.
 */
static bool has_shut_down(libxl__gc *gc, gathering *g)
{
    const bool first = !g->looked_at_us;
    xc_domaininfo_t info;
    bool is_down;

    if (!first && now_us() - g->looked_at_us < LOOK_US)
        return false;

    g->looked_at_us = now_us();
    is_down = xc_domain_getinfolist(CTX->xch, g->domid, 1, &info) == 1 &&
              info.domain == g->domid && (info.flags & XEN_DOMINF_shutdown) &&
              (info.flags >> XEN_DOMINF_shutdownshift &
               XEN_DOMINF_shutdownmask) != SHUTDOWN_suspend;
    g->was_shut_down |= first && is_down;

    return is_down && !g->was_shut_down;
}

static int move_some(libxl__gc *gc, gathering *g)
{
    libxl_numa_move_report *report = g->report;
    uint64_t began_us;
    bool superseded;
    int rc;

    if (g->stop && *g->stop)
        return ERROR_ABORTED;

    rc = is_superseded(gc, g, &superseded);
    if (rc) return rc;

    if (superseded) {
        LOGD(ERROR, g->domid, "The node affinity was changed meanwhile");
        return ERROR_ABORTED;
    }

    if (has_shut_down(gc, g)) {
        LOGD(ERROR, g->domid, "The domain has shut down meanwhile");
        return ERROR_ABORTED;
    }

    watch_dom0(gc, g);

    began_us = now_us();
    rc = libxl__numa_move_call(gc, g->domid, &g->op);
    if (rc) return rc;

    numa_pace_call(&g->pace, began_us, now_us(), g->op.stall_ns / 1000,
                   g->op.copied * KB_A_PAGE);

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

    return g->has_new_nodes && !g->has_chosen && !g->has_remapped && g->op.moved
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

    if (g->goal.uneven_kb && g->goal.nodes != g->old_nodes) {
        LOGD(ERROR, g->domid, "Cannot spread the memory over node(s) %s",
             libxl__numa_nodes_text(gc, g->goal.nodes));
        return ERROR_NOMEM;
    }

    /* Do not leave the vcpus on new nodes that lack most of the memory. */
    rc = libxl__memkb_outside(gc, g->domid, 0, &all_kb);
    if (rc || left_kb <= (g->has_remapped ? g->goal.vnodes_kb : all_kb) / 2)
        return rc;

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
    bool full, again;

    if (rc != ERROR_TIMEDOUT) goto out;

    rc = g->room_kb && g->total_kb ? move_some(gc, g) : 0;
    if (rc) goto out;

    full = report->moved_memkb >= g->room_kb;
    if (full || !g->total_kb || g->op.gfn == XEN_NUMA_MOVE_DONE) {
        rc = libxl__move_goal_away(gc, &g->goal, &left_kb);
        if (rc) goto out;

        rc = next_vnode(gc, g, &again);
        if (rc) goto out;

        if (again) {
            g->pass = 0;
        } else if (full || !left_kb || g->pass == PASSES) {
            rc = account_for(gc, g, left_kb, full);
            goto out;
        }

        g->pace.due_us += report->in_use_memkb ? RETRY_US : 0;
        begin_pass(g);
    }

    at_us = now_us();
    rc = libxl__ev_time_register_rel(
        g->ao, &g->timer, step, (max(g->pace.due_us, at_us) - at_us) / 1000);
    if (!rc) return;

 out:
    finish(egc, g, rc);
}

static void claimed(libxl__egc *egc, libxl__numa_wait *wait, int rc)
{
    gathering *g = CONTAINER_OF(wait, *g, wait);
    STATE_AO_GC(g->ao);
    bool again;

    if (rc) goto out;

    /*
     * Set the node affinity before moving anything, so that pages which the
     * domain gains during the move are allocated on the new nodes too.  If the
     * nodes stay the same, the choice is made only once a page has moved.
     */
    if (g->goal.vnodes)
        rc = next_vnode(gc, g, &again);
    else if (g->has_new_nodes && g->goal.nodes != g->old_nodes)
        rc = choose_new_nodes(gc, g);
    if (rc) goto out;

    begin_pass(g);
    g->pace.due_us = now_us();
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
    } else if (!g->has_new_nodes) {
        return 0;
    }

    rc = libxl__vcpu_obstacle(gc, &g->goal, &reason);
    if (rc || !reason) return rc;

    LOGD(ERROR, g->domid, "Not moving memory to node(s) %s, where the vcpus "
         "cannot follow: %s", libxl__numa_nodes_text(gc, g->goal.nodes),
         libxl_numa_reason_to_string(reason));
    return ERROR_INVAL;
}

static int note_old_nodes(libxl__gc *gc, gathering *g)
{
    const libxl__vnodes *v = g->goal.vnodes;
    int rc;

    rc = libxl__nodes_as_set(gc, g->domid, &g->old_nodes);
    if (rc) return rc;

    rc = libxl__numa_is_by_hand(gc, g->domid, &g->was_by_hand);
    if (rc) return rc;

    if (v)
        memcpy(g->old_pnodes, v->pnodes, sizeof(g->old_pnodes));

    return 0;
}

int libxl__numa_move(libxl_ctx *ctx, const libxl__move_order *order,
                     libxl_numa_move_report *report_r,
                     const libxl_asyncop_how *ao_how)
{
    const uint32_t domid = order->domid;
    const libxl_bitmap *nodemap = order->nodemap;
    AO_CREATE(ctx, domid, ao_how);
    gathering *g;
    int rc;

    libxl_numa_move_report_init(report_r);

    GCNEW(g);
    g->ao = ao;
    g->domid = domid;
    g->pace.mib_per_s = order->mib_per_s & ~LIBXL_NUMA_MOVE_FULL_SPEED;
    g->pace.full_speed = order->mib_per_s & LIBXL_NUMA_MOVE_FULL_SPEED;
    g->stop = order->stop;
    g->report = report_r;
    libxl__ev_time_init(&g->timer);

    rc = libxl__lock_move(gc, domid, &g->lock);
    if (rc) goto out;

    rc = libxl__move_goal_init(gc, domid, order->vnode, nodemap, &g->goal);
    if (rc) goto out;

    g->total_kb = g->goal.away_kb + g->goal.uneven_kb;
    g->has_new_nodes = nodemap;
    g->by_hand = order->by_hand;

    rc = nodemap ? note_old_nodes(gc, g) : 0;
    if (rc) goto out;

    rc = check_obstacles(gc, g);
    if (rc) goto out;

    g->wait.ao = ao;
    g->wait.domid = domid;
    g->wait.poolid = LIBXL_CPUPOOL_POOLID_ANY;
    g->wait.request.nodes = g->goal.nodes;
    memcpy(g->wait.request.exact_kb, g->goal.need_kb, sizeof(g->goal.need_kb));
    g->wait.request.whole = true;
    g->wait.request.memkb = g->goal.away_kb;
    g->wait.borrows = (nodemap || order->borrows) && g->goal.nodes && g->total_kb;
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
    const libxl__move_order order = {
        domid, LIBXL__WHOLE_DOMAIN, .mib_per_s = mib_per_s,
    };

    return libxl__numa_move(ctx, &order, report_r, ao_how);
}

int libxl_domain_move_to_nodes(libxl_ctx *ctx, uint32_t domid,
                               libxl_bitmap *nodemap, bool by_hand,
                               uint32_t mib_per_s,
                               libxl_numa_move_report *report_r,
                               const libxl_asyncop_how *ao_how)
{
    const libxl__move_order order = {
        domid, LIBXL__WHOLE_DOMAIN, nodemap, by_hand, mib_per_s,
    };

    return libxl__numa_move(ctx, &order, report_r, ao_how);
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
