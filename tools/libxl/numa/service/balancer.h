/* SPDX-License-Identifier: LGPL-2.1-only */
/* Level 4: what the NUMA balancer has seen, and what it has done. */
#ifndef LIBXL_NUMA_BALANCER_H
#define LIBXL_NUMA_BALANCER_H

#include "numa/policy/balance.h"
#include "numa/service/check.h"

#pragma GCC visibility push(hidden)

/*----- ledger.c -----*/

/* A number of moves, and the memory that they copy. */
typedef struct {
    uint64_t moves, memkb;
} numa_budget;

libxl_numa_balance_totals libxl__numa_ledger_totals(libxl__gc *gc);
/* Only the holder of the balancer's lock may call this. */
int libxl__numa_ledger_add(libxl__gc *gc, uint64_t moved_kb, bool failed);
/* Records that the balancer is alive. */
int libxl__numa_ledger_pass(libxl__gc *gc);
/* What the hourly limits allow after the moves of the last hour. */
numa_budget libxl__numa_budget(libxl__gc *gc,
                               const libxl_numa_balance_limits *limits);
/* Takes a move out of the budget, if that covers it. */
bool libxl__numa_afford(numa_budget *left, uint64_t memkb);
/* As balance_plan, but within the budget.  This changes guests[]. */
int libxl__numa_plan_within(numa_budget left, const balance_terms *terms,
                            const balance_node nodes[NUMA_MAX_NODES],
                            balance_guest *guests, int nr,
                            balance_move moves[BALANCE_MOVES]);

/*----- sample.c -----*/

/* The load of one part of a guest.  The policy takes each part for a guest. */
typedef struct {
    uint32_t domid;
    xen_domain_handle_t handle;
    int part;
    balance_guest policy;
    unsigned int nr;            /* How many of policy.load are valid. */
    uint64_t seen_us;           /* The time of the last sample. */
    uint64_t run_ns, away_ns, node_ns[NUMA_MAX_NODES]; /* Xen's counts then. */
    uint64_t nodes;             /* The part's nodes then. */
    balance_stuck stuck;
    libxl_numa_reason reported; /* The last left_alone that was reported. */
    libxl_numa_cause reported_cause;

    /* These hold for the last sample, and g is in its gc. */
    const numa_guest *g;
    libxl_numa_reason left_alone; /* Why its nodes must not be changed. */
    uint64_t off_limits;
} numa_sample;

typedef struct {
    uint32_t poolid;
    balance_node nodes[NUMA_MAX_NODES];
    uint64_t free_kb[NUMA_MAX_NODES][BALANCE_SAMPLES]; /* The latest first. */
    /* The last reason for making no move that was reported, and its domain. */
    libxl_numa_reason reported;
    uint32_t reported_domid;
} numa_pool_sample;

/* Zeroed at first.  The owner frees both arrays. */
typedef struct {
    numa_sample *parts;         /* In order of domid. */
    numa_pool_sample *pools;
    int nr_parts, nr_pools;
} numa_samples;

int libxl__numa_sample(libxl__gc *gc, const libxl__numa_host *host,
                       numa_samples *samples);

#pragma GCC visibility pop

#endif /* LIBXL_NUMA_BALANCER_H */
