/* SPDX-License-Identifier: LGPL-2.1-only */
/*
 * Choosing nodes for a domain: pure functions of a snapshot of the host, which
 * need nothing from libxl.  Sets of nodes are bit masks.
 */
#ifndef LIBXL_NUMA_POLICY_H
#define LIBXL_NUMA_POLICY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define NUMA_MAX_NODES   64
#define NUMA_UNREACHABLE 255 /* As a distance. */

#define numa_for_each_node(node, nodes)                                  \
    for ((node) = 0; (node) < NUMA_MAX_NODES; (node)++)                  \
        if ((nodes) >> (node) & 1)

typedef struct {
    uint64_t eligible;          /* The nodes that may be chosen. */
    struct {
        uint64_t free_kb;       /* What a new domain can really get. */
        uint32_t cores;         /* With a CPU that the domain may use. */
        uint32_t pool_cores;    /* With a CPU in the cpupool. */
        uint64_t load;          /* In thousandths of a vcpu. */
    } node[NUMA_MAX_NODES];
    uint8_t distance[NUMA_MAX_NODES][NUMA_MAX_NODES];
} numa_host;

typedef struct {
    uint64_t nodes;
    uint32_t vcpus;
} numa_domain;

typedef struct {
    uint64_t nodes, free_kb, load;
    uint32_t cores, pool_cores, diameter;
} numa_set;

typedef struct {
    uint64_t memkb;
    uint32_t vcpus;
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
} numa_flaw;

typedef struct {
    /* Each has no nodes if no set fits. */
    numa_set best, best_with[NUMA_MAX_NODES];
} numa_choice;

/* These are not part of libxl's interface.  A test may say otherwise. */
#ifndef NUMA_POLICY_EXPORTED
#pragma GCC visibility push(hidden)
#else
#pragma GCC visibility push(default)
#endif

/* Spreads each domain's vcpus over its nodes, by their pool_cores. */
void numa_add_load(numa_host *host, const numa_domain *domains, size_t nr);

numa_set numa_set_of(const numa_host *host, uint64_t nodes);
numa_flaw numa_misfit(const numa_host *host, const numa_request *request,
                      const numa_set *set);
/* For two sets that fit. */
numa_flaw numa_worse(const numa_request *request, const numa_set *a,
                     const numa_set *b);
void numa_choose(const numa_host *host, const numa_request *request,
                 numa_choice *choice);

#pragma GCC visibility pop

#endif /* LIBXL_NUMA_POLICY_H */

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
