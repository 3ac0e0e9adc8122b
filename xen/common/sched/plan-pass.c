/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * One pass of a cpupool's planner.  It goes through the units in stages:
 *
 *   survey   which CPUs count, only after a change of the CPUs or an affinity;
 *            and then which caches each unit may be given;
 *   observe  what each unit has done since the last pass;
 *   share    the CPUs' time among them, only if the cpupool is overloaded;
 *   decide   on each unit's node, and migrate it: see plan-move.c.
 *
 * If a node has several caches, every second pass goes on:
 *
 *   group    each guest's units on each node;
 *   pack     those groups into the caches;
 *   gather   each unit in its cache.
 *
 * Locking: see plan.c.  Each slice has the cpupool lock, and the RCU read locks
 * of the domain list and the scheduling resources.
 */

#include <xen/perfc.h>
#include <xen/sched.h>

#include "plan-state.h"

/* A unit that has slept at home for this long is left out. */
#define DORMANT SECONDS(2)

/* The effort of a slice.  Observing a unit counts as 1. */
#define EFFORT_SLICE 400

/* The cpupool's first unit in @d, or in a later domain. */
static struct sched_unit *first_unit(const struct cpupool *c, struct domain *d)
{
    while ( d && (d->cpupool != c || d->is_dying || !d->sched_unit_list) )
        d = rcu_dereference(d->next_in_list);

    return d ? d->sched_unit_list : NULL;
}

static struct sched_unit *next_unit(const struct sched_unit *unit)
{
    return unit->next_in_list ?:
           first_unit(unit->domain->cpupool,
                      rcu_dereference(unit->domain->next_in_list));
}

void plan_begin_pass(struct scheduler *ops, bool survey)
{
    struct planner_state *state = ops->planner.state;

    state->unit = first_unit(ops->cpupool, rcu_dereference(domain_list));

    if ( survey )
    {
        perfc_incr(plan_survey);
        state->stage = PASS_SURVEY;
        state->has_soft = false;
        cpumask_clear(&state->cpus);
        cpumask_clear(&state->others);
    }
    else
    {
        perfc_incr(plan_pass);
        state->stage = PASS_OBSERVE;
        state->list = state->first = NULL;
        state->nr_listed = 0;
        plan_begin(&state->pool);
    }
}

/*
 * The CPUs that count are those that some unit with a home may use, or if there
 * is none, some guest's unit.  That leaves out CPUs that are kept for dom0.
 */
static void survey(const struct scheduler *ops, struct sched_unit *unit)
{
    struct planner_state *state = ops->planner.state;

    state->has_soft |= !cpumask_subset(ops->cpupool->res_valid,
                                       unit->cpu_user_affinity);
    if ( unit_has_home(unit) )
        cpumask_or(&state->cpus, &state->cpus, unit->cpu_hard_affinity);
    else if ( !is_control_domain(unit->domain) )
        cpumask_or(&state->others, &state->others, unit->cpu_hard_affinity);
}

/* Find the caches that the unit may be given.  Returns the effort. */
static unsigned int survey_caches(const struct planner_state *state,
                                  struct sched_unit *unit)
{
    cpumask_t cpus;

    if ( unit->plan && state->valid_is_new )
        unit->plan->assigned = false;

    /* A cache would keep a unit off the reserved CPUs that it may use. */
    if ( cpumask_intersects(unit->cpu_hard_affinity, &state->reserved) )
    {
        unit->soft_caches = unit->caches = 0;
        if ( unit->planned_cache != PLAN_NO_CACHE )
            sched_unit_replan(unit, unit_planned_node(unit), PLAN_NO_CACHE,
                              NR_CPUS);

        return 1;
    }

    cpumask_and(&cpus, &state->valid, unit->cpu_hard_affinity);
    unit->soft_caches = unit->caches = plan_caches_of(&cpus);

    if ( !cpumask_subset(&cpus, unit->cpu_user_affinity) )
    {
        cpumask_and(&cpus, &cpus, unit->cpu_user_affinity);
        unit->soft_caches = plan_caches_of(&cpus);
    }

    return nr_caches / 4;
}

static void end_survey(struct scheduler *ops)
{
    struct sched_planner *planner = &ops->planner;
    const cpumask_t *valid = ops->cpupool->res_valid;
    cpumask_t *cpus = &planner->state->cpus;

    cpumask_and(cpus, cpumask_empty(cpus) ? &planner->state->others : cpus,
                valid);
    if ( cpumask_empty(cpus) )
        cpumask_copy(cpus, valid);

    cpumask_andnot(&planner->state->reserved, valid, cpus);
    planner->state->valid_is_new |= !cpumask_equal(&planner->state->valid,
                                                   valid);
    cpumask_copy(&planner->state->valid, valid);
    plan_describe_cpus(ops);
    ACCESS_ONCE(planner->has_soft) = planner->state->has_soft ||
                                     sched_plans_caches();
    ACCESS_ONCE(planner->counted) = planner->state->pool.nodes;
    ACCESS_ONCE(planner->with_room) = ~0UL;

    if ( !planner->active )
    {
        smp_wmb(); /* The nodes are described before a scheduler reads them. */
        ACCESS_ONCE(planner->active) = true;

        /* Have each CPU say whether it is idle. */
        cpumask_raise_softirq(valid, SCHEDULE_SOFTIRQ);
    }

    if ( !sched_plans_caches() )
        return plan_begin_pass(ops, false);

    planner->state->stage = PASS_SURVEY_CACHES;
    planner->state->unit = first_unit(ops->cpupool,
                                      rcu_dereference(domain_list));
}

/* How long have all of the unit's vCPUs been blocked or offline? */
static s_time_t time_asleep(const struct sched_unit *unit, s_time_t now)
{
    const struct vcpu *v;
    s_time_t since = 0;

    for_each_sched_unit_vcpu ( unit, v )
    {
        if ( ACCESS_ONCE(v->runstate.state) < RUNSTATE_blocked )
            return 0;
        since = max_t(s_time_t, since, v->runstate.state_entry_time);
    }

    return max_t(s_time_t, now - since, 0);
}

/* How much a counter has grown to reach @total, from 0 to @limit. */
static uint64_t advance(uint64_t *seen, uint64_t total, uint64_t limit)
{
    int64_t delta = total - *seen;

    *seen = total;

    return delta > 0 ? min_t(uint64_t, delta, limit) : 0;
}

/* Tell the policy what the unit has done since it was last seen. */
static void measure(const struct plan_pool *pool, struct unit_plan *plan,
                    s_time_t now, s_time_t asleep, bool awake)
{
    uint64_t run = 0, wait = 0, limit = 0, whole;
    s_time_t period = min(now - plan->seen, DORMANT);
    const struct vcpu *v;

    /* A pass that starts again sees some units twice. */
    if ( period < PLAN_PERIOD / 4 )
        return;

    for_each_sched_unit_vcpu ( plan->unit, v )
    {
        int state = ACCESS_ONCE(v->runstate.state);
        s_time_t current_state = now - v->runstate.state_entry_time;

        run += v->runstate.time[RUNSTATE_running];
        wait += v->runstate.time[RUNSTATE_runnable];
        if ( state == RUNSTATE_running )
            run += current_state;
        else if ( state == RUNSTATE_runnable )
            wait += current_state;
        limit += period;
    }

    plan->seen = now;
    run = advance(&plan->run, run, limit);
    wait = advance(&plan->wait, wait, limit);

    /* The times of a unit's vCPUs overlap, so their sum may exceed @period. */
    whole = max_t(uint64_t, run + wait, period);
    plan_observe(pool, &plan->policy, run * PLAN_ONE / whole,
                 wait * PLAN_ONE / whole, awake,
                 DIV_ROUND_UP(asleep, MILLISECS(1)));
}

/* Add @unit to the pass, on its planned node, unless it is of no concern. */
static void observe(const struct scheduler *ops, struct sched_unit *unit,
                    s_time_t now)
{
    struct planner_state *state = ops->planner.state;
    unsigned int node = unit_planned_node(unit), cpu = sched_unit_master(unit);
    s_time_t asleep = time_asleep(unit, now);
    struct unit_plan *plan = unit->plan;
    struct plan_unit *u;
    bool held_back;

    /*
     * A domain that is still being built is left out too: its affinities are
     * set one after the other, and a plan must not outlast the first of them.
     */
    if ( (asleep >= DORMANT && !unit_is_away_on(unit, node)) ||
         !unit->domain->creation_finished ||
         !cpumask_test_cpu(cpu, &state->cpus) ||
         !plan_has_node(state->pool.nodes & unit_allowed_nodes(unit), node) )
    {
        if ( plan )
            plan->active = false;
        if ( unit->is_favoured )
            ACCESS_ONCE(unit->is_favoured) = false;
        return;
    }

    if ( !plan && !(plan = unit->plan = xzalloc(struct unit_plan)) )
        return;

    u = &plan->policy;
    if ( !plan->active )
    {
        *u = (struct plan_unit){
            .guest = unit->domain, .cache = PLAN_NO_CACHE,
        };
        plan->unit = unit;
        plan->seen = now - PLAN_PERIOD;
        plan->active = true;
    }

    u->allowed = unit_allowed_nodes(unit) & state->pool.nodes;
    u->home = unit_home_nodes(unit) & u->allowed;
    u->weight = ops->domain_weight(unit->domain);
    u->queue = ACCESS_ONCE(unit->res)->schedule_lock;
    u->node = node;
    u->caches = unit->caches;
    u->soft_caches = unit->soft_caches;
    u->last_cache = cpu_to_cache(cpu);
    u->pinned = unit_is_pinned(unit, &ops->planner);

    /* A pinned unit that waits beside an idle CPU does not crowd the node. */
    held_back = u->pinned && plan_is_one_cache(u->caches) &&
                !unit->is_running && atomic_read(&state->nodes[node].nr_idle);

    measure(&state->pool, plan, now, asleep, !asleep && !held_back);
    plan_add(&state->pool, u);

    plan->next = state->list;
    state->list = plan;
    if ( state->nr_listed++ == state->turn )
        state->first = plan;
}

/* Tell the schedulers how full the nodes are, writing only what has changed. */
static void publish(struct sched_planner *planner)
{
    struct planner_state *state = planner->state;
    unsigned long with_room = ~0UL;
    unsigned int node, level;
    uint64_t rest;

    plan_for_each_node ( node, rest, state->pool.nodes )
    {
        const struct plan_node *from = &state->pool.node[node];
        struct sched_node *to = &state->nodes[node];

        for ( level = 0; level < PLAN_LEVELS; level++ )
        {
            if ( to->least_idle[level] != from->least_idle[level] )
                ACCESS_ONCE(to->least_idle[level]) = from->least_idle[level];
            state->needs_another |= from->least_idle[level];
        }

        if ( to->short_of_cores != from->short_of_cores )
            ACCESS_ONCE(to->short_of_cores) = from->short_of_cores;
        if ( to->has_favoured != from->has_favoured )
            ACCESS_ONCE(to->has_favoured) = from->has_favoured;

        if ( !~from->crowd[PLAN_THREADS].full && !atomic_read(&to->nr_idle) )
            with_room &= ~(1UL << node);
    }

    if ( planner->with_room != with_room )
        ACCESS_ONCE(planner->with_room) = with_room;
    if ( planner->overloaded != state->pool.overloaded )
        ACCESS_ONCE(planner->overloaded) = state->pool.overloaded;
}

static void begin_deciding(struct sched_planner *planner)
{
    struct planner_state *state = planner->state;

    state->stage = PASS_DECIDE;
    state->cursor = state->first ?: state->list;
    state->turn = state->first ? state->turn : state->nr_listed - 1;
    state->nr_decided = 0;
    state->returns_left = 8 + state->pool.threads;
    state->needs_another = false;

    plan_appraise(&state->pool);
    publish(planner);
}

/* The stages for the caches.  Returns false if @effort runs out first. */
static bool continue_packing(struct planner_state *state, int effort)
{
    struct plan_pool *pool = &state->pool;
    struct unit_plan *plan;
    unsigned int spent;

    if ( state->stage == PASS_DECIDE )
    {
        state->stage = PASS_GROUP;
        state->cursor = state->list;
        plan_begin_packing(pool);
    }

    if ( state->stage == PASS_GROUP )
    {
        for ( ; (plan = state->cursor); state->cursor = plan->next )
        {
            if ( effort-- < 0 )
                return false;

            plan_group(pool, &plan->policy);
        }

        state->stage = PASS_PACK;
        plan_end_grouping(pool);
    }

    if ( state->stage == PASS_PACK )
    {
        while ( (spent = plan_pack(pool)) )
            if ( (effort -= spent) < 0 )
                return false;

        state->stage = PASS_GATHER;
        state->cursor = state->list;
    }

    for ( ; (plan = state->cursor); state->cursor = plan->next )
    {
        if ( effort < 0 )
            return false;

        effort -= plan_gather(state, plan);
    }

    return true;
}

/* Go on with the pass for one slice.  Returns true if the pass has ended. */
bool plan_continue_pass(struct scheduler *ops, s_time_t now)
{
    struct planner_state *state = ops->planner.state;
    struct plan_pool *pool = &state->pool;
    struct sched_unit *unit;
    struct unit_plan *plan;
    int effort = EFFORT_SLICE;

    ASSERT(cpupool_lock_is_held());

    for ( ; (unit = state->unit); state->unit = next_unit(unit) )
    {
        if ( effort-- < 0 )
            return false;

        if ( state->stage == PASS_SURVEY )
            survey(ops, unit);
        else if ( state->stage == PASS_SURVEY_CACHES )
            effort -= survey_caches(state, unit);
        else
            observe(ops, unit, now);
    }

    if ( state->stage == PASS_SURVEY )
    {
        /* Describing the CPUs takes a slice of its own. */
        if ( effort == EFFORT_SLICE )
            end_survey(ops);

        return false;
    }

    if ( state->stage == PASS_SURVEY_CACHES )
    {
        state->valid_is_new = false;
        plan_begin_pass(ops, false);

        return false;
    }

    if ( state->stage == PASS_OBSERVE )
    {
        state->stage = PASS_SHARE;
        state->cursor = NULL;
    }

    while ( state->stage == PASS_SHARE )
    {
        for ( ; (plan = state->cursor); state->cursor = plan->next )
        {
            if ( effort-- < 0 )
                return false;

            plan_share(pool, &plan->policy);
        }

        if ( plan_needs_shares(pool) )
            state->cursor = state->list;
        else
            begin_deciding(&ops->planner);
    }

    while ( state->nr_decided < state->nr_listed )
    {
        bool was_spent = plan_is_spent(pool);
        int32_t moves_left = pool->moves_left;

        if ( effort < 0 )
            return false;

        plan = state->cursor;
        state->cursor = plan->next ?: state->list;
        state->nr_decided++;
        effort -= plan_settle(state, plan);

        /* The next pass starts after the last unit to move, or to be tried. */
        if ( !was_spent &&
             (moves_left != pool->moves_left || plan_is_spent(pool)) )
            state->next_turn = (state->turn + state->nr_listed -
                                state->nr_decided) % state->nr_listed;
    }

    if ( sched_plans_caches() && pool->passes % 2 &&
         !continue_packing(state, effort) )
        return false;

    state->turn = state->next_turn;
    state->stage = PASS_NONE;
    pool->passes++;

    return true;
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
