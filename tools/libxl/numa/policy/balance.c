/* SPDX-License-Identifier: LGPL-2.1-only */
/*
 * A node's excess is the amount by which the load of the guests whose home is
 * there exceeds the node's cores.  Xen runs the excess on the idle cores of
 * other nodes.  Once every core is busy, the same holds for threads.  The gain
 * of a move or swap is the least by which it would have cut the host's total
 * excess in any one sample.  As a move must gain in every sample, no move is
 * undone while the load stays the same.
 *
 * Nobody knows how long a load will last.  So a move is made once the node has
 * been crowded for as long as the move's gain takes to repay its cost.  This
 * loses at most twice as much CPU time as a policy that knew the future.
 */

#include <string.h>

#include "balance_plan.h"
#include "pace.h"

#define LEAST_CROWDED_S 15

/*
 * Assumptions: a vcpu wastes this share of the time that it runs away from
 * home, and copying a GiB takes a second.  A move rests between its copies, so
 * it lasts from 2.5 to 12 times as long, by how busy dom0 is.  PACE is between
 * those.  The guest is stalled for part of that time.
 */
#define AWAY_WASTE_PERCENT 15
#define COPY_KB_A_SECOND   (1 << 20)
#define PACE               8

static int64_t excess(int64_t over)
{
    return over > 0 ? over : 0;
}

/* By how much moving load from one node to another cuts their excess. */
static int64_t cut(int64_t over_here, int64_t over_there, int64_t load)
{
    return excess(over_here) + excess(over_there) -
           excess(over_here - load) - excess(over_there + load);
}

/* The load that a node's sibling threads can take on top of its cores. */
static int64_t siblings(const balance_node *node)
{
    return ((int64_t)node->cpus - node->cores) * CPU;
}

/*
 * The gain if guest a moves from node from to node to, and guest b, unless
 * NULL, moves the opposite way.
 */
static int64_t gain_of(const struct plan *p, int from, int to,
                       const balance_guest *a, const balance_guest *b)
{
    int64_t least = INT64_MAX;
    int s;

    for (s = 0; s < BALANCE_SAMPLES && least >= LEAST_GAIN; s++) {
        int64_t net = (int64_t)a->load[s] - (b ? b->load[s] : 0);
        int64_t here = p->over[s][from], there = p->over[s][to];
        int64_t by_cores = cut(here, there, net);
        int64_t by_threads = cut(here - siblings(&p->node[from]),
                                 there - siblings(&p->node[to]), net);
        int64_t gain = by_cores > by_threads ? by_cores : by_threads;

        /* A gain by one measure must not be a loss by the other. */
        if (by_cores < 0 || by_threads < 0)
            return 0;

        least = gain < least ? gain : least;
    }

    return least;
}

/*
 * The cost of moving a guest, in CPU seconds.  Copying occupies one CPU, and
 * stalls the guest.  While the move lasts, on average half of its memory is
 * remote.  A rate limit makes it last longer.
 */
static double cost_of(const struct plan *p, const balance_guest *g)
{
    double load, copying_s, lasting_s;

    if (!g)
        return 0;

    load = (double)g->load[0] / CPU;
    copying_s = (g->memkb + 1.0) / COPY_KB_A_SECOND;
    lasting_s = p->terms.mib_per_s ? g->memkb / 1024.0 / p->terms.mib_per_s : 0;
    if (lasting_s < PACE * copying_s)
        lasting_s = PACE * copying_s;

    return copying_s + load * (PACE * copying_s * NUMA_STALL_PERCENT +
                               lasting_s / 2 * AWAY_WASTE_PERCENT) / 100;
}

static uint64_t at_home_kb(const balance_guest *g)
{
    return g ? g->memkb - g->stray_kb : 0;
}

static bool fits(const balance_node *node, const balance_guest *coming,
                 const balance_guest *going)
{
    return node->free_kb + at_home_kb(going) >= coming->memkb + SPARE_KB;
}

static bool can_swap(const balance_node *from, const balance_node *to,
                     const balance_guest *a, const balance_guest *b)
{
    return can_take_turns(from->free_kb + to->free_kb, a->memkb + b->memkb) &&
           fits(to, a, b) && fits(from, b, a);
}

static void consider(struct plan *p, balance_move move)
{
    const balance_guest *a = &p->guests[move.guest];
    const balance_guest *b =
        move.kind == BALANCE_SWAP ? &p->guests[move.other] : NULL;
    int64_t gain = gain_of(p, move.from, move.to, a, b);
    double cost, worth;

    if (gain < LEAST_GAIN || gain < p->terms.least_gain)
        return;

    cost = cost_of(p, a) + cost_of(p, b);
    worth = gain / cost;
    if (worth * p->node[move.from].min_crowded_s * AWAY_WASTE_PERCENT <
        100 * CPU)
        return;

    /* Of equally good moves, prefer the one to the least loaded node. */
    if (worth > p->best_worth ||
        (worth == p->best_worth &&
         p->over[0][move.to] < p->over[0][p->best.to])) {
        p->best = move;
        p->best.gain = gain;
        p->best_worth = worth;
    }
}

static void consider_moves(struct plan *p, size_t guest, int from)
{
    const balance_guest *g = &p->guests[guest];
    int to;

    for_each_node(to) {
        if (to != from && has_cpus(p, g, from, to) &&
            fits(&p->node[to], g, NULL))
            consider(p, (balance_move){ BALANCE_MOVE, guest, 0, from, to });
    }
}

/*
 * Trying every pair of guests is slow.  So use upper bounds on the gain to skip
 * the swaps that cannot beat the best candidate so far.
 */
static void consider_swaps(struct plan *p, size_t guest, int from)
{
    const balance_guest *a = &p->guests[guest];
    int64_t most = least_of(p->over[0][from], a->load[0]);
    double cost = cost_of(p, a);
    size_t other;

    if (most < p->best_worth * cost)
        return;

    for (other = 0; other < p->nr_guests; other++) {
        const balance_guest *b = &p->guests[other];
        int64_t gain = least_of(most, (int64_t)a->load[0] - b->load[0]);
        int to;

        if (gain < LEAST_GAIN || !b->nodes)
            continue;

        to = numa_first(b->nodes);
        gain = least_of(gain, siblings(&p->node[to]) - p->over[0][to]);
        if (gain >= LEAST_GAIN &&
            gain >= p->best_worth * (cost + cost_of(p, b)) &&
            can_swap(&p->node[from], &p->node[to], a, b) &&
            has_cpus(p, a, from, to) && has_cpus(p, b, to, from) &&
            only_node(p, other) >= 0)
            consider(p, (balance_move){ BALANCE_SWAP, guest, other, from, to });
    }
}

static bool relieve(struct plan *p,
                    void (*consider_guest)(struct plan *, size_t, int))
{
    size_t guest;

    p->best_worth = 0;

    for (guest = 0; guest < p->nr_guests; guest++) {
        int from = only_node(p, guest);

        if (from >= 0 && p->node[from].crowded_s >= LEAST_CROWDED_S &&
            p->over[0][from] >= LEAST_GAIN)
            consider_guest(p, guest, from);
    }

    if (!p->best_worth)
        return false;

    balance_shift(p, p->best.guest, p->best.to);
    if (p->best.kind == BALANCE_SWAP)
        balance_shift(p, p->best.other, p->best.from);
    p->moves[p->nr_moves++] = p->best;

    return true;
}

size_t balance_plan(const balance_node nodes[NUMA_MAX_NODES],
                    const balance_guest *guests, size_t nr,
                    const balance_terms *terms,
                    balance_move moves_r[BALANCE_MOVES])
{
    struct plan p = {
        .guests = guests, .nr_guests = nr, .terms = *terms, .moves = moves_r,
    };
    int s, node;

    memcpy(p.node, nodes, sizeof(p.node));

    for (s = 0; s < BALANCE_SAMPLES; s++) {
        balance_loads(nodes, guests, nr, s, p.over[s]);
        for_each_node(node)
            p.over[s][node] -= (int64_t)nodes[node].cores * CPU;
    }

    while (p.nr_moves < BALANCE_MOVES &&
           (relieve(&p, consider_moves) || relieve(&p, consider_swaps)))
        continue;

    balance_bring_together(&p);

    return p.nr_moves;
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
