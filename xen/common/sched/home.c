/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A unit's home: the CPUs that it prefers.
 *
 *   allowed = hard affinity & cpupool
 *   home    = the soft affinity that was asked for & allowed,
 *                 if that is neither empty nor all of allowed;
 *             else the CPUs of its virtual node's pnode & allowed,
 *                 on the same condition;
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

#include <xen/caches.h>
#include <xen/param.h>
#include <xen/sched.h>
#include <xen/vnodes.h>

#include "home.h"
#include "private.h"

bool __read_mostly opt_sched_numa = true;
boolean_param("sched-numa", opt_sched_numa);

bool sched_homes_are_possible(void)
{
    return opt_sched_numa && num_online_nodes() > 1;
}

static void nodes_to_cpus(cpumask_t *cpus, const nodemask_t *nodes,
                          const cpumask_t *within)
{
    unsigned int node;

    cpumask_clear(cpus);
    for_each_node_mask ( node, *nodes )
        cpumask_or(cpus, cpus, &node_to_cpumask(node));
    cpumask_and(cpus, cpus, within);
}

/*
 * Does @cpus hold some of the unit's allowed CPUs, but not all?  If so, it is
 * the unit's home, and home_nodes is set to match.  Sets allowed_nodes too.
 */
static bool try_home(struct sched_unit *unit, const cpumask_t *cpus)
{
    nodemask_t inside = NODE_MASK_NONE, outside = NODE_MASK_NONE;
    unsigned int node;
    cpumask_t allowed;

    for_each_online_node ( node )
    {
        cpumask_and(&allowed, cpupool_domain_master_cpumask(unit->domain),
                    unit->cpu_hard_affinity);
        cpumask_and(&allowed, &allowed, &node_to_cpumask(node));

        if ( cpumask_intersects(&allowed, cpus) )
            __set_bit(node, nodemask_bits(&inside));
        if ( !cpumask_subset(&allowed, cpus) )
            __set_bit(node, nodemask_bits(&outside));
    }

    nodes_or(unit->allowed_nodes, inside, outside);

    if ( nodes_empty(inside) || nodes_empty(outside) )
        return false;

    if ( !nodes_subset(outside, inside) )
        unit->home_nodes = inside;

    return true;
}

static bool try_nodes(struct sched_unit *unit, unsigned long mask)
{
    const struct domain *d = unit->domain;
    cpumask_t *home = unit->cpu_soft_affinity;
    nodemask_t nodes;
    unsigned int cpu;

    BUILD_BUG_ON(sizeof(nodes) != sizeof(unsigned long));
    nodemask_bits(&nodes)[0] = mask;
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

/* With core scheduling, the first vCPU stands for its unit. */
static bool try_node_affinity(struct sched_unit *unit)
{
    const struct domain *d = unit->domain;
    nodeid_t pnode = vcpu_pnode(unit->vcpu_list);

    return (pnode != NUMA_NO_NODE && try_nodes(unit, 1UL << pnode)) ||
           try_nodes(unit, ACCESS_ONCE(nodemask_bits(&d->explicit_nodes)[0]));
}

/* Called by sched_set_affinity(), whose locking rules apply. */
void sched_home_update(struct sched_unit *unit)
{
    nodes_clear(unit->home_nodes);
    unit->allowed_nodes = node_online_map;

    if ( !sched_homes_are_possible() || is_idle_domain(unit->domain) ||
         try_home(unit, unit->cpu_user_affinity) || !try_node_affinity(unit) )
        cpumask_copy(unit->cpu_soft_affinity, unit->cpu_user_affinity);
}

static unsigned long explicit_nodes(const struct domain *d)
{
    return d->auto_node_affinity ? 0 : nodemask_bits(&d->node_affinity)[0];
}

static void publish_node_affinity(struct domain *d)
{
    spin_lock(&d->node_affinity_lock);
    ACCESS_ONCE(nodemask_bits(&d->explicit_nodes)[0]) = explicit_nodes(d);
    spin_unlock(&d->node_affinity_lock);
}

/* The caller may have changed the node affinity. */
void sched_home_refresh(struct domain *d)
{
    struct sched_unit *unit;

    if ( explicit_nodes(d) == nodemask_bits(&d->explicit_nodes)[0] ||
         !sched_homes_are_possible() )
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

    if ( sched_homes_are_possible() )
        for_each_sched_unit ( d, unit )
            sched_unit_rehome(unit, true);
}

static bool treats_alike(const cpumask_t *affinity, unsigned int a,
                         unsigned int b)
{
    return cpumask_test_cpu(a, affinity) == cpumask_test_cpu(b, affinity);
}

/*
 * @cpu has left @c.  This can run under stop_machine, so it neither allocates
 * nor migrates.  A unit keeps its home if another CPU of that cache stands in.
 */
void sched_home_cpu_left(const struct cpupool *c, unsigned int cpu)
{
    struct sched_unit *unit;
    unsigned int other;
    struct domain *d;
    cpumask_t cpus;

    if ( !sched_homes_are_possible() && !(opt_sched_numa && nodes_have_caches) )
        return;

    cpumask_and(&cpus, c->res_valid,
                nodes_have_caches ? &cache_cpus[cpu_to_cache(cpu)]
                                  : &node_to_cpumask(cpu_to_node(cpu)));
    other = cpumask_cycle(cpu, &cpus);

    rcu_read_lock(&domlist_read_lock);

    for_each_domain_in_cpupool ( d, c )
        for_each_sched_unit ( d, unit )
            if ( other >= nr_cpu_ids ||
                 !treats_alike(unit->cpu_hard_affinity, cpu, other) ||
                 !treats_alike(unit->cpu_user_affinity, cpu, other) )
                sched_unit_rehome(unit, false);

    rcu_read_unlock(&domlist_read_lock);
}

void sched_pnodes_changed(struct domain *d)
{
    ASSERT(cpupool_lock_is_held());

    sched_home_gather(d);
}

int sched_set_node_affinity(struct domain *d, const nodemask_t *nodes)
{
    int rc = domain_set_node_affinity(d, nodes);

    if ( rc || !sched_homes_are_possible() )
        return rc;

    /*
     * domain_set_node_affinity() does not reach sched_home_refresh() if it
     * cannot allocate its masks, so publish here too.
     */
    publish_node_affinity(d);
    sched_home_gather(d);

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
