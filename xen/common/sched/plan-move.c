/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Carrying out the planner's decisions: narrowing a unit's soft affinity to
 * where it is planned, and migrating it there.
 *
 * Locking: as in plan-pass.c, from which this is called.
 */

#include <xen/sched.h>

#include "plan-state.h"

/* The effort of a migration, where observing a unit counts as 1. */
#define EFFORT_MIGRATE 20

/* Narrow the unit's soft affinity to @node, keeping to the user's within it. */
void sched_plan_assign(struct sched_unit *unit, unsigned int node)
{
    cpumask_t *soft = unit->cpu_soft_affinity;

    if ( !unit_has_home(unit) ||
         !plan_has_node(unit_allowed_nodes(unit), node) )
        return;

    cpumask_and(soft, &node_to_cpumask(node), unit->cpu_hard_affinity);
    cpumask_and(soft, soft, cpupool_domain_master_cpumask(unit->domain));
    if ( cpumask_intersects(soft, unit->cpu_user_affinity) )
        cpumask_and(soft, soft, unit->cpu_user_affinity);

    unit->soft_aff_effective = !cpumask_empty(soft);
    unit->planned_node = node;
    unit->has_plan = true;
}

static struct sched_unit *unit_of(const struct plan_unit *u)
{
    return container_of(u, const struct unit_plan, policy)->unit;
}

/* Give @u its node.  A unit that is asleep goes there when it wakes. */
static void apply(const struct plan_unit *u, enum plan_move why)
{
    struct sched_unit *unit = unit_of(u);
    unsigned int cpu = NR_CPUS;

    if ( why && u->node != cpu_to_node(sched_unit_master(unit)) &&
         unit_runnable(unit) )
        cpu = sched_cpu_on(unit, u->node);
    if ( why )
        sched_plan_record(why, unit, cpu);

    sched_unit_replan(unit, u->node, cpu);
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
    sched_unit_replan(unit, u->node, cpu);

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

    apply(u, PLAN_RETURN);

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
        apply(moved, moved->move);
    }

    if ( take_turn(pool, u) || fetch(state, plan) )
        effort += EFFORT_MIGRATE;
    else if ( u->home && !plan->unit->has_plan )
    {
        apply(u, PLAN_STAY);
        effort++;
    }

    state->needs_another |= u->demand > PLAN_ONE / 4 ||
                            unit_is_away_on(plan->unit, u->node);

    return effort;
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
