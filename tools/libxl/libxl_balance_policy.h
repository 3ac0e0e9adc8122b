/* SPDX-License-Identifier: LGPL-2.1-only */
/*
 * Which guests to move between nodes: pure functions of what has been seen,
 * which need nothing from libxl.  Loads are in thousandths of a CPU, and sets
 * of nodes are bit masks.
 */
#ifndef LIBXL_BALANCE_POLICY_H
#define LIBXL_BALANCE_POLICY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "libxl_nodemask.h"

#define BALANCE_SAMPLES 3
#define BALANCE_MOVES   8 /* The most in one pass. */

/*
 * One cpupool's part of a node.  It is crowded while the guests that have their
 * home on it use more CPU time than it has, and so run partly elsewhere.
 */
typedef struct {
    uint64_t free_kb;
    uint32_t cpus;
    uint32_t cores;
    /* Kept by balance_observe(), in seconds: */
    uint32_t crowded_s;         /* The length of the run of crowded samples. */
    uint32_t min_crowded_s;     /* A lower bound: the first and last sample may */
                                /* be only partly crowded. */
} balance_node;

typedef struct {
    uint64_t nodes;                 /* Its home. */
    uint64_t memkb;
    uint64_t stray_kb;              /* Movable memory outside its nodes. */
    uint32_t load[BALANCE_SAMPLES]; /* CPU time used; the latest is first. */
    uint32_t away;                  /* The part of load[0] outside its nodes. */
    uint32_t vcpus;
    bool movable;                   /* Its memory may be moved. */
    bool keeps_nodes;               /* Its nodes must not be changed. */
    uint32_t main_node;             /* The node with most of its memory. */
    uint64_t main_kb;               /* How much that node has. */
} balance_guest;

typedef enum {
    BALANCE_MOVE,     /* guest moves from node from to node to. */
    BALANCE_SWAP,     /* The same, and other moves the opposite way. */
    BALANCE_GATHER,   /* guest's stray memory moves to its nodes. */
    BALANCE_NARROW,   /* guest gives up its other nodes for its main one, to. */
    BALANCE_RESETTLE, /* guest's node cannot hold all of it, and node to can. */
} balance_kind;

typedef struct {
    balance_kind kind;
    uint32_t guest, other;          /* Indices into the array of guests. */
    uint32_t from, to;
    uint32_t gain;                  /* Load that no longer has to run away. */
} balance_move;

/* These are not part of libxl's interface.  Tests export them. */
#ifndef NUMA_POLICY_EXPORTED
#pragma GCC visibility push(hidden)
#else
#pragma GCC visibility push(default)
#endif

/* Each node's load in one sample.  A guest without a home counts on no node. */
void balance_loads(const balance_node nodes[NUMA_MAX_NODES],
                   const balance_guest *guests, size_t nr, unsigned int sample,
                   int64_t load_r[NUMA_MAX_NODES]);

/* Updates how long each node has been crowded, after a sample of this length. */
void balance_observe(balance_node nodes[NUMA_MAX_NODES],
                     const balance_guest *guests, size_t nr, uint32_t seconds);

/*
 * Fills in the moves to make, in order, and returns their number.  A guest is in
 * at most one.  mib_per_s is the limit on copying, or 0.
 */
size_t balance_plan(const balance_node nodes[NUMA_MAX_NODES],
                    const balance_guest *guests, size_t nr, uint32_t mib_per_s,
                    balance_move moves_r[BALANCE_MOVES]);

/* Is there enough free memory to swap a, which is on from, with b on to? */
bool balance_can_swap(const balance_node *from, const balance_node *to,
                      const balance_guest *a, const balance_guest *b);

#pragma GCC visibility pop

#endif /* LIBXL_BALANCE_POLICY_H */

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
