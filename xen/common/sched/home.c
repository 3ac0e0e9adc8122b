/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A unit's home: the CPUs that it prefers.
 *
 *   allowed = hard affinity & cpupool
 *   home    = the soft affinity that was asked for & allowed,
 *                 if that is neither empty nor all of allowed;
 *             else the CPUs of the explicit node affinity & allowed,
 *                 on the same condition;
 *             else there is no preference.
 *
 * The outcome is kept in unit->cpu_soft_affinity, which is what schedulers
 * follow; what was asked for is in unit->cpu_user_affinity.  A node affinity
 * is explicit if the toolstack has set it.  Otherwise Xen derives it from the
 * units' affinities, and it has no part in the home.
 *
 * unit->home_nodes is the same preference by node.  It is empty unless the
 * home leaves out a whole node of allowed, so it is always empty on a host with
 * one node.
 *
 * Locking, outermost first:
 * - cpupool_lock keeps a domain's units, and its cpupool's CPUs, in place.
 * - d->node_affinity_lock serialises writes to d->explicit_nodes.  It cannot
 *   be taken under a runqueue lock, so that mask is one word and is read
 *   without it.  Each write is followed by an update of all the units.
 * - A unit's runqueue lock guards its masks.  It is never taken with
 *   d->node_affinity_lock held.
 */

#include <xen/param.h>
#include <xen/sched.h>

#include "home.h"
#include "private.h"

bool __read_mostly opt_sched_numa = true;
boolean_param("sched-numa", opt_sched_numa);

static bool homes_are_possible(void)
{
    return opt_sched_numa && num_online_nodes() > 1;
}

static void nodes_to_cpus(cpumask_t *cpus, const nodemask_t *nodes,
                          const cpumask_t *within)
{
    unsigned int cpu;

    cpumask_clear(cpus);
    for_each_cpu ( cpu, within )
        if ( nodemask_test(cpu_to_node(cpu), nodes) )
            __cpumask_set_cpu(cpu, cpus);
}

/*
 * Does @cpus hold some of the unit's allowed CPUs, but not all?  If so, it is
 * the unit's home, and home_nodes is set to match.  Sets allowed_nodes too.
 */
static bool try_home(struct sched_unit *unit, const cpumask_t *cpus)
{
    nodemask_t inside = NODE_MASK_NONE, outside = NODE_MASK_NONE;
    unsigned int cpu;

    for_each_cpu ( cpu, cpupool_domain_master_cpumask(unit->domain) )
    {
        if ( !cpumask_test_cpu(cpu, unit->cpu_hard_affinity) )
            continue;

        __set_bit(cpu_to_node(cpu),
                  cpumask_test_cpu(cpu, cpus) ? nodemask_bits(&inside)
                                              : nodemask_bits(&outside));
    }

    nodes_or(unit->allowed_nodes, inside, outside);

    if ( nodes_empty(inside) || nodes_empty(outside) )
        return false;

    if ( !nodes_subset(outside, inside) )
        unit->home_nodes = inside;

    return true;
}

static bool try_node_affinity(struct sched_unit *unit)
{
    const struct domain *d = unit->domain;
    cpumask_t *home = unit->cpu_soft_affinity;
    nodemask_t nodes;
    unsigned int cpu;

    BUILD_BUG_ON(sizeof(nodes) != sizeof(unsigned long));
    nodemask_bits(&nodes)[0] = ACCESS_ONCE(nodemask_bits(&d->explicit_nodes)[0]);
    if ( nodes_empty(nodes) )
        return false;

    nodes_to_cpus(home, &nodes, d->cpupool->cpu_valid);

    /*
     * The schedulers know a resource by its master CPU, which may be on another
     * node than the resource's other CPUs.  Add the masters to the home.
     */
    if ( cpupool_get_granularity(d->cpupool) > 1 )
    {
        rcu_read_lock(&sched_res_rculock);
        for_each_cpu ( cpu, home )
            __cpumask_set_cpu(sched_get_resource_cpu(cpu), home);
        rcu_read_unlock(&sched_res_rculock);
    }

    return try_home(unit, home);
}

/* Called by sched_set_affinity(), whose locking rules apply. */
void sched_home_update(struct sched_unit *unit)
{
    nodes_clear(unit->home_nodes);

    if ( !homes_are_possible() || is_idle_domain(unit->domain) ||
         try_home(unit, unit->cpu_user_affinity) || !try_node_affinity(unit) )
        cpumask_copy(unit->cpu_soft_affinity, unit->cpu_user_affinity);
}

static void publish_node_affinity(struct domain *d)
{
    spin_lock(&d->node_affinity_lock);
    ACCESS_ONCE(nodemask_bits(&d->explicit_nodes)[0]) =
        d->auto_node_affinity ? 0 : nodemask_bits(&d->node_affinity)[0];
    spin_unlock(&d->node_affinity_lock);
}

/*
 * The node affinity or the cpupool may have changed.  This can run under
 * stop_machine, so it neither allocates nor migrates.
 */
void sched_home_refresh(struct domain *d)
{
    struct sched_unit *unit;

    if ( !homes_are_possible() )
        return;

    publish_node_affinity(d);

    for_each_sched_unit ( d, unit )
        sched_unit_rehome(unit, false);
}

/*
 * The domain's cpupool has gained a CPU, which may be the only CPU of a unit's
 * home.  The schedulers reconsider only units that run, so migrate the units
 * that are away now.
 */
void sched_home_gather(struct domain *d)
{
    struct sched_unit *unit;

    for_each_sched_unit ( d, unit )
        if ( unit_has_home(unit) )
            sched_unit_rehome(unit, true);
}

int sched_set_node_affinity(struct domain *d, const nodemask_t *nodes)
{
    struct sched_unit *unit;
    int rc = domain_set_node_affinity(d, nodes);

    if ( rc || !homes_are_possible() )
        return rc;

    /*
     * domain_set_node_affinity() does not reach sched_home_refresh() if it
     * cannot allocate its masks, so publish here too.
     */
    publish_node_affinity(d);

    for_each_sched_unit ( d, unit )
        sched_unit_rehome(unit, true);

    return 0;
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
