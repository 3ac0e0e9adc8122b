/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The planner, which decides on which NUMA node each unit of a cpupool runs.
 *
 * A move between nodes costs a unit its caches, so it pays only for a lasting
 * gain, and a scheduler sees only the present.  The work is therefore divided:
 *
 * - About every PLAN_PERIOD_MS a timer reads how long each unit has run and
 *   waited, and whether it is awake.  The policy (plan-policy.h) then gives
 *   each unit a planned node: one of its home, unless idle cores or fairness
 *   are worth more than the distance.
 * - If that node has several last-level caches, the policy then gives the unit
 *   a planned cache, together with the other units of its domain.
 * - A unit's cpu_soft_affinity is narrowed to its planned node and cache.  The
 *   scheduler works within each node as it would on a host with one.
 * - Between passes, a unit crosses to another node only to use an idle CPU, or
 *   if it is favoured: see plan-idle.c.  It returns at a later wake, or the
 *   planner fetches it.
 *
 * A unit without a home is moved in the same way, but is never fetched back.
 *
 * Each cpupool that spans several nodes or caches has a planner.  So has one
 * with several credit2 runqueues, once a unit has been given a soft affinity.
 * While the units are light, at home and not crowded, the planner dozes and
 * sets no timer.  A pass (plan-pass.c) is made in slices, between which the
 * cpupool lock is free and the CPU can run a guest.
 *
 * Locking, outermost first:
 * - The cpupool lock keeps the units and CPUs in place, and guards all of the
 *   planner's private state.  The timer only tries to take it.
 * - A unit's runqueue lock guards its plan and its target CPU.  A pass takes
 *   that lock only to change them, and then checks them against the hard
 *   affinity.  It reads the runstate and the affinity without the lock, so a
 *   change at that moment can spoil one sample.  A wake forgets the target
 *   without the lock, so a migration may fall back on the scheduler's pick.
 * - A pass writes a unit's masks of caches, is_heavy and is_favoured without
 *   the runqueue lock.  They are hints, of a word each: a stale one costs a
 *   worse choice.
 */

#include <xen/preempt.h>
#include <xen/sched.h>

#include "plan-state.h"

#define BETWEEN_SLICES MICROSECS(100)

/* A pass points to units, so it starts again if this changes. */
static unsigned int units_freed;

void sched_plan_free_unit(struct sched_unit *unit)
{
    units_freed++;
    xfree(unit->plan);
}

/* The cpupool's CPUs have changed, or those that its units may use. */
void sched_plan_changed(struct scheduler *ops)
{
    if ( !ops->domain_weight ||
         !(sched_homes_are_possible() || sched_plans_caches() ||
           ACCESS_ONCE(ops->planner.saw_soft)) )
        return;

    smp_wmb(); /* The survey that this causes must see the change. */
    ACCESS_ONCE(ops->planner.stale) = true;
    smp_mb(); /* Pairs with the one in doze(). */
    sched_plan_rouse(ops);
}

/*
 * sched_set_affinity() has put the unit's whole home in its soft affinity.
 * @masks says that an affinity has been set.
 */
void sched_plan_affinity_changed(struct sched_unit *unit, bool masks)
{
    bool had_plan = unit->has_plan;
    bool new_home = unit->planned_home != unit_home_nodes(unit);
    struct scheduler *ops;

    unit->planned_home = unit_home_nodes(unit);
    unit->has_plan = false;
    unit->planned_cache = PLAN_NO_CACHE;
    unit->is_heavy = false;
    if ( had_plan && !new_home )
        sched_plan_assign(unit, unit->planned_node, PLAN_NO_CACHE);

    if ( !(masks || new_home) || is_idle_domain(unit->domain) )
        return;

    ops = unit->domain->cpupool->sched;
    if ( ops->sched_id == XEN_SCHEDULER_CREDIT2 && opt_sched_numa &&
         has_soft_affinity(unit) )
        ACCESS_ONCE(ops->planner.saw_soft) = true;

    sched_plan_changed(ops);
}

static void doze(struct scheduler *ops)
{
    ACCESS_ONCE(ops->planner.awake) = false;
    smp_mb(); /* Pairs with the one in sched_plan_changed(). */
    if ( ACCESS_ONCE(ops->planner.stale) )
        sched_plan_rouse(ops);
}

/* Is there a choice to make that the scheduler would not make by itself? */
static bool has_choice(const struct scheduler *ops)
{
    const cpumask_t *valid = ops->cpupool->res_valid;

    if ( cpumask_empty(valid) )
        return false;

    /* Credit2 follows a soft affinity only within a runqueue. */
    return !plan_is_one_node(plan_nodes_of(valid)) ||
           !plan_is_one_cache(plan_caches_of(valid)) ||
           (ACCESS_ONCE(ops->planner.saw_soft) &&
            get_sched_res(cpumask_first(valid))->schedule_lock !=
            get_sched_res(cpumask_last(valid))->schedule_lock);
}

/* Start a pass unless one can go on.  Returns false if none is needed. */
static bool prepare_pass(struct scheduler *ops)
{
    struct sched_planner *planner = &ops->planner;
    struct planner_state *state = planner->state;
    bool stale = ACCESS_ONCE(planner->stale) &&
                 test_and_clear_bool(planner->stale);

    if ( stale && !has_choice(ops) )
    {
        ACCESS_ONCE(planner->active) = false;
        if ( state )
            state->stage = PASS_NONE;

        return false;
    }

    if ( stale && !state && (state = xzalloc(struct planner_state)) )
    {
        planner->state = state;
        planner->nodes = state->nodes;
    }

    if ( !state || !(stale || planner->active || state->stage == PASS_SURVEY) )
        return false;

    /* A dying domain may have left the list on which the pass was. */
    if ( stale || state->stage == PASS_NONE ||
         planner->units_freed != units_freed ||
         (state->unit && state->unit->domain->is_dying) )
        plan_begin_pass(ops, stale || state->stage == PASS_SURVEY ||
                             state->stage == PASS_SURVEY_CACHES);
    planner->units_freed = units_freed;

    return true;
}

/* Run the next pass on an idle CPU if there is one, and in the cpupool. */
static void choose_cpu(struct scheduler *ops)
{
    const cpumask_t *valid = ops->cpupool->res_valid;
    unsigned int node, cpu = smp_processor_id();
    bool inside = cpumask_test_cpu(cpu, ops->cpupool->cpu_valid);
    uint64_t rest;

    if ( inside && is_idle_vcpu(current) )
        return;

    plan_for_each_node ( node, rest, ops->planner.state->pool.nodes )
        if ( atomic_read(&sched_node(ops, node)->nr_idle) &&
             (cpu = cpumask_last(&sched_node(ops, node)->idle)) < nr_cpu_ids &&
             cpumask_test_cpu(cpu, valid) )
        {
            migrate_timer(&ops->planner.timer, cpu);
            return;
        }

    if ( !inside )
        migrate_timer(&ops->planner.timer, cpumask_last(valid));
}

static void cf_check plan_tick(void *data)
{
    struct scheduler *ops = data;
    struct sched_planner *planner = &ops->planner;
    s_time_t now = NOW();

    if ( system_state != SYS_STATE_active )
    {
        set_timer(&planner->timer, now + PLAN_PERIOD);
        return;
    }

    /*
     * Migrating a unit takes its domain's event lock.  This CPU may already
     * hold that, if the timer runs from process_pending_softirqs().
     */
    if ( preempt_count() || !cpupool_lock_try() )
    {
        set_timer(&planner->timer, now + MILLISECS(1));
        return;
    }

    rcu_read_lock(&domlist_read_lock);
    rcu_read_lock(&sched_res_rculock);

    if ( !prepare_pass(ops) )
        doze(ops);
    else if ( !plan_continue_pass(ops, now) )
        set_timer(&planner->timer, NOW() + BETWEEN_SLICES);
    else
    {
        /* Vary the period, or the samples could follow a guest's timer. */
        unsigned int scatter = planner->state->pool.passes * 0x9e3779b9U >> 26;

        choose_cpu(ops);
        if ( planner->state->needs_another )
            set_timer(&planner->timer,
                      now + PLAN_PERIOD / 256 * (256 - 32 + scatter));
        else
            doze(ops);
    }

    rcu_read_unlock(&sched_res_rculock);
    rcu_read_unlock(&domlist_read_lock);
    cpupool_lock_release();
}

void sched_plan_init(struct scheduler *ops)
{
    init_timer(&ops->planner.timer, plan_tick, ops, smp_processor_id());
}

/* The caller may hold the cpupool lock, for which the timer never waits. */
void sched_plan_destroy(struct scheduler *ops)
{
    kill_timer(&ops->planner.timer);
    xfree(ops->planner.state);
}

/* For debug key 'r'.  Loads and shares are in percent of a CPU. */
void sched_plan_dump(const struct scheduler *ops)
{
    const struct planner_state *state = ops->planner.state;
    const struct sched_unit *unit;
    struct domain *d;
    unsigned int node, cache;
    uint64_t rest, others;

    ASSERT(cpupool_lock_is_held());

    if ( !ops->planner.active )
        return;

    printk("Node plan%s:\n", state->pool.overloaded ? " (overloaded)" : "");
    plan_for_each_node ( node, rest, state->pool.nodes )
    {
        const struct plan_node *n = &state->pool.node[node];

        printk("\tnode %u: cores=%u threads=%u load=%ld%% full=%u%%\n", node,
               n->size[PLAN_CORES], n->size[PLAN_THREADS],
               n->load * 100L / PLAN_ONE,
               hweight64(n->crowd[PLAN_THREADS].full) * 100 / 64);

        plan_for_each_cache ( cache, others, n->caches )
            printk("\t\tcache %u: cpus={%*pbl} cores=%u load=%ld%%\n", cache,
                   CPUMASK_PR(&cache_cpus[cache]),
                   state->pool.cache[cache].size[PLAN_CORES],
                   state->pool.cache[cache].load * 100L / PLAN_ONE);
    }

    rcu_read_lock(&domlist_read_lock);

    for_each_domain_in_cpupool ( d, ops->cpupool )
        for_each_sched_unit ( d, unit )
        {
            const struct unit_plan *plan = unit->plan;

            printk("\t%pv: home={%*pbl} on=%u", unit->vcpu_list,
                   NODEMASK_PR(&unit->home_nodes),
                   cpu_to_node(sched_unit_master(unit)));
            if ( plan && plan->active )
                printk(" planned=%u demand=%d%% share=%d%%", plan->policy.node,
                       plan->policy.demand * 100 / PLAN_ONE,
                       plan->policy.share * 100 / PLAN_ONE);
            if ( unit->planned_cache != PLAN_NO_CACHE )
                printk(" in-cache=%u planned-cache=%u",
                       cpu_to_cache(sched_unit_master(unit)),
                       unit->planned_cache);
            printk("\n");
        }

    rcu_read_unlock(&domlist_read_lock);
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
