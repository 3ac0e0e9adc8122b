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
#include "libxl_balance_sample.h"
#include "libxl_numa_lock.h"
#include "libxl_numa_move.h"

/* With LIBXL_NUMA_BALANCE_ONCE, the load is assumed to last this long. */
#define ONCE_HORIZON_S 600

struct libxl_numa_balancer {
    libxl_ctx *ctx;
    uint32_t interval_s, mib_per_s, flags;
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

static void tell_left_alone(libxl_numa_balancer *b)
{
    int i;

    for (i = 0; i < b->host.nr_domains; i++) {
        libxl__sampled_domain *d = &b->host.domains[i];

        if (d->left_alone && d->left_alone != d->reported)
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
        tell(b, EVENT(MOVE, .domid = d->domid, .from_node = move->from,
                      .node = move->to, .load = move->gain,
                      .memkb = d->guest.memkb));
        break;
    case BALANCE_SWAP:
        tell(b, EVENT(SWAP, .domid = d->domid, .other_domid = other->domid,
                      .from_node = move->from, .node = move->to,
                      .load = move->gain,
                      .memkb = d->guest.memkb + other->guest.memkb));
        break;
    case BALANCE_GATHER:
        tell(b, EVENT(GATHER, .domid = d->domid, .memkb = d->guest.stray_kb));
        break;
    case BALANCE_NARROW:
    case BALANCE_RESETTLE:
        tell(b, EVENT(UNITE, .domid = d->domid, .node = move->to));
        break;
    }
}

static int skip(libxl_numa_balancer *b, const libxl__sampled_domain *d,
                libxl_numa_reason obstacle)
{
    tell(b, EVENT(SKIPPED, .domid = d->domid, .obstacle = obstacle));

    return ERROR_FAIL;
}

/*
 * Reports the end of a move, and notes how much of the domain's memory is
 * stuck, so that the balancer does not try to move it again soon.
 */
static int conclude(libxl_numa_balancer *b, libxl__sampled_domain *d,
                    const libxl_numa_move_report *report, int rc)
{
    tell(b, EVENT(ENDED, .domid = d->domid, .report = *report, .rc = rc));

    d->stuck_at = d->seen_at;
    /*
     * If nothing moved and lack of free memory was not the cause, treat all of
     * the domain's stray memory as stuck.
     */
    d->stuck_kb = report->moved_memkb || report->no_room_memkb
                  ? report->in_use_memkb + report->other_memkb : UINT64_MAX;

    return rc;
}

/*
 * Sets the domain's node affinity to node.  If report is not NULL, also moves
 * the domain's memory there.
 */
static int rehome(libxl__gc *gc, libxl_numa_balancer *b,
                  libxl__sampled_domain *d, int node,
                  libxl_numa_move_report *report)
{
    libxl_bitmap nodemap;
    int rc;

    libxl_bitmap_init(&nodemap);

    rc = libxl__mask_to_nodes(gc, NUMA_NODE(node), &nodemap);
    if (rc) goto out;

    if (report)
        rc = libxl__numa_move(CTX, d->domid, &nodemap, false, b->mib_per_s,
                              report, NULL);
    else
        rc = libxl_domain_choose_nodeaffinity(CTX, d->domid, &nodemap, false);
    if (rc) goto out;

    d->guest.nodes = NUMA_NODE(node);

 out:
    libxl_bitmap_dispose(&nodemap);
    return rc;
}

/* Gathers two domains by turns: each frees memory that the other one needs. */
static int gather_both(libxl_numa_balancer *b, libxl__sampled_domain *pair[2])
{
    libxl_numa_move_report sum[2] = { { 0 } }, report;
    int i, rc[2] = { 0 };
    bool progress, wanting;

    do {
        progress = wanting = false;

        for (i = 0; i < 2; i++) {
            if (rc[i])
                continue;

            rc[i] = libxl__numa_move(b->ctx, pair[i]->domid, NULL, false,
                                     b->mib_per_s, &report, NULL);
            /*
             * Once a domain's whole size has been moved, more does not count as
             * progress.  Otherwise a ballooning guest could keep this loop
             * going for ever.
             */
            progress |= report.moved_memkb &&
                        sum[i].moved_memkb < pair[i]->guest.memkb;
            wanting |= report.no_room_memkb;
            report.moved_memkb += sum[i].moved_memkb;
            report.large_memkb += sum[i].large_memkb;
            sum[i] = report;
        }
    } while (progress && wanting);

    for (i = 0; i < 2; i++)
        conclude(b, pair[i], &sum[i], rc[i]);

    return rc[0] ? rc[0] : rc[1];
}

static int swap(libxl__gc *gc, libxl_numa_balancer *b, const balance_move *move,
                libxl__sampled_domain *d, libxl__sampled_domain *other)
{
    balance_node now[NUMA_MAX_NODES] = { { 0 } };
    const libxl_numa_move_report nothing = { 0 };
    int rc;

    rc = libxl__sample_nodes(gc, now);
    if (rc) return conclude(b, d, &nothing, rc);

    if (!balance_can_swap(&now[move->from], &now[move->to], &d->guest,
                          &other->guest))
        return skip(b, d, LIBXL_NUMA_REASON_NO_ROOM);

    /*
     * Change the node affinity of the less busy domain (other) first.  If this
     * process dies between the two changes, that is the domain left running
     * away from its memory, which costs less.
     */
    rc = rehome(gc, b, other, move->from, NULL);
    if (rc) return conclude(b, other, &nothing, rc);

    rc = rehome(gc, b, d, move->to, NULL);
    if (rc) {
        if (rehome(gc, b, other, move->to, NULL))
            LOGD(ERROR, other->domid, "Cannot undo half of a swap: the node "
                 "affinity stays node %u, and the memory is on node %u",
                 move->from, move->to);
        return conclude(b, d, &nothing, rc);
    }

    return gather_both(b, (libxl__sampled_domain *[]){ d, other });
}

static int carry_out(libxl__gc *gc, libxl_numa_balancer *b,
                     const balance_move *move, libxl__sampled_domain *d,
                     libxl__sampled_domain *other)
{
    libxl_numa_move_report report = { 0 };
    int rc;

    /* An administrator may have changed a domain during the earlier moves. */
    if (libxl__sampled_domain_changed(gc, d))
        return skip(b, d, LIBXL_NUMA_REASON_CHANGED);
    if (other && libxl__sampled_domain_changed(gc, other))
        return skip(b, other, LIBXL_NUMA_REASON_CHANGED);

    if (other)
        return swap(gc, b, move, d, other);

    if (move->kind == BALANCE_GATHER)
        rc = libxl__numa_move(CTX, d->domid, NULL, false, b->mib_per_s, &report,
                              NULL);
    else
        rc = rehome(gc, b, d, move->to, &report);

    return conclude(b, d, &report, rc);
}

static void balance_pool(libxl__gc *gc, libxl_numa_balancer *b,
                         libxl__sampled_pool *pool, bool decide)
{
    const bool once = b->flags & LIBXL_NUMA_BALANCE_ONCE;
    balance_move moves[BALANCE_MOVES];
    libxl__sampled_domain **members;
    balance_guest *guests;
    int i, nr = 0, nr_moves;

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

    nr_moves = balance_plan(pool->nodes, guests, nr, b->mib_per_s, moves);

    if (nr_moves || once)
        tell_loads(b, pool, guests, nr);
    if (!nr_moves && once)
        tell(b, EVENT(NO_GAIN, .poolid = pool->poolid));

    for (i = 0; i < nr_moves; i++) {
        libxl__sampled_domain *d = members[moves[i].guest];
        libxl__sampled_domain *other =
            moves[i].kind == BALANCE_SWAP ? members[moves[i].other] : NULL;

        tell_move(b, &moves[i], d, other);

        /* Each move relies on those before it, so stop at a failure. */
        if (!(b->flags & LIBXL_NUMA_BALANCE_DRY_RUN) &&
            carry_out(gc, b, &moves[i], d, other))
            break;
    }
}

int libxl_numa_balancer_step(libxl_numa_balancer *b, bool *decided_r)
{
    GC_INIT(b->ctx);
    int i, rc;

    BUILD_BUG_ON(LIBXL_NUMA_BALANCE_SAMPLES != BALANCE_SAMPLES);

    *decided_r = false;

    rc = libxl__sample_host(gc, &b->host);
    if (rc) goto out;

    b->readings += b->readings <= BALANCE_SAMPLES;
    if (b->readings == 1) goto out;

    tell_left_alone(b);

    *decided_r = b->readings > BALANCE_SAMPLES;
    for (i = 0; i < b->host.nr_pools; i++)
        balance_pool(gc, b, &b->host.pools[i], *decided_r);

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
        .mib_per_s = mib_per_s,
        .flags = flags,
        .callback = callback,
        .user = user,
        .lock = lock,
    };

 out:
    GC_FREE;
    return rc;
}

void libxl_numa_balancer_destroy(libxl_numa_balancer *b)
{
    if (!b)
        return;

    if (b->lock)
        libxl__unlock_file(b->lock);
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
