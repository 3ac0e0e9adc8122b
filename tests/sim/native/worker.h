/* SPDX-License-Identifier: GPL-2.0-only */
/* A vCPU as the simulator sees it: what it does, and what is measured of it. */
#ifndef SIM_WORKER_H
#define SIM_WORKER_H

#include "sim.h"

struct worker {
    struct vcpu *vcpu;
    struct guest *guest;
    unsigned int slowdown[MAX_NUMNODES];    /* In thousandths. */
    uint64_t random;
    struct timer alarm;
    s_time_t work_left, cold, woken_at, waiting, waiting_by_idler;
    int node, cache;                        /* Where it last ran, or -1. */
    bool spinning;                          /* At its team's barrier. */
    bool parked;                            /* Until the next busy phase. */

    /* The requests that a dom0 vCPU has to serve, and a guest's place there. */
    struct list_head requests, request;
    bool completing;

    struct figures {
        s_time_t time[MAX_NUMNODES], work, longest_wait, longest_wait_by_idler;
        s_time_t cache_time[SIM_MAX_CACHES];
        unsigned int wakes, moves, cache_moves;
    } seen;
};

struct guest {
    struct behaviour does;
    unsigned int nr_workers, arrived;       /* At the barrier. */
    struct timer phase;
    s_time_t phase_ends;
    bool resting;
    uint64_t random;
    struct worker workers[];
};

/* guests.c */
struct worker *worker_of(const struct vcpu *v);
void guests_charge(unsigned int cpu);

/* report.c */
void report_latency(const struct worker *w, s_time_t latency);

#endif
