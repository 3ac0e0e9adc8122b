/* SPDX-License-Identifier: LGPL-2.1-only */
/* The host as placement sees it.  Include after libxl_internal.h. */
#ifndef LIBXL_NUMA_HOST_H
#define LIBXL_NUMA_HOST_H

#include "libxl_numa_policy.h"

#define KB_A_PAGE (XC_PAGE_SIZE / 1024)

_hidden uint64_t libxl__nodes_to_mask(const libxl_bitmap *nodemap);
/* nodemap must be initialised, and is allocated here. */
_hidden int libxl__mask_to_nodes(libxl__gc *gc, uint64_t nodes,
                                 libxl_bitmap *nodemap);

/* Nothing is placed, reserved or borrowed on such a host. */
_hidden bool libxl__numa_is_one_node(libxl__gc *gc);

/* For messages: "0,2". */
_hidden const char *libxl__numa_nodes_text(libxl__gc *gc, uint64_t nodes);

/* What placement notes about a domain in xenstore. */
#define NUMA_XS_VCPUS  "vcpus"  /* How many its config has online. */
#define NUMA_XS_NO_FIT "no-fit" /* Its home, in hex, if no set of nodes fitted. */
_hidden const char *libxl__numa_xs_path(libxl__gc *gc, uint32_t domid,
                                        const char *key);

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

/* Serialises placement, from the snapshot to the reservation. */
_hidden libxl__flock *libxl__numa_lock_host(libxl__gc *gc);

typedef struct {
    uint32_t domid;
    uint64_t nodes;
    uint64_t memkb;             /* What the domain is to have there, in all. */
    bool strict;                /* It fails if it does not get that. */
    bool building;              /* It takes memory now, wherever Xen finds it. */

    /* Set by libxl__numa_reservations: */
    uint64_t lacking_kb;        /* Of memkb. */
    uint64_t elsewhere_kb;      /* What the domain has on other nodes. */
} libxl__numa_reservation;

/* *held is NULL, or a reservation that this one replaces. */
_hidden int libxl__numa_reserve(libxl__gc *gc, const libxl__numa_reservation *r,
                                libxl__flock **held);
/* Idempotent. */
_hidden void libxl__numa_unreserve(libxl__flock **held);
/* Those that are held now, except the ones of the domain ignored. */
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
