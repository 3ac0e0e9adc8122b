/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The shim's parts, to each other.  They are compiled on Xen's own headers,
 * which clash with libc's; libc.c is the exception.
 */
#ifndef SIM_H
#define SIM_H

#include <xen/sched.h>

#include "../common/sched/private.h"
#include "libc.h"

/* Separate streams, so that one more trylock does not change the workload. */
static inline uint32_t sim_random(uint64_t *state, uint32_t below)
{
    *state = *state * 6364136223846793005UL + 1442695040888963407UL;

    return (*state >> 32) * below >> 32;
}

#define SIM_MAX_CACHES 96

extern uint64_t sim_seed, sim_jitter;

/* What speed depends on.  See docs/simulator.md. */
extern struct model {
    unsigned int smt;       /* The work of a core's two threads, in 1/1000. */
    s_time_t move;          /* Work lost at a move between nodes. */
    s_time_t lock;          /* How long a lock is held at least. */
    /* These three are 0 on a host whose nodes have no caches of their own. */
    s_time_t cache_move;    /* Work lost at a move within a node. */
    unsigned int split;     /* Added to work's time, in 1/1000, if the guest's */
                            /* other busy vCPUs are all in other caches. */
    unsigned int crowd;     /* Likewise, if the cache's other threads are busy. */
    /* How long work takes on one node with memory on another, in 1/1000. */
    unsigned int slowdown[MAX_NUMNODES][MAX_NUMNODES];
} sim_model;

/* What each vCPU of a guest does.  See guests.c. */
struct behaviour {
    s_time_t burst, sleep, io;
    enum { ALONE, TEAM_BLOCKS, TEAM_SPINS } team;
    s_time_t busy, rest;    /* The lengths of its phases, or 0. */
    s_time_t turn;          /* If not 0, they are exact, and start then. */
};

/* machine.c */
void machine_run(void (*control)(void));
void machine_add_cpu(unsigned int cpu);
void machine_poke(unsigned int cpu);
void machine_sleep(s_time_t duration);
s_time_t machine_time(void);
void machine_spend(s_time_t duration);
bool machine_is_toolstack(void);
extern uint64_t sim_decisions, sim_decision_hash, sim_timers, sim_busy_timers;

/* lines.c */
bool lines_wait_for_lock(const spinlock_t *lock, bool try);
void lines_release_lock(const spinlock_t *lock);
extern uint64_t sim_remote_locks, sim_remote_lines;

/* locks.c */
extern s_time_t sim_longest_stall;
/* Is a pCPU stalled on its way to a lock in this memory? */
bool locks_awaited(const void *memory, size_t size);
void locks_forget(const void *memory, size_t size);

/* hypervisor.c */
extern uint8_t sim_distance[MAX_NUMNODES][MAX_NUMNODES];
extern unsigned int sim_cache[NR_CPUS], sim_nr_caches;
extern bool sim_verbose;
extern long sim_allocations;
void hypervisor_param(const char *name, const char *value);
void hypervisor_boot(void);
struct domain *hypervisor_create(domid_t id, unsigned int vcpus,
                                 unsigned int pool, unsigned int failing);
void hypervisor_destroy(struct domain *d);
void hypervisor_end_grace_period(void);

/* guests.c */
void guests_add(struct domain *d, struct behaviour does,
                unsigned long memory_nodes);
void guests_remove(struct domain *d);
s_time_t guests_enter(void);
void guests_leave(unsigned int cpu);

/* report.c */
void report_sample(s_time_t period);
void report_print(void);

#endif
