/* SPDX-License-Identifier: LGPL-2.1-only */
/* The host as placement sees it.  Include after libxl_internal.h. */
#ifndef LIBXL_NUMA_HOST_H
#define LIBXL_NUMA_HOST_H

#include "libxl_nodes.h"
#include "libxl_numa_policy.h"

/* On a host with one node, nothing is placed, reserved or borrowed. */
_hidden bool libxl__numa_is_one_node(libxl__gc *gc);

/*
 * Is cpu the first thread of its core that is in both a and b?  A NULL set
 * stands for every CPU.
 */
_hidden bool libxl__stands_for_core(const libxl_cputopology *cpus, int cpu,
                                    const libxl_bitmap *a,
                                    const libxl_bitmap *b);

/* Keys for libxl__numa_xs_path, which placement writes for a domain. */
#define NUMA_XS_VCPUS  "vcpus"  /* How many vcpus its config has online. */
/* The domain's nodes, in hex.  Written only if no set of nodes fitted. */
#define NUMA_XS_NO_FIT "no-fit"

/*
 * Describes the host as seen by a domain in cpupool poolid whose hard affinity
 * is hard.  LIBXL_CPUPOOL_POOLID_ANY and NULL each stand for all CPUs.  ignored
 * is the id of a domain whose load and reservations are left out.
 */
_hidden int libxl__numa_snapshot(libxl__gc *gc, uint32_t poolid,
                                 const libxl_bitmap *hard, uint32_t ignored,
                                 numa_host *host);

/* One domain's part in the snapshot's load. */
_hidden int libxl__numa_read_load(libxl__gc *gc, const libxl_dominfo *d,
                                  numa_domain *load);

/* Memory that a domain is about to take: see libxl_numa_reserve.c. */
typedef struct {
    uint32_t domid;
    uint64_t nodes;
    uint64_t memkb;             /* The total that it is to have on nodes. */
    bool strict;                /* The domain may use no other nodes. */
    bool building;              /* Being built: may spill to other nodes. */

    /* Set by libxl__numa_reservations: */
    uint64_t lacking_kb;        /* The part of memkb that it has yet to take. */
    uint64_t elsewhere_kb;      /* What it has on other nodes. */
} libxl__numa_reservation;

/*
 * *held is NULL, or a reservation that the new one replaces.  If the new one
 * cannot be made, this warns and sets *held to NULL, and the caller carries on.
 */
_hidden void libxl__numa_reserve(libxl__gc *gc,
                                 const libxl__numa_reservation *r,
                                 libxl__flock **held);
/* Idempotent. */
_hidden void libxl__numa_unreserve(libxl__flock **held);
/* Lists the reservations that are held.  ignored is a domid to leave out. */
_hidden libxl__numa_reservation *libxl__numa_reservations(libxl__gc *gc,
                                                          uint32_t ignored,
                                                          int *nr_r);

#endif /* LIBXL_NUMA_HOST_H */

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
