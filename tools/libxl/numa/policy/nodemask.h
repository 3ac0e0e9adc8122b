/* SPDX-License-Identifier: LGPL-2.1-only */
/*
 * Level 0 of libxl's NUMA code: the policies.  They are pure functions of plain
 * data, and need nothing from libxl.  Sets of nodes are bit masks.
 */
#ifndef LIBXL_NODEMASK_H
#define LIBXL_NODEMASK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Xen's own limit on x86, and the width of a mask. */
#define NUMA_MAX_NODES  64
#define NUMA_ALL_NODES  (~UINT64_C(0))
#define NUMA_NODE(node) (UINT64_C(1) << (node))

#define numa_for_each_node(node, nodes)                                  \
    for ((node) = 0; (node) < NUMA_MAX_NODES; (node)++)                  \
        if ((nodes) >> (node) & 1)

#define numa_weight(nodes) __builtin_popcountll(nodes)
#define numa_first(nodes)  __builtin_ctzll(nodes)

/* a - b, or 0 if b is larger. */
static inline uint64_t numa_less(uint64_t a, uint64_t b)
{
    return a > b ? a - b : 0;
}

#endif /* LIBXL_NODEMASK_H */
