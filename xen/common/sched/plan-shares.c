/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * How much CPU time each unit wants, and how much of that it is entitled to.
 *
 * A unit's demand is the part of the time that it would run if it never had to
 * wait.  Its share is its demand, unless the cpupool is overloaded.  Then the
 * cpupool's threads are divided by weight, and no unit gets more than it wants.
 *
 * Units cannot be split, so the shares on a node seldom add up to exactly its
 * threads, and the units of the fuller node fall behind.  Each unit's lag
 * records that.  A unit that lags counts with a greater weight, which makes its
 * node look fuller, until a unit is moved off it.  Nodes thus take turns to
 * carry the odd unit.
 */

#include "plan-policy.h"

/* Means are over this many periods, and are stored multiplied by it. */
#define MEAN_PERIODS 16

/*
 * The means and the samples are too slow for a unit that starts or stops
 * computing.  One that has not slept for STEADY_PERIODS is taken to have always
 * been busy, and a sleep of STOPPED_MS then means that it has stopped.  A unit
 * with shorter phases keeps its history, and so its node, between them.
 */
#define STEADY_PERIODS 8
#define STOPPED_MS     20

/*
 * Once a unit has been awake for no more than a quarter of its mean for this
 * long, others may have the room in its cache.  An unbroken sleep is too much
 * to ask: a guest's timers still wake it.
 */
#define RESTING_MS 400

/* Keeps rounding errors small beside the share of a unit that hardly runs. */
#define LEAST_DEMAND (PLAN_ONE / 1024)

/*
 * Lag is counted in periods of the unit's fair share.  LAG_PERIODS of it would
 * double the unit's weight; it is limited to half of that.  A small error is
 * forgiven, since mending it would cost locality.
 */
#define LAG_PERIODS  32
#define LAG_LIMIT    (LAG_PERIODS * PLAN_ONE / 2)
#define LAG_FORGIVEN (PLAN_ONE / 64)
#define LAG_TURN     PLAN_ONE   /* See plan_turn(). */

/* Weights and the level are scaled by these, for precision. */
#define WEIGHT_SHIFT 8
#define LEVEL_SHIFT  24

/* Each step is exact unless a unit crosses from hungry to satisfied. */
#define LEVEL_STEPS 4

static void observe_rest(struct plan_unit *u, uint32_t wanted,
                         uint32_t asleep_ms)
{
    if ( wanted * 4 * MEAN_PERIODS > u->mean_run )
        u->quiet_ms = 0;
    else if ( u->quiet_ms < RESTING_MS )
        u->quiet_ms += PLAN_PERIOD_MS;

    u->resting = u->quiet_ms >= RESTING_MS || asleep_ms >= RESTING_MS;
}

/*
 * In the last period @u has run for @run of the time, and waited for a CPU for
 * @wait.  It has now been asleep for @asleep_ms, and wants a CPU if @awake.
 */
void plan_observe(const struct plan_pool *p, struct plan_unit *u, int32_t run,
                  int32_t wait, bool awake, uint32_t asleep_ms)
{
    plan_samples_t now = 1ULL << (p->passes % 64);
    int32_t sleep = PLAN_ONE - run - wait;

    u->awake = awake ? u->awake | now : u->awake & ~now;
    if ( p->node[u->node].caches )
        observe_rest(u, run + wait, asleep_ms);
    u->run = run;
    u->mean_run += run - u->mean_run / MEAN_PERIODS;
    u->mean_sleep += sleep - u->mean_sleep / MEAN_PERIODS;

    if ( sleep >= PLAN_ONE / 256 )
    {
        if ( u->sleepless < STEADY_PERIODS || !asleep_ms )
            u->sleepless = 0;
        else if ( asleep_ms >= STOPPED_MS )
            u->awake = u->sleepless = u->mean_run = 0;
    }
    else if ( u->sleepless < STEADY_PERIODS &&
              ++u->sleepless == STEADY_PERIODS )
    {
        u->awake = ~0ULL;
        u->mean_run += u->mean_sleep;
        u->mean_sleep = 0;
    }

    u->demand = u->mean_sleep ? (uint64_t)u->mean_run * PLAN_ONE /
                                (u->mean_run + u->mean_sleep)
                              : PLAN_ONE;

    /*
     * A unit that is pinned within one node may wait however idle the others
     * are.  Count what it gets, and a little more, so that visitors keep away.
     */
    if ( u->pinned )
    {
        int32_t gets = u->mean_run / MEAN_PERIODS * 9 / 8;

        if ( u->demand > gets )
            u->demand = gets;
    }

    if ( u->demand < LEAST_DEMAND )
        u->demand = LEAST_DEMAND;
}

/* Compare what a hungry unit got with what all of them got, by weight. */
static void update_lag(const struct plan_pool *p, struct plan_unit *u)
{
    int32_t lag = u->lag;

    if ( u->hungry && p->sum.hungry_run )
    {
        int64_t got = u->run * p->sum.hungry_weight / u->weight * PLAN_ONE /
                      p->sum.hungry_run;

        lag += got < 2 * LAG_LIMIT ? PLAN_ONE - got : -2 * LAG_LIMIT;
    }

    if ( lag > LAG_FORGIVEN )
        lag = lag > LAG_LIMIT ? LAG_LIMIT : lag - LAG_FORGIVEN;
    else if ( lag < -LAG_FORGIVEN )
        lag = lag < -LAG_LIMIT ? -LAG_LIMIT : lag + LAG_FORGIVEN;
    else
        lag = 0;

    u->lag = lag;
    u->lagged_weight = ((uint64_t)u->weight << WEIGHT_SHIFT) *
                       (LAG_PERIODS * PLAN_ONE + lag) /
                       (LAG_PERIODS * PLAN_ONE);
}

static struct plan_turns *turns_of(struct plan_pool *p,
                                   const struct plan_unit *u)
{
    return u->cache != PLAN_NO_CACHE ? &p->cache[u->cache].turns
                                     : &p->node[u->node].turns;
}

/* Give @u its weight times p->level, or its demand if that is less. */
void plan_share(struct plan_pool *p, struct plan_unit *u)
{
    struct plan_node *n = &p->node[u->node];
    struct plan_turns *t = turns_of(p, u);
    uint64_t share;

    if ( p->rounds == 1 )
        update_lag(p, u);

    share = (u->lagged_weight * p->level) >> LEVEL_SHIFT;
    if ( share >= (uint64_t)u->demand )
    {
        u->hungry = false;
        u->share = u->demand;
        p->sum.satisfied += u->demand;
    }
    else
    {
        u->hungry = !u->pinned;
        u->share = share < LEAST_DEMAND ? LEAST_DEMAND : share;
        p->sum.given += share;
        p->sum.weight += u->lagged_weight;
    }

    /*
     * The demand of a unit that sleeps is uncertain.  Count less for it, so
     * that noise alone does not overfill a node.
     */
    n->load -= u->load;
    u->load = u->share - (int64_t)u->share * (PLAN_ONE - u->demand) /
                         (4 * PLAN_ONE);
    n->load += u->load;

    if ( u->run < u->share * 7 / 8 )
    {
        if ( u->lag > (t->behind ? t->behind->lag : LAG_TURN) )
            t->behind = u;
    }
    else if ( u->run > u->share && u->lag < (t->ahead ? t->ahead->lag : 0) )
        t->ahead = u;
}

/*
 * A scheduler is fair only within a runqueue.  If @u shares one with the unit
 * that is furthest behind in its cache, or else on its node, it should join the
 * one most ahead.  Returns that one, or NULL.
 */
const struct plan_unit *plan_turn(struct plan_pool *p,
                                  const struct plan_unit *u)
{
    struct plan_turns *t = turns_of(p, u);

    if ( !t->behind || !t->ahead || u == t->behind || u->move ||
         u->share < PLAN_ONE / 16 || u->queue != t->behind->queue ||
         u->queue == t->ahead->queue )
        return NULL;

    t->behind = NULL;

    return t->ahead;
}

/*
 * Does the cpupool need a round of plan_share()?  It does if it is overloaded,
 * until the shares use up its threads.  Corrects the level for that round.
 */
bool plan_needs_shares(struct plan_pool *p)
{
    int64_t all = (int64_t)p->threads * PLAN_ONE, left = all - p->sum.satisfied;

    p->overloaded = p->sum.demand > all;
    if ( !p->overloaded )
        return false;

    if ( p->rounds )
    {
        if ( p->sum.given <= left + all / 256 &&
             p->sum.given >= left - all / 256 )
            return false;

        p->level = p->sum.weight && left > 0
                   ? ((uint64_t)left << LEVEL_SHIFT) / p->sum.weight : 0;
    }

    p->sum.satisfied = p->sum.given = p->sum.weight = 0;

    return p->rounds++ < LEVEL_STEPS;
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
