/* SPDX-License-Identifier: LGPL-2.1-only */
/* Choosing which guests to move.  Loads are in thousandths of a CPU. */
#ifndef LIBXL_NUMA_BALANCE_H
#define LIBXL_NUMA_BALANCE_H

#include "nodemask.h"

#define BALANCE_SAMPLES 3
#define BALANCE_MOVES   8 /* The most in one pass. */

/* A smaller load is noise, and a smaller gain is not worth a move. */
#define BALANCE_LEAST_GAIN 250

/*
 * One cpupool's part of a node.  The node is crowded while the guests whose
 * home is on it keep more CPUs busy than it has cores, and partly run away from
 * home, where Xen has found them idle cores or threads.
 */
typedef struct {
    uint64_t free_kb;
    uint32_t cpus;                  /* Online threads that guests may use. */
    uint32_t cores;
    /* Kept by balance_observe(), in seconds: */
    /* Total length of the latest unbroken series of crowded samples. */
    uint32_t crowded_s;
    /* A lower bound: the first and last sample may be only partly crowded. */
    uint32_t min_crowded_s;
} balance_node;

typedef struct {
    uint64_t nodes;                 /* The nodes of the guest's home. */
    uint64_t memkb;
    uint64_t stray_kb;              /* Movable memory outside its nodes. */
    uint32_t load[BALANCE_SAMPLES]; /* CPU time used; the latest is first. */
    uint32_t away;                  /* The part of load[0] outside its nodes. */
    uint32_t vcpus;
    bool movable;                   /* Its memory may be moved. */
    bool keeps_nodes;               /* Its nodes must not be changed. */
    uint64_t barred;                /* Nodes that it may not move to. */
    uint64_t kb_on[NUMA_MAX_NODES];
    /* Each node's share of its latest CPU time, in thousandths. */
    uint16_t ran_on[NUMA_MAX_NODES];
} balance_guest;

typedef enum {
    BALANCE_MOVE,     /* .guest moves from node .from to node .to. */
    BALANCE_SWAP,     /* As BALANCE_MOVE, and .other moves the opposite way. */
    BALANCE_GATHER,   /* .guest's stray memory moves to its nodes. */
    BALANCE_NARROW,   /* .guest keeps only one of its nodes, .to. */
    BALANCE_RESETTLE, /* .guest does not fit on its node: it moves to .to. */
    BALANCE_MAKE_ROOM, /* As BALANCE_MOVE, to free memory for .other. */
} balance_kind;

typedef struct {
    balance_kind kind;
    uint32_t guest, other;          /* Indices into the array of guests. */
    uint32_t from, to;
    /* How much less load runs away from home. */
    uint32_t gain;
    /* This move and the one before it may need memory that the other frees. */
    bool with_last;
} balance_move;

typedef struct {
    uint32_t mib_per_s;             /* Limits the rate of copying, unless 0. */
    uint32_t least_gain;            /* Of a move off a crowded node. */
} balance_terms;

/* The memory that a guest's last move had to leave behind.  Zeroed at first. */
typedef struct {
    uint64_t memkb;
    uint64_t since_s;
    uint32_t retries;
} balance_stuck;

/* How much of the memory outside a guest's nodes is worth a try now. */
uint64_t balance_stray_kb(balance_stuck *stuck, uint64_t outside_kb,
                          uint64_t now_s);

/* Each node's load in one sample. */
void balance_loads(const balance_node nodes[NUMA_MAX_NODES],
                   const balance_guest *guests, size_t nr, unsigned int sample,
                   int64_t load_r[NUMA_MAX_NODES]);

/*
 * Updates how long each node has been crowded.  seconds is the length of the
 * latest sample.
 */
void balance_observe(balance_node nodes[NUMA_MAX_NODES],
                     const balance_guest *guests, size_t nr, uint32_t seconds);

/*
 * Fills in the moves to make, in order, and returns their number.  No guest is
 * in more than one move.
 */
size_t balance_plan(const balance_node nodes[NUMA_MAX_NODES],
                    const balance_guest *guests, size_t nr,
                    const balance_terms *terms,
                    balance_move moves_r[BALANCE_MOVES]);

#endif /* LIBXL_NUMA_BALANCE_H */
