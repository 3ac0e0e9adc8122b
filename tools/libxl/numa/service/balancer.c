/* SPDX-License-Identifier: LGPL-2.1-only */
/*
 * The NUMA balancer.  Each step samples the host, evicts the guests that are on
 * nodes where they must not be, asks the policy what else to move, makes those
 * moves, and tells the application of each decision.
 *
 * This code runs outside any ao, and with the ctx unlocked.
 */

#include "numa/service/balancer.h"

/* With LIBXL_NUMA_BALANCE_ONCE, the load is assumed to last this long. */
#define ONCE_HORIZON_S 600

struct libxl_numa_balancer {
    libxl_ctx *ctx;
    uint32_t interval_s;
    bool dry_run, once;
    balance_terms terms;
    libxl_numa_balance_limits limits;
    libxl_numa_balance_callback *callback;
    void *user;

    libxl__carefd *lock;        /* Keeps a second balancer from starting. */
    numa_samples samples;
    int readings;               /* A sample spans two consecutive readings. */
};

/* One step's work on one cpupool. */
typedef struct {
    libxl_numa_balancer *b;
    libxl__numa_host *host;
    numa_pool_sample *pool;
    numa_sample **parts;
    balance_guest *guests;      /* For each of those. */
    int nr;
} pool_pass;

#define EVENT(what, ...) \
    (&(libxl_numa_balance_event){ \
        .kind = LIBXL_NUMA_BALANCE_EVENT_KIND_##what, __VA_ARGS__ })

static void tell(const pool_pass *p, const libxl_numa_balance_event *event)
{
    p->b->callback(p->b->user, event);
}

static void tell_move(const pool_pass *p, const balance_move *move)
{
    static const libxl_numa_balance_event_kind kinds[] = {
        [BALANCE_MOVE] = LIBXL_NUMA_BALANCE_EVENT_KIND_MOVE,
        [BALANCE_SWAP] = LIBXL_NUMA_BALANCE_EVENT_KIND_SWAP,
        [BALANCE_GATHER] = LIBXL_NUMA_BALANCE_EVENT_KIND_GATHER,
        [BALANCE_NARROW] = LIBXL_NUMA_BALANCE_EVENT_KIND_UNITE,
        [BALANCE_RESETTLE] = LIBXL_NUMA_BALANCE_EVENT_KIND_UNITE,
        [BALANCE_MAKE_ROOM] = LIBXL_NUMA_BALANCE_EVENT_KIND_MAKE_ROOM,
    };
    const numa_sample *s = p->parts[move->guest];
    const numa_sample *other = p->parts[move->other];

    tell(p, &(libxl_numa_balance_event){
        .kind = kinds[move->kind],
        .domid = s->domid, .is_vnode = s->g->topology, .vnode = s->part,
        .other_domid = other->domid,
        .from_node = move->from, .node = move->to, .load = move->gain,
        .memkb = move->kind == BALANCE_GATHER ? s->policy.stray_kb :
                 s->policy.memkb +
                 (move->kind == BALANCE_SWAP ? other->policy.memkb : 0),
    });
}

static void tell_left_alone(const pool_pass *p)
{
    int i;

    for (i = 0; i < p->nr; i++) {
        numa_sample *s = p->parts[i];

        /* A guest's parts usually have the same reason. */
        const bool is_new = s->left_alone != s->reported &&
                            !(i && s[-1].domid == s->domid &&
                              s[-1].left_alone == s->left_alone);

        if (is_new && s->left_alone)
            tell(p, EVENT(LEFT_ALONE, .domid = s->domid,
                          .obstacle = s->left_alone));
        else if (is_new)
            tell(p, EVENT(RESUMED, .domid = s->domid));
        s->reported = s->left_alone;
    }
}

/* The balancer gives no guest more nodes, and always fetches stray memory. */
static bool may_mend(const numa_sample *s, libxl_numa_cause cause)
{
    if (cause == CAUSE(OUTGROWN))
        return false;

    return !s->left_alone || s->left_alone == LIBXL_NUMA_REASON_MOVING ||
           (s->policy.keeps_nodes && cause == CAUSE(SPILLED));
}

/* Tells of each new finding that only an administrator can mend. */
static void tell_findings(libxl__gc *gc, const pool_pass *p)
{
    /* Remedies count on dom0's memory, and the balancer's own plan must not. */
    libxl__numa_host *host = NULL;
    libxl_numa_finding finding;
    libxl_numa_cause cause;
    int i;

    for (i = 0; i < p->nr; i++) {
        numa_sample *s = p->parts[i];

        if (i && s[-1].domid == s->domid)
            continue;

        cause = libxl__numa_cause(p->host, s->g);
        if (may_mend(s, cause))
            cause = CAUSE(NONE);

        if (cause && cause != s->reported_cause) {
            if (!host && libxl__numa_read_host(gc, &host))
                return;

            libxl_numa_finding_init(&finding);
            if (!libxl__numa_explain(gc, host, s->g, cause, &finding))
                tell(p, EVENT(FINDING, .domid = s->domid, .finding = finding));
            libxl_numa_finding_dispose(&finding);
        }
        s->reported_cause = cause;
    }
}

static void tell_loads(const pool_pass *p)
{
    int64_t load[NUMA_MAX_NODES];
    int node;

    balance_loads(p->pool->nodes, p->guests, p->nr, 0, load);

    for (node = 0; node < NUMA_MAX_NODES; node++) {
        const balance_node *n = &p->pool->nodes[node];

        if (n->cpus)
            tell(p, EVENT(NODE, .poolid = p->pool->poolid, .node = node,
                          .load = load[node], .cpus = n->cpus,
                          .cores = n->cores,
                          .memkb = n->free_kb, .crowded = n->crowded_s));
    }
}

/* Makes moves that are planned, and tells of their ends. */
static int make_moves(libxl__gc *gc, pool_pass *p, numa_move *moves, int nr)
{
    const numa_move *m;
    int i, rc;

    rc = libxl__numa_make_moves(CTX, p->host, moves, nr, p->b->terms.mib_per_s,
                                false);

    for (m = moves; m < moves + nr; m++) {
        const libxl_numa_move_report *report = &m->report;
        const bool stopped = report->obstacle == LIBXL_NUMA_REASON_STOPPED;

        if (libxl__numa_ledger_add(gc, report->moved_memkb, m->rc && !stopped))
            rc = ERROR_FAIL;
        tell(p, EVENT(ENDED, .domid = m->domid, .report = *report, .rc = m->rc,
                      .obstacle = stopped ? report->obstacle : 0));

        for (i = 0; i < p->nr; i++) {
            numa_sample *s = p->parts[i];

            if (s->domid != m->domid)
                continue;

            /* If nothing moved though there was room, all of it is stuck. */
            s->g = m->g;
            s->stuck.since_s = numa_now_s();
            s->stuck.memkb = report->moved_memkb || report->no_room_memkb
                             ? report->in_use_memkb + report->other_memkb
                             : UINT64_MAX;
        }
    }

    return rc;
}

/* Is the part on a node that it must not be on, or outside its cpupool? */
static bool is_stranded(const numa_sample *s)
{
    return !s->left_alone &&
           ((s->nodes & s->off_limits) || !(s->nodes & s->g->pool->nodes));
}

/* Moves a stranded guest as a drain would.  Returns what keeps it there. */
static libxl_numa_reason rescue(libxl__gc *gc, pool_pass *p, numa_sample *s)
{
    numa_budget left = libxl__numa_budget(gc, &p->b->limits);
    numa_move m = { s->domid, NUMA_EVICT, .dry_run = p->b->dry_run,
                    .seen = s->g };
    libxl_numa_balance_event *event;
    libxl_numa_reason why = LIBXL_NUMA_REASON_CHANGED;
    int node;

    if ((!p->host->nr_loads && libxl__numa_read_load(gc, p->host)) ||
        (!m.dry_run && libxl__numa_refresh_host(gc, p->host, s->domid)) ||
        libxl__numa_plan_move(gc, p->host, &m))
        goto out;

    why = m.check.obstacle;
    if (!why && !libxl__numa_afford(&left, m.away_kb))
        why = LIBXL_NUMA_REASON_OVER_BUDGET;
    if (why) goto out;

    event = EVENT(RESCUE, .domid = s->domid, .node = numa_first(m.onto),
                  .memkb = m.away_kb,
                  .obstacle = s->nodes & s->off_limits
                              ? LIBXL_NUMA_REASON_OFF_LIMITS
                              : LIBXL_NUMA_REASON_CPUPOOL);
    libxl__numa_bitmap(gc, m.onto, &event->nodemap);
    tell(p, event);
    libxl_bitmap_dispose(&event->nodemap);

    numa_for_each_node(node, m.onto)
        p->pool->nodes[node].free_kb = numa_less(p->pool->nodes[node].free_kb,
                                                 m.need_kb[node]);
    if (!m.dry_run)
        make_moves(gc, p, &m, 1);
    libxl__numa_count_move(gc, p->host, &m);
    s->policy.nodes = m.onto;

 out:
    libxl__numa_unlock(&m.lock);
    return why;
}

static void rescue_all(libxl__gc *gc, pool_pass *p)
{
    libxl_numa_reason why;
    int i, j;

    for (i = 0; i < p->nr && !CTX->numa_stop; i++) {
        const uint32_t domid = p->parts[i]->domid;

        if (!p->parts[i]->policy.movable || !is_stranded(p->parts[i]))
            continue;

        why = rescue(gc, p, p->parts[i]);
        for (j = 0; j < p->nr; j++) {
            if (p->parts[j]->domid == domid) {
                p->parts[j]->policy.movable = false;
                p->parts[j]->left_alone = why;
            }
        }
    }
}

/* Adds a part's move to node to, or with -1 its gathering, to its guest's. */
static void add_order(numa_move *moves, int *nr, const numa_sample *s, int to)
{
    numa_move *m = moves;

    while (m < moves + *nr && m->domid != s->domid)
        m++;
    if (m == moves + *nr)
        moves[(*nr)++] = (numa_move){ s->domid, NUMA_GATHER, .partial = true,
                                      .seen = s->g };
    if (to < 0)
        return;

    m->aim = s->g->topology ? NUMA_TO_PNODES : NUMA_TO_NODES;
    m->nodes = NUMA_NODE(to);
    m->parts |= 1U << s->part;
    m->pnodes[s->part] = to;
}

/* Will there be room, once each guest has freed what it is to leave? */
static bool have_room(const libxl__numa_host *host, const numa_move *moves,
                      int nr)
{
    const numa_part *part;
    const numa_move *m;
    int node;

    numa_for_each_node(node, host->present) {
        uint64_t free_kb = host->free_kb[node], need_kb = 0;

        for (m = moves; m < moves + nr; m++) {
            need_kb += m->chooses ? m->need_kb[node] : 0;
            numa_for_each_part(part, m->g) {
                if (m->g->topology ? m->goal.pnodes[part - m->g->parts] != node
                                   : !(m->onto & NUMA_NODE(node)))
                    free_kb += part->kb_on[node];
            }
        }

        if (free_kb < need_kb)
            return false;
    }

    return true;
}

/* Makes a move of the plan, and those after it that have with_last. */
static int carry_out(libxl__gc *gc, pool_pass *p, const balance_move *plan,
                     int nr_planned)
{
    libxl_numa_reason why = LIBXL_NUMA_REASON_NONE;
    numa_move *moves;
    int i, nr = 0, rc;

    /*
     * The less busy guests come first.  If this process dies between two
     * advances, it is they that are left away from their memory.
     */
    GCNEW_ARRAY(moves, 2 * nr_planned);
    for (i = 0; i < nr_planned; i++) {
        if (plan[i].kind == BALANCE_SWAP)
            add_order(moves, &nr, p->parts[plan[i].other], plan[i].from);
        add_order(moves, &nr, p->parts[plan[i].guest],
                  plan[i].kind == BALANCE_GATHER ? -1 : plan[i].to);
    }

    /* A lone guest gets nothing from another, so its claim has to be whole. */
    moves->partial = nr_planned > 1 || plan->kind == BALANCE_SWAP ||
                     plan->kind == BALANCE_GATHER;

    rc = libxl__numa_refresh_host(gc, p->host, moves->domid);
    for (i = 0; i < nr && !why; i++)
        why = rc || libxl__numa_plan_move(gc, p->host, &moves[i])
              ? LIBXL_NUMA_REASON_CHANGED : moves[i].check.obstacle;
    if (!why && !have_room(p->host, moves, nr))
        why = LIBXL_NUMA_REASON_NO_ROOM;
    if (!why)
        return make_moves(gc, p, moves, nr);

    libxl__numa_ledger_add(gc, 0, true);
    tell(p, EVENT(SKIPPED, .domid = moves[i - 1].domid, .obstacle = why));
    while (i--)
        libxl__numa_unlock(&moves[i].lock);

    return ERROR_FAIL;
}

/*
 * Finds what keeps the policy from making a move that would gain, by planning
 * again without that limit.  This changes p->guests.
 */
static libxl_numa_reason why_no_move(pool_pass *p, uint32_t *domid_r)
{
    balance_node roomy[NUMA_MAX_NODES];
    balance_move moves[BALANCE_MOVES];
    const numa_sample *s;
    int i;

    memcpy(roomy, p->pool->nodes, sizeof(roomy));
    for (i = 0; i < NUMA_MAX_NODES; i++)
        roomy[i].free_kb = UINT64_MAX / NUMA_MAX_NODES / NUMA_MAX_NODES;

    if (balance_plan(roomy, p->guests, p->nr, &p->b->terms, moves)) {
        *domid_r = p->parts[moves->guest]->domid;
        return LIBXL_NUMA_REASON_NO_ROOM;
    }

    /* Nobody expects a guest without one node to be given one. */
    for (i = 0; i < p->nr; i++) {
        s = p->parts[i];
        if (s->domid && s->nr == BALANCE_SAMPLES && !is_stranded(s) &&
            numa_weight(p->guests[i].nodes) == 1) {
            p->guests[i].movable = true;
            p->guests[i].keeps_nodes = false;
            p->guests[i].barred = 0;
        }
    }

    if (!balance_plan(p->pool->nodes, p->guests, p->nr, &p->b->terms, moves))
        return LIBXL_NUMA_REASON_NONE;

    s = p->parts[moves->guest];
    *domid_r = s->domid;
    if (!s->left_alone && (s->off_limits & NUMA_NODE(moves->to)))
        return LIBXL_NUMA_REASON_OFF_LIMITS;

    if (!s->left_alone &&
        (moves->kind == BALANCE_MAKE_ROOM || moves->kind == BALANCE_SWAP))
        s = p->parts[moves->other];

    *domid_r = s->domid;
    return s->left_alone ?: s->off_limits & NUMA_NODE(moves->from)
                            ? LIBXL_NUMA_REASON_OFF_LIMITS
                            : LIBXL_NUMA_REASON_PINNED;
}

static void balance_pool(libxl__gc *gc, pool_pass *p, bool decide)
{
    const libxl_numa_balancer *b = p->b;
    numa_pool_sample *pool = p->pool;
    libxl_numa_reason why = LIBXL_NUMA_REASON_NONE;
    balance_move moves[BALANCE_MOVES];
    int i, first, nr_moves;
    uint32_t domid = 0;

    if (decide)
        rescue_all(gc, p);
    tell_left_alone(p);
    tell_findings(gc, p);

    GCNEW_ARRAY(p->guests, p->nr + 1);
    for (i = 0; i < p->nr; i++)
        p->guests[i] = p->parts[i]->policy;

    balance_observe(pool->nodes, p->guests, p->nr,
                    b->once ? ONCE_HORIZON_S : b->interval_s);
    if (!decide)
        return;

    nr_moves = balance_plan(pool->nodes, p->guests, p->nr, &b->terms, moves);
    if (!nr_moves) {
        why = why_no_move(p, &domid);
    } else if (b->limits.moves_per_hour || b->limits.mib_per_hour) {
        domid = p->parts[moves->guest]->domid;
        nr_moves = libxl__numa_plan_within(libxl__numa_budget(gc, &b->limits),
                                           &b->terms, pool->nodes, p->guests,
                                           p->nr, moves);
        why = nr_moves ? LIBXL_NUMA_REASON_NONE : LIBXL_NUMA_REASON_OVER_BUDGET;
    }

    if (nr_moves || b->once)
        tell_loads(p);
    if (!nr_moves && (b->once || (why && (why != pool->reported ||
                                          domid != pool->reported_domid))))
        tell(p, EVENT(NO_GAIN, .poolid = pool->poolid, .obstacle = why,
                      .domid = domid));
    pool->reported = why;
    pool->reported_domid = domid;

    for (first = 0; first < nr_moves && !CTX->numa_stop; first = i) {
        for (i = first; i < nr_moves && (i == first || moves[i].with_last); i++)
            tell_move(p, &moves[i]);

        /* Each move relies on those before it, so stop at a failure. */
        if (!b->dry_run && carry_out(gc, p, moves + first, i - first))
            break;
    }
}

static bool is_in_charge_of(const libxl_numa_balancer *b, uint32_t poolid)
{
    char *own = libxl_cpupoolid_to_name(b->ctx, poolid);
    char **name = b->limits.pools;

    while (name && *name && (!own || strcmp(*name, own)))
        name++;

    free(own);
    return !name || *name;
}

int libxl_numa_balancer_step(libxl_numa_balancer *b, bool *decided_r)
{
    GC_INIT(b->ctx);
    numa_samples *samples = &b->samples;
    pool_pass p = { b };
    int i, rc;

    BUILD_BUG_ON(LIBXL_NUMA_BALANCE_SAMPLES != BALANCE_SAMPLES);
    BUILD_BUG_ON(LIBXL_NUMA_BALANCE_LEAST_GAIN != BALANCE_LEAST_GAIN);

    *decided_r = false;

    /* A borrower that was killed has left dom0 short. */
    if (!b->dry_run)
        libxl__numa_repay(gc);

    rc = libxl__numa_read_host(gc, &p.host);
    if (rc) goto out;

    rc = p.host->has_figures ? libxl__numa_sample(gc, p.host, samples)
         : ERROR_NI;
    if (rc) goto out;

    b->readings += b->readings <= BALANCE_SAMPLES;
    if (b->readings == 1) goto out;

    *decided_r = b->readings > BALANCE_SAMPLES;
    GCNEW_ARRAY(p.parts, samples->nr_parts + 1);

    for (p.pool = samples->pools; p.pool < samples->pools + samples->nr_pools;
         p.pool++) {
        for (p.nr = i = 0; i < samples->nr_parts; i++) {
            if (samples->parts[i].g->info.cpupool == p.pool->poolid)
                p.parts[p.nr++] = &samples->parts[i];
        }

        if (is_in_charge_of(b, p.pool->poolid))
            balance_pool(gc, &p, *decided_r);
    }

    if (!b->once)
        libxl__numa_ledger_pass(gc);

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
    libxl_numa_balancer b = {
        ctx, interval_s, flags & LIBXL_NUMA_BALANCE_DRY_RUN,
        flags & LIBXL_NUMA_BALANCE_ONCE, { mib_per_s }, .callback = callback,
        .user = user,
    };
    int rc = 0;

    if (!interval_s || !callback ||
        (flags & ~(LIBXL_NUMA_BALANCE_DRY_RUN | LIBXL_NUMA_BALANCE_ONCE))) {
        LOG(ERROR, "Cannot create a NUMA balancer with %s",
            !interval_s ? "an interval of 0" :
            !callback ? "no callback" : "unknown flags");
        rc = ERROR_INVAL;
    } else if (!b.dry_run &&
               !libxl__numa_trylock(gc, "balance", LOCK_EX, &b.lock)) {
        rc = ERROR_LOCK_FAIL;
    } else {
        *balancer_r = memcpy(libxl__malloc(NOGC, sizeof(b)), &b, sizeof(b));
    }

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

void libxl_numa_balancer_destroy(libxl_numa_balancer *b)
{
    if (!b)
        return;

    libxl__numa_unlock(&b->lock);
    libxl_numa_balance_limits_dispose(&b->limits);
    free(b->samples.parts);
    free(b->samples.pools);
    free(b);
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
