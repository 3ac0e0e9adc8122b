/* SPDX-License-Identifier: LGPL-2.1-only */
/*
 * Which guests to move between nodes: pure functions of what has been seen,
 * which need nothing from libxl.  Loads are in thousandths of a CPU, and sets
 * of nodes are bit masks.
 */
#ifndef XL_BALANCE_POLICY_H
#define XL_BALANCE_POLICY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define BALANCE_NODES   64
#define BALANCE_SAMPLES 3
#define BALANCE_MOVES   8 /* In one pass. */

/* One cpupool's part of a node. */
typedef struct {
    uint64_t free_kb;
    uint32_t cpus;
    uint32_t cores;
    /* Kept by balance_observe(): */
    uint32_t crowded_s;             /* The samples in a row that were crowded. */
    uint32_t surely_s;              /* Without the first and the last. */
} balance_node;

typedef struct {
    uint64_t nodes;
    uint64_t memkb;
    uint64_t stray_kb;              /* Outside its nodes, and able to move. */
    uint32_t load[BALANCE_SAMPLES]; /* CPU time used; the latest is first. */
    uint32_t away;                  /* Of the latest, outside its nodes. */
    uint32_t vcpus;
    bool movable;                   /* Its memory. */
    bool keeps_nodes;
    uint32_t main_node;             /* Where most of its memory is ... */
    uint64_t main_kb;               /* ... and how much. */
} balance_guest;

typedef enum {
    BALANCE_MOVE,   /* guest goes to node. */
    BALANCE_SWAP,   /* Likewise, and other takes its place. */
    BALANCE_GATHER, /* guest's stray memory comes home. */
    BALANCE_NARROW, /* guest gives up its other nodes for its main one. */
    BALANCE_RESETTLE, /* guest leaves a node that cannot hold all of it. */
} balance_kind;

typedef struct {
    balance_kind kind;
    uint32_t guest, other;          /* Indices. */
    uint32_t from, to;
    uint32_t gain;                  /* Load that no longer has to run away. */
} balance_move;

/* Each node's load in one sample.  A guest without a home is in none. */
void balance_loads(const balance_node nodes[BALANCE_NODES],
                   const balance_guest *guests, size_t nr, unsigned int sample,
                   int64_t load_r[BALANCE_NODES]);

/* The latest sample stands for this many seconds. */
void balance_observe(balance_node nodes[BALANCE_NODES],
                     const balance_guest *guests, size_t nr, uint32_t seconds);

/*
 * Returns how many moves to make, in order.  A guest is in at most one.
 * mib_per_s is the limit on copying, or 0.
 */
size_t balance_plan(const balance_node nodes[BALANCE_NODES],
                    const balance_guest *guests, size_t nr, uint32_t mib_per_s,
                    balance_move moves_r[BALANCE_MOVES]);

/* Is there the memory for a, which is on from, and b to change places? */
bool balance_can_swap(const balance_node *from, const balance_node *to,
                      const balance_guest *a, const balance_guest *b);

#endif /* XL_BALANCE_POLICY_H */

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
