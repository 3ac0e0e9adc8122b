/* SPDX-License-Identifier: GPL-2.0-only */
/* Which CPUs and nodes a unit prefers.  See home.c. */
#ifndef __XEN_SCHED_HOME_H__
#define __XEN_SCHED_HOME_H__

#include <xen/sched.h>

#ifdef CONFIG_NODE_AFFINITY

bool sched_homes_are_possible(void);
void sched_home_update(struct sched_unit *unit);
void sched_home_refresh(struct domain *d);
void sched_home_gather(struct domain *d);
void sched_home_cpu_left(const struct cpupool *c, unsigned int cpu);

/* Node masks are one word, and hot paths treat them as that. */
#define unit_home_nodes(unit)    (nodemask_bits(&(unit)->home_nodes)[0])
#define unit_allowed_nodes(unit) (nodemask_bits(&(unit)->allowed_nodes)[0])

#else

#define sched_homes_are_possible() false

static inline void sched_home_update(struct sched_unit *unit)
{
    cpumask_copy(unit->cpu_soft_affinity, unit->cpu_user_affinity);
}

static inline void sched_home_refresh(struct domain *d) {}
static inline void sched_home_gather(struct domain *d) {}
static inline void sched_home_cpu_left(const struct cpupool *c,
                                       unsigned int cpu) {}

#define unit_home_nodes(unit)    ((void)(unit), 0UL)
#define unit_allowed_nodes(unit) ((void)(unit), 0UL)

#endif

/* Does the unit prefer some of the nodes that it may run on to others? */
static inline bool unit_has_home(const struct sched_unit *unit)
{
    return unit_home_nodes(unit);
}

static inline bool unit_is_home_on(const struct sched_unit *unit,
                                   unsigned int node)
{
    return (unit_home_nodes(unit) >> node) & 1;
}

/* A unit without a home is neither at home nor away. */
static inline bool unit_is_away_on(const struct sched_unit *unit,
                                   unsigned int node)
{
    return unit_has_home(unit) && !unit_is_home_on(unit, node);
}

#endif /* __XEN_SCHED_HOME_H__ */
