/* SPDX-License-Identifier: LGPL-2.1-only */
/* Sets of NUMA nodes as bit masks.  This file needs nothing from libxl. */
#ifndef LIBXL_NODEMASK_H
#define LIBXL_NODEMASK_H

#include <stdint.h>

/* Xen's own limit on x86, and the width of a mask. */
#define NUMA_MAX_NODES  64
#define NUMA_ALL_NODES  (~UINT64_C(0))
#define NUMA_NODE(node) (UINT64_C(1) << (node))

#define numa_for_each_node(node, nodes)                                  \
    for ((node) = 0; (node) < NUMA_MAX_NODES; (node)++)                  \
        if ((nodes) >> (node) & 1)

#endif /* LIBXL_NODEMASK_H */

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
