/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Choosing a last-level cache for each unit, on its planned node.
 *
 * A guest's vCPUs share data, so its units on one node are placed together, as
 * a party.  Each pass places all parties again, the largest first.  A party
 * goes whole into a cache that the larger ones have left room in, and of
 * several into the emptiest, unless it is well enough where it is.  So a large
 * party displaces small ones, and guests spread over the caches.  One that fits
 * nowhere fills the cache with most room, and the rest of it is a new party.
 *
 * Parties that stay where they are can leave no room for one that the node has
 * cores for.  Then up to two passes place them all afresh, in other ways.
 */

#include "plan-policy.h"

/* Bounds the work of one call.  A wider guest is several parties. */
#define PARTY_UNITS ((1U << PLAN_PARTY_BITS) - 1)

/* A party's peak and its usual load are reached in more samples than these. */
#define SELDOM 2
#define OFTEN  32

/* A unit with this much demand is busy.  Its party's peak includes it. */
#define BUSY (PLAN_ONE / 4)

/* Loads are not exact.  A party may overfill a cache, and more so to stay. */
#define SLACK_TO_ENTER (PLAN_ONE / 4)
#define SLACK_TO_STAY  (PLAN_ONE / 2)

/* A party leaves for an emptier cache only if that has so much less load. */
#define MARGIN (PLAN_ONE * 3 / 4)

static int32_t least(int32_t a, int32_t b)
{
    return a < b ? a : b;
}

static int32_t most(int32_t a, int32_t b)
{
    return a > b ? a : b;
}

static uint64_t caches_of(const struct plan_pool *p, const struct plan_unit *u)
{
    return u->caches & p->node[u->node].caches;
}

static uint64_t soft_caches_of(const struct plan_pool *p,
                               const struct plan_unit *u)
{
    return (u->soft_caches & caches_of(p, u)) ?: caches_of(p, u);
}

void plan_begin_packing(struct plan_pool *p)
{
    unsigned int node, cache;
    uint64_t rest, others;

    memset(p->parties, 0, sizeof(p->parties));

    plan_for_each_node ( node, rest, p->nodes )
    {
        struct plan_packing *k = &p->node[node].packing;

        *k = (struct plan_packing){ .last = k->last };
        plan_for_each_cache ( cache, others, p->node[node].caches )
            p->cache[cache].load = p->cache[cache].placed = 0;
    }
}

/* Queue the party of @first by its size.  Those with less choice go first. */
static void enqueue(struct plan_pool *p, struct plan_unit *first, int32_t size)
{
    unsigned int rank = least((size + PLAN_ONE / 2) / PLAN_ONE, PLAN_RANKS - 3);

    if ( plan_is_one_cache(caches_of(p, first)) )
        rank = PLAN_RANKS - 1;
    else if ( soft_caches_of(p, first) != p->node[first->node].caches )
        rank = PLAN_RANKS - 2;

    first->next_party = p->parties[rank];
    p->parties[rank] = first;
}

/* The most of the party's units that are awake in more than @samples. */
static int32_t awake_in(const struct plan_party *party, unsigned int samples)
{
    plan_samples_t above = 0, equal = ~0ULL;
    int bit, units = 0;

    for ( bit = PLAN_PARTY_BITS - 1; bit >= 0; bit-- )
        if ( party->awake[bit] &&
             hweight64(above | (equal & party->awake[bit])) > samples )
        {
            equal &= party->awake[bit];
            units |= 1 << bit;
        }
        else
        {
            above |= equal & party->awake[bit];
            equal &= ~party->awake[bit];
        }

    return units * PLAN_ONE;
}

static int64_t lack_of(const struct plan_unit *u)
{
    return u->awake && !u->resting ? most(PLAN_ONE - u->size, 0) : 0;
}

/* A party's size is its usual load, stretched towards its peak. */
static void close_party(struct plan_pool *p, struct plan_packing *k)
{
    const struct plan_party *party = &k->party;
    int32_t usual = party->mean, swing = 0, size = 0;
    struct plan_unit *u;
    int64_t growth;

    if ( !party->first )
        return;

    /* In overload, a unit's load is its share. */
    if ( !p->overloaded )
    {
        usual = most(usual, awake_in(party, OFTEN));
        swing = most(most(awake_in(party, SELDOM), party->busy) - usual, 0);
    }

    /* Each unit grows by the same part of what it lacks of a whole CPU. */
    growth = ((int64_t)(usual - party->mean) * PLAN_ONE +
              (int64_t)swing * k->last.stretch) / (party->lack ?: 1);

    for ( u = party->first; u; u = u->next_mate )
    {
        u->size += lack_of(u) * (growth < PLAN_ONE ? growth : PLAN_ONE) /
                   PLAN_ONE;
        size += u->size;
        if ( u->cache != PLAN_NO_CACHE )
            p->cache[u->cache].load += u->size;
    }

    k->mean += party->mean;
    k->usual += usual;
    k->swing += swing;
    k->size += size;
    enqueue(p, party->first, size);
    k->party = (struct plan_party){ 0 };
}

/* Add @u to a party.  The units of a guest must come one after the other. */
void plan_group(struct plan_pool *p, struct plan_unit *u)
{
    struct plan_packing *k = &p->node[u->node].packing;
    struct plan_party *party = &k->party;
    uint64_t caches = caches_of(p, u);

    if ( u->cache == PLAN_NO_CACHE || !plan_has_cache(caches, u->cache) )
        u->cache = plan_has_cache(caches, u->last_cache) ? u->last_cache
                                                         : PLAN_NO_CACHE;
    if ( !caches )
        return;

    if ( party->first &&
         (party->first->guest != u->guest || party->nr_units == PARTY_UNITS ||
          party->first->caches != u->caches ||
          party->first->soft_caches != u->soft_caches) )
        close_party(p, k);

    /* A pinned unit's load leaves out its waiting, which counts here. */
    u->size = 1 + (u->resting ? 0 :
                   u->pinned ? hweight64(u->awake) * PLAN_SAMPLE : u->load);
    u->next_mate = party->first;
    party->first = u;
    party->nr_units++;
    party->mean += u->size;
    party->lack += lack_of(u);

    if ( u->resting )
        return;

    k->demand += u->demand;
    party->busy += u->demand >= BUSY ? PLAN_ONE : 0;
    plan_count(party->awake, u->awake, true);
}

/* If the last pass split a party, try each other way once for this load. */
static void choose_way(struct plan_packing *k, bool has_cores)
{
    if ( !has_cores || !k->last.split || k->size > k->last.size + MARGIN ||
         k->size < k->last.size - MARGIN )
    {
        k->last.size = k->size;
        k->last.way = PLAN_KEEP;
    }
    else if ( k->last.way < PLAN_TIGHT )
        k->way = ++k->last.way;

    k->last.split = false;
}

/* Work out how much each cache may take, now that all units are in parties. */
void plan_end_grouping(struct plan_pool *p)
{
    unsigned int node, cache;
    uint64_t rest, others;

    plan_for_each_node ( node, rest, p->nodes )
    {
        struct plan_node *n = &p->node[node];
        struct plan_packing *k = &n->packing;
        int32_t cores = 0, threads = n->size[PLAN_THREADS], spare;

        close_party(p, k);

        plan_for_each_cache ( cache, others, n->caches )
        {
            struct plan_cache *c = &p->cache[cache];

            cores += c->size[PLAN_CORES] * PLAN_ONE;
            c->limit = c->size[PLAN_THREADS] *
                       most(PLAN_ONE, k->size / threads);
        }

        n->short_of_cores = n->caches && k->mean > cores;

        /* Only what the node's cores cannot hold may go on sibling threads. */
        k->surplus = most(k->size - cores, 0);

        /* Next time, stretch the parties only as far as the cores go. */
        spare = most(cores - k->usual, 0);
        k->last.stretch = spare >= k->swing
                          ? PLAN_ONE : (int64_t)spare * PLAN_ONE / k->swing;

        choose_way(k, k->demand <= cores + SLACK_TO_STAY);
    }
}

static int32_t free_cores(const struct plan_cache *c)
{
    return most(c->size[PLAN_CORES] * PLAN_ONE - c->placed, 0);
}

/* What the parties that have been placed leave of @c. */
static int32_t room_in(const struct plan_cache *c, const struct plan_packing *k)
{
    return least(c->limit - c->placed, free_cores(c) + k->surplus);
}

static int32_t capacity(const struct plan_cache *c,
                        const struct plan_packing *k)
{
    return room_in(c, k) + (c->mine ? SLACK_TO_STAY : SLACK_TO_ENTER);
}

/* The best of @caches for a party of @size, which has left them. */
static unsigned int best_cache(const struct plan_pool *p,
                               const struct plan_packing *k, uint64_t caches,
                               int32_t size)
{
    int32_t best_fit = -1, best_fill = 0;
    unsigned int cache, best = 0;
    uint64_t rest;

    plan_for_each_cache ( cache, rest, caches )
    {
        const struct plan_cache *c = &p->cache[cache];
        int32_t room = most(capacity(c, k), 0), fill;
        int32_t fit = room >= size ? size : room & -PLAN_ONE;

        if ( fit < best_fit )
            continue;

        fill = fit + (k->way == PLAN_KEEP ? c->load :
                      k->way == PLAN_SPREAD ? c->placed : -c->placed);
        if ( c->mine )
            fill -= (int64_t)MARGIN * least(c->mine, fit ?: 1) / (fit ?: 1);
        fill /= (int32_t)c->size[PLAN_CORES];

        if ( fit > best_fit || fill < best_fill )
        {
            best = cache;
            best_fit = fit;
            best_fill = fill;
        }
    }

    return best;
}

/*
 * Take units off @party and put them in @cache, while they fit in @room.  With
 * @staying, take only those that are there already.  Returns their size.
 */
static int32_t fill(struct plan_unit **party, unsigned int cache, int32_t room,
                    bool staying)
{
    struct plan_unit *u;
    int32_t taken = 0;

    while ( (u = *party) )
        if ( (staying && u->cache != cache) || taken + u->size > room )
            party = &u->next_mate;
        else
        {
            u->cache = cache;
            taken += u->size;
            *party = u->next_mate;
        }

    return taken;
}

/* Place the largest party.  Returns the effort, or 0 if none is left. */
unsigned int plan_pack(struct plan_pool *p)
{
    unsigned int rank = PLAN_RANKS, cache, nr_units = 0;
    int32_t size = 0, smallest = PLAN_ONE, room, taken;
    struct plan_unit *party, *u;
    struct plan_packing *k;
    struct plan_cache *c;
    uint64_t caches, rest;

    do {
        if ( !rank-- )
            return 0;
    } while ( !(party = p->parties[rank]) );

    p->parties[rank] = party->next_party;
    k = &p->node[party->node].packing;
    caches = caches_of(p, party);

    plan_for_each_cache ( cache, rest, caches )
        p->cache[cache].mine = 0;

    for ( u = party; u; u = u->next_mate, nr_units++ )
    {
        size += u->size;
        smallest = nr_units ? least(smallest, u->size) : u->size;
        if ( u->cache != PLAN_NO_CACHE )
        {
            p->cache[u->cache].load -= u->size;
            p->cache[u->cache].mine += u->size;
        }
    }

    cache = best_cache(p, k, soft_caches_of(p, party), size);
    if ( capacity(&p->cache[cache], k) < smallest )
        cache = best_cache(p, k, caches, size);
    c = &p->cache[cache];

    /* Each call places some unit, even if no cache has room. */
    room = plan_is_one_cache(caches) ? size : most(capacity(c, k), smallest);
    taken = fill(&party, cache, room, true);
    taken += fill(&party, cache, room - taken, false);

    k->last.split |= party && size - SLACK_TO_ENTER <=
                              (int32_t)c->size[PLAN_CORES] * PLAN_ONE;
    k->surplus = most(k->surplus - most(taken - free_cores(c), 0), 0);
    c->placed += taken;
    c->load += taken;

    for ( u = party; u; u = u->next_mate )
        if ( u->cache != PLAN_NO_CACHE )
            p->cache[u->cache].load += u->size;
    if ( party )
        enqueue(p, party, size - taken);

    return 1 + (hweight64(caches) + nr_units) / 8;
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
