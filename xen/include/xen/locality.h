/* SPDX-License-Identifier: GPL-2.0-only */
/* How much of its time a vCPU runs away from home.  See sched/locality.c. */
#ifndef __XEN_LOCALITY_H__
#define __XEN_LOCALITY_H__

#include <xen/caches.h>
#include <xen/numa.h>
#include <xen/types.h>

struct sched_unit;
struct vcpu;

struct vcpu_locality {
    /* Up to the last change of node, cache or home; times in ns. */
    uint64_t run_time, home_time, away_time;
    uint64_t moves;             /* Times that it ran on a different node. */
    uint8_t last_run_node;

    /* Where the vCPU has been since that change. */
    uint8_t node, cache;
    bool home, away;            /* Both false if the vCPU has no home. */

    /*
     * run_time for each of MAX_NUMNODES nodes; NULL for an idle vCPU.  It is
     * allocated apart because struct vcpu has to fit in a page.
     */
    uint64_t *node_time;

    /* The same for MAX_CACHES caches; NULL unless nodes have several. */
    uint64_t *cache_time;
};

#ifdef CONFIG_NODE_AFFINITY

int sched_locality_init(struct vcpu *v);
void sched_locality_destroy(struct vcpu *v);
void sched_locality_update(const struct sched_unit *unit, unsigned int cpu);

/*
 * The caller of these two holds the cpupool lock.  The time on each node and in
 * each cache is added to @node_time and @cache_time, which may be NULL.
 */
void sched_locality_get(const struct vcpu *v, struct vcpu_locality *counters,
                        uint64_t *node_time, uint64_t *cache_time);
unsigned long sched_preferred_nodes(const struct vcpu *v, bool *is_soft);

/* The unit is being assigned to @cpu. */
#define sched_locality_assign(unit, cpu)                                 \
    do {                                                                 \
        const struct vcpu_locality *was_ = &(unit)->vcpu_list->locality; \
                                                                         \
        if ( unlikely(was_->node != cpu_to_node(cpu) ||                  \
                      was_->cache != cpu_to_cache(cpu)) )                \
            sched_locality_update(unit, cpu);                            \
    } while ( 0 )

#else

static inline int sched_locality_init(struct vcpu *v) { return 0; }
static inline void sched_locality_destroy(struct vcpu *v) {}
static inline void sched_locality_update(const struct sched_unit *unit,
                                         unsigned int cpu) {}
#define sched_locality_assign sched_locality_update

#endif

#endif /* __XEN_LOCALITY_H__ */
