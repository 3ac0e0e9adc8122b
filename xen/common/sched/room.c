/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Finding a CPU for a unit, at home or near it.  Credit and credit2 share this.
 *
 * In order, a unit would like: an idle CPU at home; a CPU at home whose visitor
 * can as well go to an idle one; the nearest idle CPU; a place in a queue at
 * home.  The second is what uncrosses two units that each run alone in the
 * other's home.  Each eviction brings a unit home and takes none from there,
 * so a chain of them ends.
 *
 * Locking: callers hold the runqueue lock of the unit in question.  The masks
 * of idle and visited CPUs are hints, read without a lock.  A stale one costs
 * a needless move, or delays a useful one until the next look.
 */

#include <xen/sched.h>
#include <xen/softirq.h>

#include "room.h"

atomic_t __read_mostly sched_nr_homes;
cpumask_t sched_visited;
DEFINE_PER_CPU(unsigned long, sched_visitor_nodes);

/* Each of these two is the other's undoing, for the same home. */
void sched_room_notice(const struct sched_unit *unit)
{
    /* CPUs publish nothing while there is no home, so have them catch up. */
    if ( unit_has_home(unit) && atomic_inc_return(&sched_nr_homes) == 1 )
        cpumask_raise_softirq(&cpu_online_map, SCHEDULE_SOFTIRQ);
}

void sched_room_forget(const struct sched_unit *unit)
{
    /* Nor do they then answer calls, so have them look for themselves. */
    if ( unit_has_home(unit) && atomic_dec_and_test(&sched_nr_homes) )
        cpumask_raise_softirq(&cpu_online_map, SCHEDULE_SOFTIRQ);
}

static void assert_locked(const struct sched_unit *unit)
{
    ASSERT(spin_is_locked(unit->res->schedule_lock));
}

/* For a unit without a home, the distance from where it is. */
static unsigned int distance_from_home(const struct sched_unit *unit,
                                       unsigned int node)
{
    unsigned long home = unit_home_nodes(unit) ?:
                         1UL << cpu_to_node(sched_unit_master(unit));
    unsigned int least = NUMA_NO_DISTANCE;

    for ( ; home; home &= home - 1 )
        least = min_t(unsigned int, least,
                      __node_distance(node, find_first_set_bit(home)));

    return least;
}

void sched_home_cpus(const struct sched_unit *unit, cpumask_t *cpus)
{
    cpumask_and(cpus, unit->cpu_soft_affinity, unit->cpu_hard_affinity);
    cpumask_and(cpus, cpus, cpupool_domain_master_cpumask(unit->domain));
}

/* Keep the CPUs of one node.  Of equally near ones, the unit's present node. */
static void keep_nearest(const struct sched_unit *unit, cpumask_t *cpus)
{
    unsigned int here = cpu_to_node(sched_unit_master(unit));
    unsigned int nearest = here, least = UINT_MAX;
    unsigned long nodes;

    assert_locked(unit);

    for ( nodes = unit_allowed_nodes(unit); nodes; nodes &= nodes - 1 )
    {
        unsigned int node = find_first_set_bit(nodes), distance;

        if ( !cpumask_intersects(cpus, &node_to_cpumask(node)) )
            continue;

        distance = distance_from_home(unit, node);
        if ( distance < least || (distance == least && node == here) )
        {
            least = distance;
            nearest = node;
        }
    }

    if ( least != UINT_MAX )
        cpumask_and(cpus, cpus, &node_to_cpumask(nearest));
}

/*
 * Of the idle @cpus, keep those to wake for a unit that waits.  This CPU needs
 * no IPI, and after a timer it is where the unit ran last.
 */
void sched_keep_quickest(const struct sched_unit *unit, cpumask_t *cpus)
{
    unsigned int self = sched_get_resource_cpu(smp_processor_id());
    bool self_is_idle = cpumask_test_cpu(self, cpus);

    keep_nearest(unit, cpus);

    if ( self_is_idle && !cpumask_empty(cpus) &&
         distance_from_home(unit, cpu_to_node(self)) ==
         distance_from_home(unit, cpu_to_node(cpumask_first(cpus))) )
        cpumask_copy(cpus, cpumask_of(self));
}

/* Keep the CPUs whose visitors could go to one of @nodes. */
void sched_keep_visited(cpumask_t *cpus, unsigned long nodes)
{
    unsigned int cpu;

    cpumask_and(cpus, cpus, &sched_visited);

    for_each_cpu ( cpu, cpus )
        if ( !(ACCESS_ONCE(per_cpu(sched_visitor_nodes, cpu)) & nodes) )
            __cpumask_clear_cpu(cpu, cpus);
}

/*
 * Put the best CPUs for a unit with a home in @cpus.  If the unit runs @alone,
 * its own CPU counts as idle.  ROOM_NONE can leave @cpus empty while a CPU is
 * being taken from the cpupool.
 */
enum room sched_find_room(const struct sched_unit *unit,
                          const cpumask_t *idlers, bool alone, cpumask_t *cpus)
{
    cpumask_t usable;

    assert_locked(unit);

    cpumask_copy(&usable, idlers);
    if ( alone )
        __cpumask_set_cpu(sched_unit_master(unit), &usable);
    cpumask_and(&usable, &usable, unit->cpu_hard_affinity);
    cpumask_and(&usable, &usable, cpupool_domain_master_cpumask(unit->domain));

    sched_home_cpus(unit, cpus);

    if ( cpumask_empty(&usable) )
        return ROOM_NONE;

    if ( cpumask_intersects(cpus, &usable) )
    {
        cpumask_and(cpus, cpus, &usable);
        return ROOM_HOME;
    }

    keep_nearest(unit, &usable);

    sched_keep_visited(cpus, 1UL << cpu_to_node(cpumask_first(&usable)));
    if ( !cpumask_empty(cpus) )
        return ROOM_VISITED;

    cpumask_copy(cpus, &usable);

    return ROOM_NEAR;
}

/*
 * If @cpu is in @unit's home and runs a visitor that one of @idlers could run
 * instead, mark the visitor to migrate.  The caller must then tickle @cpu.
 */
bool sched_evict_visitor(const struct sched_unit *unit, unsigned int cpu,
                         const cpumask_t *idlers)
{
    struct sched_unit *visitor = curr_on_cpu(cpu);
    cpumask_t usable;

    ASSERT(spin_is_locked(get_sched_res(cpu)->schedule_lock));

    if ( !cpumask_test_cpu(cpu, unit->cpu_soft_affinity) ||
         !cpumask_test_cpu(cpu, unit->cpu_hard_affinity) ||
         !unit_is_home_on(unit, cpu_to_node(cpu)) ||
         !unit_as_good_nodes(visitor, cpu_to_node(cpu)) ||
         !unit_runnable(visitor) )
        return false;

    cpumask_and(&usable, idlers, visitor->cpu_hard_affinity);
    if ( !cpumask_intersects(&usable,
                             unit_is_home_on(visitor, cpu_to_node(cpu))
                             ? visitor->cpu_soft_affinity
                             : cpupool_domain_master_cpumask(unit->domain)) )
        return false;

    trace_home(TRC_HOME_EVICT, visitor, nr_cpu_ids);
    sched_set_pause_flags(visitor, _VPF_migrating);
    sched_publish_visitor(cpu, NULL);

    return true;
}

unsigned int sched_cost_to_take(const struct sched_unit *unit, unsigned int cpu)
{
    unsigned int node = cpu_to_node(cpu);

    assert_locked(unit);

    if ( !cpumask_test_cpu(cpu, unit->cpu_hard_affinity) )
        return TAKE_NOTHING;

    if ( !unit_is_away_on(unit, node) )
        return unit->soft_aff_effective &&
               cpumask_test_cpu(cpu, unit->cpu_soft_affinity)
               ? TAKE_HOME : TAKE_INDIFFERENT;

    return (unit_is_home_on(unit, cpu_to_node(sched_unit_master(unit)))
            ? TAKE_FROM_HOME : TAKE_AWAY) + distance_from_home(unit, node);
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
