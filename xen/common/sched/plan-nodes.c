/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Choosing a node for each unit, so that the cpupool loses the least work.
 *
 * Work is lost in three ways, each counted in CPUs:
 * - a unit that runs away from its memory is slower, by the distance;
 * - units beyond a node's cores run on sibling threads, which add little;
 * - units beyond a node's threads wait.
 *
 * The last two are measured in the samples.  So the vCPUs of a parallel guest,
 * which wake together, need room together, and guests that are busy in turn
 * need none for each other.  In an overloaded cpupool every node is full, and
 * samples from before the overload would only keep units from going home.
 * There, the loss is instead the fair shares beyond a node's threads.
 * The time for which favoured units wait for each other is lost too: those that
 * want no more than their share, and outweigh some unit that wants more.
 *
 * A pass makes each move or exchange that lowers the total loss by a margin.
 * The total only falls, so in a steady load the moves end.
 */

#include "plan-policy.h"

/*
 * What a move must gain, as a part of the unit's share.  The gap between
 * leaving and returning keeps noise from moving a unit to and fro.  A unit
 * without a home has nothing to return for, and is moved only for a clear gain.
 */
#define MARGIN_NEARER   (PLAN_ONE / 128)
#define MARGIN_FURTHER  (PLAN_ONE / 16)
#define MARGIN_HOMELESS (PLAN_ONE / 4)

/* A few samples may coincide by chance, and are no reason to leave. */
#define CHANCE (3 * PLAN_SAMPLE)

/*
 * A favoured unit's waiting counts so many times.  Once would never pay for a
 * move, which also overfills the other node until a hungry unit has left it.
 */
#define FAVOUR 4

/* A pass may spend EFFORT_A_UNIT on each unit on average, and EFFORT_BASE. */
#define EFFORT_BASE   64
#define EFFORT_A_UNIT 1
#define EFFORT_LOOK   1     /* Comparing the distances of two units. */
#define EFFORT_TRY    2     /* Working out the loss after a move. */
#define EFFORT_MOST   128   /* For the exchanges of one unit. */

/* A node that is full in no more samples than this has room for any visitor. */
#define SELDOM 2

/* The most units that are exchanged for one. */
#define PARTY_SIZE 8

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
    uint64_t rest, others;

    p->threads = 0;
    p->core_price = loss_at(p->core_distance);

    plan_for_each_node ( from, rest, p->nodes )
    {
        p->threads += p->node[from].size[PLAN_THREADS];
        plan_for_each_node ( to, others, p->nodes )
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

/* Add @u to the load of its node, or take it off. */
static void count(struct plan_pool *p, const struct plan_unit *u, bool add)
{
    struct plan_node *n = &p->node[u->node];

    n->load += add ? u->load : -u->load;
    plan_count(n->awake, u->awake, add);
    plan_count(n->favoured, u->favoured, add);
}

/* Compare the number of units in @awake with @cpus, in all samples. */
static struct plan_crowd crowd(const struct plan_pool *p,
                               const plan_samples_t *awake, uint32_t cpus)
{
    struct plan_crowd c = { .full = ~0ULL };
    unsigned int bit;

    for ( bit = 0; (p->nr_units | cpus) >> bit; bit++ )
        if ( (cpus >> bit) & 1 )
            c = (struct plan_crowd){ c.full & awake[bit],
                                     c.over & awake[bit] };
        else
            c = (struct plan_crowd){ c.full | awake[bit],
                                     c.over | awake[bit] };

    return c;
}

void plan_begin(struct plan_pool *p)
{
    unsigned int node, cache;
    uint64_t rest;

    for ( cache = 0; cache < PLAN_CACHES; cache++ )
        p->cache[cache].turns = (struct plan_turns){ 0 };

    p->sum = (struct plan_sums){ 0 };
    p->nr_units = p->rounds = 0;
    p->least_weight = p->next_least_weight;
    p->next_least_weight = ~0U;

    plan_for_each_node ( node, rest, p->nodes )
    {
        struct plan_node *n = &p->node[node];

        memset(n->awake, 0, sizeof(n->awake));
        memset(n->favoured, 0, sizeof(n->favoured));
        n->load = 0;
        n->has_favoured = false;
        n->visitors = NULL;
        n->turns = (struct plan_turns){ 0 };
        n->leaver_weight = n->next_leaver_weight;
        n->next_leaver_weight = 0;
    }
}

void plan_add(struct plan_pool *p, struct plan_unit *u)
{
    struct plan_node *n = &p->node[u->node];

    u->move = PLAN_STAY;
    u->favoured = p->overloaded && !u->hungry && !u->pinned &&
                  u->weight > p->least_weight ? u->awake : 0;
    n->has_favoured |= u->favoured != 0;
    /* A unit that no sample has seen awake still gains a little at home. */
    u->share = u->load = hweight64(u->awake) * PLAN_SAMPLE + PLAN_SAMPLE / 16;
    count(p, u, true);

    p->nr_units++;
    p->sum.demand += u->demand;
    if ( !p->overloaded )
        u->lag = u->hungry = 0;
    else if ( u->hungry )
    {
        p->sum.hungry_run += u->run;
        p->sum.hungry_weight += u->weight;
        if ( u->weight < p->next_least_weight )
            p->next_least_weight = u->weight;
    }

    /* A visitor may leave, and its home is not just this node. */
    if ( u->home != 1ULL << u->node && !plan_is_one_node(u->allowed) &&
         u->awake )
    {
        u->next_visitor = n->visitors;
        n->visitors = u;
    }
}

/* The load of @n beyond its threads.  Negative if it has some to spare. */
static int32_t overload(const struct plan_node *n)
{
    return n->load - n->size[PLAN_THREADS] * PLAN_ONE;
}

/* Bring the crowds of @nodes up to date, and those of the whole cpupool. */
static void appraise(struct plan_pool *p, uint64_t nodes)
{
    unsigned int node, level;
    uint64_t rest;

    memset(p->room, 0, sizeof(p->room));
    p->has_room = false;

    plan_for_each_node ( node, rest, p->nodes )
    {
        struct plan_node *n = &p->node[node];

        for ( level = 0; level < PLAN_LEVELS; level++ )
        {
            if ( plan_has_node(nodes, node) )
                n->crowd[level] = crowd(p, n->awake, n->size[level]);
            p->room[level] |= ~n->crowd[level].full;
        }

        if ( plan_has_node(nodes, node) )
            n->favoured_crowd = crowd(p, n->favoured, n->size[PLAN_THREADS]);

        p->has_room |= overload(n) < 0;
    }
}

void plan_appraise(struct plan_pool *p)
{
    unsigned int node, level;
    uint64_t rest;

    p->moves_left = 8 + p->threads / 4;
    p->effort_left = EFFORT_BASE + EFFORT_A_UNIT * p->nr_units;
    appraise(p, p->nodes);

    /*
     * A visitor is welcome on a node that is seldom full, or that is half empty
     * now.  Elsewhere it would soon be in the way, and its two moves would cost
     * more than its wait.
     */
    plan_for_each_node ( node, rest, p->nodes )
        for ( level = 0; level < PLAN_LEVELS; level++ )
        {
            struct plan_node *n = &p->node[node];
            uint32_t half = n->size[PLAN_THREADS] - n->size[level] / 2;

            n->least_idle[level] = hweight64(n->crowd[level].full) <= SELDOM
                                   ? 0 : n->reserved + (half < 2 ? 2 : half);
        }
}

/* By how much the units beyond the CPUs of @c rise, if some come and go. */
static int32_t added_excess(const struct plan_crowd *c, plan_samples_t come,
                            plan_samples_t go)
{
    return ((int)hweight64(come & c->full) - (int)hweight64(go & c->over)) *
           PLAN_SAMPLE;
}

/* For added_cost(), when no unit comes, or none leaves. */
static const struct plan_unit nobody;

/* How much more work would @node lose, if @in came and @out left? */
static int32_t added_cost(const struct plan_pool *p, unsigned int node,
                          const struct plan_unit *in,
                          const struct plan_unit *out)
{
    const struct plan_node *n = &p->node[node];
    plan_samples_t come = in->awake & ~out->awake, go = out->awake & ~in->awake;
    int32_t cost;

    if ( p->overloaded )
    {
        int32_t before = overload(n);
        int32_t after = before + in->load - out->load;

        cost = (after > 0 ? after : 0) - (before > 0 ? before : 0);
        if ( in->favoured | out->favoured )
            cost += FAVOUR * added_excess(&n->favoured_crowd,
                                          in->favoured & ~out->favoured,
                                          out->favoured & ~in->favoured);

        return cost;
    }

    cost = added_excess(&n->crowd[PLAN_THREADS], come, go);
    if ( n->size[PLAN_CORES] < n->size[PLAN_THREADS] )
        cost += times(added_excess(&n->crowd[PLAN_CORES], come, go),
                      p->core_price);

    return cost;
}

/* The least that a move must save in crowding, if @u is then @slower. */
static int32_t hurdle(const struct plan_pool *p, const struct plan_unit *u,
                      int32_t slower)
{
    if ( slower < 0 )
        return times(slower + MARGIN_NEARER, u->share);

    return times(slower + (u->home ? MARGIN_FURTHER : MARGIN_HOMELESS),
                 u->share) + (p->overloaded ? 0 : CHANCE);
}

static void move(struct plan_pool *p, struct plan_unit *u, unsigned int to,
                 enum plan_move why)
{
    uint64_t changed = (1ULL << u->node) | (1ULL << to);

    count(p, u, false);
    u->node = to;
    count(p, u, true);
    appraise(p, changed);

    u->move = why;
    u->next_moved = p->moved;
    p->moved = u;
    p->moves_left--;
}

/*
 * Of the units that would gain by leaving @n, those of least weight go first,
 * and of those, the ones without a home.  The last pass says which those are,
 * so a gain must also show in two passes.
 */
static bool may_leave(struct plan_node *n, const struct plan_unit *u)
{
    uint32_t weight = 2 * u->weight + !!u->home;

    if ( !n->next_leaver_weight || weight < n->next_leaver_weight )
        n->next_leaver_weight = weight;

    return weight <= n->leaver_weight;
}

/* Move @u to the node where that gains most, if any does. */
static bool try_move(struct plan_pool *p, struct plan_unit *u)
{
    struct plan_node *here = &p->node[u->node];
    int32_t saved = -added_cost(p, u->node, &nobody, u);
    int32_t loss = loss_on(p, u, u->node), most = 0;
    unsigned int node, best = u->node;
    uint64_t rest;

    plan_for_each_node ( node, rest, u->allowed & ~(1ULL << u->node) )
    {
        int32_t gain = saved - hurdle(p, u, loss_on(p, u, node) - loss);

        if ( gain > most && (gain -= added_cost(p, node, u, &nobody)) > most )
        {
            most = gain;
            best = node;
        }
    }

    p->effort_left -= EFFORT_TRY;
    if ( best == u->node )
        return false;

    if ( loss_on(p, u, best) < loss )
        move(p, u, best, PLAN_RETURN);
    else if ( may_leave(here, u) )
        move(p, u, best, p->overloaded ? PLAN_SHARE :
                         u->awake & here->crowd[PLAN_THREADS].over
                         ? PLAN_SPILL : PLAN_CORE);

    return u->move;
}

/*
 * Does it pay to exchange @u and @v, if their speeds gain @gain in all?  Unless
 * the cpupool is overloaded, a unit without a home makes way for any gain.
 */
static bool exchange_pays(struct plan_pool *p, const struct plan_unit *u,
                          const struct plan_unit *v, int32_t gain)
{
    int32_t load = v->home || p->overloaded ? u->share - v->share : 0;

    p->effort_left -= EFFORT_TRY;

    return gain - added_cost(p, v->node, u, v) - added_cost(p, u->node, v, u) >
           times(MARGIN_FURTHER, load < 0 ? -load : load) + 2;
}

/*
 * @u would be faster by @faster on @node, which is too full for it.  Exchange
 * it with a visitor there that loses less by taking the place of @u.  If the
 * visitors are much lighter than @u, it takes a party of them to make room.
 */
static bool try_exchange_on(struct plan_pool *p, struct plan_unit *u,
                            unsigned int node, int32_t faster, int32_t stop)
{
    int32_t own_gain = times(faster - MARGIN_NEARER, u->share), party_gain = 0;
    struct plan_unit *v, *member[PARTY_SIZE], party = { .node = node };
    unsigned int here = u->node, members = 0;

    for ( v = p->node[node].visitors; v && p->effort_left > stop;
          v = v->next_visitor )
    {
        int32_t slower, gain;

        p->effort_left -= EFFORT_LOOK;
        if ( v->move || !plan_has_node(v->allowed, here) )
            continue;

        slower = loss_on(p, v, here) - loss_on(p, v, node);
        if ( slower + MARGIN_NEARER >= faster )
            continue;

        gain = -times(v->home ? slower : MARGIN_NEARER, v->share);
        if ( exchange_pays(p, u, v, own_gain + gain) )
        {
            move(p, u, node, PLAN_RETURN);
            move(p, v, here, slower < 0 ? PLAN_RETURN : PLAN_EVICT);

            return true;
        }

        if ( slower >= 0 || members == PARTY_SIZE || !p->overloaded ||
             party.share + v->share / 2 > u->share ||
             (party.favoured & v->favoured) )
            continue;

        member[members++] = v;
        party.share += v->share;
        party.load += v->load;
        party.awake |= v->awake;
        party.favoured |= v->favoured;
        party_gain += gain;

        if ( members > 1 && exchange_pays(p, u, &party, own_gain + party_gain) )
        {
            move(p, u, node, PLAN_RETURN);
            while ( members )
                move(p, member[--members], here, PLAN_RETURN);

            return true;
        }
    }

    return false;
}

static void try_exchange(struct plan_pool *p, struct plan_unit *u)
{
    int32_t loss = loss_on(p, u, u->node), stop = p->effort_left - EFFORT_MOST;
    unsigned int node;
    uint64_t rest;

    plan_for_each_node ( node, rest, u->allowed )
    {
        int32_t faster = loss - loss_on(p, u, node);

        if ( faster > MARGIN_NEARER &&
             try_exchange_on(p, u, node, faster, stop) )
            break;
    }
}

/*
 * A busy unit without a home is as fast on any idle core, by the three losses.
 * But a node's caches and memory bandwidth are shared too, so take it to a node
 * that is no fuller after the move than its own, if that costs nothing.
 */
static void try_spread(struct plan_pool *p, struct plan_unit *u)
{
    const struct plan_node *here = &p->node[u->node];
    int64_t load = u->load * 7 / 8;
    unsigned int node;
    uint64_t rest;

    plan_for_each_node ( node, rest, u->allowed )
    {
        const struct plan_node *there = &p->node[node];

        if ( (there->load + load) * here->size[PLAN_CORES] <=
             (here->load - load) * there->size[PLAN_CORES] &&
             added_cost(p, node, u, &nobody) +
             added_cost(p, u->node, &nobody, u) <= 0 )
        {
            move(p, u, node, PLAN_SPILL);
            break;
        }
    }
}

/* Usually no node is so much emptier that leaving home could pay. */
static bool is_crowded(const struct plan_pool *p, const struct plan_unit *u)
{
    const struct plan_node *n = &p->node[u->node];
    plan_samples_t better = 0;
    unsigned int level;

    if ( p->overloaded )
        return (p->has_room && overload(n) > times(MARGIN_FURTHER, u->share)) ||
               hweight64(u->favoured & n->favoured_crowd.over) * PLAN_SAMPLE >
               CHANCE;

    for ( level = 0; level < PLAN_LEVELS; level++ )
        better |= n->crowd[level].over & p->room[level];

    return hweight64(u->awake & better) * PLAN_SAMPLE > CHANCE;
}

/*
 * Move @u if that pays, and perhaps other units with it.  Returns the effort
 * that this took.
 */
unsigned int plan_decide(struct plan_pool *p, struct plan_unit *u)
{
    int32_t before = p->effort_left;

    if ( u->move || plan_is_spent(p) )
        return 0;

    if ( u->home && !plan_has_node(u->home, u->node) )
    {
        if ( !try_move(p, u) )
            try_exchange(p, u);
    }
    else if ( !(is_crowded(p, u) && try_move(p, u)) &&
              !u->home && !p->overloaded && u->share > PLAN_ONE / 2 )
        try_spread(p, u);

    return before - p->effort_left;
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
