/* SPDX-License-Identifier: LGPL-2.1-only */
/* The host as placement sees it.  Include after libxl_internal.h. */
#ifndef LIBXL_NUMA_HOST_H
#define LIBXL_NUMA_HOST_H

#include "libxl_numa_policy.h"

_hidden uint64_t libxl__nodes_to_mask(const libxl_bitmap *nodemap);
/* nodemap must be initialised, and is allocated here. */
_hidden int libxl__mask_to_nodes(libxl__gc *gc, uint64_t nodes,
                                 libxl_bitmap *nodemap);

/* The domain's node affinity, explicit or derived.  Does not log. */
_hidden int libxl__numa_domain_nodes(libxl__gc *gc, uint32_t domid,
                                     uint64_t *nodes_r);
/* Returns ERROR_NI if the hypervisor does not count. */
_hidden int libxl__numa_domain_memory(libxl__gc *gc, uint32_t domid,
                                      uint64_t memkb_r[NUMA_MAX_NODES]);

/*
 * For a domain that may use those CPUs of the cpupool that are in hard.  That
 * may be NULL, for all; with LIBXL_CPUPOOL_POOLID_ANY, the whole host counts.
 * The load and the reservation of the domain ignored are left out.
 */
_hidden int libxl__numa_snapshot(libxl__gc *gc, uint32_t poolid,
                                 const libxl_bitmap *hard, uint32_t ignored,
                                 numa_host *host);

/*
 * Placement is serialised by the first lock, from snapshot to reservation.
 * While the second is held, the memory that the domain still lacks on those
 * nodes counts as taken.  Both lapse with the process that holds them.
 */
_hidden libxl__flock *libxl__numa_lock_host(libxl__gc *gc);
_hidden libxl__flock *libxl__numa_reserve(libxl__gc *gc, uint32_t domid,
                                          uint64_t nodes);

#endif /* LIBXL_NUMA_HOST_H */

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
