/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Carrying out the planner's decisions: narrowing a unit's soft affinity to
 * where it is planned, and migrating it there.
 *
 * Locking: as in plan-pass.c, from which this is called.
 */

#include <xen/sched.h>

#include "plan-state.h"

/* Efforts, where observing a unit counts as 1. */
#define EFFORT_ASSIGN  3
#define EFFORT_LOOK    6
#define EFFORT_MIGRATE 20

/*
 * Narrow the unit's soft affinity to @node and to @cache, which may be
 * PLAN_NO_CACHE, keeping to the user's within them.
 */
void sched_plan_assign(struct sched_unit *unit, unsigned int node,
                       unsigned int cache)
{
    cpumask_t *soft = unit->cpu_soft_affinity;

    if ( !plan_has_node(unit_allowed_nodes(unit), node) )
        return;

    unit->planned_cache = cache;
    unit->is_heavy &= cache != PLAN_NO_CACHE;

    if ( !unit_has_home(unit) && cache == PLAN_NO_CACHE )
    {
        cpumask_copy(soft, unit->cpu_user_affinity);
        return;
    }

    cpumask_and(soft, &node_to_cpumask(node), unit->cpu_hard_affinity);
    cpumask_and(soft, soft, cpupool_domain_master_cpumask(unit->domain));
    if ( cache != PLAN_NO_CACHE &&
         cpumask_intersects(soft, &cache_cpus[cache]) )
        cpumask_and(soft, soft, &cache_cpus[cache]);
    if ( cpumask_intersects(soft, unit->cpu_user_affinity) )
        cpumask_and(soft, soft, unit->cpu_user_affinity);

    unit->soft_aff_effective = !cpumask_empty(soft);
    unit->planned_node = node;
    unit->has_plan = unit_has_home(unit);
}

static struct sched_unit *unit_of(const struct plan_unit *u)
{
    return container_of(u, const struct unit_plan, policy)->unit;
}

/*
 * Give @u its node, and @cache.  A sleeping unit goes there when it wakes.  But
 * one without a home is planned wherever it is, so that is migrated now.
 */
static void apply(const struct plan_unit *u, unsigned int cache,
                  enum plan_move why)
{
    struct sched_unit *unit = unit_of(u);
    unsigned int cpu = NR_CPUS;

    /* A dying domain's units leave their scheduler before they are freed. */
    if ( why && u->node != cpu_to_node(sched_unit_master(unit)) &&
         (unit_runnable(unit) || !u->home) && !unit->domain->is_dying )
        cpu = sched_cpu_on(unit, u->node);
    if ( why )
        sched_plan_record(why, unit, cpu);

    sched_unit_replan(unit, u->node, cache, cpu);
}

/* Take @u to another runqueue of its node, if it is its turn. */
static bool take_turn(struct plan_pool *pool, const struct plan_unit *u)
{
    struct sched_unit *unit = unit_of(u);
    const struct plan_unit *ahead;
    unsigned int cpu;

    if ( !pool->overloaded || !unit_runnable(unit) ||
         !(ahead = plan_turn(pool, u)) )
        return false;

    cpu = sched_unit_master(unit_of(ahead));
    if ( cpu_to_node(cpu) != u->node ||
         !cpumask_test_cpu(cpu, unit->cpu_soft_affinity) )
        return false;

    sched_plan_record(PLAN_QUEUE, unit, cpu);
    sched_unit_replan(unit, u->node, u->cache, cpu);

    return true;
}

/*
 * A unit that has only just left its planned node will often come back by
 * itself, and one beside an idle core is in nobody's way.  Any other is sent
 * back at every pass: in a full cpupool, it can stay only if the unit that has
 * taken its CPU is sent back at the same time.
 */
static bool fetch(struct planner_state *state, struct unit_plan *plan)
{
    const struct plan_unit *u = &plan->policy;
    unsigned int here = cpu_to_node(sched_unit_master(plan->unit));
    bool strayed = plan->strayed;

    plan->strayed = !u->move && here != u->node && unit_runnable(plan->unit);

    if ( !plan->strayed || !strayed || !u->home ||
         sched_has_idle_core(plan->unit, here) || state->returns_left-- <= 0 )
        return false;

    apply(u, u->cache, PLAN_RETURN);

    return true;
}

/* Decide on a unit, and make the moves that follow.  Returns the effort. */
unsigned int plan_settle(struct planner_state *state, struct unit_plan *plan)
{
    struct plan_pool *pool = &state->pool;
    struct plan_unit *u = &plan->policy, *moved;
    unsigned int effort = 1 + plan_decide(pool, u);

    for ( ; (moved = pool->moved); effort += EFFORT_MIGRATE )
    {
        pool->moved = moved->next_moved;
        apply(moved, PLAN_NO_CACHE, moved->move);
    }

    if ( take_turn(pool, u) || fetch(state, plan) )
        effort += EFFORT_MIGRATE;
    else if ( u->home && !plan->unit->has_plan )
    {
        apply(u, PLAN_NO_CACHE, PLAN_STAY);
        effort++;
    }

    if ( plan->unit->is_favoured != !!u->favoured )
        ACCESS_ONCE(plan->unit->is_favoured) = u->favoured;

    state->needs_another |= u->demand > PLAN_ONE / 4 ||
                            unit_is_away_on(plan->unit, u->node);

    return effort;
}

/*
 * A unit that runs in @unit's cache and belongs in another, or NULL.  One that
 * belongs where @unit is comes first.  No unit is freed while the planner runs.
 */
static struct sched_unit *find_intruder(const struct sched_unit *unit)
{
    const cpumask_t *valid = cpupool_domain_master_cpumask(unit->domain);
    unsigned int cpu, own = sched_unit_master(unit);
    struct sched_unit *best = NULL;

    for_each_cpu ( cpu, unit->cpu_soft_affinity )
    {
        struct sched_unit *other;

        if ( !cpumask_test_cpu(cpu, valid) )
            continue;

        other = ACCESS_ONCE(get_sched_res(cpu)->curr);
        if ( !other->plan || !other->plan->active || !unit_runnable(other) ||
             cpumask_test_cpu(cpu, other->cpu_soft_affinity) ||
             !cpumask_test_cpu(own, other->cpu_hard_affinity) ||
             (cpumask_test_cpu(cpu, other->cpu_user_affinity) &&
              !cpumask_test_cpu(own, other->cpu_user_affinity)) )
            continue;

        best = other;
        if ( cpumask_test_cpu(own, other->cpu_soft_affinity) )
            break;
    }

    return best;
}

/*
 * Tell a unit its cache.  It goes there when it next wakes, is preempted, or
 * finds an idle core there.  Busy units that are in each other's way do none of
 * these, so they are exchanged.  Returns the effort.
 */
unsigned int plan_gather(struct planner_state *state, struct unit_plan *plan)
{
    const struct plan_unit *u = &plan->policy;
    struct sched_unit *unit = plan->unit, *other;
    unsigned int cpu = sched_unit_master(unit), to;
    bool heavy = u->cache != PLAN_NO_CACHE && u->demand > PLAN_ONE / 2;
    bool outside = plan->outside;

    if ( unit->is_heavy != heavy )
        ACCESS_ONCE(unit->is_heavy) = heavy;

    plan->outside = u->cache != PLAN_NO_CACHE && u->sleepless &&
                    cpu_to_cache(cpu) != u->cache && unit->is_running &&
                    cpu_to_node(cpu) == u->node;

    if ( !plan->assigned || unit->planned_cache != u->cache )
    {
        if ( u->cache != PLAN_NO_CACHE && unit->planned_cache != u->cache )
            sched_plan_record(PLAN_CACHE, unit,
                              cpumask_first(&cache_cpus[u->cache]));
        sched_unit_replan(unit, u->node, u->cache, NR_CPUS);
        plan->assigned = true;

        return EFFORT_ASSIGN;
    }

    if ( !outside || !plan->outside || !unit_runnable(unit) )
        return 1;

    if ( !(other = find_intruder(unit)) || state->returns_left-- <= 0 )
        return EFFORT_LOOK;

    to = sched_unit_master(other);
    sched_plan_record(PLAN_GATHER, unit, to);
    sched_plan_record(PLAN_EVICT, other, cpu);
    sched_unit_replan(other, other->plan->policy.node, other->planned_cache,
                      cpu);
    sched_unit_replan(unit, u->node, u->cache, to);

    return EFFORT_LOOK + 2 * EFFORT_MIGRATE;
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
