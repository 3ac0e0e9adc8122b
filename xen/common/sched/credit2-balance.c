/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Part of credit2.c: load balancing, once any unit has a home.
 *
 * Each credit reset makes at most one move or swap, out of its own runqueue.
 * Everything is judged by the gap between two sides: the load that would have
 * to cross for their cpus to be equally loaded.  Between two full sides, load
 * counts by weight.  For a unit of load L:
 *
 *   it goes home               if the gap is more than 1/4 L;
 *   it goes where it is no worse off              ... 1/2 L;
 *   it leaves a home that stays full              ... 3/4 L.
 *
 * A move of L leaves a gap of L - gap in the other direction, so no move calls
 * for its own undoing, and a margin on leaving keeps noise from doing so.  For
 * home and away the sides are whole nodes, however many runqueues those have.
 * Within one node, runqueues also take turns at carrying an odd unit.
 *
 * Locking: the caller holds its runqueue's lock.  The private lock is tried,
 * and keeps the list of runqueues in place.  Other runqueues' loads are read
 * without their locks; the one that takes part in a move is tried.
 */

/* Long enough for caches to pay back, short enough to even out in seconds. */
#define CSCHED2_TURN MILLISECS(100)

/* One runqueue, or the sum of several. */
struct side {
    s_time_t load, demand;      /* In the units of avgload; demand is weighted. */
    int runnable, cpus;
};

struct balance {
    const struct scheduler *ops;
    struct csched2_runqueue_data *lrqd;
    s_time_t now;
    s_time_t one;               /* The load of a unit that never sleeps. */
};

/*
 * Weight beyond what earns a whole cpu earns nothing.  That limit depends on
 * the others' shares in turn; one step of the iteration for each reset is
 * enough to follow the load.  Returns a unit that is away, if there is one.
 */
static struct csched2_unit *weigh(const struct balance *b,
                                  struct csched2_runqueue_data *rqd)
{
    s_time_t load = 1, demand = 0, negligible = b->one / 16;
    unsigned int least = rqd->max_weight;
    struct csched2_unit *svc, *away = NULL;

    ASSERT(spin_is_locked(&rqd->lock));

    list_for_each_entry ( svc, &rqd->svc, rqd_elem )
    {
        bool runnable = unit_on_runq(svc) || (svc->flags & CSFLAG_scheduled);

        if ( !runnable && svc->avgload < negligible )
            continue;

        /* Some 16ms: the average moves by under 2% in that time. */
        if ( (b->now >> LOADAVG_GRANULARITY_SHIFT) - svc->load_last_update >
             (1 << 14) )
            update_svc_load(b->ops, svc, 0, b->now);

        load += svc->avgload;
        demand += svc->avgload * min(svc->weight, rqd->cpu_weight);
        least = min(least, svc->weight);

        if ( runnable && !away && !(svc->flags & CSFLAG_runq_migrate_request) &&
             unit_is_away_on(svc->unit,
                             cpu_to_node(sched_unit_master(svc->unit))) )
            away = svc;
    }

    rqd->mean_weight = max_t(s_time_t, (demand + load / 2) / load, least);
    rqd->cpu_weight = max_t(s_time_t, demand / (rqd->nr_cpus * b->one), least);

    return away;
}

static void add_runqueue(const struct balance *b, struct side *side,
                         const struct csched2_runqueue_data *rqd)
{
    unsigned int window = csched2_priv(b->ops)->load_window_shift;
    s_time_t load = ACCESS_ONCE(rqd->b_avgload);
    s_time_t age = (b->now >> LOADAVG_GRANULARITY_SHIFT) -
                   ACCESS_ONCE(rqd->load_last_update);
    int runnable = ACCESS_ONCE(rqd->load);

    /* What update_runq_load() would make of it: an idle runqueue is stale. */
    if ( age > 0 )
        load += ((runnable * b->one - load) * min(age, (s_time_t)1 << window)) >>
                window;

    side->load += load;
    side->demand += load * ACCESS_ONCE(rqd->mean_weight);
    side->runnable += runnable;
    side->cpus += rqd->nr_cpus;
}

static struct side side_of_nodes(const struct balance *b, unsigned long nodes)
{
    const struct csched2_runqueue_data *rqd;
    struct side side = { 0 };

    list_for_each_entry ( rqd, &csched2_priv(b->ops)->rql, rql )
        if ( rqd->nodes & nodes )
            add_runqueue(b, &side, rqd);

    return side;
}

static bool is_full(const struct balance *b, const struct side *side,
                    s_time_t less)
{
    return side->load - less + b->one / 4 >= side->cpus * b->one;
}

/* The gap as a load of units of @weight; for the runqueue's mean if 0. */
static s_time_t gap(const struct balance *b, const struct side *from,
                    const struct side *to, unsigned int weight)
{
    s_time_t cpus = from->cpus + to->cpus;

    if ( !is_full(b, from, 0) || !is_full(b, to, 0) )
        return (from->load * to->cpus - to->load * from->cpus) / cpus;

    weight = weight ? min(weight, b->lrqd->cpu_weight) : b->lrqd->mean_weight;

    return (from->demand * to->cpus - to->demand * from->cpus) / (cpus * weight);
}

static bool may_move(const struct csched2_unit *svc,
                     const struct csched2_runqueue_data *rqd)
{
    /* The scratch mask that this uses is guarded by svc's runqueue lock. */
    return !is_idle_unit(svc->unit) && unit_is_migrateable(svc, rqd);
}

static void send(const struct balance *b, struct csched2_unit *svc,
                 struct csched2_runqueue_data *rqd)
{
    bool away = unit_has_home(svc->unit) && !has_home_in(svc, rqd);

    if ( away )
        __set_bit(__CSFLAG_posted, &svc->flags);
    if ( unit_has_home(svc->unit) )
        trace_home(away ? TRC_HOME_SHARE : TRC_HOME_RETURN, svc->unit,
                   rqd->pick_bias);

    migrate(b->ops, svc, rqd, b->now);
}

/*
 * The runqueue, on one of @nodes, with the widest gap to ours.  Each step of
 * distance narrows it by 1/64 unit, so that of about equal ones the nearest
 * wins, and then the next after ours.
 */
static struct csched2_runqueue_data *lightest(const struct balance *b,
                                              unsigned long nodes)
{
    struct csched2_runqueue_data *rqd, *best = NULL;
    s_time_t widest = -STIME_MAX;
    struct list_head *iter;
    struct side here = { 0 };

    add_runqueue(b, &here, b->lrqd);

    list_for_each ( iter, &b->lrqd->rql )
    {
        struct side there = { 0 };
        s_time_t width;

        if ( iter == &csched2_priv(b->ops)->rql )
            continue;

        rqd = list_entry(iter, struct csched2_runqueue_data, rql);
        if ( !(rqd->nodes & nodes) )
            continue;

        add_runqueue(b, &there, rqd);
        width = gap(b, &here, &there, 0);
        if ( width <= widest )
            continue;

        width -= __node_distance(cpu_to_node(b->lrqd->pick_bias),
                                 cpu_to_node(rqd->pick_bias)) * (b->one / 64);
        if ( width > widest )
        {
            widest = width + b->one / 128;
            best = rqd;
        }
    }

    return best;
}

/* An idle home is not for here: see consider_leaving(). */
static bool return_home(const struct balance *b, struct csched2_unit *svc)
{
    unsigned long nodes = unit_home_nodes(svc->unit);
    struct csched2_runqueue_data *rqd;
    struct side here, home;
    bool moved;

    if ( has_home_in(svc, b->lrqd) )
        return false;

    here = side_of_nodes(b, b->lrqd->nodes);
    home = side_of_nodes(b, nodes);
    if ( here.runnable <= here.cpus || !home.cpus ||
         gap(b, &here, &home, svc->weight) <= svc->avgload / 4 )
        return false;

    rqd = lightest(b, nodes);
    if ( !rqd || !spin_trylock(&rqd->lock) )
        return false;

    moved = may_move(svc, rqd);
    if ( moved )
        send(b, svc, rqd);

    spin_unlock(&rqd->lock);

    return moved;
}

/* Change places with a visitor that runs in @svc's home. */
static bool swap_home(const struct balance *b, struct csched2_unit *svc)
{
    struct csched2_runqueue_data *rqd;
    struct csched2_unit *visitor;
    unsigned int cpu;
    bool moved = false;

    sched_home_cpus(svc->unit, cpumask_scratch);
    sched_keep_visited(cpumask_scratch, b->lrqd->nodes);
    cpumask_andnot(cpumask_scratch, cpumask_scratch, &b->lrqd->active);
    cpu = cpumask_cycle(b->lrqd->pick_bias, cpumask_scratch);
    if ( cpu >= nr_cpu_ids )
        return false;

    list_for_each_entry ( rqd, &csched2_priv(b->ops)->rql, rql )
    {
        if ( !cpumask_test_cpu(cpu, &rqd->active) || !spin_trylock(&rqd->lock) )
            continue;

        /* A cpu that is leaving the cpupool changes its lock first. */
        if ( get_sched_res(cpu)->schedule_lock == &rqd->lock )
        {
            visitor = csched2_unit(curr_on_cpu(cpu));

            /* An unlike unit without a home would only be sent back. */
            moved = (unit_as_good_nodes(visitor->unit, cpu_to_node(cpu)) &
                     b->lrqd->nodes) &&
                    (unit_has_home(visitor->unit) ||
                     ABS(visitor->avgload - svc->avgload) < b->one / 4) &&
                    (!has_home_in(svc, b->lrqd) ||
                     has_home_in(visitor, b->lrqd)) &&
                    may_move(svc, rqd) && may_move(visitor, b->lrqd);
        }

        if ( moved )
        {
            trace_home(TRC_HOME_EVICT, visitor->unit, b->lrqd->pick_bias);
            send(b, svc, rqd);
            send(b, visitor, b->lrqd);
        }

        spin_unlock(&rqd->lock);
        break;
    }

    return moved;
}

/* In the order in which units are chosen to go. */
enum loss { LOSES_NOTHING, IS_AWAY_ANYWAY, LEAVES_HOME, STAYS };

static enum loss loss_by_move(const struct csched2_unit *svc,
                              const struct csched2_runqueue_data *rqd)
{
    if ( !unit_has_home(svc->unit) || has_home_in(svc, rqd) ||
         svc->rqd->nodes == rqd->nodes )
        return LOSES_NOTHING;

    return has_home_in(svc, svc->rqd) ? LEAVES_HOME : IS_AWAY_ANYWAY;
}

/* A move that is being considered, from our runqueue to another. */
struct push {
    struct side here, there, our_nodes, their_nodes;
    bool other_nodes, our_turn;
};

static bool is_worth_it(const struct balance *b, const struct push *push,
                        const struct csched2_unit *svc, enum loss loss,
                        s_time_t width)
{
    s_time_t load = svc->avgload, margin = b->one / 8;

    if ( loss == LOSES_NOTHING && width > load / 2 + margin )
        return true;

    /* From here on, it is enough that the two runqueues are no worse off. */
    if ( width <= load / 2 - margin || push->here.runnable <= push->here.cpus )
        return false;

    if ( !push->other_nodes )
        return push->our_turn;

    return is_full(b, &push->our_nodes, load) &&
           push->our_nodes.runnable > push->our_nodes.cpus &&
           gap(b, &push->our_nodes, &push->their_nodes, svc->weight) >
           (loss == LEAVES_HOME ? load * 3 / 4 : load / 2) + margin;
}

static bool push_to(const struct balance *b, struct csched2_runqueue_data *orqd)
{
    struct csched2_runqueue_data *lrqd = b->lrqd;
    struct push push = {
        .other_nodes = lrqd->nodes != orqd->nodes,
        .our_turn = !(lrqd->nodes & (lrqd->nodes - 1)) &&
                    b->now >= lrqd->next_turn,
    };
    unsigned int shift = csched2_priv(b->ops)->load_precision_shift;
    s_time_t negligible = b->one / 8, least_left = 0;
    enum loss least_loss = STAYS;
    struct csched2_unit *svc, *best = NULL;

    add_runqueue(b, &push.here, lrqd);
    add_runqueue(b, &push.there, orqd);

    /* The tolerances are for a difference in load, which is twice the gap. */
    shift += is_full(b, &push.here, 0) ? opt_overload_balance_tolerance
                                       : opt_underload_balance_tolerance;
    if ( gap(b, &push.here, &push.there, 0) <
         max(((s_time_t)1 << shift) / 2, negligible) )
        return false;

    if ( push.other_nodes )
    {
        push.our_nodes = side_of_nodes(b, lrqd->nodes);
        push.their_nodes = side_of_nodes(b, orqd->nodes);
    }

    list_for_each_entry ( svc, &lrqd->svc, rqd_elem )
    {
        enum loss loss = loss_by_move(svc, orqd);
        s_time_t width, left;

        if ( svc->avgload < negligible || loss > least_loss )
            continue;

        /* Of units that fit about as well, the one that came first goes. */
        width = gap(b, &push.here, &push.there, svc->weight);
        left = ABS(width - svc->avgload);
        if ( (loss < least_loss || left + negligible < least_left) &&
             is_worth_it(b, &push, svc, loss, width) && may_move(svc, orqd) )
        {
            best = svc;
            least_loss = loss;
            least_left = left;
        }
    }

    if ( !best || !spin_trylock(&orqd->lock) )
        return false;

    SCHED_STAT_CRANK(acct_load_balance);
    update_runq_load(b->ops, orqd, 0, b->now);
    send(b, best, orqd);
    weigh(b, orqd);
    lrqd->next_turn = orqd->next_turn = b->now + CSCHED2_TURN;

    spin_unlock(&orqd->lock);

    return true;
}

static void push_load(const struct balance *b)
{
    struct csched2_runqueue_data *lrqd = b->lrqd, *orqd = lightest(b, ~0UL);

    if ( !orqd || push_to(b, orqd) )
        return;

    /* A neighbour as light as any runqueue can hide a lighter node. */
    if ( orqd->nodes == lrqd->nodes && lrqd->load > lrqd->nr_cpus &&
         (orqd = lightest(b, ~lrqd->nodes)) )
        push_to(b, orqd);
}

static noinline void balance_by_home(const struct scheduler *ops,
                                     struct csched2_runqueue_data *lrqd,
                                     s_time_t now)
{
    struct csched2_private *prv = csched2_priv(ops);
    const struct balance b = {
        .ops = ops, .lrqd = lrqd, .now = now,
        .one = (s_time_t)1 << prv->load_precision_shift,
    };
    struct csched2_unit *away;

    ASSERT(spin_is_locked(&lrqd->lock));

    update_runq_load(ops, lrqd, 0, now);

    if ( !read_trylock(&prv->lock) )
        return;

    if ( prv->active_queues > 1 )
    {
        away = weigh(&b, lrqd);

        /* Next time, another away unit has its turn. */
        if ( away )
            list_move_tail(&away->rqd_elem, &lrqd->svc);

        if ( !away || !(return_home(&b, away) || swap_home(&b, away)) )
            push_load(&b);
    }

    read_unlock(&prv->lock);
}

/*
 * Local variables:
 * mode: C
 * c-file-style: "BSD"
 * c-basic-offset: 4
 * tab-width: 4
 * indent-tabs-mode: nil
 * End:
 */
