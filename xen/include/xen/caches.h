/* SPDX-License-Identifier: GPL-2.0-only */
/* The host's last-level caches.  See sched/caches.c. */
#ifndef __XEN_CACHES_H__
#define __XEN_CACHES_H__

#include <xen/cpumask.h>

#define MAX_CACHES  64
#define LLC_UNKNOWN (~0U)

/* The same for all CPUs of a cache, and for no others; or LLC_UNKNOWN. */
unsigned int arch_llc_id(unsigned int cpu);

#ifdef CONFIG_NODE_AFFINITY

/* While this is false, each node counts as one cache. */
extern bool nodes_have_caches;

/* These cover the CPUs that are in a cpupool, or have been. */
extern unsigned int nr_caches;
extern uint8_t cpu_cache[NR_CPUS];
extern cpumask_t cache_cpus[MAX_CACHES];

#define cpu_to_cache(cpu) (cpu_cache[cpu])

void caches_add_cpus(const cpumask_t *cpus);

/* How many cores have a CPU in @cpus, which this empties. */
unsigned int count_cores(cpumask_t *cpus);

#else

#define cpu_to_cache(cpu) ((void)(cpu), 0)

static inline void caches_add_cpus(const cpumask_t *cpus) {}

#endif

#endif /* __XEN_CACHES_H__ */
