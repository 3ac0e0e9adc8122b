/* SPDX-License-Identifier: LGPL-2.1-only */
/* The nodes on which a guest's load counts, before and after a planned move. */

#include <string.h>

#include "balance_plan.h"

/*
 * Adds amount to sums[], split over the home's nodes in proportion to their
 * CPUs.  Returns false, and adds nothing, if the home has none or all of the
 * cpupool's CPUs.
 */
static bool spread(const balance_node *nodes, uint64_t home, uint32_t amount,
                   int64_t *sums)
{
    uint64_t cpus = 0, all_cpus = 0;
    int node;

    for_each_node(node) {
        all_cpus += nodes[node].cpus;
        cpus += home & NUMA_NODE(node) ? nodes[node].cpus : 0;
    }

    if (!cpus || cpus == all_cpus)
        return false;

    for (; home; home &= home - 1) {
        node = numa_first(home);
        sums[node] += (uint64_t)amount * nodes[node].cpus / cpus;
    }

    return true;
}

void balance_add_load(const balance_node *nodes, const balance_guest *g,
                      unsigned int sample, int64_t *sums)
{
    int node;

    if (spread(nodes, g->nodes, g->load[sample], sums))
        return;

    /* A guest without a home counts where it has lately run. */
    for_each_node(node)
        sums[node] += (uint64_t)g->load[sample] * g->ran_on[node] / 1000;
}

void balance_loads(const balance_node nodes[NUMA_MAX_NODES],
                   const balance_guest *guests, size_t nr, unsigned int sample,
                   int64_t load_r[NUMA_MAX_NODES])
{
    memset(load_r, 0, NUMA_MAX_NODES * sizeof(*load_r));

    while (nr--)
        balance_add_load(nodes, &guests[nr], sample, load_r);
}

void balance_observe(balance_node nodes[NUMA_MAX_NODES],
                     const balance_guest *guests, size_t nr, uint32_t seconds)
{
    int64_t load[NUMA_MAX_NODES], away[NUMA_MAX_NODES] = { 0 };
    int node;

    balance_loads(nodes, guests, nr, 0, load);
    while (nr--)
        spread(nodes, guests[nr].nodes, guests[nr].away, away);

    for_each_node(node) {
        bool crowded = load[node] > (int64_t)nodes[node].cores * CPU &&
                       away[node] >= LEAST_GAIN;
        uint32_t lasted = crowded ? nodes[node].crowded_s + seconds : 0;

        /*
         * A short burst can make two samples crowded, by spanning the end of
         * one and the start of the next.  So the lower bound leaves out the
         * first and the last sample.
         */
        nodes[node].crowded_s = lasted;
        nodes[node].min_crowded_s = lasted > 2 * seconds ? lasted - 2 * seconds
                                                         : 0;
    }
}

void balance_shift(struct plan *p, size_t guest, int to)
{
    const balance_guest *g = &p->guests[guest];
    int s, node;

    for (s = 0; s < BALANCE_SAMPLES; s++) {
        int64_t shares[NUMA_MAX_NODES] = { 0 };

        balance_add_load(p->node, g, s, shares);
        for_each_node(node)
            p->over[s][node] -= shares[node];
        p->over[s][to] += g->load[s];
    }

    /* free_kb may underflow here.  A guest that leaves node to corrects it. */
    for_each_node(node)
        p->node[node].free_kb += g->kb_on[node];
    p->node[to].free_kb -= g->memkb;
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
