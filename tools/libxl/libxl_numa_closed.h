/* SPDX-License-Identifier: LGPL-2.1-only */
/* Nodes closed to automatic domains.  Include after libxl_internal.h. */
#ifndef LIBXL_NUMA_CLOSED_H
#define LIBXL_NUMA_CLOSED_H

#include "libxl_nodes.h"

/* If the list cannot be read, this warns, and takes every node to be open. */
_hidden uint64_t libxl__closed_nodes(libxl__gc *gc);

#endif /* LIBXL_NUMA_CLOSED_H */

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
