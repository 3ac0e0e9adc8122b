/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Finding an idle CPU for a unit of a planned cpupool.  Credit and credit2
 * share this.  A search looks at each node once, and at the CPUs of one node
 * once.
 *
 * Locking: the caller holds the unit's runqueue lock.  The masks of idle CPUs
 * are read without a lock.  A stale one costs a needless IPI, or leaves the
 * unit to wait until its CPU next schedules.
 */

#include <xen/sched.h>

#include "plan.h"

/*
 * The first of @cpus, counting round from @after, all of whose sibling threads
 * are in @idle.  Returns nr_cpu_ids if there is none.
 */
unsigned int sched_idle_core(const cpumask_t *cpus, const cpumask_t *idle,
                             unsigned int after)
{
    cpumask_t left;
    unsigned int cpu;

    cpumask_copy(&left, cpus);

    while ( (cpu = cpumask_cycle(after, &left)) < nr_cpu_ids &&
            !cpumask_subset(per_cpu(cpu_sibling_mask, cpu), idle) )
        __cpumask_clear_cpu(cpu, &left);

    return cpu;
}

/*
 * The best of the @idle CPUs of @node for @unit, or nr_cpu_ids.  Its soft
 * affinity counts first, and then whether the CPU's whole core is idle.
 */
unsigned int sched_idle_cpu_on(const struct scheduler *ops,
                               const struct sched_unit *unit, unsigned int node,
                               const cpumask_t *idle, unsigned int after)
{
    unsigned int cpu;
    cpumask_t cpus;

    ASSERT(spin_is_locked(unit->res->schedule_lock));

    if ( !cpumask_intersects(idle, &node_to_cpumask(node)) )
        return nr_cpu_ids;

    cpumask_and(&cpus, idle, &node_to_cpumask(node));
    cpumask_and(&cpus, &cpus, unit->cpu_hard_affinity);
    cpumask_and(&cpus, &cpus, cpupool_domain_master_cpumask(unit->domain));
    if ( cpumask_intersects(&cpus, unit->cpu_soft_affinity) )
        cpumask_and(&cpus, &cpus, unit->cpu_soft_affinity);

    if ( sched_node(ops, node)->smt && !sched_smt_power_savings &&
         (cpu = sched_idle_core(&cpus, idle, after)) < nr_cpu_ids )
        return cpu;

    return cpumask_cycle(after, &cpus);
}

/*
 * An idle CPU for @unit on one of @nodes, or nr_cpu_ids.  In order: on its
 * planned node, on the node where its cache is, and as near to its home as can
 * be.  Without @idle, each node's own mask is used.
 */
unsigned int sched_idle_cpu_near(const struct scheduler *ops,
                                 const struct sched_unit *unit,
                                 unsigned long nodes, const cpumask_t *idle,
                                 unsigned int after)
{
    unsigned int here = cpu_to_node(sched_unit_master(unit));
    unsigned int planned = unit_planned_node(unit);
    unsigned int centre = unit_is_away_on(unit, planned)
                          ? ffsl(unit_home_nodes(unit)) - 1 : planned;
    unsigned int step, steps = 2 + ACCESS_ONCE(ops->planner.nr_nodes);

    nodes &= unit_allowed_nodes(unit);

    for ( step = 0; nodes && step < steps; step++ )
    {
        unsigned int cpu, node = step == 0 ? planned : step == 1 ? here :
                                 sched_nth_nearest(ops, centre, step - 2);

        if ( !(nodes & (1UL << node)) )
            continue;
        nodes &= ~(1UL << node);

        cpu = sched_idle_cpu_on(ops, unit, node,
                                idle ?: &sched_node(ops, node)->idle, after);
        if ( cpu >= nr_cpu_ids )
            continue;

        if ( node != here )
            sched_plan_record(node == planned ? PLAN_RETURN : PLAN_SPILL, unit,
                              cpu);

        return cpu;
    }

    return nr_cpu_ids;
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
