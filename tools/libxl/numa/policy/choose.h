/* SPDX-License-Identifier: LGPL-2.1-only */
/* Ranking sets of nodes as the home of a domain, and choosing the best. */
#ifndef LIBXL_NUMA_CHOOSE_H
#define LIBXL_NUMA_CHOOSE_H

#include "nodemask.h"

#define NUMA_UNREACHABLE 255 /* As a distance. */

/* load is in thousandths of a vcpu, and busy in thousandths of a CPU. */
typedef struct {
    uint64_t eligible;          /* The nodes that may be chosen. */
    struct {
        uint64_t free_kb;       /* What a new domain can really get. */
        uint32_t cores;         /* Cores with a CPU that the domain may use. */
        uint32_t pool_cores;    /* Cores with a CPU in the cpupool. */
        uint64_t load;          /* Online vcpus, shared out by node affinity. */
        uint64_t busy;          /* Recent CPU use of vcpus that prefer it. */
    } node[NUMA_MAX_NODES];
    uint8_t distance[NUMA_MAX_NODES][NUMA_MAX_NODES];
    bool has_siblings;          /* The domain may use 2 threads of each core. */
} numa_host;

typedef struct {
    uint64_t nodes;             /* Its node affinity. */
    uint32_t vcpus;             /* Online. */
    uint32_t busy;
    uint64_t busy_nodes;        /* Where its vcpus prefer to run. */
} numa_domain;

typedef struct {
    uint64_t nodes, free_kb, load, busy;
    uint32_t cores, pool_cores, diameter;

    /* As the home of one domain; set by numa_rate(). */
    /*
     * 1 / spread of the domain's memory is local to a vcpu, as if the memory
     * were striped evenly over spread nodes.
     */
    uint32_t spread;
    /* The distance that spilled memory adds: see rate_spill().  0 if none. */
    uint32_t spill;
    uint32_t device_distance;
    bool out_of_reach;
    bool skips_nearer;          /* See skips_nearer(). */
} numa_set;

typedef struct {
    uint64_t memkb;
    uint32_t vcpus;             /* Online. */
    bool whole;                 /* No memory may spill out of the set. */
    bool striped;               /* It has no virtual nodes. */
    uint64_t devices;           /* The nodes of its PCI devices. */
    uint64_t nodes;             /* The given nodes, or 0 to have them chosen. */
    /* vNUMA: the memory that must be on each node. */
    uint64_t exact_kb[NUMA_MAX_NODES];

    /* For numa_limit(): */
    uint64_t barred;            /* What its own settings rule out. */
    uint64_t last_nodes;        /* If it is rebooting, the nodes that it had. */
    uint64_t closed;            /* Result: closed nodes that it must avoid. */
} numa_request;

/* Why one set is worse than another; the first criterion that differs. */
typedef enum {
    NUMA_NO_WORSE,
    NUMA_SHORT_OF_MEMORY,
    NUMA_SHORT_OF_CORES,
    NUMA_OUT_OF_REACH,
    NUMA_MORE_NODES,
    NUMA_FURTHER_APART,
    NUMA_MORE_LOAD,
    NUMA_LESS_FREE_MEMORY,
    NUMA_HIGHER_NUMBERS,
    NUMA_FURTHER_FROM_DEVICES,
    NUMA_BUSIER,
} numa_flaw;

typedef struct {
    /*
     * The best set, and for each node the best set found that contains it.  A
     * set is empty if nothing fits.
     */
    numa_set best, best_with[NUMA_MAX_NODES];
} numa_choice;

/* Spreads the load over its nodes, by their pool_cores.  sign is 1 or -1. */
void numa_add_load(numa_host *host, const numa_domain *domain, int sign);

/* The nodes that the host has, eligible or not. */
uint64_t numa_present(const numa_host *host);
uint64_t numa_free_kb(const numa_host *host, uint64_t nodes);
/* Those of the nodes that have a core for the domain. */
uint64_t numa_with_cores(const numa_host *host, uint64_t nodes);
/* These nodes, and those that are as near as the nodes of one socket. */
uint64_t numa_near(const numa_host *host, uint64_t nodes);
/*
 * Takes memkb from the nodes' free memory, evenly, as Xen does.  Returns how
 * much of memkb the nodes could not supply.
 */
uint64_t numa_take(numa_host *host, uint64_t nodes, uint64_t memkb);
/* Takes memkb from the nodes that are not in nodes, the nearest first. */
void numa_take_nearby(numa_host *host, uint64_t nodes, uint64_t memkb);
/* If nodes cannot supply memkb, could Xen take the rest from guarded? */
bool numa_spills_to(const numa_host *host, uint64_t nodes, uint64_t memkb,
                    uint64_t guarded);

/*
 * The nodes in out, unless that would leave a domain none of the nodes in
 * reach, on which it can run.  Then its cpupool or its pinning has priority.
 */
static inline uint64_t numa_unless_all(uint64_t reach, uint64_t out)
{
    return reach & ~out ? out : 0;
}

/*
 * Unless the request gives its nodes, takes the barred and the closed nodes out
 * of host->eligible.  Xen would spill to them, so this sets request->whole.
 */
void numa_limit(numa_host *host, numa_request *request, uint64_t closed);

numa_set numa_rate(const numa_host *host, const numa_request *request,
                   uint64_t nodes);
numa_flaw numa_misfit(const numa_host *host, const numa_request *request,
                      const numa_set *set);
/* Why a is worse than b, or NUMA_NO_WORSE.  Both must be rated, and fit. */
numa_flaw numa_worse(const numa_request *request, const numa_set *a,
                     const numa_set *b);
/* Is a no worse than b, but for the criteria that only break ties? */
bool numa_as_fast(const numa_request *request, const numa_set *a,
                  const numa_set *b);
void numa_choose(const numa_host *host, const numa_request *request,
                 numa_choice *choice);

/*
 * now is the host as it is, and possible is the same host with all the memory
 * that could be freed.  Returns how much more memory must come free before the
 * domain can be placed as well as it could be on possible.
 */
uint64_t numa_shortfall(const numa_host *now, const numa_host *possible,
                        const numa_request *request);

#endif /* LIBXL_NUMA_CHOOSE_H */
