/* SPDX-License-Identifier: GPL-2.0-only */
/* The planner's private state.  The cpupool lock guards it.  See plan.c. */
#ifndef __XEN_SCHED_PLAN_STATE_H__
#define __XEN_SCHED_PLAN_STATE_H__

#include "plan.h"

/* What the planner keeps for a unit, on cache lines that only it writes. */
struct unit_plan {
    struct plan_unit policy;
    struct unit_plan *next;     /* In planner_state.list. */
    struct sched_unit *unit;
    s_time_t seen;              /* When it was last observed. */
    uint64_t run, wait;         /* The sums of its vCPUs' runstate times. */
    bool active;                /* It was part of the last pass. */
    bool strayed;               /* It was off its planned node then. */
    bool outside;               /* It was running outside its planned cache. */
    bool assigned;              /* Its soft affinity is its cache's CPUs. */
} __cacheline_aligned;

/* The part of a planner that is allocated when its cpupool first needs it. */
struct planner_state {
    struct sched_node nodes[MAX_NUMNODES];  /* Not private: see plan.h. */
    struct plan_pool pool;

    /* What the last survey found. */
    cpumask_t cpus;             /* Those that the policy counts. */
    cpumask_t reserved;         /* The rest of the cpupool's. */
    cpumask_t others;           /* Those of guests without a home. */
    cpumask_t valid;            /* All of the cpupool's. */
    bool valid_is_new;          /* They are not those of the survey before. */
    bool has_soft;

    /* The pass that is under way. */
    enum {
        PASS_NONE, PASS_SURVEY, PASS_SURVEY_CACHES, PASS_OBSERVE, PASS_SHARE,
        PASS_DECIDE, PASS_GROUP, PASS_PACK, PASS_GATHER,
    } stage;
    struct sched_unit *unit;    /* The next to be surveyed or observed. */
    struct unit_plan *list;     /* Those that have been observed. */
    struct unit_plan *cursor;   /* The next of them in this stage. */
    unsigned int nr_listed, nr_decided;
    int returns_left;           /* How many strays it may still fetch. */
    bool needs_another;

    /* Decisions start here, so that units take turns at being moved. */
    struct unit_plan *first;
    unsigned int turn, next_turn;   /* Its number, in the order of observing. */
};

/* plan-topology.c */
uint64_t plan_nodes_of(const cpumask_t *cpus);
uint64_t plan_caches_of(const cpumask_t *cpus);
void plan_describe_cpus(struct scheduler *ops);

/* plan-move.c */
unsigned int plan_settle(struct planner_state *state, struct unit_plan *plan);
unsigned int plan_gather(struct planner_state *state, struct unit_plan *plan);

/* plan-pass.c */
void plan_begin_pass(struct scheduler *ops, bool survey);
bool plan_continue_pass(struct scheduler *ops, s_time_t now);

#endif /* __XEN_SCHED_PLAN_STATE_H__ */
