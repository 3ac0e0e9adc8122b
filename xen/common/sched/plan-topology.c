/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Describing a cpupool's nodes, caches and cores to the planner's policy.
 * This runs only after a change to the cpupool or to an affinity.
 *
 * With core or socket scheduling, each scheduling resource counts as a core
 * with one thread, on the node of its master CPU.
 *
 * Locking: the cpupool lock keeps the CPUs in place.
 */

#include <xen/param.h>
#include <xen/sched.h>

#include "plan-state.h"

/*
 * A core's second thread adds about a quarter to its work.  The policy takes a
 * unit at distance 110 from its memory to run at a quarter of its speed.  So at
 * any smaller distance, an idle core adds more than a sibling thread at home.
 */
static unsigned int __read_mostly opt_core_distance = 110;
integer_param("sched-numa-core-distance", opt_core_distance);

bool __read_mostly opt_sched_numa_caches = true;
boolean_param("sched-numa-caches", opt_sched_numa_caches);

uint16_t __read_mostly sched_sibling[NR_CPUS];

static void find_siblings(const cpumask_t *valid)
{
    unsigned int cpu, other, sibling;

    for_each_cpu ( cpu, valid )
    {
        sibling = cpu;
        if ( !sched_smt_power_savings )
            for_each_cpu ( other, per_cpu(cpu_sibling_mask, cpu) )
                if ( other != cpu && cpumask_test_cpu(other, valid) )
                    sibling = other;

        ACCESS_ONCE(sched_sibling[cpu]) = sibling;
    }
}

/* Count the cores and threads in @cpus, which this empties. */
static void count_cpus(uint32_t size[PLAN_LEVELS], cpumask_t *cpus)
{
    size[PLAN_THREADS] = cpumask_weight(cpus);
    size[PLAN_CORES] = count_cores(cpus);
}

/* Empty unless caches are planned. */
uint64_t plan_caches_of(const cpumask_t *cpus)
{
    uint64_t caches = 0;
    unsigned int cache;

    BUILD_BUG_ON(MAX_CACHES > PLAN_CACHES);

    for ( cache = 0; sched_plans_caches() && cache < nr_caches; cache++ )
        if ( cpumask_intersects(cpus, &cache_cpus[cache]) )
            caches |= 1UL << cache;

    return caches;
}

static void describe_caches(struct planner_state *state, struct plan_node *n,
                            cpumask_t *cpus)
{
    unsigned int cache;
    uint64_t rest;

    n->caches = plan_caches_of(cpus);
    if ( plan_is_one_cache(n->caches) )
        n->caches = 0;

    plan_for_each_cache ( cache, rest, n->caches )
    {
        uint32_t *size = state->pool.cache[cache].size;

        cpumask_and(cpus, &state->cpus, &cache_cpus[cache]);
        count_cpus(size, cpus);
        if ( sched_smt_power_savings )
            size[PLAN_CORES] = size[PLAN_THREADS];
    }
}

static void describe_node(struct planner_state *state, unsigned int node,
                          const cpumask_t *valid, uint64_t nodes)
{
    struct plan_node *n = &state->pool.node[node];
    unsigned int to;
    unsigned long near = 0;
    cpumask_t cpus;
    uint64_t rest;

    cpumask_and(&cpus, &state->cpus, &node_to_cpumask(node));
    count_cpus(n->size, &cpus);
    cpumask_and(&cpus, &state->cpus, &node_to_cpumask(node));
    describe_caches(state, n, &cpus);
    cpumask_and(&cpus, valid, &node_to_cpumask(node));
    n->reserved = cpumask_weight(&cpus) - n->size[PLAN_THREADS];

    plan_for_each_node ( to, rest, nodes )
    {
        n->distance[to] = __node_distance(to, node);
        if ( to == node || n->distance[to] < state->pool.core_distance )
            near |= 1UL << to;
    }

    ACCESS_ONCE(state->nodes[node].near) = near;
    ACCESS_ONCE(state->nodes[node].has_favoured) = false;
    memset(state->nodes[node].least_idle, 0, sizeof(n->least_idle));
}

/*
 * The schedulers read the list meanwhile.  Each entry is always some node, so
 * at worst one search misses a node.
 */
static void sort_by_distance(uint8_t *list, const struct plan_node *n,
                             unsigned int from, uint64_t nodes)
{
    while ( nodes )
    {
        unsigned int node, best = from, least = ~0U;
        uint64_t rest;

        /* Of equally near nodes take the next in turn, to spread searches. */
        plan_for_each_node ( node, rest, nodes )
        {
            unsigned int rank = (node != from) * n->distance[node] *
                                MAX_NUMNODES + (node - from) % MAX_NUMNODES;

            if ( rank < least )
            {
                least = rank;
                best = node;
            }
        }

        ACCESS_ONCE(*list++) = best;
        nodes &= ~(1UL << best);
    }
}

uint64_t plan_nodes_of(const cpumask_t *cpus)
{
    unsigned int node;
    uint64_t nodes = 0;

    for_each_online_node ( node )
        if ( cpumask_intersects(cpus, &node_to_cpumask(node)) )
            nodes |= 1UL << node;

    return nodes;
}

/* The policy is to use state->cpus, which are some or all of the cpupool's. */
void plan_describe_cpus(struct scheduler *ops)
{
    struct planner_state *state = ops->planner.state;
    struct plan_pool *pool = &state->pool;
    /* The schedulers search all of the cpupool, also what the policy omits. */
    uint64_t rest, nodes = plan_nodes_of(ops->cpupool->res_valid);
    unsigned int node, cpu;
    cpumask_t gone;

    BUILD_BUG_ON(MAX_NUMNODES > PLAN_NODES);
    ASSERT(cpupool_lock_is_held());

    pool->nodes = plan_nodes_of(&state->cpus);
    pool->core_distance = sched_smt_power_savings ? 0 : opt_core_distance;
    find_siblings(ops->cpupool->res_valid);

    plan_for_each_node ( node, rest, nodes )
    {
        describe_node(state, node, ops->cpupool->res_valid, nodes);
        sort_by_distance(state->nodes[node].by_distance, &pool->node[node],
                         node, nodes);
    }

    /* A CPU that has left the cpupool no longer clears its own bit. */
    for_each_online_node ( node )
    {
        cpumask_andnot(&gone, &state->nodes[node].idle,
                       ops->cpupool->res_valid);
        for_each_cpu ( cpu, &gone )
            sched_set_idle(&state->nodes[node], cpu, false);
    }

    plan_set_topology(pool);
    ACCESS_ONCE(ops->planner.nr_nodes) = hweight64(nodes);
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
