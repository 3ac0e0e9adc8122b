/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Counting each vCPU's time on each node, in each last-level cache and away
 * from home, and its moves between nodes.
 *
 * The counters are brought up to date only when a unit is assigned to another
 * node or cache, or gets another home.  The vCPU's running time is their clock,
 * so a context switch does nothing here.  They are in struct vcpu because a
 * move between cpupools replaces the units.
 *
 * Locking: the unit's runqueue lock, except while the unit is being created.
 */

#include <xen/sched.h>

#include "home.h"
#include "private.h"

int sched_locality_init(struct vcpu *v)
{
    unsigned int caches = nodes_have_caches ? MAX_CACHES : 0;

    v->locality.node_time = xzalloc_array(uint64_t, MAX_NUMNODES + caches);
    if ( !v->locality.node_time )
        return -ENOMEM;

    if ( caches )
        v->locality.cache_time = v->locality.node_time + MAX_NUMNODES;

    return 0;
}

void sched_locality_destroy(struct vcpu *v)
{
    v->locality.cache_time = NULL;
    XFREE(v->locality.node_time);
}

static void catch_up(const struct vcpu *v, struct vcpu_locality *counters)
{
    uint64_t run_time = v->runstate.time[RUNSTATE_running];

    /*
     * Add the current run, which runstate.time[] lacks until the state changes.
     * For a busy vCPU that is alone on its CPU, that may be never.
     */
    if ( v->runstate.state == RUNSTATE_running )
        run_time += max_t(s_time_t, NOW() - v->runstate.state_entry_time, 0);

    if ( run_time <= counters->run_time )
        return;

    if ( counters->node_time )
        counters->node_time[counters->node] += run_time - counters->run_time;
    if ( counters->cache_time )
        counters->cache_time[counters->cache] += run_time - counters->run_time;
    if ( counters->home )
        counters->home_time += run_time - counters->run_time;
    if ( counters->away )
        counters->away_time += run_time - counters->run_time;
    if ( counters->run_time && counters->node != counters->last_run_node )
        counters->moves++;

    counters->last_run_node = counters->node;
    counters->run_time = run_time;
}

void sched_locality_update(const struct sched_unit *unit, unsigned int cpu)
{
    unsigned int node = cpu_to_node(cpu);
    struct vcpu *v;

    for_each_sched_unit_vcpu ( unit, v )
    {
        catch_up(v, &v->locality);
        v->locality.node = node;
        v->locality.cache = cpu_to_cache(cpu);
        v->locality.home = unit_is_home_on(unit, node);
        v->locality.away = unit_is_away_on(unit, node);
    }
}

static void add_times(uint64_t *sums, const uint64_t *times, unsigned int nr)
{
    while ( sums && times && nr-- )
        sums[nr] += times[nr];
}

void sched_locality_get(const struct vcpu *v, struct vcpu_locality *counters,
                        uint64_t *node_time, uint64_t *cache_time)
{
    spinlock_t *lock;

    ASSERT(cpupool_lock_is_held());

    rcu_read_lock(&sched_res_rculock);
    lock = unit_schedule_lock_irq(v->sched_unit);

    add_times(node_time, v->locality.node_time, last_node(node_online_map) + 1);
    add_times(cache_time, v->locality.cache_time, nr_caches);

    *counters = v->locality;
    counters->node_time = node_time;
    counters->cache_time = v->locality.cache_time ? cache_time : NULL;
    catch_up(v, counters);

    unit_schedule_unlock_irq(lock, v->sched_unit);
    rcu_read_unlock(&sched_res_rculock);
}

/*
 * The nodes of the vCPU's home or, if it has none, of all the CPUs that it may
 * use.  *@is_soft says whether the home is the vCPU's own soft affinity.  The
 * affinities are read without the runqueue lock, so a change that is under way
 * may be seen in part.
 */
unsigned long sched_preferred_nodes(const struct vcpu *v, bool *is_soft)
{
    const struct sched_unit *unit = v->sched_unit;
    unsigned long preferred = 0, other = 0;
    unsigned int cpu;

    ASSERT(cpupool_lock_is_held());

    *is_soft = false;
    if ( !v->domain->cpupool )
        return 0;

    for_each_cpu ( cpu, v->domain->cpupool->cpu_valid )
    {
        if ( !cpumask_test_cpu(cpu, unit->cpu_hard_affinity) )
            continue;

        __set_bit(cpu_to_node(cpu),
                  cpumask_test_cpu(cpu, unit->cpu_user_affinity) ? &preferred
                                                                 : &other);
    }

    *is_soft = preferred && other;

    return *is_soft ? preferred : unit_home_nodes(unit) ?: preferred | other;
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
