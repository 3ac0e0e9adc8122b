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
 * The means are too slow for a unit that starts or stops computing.  One that
 * has not slept for BUSY_PERIODS wants a whole CPU at once.  If it has not
 * slept for STEADY_PERIODS, then a sleep of STOPPED_MS means that it has
 * stopped.  A unit with shorter bursts keeps its demand, and so its node,
 * between them.
 */
#define BUSY_PERIODS   2
#define STEADY_PERIODS 20
#define STOPPED_MS     20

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

/* Weights and the level are scaled by these, for precision. */
#define WEIGHT_SHIFT 8
#define LEVEL_SHIFT  24

/* Each step is exact unless a unit crosses from hungry to satisfied. */
#define LEVEL_STEPS 4

/*
 * In the last period @u has run for @run of the time, and waited for a CPU for
 * @wait.  It has now been asleep for @asleep_ms.
 */
void plan_observe(struct plan_unit *u, int32_t run, int32_t wait,
                  uint32_t asleep_ms)
{
    int32_t sleep = PLAN_ONE - run - wait;

    u->run = run;
    u->mean_run += run - u->mean_run / MEAN_PERIODS;
    u->mean_sleep += sleep - u->mean_sleep / MEAN_PERIODS;

    if ( sleep < PLAN_ONE / 256 )
    {
        if ( u->sleepless < STEADY_PERIODS )
            u->sleepless++;
        if ( u->sleepless >= BUSY_PERIODS )
        {
            u->mean_run += u->mean_sleep;
            u->mean_sleep = 0;
        }
    }
    else if ( u->sleepless < STEADY_PERIODS || !asleep_ms )
        u->sleepless = 0;
    else if ( asleep_ms >= STOPPED_MS )
        u->sleepless = u->mean_run = 0;

    u->demand = u->mean_sleep ? (uint64_t)u->mean_run * PLAN_ONE /
                                (u->mean_run + u->mean_sleep)
                              : PLAN_ONE;

    /*
     * A unit that is pinned within one node may wait however idle the others
     * are.  Count what it gets, and a little more, so that visitors keep away.
     */
    if ( plan_is_one_node(u->allowed) )
    {
        int32_t gets = u->mean_run / MEAN_PERIODS * 9 / 8;

        if ( u->demand > gets )
            u->demand = gets;
    }

    if ( u->demand < LEAST_DEMAND )
        u->demand = LEAST_DEMAND;
}

/* Compare what each hungry unit got with what all of them got, by weight. */
static void update_lags(struct plan_pool *p)
{
    uint64_t run = 0, weight = 0;
    struct plan_unit *u;

    for ( u = p->units; u; u = u->next )
        if ( u->hungry )
        {
            run += u->run;
            weight += u->weight;
        }

    for ( u = p->units; u; u = u->next )
    {
        int32_t lag = u->lag;

        if ( u->hungry && run )
        {
            int64_t got = u->run * weight / u->weight * PLAN_ONE / run;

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
}

/*
 * Give each unit its weight times p->level, or its demand if that is less.
 * Returns true if that uses up the threads.  Otherwise, corrects the level.
 */
static bool share_by_level(struct plan_pool *p)
{
    int64_t left = (int64_t)p->threads * PLAN_ONE, margin = left / 256;
    uint64_t weight = 0;
    struct plan_unit *u;
    int64_t given = 0;

    for ( u = p->units; u; u = u->next )
    {
        uint64_t share = (u->lagged_weight * p->level) >> LEVEL_SHIFT;

        u->hungry = false;
        if ( share >= (uint64_t)u->demand )
        {
            u->share = u->demand;
            left -= u->demand;
            continue;
        }

        u->hungry = !plan_is_one_node(u->allowed);
        u->share = share < LEAST_DEMAND ? LEAST_DEMAND : share;
        given += share;
        weight += u->lagged_weight;
    }

    if ( given <= left + margin && given >= left - margin )
        return true;

    p->level = weight && left > 0 ? ((uint64_t)left << LEVEL_SHIFT) / weight
                                  : 0;

    return false;
}

/* Set each unit's share, from what plan_observe() was told. */
void plan_shares(struct plan_pool *p)
{
    bool was_overloaded = p->overloaded;
    uint64_t demand = 0;
    struct plan_unit *u;
    unsigned int step;

    for ( u = p->units; u; u = u->next )
    {
        u->share = u->demand;
        demand += u->demand;
    }

    p->overloaded = demand > (uint64_t)p->threads * PLAN_ONE;

    if ( p->overloaded )
    {
        update_lags(p);
        for ( step = 0; step < LEVEL_STEPS && !share_by_level(p); step++ )
            ;
    }
    else if ( was_overloaded )
        for ( u = p->units; u; u = u->next )
        {
            u->lag = 0;
            u->hungry = false;
        }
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
