/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Describing a cpupool's nodes, cores and runqueues to the planner's policy.
 * This runs only after a change to the cpupool or to an affinity.
 *
 * With core or socket scheduling, each scheduling resource counts as a core
 * with one thread, on the node of its master CPU.
 *
 * Locking: the cpupool lock keeps the CPUs and their runqueues in place.
 */

#include <xen/param.h>
#include <xen/sched.h>

#include "plan-topology.h"

/*
 * A core's second thread adds about a quarter to its work.  The policy takes a
 * unit at distance 110 from its memory to run at a quarter of its speed.  So at
 * any smaller distance, an idle core adds more than a sibling thread at home.
 */
static unsigned int __read_mostly opt_core_distance = 110;
integer_param("sched-numa-core-distance", opt_core_distance);

/*
 * Enter @cpu in the runqueue of node @n that has the same lock, or a new one.
 */
static void add_to_queue(struct planner_state *state, struct plan_node *n,
                         unsigned int cpu)
{
    const spinlock_t *lock = get_sched_res(cpu)->schedule_lock;
    unsigned int i, end = n->first_queue + n->nr_queues;

    for ( i = n->first_queue; i < end; i++ )
        if ( get_sched_res(state->queues[i].cpu)->schedule_lock == lock )
            break;

    if ( i == end )
    {
        state->queues[i] = (struct plan_queue){ .cpu = PLAN_NO_CPU };
        n->nr_queues++;
    }

    state->next_cpu[cpu] = state->queues[i].cpu;
    state->queues[i].cpu = cpu;
    state->queues[i].threads++;
    state->queue_of[cpu] = i;
}

static void describe_node(struct planner_state *state, unsigned int node,
                          const cpumask_t *cpus, unsigned int first_queue)
{
    struct plan_node *n = &state->pool.node[node];
    cpumask_t counted;
    unsigned int cpu, to;

    n->cores = n->threads = n->nr_queues = 0;
    n->first_queue = first_queue;
    cpumask_clear(&counted);

    for_each_cpu ( cpu, cpus )
    {
        if ( cpu_to_node(cpu) != node )
            continue;

        n->threads++;
        n->cores += !cpumask_test_cpu(cpu, &counted);
        cpumask_or(&counted, &counted, per_cpu(cpu_sibling_mask, cpu));
        add_to_queue(state, n, cpu);
    }

    for_each_online_node ( to )
        n->distance[to] = __node_distance(to, node);

    state->nodes[node].smt = n->cores < n->threads;
}

/*
 * The schedulers read the list meanwhile.  Each entry is always some node, so
 * at worst one search misses a node.
 */
static void sort_by_distance(uint8_t *list, unsigned int from,
                             unsigned long nodes)
{
    while ( nodes )
    {
        unsigned int i, best = MAX_NUMNODES;

        /*
         * Of equally near nodes take the next in turn, to spread the searches.
         */
        for ( i = 0; i < MAX_NUMNODES; i++ )
        {
            unsigned int node = (from + i) % MAX_NUMNODES;

            if ( ((nodes >> node) & 1) &&
                 (best == MAX_NUMNODES ||
                  __node_distance(node, from) < __node_distance(best, from)) )
                best = node;
        }

        ACCESS_ONCE(*list++) = best;
        nodes &= ~(1UL << best);
    }
}

/* The policy is to use @cpus, which are some or all of the cpupool's. */
void plan_describe_cpus(struct scheduler *ops, const cpumask_t *cpus)
{
    struct planner_state *state = ops->planner.state;
    struct plan_pool *pool = &state->pool;
    unsigned int cpu, node, nr_queues = 0;
    uint64_t nodes = 0, rest;

    BUILD_BUG_ON(MAX_NUMNODES > PLAN_NODES || NR_CPUS >= PLAN_NO_QUEUE);
    ASSERT(cpupool_lock_is_held());

    memset(state->queue_of, 0xff, sizeof(state->queue_of));
    pool->queue = state->queues;
    pool->next_cpu = state->next_cpu;
    pool->nodes = 0;
    pool->several_queues = false;
    pool->steals = ops->steals;
    pool->core_distance = sched_smt_power_savings ? 0 : opt_core_distance;

    for_each_cpu ( cpu, cpus )
        pool->nodes |= 1UL << cpu_to_node(cpu);

    plan_for_each_node ( node, rest, pool->nodes )
    {
        describe_node(state, node, cpus, nr_queues);
        nr_queues += pool->node[node].nr_queues;
        if ( pool->node[node].nr_queues > 1 )
            pool->several_queues = true;
    }

    plan_set_topology(pool);

    /* The schedulers search all of the cpupool, also what the policy omits. */
    for_each_cpu ( cpu, ops->cpupool->res_valid )
        nodes |= 1UL << cpu_to_node(cpu);

    plan_for_each_node ( node, rest, nodes )
        sort_by_distance(state->nodes[node].by_distance, node, nodes);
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
