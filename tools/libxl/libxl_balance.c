/* SPDX-License-Identifier: LGPL-2.1-only */
/*
 * The NUMA balancer: it samples the host, asks the policy what to move, makes
 * those moves, and tells the application of each decision.
 *
 * This code runs outside any ao, and with the ctx unlocked.  Each move starts
 * an ao of its own.
 */

#include "libxl_osdeps.h" /* must come before any other headers */

#include "libxl_internal.h"
#include "libxl_balance_ledger.h"
#include "libxl_balance_sample.h"
#include "libxl_numa_lock.h"
#include "libxl_numa_move.h"

/* With LIBXL_NUMA_BALANCE_ONCE, the load is assumed to last this long. */
#define ONCE_HORIZON_S 600

struct libxl_numa_balancer {
    libxl_ctx *ctx;
    uint32_t interval_s, flags;
    balance_terms terms;
    libxl_numa_balance_limits limits;
    volatile sig_atomic_t stop;
    libxl_numa_balance_callback *callback;
    void *user;

    libxl__flock *lock;         /* Keeps a second balancer from starting. */
    libxl__sampled_host host;
    /* Readings of the host so far.  A sample spans two consecutive readings. */
    int readings;
};

#define EVENT(what, ...) \
    (&(libxl_numa_balance_event){ \
        .kind = LIBXL_NUMA_BALANCE_EVENT_KIND_##what, __VA_ARGS__ })

static void tell(libxl_numa_balancer *b, const libxl_numa_balance_event *event)
{
    b->callback(b->user, event);
}

/* Adds the domain to the event, and its virtual node if it stands for one. */
static void tell_of(libxl_numa_balancer *b, const libxl__sampled_domain *d,
                    libxl_numa_balance_event *event)
{
    event->domid = d->domid;
    event->is_vnode = d->vnode != LIBXL__WHOLE_DOMAIN;
    event->vnode = event->is_vnode ? d->vnode : 0;

    tell(b, event);
}

static void tell_left_alone(libxl_numa_balancer *b, uint32_t poolid)
{
    int i;

    for (i = 0; i < b->host.nr_domains; i++) {
        libxl__sampled_domain *d = &b->host.domains[i];

        if (d->poolid != poolid)
            continue;

        /* A domain's virtual nodes usually have the same reason. */
        if (d->left_alone && d->left_alone != d->reported &&
            !(i && d[-1].domid == d->domid &&
              d[-1].left_alone == d->left_alone))
            tell(b, EVENT(LEFT_ALONE, .domid = d->domid,
                          .obstacle = d->left_alone));
        d->reported = d->left_alone;
    }
}

static void tell_loads(libxl_numa_balancer *b, const libxl__sampled_pool *pool,
                       const balance_guest *guests, int nr)
{
    int64_t load[NUMA_MAX_NODES];
    int node;

    balance_loads(pool->nodes, guests, nr, 0, load);

    for (node = 0; node < NUMA_MAX_NODES; node++) {
        const balance_node *n = &pool->nodes[node];

        if (n->cpus)
            tell(b, EVENT(NODE, .poolid = pool->poolid, .node = node,
                          .load = load[node], .cpus = n->cpus,
                          .cores = n->cores,
                          .memkb = n->free_kb, .crowded = n->crowded_s));
    }
}

static void tell_move(libxl_numa_balancer *b, const balance_move *move,
                      const libxl__sampled_domain *d,
                      const libxl__sampled_domain *other)
{
    switch (move->kind) {
    case BALANCE_MOVE:
        tell_of(b, d, EVENT(MOVE, .from_node = move->from, .node = move->to,
                            .load = move->gain, .memkb = d->guest.memkb));
        break;
    case BALANCE_SWAP:
        tell_of(b, d, EVENT(SWAP, .other_domid = other->domid,
                            .from_node = move->from, .node = move->to,
                            .load = move->gain,
                            .memkb = d->guest.memkb + other->guest.memkb));
        break;
    case BALANCE_GATHER:
        tell_of(b, d, EVENT(GATHER, .memkb = d->guest.stray_kb));
        break;
    case BALANCE_NARROW:
    case BALANCE_RESETTLE:
        tell_of(b, d, EVENT(UNITE, .node = move->to));
        break;
    case BALANCE_MAKE_ROOM:
        tell_of(b, d, EVENT(MAKE_ROOM, .other_domid = other->domid,
                            .from_node = move->from, .node = move->to,
                            .memkb = d->guest.memkb));
        break;
    case BALANCE_RESCUE:
        tell_of(b, d, EVENT(RESCUE, .node = move->to, .memkb = d->guest.memkb,
                            .obstacle = d->affinity & d->off_limits
                                        ? LIBXL_NUMA_REASON_OFF_LIMITS
                                        : LIBXL_NUMA_REASON_CPUPOOL));
        break;
    }
}

static int skip(libxl__gc *gc, libxl_numa_balancer *b,
                const libxl__sampled_domain *d, libxl_numa_reason obstacle)
{
    libxl__ledger_add(gc, 0, true);
    tell(b, EVENT(SKIPPED, .domid = d->domid, .obstacle = obstacle));

    return ERROR_FAIL;
}

/*
 * Reports the end of a move, and notes how much of the domain's memory is
 * stuck, so that the balancer does not try to move it again soon.
 */
static int conclude(libxl__gc *gc, libxl_numa_balancer *b,
                    libxl__sampled_domain *d,
                    const libxl_numa_move_report *report, int rc)
{
    const bool stopped = b->stop && rc == ERROR_ABORTED;

    libxl__ledger_add(gc, report->moved_memkb, rc && !stopped);
    tell(b, EVENT(ENDED, .domid = d->domid, .report = *report, .rc = rc,
                  .obstacle = stopped ? LIBXL_NUMA_REASON_STOPPED : 0));

    d->stuck_at = d->seen_at;
    /*
     * If nothing moved and lack of free memory was not the cause, treat all of
     * the domain's stray memory as stuck.
     */
    d->stuck_kb = report->moved_memkb || report->no_room_memkb
                  ? report->in_use_memkb + report->other_memkb : UINT64_MAX;

    return rc;
}

/* One domain's part in some moves that need each other's memory. */
typedef struct {
    libxl__sampled_domain *d;
    uint64_t nodes;             /* Its new node affinity, or 0 to keep it. */
    libxl_numa_move_report sum;
    int rc;
} mover;

/* Gives the domain, or its virtual node, these nodes.  Moves no memory. */
static int rehome(libxl__gc *gc, const libxl__sampled_domain *d, uint64_t nodes)
{
    unsigned int pnodes[VNUMA_MAX_NODES];
    libxl__vnodes *v;
    int rc;

    if (d->vnode != LIBXL__WHOLE_DOMAIN) {
        rc = libxl__vnodes_read(gc, d->domid, &v);
        if (rc || !v) return rc ?: ERROR_FAIL;

        memcpy(pnodes, v->pnodes, sizeof(pnodes));
        pnodes[d->vnode] = __builtin_ctzll(nodes);
        nodes = libxl__pnodes_to_mask(pnodes, v->nr);

        rc = libxl__vnodes_set(gc, d->domid, v, pnodes);
        if (rc) return rc;
    }

    return libxl__choose_nodes(gc, d->domid, nodes, false);
}

/* nodemap is NULL to gather the whole domain on the nodes that it has. */
static int move_memory(libxl_numa_balancer *b, const libxl__sampled_domain *d,
                       libxl_bitmap *nodemap, libxl_numa_move_report *report_r)
{
    const libxl__move_order order = {
        .domid = d->domid,
        .vnode = nodemap ? d->vnode : LIBXL__WHOLE_DOMAIN,
        .nodemap = nodemap,
        .mib_per_s = b->terms.mib_per_s,
        .stop = &b->stop,
    };

    return libxl__numa_move(b->ctx, &order, report_r, NULL);
}

static int move_alone(libxl__gc *gc, libxl_numa_balancer *b, mover *m)
{
    libxl_bitmap nodemap;
    int rc;

    libxl_bitmap_init(&nodemap);

    rc = libxl__mask_to_nodes(gc, m->nodes, &nodemap);
    if (!rc)
        rc = move_memory(b, m->d, &nodemap, &m->sum);

    libxl_bitmap_dispose(&nodemap);
    return conclude(gc, b, m->d, &m->sum, rc);
}

/* Gives each domain its new node affinity or, on failure, none of them. */
static int rehome_all(libxl__gc *gc, libxl_numa_balancer *b,
                      const mover *movers, int nr)
{
    int i, rc = 0;

    for (i = 0; i < nr; i++) {
        if (movers[i].nodes)
            rc = rehome(gc, movers[i].d, movers[i].nodes);
        if (rc) break;
    }

    if (!rc)
        return 0;

    conclude(gc, b, movers[i].d, &movers[i].sum, rc);

    /* A virtual node may have its new pnode, even though the rest failed. */
    for (i += movers[i].d->vnode != LIBXL__WHOLE_DOMAIN; i--;) {
        const libxl__sampled_domain *d = movers[i].d;

        if (movers[i].nodes && rehome(gc, d, d->affinity))
            LOGD(ERROR, d->domid, "Cannot undo half of an exchange: the node "
                 "affinity stays node %s, and the memory is on node(s) %s",
                 libxl__numa_nodes_text(gc, movers[i].nodes),
                 libxl__numa_nodes_text(gc, d->affinity));
    }

    return rc;
}

/* Gathers domains by turns: each frees memory that another one needs. */
static int gather_by_turns(libxl__gc *gc, libxl_numa_balancer *b, mover *movers,
                           int nr)
{
    libxl_numa_move_report report;
    bool progress, wanting, first = true;
    int i, rc = 0;

    do {
        progress = wanting = false;

        for (i = 0; i < nr; i++) {
            mover *m = &movers[i];

            if (m->rc || !(first || m->sum.no_room_memkb))
                continue;

            m->rc = move_memory(b, m->d, NULL, &report);
            /*
             * Once a domain's whole size has been moved, more does not count as
             * progress.  Otherwise a ballooning guest could keep this loop
             * going for ever.
             */
            progress |= report.moved_memkb &&
                        m->sum.moved_memkb < m->d->guest.memkb;
            wanting |= report.no_room_memkb;
            report.moved_memkb += m->sum.moved_memkb;
            report.large_memkb += m->sum.large_memkb;
            m->sum = report;
        }

        first = false;
    } while (progress && wanting && nr > 1);

    for (i = 0; i < nr; i++) {
        if (conclude(gc, b, movers[i].d, &movers[i].sum, movers[i].rc))
            rc = movers[i].rc;
    }

    return rc;
}

/*
 * Is there the memory for all of the changes of node, as the host is now?
 * Memory that no reservation holds can have gone since the host was sampled.
 */
static int check_room(libxl__gc *gc, const mover *movers, int nr)
{
    balance_node now[NUMA_MAX_NODES] = { { 0 } };
    int i, node, rc;

    rc = libxl__sample_nodes(gc, now);
    if (rc) return rc;

    /* A domain that is only gathered keeps what it has on its nodes. */
    for (i = 0; i < nr; i++) {
        const libxl__sampled_domain *d = movers[i].d;

        numa_for_each_node(node, movers[i].nodes ? NUMA_ALL_NODES
                                                 : ~d->affinity)
            now[node].free_kb += d->guest.kb_on[node];
    }

    for (i = 0; i < nr; i++) {
        numa_for_each_node(node, movers[i].nodes) {
            if (now[node].free_kb < movers[i].d->guest.memkb)
                return ERROR_NOMEM;
            now[node].free_kb -= movers[i].d->guest.memkb;
        }
    }

    return 0;
}

/* Makes a move, and those after it that have with_last. */
static int carry_out(libxl__gc *gc, libxl_numa_balancer *b,
                     const balance_move *moves, int nr_moves,
                     libxl__sampled_domain *const *members)
{
    mover movers[BALANCE_MOVES + 1] = { { 0 } };
    int i, nr = 0, rc;

    /*
     * The less busy domains come first.  If this process dies between two
     * changes of node affinity, they are left running away from their memory,
     * which costs less.
     */
    for (i = 0; i < nr_moves; i++) {
        if (moves[i].kind == BALANCE_SWAP)
            movers[nr++] = (mover){ members[moves[i].other],
                                    NUMA_NODE(moves[i].from) };
        movers[nr++] = (mover){ members[moves[i].guest],
                                moves[i].kind == BALANCE_GATHER
                                ? 0 : NUMA_NODE(moves[i].to) };
    }

    /* An administrator may have changed a domain during the earlier moves. */
    for (i = 0; i < nr; i++) {
        if (libxl__sampled_domain_changed(gc, movers[i].d))
            return skip(gc, b, movers[i].d, LIBXL_NUMA_REASON_CHANGED);
    }

    if (nr == 1 && movers->nodes)
        return move_alone(gc, b, movers);

    rc = check_room(gc, movers, nr);
    if (rc == ERROR_NOMEM)
        return skip(gc, b, movers[nr - 1].d, LIBXL_NUMA_REASON_NO_ROOM);
    if (rc)
        return conclude(gc, b, movers->d, &movers->sum, rc);

    rc = rehome_all(gc, b, movers, nr);
    if (rc) return rc;

    return gather_by_turns(gc, b, movers, nr);
}

/*
 * Finds what keeps the policy from making a move that would gain, by planning
 * again without that limit.  This changes guests[].
 */
static libxl_numa_reason why_no_move(libxl_numa_balancer *b,
                                     const libxl__sampled_pool *pool,
                                     libxl__sampled_domain *const *members,
                                     balance_guest *guests, int nr,
                                     uint32_t *domid_r)
{
    balance_node roomy[NUMA_MAX_NODES];
    balance_move moves[BALANCE_MOVES];
    int i;

    memcpy(roomy, pool->nodes, sizeof(roomy));
    for (i = 0; i < NUMA_MAX_NODES; i++)
        roomy[i].free_kb = UINT64_MAX / NUMA_MAX_NODES / NUMA_MAX_NODES;

    if (balance_plan(roomy, guests, nr, &b->terms, moves)) {
        *domid_r = members[moves->guest]->domid;
        return LIBXL_NUMA_REASON_NO_ROOM;
    }

    for (i = 0; i < nr; i++) {
        balance_guest *g = &guests[i];

        /* Nobody expects a domain without one node to be given one. */
        if (!members[i]->domid || members[i]->samples < BALANCE_SAMPLES ||
            (!g->stranded && (g->nodes & (g->nodes - 1))))
            continue;

        g->movable = true;
        g->keeps_nodes = false;
        g->barred = 0;
    }

    if (!balance_plan(pool->nodes, guests, nr, &b->terms, moves))
        return LIBXL_NUMA_REASON_NONE;

    i = moves->guest;
    *domid_r = members[i]->domid;
    if (!members[i]->left_alone &&
        (members[i]->off_limits & NUMA_NODE(moves->to)))
        return LIBXL_NUMA_REASON_OFF_LIMITS;

    if (moves->kind == BALANCE_MAKE_ROOM || moves->kind == BALANCE_SWAP)
        i = members[i]->left_alone ? i : moves->other;

    *domid_r = members[i]->domid;
    if (members[i]->left_alone)
        return members[i]->left_alone;

    return members[i]->off_limits & NUMA_NODE(moves->from)
           ? LIBXL_NUMA_REASON_OFF_LIMITS : LIBXL_NUMA_REASON_PINNED;
}

static void balance_pool(libxl__gc *gc, libxl_numa_balancer *b,
                         libxl__sampled_pool *pool, bool decide)
{
    const bool once = b->flags & LIBXL_NUMA_BALANCE_ONCE;
    balance_move moves[BALANCE_MOVES];
    libxl__sampled_domain **members;
    balance_guest *guests;
    libxl_numa_reason why = LIBXL_NUMA_REASON_NONE;
    uint32_t domid = 0;
    int i, first, nr = 0, nr_moves;

    GCNEW_ARRAY(members, b->host.nr_domains);
    GCNEW_ARRAY(guests, b->host.nr_domains);

    for (i = 0; i < b->host.nr_domains; i++) {
        if (b->host.domains[i].poolid == pool->poolid) {
            members[nr] = &b->host.domains[i];
            guests[nr++] = b->host.domains[i].guest;
        }
    }

    balance_observe(pool->nodes, guests, nr,
                    once ? ONCE_HORIZON_S : b->interval_s);
    if (!decide)
        return;

    nr_moves = balance_plan(pool->nodes, guests, nr, &b->terms, moves);

    if (!nr_moves) {
        why = why_no_move(b, pool, members, guests, nr, &domid);
    } else if (b->limits.moves_per_hour || b->limits.mib_per_hour) {
        domid = members[moves->guest]->domid;
        nr_moves = libxl__plan_within_budget(gc, &b->limits, &b->terms,
                                             pool->nodes, guests, nr, moves);
        why = nr_moves ? LIBXL_NUMA_REASON_NONE : LIBXL_NUMA_REASON_OVER_BUDGET;
    }

    if (nr_moves || once)
        tell_loads(b, pool, guests, nr);
    if (!nr_moves && (once || (why && (why != pool->reported ||
                                       domid != pool->reported_domid))))
        tell(b, EVENT(NO_GAIN, .poolid = pool->poolid, .obstacle = why,
                      .domid = domid));
    pool->reported = why;
    pool->reported_domid = domid;

    for (first = 0; first < nr_moves && !b->stop; first = i) {
        for (i = first; i < nr_moves && (i == first || moves[i].with_last); i++)
            tell_move(b, &moves[i], members[moves[i].guest],
                      members[moves[i].other]);

        /* Each move relies on those before it, so stop at a failure. */
        if (!(b->flags & LIBXL_NUMA_BALANCE_DRY_RUN) &&
            carry_out(gc, b, moves + first, i - first, members))
            break;
    }
}

static bool is_in_charge_of(const libxl_numa_balancer *b,
                            const libxl__sampled_pool *pool)
{
    char **name = b->limits.pools;

    while (name && *name && strcmp(*name, pool->name))
        name++;

    return !name || *name;
}

int libxl_numa_balancer_step(libxl_numa_balancer *b, bool *decided_r)
{
    GC_INIT(b->ctx);
    int i, rc;

    BUILD_BUG_ON(LIBXL_NUMA_BALANCE_SAMPLES != BALANCE_SAMPLES);
    BUILD_BUG_ON(LIBXL_NUMA_BALANCE_LEAST_GAIN != BALANCE_LEAST_GAIN);

    *decided_r = false;

    rc = libxl__sample_host(gc, &b->host);
    if (rc) goto out;

    b->readings += b->readings <= BALANCE_SAMPLES;
    if (b->readings == 1) goto out;

    *decided_r = b->readings > BALANCE_SAMPLES;

    for (i = 0; i < b->host.nr_pools; i++) {
        if (is_in_charge_of(b, &b->host.pools[i])) {
            tell_left_alone(b, b->host.pools[i].poolid);
            balance_pool(gc, b, &b->host.pools[i], *decided_r);
        }
    }

 out:
    GC_FREE;
    return rc;
}

int libxl_numa_balancer_create(libxl_ctx *ctx, uint32_t interval_s,
                               uint32_t mib_per_s, uint32_t flags,
                               libxl_numa_balance_callback *callback,
                               void *user, libxl_numa_balancer **balancer_r)
{
    GC_INIT(ctx);
    const char *path = GCSPRINTF("%s/numa-balance.lock", libxl__run_dir_path());
    libxl__flock *lock = NULL;
    int rc = 0;

    if (!interval_s || !callback ||
        (flags & ~(LIBXL_NUMA_BALANCE_DRY_RUN | LIBXL_NUMA_BALANCE_ONCE))) {
        LOG(ERROR, "Cannot create a NUMA balancer with %s",
            !interval_s ? "an interval of 0" :
            !callback ? "no callback" : "unknown flags");
        rc = ERROR_INVAL;
        goto out;
    }

    if (!(flags & LIBXL_NUMA_BALANCE_DRY_RUN)) {
        lock = libxl__try_lock_file(gc, path);
        if (!lock && errno == EWOULDBLOCK) {
            LOG(ERROR, "Cannot lock %s: %s holds it", path,
                libxl__lock_holder(gc, path));
            rc = ERROR_LOCK_FAIL;
        } else if (!lock) {
            LOGE(ERROR, "Cannot lock %s", path);
            rc = ERROR_FAIL;
        }
        if (rc) goto out;
    }

    *balancer_r = libxl__zalloc(NOGC, sizeof(**balancer_r));
    **balancer_r = (libxl_numa_balancer){
        .ctx = ctx,
        .interval_s = interval_s,
        .terms.mib_per_s = mib_per_s,
        .flags = flags,
        .callback = callback,
        .user = user,
        .lock = lock,
    };

 out:
    GC_FREE;
    return rc;
}

void libxl_numa_balancer_set_limits(libxl_numa_balancer *b,
                                    const libxl_numa_balance_limits *limits)
{
    libxl_numa_balance_limits_dispose(&b->limits);
    libxl_numa_balance_limits_copy(b->ctx, &b->limits, limits);
    b->terms.least_gain = limits->least_gain;
}

void libxl_numa_balancer_stop(libxl_numa_balancer *b)
{
    b->stop = true;
}

void libxl_numa_balancer_destroy(libxl_numa_balancer *b)
{
    if (!b)
        return;

    if (b->lock)
        libxl__unlock_file(b->lock);
    libxl_numa_balance_limits_dispose(&b->limits);
    free(b->host.domains);
    free(b->host.pools);
    free(b);
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
