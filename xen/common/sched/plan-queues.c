/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Choosing a runqueue, within its node, for each unit that moves.
 *
 * A unit goes to the runqueue with the least load for each thread.  Units are
 * also moved between the runqueues of a node, to even them out.  A load is a
 * sum of shares, so it allows for weights, and for units that have fallen
 * behind.
 */

#include "plan-policy.h"

/* Moving a smaller unit would use up the pass's moves and change little. */
#define LEAST_SHARE (PLAN_ONE / 64)

static bool has_cpu(const unsigned long *cpus, unsigned int cpu)
{
    const unsigned int bits = 8 * sizeof(*cpus);

    return (cpus[cpu / bits] >> (cpu % bits)) & 1;
}

/* A CPU of @queue that is in @cpus and that @u may use, or PLAN_NO_CPU. */
static unsigned int cpu_in(const struct plan_pool *p, unsigned int queue,
                           const struct plan_unit *u, const unsigned long *cpus)
{
    unsigned int cpu = p->queue[queue].cpu;

    while ( cpu != PLAN_NO_CPU &&
            !(has_cpu(cpus, cpu) && has_cpu(u->hard, cpu)) )
        cpu = p->next_cpu[cpu];

    return cpu;
}

/* Positive if @a has more load for each thread than @b. */
static int64_t compare(const struct plan_queue *a, const struct plan_queue *b)
{
    return (int64_t)a->load * b->threads - (int64_t)b->load * a->threads;
}

/* The least loaded runqueue of @node.  With @u, of those with a cpu_in(). */
static unsigned int lightest(const struct plan_pool *p, unsigned int node,
                             const struct plan_unit *u,
                             const unsigned long *cpus)
{
    const struct plan_node *n = &p->node[node];
    unsigned int i, best = PLAN_NO_QUEUE;

    for ( i = n->first_queue; i < n->first_queue + n->nr_queues; i++ )
        if ( (best == PLAN_NO_QUEUE ||
              compare(&p->queue[best], &p->queue[i]) > 0) &&
             (!u || cpu_in(p, i, u, cpus) != PLAN_NO_CPU) )
            best = i;

    return best;
}

static bool is_on_its_node(const struct plan_pool *p, const struct plan_unit *u)
{
    const struct plan_node *n = &p->node[u->node];

    return (unsigned int)(u->queue - n->first_queue) < n->nr_queues;
}

/*
 * The gap is the load that would have to move for the two runqueues to be
 * equal.  A move that overshoots by less than the gap is an improvement.  The
 * more the load of node @n varies, the less a small gap means.
 */
static bool is_worth_moving(const struct plan_unit *u,
                            const struct plan_node *n,
                            const struct plan_queue *from,
                            const struct plan_queue *to)
{
    int64_t least_gap = u->share / 2 + u->share / 16 + n->spread / 8;

    /* With more than half of its threads idle, a runqueue has idle cores. */
    return from->load > from->threads * (PLAN_ONE / 2) &&
           compare(from, to) > least_gap * (from->threads + to->threads);
}

static void even_out(struct plan_pool *p)
{
    struct plan_unit *u;
    unsigned int node;
    uint64_t rest;

    plan_for_each_node ( node, rest, p->nodes )
        p->node[node].lightest = lightest(p, node, NULL, NULL);

    for ( u = p->units; u && p->moves_left > 0; u = u->next )
    {
        struct plan_node *n = &p->node[u->node];
        struct plan_queue *to = &p->queue[n->lightest];

        if ( u->move || u->share < LEAST_SHARE || !is_on_its_node(p, u) ||
             !is_worth_moving(u, n, &p->queue[u->queue], to) )
            continue;

        /* A unit that is within its soft affinity stays within it. */
        u->cpu = cpu_in(p, n->lightest, u,
                        cpu_in(p, u->queue, u, u->soft) != PLAN_NO_CPU
                        ? u->soft : u->hard);
        if ( u->cpu == PLAN_NO_CPU )
            continue;

        p->queue[u->queue].load -= u->share;
        to->load += u->share;
        u->queue = n->lightest;
        u->move = PLAN_QUEUE;
        p->moves_left--;
        n->lightest = lightest(p, u->node, NULL, NULL);
    }
}

/* Put @u on one of @cpus on its new node.  Returns false if there is none. */
static bool arrive(struct plan_pool *p, struct plan_unit *u,
                   const unsigned long *cpus)
{
    u->queue = lightest(p, u->node, u, cpus);
    if ( u->queue == PLAN_NO_QUEUE )
        return false;

    u->cpu = cpu_in(p, u->queue, u, cpus);
    p->queue[u->queue].load += u->share;

    return true;
}

/*
 * Set the runqueue of each unit that moves, to PLAN_NO_QUEUE if none suits it.
 * Follows plan_nodes().
 */
void plan_queues(struct plan_pool *p)
{
    bool arrivals = false;
    struct plan_unit *u;
    unsigned int node, i;
    uint64_t rest;

    plan_for_each_node ( node, rest, p->nodes )
        for ( i = 0; i < p->node[node].nr_queues; i++ )
            p->queue[p->node[node].first_queue + i].load = 0;

    for ( u = p->units; u; u = u->next )
        if ( is_on_its_node(p, u) )
            p->queue[u->queue].load += u->share;
        else if ( u->move )
            arrivals = true;

    for ( u = p->units; u && arrivals; u = u->next )
        if ( u->move && !is_on_its_node(p, u) && !arrive(p, u, u->soft) )
            arrive(p, u, u->hard);

    /* Stealing keeps the CPUs busy, but does not keep the shares fair. */
    if ( p->several_queues && (p->overloaded || !p->steals) )
        even_out(p);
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
