/* SPDX-License-Identifier: GPL-2.0-only */
/* Finding a CPU for a unit, at home or near it.  See room.c. */
#ifndef __XEN_SCHED_ROOM_H__
#define __XEN_SCHED_ROOM_H__

#include <xen/trace.h>

#include "home.h"
#include "private.h"

/* Each record is domain, unit, from CPU, to CPU, unless it says otherwise. */
#define TRC_HOME_RETURN   TRC_SCHED_CLASS_EVT(HOME, 1) /* Sets out for home. */
#define TRC_HOME_SPILL    TRC_SCHED_CLASS_EVT(HOME, 2) /* Goes to an idler. */
#define TRC_HOME_EVICT    TRC_SCHED_CLASS_EVT(HOME, 3) /* Yields to a native. */
#define TRC_HOME_SHARE    TRC_SCHED_CLASS_EVT(HOME, 4) /* Moved to be fair. */
/* Masks of crowded nodes and spare nodes, each low word first. */
#define TRC_HOME_ENTITLED TRC_SCHED_CLASS_EVT(HOME, 5)

/* @to is nr_cpu_ids or more if the CPU is still to be picked. */
static inline void trace_home(uint32_t event, const struct sched_unit *unit,
                              unsigned int to)
{
    TRACE_4D(event, unit->domain->domain_id, unit->unit_id,
             sched_unit_master(unit), to < nr_cpu_ids ? to : ~0U);
}

#ifdef CONFIG_NODE_AFFINITY

extern atomic_t sched_nr_homes;

/* While this is false, schedulers decide as if nodes did not exist. */
#define sched_homes_exist() unlikely(sched_nr_homes.counter)

void sched_room_notice(const struct sched_unit *unit);
void sched_room_forget(const struct sched_unit *unit);

#else

/* Everything below is then dead code. */
#define sched_homes_exist() false

static inline void sched_room_notice(const struct sched_unit *unit) {}
static inline void sched_room_forget(const struct sched_unit *unit) {}

#endif

/* The other nodes on which the unit would be no worse off than on @node. */
static inline unsigned long unit_as_good_nodes(const struct sched_unit *unit,
                                               unsigned int node)
{
    return (unit_is_home_on(unit, node) ? unit_home_nodes(unit)
                                        : unit_allowed_nodes(unit)) &
           ~(1UL << node);
}

/* Is the unit waiting for an event, rather than for a CPU or an unpause? */
static inline bool unit_is_asleep(const struct sched_unit *unit)
{
    const struct vcpu *v;

    for_each_sched_unit_vcpu ( unit, v )
        if ( !(v->pause_flags & (VPF_blocked | VPF_down)) )
            return false;

    return true;
}

/* For masks that many CPUs read: no write unless there is a change. */
static inline void sched_publish(unsigned int cpu, cpumask_t *mask, bool set)
{
    if ( set == cpumask_test_cpu(cpu, mask) )
        return;

    if ( set )
        cpumask_set_cpu(cpu, mask);
    else
        cpumask_clear_cpu(cpu, mask);
}

/*
 * The CPUs that run a visitor, a unit that would be no worse off on some other
 * node; and for each, which nodes those are.
 */
extern cpumask_t sched_visited;
DECLARE_PER_CPU(unsigned long, sched_visitor_nodes);

/* @cpu will run @unit.  NULL if that is not to be disturbed. */
static inline void sched_publish_visitor(unsigned int cpu,
                                         const struct sched_unit *unit)
{
    unsigned long nodes = unit ? unit_as_good_nodes(unit, cpu_to_node(cpu)) : 0;

    if ( nodes == per_cpu(sched_visitor_nodes, cpu) )
        return;

    per_cpu(sched_visitor_nodes, cpu) = nodes;
    sched_publish(cpu, &sched_visited, nodes);
}

enum room {
    ROOM_NONE,      /* No CPU is idle: the unit's home. */
    ROOM_HOME,      /* The idle CPUs of its home. */
    ROOM_VISITED,   /* CPUs of its home whose visitors could go to an idler. */
    ROOM_NEAR,      /* The idle CPUs of the nearest node that has any. */
};

enum room sched_find_room(const struct sched_unit *unit,
                          const cpumask_t *idlers, bool alone, cpumask_t *cpus);
void sched_home_cpus(const struct sched_unit *unit, cpumask_t *cpus);
void sched_keep_visited(cpumask_t *cpus, unsigned long nodes);
void sched_keep_quickest(const struct sched_unit *unit, cpumask_t *cpus);
bool sched_evict_visitor(const struct sched_unit *unit, unsigned int cpu,
                         const cpumask_t *idlers);

/* What taking a waiting unit to @cpu costs its locality.  Less is better. */
#define TAKE_HOME        0U     /* The CPU is one that it prefers. */
#define TAKE_INDIFFERENT 1U     /* It has no home, or stays on a node of it. */
#define TAKE_AWAY        2U     /* It is away already.  Plus the distance. */
#define TAKE_FROM_HOME   0x200U /* Plus the distance. */
#define TAKE_NOTHING     (~0U)
unsigned int sched_cost_to_take(const struct sched_unit *unit,
                                unsigned int cpu);

#endif /* __XEN_SCHED_ROOM_H__ */
