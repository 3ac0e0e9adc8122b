/* SPDX-License-Identifier: GPL-2.0-only */
/* The planner's description of a cpupool's CPUs.  See plan-topology.c. */
#ifndef __XEN_SCHED_PLAN_TOPOLOGY_H__
#define __XEN_SCHED_PLAN_TOPOLOGY_H__

#include "plan.h"

/* The part of a planner that is allocated when its cpupool first needs it. */
struct planner_state {
    struct sched_node nodes[MAX_NUMNODES];

    /* The rest is guarded by the cpupool lock. */
    struct plan_pool pool;
    cpumask_t valid;            /* The cpupool's CPUs at the last survey. */
    unsigned int nr_units;      /* And the number of its units. */
    int returns_left;           /* How many strays this pass may still fetch. */
    uint16_t queue_of[NR_CPUS]; /* PLAN_NO_QUEUE for a CPU that is left out. */
    uint16_t next_cpu[NR_CPUS];
    struct plan_queue queues[];
};

void plan_describe_cpus(struct scheduler *ops, const cpumask_t *cpus);

#endif /* __XEN_SCHED_PLAN_TOPOLOGY_H__ */
