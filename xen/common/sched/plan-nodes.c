/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Choosing a node for each unit, so that the cpupool loses the least work.
 *
 * Work is lost in three ways, each counted in CPUs:
 * - a unit that runs away from its memory is slower, by the distance;
 * - load beyond a node's cores runs on sibling threads, which add little;
 * - load beyond a node's threads waits.
 *
 * Units that sleep make a node's load vary around its mean, so the last two
 * losses set in gradually: see excess().
 *
 * A pass goes through the units once, and makes each move or exchange that
 * lowers the total loss by a margin.  The total only falls, so in a steady load
 * the moves end.  A pass also ends when it has used up its limit on moves or on
 * effort, and the next one goes on from there.
 */

#include "plan-policy.h"

/*
 * What a move must gain, as a part of the unit's share.  The gap between
 * leaving and returning keeps noise in the demands from moving a unit to and
 * fro.  A unit without a home has nothing to return for, and is moved only for
 * a clear gain.
 */
#define MARGIN_NEARER   (PLAN_ONE / 128)
#define MARGIN_FURTHER  (PLAN_ONE / 16)
#define MARGIN_HOMELESS (PLAN_ONE / 4)

/* A pass may spend EFFORT_A_UNIT on each unit on average, and EFFORT_BASE. */
#define EFFORT_BASE   64
#define EFFORT_A_UNIT 1
#define EFFORT_LOOK   1     /* Comparing the distances of two units. */
#define EFFORT_TRY    4     /* Working out the loss after a move. */

/* The most units that are exchanged for one. */
#define PARTY_SIZE 8

/* Parts of the time.  See plan_node.quiet and .quieter. */
#define SELDOM  (PLAN_ONE / 32)
#define CLEARLY (PLAN_ONE / 8)

static int32_t times(int32_t a, int32_t b)
{
    return (int64_t)a * b / PLAN_ONE;
}

/* Each step of distance beyond 10 is taken to make work last 3% longer. */
static int32_t loss_at(uint32_t distance)
{
    if ( distance <= 10 )
        return 0;

    return PLAN_ONE - PLAN_ONE * 100 / (100 + 3 * (uint64_t)(distance - 10));
}

void plan_set_topology(struct plan_pool *p)
{
    unsigned int from, to;
    uint64_t rest;

    p->threads = 0;
    p->core_price = loss_at(p->core_distance);

    plan_for_each_node ( from, rest, p->nodes )
    {
        p->threads += p->node[from].threads;
        for ( to = 0; to < PLAN_NODES; to++ )
            p->node[from].loss[to] = loss_at(p->node[from].distance[to]);
    }
}

/* The speed that @u loses on @node, with its memory spread over its home. */
static int32_t loss_on(const struct plan_pool *p, const struct plan_unit *u,
                       unsigned int node)
{
    unsigned int home, homes = 0;
    uint32_t sum = 0;
    uint64_t rest;

    if ( plan_is_one_node(u->home) )
        return u->home ? p->node[plan_first_node(u->home)].loss[node] : 0;

    plan_for_each_node ( home, rest, u->home )
    {
        sum += p->node[home].loss[node];
        homes++;
    }

    return sum / homes;
}

/*
 * Twice the standard deviation of a node's load, but at most @rise, by which
 * the load exceeds its mean when all units run at once.  Without that bound,
 * two units would seem to overflow two threads.
 */
static int32_t spread_of(int32_t variance, int32_t rise)
{
    uint64_t square = (uint64_t)variance * 4 * PLAN_ONE, root, next;

    if ( variance <= 0 )
        return 0;

    if ( (uint64_t)rise * rise <= square )
        return rise;

    /* Newton's method, from a power of two that is too large. */
    next = 1ULL << ((65 - __builtin_clzll(square)) / 2);
    do {
        root = next;
        next = (root + square / root) / 2;
    } while ( next < root );

    return root;
}

/*
 * The mean load beyond @cpus, if the load is anywhere within @spread of @load.
 * chance() is its slope: the part of the time that there is any such load.
 */
static int32_t excess(int32_t load, int32_t spread, uint32_t cpus)
{
    int64_t over = load - (int64_t)cpus * PLAN_ONE;

    if ( over <= -spread )
        return 0;

    return over >= spread ? over
                          : (over + spread) * (over + spread) / (4 * spread);
}

static int32_t chance(int32_t load, int32_t spread, uint32_t cpus)
{
    int64_t over = load - (int64_t)cpus * PLAN_ONE;

    if ( over <= -spread )
        return 0;

    return over >= spread ? PLAN_ONE
                          : (over + spread) * PLAN_ONE / (2 * spread);
}

/* The work that node @n loses, or with chance() what more load would add. */
static inline int32_t crowding(const struct plan_pool *p,
                               const struct plan_node *n, int32_t load,
                               int32_t spread,
                               int32_t (*beyond)(int32_t, int32_t, uint32_t))
{
    int32_t lost = beyond(load, spread, n->threads);

    /* Beside idle CPUs, a full node also costs moves there and back. */
    if ( !p->overloaded )
        lost *= 2;

    if ( n->cores < n->threads )
        lost += times(beyond(load, spread, n->cores), p->core_price);

    return lost;
}

/*
 * Set the work that node @n loses (cost), and the rates at which that falls
 * with less load (relief) and rises with more (price).  The two rates differ
 * for a node that is exactly full.
 */
static void appraise(const struct plan_pool *p, struct plan_node *n)
{
    n->spread = spread_of(n->variance, n->rise);
    n->cost = crowding(p, n, n->load, n->spread, excess);
    n->relief = crowding(p, n, n->load - 1, n->spread, chance);
    n->price = crowding(p, n, n->load + 1, n->spread, chance);
}

/* For added_cost(), when no unit comes, or none leaves. */
static const struct plan_unit nobody;

/* By how much would the cost of @node rise, if @in came and @out left? */
static int32_t added_cost(const struct plan_pool *p, unsigned int node,
                          const struct plan_unit *in,
                          const struct plan_unit *out)
{
    const struct plan_node *n = &p->node[node];
    int32_t load = n->load + in->share - out->share, spread = n->spread;

    if ( in->variance || out->variance )
        spread = spread_of(n->variance + in->variance - out->variance,
                           n->rise + in->rise - out->rise);

    return crowding(p, n, load, spread, excess) - n->cost;
}

/*
 * The least that a move must save in crowding, as a part of the share of @u, if
 * @u is slower by @slower on the new node.
 */
static int32_t hurdle(const struct plan_unit *u, int32_t slower)
{
    return slower + (!u->home ? MARGIN_HOMELESS :
                     slower < 0 ? MARGIN_NEARER : MARGIN_FURTHER);
}

static void move(struct plan_pool *p, struct plan_unit *u, unsigned int to,
                 enum plan_move why)
{
    struct plan_node *old = &p->node[u->node], *new = &p->node[to];

    old->load -= u->share;
    old->variance -= u->variance;
    old->rise -= u->rise;
    appraise(p, old);
    new->load += u->share;
    new->variance += u->variance;
    new->rise += u->rise;
    appraise(p, new);

    u->node = to;
    u->move = why;
    p->moves_left--;
}

static enum plan_move reason_to_leave(const struct plan_pool *p,
                                      const struct plan_node *n)
{
    if ( p->overloaded )
        return PLAN_SHARE;

    return n->cores < n->threads && n->load <= (int64_t)n->threads * PLAN_ONE
           ? PLAN_CORE : PLAN_SPILL;
}

/* Move @u to the node where that gains most, if any does. */
static bool try_move(struct plan_pool *p, struct plan_unit *u, int *effort)
{
    const struct plan_node *here = &p->node[u->node];
    int32_t loss = loss_on(p, u, u->node), saved = -1, most = 0;
    unsigned int node, best = u->node;
    uint64_t rest;

    plan_for_each_node ( node, rest, u->allowed & ~(1ULL << u->node) )
    {
        int32_t needed = hurdle(u, loss_on(p, u, node) - loss), gain;

        /* The slopes bound the gain, and cost far less to compare. */
        if ( here->relief - p->node[node].price <= needed )
            continue;

        if ( saved < 0 )
            saved = -added_cost(p, u->node, &nobody, u);
        gain = saved - added_cost(p, node, u, &nobody) -
               times(needed, u->share);
        *effort -= EFFORT_TRY;

        /* Allow for rounding. */
        if ( gain > most + 2 )
        {
            most = gain;
            best = node;
        }
    }

    if ( best == u->node )
        return false;

    move(p, u, best, loss_on(p, u, best) < loss ? PLAN_RETURN
                                                : reason_to_leave(p, here));

    return true;
}

/* Does it pay to exchange @u and @v, if their speeds gain @gain in all? */
static bool exchange_pays(const struct plan_pool *p, const struct plan_unit *u,
                          const struct plan_unit *v, int32_t gain, int *effort)
{
    int32_t load = u->share - v->share;

    *effort -= EFFORT_TRY;

    return gain - added_cost(p, v->node, u, v) - added_cost(p, u->node, v, u) >
           times(MARGIN_FURTHER, load < 0 ? -load : load) + 2;
}

/*
 * @u would be faster by @faster on @node, which is too full for it.  Exchange
 * it with a visitor there that loses less by taking the place of @u.  If the
 * visitors are much lighter than @u, it takes a party of them to make room.
 */
static bool try_exchange_on(struct plan_pool *p, struct plan_unit *u,
                            unsigned int node, int32_t faster, int *effort)
{
    int32_t own_gain = times(faster - MARGIN_NEARER, u->share), party_gain = 0;
    struct plan_unit *v, *member[PARTY_SIZE], party = { .node = node };
    unsigned int here = u->node, members = 0;

    for ( v = p->node[node].visitors; v; v = v->next_visitor )
    {
        int32_t slower, gain;

        *effort -= EFFORT_LOOK;
        if ( v->node != node || !plan_has_node(v->allowed, here) )
            continue;

        slower = loss_on(p, v, here) - loss_on(p, v, node);
        if ( slower + MARGIN_NEARER >= faster )
            continue;

        gain = -times(v->home ? slower : MARGIN_NEARER, v->share);
        if ( exchange_pays(p, u, v, own_gain + gain, effort) )
        {
            move(p, u, node, PLAN_RETURN);
            move(p, v, here, slower < 0 ? PLAN_RETURN : PLAN_EVICT);

            return true;
        }

        if ( slower >= 0 || members == PARTY_SIZE ||
             party.share + v->share / 2 > u->share )
            continue;

        member[members++] = v;
        party.share += v->share;
        party.variance += v->variance;
        party.rise += v->rise;
        party_gain += gain;

        if ( members > 1 &&
             exchange_pays(p, u, &party, own_gain + party_gain, effort) )
        {
            move(p, u, node, PLAN_RETURN);
            while ( members )
                move(p, member[--members], here, PLAN_RETURN);

            return true;
        }
    }

    return false;
}

static bool try_exchange(struct plan_pool *p, struct plan_unit *u, int *effort)
{
    int32_t loss = loss_on(p, u, u->node);
    unsigned int node;
    uint64_t rest;

    plan_for_each_node ( node, rest, u->allowed )
    {
        int32_t faster = loss - loss_on(p, u, node);

        if ( faster > MARGIN_NEARER &&
             try_exchange_on(p, u, node, faster, effort) )
            return true;
    }

    return false;
}

/*
 * A busy unit without a home is as fast on any idle core, by the three losses.
 * But a node's caches and memory bandwidth are shared too, so take it to a node
 * that is no fuller after the move than its own, if that costs nothing.
 */
static bool try_spread(struct plan_pool *p, struct plan_unit *u, int *effort)
{
    const struct plan_node *here = &p->node[u->node];
    unsigned int node;
    uint64_t rest;

    plan_for_each_node ( node, rest, u->allowed )
    {
        const struct plan_node *there = &p->node[node];

        if ( (int64_t)(there->load + u->share * 7 / 8) * here->cores >
             (int64_t)(here->load - u->share * 7 / 8) * there->cores )
            continue;

        *effort -= EFFORT_TRY;
        if ( added_cost(p, node, u, &nobody) +
             added_cost(p, u->node, &nobody, u) <= 0 )
        {
            move(p, u, node, PLAN_SPILL);
            return true;
        }
    }

    return false;
}

/* Is there a move for @u?  @cheapest is the least price of any node. */
static bool try_unit(struct plan_pool *p, struct plan_unit *u, int32_t cheapest,
                     int *effort)
{
    if ( u->home && !plan_has_node(u->home, u->node) )
        return try_move(p, u, effort) || try_exchange(p, u, effort);

    /* Usually no node is so much emptier that leaving could pay. */
    if ( p->node[u->node].relief - cheapest > MARGIN_FURTHER && u->mean_run &&
         try_move(p, u, effort) )
        return true;

    return !u->home && !p->overloaded && u->share > PLAN_ONE / 2 &&
           try_spread(p, u, effort);
}

/*
 * Add up each node's load, and list its visitors: the units on it that may
 * leave, and whose home is not just this node.
 */
static void count_loads(struct plan_pool *p)
{
    struct plan_unit *u;
    unsigned int node;
    uint64_t rest;

    plan_for_each_node ( node, rest, p->nodes )
    {
        p->node[node].load = p->node[node].variance = p->node[node].rise = 0;
        p->node[node].visitors = NULL;
    }

    for ( u = p->units; u; u = u->next )
    {
        struct plan_node *n = &p->node[u->node];

        u->variance = times(u->share, PLAN_ONE - u->demand);

        /*
         * By how much the unit exceeds its mean load while it runs.  One that
         * seldom runs, such as an idle vCPU of dom0, counts only in part.
         */
        u->rise = PLAN_ONE - u->demand;
        if ( u->share < SELDOM )
            u->rise = u->variance * (PLAN_ONE / SELDOM);

        n->load += u->share;
        n->variance += u->variance;
        n->rise += u->rise;

        if ( u->home != 1ULL << u->node && !plan_is_one_node(u->allowed) )
        {
            u->next_visitor = n->visitors;
            n->visitors = u;
        }
    }

    plan_for_each_node ( node, rest, p->nodes )
        appraise(p, &p->node[node]);
}

static int32_t least_price(const struct plan_pool *p)
{
    int32_t least = 3 * PLAN_ONE;
    unsigned int node;
    uint64_t rest;

    plan_for_each_node ( node, rest, p->nodes )
        if ( p->node[node].price < least )
            least = p->node[node].price;

    return least;
}

/* The cursor also makes the units take turns at being the one that moves. */
static void improve(struct plan_pool *p)
{
    int effort = EFFORT_BASE + EFFORT_A_UNIT * p->nr_units;
    int32_t cheapest = least_price(p);
    struct plan_unit *u = p->units;
    unsigned int i, start = p->cursor % p->nr_units;

    for ( i = 0; i < start; i++ )
        u = u->next;

    for ( i = 1; i <= p->nr_units; i++, u = u->next ?: p->units )
    {
        if ( try_unit(p, u, cheapest, &effort) )
        {
            cheapest = least_price(p);
            p->cursor = start + i;
        }

        if ( effort <= 0 || p->moves_left <= 0 )
        {
            p->cursor = start + i;
            break;
        }
    }
}

static void find_quiet_nodes(struct plan_pool *p)
{
    int32_t full[PLAN_NODES];
    unsigned int from, to;
    uint64_t rest, others, quiet = 0;

    plan_for_each_node ( from, rest, p->nodes )
    {
        const struct plan_node *n = &p->node[from];

        /*
         * A node is full as soon as its last thread is taken.  Rare peaks
         * matter here, so allow three standard deviations.
         */
        full[from] = chance(n->load + PLAN_ONE / 2, n->spread * 3 / 2,
                            n->threads);
        if ( full[from] <= SELDOM )
            quiet |= 1ULL << from;
    }

    plan_for_each_node ( from, rest, p->nodes )
    {
        p->node[from].quiet = quiet;
        p->node[from].quieter = 0;

        if ( full[from] > SELDOM )
            plan_for_each_node ( to, others, p->nodes )
                if ( full[to] + CLEARLY <= full[from] ||
                     2 * full[to] + SELDOM < full[from] )
                    p->node[from].quieter |= 1ULL << to;
    }
}

/* Change the node of each unit that should move.  Follows plan_shares(). */
void plan_nodes(struct plan_pool *p)
{
    p->moves_left = 8 + p->threads / 4;

    count_loads(p);
    if ( p->units )
        improve(p);
    find_quiet_nodes(p);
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
