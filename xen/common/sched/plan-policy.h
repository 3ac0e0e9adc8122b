/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The planner's policy: on which node each unit of a cpupool should run, and in
 * which of its last-level caches.  plan.c describes the planner as a whole.
 *
 * The policy is a function of the structures below.  It takes no lock and uses
 * nothing else of Xen, so its files also compile in user space.  No function
 * goes through the units, so the caller can pause between any two calls:
 *
 *     plan_begin();
 *     for each unit:        plan_observe(); plan_add();
 *     while ( plan_needs_shares() )
 *         for each unit:    plan_share();
 *     plan_appraise();
 *     for each unit:        plan_decide(), and carry out plan_pool.moved.
 *
 * and then, if a node has several caches:
 *
 *     plan_begin_packing();
 *     for each unit:        plan_group();
 *     plan_end_grouping();
 *     while ( plan_pack() ) ;
 */
#ifndef __XEN_SCHED_PLAN_POLICY_H__
#define __XEN_SCHED_PLAN_POLICY_H__

#ifdef __XEN__
#include <xen/bitops.h>
#include <xen/string.h>
#include <xen/types.h>
#else
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#define hweight64 __builtin_popcountll
#endif

/*
 * Loads, shares of time and losses of speed are fixed-point numbers.  PLAN_ONE
 * is one CPU, all of the time, or all of the speed.
 */
#define PLAN_ONE       0x10000
#define PLAN_PERIOD_MS 40
#define PLAN_NODES     64
#define PLAN_CACHES    64
#define PLAN_NO_CACHE  0xff

/*
 * Each pass is a sample of which units are awake: running, or waiting to.  The
 * last 64 samples are kept, as one bit each of a word.
 */
typedef uint64_t plan_samples_t;
#define PLAN_SAMPLE    (PLAN_ONE / 64)

/* The levels of the machine within a node: what a unit can have to itself. */
enum plan_level { PLAN_CORES, PLAN_THREADS, PLAN_LEVELS };

/* Why a unit moves.  The values are also the numbers of the trace records. */
enum plan_move {
    PLAN_STAY,
    PLAN_RETURN,        /* To its home, or nearer to it. */
    PLAN_SPILL,         /* To a node or cache that has idle threads. */
    PLAN_EVICT,         /* To make way for a unit that gains more. */
    PLAN_SHARE,         /* To even out CPU time in an overloaded cpupool. */
    PLAN_CORE = 6,      /* From a shared core to an idle one. */
    PLAN_QUEUE,         /* To take turns at a node's fuller runqueue. */
    PLAN_CACHE,         /* It is given another cache. */
    PLAN_GATHER,        /* Into the part of its node that it prefers. */
};

struct plan_unit {
    /* Set by the caller before plan_observe(). */
    uint64_t home, allowed;     /* Masks of nodes.  home may be empty. */
    uint64_t caches;            /* A mask of those that it may be given. */
    uint64_t soft_caches;       /* Those of them that come first. */
    bool pinned;                /* The planner cannot change its share. */
    uint32_t weight;
    const void *guest;          /* Equal for the units of one guest. */
    const void *queue;          /* Equal for the units of one runqueue. */
    uint8_t node;               /* Where it is planned.  Changed by a move. */
    uint8_t last_cache;         /* Where it last ran. */

    /* PLAN_NO_CACHE at first.  Set by plan_group() and plan_pack(). */
    uint8_t cache;

    /* Set by a move. */
    uint8_t move;               /* enum plan_move */
    struct plan_unit *next_moved;

    /* Private to the policy. */
    struct plan_unit *next_visitor, *next_mate, *next_party;
    plan_samples_t awake;
    plan_samples_t favoured;    /* The same, if it is favoured; or none. */
    uint32_t mean_run, mean_sleep, sleepless, quiet_ms;
    int32_t run, demand, share, load, lag, size;
    uint32_t lagged_weight;
    bool hungry;                /* It wants more than its fair share. */
    bool resting;               /* It has gone quiet, so needs no cache. */
};

/* The samples in which a node's units fill some CPUs, and overfill them. */
struct plan_crowd {
    plan_samples_t full, over;
};

/* The units furthest from their shares, in a node or a cache. */
struct plan_turns {
    struct plan_unit *behind, *ahead;
};

struct plan_cache {
    /* Set by the caller. */
    uint32_t size[PLAN_LEVELS];

    /* Private to the policy: sums of the units' sizes. */
    int32_t load, limit;
    int32_t placed, mine;       /* In this pass; of the party in hand. */
    struct plan_turns turns;
};

#define PLAN_PARTY_BITS 7
#define PLAN_RANKS      19

/* What plan-caches.c keeps for a node. */
struct plan_packing {
    struct plan_party {
        struct plan_unit *first;
        uint32_t nr_units;
        int32_t mean, lack, busy;
        plan_samples_t awake[PLAN_PARTY_BITS];
    } party;                    /* The one that is being formed. */
    int32_t demand, mean, usual, size;  /* Of all parties. */
    int32_t swing;              /* Their peaks less their usual loads. */
    int32_t surplus;

    /* Which cache a party prefers, of those in which it fits. */
    enum plan_way {
        PLAN_KEEP,              /* The emptiest, counting all other parties. */
        PLAN_SPREAD,            /* The same, counting only the larger ones. */
        PLAN_TIGHT,             /* The fullest, counting those. */
    } way;

    /* What lasts from pass to pass. */
    struct {
        int32_t stretch;        /* The part of its swing in a party's size. */
        bool split;             /* A party was split that a cache could hold. */
        enum plan_way way;      /* The last that was tried, for this size. */
        int32_t size;
    } last;
};

struct plan_node {
    /* Set by the caller, followed by plan_set_topology(). */
    uint32_t size[PLAN_LEVELS];
    uint64_t caches;            /* A mask.  Empty unless there are several. */
    uint32_t reserved;          /* Further threads, such as dom0's own. */
    uint8_t distance[PLAN_NODES];

    /*
     * Set by plan_appraise().  A unit from another node may take an idle core,
     * or thread, only while least_idle of this node's threads are idle.
     */
    struct plan_crowd crowd[PLAN_LEVELS];
    uint16_t least_idle[PLAN_LEVELS];

    /* Set by plan_add().  See plan-nodes.c for which units are favoured. */
    bool has_favoured;

    /* Set by plan_end_grouping().  No cache has a core to spare. */
    bool short_of_cores;

    /* Private to the policy. */
    uint16_t loss[PLAN_NODES];  /* By running there, with memory here. */
    plan_samples_t awake[32];   /* How many units are: a word for each bit. */
    plan_samples_t favoured[32];        /* The same, of the favoured units. */
    struct plan_crowd favoured_crowd;   /* Those against the threads. */
    int32_t load;
    uint32_t leaver_weight, next_leaver_weight;     /* See may_leave(). */
    struct plan_unit *visitors;
    struct plan_turns turns;
    struct plan_packing packing;
};

struct plan_pool {
    /* Set by the caller, followed by plan_set_topology(). */
    uint64_t nodes;
    uint32_t core_distance;     /* See "sched-numa-core-distance". */
    struct plan_node node[PLAN_NODES];
    struct plan_cache cache[PLAN_CACHES];

    /* The caller counts its complete passes here. */
    uint32_t passes;

    /* Set by plan_decide().  The caller empties the list. */
    struct plan_unit *moved;

    /* Private to the policy. */
    uint32_t threads, nr_units, rounds;
    int32_t core_price, moves_left, effort_left;
    plan_samples_t room[PLAN_LEVELS];   /* When some node is not full. */
    uint64_t level;
    uint32_t least_weight, next_least_weight;   /* Of the hungry units. */
    bool overloaded, has_room;  /* Some node has less load than threads. */
    struct plan_sums {
        int64_t demand, hungry_run, hungry_weight;
        int64_t satisfied, given, weight;
    } sum;
    struct plan_unit *parties[PLAN_RANKS];      /* Not yet placed, by size. */
};

/* plan-shares.c */
void plan_observe(const struct plan_pool *p, struct plan_unit *u, int32_t run,
                  int32_t wait, bool awake, uint32_t asleep_ms);
bool plan_needs_shares(struct plan_pool *p);
void plan_share(struct plan_pool *p, struct plan_unit *u);
const struct plan_unit *plan_turn(struct plan_pool *p,
                                  const struct plan_unit *u);

/* plan-nodes.c */
void plan_set_topology(struct plan_pool *p);
void plan_begin(struct plan_pool *p);
void plan_add(struct plan_pool *p, struct plan_unit *u);
void plan_appraise(struct plan_pool *p);
unsigned int plan_decide(struct plan_pool *p, struct plan_unit *u);

/* plan-caches.c */
void plan_begin_packing(struct plan_pool *p);
void plan_group(struct plan_pool *p, struct plan_unit *u);
void plan_end_grouping(struct plan_pool *p);
unsigned int plan_pack(struct plan_pool *p);

/*
 * @digits counts units in all samples at once, with a word for each binary
 * digit.  Add 1, or subtract it, in each of @samples.
 */
static inline void plan_count(plan_samples_t *digits, plan_samples_t samples,
                              bool add)
{
    for ( ; samples; digits++ )
    {
        *digits ^= samples;
        samples &= add ? ~*digits : *digits;
    }
}

/* Has the pass used up its moves or its effort? */
static inline bool plan_is_spent(const struct plan_pool *p)
{
    return p->moves_left <= 0 || p->effort_left <= 0;
}

#define plan_first_node(mask) ((unsigned int)__builtin_ctzll(mask))
#define plan_for_each_node(node, rest, mask)                            \
    for ( (rest) = (mask); (rest) && ((node) = plan_first_node(rest), true); \
          (rest) &= (rest) - 1 )

static inline bool plan_has_node(uint64_t mask, unsigned int node)
{
    return (mask >> node) & 1;
}

static inline bool plan_is_one_node(uint64_t mask)
{
    return !(mask & (mask - 1));
}

#define plan_for_each_cache plan_for_each_node
#define plan_has_cache      plan_has_node
#define plan_is_one_cache   plan_is_one_node

#endif /* __XEN_SCHED_PLAN_POLICY_H__ */
