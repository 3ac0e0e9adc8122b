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

#include "libxl_balance_policy.h"

#define CPU 1000

/* A smaller load is noise, and a smaller gain is not worth pausing a guest. */
#define LEAST_GAIN      (CPU / 4)
#define LEAST_CROWDED_S 15

/*
 * Assumptions: a vcpu wastes this share of the time that it runs away from
 * home, and copying a GiB takes a second.
 */
#define AWAY_WASTE_PERCENT 15
#define COPY_KB_A_SECOND   (1 << 20)

/* Left free on a node, for page tables and the like. */
#define SPARE_KB       (8 << 10)
#define LEAST_STRAY_KB (2 << 10)
#define SWAP_ROUNDS    64

/*
 * Moving a whole guest to another node is worthwhile if at least 1 /
 * RESETTLE_STRAY of its memory is stray and cannot be gathered.
 */
#define RESETTLE_STRAY 8

#define for_each_node(node) numa_for_each_node(node, NUMA_ALL_NODES)

struct plan {
    balance_node node[NUMA_MAX_NODES];
    int64_t over[BALANCE_SAMPLES][NUMA_MAX_NODES];   /* Load minus cores. */
    const balance_guest *guests;
    size_t nr_guests, nr_moves;
    uint32_t mib_per_s;
    balance_move *moves;

    /* The best candidate for the next move. */
    balance_move best;
    double best_worth;
};

/*
 * Adds amount to sums[], split over the home's nodes in proportion to their
 * CPUs.  A home with none or all of the cpupool's CPUs counts on no node.
 */
static void spread(const balance_node *nodes, uint64_t home, uint32_t amount,
                   int64_t *sums)
{
    uint64_t cpus = 0, all_cpus = 0;
    int node;

    for_each_node(node) {
        all_cpus += nodes[node].cpus;
        cpus += home & NUMA_NODE(node) ? nodes[node].cpus : 0;
    }

    if (!cpus || cpus == all_cpus)
        return;

    for (; home; home &= home - 1) {
        node = __builtin_ctzll(home);
        sums[node] += (uint64_t)amount * nodes[node].cpus / cpus;
    }
}

void balance_loads(const balance_node nodes[NUMA_MAX_NODES],
                   const balance_guest *guests, size_t nr, unsigned int sample,
                   int64_t load_r[NUMA_MAX_NODES])
{
    memset(load_r, 0, NUMA_MAX_NODES * sizeof(*load_r));

    while (nr--)
        spread(nodes, guests[nr].nodes, guests[nr].load[sample], load_r);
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

static bool is_free(const struct plan *p, size_t guest)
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
static int only_node(const struct plan *p, size_t guest)
{
    uint64_t nodes = p->guests[guest].nodes;

    if (!nodes || (nodes & (nodes - 1)) || p->guests[guest].keeps_nodes ||
        !is_free(p, guest))
        return -1;

    return __builtin_ctzll(nodes);
}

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
 * pauses the guest.  A rate limit makes the move last longer, and on average
 * half of the guest's memory is remote during that time.
 */
static double cost_of(const struct plan *p, const balance_guest *g)
{
    double load, cost;

    if (!g)
        return 0;

    load = (double)g->load[0] / CPU;
    cost = (g->memkb + 1.0) / COPY_KB_A_SECOND * (1 + load);
    if (p->mib_per_s)
        cost += g->memkb / 1024.0 / p->mib_per_s * load / 2 *
                AWAY_WASTE_PERCENT / 100;

    return cost;
}

static bool has_cpus(const struct plan *p, const balance_guest *g, int from,
                     int to)
{
    return p->node[to].cpus >= g->vcpus ||
           p->node[to].cpus >= p->node[from].cpus;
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

/*
 * A swap proceeds in rounds, each of which can move only as much as the two
 * nodes have free.  Require enough free memory to keep the rounds few, and to
 * let gather() finish a swap that was interrupted.
 */
bool balance_can_swap(const balance_node *from, const balance_node *to,
                      const balance_guest *a, const balance_guest *b)
{
    uint64_t free_kb = from->free_kb + to->free_kb;

    return free_kb >= 2 * (SPARE_KB + LEAST_STRAY_KB) &&
           free_kb * SWAP_ROUNDS >= a->memkb + b->memkb &&
           fits(to, a, b) && fits(from, b, a);
}

static void consider(struct plan *p, balance_move move)
{
    const balance_guest *a = &p->guests[move.guest];
    const balance_guest *b =
        move.kind == BALANCE_SWAP ? &p->guests[move.other] : NULL;
    int64_t gain = gain_of(p, move.from, move.to, a, b);
    double cost, worth;

    if (gain < LEAST_GAIN)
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
            consider(p, (balance_move){ BALANCE_MOVE, guest, 0, from, to, 0 });
    }
}

static int64_t least_of(int64_t a, int64_t b)
{
    return a < b ? a : b;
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

        to = __builtin_ctzll(b->nodes);
        gain = least_of(gain, siblings(&p->node[to]) - p->over[0][to]);
        if (gain >= LEAST_GAIN &&
            gain >= p->best_worth * (cost + cost_of(p, b)) &&
            balance_can_swap(&p->node[from], &p->node[to], a, b) &&
            has_cpus(p, a, from, to) && has_cpus(p, b, to, from) &&
            only_node(p, other) >= 0)
            consider(p, (balance_move){ BALANCE_SWAP, guest, other, from, to,
                                        0 });
    }
}

static void shift(struct plan *p, size_t guest, int from, int to)
{
    const balance_guest *g = &p->guests[guest];
    int s;

    for (s = 0; s < BALANCE_SAMPLES; s++) {
        p->over[s][from] -= g->load[s];
        p->over[s][to] += g->load[s];
    }

    /* free_kb may underflow here.  The other half of a swap corrects it. */
    p->node[to].free_kb -= g->memkb;
    p->node[from].free_kb += at_home_kb(g);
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

    shift(p, p->best.guest, p->best.from, p->best.to);
    if (p->best.kind == BALANCE_SWAP)
        shift(p, p->best.other, p->best.to, p->best.from);
    p->moves[p->nr_moves++] = p->best;

    return true;
}

/* How much memory g's nodes can take now, with SPARE_KB left free on each. */
static uint64_t room_for(const struct plan *p, const balance_guest *g)
{
    uint64_t room = 0, nodes;

    for (nodes = g->nodes; nodes; nodes &= nodes - 1) {
        uint64_t free_kb = p->node[__builtin_ctzll(nodes)].free_kb;

        room += free_kb > SPARE_KB ? free_kb - SPARE_KB : 0;
    }

    return room;
}

/*
 * Plans to move one guest's stray memory to the guest's nodes, choosing the
 * guest with the most load for its size.  Stray memory slows a guest until it
 * is moved, so the gain need not be weighed against the cost.
 */
static bool gather(struct plan *p)
{
    const balance_guest *best = NULL;
    uint64_t left;
    size_t guest;
    int node;

    for (guest = 0; guest < p->nr_guests; guest++) {
        const balance_guest *g = &p->guests[guest];

        if (g->stray_kb >= LEAST_STRAY_KB && room_for(p, g) >= LEAST_STRAY_KB &&
            is_free(p, guest) &&
            (!best || (double)g->load[0] * best->memkb >
                      (double)best->load[0] * g->memkb))
            best = g;
    }

    if (!best)
        return false;

    left = best->stray_kb;
    for_each_node(node) {
        uint64_t taken = best->nodes & NUMA_NODE(node) ? p->node[node].free_kb
                                                       : 0;

        taken = taken < left ? taken : left;
        p->node[node].free_kb -= taken;
        left -= taken;
    }

    p->moves[p->nr_moves++] =
        (balance_move){ .kind = BALANCE_GATHER, .guest = best - p->guests };

    return true;
}

/*
 * Plans to put all of a guest on node to, if that node has the cores, the free
 * memory and the CPU time.
 */
static bool unite(struct plan *p, size_t guest, balance_kind kind, int to)
{
    const balance_guest *g = &p->guests[guest];
    int64_t shares[BALANCE_SAMPLES][NUMA_MAX_NODES] = { { 0 } };
    uint64_t need_kb = g->memkb - (to == g->main_node ? g->main_kb : 0);
    balance_node *node = &p->node[to];
    int s, other;

    if (!node->cores || g->vcpus > node->cores ||
        node->free_kb < need_kb + SPARE_KB)
        return false;

    for (s = 0; s < BALANCE_SAMPLES; s++) {
        spread(p->node, g->nodes, g->load[s], shares[s]);
        if (p->over[s][to] - shares[s][to] + g->load[s] > 0)
            return false;
    }

    for (s = 0; s < BALANCE_SAMPLES; s++) {
        for_each_node(other)
            p->over[s][other] -= shares[s][other];
        p->over[s][to] += g->load[s];
    }

    node->free_kb -= need_kb;
    p->moves[p->nr_moves++] =
        (balance_move){ .kind = kind, .guest = guest, .to = to };

    return true;
}

/*
 * If no single node could hold a guest when it was placed, the guest has either
 * several nodes, or one node and much stray memory.  Try to put it on one node
 * now.  A guest with stray memory gets this far only if gather() found no free
 * memory for it at home.
 */
static void reconsider(struct plan *p, size_t guest)
{
    const balance_guest *g = &p->guests[guest];
    int to;

    if (g->keeps_nodes || !is_free(p, guest))
        return;

    if (g->nodes & (g->nodes - 1)) {
        if (g->nodes & NUMA_NODE(g->main_node))
            unite(p, guest, BALANCE_NARROW, g->main_node);
    } else if (g->stray_kb >= LEAST_STRAY_KB &&
               g->stray_kb >= g->memkb / RESETTLE_STRAY) {
        for_each_node(to) {
            if (!(g->nodes & NUMA_NODE(to)) &&
                unite(p, guest, BALANCE_RESETTLE, to))
                break;
        }
    }
}

size_t balance_plan(const balance_node nodes[NUMA_MAX_NODES],
                    const balance_guest *guests, size_t nr, uint32_t mib_per_s,
                    balance_move moves_r[BALANCE_MOVES])
{
    struct plan p = {
        .guests = guests, .nr_guests = nr, .mib_per_s = mib_per_s,
        .moves = moves_r,
    };
    size_t guest;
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

    while (p.nr_moves < BALANCE_MOVES && gather(&p))
        continue;

    for (guest = 0; guest < nr && p.nr_moves < BALANCE_MOVES; guest++)
        reconsider(&p, guest);

    return p.nr_moves;
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
