/* SPDX-License-Identifier: LGPL-2.1-only */
/* The plan that the two halves of the balancer's policy build together. */
#ifndef LIBXL_BALANCE_PLAN_H
#define LIBXL_BALANCE_PLAN_H

#include "balance.h"

#define CPU 1000

#define LEAST_GAIN BALANCE_LEAST_GAIN

/* Left free on a node, for page tables and the like. */
#define SPARE_KB       (8 << 10)
#define LEAST_STRAY_KB (2 << 10)
#define MOST_TURNS     64

#define for_each_node(node) numa_for_each_node(node, NUMA_ALL_NODES)

/* The host as it will be after the moves that are planned so far. */
struct plan {
    balance_node node[NUMA_MAX_NODES];
    int64_t over[BALANCE_SAMPLES][NUMA_MAX_NODES];   /* Load minus cores. */
    const balance_guest *guests;
    size_t nr_guests, nr_moves;
    balance_terms terms;
    balance_move *moves;

    /* The best candidate for the next move. */
    balance_move best;
    double best_worth;
};

static inline int64_t least_of(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

/* May the guest be in a move? */
static inline bool is_free(const struct plan *p, size_t guest)
{
    size_t i;

    for (i = 0; i < p->nr_moves; i++) {
        if (p->moves[i].guest == guest ||
            (p->moves[i].kind == BALANCE_SWAP && p->moves[i].other == guest))
            return false;
    }

    return p->guests[guest].movable;
}

/* The guest's node, if it has just one and may be moved off it.  Else -1. */
static inline int only_node(const struct plan *p, size_t guest)
{
    uint64_t nodes = p->guests[guest].nodes;

    if (!nodes || (nodes & (nodes - 1)) || p->guests[guest].keeps_nodes ||
        !is_free(p, guest))
        return -1;

    return numa_first(nodes);
}

static inline bool has_cpus(const struct plan *p, const balance_guest *g,
                            int from, int to)
{
    return !(g->barred & NUMA_NODE(to)) &&
           (p->node[to].cpus >= g->vcpus ||
            p->node[to].cpus >= p->node[from].cpus);
}

/*
 * Guests that need each other's memory move by turns, and a turn can move only
 * as much as the nodes have free.  Require enough free memory to keep the turns
 * few, and to let a later pass finish moves that were interrupted.
 */
static inline bool can_take_turns(uint64_t free_kb, uint64_t memkb)
{
    return free_kb >= 2 * (SPARE_KB + LEAST_STRAY_KB) &&
           free_kb * MOST_TURNS >= memkb;
}

/* balance_load.c */

/* Adds a guest's load in one sample to the nodes that it counts on. */
void balance_add_load(const balance_node *nodes, const balance_guest *g,
                      unsigned int sample, int64_t *sums);
/* Updates the plan's nodes for all of a guest going to node to. */
void balance_shift(struct plan *p, size_t guest, int to);

/* balance_memory.c */

/* Plans moves that bring guests' memory together, beside their vcpus. */
void balance_bring_together(struct plan *p);

#endif /* LIBXL_BALANCE_PLAN_H */
