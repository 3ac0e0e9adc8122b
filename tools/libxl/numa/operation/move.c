/* SPDX-License-Identifier: LGPL-2.1-only */
/*
 * Making moves that goal.c has planned.  Each goes through these phases:
 *
 *   PLANNED  It waits for free memory, and claims it.
 *   COPYING  It advances, and makes passes over the guest's memory.
 *   ENDED    The claim is given up.
 *
 * An advance gives one part of the guest its new nodes, so the vcpus of the
 * other parts stay beside their memory.  Each but the last is followed by one
 * pass.  The guest is in a consistent state after each.  So a failure has just
 * one thing to undo: the advances since memory last moved.
 *
 * Several guests take turns, a pass each.  Xen adds the memory that one frees
 * to the claim of another that needs it.
 */

#include "numa/operation/operation.h"
#include "numa/policy/pace.h"

#define STEP_PAGES 512

/* An advance that is followed by less than this has achieved nothing. */
#define LEAST_MOVED_KB KB_A_MIB

/*
 * A page that is mapped for I/O cannot be moved, but is usually unmapped soon.
 * So make several passes, and wait between them if pages were in use.
 */
#define PASSES   4
#define RETRY_US 50000

/* How often claims are renewed, and how long they outlast a killed process. */
#define RENEW_US 1000000
#define CLAIM_S  10

/* Xen estimates a running vcpu's time, so a later reading can be lower. */
#define CPU_TIME_SLACK_NS 1000000000

typedef struct {
    numa_wait wait;
    numa_request request;
    numa_move *moves;
    int nr, turn;
    uint64_t total_kb, moved_kb, renewed_us;
    numa_pace pace;
    libxl__ev_time timer;
} move_run;

#define for_each_move(m, run) \
    for ((m) = (run)->moves; (m) < (run)->moves + (run)->nr; (m)++)

int libxl__numa_advance(libxl__gc *gc, const libxl__numa_host *host,
                        numa_move *m)
{
    numa_guest *g = m->g;
    numa_homes next = g->homes;
    int i = 0, rc;

    while (i < next.nr_pnodes && next.pnodes[i] == m->goal.pnodes[i])
        i++;
    if (i < next.nr_pnodes)
        next.pnodes[i] = m->goal.pnodes[i];
    next.nodes = libxl__numa_same_pnodes(&next, &m->goal)
                 ? m->goal.nodes : libxl__numa_pnodes(&next);

    if (!m->undo.is_set ||
        m->report.moved_memkb >= m->undo.moved_kb + LEAST_MOVED_KB)
        m->undo = (typeof(m->undo)){ true, m->has_chosen, g->homes, g->wishes,
                                     m->report.moved_memkb };

    rc = libxl__numa_choose_homes(gc, host, g, &next, &m->wishes);
    m->has_chosen |= !rc;
    if (rc == ERROR_ABORTED)
        m->report.obstacle = LIBXL_NUMA_REASON_CHANGED;

    return rc;
}

/* Nodes that a guest has already count as chosen by hand once a page moves. */
static bool must_advance(const numa_move *m)
{
    return m->chooses && (!libxl__numa_same_homes(&m->g->homes, &m->goal) ||
                          (!m->has_chosen &&
                           (!m->wishes.by_hand || m->report.moved_memkb)));
}

void libxl__numa_end_move(libxl__gc *gc, const libxl__numa_host *host,
                          numa_move *m, int rc)
{
    m->rc = rc;
    m->phase = NUMA_MOVE_ENDED;

    /* Another domain may have its id by now. */
    if (rc == ERROR_DOMAIN_NOTFOUND)
        return;

    libxl__numa_stake(gc, m->domid, NULL, 0);

    if (!rc || !m->has_chosen ||
        m->report.moved_memkb >= m->undo.moved_kb + LEAST_MOVED_KB)
        return;

    /* ERROR_ABORTED: someone else has chosen since, and that stands. */
    rc = libxl__numa_choose_homes(gc, host, m->g, &m->undo.homes,
                                  &m->undo.wishes);
    if (rc && rc != ERROR_ABORTED)
        LOGD(ERROR, m->domid, "Cannot restore the node affinity");
    if (!rc)
        m->has_chosen = m->undo.had_chosen;
}

/* Ends the moves that have not ended with rc, and then the ao. */
static void finish(libxl__egc *egc, move_run *run, int rc)
{
    EGC_GC;
    numa_move *m;
    int worst = 0;

    if (run->moved_kb)
        xtl_progress(CTX->lg, "libxl", "Moving memory, KiB", run->moved_kb,
                     run->moved_kb);

    for_each_move(m, run) {
        if (m->phase != NUMA_MOVE_ENDED) {
            if (rc == ERROR_ABORTED && CTX->numa_stop)
                m->report.obstacle = LIBXL_NUMA_REASON_STOPPED;
            libxl__numa_end_move(gc, run->wait.host, m, rc);
        }
        libxl__numa_unlock(&m->lock);
        if (m->report_r)
            *m->report_r = m->report;
        worst = worst ?: m->rc;
    }

    libxl__numa_unlock(&run->wait.loan.lock);
    libxl__numa_repay(gc);
    libxl__ao_complete(egc, run->wait.ao, worst);
}

static const numa_host *free_memory(libxl__gc *gc, const move_run *run)
{
    return libxl__numa_view(gc, run->wait.host, LIBXL_CPUPOOL_POOLID_ANY, NULL,
                            INVALID_DOMID);
}

/* Reads the guest's memory, and what is free for it, again. */
static int remeasure(libxl__gc *gc, const move_run *run, numa_move *m)
{
    int rc;

    rc = libxl__numa_refresh_memory(gc, m->g);
    if (rc) return rc;

    libxl__numa_measure(m);
    return libxl__numa_refresh_host(gc, run->wait.host, m->domid);
}

static int renew_claim(libxl__gc *gc, const move_run *run, numa_move *m)
{
    uint64_t memkb[NUMA_MAX_NODES];
    int rc;

    rc = remeasure(gc, run, m);
    if (rc) return rc;

    libxl__numa_demand(m, free_memory(gc, run), memkb);
    return libxl__numa_stake(gc, m->domid, memkb, CLAIM_S);
}

/*
 * Ends the move if the guest is no longer as this move has left it.  This comes
 * after each advance.  So either it sees that a node has closed, or the drain
 * that closed it sees the guest there.
 */
static int watch(libxl__gc *gc, numa_move *m)
{
    const uint32_t down = XEN_DOMINF_shutdown;
    const numa_guest *g = m->g;
    xc_domaininfo_t info;
    numa_homes homes;
    uint64_t nodes;
    int rc;

    /* A successor that has its id and UUID has run for less time. */
    if (xc_domain_getinfo_single(CTX->xch, m->domid, &info) < 0 ||
        memcmp(info.handle, g->info.handle, sizeof(info.handle)) ||
        info.cpu_time + CPU_TIME_SLACK_NS < g->info.cpu_time)
        return ERROR_DOMAIN_NOTFOUND;

    rc = libxl__numa_read_homes(gc, m->domid, &homes, &nodes);
    if (rc) return rc;

    /*
     * Its toolstack may be waiting to reboot it.  A suspended one may resume.
     */
    if (info.flags & XEN_DOMINF_dying)
        m->report.obstacle = LIBXL_NUMA_REASON_DYING;
    else if ((info.flags & down) && !(g->info.flags & down) &&
             dominfo_shutdown_reason(&info) != SHUTDOWN_suspend)
        m->report.obstacle = LIBXL_NUMA_REASON_SHUT_DOWN;
    else if (!libxl__numa_same_homes(&homes, &g->homes))
        m->report.obstacle = LIBXL_NUMA_REASON_CHANGED;
    else if (m->forbidden && (m->forbidden & libxl__numa_closed_nodes(gc)))
        m->report.obstacle = LIBXL_NUMA_REASON_OFF_LIMITS;

    return m->report.obstacle ? ERROR_ABORTED : 0;
}

static int copy_some(libxl__gc *gc, move_run *run, numa_move *m)
{
    libxl_numa_move_report *report = &m->report;
    xc_domaininfo_t dom0;
    uint64_t began_us;

    if (numa_pace_wants_dom0(&run->pace, numa_now_us()) &&
        xc_domain_getinfo_single(CTX->xch, LIBXL_TOOLSTACK_DOMID, &dom0) >= 0)
        numa_pace_dom0(&run->pace, numa_now_us(), dom0.cpu_time / 1000 -
                       libxl__numa_clock_us(CLOCK_THREAD_CPUTIME_ID));

    began_us = numa_now_us();
    if (xc_domain_numa_move(CTX->xch, m->domid, &m->op) && errno != EBUSY)
        return libxl__numa_failed(gc, m->domid, "Cannot move memory");

    numa_pace_call(&run->pace, began_us, numa_now_us(), m->op.stall_ns / 1000,
                   m->op.copied * KB_A_PAGE);

    report->obstacle = m->op.obstacle;
    report->moved_memkb += m->op.moved * KB_A_PAGE;
    report->large_memkb += m->op.moved_large * KB_A_PAGE;
    report->in_use_memkb += m->op.in_use * KB_A_PAGE;
    report->no_room_memkb += m->op.no_room * KB_A_PAGE;
    run->moved_kb += m->op.moved * KB_A_PAGE;

    /*
     * The stdio logger skips a step of less than 5%.  Stop short of that, or it
     * would skip finish()'s 100%, and never end its line.
     */
    if (m->op.moved && run->moved_kb * 100 < run->total_kb * 95)
        xtl_progress(CTX->lg, "libxl", "Moving memory, KiB", run->moved_kb,
                     run->total_kb);

    return report->obstacle ? ERROR_ABORTED : 0;
}

/*
 * Only the last pass lets Xen split 2MiB pages that it cannot move whole.  Only
 * the first evens out, so that later ones may use whichever node has room.
 */
static void begin_pass(numa_move *m)
{
    m->op = (struct xen_domctl_numa_move){
        .max_pages = STEP_PAGES,
        .flags = m->pass == PASSES - 1 ? XEN_NUMA_MOVE_SPLIT :
                 !m->pass && m->even ? XEN_NUMA_MOVE_EVEN : 0,
    };
    m->report.in_use_memkb = m->report.no_room_memkb = 0;
}

/* Says in the report why memory has stayed away, and judges the move. */
static int account(libxl__gc *gc, numa_move *m)
{
    libxl_numa_move_report *report = &m->report;

    report->in_use_memkb = min(report->in_use_memkb, m->away_kb);
    report->other_memkb = m->away_kb - report->in_use_memkb;
    report->no_room_memkb = min(report->no_room_memkb, report->other_memkb);
    report->other_memkb -= report->no_room_memkb;

    if (report->moved_memkb >= LEAST_MOVED_KB || !m->has_chosen ||
        libxl__numa_same_homes(&m->undo.homes, &m->goal))
        return 0;

    if (m->uneven_kb) {
        LOGD(ERROR, m->domid, "Cannot spread the memory over node(s) %s",
             libxl__numa_text(gc, m->onto));
        return ERROR_NOMEM;
    }

    /* Do not leave the vcpus on new nodes that lack most of the memory. */
    if (m->away_kb <= (m->moving_kb ?: m->g->whole.memkb) / 2)
        return 0;

    LOGD(ERROR, m->domid, "Next to none of the memory could be moved: %"PRIu64
         " KiB are in use, and %"PRIu64" KiB found no free memory",
         report->in_use_memkb, report->no_room_memkb);
    return ERROR_FAIL;
}

/* Is there too little free memory for the rest of the pass to be worthwhile? */
static bool is_starved(const move_run *run, const numa_move *m)
{
    uint64_t room_kb = 0;
    int node;

    numa_for_each_node(node, m->onto)
        room_kb += run->wait.host->free_kb[node];

    return room_kb < min_t(uint64_t, m->away_kb, LARGE_PAGE_KB);
}

/* Makes one call for the move whose turn it is.  *done_r says if it is over. */
static int take_turn(libxl__gc *gc, move_run *run, numa_move *m, bool *done_r)
{
    bool pass_is_over, stirred;
    int rc;

    rc = watch(gc, m);
    if (!rc && (m->away_kb || m->uneven_kb))
        rc = copy_some(gc, run, m);
    if (!rc && !m->has_chosen && must_advance(m))
        rc = libxl__numa_advance(gc, run->wait.host, m);
    if (rc) return rc;

    pass_is_over = m->op.gfn == XEN_NUMA_MOVE_DONE ||
                   !(m->away_kb || m->uneven_kb);
    if (!pass_is_over && !m->op.no_room)
        return 0;

    rc = remeasure(gc, run, m);
    if (rc) return rc;

    if (is_starved(run, m))
        m->report.no_room_memkb = m->away_kb;
    else if (!pass_is_over)
        return 0;

    /*
     * A pass that lacked room does not count while memory is still moving.  The
     * limit keeps a ballooning guest from making that last for ever.
     */
    stirred = run->moved_kb != m->all_moved_kb &&
              run->moved_kb < 2 * run->total_kb;
    m->all_moved_kb = run->moved_kb;
    m->pass += !(m->report.no_room_memkb && stirred);
    run->turn++;

    if (must_advance(m)) {
        m->pass = 0;
        rc = libxl__numa_advance(gc, run->wait.host, m);
    } else if (!m->away_kb || m->pass == PASSES) {
        *done_r = true;
        return account(gc, m);
    }

    run->pace.due_us += m->report.in_use_memkb ? RETRY_US : 0;
    begin_pass(m);
    return rc;
}

/* The move whose turn it is, or NULL if all have ended. */
static numa_move *next_move(move_run *run)
{
    int i;

    for (i = 0; i < run->nr; i++, run->turn++) {
        if (run->moves[run->turn %= run->nr].phase == NUMA_MOVE_COPYING)
            return &run->moves[run->turn];
    }

    return NULL;
}

static void step(libxl__egc *egc, libxl__ev_time *ev,
                 const struct timeval *requested_abs, int rc)
{
    EGC_GC;
    move_run *run = CONTAINER_OF(ev, *run, timer);
    bool done = false;
    numa_move *m;

    if (rc != ERROR_TIMEDOUT) goto out;

    rc = ERROR_ABORTED;
    if (CTX->numa_stop) goto out;

    m = next_move(run);
    rc = take_turn(gc, run, m, &done);
    if (rc || done)
        libxl__numa_end_move(gc, run->wait.host, m, rc);
    if (!next_move(run)) goto out;

    /* A move that cannot do this finds out why when its turn comes. */
    if (numa_now_us() - run->renewed_us >= RENEW_US) {
        run->renewed_us = numa_now_us();
        for_each_move(m, run) {
            if (m->phase == NUMA_MOVE_COPYING)
                renew_claim(gc, run, m);
        }
    }

    rc = libxl__ev_time_register_rel(run->wait.ao, &run->timer, step,
             numa_less(run->pace.due_us, numa_now_us()) / 1000);
    if (!rc) return;

 out:
    finish(egc, run, rc);
}

/* Only a lone move borrows from dom0. */
static void look(libxl__gc *gc, numa_wait *wait, const numa_host **view_r,
                 const numa_request **request_r)
{
    move_run *run = CONTAINER_OF(wait, *run, wait);
    const numa_move *m = run->moves;

    run->request = (numa_request){ m->away_kb, .whole = true,
                                   .nodes = m->onto };
    memcpy(run->request.exact_kb, m->need_kb, sizeof(m->need_kb));
    *view_r = free_memory(gc, run);
    *request_r = &run->request;
}

/* What is free for a guest includes its claim, so this claims, then checks. */
static int settle(libxl__gc *gc, numa_wait *wait)
{
    move_run *run = CONTAINER_OF(wait, *run, wait);
    uint64_t memkb[NUMA_MAX_NODES], lack_kb;
    numa_move *m;
    int rc;

    for_each_move(m, run) {
        rc = renew_claim(gc, run, m);
        if (rc) return rc;

        rc = libxl__numa_refresh_host(gc, wait->host, m->domid);
        if (rc) return rc;

        run->total_kb += m->away_kb + m->uneven_kb;
        lack_kb = libxl__numa_demand(m, free_memory(gc, run), memkb);
        if (m->partial || !lack_kb)
            continue;

        m->report.no_room_memkb = lack_kb;
        if (*wait->loan.limit)
            LOGD(ERROR, m->domid, "Node(s) %s lack %"PRIu64" MiB%s",
                 libxl__numa_text(gc, m->onto), DIV_ROUNDUP(lack_kb, KB_A_MIB),
                 wait->loan.limit);
        return ERROR_NOMEM;
    }

    return 0;
}

static void claimed(libxl__egc *egc, numa_wait *wait, int rc)
{
    EGC_GC;
    move_run *run = CONTAINER_OF(wait, *run, wait);
    numa_move *m;

    /* Advance first, so that pages which a guest gains go to its new nodes. */
    for_each_move(m, run) {
        if (!rc && must_advance(m))
            rc = libxl__numa_advance(gc, wait->host, m);
        m->phase = NUMA_MOVE_COPYING;
        begin_pass(m);
    }

    run->renewed_us = run->pace.due_us = numa_now_us();
    if (!rc)
        rc = libxl__ev_time_register_rel(wait->ao, &run->timer, step, 0);
    if (rc)
        finish(egc, run, rc);
}

void libxl__numa_start_moves(libxl__egc *egc, libxl__ao *ao,
                             libxl__numa_host *host, numa_move *moves, int nr,
                             uint32_t mib_per_s, bool borrows)
{
    AO_GC;
    move_run *run;

    *GCNEW(run) = (move_run){
        .wait = { ao, host, moves->domid, .look = look, .settle = settle,
                  .borrows = borrows && (moves->away_kb || moves->uneven_kb),
                  .callback = claimed },
        .moves = moves,
        .nr = nr,
        .pace = { mib_per_s & ~LIBXL_NUMA_MOVE_FULL_SPEED,
                  mib_per_s & LIBXL_NUMA_MOVE_FULL_SPEED },
    };
    libxl__ev_time_init(&run->timer);
    libxl__numa_wait(egc, &run->wait);
}

int libxl__numa_make_moves(libxl_ctx *ctx, libxl__numa_host *host,
                           numa_move *moves, int nr, uint32_t mib_per_s,
                           bool borrows)
{
    const libxl_asyncop_how *const ao_how = NULL;
    AO_CREATE(ctx, moves->domid, ao_how);

    libxl__numa_start_moves(egc, ao, host, moves, nr, mib_per_s, borrows);
    return AO_INPROGRESS;
}

void libxl_numa_stop(libxl_ctx *ctx)
{
    ctx->numa_stop = true;
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
