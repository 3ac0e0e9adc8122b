/* SPDX-License-Identifier: GPL-2.0-only */
/* Which nodes are home to more than they can run.  See entitlement.c. */
#ifndef __XEN_SCHED_ENTITLEMENT_H__
#define __XEN_SCHED_ENTITLEMENT_H__

#include "home.h"

struct entitlement {
    /* Masks of nodes.  Written at the end of a period, read without a lock. */
    unsigned long crowded, spare, behind;

    /* Private.  All in credit; averages are scaled up by their length. */
    unsigned long nodes;
    uint64_t average_total, total;
    struct entitlement_node {
        uint64_t average, average_hosted;
        atomic_t hosted;
        uint32_t fixed, last_fixed, movable;
        uint32_t cpus;
    } node[MAX_NUMNODES];
};

void entitlement_add(struct entitlement *e, const struct sched_unit *unit,
                     unsigned int credit);
void entitlement_close(struct entitlement *e, const cpumask_t *cpus,
                       unsigned int credit_per_cpu);

/* A unit has spent @credit away from home, on @node.  Needs no lock. */
static inline void entitlement_host(struct entitlement *e, unsigned int node,
                                    unsigned int credit)
{
    atomic_add(credit, &e->node[node].hosted);
}

/* Is a node crowded while @node still has much time to spare? */
static inline bool entitlement_is_behind(const struct entitlement *e,
                                         unsigned int node)
{
    return (ACCESS_ONCE(e->behind) >> node) & 1;
}

/* Does fairness need the unit to leave its home for a busy CPU of @node? */
static inline bool entitlement_allows(const struct entitlement *e,
                                      const struct sched_unit *unit,
                                      unsigned int node)
{
    return ((ACCESS_ONCE(e->spare) >> node) & 1) &&
           !(unit_home_nodes(unit) & ~ACCESS_ONCE(e->crowded));
}

#endif /* __XEN_SCHED_ENTITLEMENT_H__ */
