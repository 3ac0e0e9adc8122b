/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The planner's policy: on which node, and in which runqueue, each unit of a
 * cpupool should run.  plan.c describes the planner as a whole.
 *
 * The policy is a function of the structures below.  It takes no lock and uses
 * nothing else of Xen, so its files also compile in user space.
 */
#ifndef __XEN_SCHED_PLAN_POLICY_H__
#define __XEN_SCHED_PLAN_POLICY_H__

#ifdef __XEN__
#include <xen/types.h>
#else
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#endif

/*
 * Loads, shares of time and losses of speed are fixed-point numbers.  PLAN_ONE
 * is one CPU, all of the time, or all of the speed.
 */
#define PLAN_ONE       0x10000
#define PLAN_PERIOD_MS 40
#define PLAN_NODES     64
#define PLAN_NO_NODE   0xff
#define PLAN_NO_QUEUE  0xffff
#define PLAN_NO_CPU    0xffff

/* Why a unit moves.  The values are also the numbers of the trace records. */
enum plan_move {
    PLAN_STAY,
    PLAN_RETURN,        /* To its home, or nearer to it. */
    PLAN_SPILL,         /* To a node that has idle threads. */
    PLAN_EVICT,         /* To make way for a unit that gains more. */
    PLAN_SHARE,         /* To even out CPU time in an overloaded cpupool. */
    PLAN_CORE = 6,      /* From a shared core to an idle one. */
    PLAN_QUEUE,         /* To a less loaded runqueue of the same node. */
};

struct plan_unit {
    struct plan_unit *next;     /* In plan_pool.units. */

    /* Set by the caller before each pass. */
    uint64_t home, allowed;     /* Masks of nodes.  home may be empty. */
    const unsigned long *hard;  /* Bitmaps of CPUs: the affinities that */
    const unsigned long *soft;  /* the user has set. */
    uint32_t weight;
    uint16_t queue;             /* Where it is.  Changed by a move. */
    uint8_t node;               /* Where it is planned.  Changed by a move. */
    uint8_t move;               /* enum plan_move.  Set by a move. */
    uint16_t cpu;               /* Set by a move: one of the new runqueue. */

    /* Private to the policy. */
    struct plan_unit *next_visitor;
    uint32_t mean_run, mean_sleep, sleepless;
    int32_t run, demand, share, variance, rise, lag;
    uint32_t lagged_weight;
    bool hungry;                /* It wants more than its fair share. */
};

struct plan_node {
    /* Set by the caller. */
    uint32_t cores, threads;
    uint16_t first_queue, nr_queues;
    uint8_t distance[PLAN_NODES];

    /*
     * Set by a pass: the nodes that are seldom full, and the nodes that are
     * full clearly less often than this one.
     */
    uint64_t quiet, quieter;

    /* Private to the policy. */
    int32_t load, variance, rise, spread, cost, relief, price;
    uint16_t loss[PLAN_NODES];  /* By running there, with memory here. */
    uint16_t lightest;
    struct plan_unit *visitors;
};

/* The CPUs of one node that share a runqueue. */
struct plan_queue {
    /* Set by the caller. */
    uint16_t cpu;               /* The head of a list: see next_cpu. */
    uint16_t threads;

    /* Private to the policy. */
    int32_t load;
};

struct plan_pool {
    /* Set by the caller, followed by plan_set_topology(). */
    uint64_t nodes;
    uint32_t core_distance;     /* See "sched-numa-core-distance". */
    bool several_queues;        /* Some node has more than one. */
    bool steals;                /* Idle CPUs search other runqueues for work. */
    struct plan_queue *queue;
    const uint16_t *next_cpu;   /* In the same runqueue, or PLAN_NO_CPU. */
    struct plan_node node[PLAN_NODES];

    /* Set by the caller before each pass: the units that have run of late. */
    struct plan_unit *units;
    uint32_t nr_units;

    /* Private to the policy. */
    uint32_t threads, cursor;
    int32_t core_price, moves_left;
    uint64_t level;
    bool overloaded;
};

/* plan-shares.c */
void plan_observe(struct plan_unit *u, int32_t run, int32_t wait,
                  uint32_t asleep_ms);
void plan_shares(struct plan_pool *p);

/* plan-nodes.c */
void plan_set_topology(struct plan_pool *p);
void plan_nodes(struct plan_pool *p);

/* plan-queues.c */
void plan_queues(struct plan_pool *p);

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

#endif /* __XEN_SCHED_PLAN_POLICY_H__ */
