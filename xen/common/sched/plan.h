/* SPDX-License-Identifier: GPL-2.0-only */
/* What the schedulers and the core need of the planner.  See plan.c. */
#ifndef __XEN_SCHED_PLAN_H__
#define __XEN_SCHED_PLAN_H__

#include <xen/caches.h>
#include <xen/perfc.h>
#include <xen/softirq.h>
#include <xen/trace.h>

#include "home.h"
#include "plan-policy.h"
#include "private.h"

#define PLAN_PERIOD MILLISECS(PLAN_PERIOD_MS)

/* What the schedulers know of a node, on cache lines that no other node has. */
struct sched_node {
    /* Written by the planner, and seldom. */
    unsigned long near;                 /* Nodes worth going to for a core. */
    uint8_t by_distance[MAX_NUMNODES];  /* The pool's nodes, nearest first. */
    uint16_t least_idle[PLAN_LEVELS];   /* As in struct plan_node. */
    bool short_of_cores;                /* Likewise. */
    bool has_favoured;                  /* Likewise. */

    /* Its idle CPUs that nobody has taken.  See sched_set_idle(). */
    atomic_t nr_idle __cacheline_aligned;
    cpumask_t idle;
};

/*
 * If @cpu is still idle, make it schedule.  It then runs the unit for which a
 * search has taken it, or says again that it is idle.  @cpu may be NR_CPUS.
 */
static inline void sched_release_cpu(unsigned int cpu)
{
    const struct sched_resource *sr;

    if ( cpu < NR_CPUS && (sr = get_sched_res(cpu)) &&
         ACCESS_ONCE(sr->curr) == sr->sched_unit_idle )
        cpu_raise_softirq(cpu, SCHEDULE_SOFTIRQ);
}

#ifdef CONFIG_NODE_AFFINITY

/* While this is false, a scheduler decides as if there were no planner. */
#define sched_is_planned(ops) ACCESS_ONCE((ops)->planner.active)

extern bool opt_sched_numa_caches;

static inline bool sched_plans_caches(void)
{
    return ACCESS_ONCE(nodes_have_caches) && opt_sched_numa_caches &&
           opt_sched_numa;
}

/* Reduce @cpus to the cache of @cpu, if caches are planned. */
static inline void sched_plan_keep_to_cache(cpumask_t *cpus, unsigned int cpu)
{
    if ( sched_plans_caches() )
        cpumask_and(cpus, cpus, &cache_cpus[cpu_to_cache(cpu)]);
}

/* The rest may be called only once sched_is_planned() has been true. */
static inline struct sched_node *sched_node(const struct scheduler *ops,
                                            unsigned int node)
{
    return &ACCESS_ONCE(ops->planner.nodes)[node];
}

/* The cpupool's @n'th nearest node to @from, or @from if it has too few. */
static inline unsigned int sched_nth_nearest(const struct scheduler *ops,
                                             unsigned int from, unsigned int n)
{
    return n < ACCESS_ONCE(ops->planner.nr_nodes)
           ? ACCESS_ONCE(sched_node(ops, from)->by_distance[n]) : from;
}

/* The node that the unit should run on. */
static inline unsigned int unit_planned_node(const struct sched_unit *unit)
{
    unsigned int here = cpu_to_node(sched_unit_master(unit));
    unsigned long home = ACCESS_ONCE(unit_home_nodes(unit));

    if ( unit->has_plan )
        return unit->planned_node;

    return !home || plan_has_node(home, here) ? here : plan_first_node(home);
}

/*
 * The planner shares out a cpupool's time by moving units between its nodes, or
 * between its caches if it has one node.  Is the unit kept from that?
 */
static inline bool unit_is_pinned(const struct sched_unit *unit,
                                  const struct sched_planner *planner)
{
    unsigned long nodes = ACCESS_ONCE(planner->counted);

    return plan_is_one_node(nodes)
           ? plan_is_one_cache(unit->caches)
           : plan_is_one_node(nodes & unit_allowed_nodes(unit));
}

/* Must a scheduler's own balancing not take the unit to the CPUs @to? */
static inline bool sched_plan_holds(const struct sched_unit *unit,
                                    const cpumask_t *to)
{
    const struct sched_planner *planner =
        &unit->domain->cpupool->sched->planner;

    if ( !ACCESS_ONCE(planner->active) )
        return false;

    if ( ACCESS_ONCE(planner->overloaded) )
    {
        /* The planner moves the unit between runqueues to give it its share. */
        if ( !unit_is_pinned(unit, planner) )
            return true;

        /* Only the scheduler can do that, and the unit has no cache to lose. */
        if ( plan_is_one_cache(unit->caches) )
            return false;
    }

    return cpumask_test_cpu(sched_unit_master(unit), unit->cpu_soft_affinity) &&
           !cpumask_intersects(to, unit->cpu_soft_affinity);
}

static inline bool unit_is_outside_cache(const struct sched_unit *unit,
                                         unsigned int cpu)
{
    return unit->planned_cache != PLAN_NO_CACHE &&
           unit->planned_cache != cpu_to_cache(cpu);
}

static inline bool unit_is_inside_cache(const struct sched_unit *unit,
                                        unsigned int cpu)
{
    return unit->planned_cache != PLAN_NO_CACHE &&
           unit->planned_cache == cpu_to_cache(cpu);
}

/* The CPU to which the unit is being sent, or NR_CPUS. */
static inline unsigned int unit_target(const struct sched_unit *unit)
{
    unsigned int cpu = unit->target_cpu;

    return unlikely(unit->has_target) &&
           cpumask_test_cpu(cpu, unit->cpu_hard_affinity) &&
           cpumask_test_cpu(cpu, cpupool_domain_master_cpumask(unit->domain))
           ? cpu : NR_CPUS;
}

/* Returns the unit's target, or NR_CPUS, and forgets it. */
static inline unsigned int unit_drop_target(struct sched_unit *unit)
{
    if ( likely(!unit->has_target) )
        return NR_CPUS;

    unit->has_target = false;

    return cpu_online(unit->target_cpu) ? unit->target_cpu : NR_CPUS;
}

/* Holds until the wake that ends a migration.  Needs the runqueue lock. */
static inline void unit_set_target(struct sched_unit *unit, unsigned int cpu)
{
    sched_release_cpu(unit_drop_target(unit));
    unit->target_cpu = cpu;
    unit->has_target = true;
}

/* Count and trace a move of @unit.  @to is NR_CPUS if it is not yet known. */
static inline void sched_plan_record(enum plan_move why,
                                     const struct sched_unit *unit,
                                     unsigned int to)
{
    perfc_incra(plan_moves, why);
    TRACE_TIME(TRC_SCHED_CLASS_EVT(HOME, why), unit->domain->domain_id,
               unit->unit_id, sched_unit_master(unit),
               to < nr_cpu_ids ? to : ~0U);
}

/* plan.c */
void sched_plan_init(struct scheduler *ops);
void sched_plan_destroy(struct scheduler *ops);
void sched_plan_dump(const struct scheduler *ops);
void sched_plan_changed(struct scheduler *ops);
void sched_plan_affinity_changed(struct sched_unit *unit, bool masks);
void sched_plan_free_unit(struct sched_unit *unit);

#else

#define sched_is_planned(ops)       ((void)(ops), false)
#define unit_target(unit)           ((void)(unit), NR_CPUS)
#define sched_plan_holds(unit, to)  ((void)(unit), false)
#define unit_is_outside_cache(unit, cpu) ((void)(unit), false)
#define unit_is_inside_cache(unit, cpu)  ((void)(unit), false)

static inline unsigned int unit_drop_target(struct sched_unit *unit)
{
    return NR_CPUS;
}

static inline void unit_set_target(struct sched_unit *unit, unsigned int cpu) {}
static inline void sched_plan_keep_to_cache(cpumask_t *cpus,
                                            unsigned int cpu) {}
static inline void sched_plan_init(struct scheduler *ops) {}
static inline void sched_plan_destroy(struct scheduler *ops) {}
static inline void sched_plan_dump(const struct scheduler *ops) {}
static inline void sched_plan_changed(struct scheduler *ops) {}
static inline void sched_plan_affinity_changed(struct sched_unit *unit,
                                               bool masks) {}
static inline void sched_plan_free_unit(struct sched_unit *unit) {}

/* Only dead code calls these. */
struct sched_node *sched_node(const struct scheduler *ops, unsigned int node);
unsigned int sched_nth_nearest(const struct scheduler *ops, unsigned int from,
                               unsigned int n);

#endif

/* plan-topology.c: the other thread of each CPU's core, or the CPU itself. */
extern uint16_t sched_sibling[NR_CPUS];

/* plan-move.c */
void sched_plan_assign(struct sched_unit *unit, unsigned int node,
                       unsigned int cache);

/* plan-idle.c */
bool sched_may_cross(const struct sched_unit *unit, unsigned int cpu,
                     bool idle);
bool sched_has_idle_core(const struct sched_unit *unit, unsigned int node);
unsigned int sched_cpu_on(const struct sched_unit *unit, unsigned int node);
unsigned int sched_cpu_for(const struct sched_unit *unit, bool waking);
unsigned int sched_reconsider(struct sched_unit *unit,
                              const struct sched_unit *waiter, s_time_t now);

/* Something has happened that a dozing planner should look at. */
static inline void sched_plan_rouse(struct scheduler *ops)
{
    if ( !ACCESS_ONCE(ops->planner.awake) &&
         !test_and_set_bool(ops->planner.awake) )
        set_timer(&ops->planner.timer, NOW() + PLAN_PERIOD);
}

/* Returns whether that was a change.  Nothing is written otherwise. */
static inline bool sched_set_idle(struct sched_node *n, unsigned int cpu,
                                  bool idle)
{
    if ( idle == cpumask_test_cpu(cpu, &n->idle) ||
         (idle ? cpumask_test_and_set_cpu(cpu, &n->idle)
               : !cpumask_test_and_clear_cpu(cpu, &n->idle)) )
        return false;

    atomic_add(idle ? 1 : -1, &n->nr_idle);

    return true;
}

#endif /* __XEN_SCHED_PLAN_H__ */
