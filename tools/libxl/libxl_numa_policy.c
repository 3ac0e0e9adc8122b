/* SPDX-License-Identifier: LGPL-2.1-only */
/*
 * A set of nodes fits if it has the memory, and a core for each vcpu.  A domain
 * with more vcpus than there are cores asks for all of the cores.  Of the sets
 * that fit, the best is the first by numa_worse().
 */

#include <string.h>

#include "libxl_numa_policy.h"

/* Up to here every set is tried: 4096 of them take under a millisecond. */
#define EXHAUSTIVE_NODES 12

#define BIT(node) (UINT64_C(1) << (node))

void numa_add_load(numa_host *host, const numa_domain *domains, size_t nr)
{
    unsigned int node;

    for (; nr--; domains++) {
        uint64_t cores = 0;

        numa_for_each_node(node, domains->nodes)
            cores += host->node[node].pool_cores;

        numa_for_each_node(node, cores ? domains->nodes : 0)
            host->node[node].load += UINT64_C(1000) * domains->vcpus *
                                     host->node[node].pool_cores / cores;
    }
}

/* Firmware's distances need not be symmetric. */
static uint32_t distance(const numa_host *host, unsigned int a, unsigned int b)
{
    uint32_t there = host->distance[a][b], back = host->distance[b][a];

    return there > back ? there : back;
}

/* reach is the largest distance between node and the set, or itself. */
static numa_set with_node(const numa_host *host, numa_set set,
                          unsigned int node, uint32_t reach)
{
    set.nodes |= BIT(node);
    set.free_kb += host->node[node].free_kb;
    set.load += host->node[node].load;
    set.cores += host->node[node].cores;
    set.pool_cores += host->node[node].pool_cores;
    if (reach > set.diameter)
        set.diameter = reach;

    return set;
}

static uint32_t reach_of(const numa_host *host, uint64_t nodes,
                         unsigned int node)
{
    uint32_t reach = host->distance[node][node];

    for (; nodes; nodes &= nodes - 1) {
        uint32_t d = distance(host, node, __builtin_ctzll(nodes));

        if (d > reach)
            reach = d;
    }

    return reach;
}

numa_set numa_set_of(const numa_host *host, uint64_t nodes)
{
    numa_set set = { 0 };
    unsigned int node;

    numa_for_each_node(node, nodes)
        set = with_node(host, set, node, reach_of(host, set.nodes, node));

    return set;
}

static uint32_t cores_needed(const numa_host *host, const numa_request *request)
{
    uint32_t cores = 0;
    unsigned int node;

    numa_for_each_node(node, host->eligible)
        cores += host->node[node].cores;

    if (cores > request->vcpus)
        cores = request->vcpus;

    return cores ?: 1;
}

static numa_flaw misfit(uint64_t memkb, uint32_t cores, const numa_set *set)
{
    return set->free_kb < memkb ? NUMA_SHORT_OF_MEMORY :
           set->cores < cores ? NUMA_SHORT_OF_CORES : NUMA_NO_WORSE;
}

numa_flaw numa_misfit(const numa_host *host, const numa_request *request,
                      const numa_set *set)
{
    return misfit(request->memkb, cores_needed(host, request), set);
}

numa_flaw numa_worse(const numa_request *request, const numa_set *a,
                     const numa_set *b)
{
    uint64_t own_load = UINT64_C(1000) * request->vcpus;

#define LESS_IS_BETTER(of_a, of_b, flaw)              \
    if ((of_a) != (of_b))                             \
        return (of_a) > (of_b) ? (flaw) : NUMA_NO_WORSE

    LESS_IS_BETTER(a->diameter == NUMA_UNREACHABLE,
                   b->diameter == NUMA_UNREACHABLE, NUMA_OUT_OF_REACH);
    LESS_IS_BETTER(__builtin_popcountll(a->nodes),
                   __builtin_popcountll(b->nodes), NUMA_MORE_NODES);
    LESS_IS_BETTER(a->diameter, b->diameter, NUMA_FURTHER_APART);
    /* Load a core, once the domain is there. */
    LESS_IS_BETTER((a->load + own_load) * b->pool_cores,
                   (b->load + own_load) * a->pool_cores, NUMA_MORE_LOAD);
    LESS_IS_BETTER(b->free_kb, a->free_kb, NUMA_LESS_FREE_MEMORY);
    LESS_IS_BETTER(a->nodes, b->nodes, NUMA_HIGHER_NUMBERS);

#undef LESS_IS_BETTER

    return NUMA_NO_WORSE;
}

struct search {
    const numa_host *host;
    const numa_request *request;
    uint32_t cores;
    numa_choice *choice;
};

static bool fits(const struct search *s, const numa_set *set)
{
    return !misfit(s->request->memkb, s->cores, set);
}

static void keep_better(const struct search *s, numa_set *kept,
                        const numa_set *set)
{
    if (!kept->nodes || numa_worse(s->request, kept, set))
        *kept = *set;
}

static void offer(const struct search *s, const numa_set *set)
{
    unsigned int node;

    keep_better(s, &s->choice->best, set);
    numa_for_each_node(node, set->nodes)
        keep_better(s, &s->choice->best_with[node], set);
}

/* Adding to a set that fits only makes it worse. */
static void try_all(const struct search *s, numa_set set, uint64_t others)
{
    if (fits(s, &set)) {
        offer(s, &set);
        return;
    }

    while (others) {
        unsigned int node = __builtin_ctzll(others);

        others &= others - 1;
        try_all(s, with_node(s->host, set, node,
                             reach_of(s->host, set.nodes, node)), others);
    }
}

/* How much is still missing, where 1.0 is all of the memory or the cores. */
static double shortfall(const struct search *s, const numa_set *set)
{
    double missing = 0;

    if (set->free_kb < s->request->memkb)
        missing += 1 - (double)set->free_kb / s->request->memkb;
    if (set->cores < s->cores)
        missing += 1 - (double)set->cores / s->cores;

    return missing;
}

/* Grows a set by the nearest node that helps, or by the one that helps most. */
static void grow(const struct search *s, unsigned int seed, bool nearest_first)
{
    numa_set set = numa_set_of(s->host, BIT(seed));
    uint32_t reach[NUMA_MAX_NODES] = { 0 };
    unsigned int node, added = seed;

    while (!fits(s, &set)) {
        double now = shortfall(s, &set), least = now;
        unsigned int last = added;
        numa_set next = { 0 };

        numa_for_each_node(node, s->host->eligible & ~set.nodes) {
            numa_set trial;
            double missing;
            bool better;

            if (distance(s->host, last, node) > reach[node])
                reach[node] = distance(s->host, last, node);

            trial = with_node(s->host, set, node, reach[node]);
            missing = shortfall(s, &trial);

            if (missing >= now)
                continue;
            if (!next.nodes)
                better = true;
            else if (nearest_first && trial.diameter != next.diameter)
                better = trial.diameter < next.diameter;
            else if (missing != least)
                better = missing < least;
            else
                better = numa_worse(s->request, &next, &trial);

            if (better) {
                next = trial;
                least = missing;
                added = node;
            }
        }

        if (!next.nodes)
            return;
        set = next;
    }

    offer(s, &set);
}

void numa_choose(const numa_host *host, const numa_request *request,
                 numa_choice *choice)
{
    const struct search s = {
        host, request, cores_needed(host, request), choice
    };
    unsigned int seed;

    memset(choice, 0, sizeof(*choice));

    if (__builtin_popcountll(host->eligible) <= EXHAUSTIVE_NODES) {
        try_all(&s, (numa_set){ 0 }, host->eligible);
        return;
    }

    numa_for_each_node(seed, host->eligible) {
        grow(&s, seed, true);
        grow(&s, seed, false);
    }
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
