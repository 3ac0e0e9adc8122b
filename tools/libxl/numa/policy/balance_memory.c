/* SPDX-License-Identifier: LGPL-2.1-only */
/*
 * The half of the balancer's policy that brings a guest's memory and its vcpus
 * together.  Remote memory slows a guest until it is moved, whatever the host's
 * load does.  So here the gain need not be weighed against the cost.
 */

#include "balance_plan.h"

/*
 * Moving a whole guest to another node is worthwhile if at least 1 /
 * RESETTLE_STRAY of its memory is stray and cannot be gathered.
 */
#define RESETTLE_STRAY 8

/* To make room for a guest, others of up to this many times its size move. */
#define MOST_EVICTED 2

static bool is_busy(const balance_guest *g)
{
    int s;

    for (s = 0; s < BALANCE_SAMPLES; s++) {
        if (g->load[s] < LEAST_GAIN)
            return false;
    }

    return true;
}

static bool is_idle(const balance_guest *g)
{
    int s;

    for (s = 0; s < BALANCE_SAMPLES; s++) {
        if (g->load[s] >= LEAST_GAIN)
            return false;
    }

    return true;
}

static uint64_t with_cpus(const struct plan *p, uint64_t nodes)
{
    int node;

    for_each_node(node) {
        if (!p->node[node].cpus)
            nodes &= ~NUMA_NODE(node);
    }

    return nodes;
}

/* How much more free memory node to needs, to hold all of the guest. */
static uint64_t shortfall(const struct plan *p, const balance_guest *g, int to)
{
    uint64_t need_kb = g->memkb - g->kb_on[to] + SPARE_KB;

    return need_kb - least_of(need_kb, p->node[to].free_kb);
}

static void add_move(struct plan *p, balance_move move)
{
    p->moves[p->nr_moves++] = move;
    balance_shift(p, move.guest, move.to);
}

/* How much memory g's nodes can take now, with SPARE_KB left free on each. */
static uint64_t room_for(const struct plan *p, const balance_guest *g)
{
    uint64_t room = 0, nodes;

    for (nodes = g->nodes; nodes; nodes &= nodes - 1) {
        uint64_t free_kb = p->node[numa_first(nodes)].free_kb;

        room += free_kb - least_of(free_kb, SPARE_KB);
    }

    return room;
}

/*
 * Plans to move one guest's stray memory to the guest's nodes, choosing the
 * guest with the most load for its size.  The memory that this frees may let
 * another guest be gathered, which may free more for this one.  So the guests
 * that are gathered move by turns.
 */
static bool gather(struct plan *p)
{
    const balance_guest *best = NULL;
    uint64_t moved_kb = 0, kb;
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

    numa_for_each_node(node, best->nodes) {
        kb = least_of(p->node[node].free_kb, best->stray_kb - moved_kb);
        p->node[node].free_kb -= kb;
        moved_kb += kb;
    }

    numa_for_each_node(node, ~best->nodes) {
        kb = least_of(best->kb_on[node], moved_kb);
        p->node[node].free_kb += kb;
        moved_kb -= kb;
    }

    p->moves[p->nr_moves] = (balance_move){
        .kind = BALANCE_GATHER,
        .guest = best - p->guests,
        .with_last = p->nr_moves &&
                     p->moves[p->nr_moves - 1].kind == BALANCE_GATHER,
    };
    p->nr_moves++;

    return true;
}

/* Would the guest have the cores and the CPU time that it needs on node to? */
static bool can_run_on(const struct plan *p, const balance_guest *g, int to)
{
    int s;

    /* If its vcpus have no other node, they lose nothing. */
    if (with_cpus(p, g->nodes) == NUMA_NODE(to))
        return true;

    if (!p->node[to].cores || g->vcpus > p->node[to].cores ||
        (g->barred & NUMA_NODE(to)))
        return false;

    for (s = 0; s < BALANCE_SAMPLES; s++) {
        int64_t shares[NUMA_MAX_NODES] = { 0 };

        balance_add_load(p->node, g, s, shares);
        if (p->over[s][to] - shares[to] + g->load[s] > 0)
            return false;
    }

    return true;
}

/*
 * A node that can take an idle guest from node from, once the guest that the
 * room is for has left it.  Returns -1 if there is none.
 */
static int refuge(const struct plan *p, const balance_guest *idle, int from,
                  const balance_guest *coming)
{
    uint64_t most_kb = 0;
    int node, best = -1;

    for_each_node(node) {
        uint64_t free_kb = p->node[node].free_kb + coming->kb_on[node];

        if (node != from && p->node[node].cpus && free_kb > most_kb &&
            free_kb >= idle->memkb + SPARE_KB &&
            has_cpus(p, idle, from, node)) {
            most_kb = free_kb;
            best = node;
        }
    }

    return best;
}

/*
 * Plans to move an idle guest off node from: the smallest that frees lack_kb,
 * or else the largest.  Returns its size, or 0 if none up to most_kb can go.
 */
static uint64_t evict(struct plan *p, size_t for_guest, int from,
                      uint64_t lack_kb, uint64_t most_kb)
{
    balance_move best = { BALANCE_MAKE_ROOM, .other = for_guest, .from = from };
    uint64_t best_kb = 0;
    size_t guest;

    for (guest = 0; guest < p->nr_guests; guest++) {
        const balance_guest *g = &p->guests[guest];
        uint64_t kb = g->kb_on[from];
        bool is_better = best_kb < lack_kb ? kb > best_kb
                                           : kb >= lack_kb && kb < best_kb;
        int to;

        if (g->nodes != NUMA_NODE(from) || !is_idle(g) || g->memkb > most_kb ||
            !is_better || only_node(p, guest) < 0)
            continue;

        to = refuge(p, g, from, &p->guests[for_guest]);
        if (to >= 0) {
            best.guest = guest;
            best.to = to;
            best_kb = kb;
        }
    }

    if (!best_kb)
        return 0;

    add_move(p, best);
    return p->guests[best.guest].memkb;
}

/*
 * Plans last, a move that puts all of a guest on one node, after moves of idle
 * guests that make room there.  Plans nothing unless they make enough.
 */
static bool make_room(struct plan *p, balance_move last)
{
    const balance_guest *g = &p->guests[last.guest];
    uint64_t evicted_kb = 0, lack_kb, kb, free_kb = 0;
    uint64_t nodes = NUMA_NODE(last.to);
    struct plan trial = *p;
    size_t i;
    int node;

    while ((lack_kb = shortfall(&trial, g, last.to))) {
        if (trial.nr_moves + 2 > BALANCE_MOVES)
            return false;

        kb = evict(&trial, last.guest, last.to, lack_kb,
                   MOST_EVICTED * g->memkb - evicted_kb);
        if (!kb)
            return false;

        evicted_kb += kb;
        nodes |= NUMA_NODE(trial.moves[trial.nr_moves - 1].to);
    }

    numa_for_each_node(node, nodes)
        free_kb += p->node[node].free_kb;
    if (!can_take_turns(free_kb, evicted_kb + g->memkb))
        return false;

    add_move(&trial, last);
    for (i = p->nr_moves + 1; i < trial.nr_moves; i++)
        trial.moves[i].with_last = true;
    *p = trial;

    return true;
}

/* Of these nodes, the one with most of the guest's memory. */
static int main_node(const balance_guest *g, uint64_t nodes)
{
    int node, best = numa_first(nodes);

    numa_for_each_node(node, nodes) {
        if (g->kb_on[node] > g->kb_on[best])
            best = node;
    }

    return best;
}

/*
 * Plans to put all of a guest on one of these nodes, if one has the cores and
 * the CPU time, and has the free memory or, with evicting, can be given it.
 */
static bool unite(struct plan *p, size_t guest, uint64_t nodes, bool evicting)
{
    const balance_guest *g = &p->guests[guest];

    while (nodes) {
        int to = main_node(g, nodes);
        balance_move move = {
            .kind = g->nodes == NUMA_NODE(to) ? BALANCE_GATHER :
                    g->nodes & NUMA_NODE(to) ? BALANCE_NARROW
                                             : BALANCE_RESETTLE,
            .guest = guest,
            .to = to,
        };

        nodes &= ~NUMA_NODE(to);

        if ((!evicting && shortfall(p, g, to)) || !can_run_on(p, g, to))
            continue;

        if (!shortfall(p, g, to)) {
            add_move(p, move);
            return true;
        }

        if (make_room(p, move))
            return true;
    }

    return false;
}

/*
 * If no single node could hold a guest when it was placed, the guest has either
 * several nodes, or one node and much stray memory.  Try to put it on one node
 * now.  A guest with stray memory gets this far only if gather() found no free
 * memory for it at home.  Only for a busy guest do others have to move.
 */
static void reconsider(struct plan *p, size_t guest)
{
    const balance_guest *g = &p->guests[guest];
    bool several = g->nodes & (g->nodes - 1);
    uint64_t own, others;

    if (!several && (g->stray_kb < LEAST_STRAY_KB ||
                     g->stray_kb < g->memkb / RESETTLE_STRAY))
        return;

    if ((several && g->keeps_nodes) || !is_free(p, guest))
        return;

    own = with_cpus(p, g->nodes);
    others = g->keeps_nodes || (several && !is_busy(g))
             ? 0 : with_cpus(p, ~g->nodes);

    if (!unite(p, guest, own | others, false) && is_busy(g))
        unite(p, guest, own, true);
}

void balance_bring_together(struct plan *p)
{
    size_t guest;

    while (p->nr_moves < BALANCE_MOVES && gather(p))
        continue;

    for (guest = 0; guest < p->nr_guests && p->nr_moves < BALANCE_MOVES;
         guest++)
        reconsider(p, guest);
}

/*
 * A backend can keep pages mapped for as long as the guest runs.  So each wait
 * for another try is twice as long as the last, up to nearly a day.
 */
#define FIRST_RETRY_S 600
#define MOST_DOUBLINGS 7

uint64_t balance_stray_kb(balance_stuck *stuck, uint64_t outside_kb,
                          uint64_t now_s)
{
    if (stuck->memkb > outside_kb)
        stuck->memkb = outside_kb;
    if (!outside_kb)
        stuck->retries = 0;

    if (stuck->memkb &&
        now_s - stuck->since_s > FIRST_RETRY_S << stuck->retries) {
        stuck->memkb = 0;
        stuck->retries += stuck->retries < MOST_DOUBLINGS;
    }

    return outside_kb - stuck->memkb;
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
