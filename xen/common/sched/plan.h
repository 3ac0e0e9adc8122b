/* SPDX-License-Identifier: GPL-2.0-only */
/* What the schedulers and the core need of the planner.  See plan.c. */
#ifndef __XEN_SCHED_PLAN_H__
#define __XEN_SCHED_PLAN_H__

#include "home.h"
#include "plan-policy.h"
#include "private.h"

/* What the schedulers know of a node, on cache lines that no other node has. */
struct sched_node {
    /* Written by the planner, and only when they change. */
    unsigned long quiet, quieter;       /* As in struct plan_node. */
    uint8_t by_distance[MAX_NUMNODES];  /* The pool's nodes, nearest first. */
    bool smt;                           /* A core has several threads. */
    bool split;                         /* Some user prefers a part of it. */

    /* Hints, which the node's CPUs keep up to date. */
    cpumask_t idle __cacheline_aligned; /* Credit2: idle, and not yet called. */
    cpumask_t under;                    /* Credit: UNDER or BOOST units wait. */
    cpumask_t boosted;                  /* Credit: a BOOST unit waits. */
};

#ifdef CONFIG_NODE_AFFINITY

/* While this is false, a scheduler decides as if there were no planner. */
#define sched_is_planned(ops) unlikely(ACCESS_ONCE((ops)->planner.active))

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

/* The node that the unit should run on.  Without a plan, the one it is on. */
static inline unsigned int unit_planned_node(const struct sched_unit *unit)
{
    return unit->has_plan ? unit->planned_node
                          : cpu_to_node(sched_unit_master(unit));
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

/* Holds for one migration.  The caller has the unit's runqueue lock. */
static inline void unit_set_target(struct sched_unit *unit, unsigned int cpu)
{
    unit->target_cpu = cpu;
    unit->has_target = cpu < NR_CPUS;
}

/* plan.c */
void sched_plan_init(struct scheduler *ops);
void sched_plan_destroy(struct scheduler *ops);
void sched_plan_dump(const struct scheduler *ops);
void sched_plan_affinity_changed(struct sched_unit *unit, bool masks);
void sched_plan_assign(struct sched_unit *unit, unsigned int node);
#define sched_plan_free_unit(unit) xfree((unit)->plan)

#else

#define sched_is_planned(ops) ((void)(ops), false)
#define unit_target(unit)     ((void)(unit), NR_CPUS)

static inline void unit_set_target(struct sched_unit *unit, unsigned int cpu) {}
static inline void sched_plan_init(struct scheduler *ops) {}
static inline void sched_plan_destroy(struct scheduler *ops) {}
static inline void sched_plan_dump(const struct scheduler *ops) {}
static inline void sched_plan_affinity_changed(struct sched_unit *unit,
                                               bool masks) {}
static inline void sched_plan_free_unit(struct sched_unit *unit) {}

/* Only dead code calls these. */
struct sched_node *sched_node(const struct scheduler *ops, unsigned int node);
unsigned int sched_nth_nearest(const struct scheduler *ops, unsigned int from,
                               unsigned int n);
unsigned int unit_planned_node(const struct sched_unit *unit);

#endif

/* Is the unit waiting for an event, rather than for a CPU or an unpause? */
static inline bool unit_is_asleep(const struct sched_unit *unit)
{
    const struct vcpu *v;

    for_each_sched_unit_vcpu ( unit, v )
        if ( !(v->pause_flags & (VPF_blocked | VPF_down)) )
            return false;

    return true;
}

/* For a mask that other CPUs read: no write unless there is a change. */
static inline void sched_publish(unsigned int cpu, cpumask_t *mask, bool set)
{
    if ( set == cpumask_test_cpu(cpu, mask) )
        return;

    if ( set )
        cpumask_set_cpu(cpu, mask);
    else
        cpumask_clear_cpu(cpu, mask);
}

/* Count and trace a move of @unit.  @to is NR_CPUS if it is not yet known. */
void sched_plan_record(enum plan_move why, const struct sched_unit *unit,
                       unsigned int to);

/* plan-idle.c */
unsigned int sched_idle_core(const cpumask_t *cpus, const cpumask_t *idle,
                             unsigned int after);
unsigned int sched_idle_cpu_on(const struct scheduler *ops,
                               const struct sched_unit *unit, unsigned int node,
                               const cpumask_t *idle, unsigned int after);
unsigned int sched_idle_cpu_near(const struct scheduler *ops,
                                 const struct sched_unit *unit,
                                 unsigned long nodes, const cpumask_t *idle,
                                 unsigned int after);

#endif /* __XEN_SCHED_PLAN_H__ */
