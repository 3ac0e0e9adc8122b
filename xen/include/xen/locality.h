/* SPDX-License-Identifier: GPL-2.0-only */
/* How much of its time a vCPU runs away from home.  See sched/locality.c. */
#ifndef __XEN_LOCALITY_H__
#define __XEN_LOCALITY_H__

#include <xen/numa.h>
#include <xen/types.h>

struct sched_unit;
struct vcpu;

struct vcpu_locality {
    /* Up to the last change of node or home; times in ns. */
    uint64_t run_time, home_time, away_time;
    uint64_t moves;             /* Runs on another node than the one before. */
    uint8_t last_run_node;

    /* Since then. */
    uint8_t node;
    bool home, away;            /* Neither, without a home. */

    uint64_t node_time[MAX_NUMNODES];   /* run_time, by node. */
};

#ifdef CONFIG_NODE_AFFINITY

void sched_locality_update(const struct sched_unit *unit, unsigned int node);

/* The caller of these two holds the cpupool lock. */
void sched_locality_get(const struct vcpu *v, struct vcpu_locality *counters);
unsigned long sched_preferred_nodes(const struct vcpu *v, bool *is_soft);

/* The unit is being assigned to a CPU on @node. */
#define sched_locality_assign(unit, new_node)                   \
    do {                                                        \
        if ( unlikely((unit)->vcpu_list->locality.node != (new_node)) ) \
            sched_locality_update(unit, new_node);              \
    } while ( 0 )

#else

static inline void sched_locality_update(const struct sched_unit *unit,
                                         unsigned int node) {}
#define sched_locality_assign sched_locality_update

#endif

#endif /* __XEN_LOCALITY_H__ */
