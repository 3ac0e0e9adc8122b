/* SPDX-License-Identifier: LGPL-2.1-only */
/* Helpers for libxl's NUMA code.  Include after libxl_internal.h. */
#ifndef LIBXL_NODES_H
#define LIBXL_NODES_H

#include "libxl_nodemask.h"

#define KB_A_PAGE (XC_PAGE_SIZE / 1024)

_hidden uint64_t libxl__nodes_to_mask(const libxl_bitmap *nodemap);
/* nodemap must be initialised, and is allocated here. */
_hidden int libxl__mask_to_nodes(libxl__gc *gc, uint64_t nodes,
                                 libxl_bitmap *nodemap);
/* The nodes as text for a message, such as "0,2". */
_hidden const char *libxl__numa_nodes_text(libxl__gc *gc, uint64_t nodes);

/*
 * Unlike libxl_cpupool_info, this works for a cpupool that has no name in
 * xenstore.  cpus_r must be initialised, and is allocated here.
 */
_hidden int libxl__cpupool_cpus(libxl__gc *gc, uint32_t poolid,
                                libxl_bitmap *cpus_r);

/*
 * The ABI forbids growing a structure that callers allocate.  So a new setting
 * is stored as a key and value in c_info.xsdata, which older versions of libxl
 * preserve.  An absent setting reads as "", and a NULL value removes one.
 */
_hidden const char *libxl__config_setting(const libxl_domain_config *d_config,
                                          const char *key);
_hidden void libxl__config_set_setting(libxl__gc *gc,
                                       libxl_domain_config *d_config,
                                       const char *key, const char *value);

/* The path of a key under /libxl/DOMID/numa in xenstore. */
_hidden const char *libxl__numa_xs_path(libxl__gc *gc, uint32_t domid,
                                        const char *key);

/*
 * Turns the errno of a failed NUMA hypercall into a libxl error.  ERROR_NI and
 * ERROR_DOMAIN_NOTFOUND are left to the caller to report.  Any other error is
 * logged, with the string "what" as the message.
 */
_hidden int libxl__numa_call_failed(libxl__gc *gc, uint32_t domid,
                                    const char *what);

/* These three return errors as libxl__numa_call_failed does. */

/* Calls xc_domain_numa_stats.  Figures that this Xen does not have are 0. */
_hidden int libxl__numa_stats(libxl__gc *gc, uint32_t domid, uint32_t scope,
                              uint32_t index, uint64_t *figures, uint32_t nr);
/* The domain's node affinity, whether explicit or derived. */
_hidden int libxl__numa_domain_nodes(libxl__gc *gc, uint32_t domid,
                                     uint64_t *nodes_r);
/* How much memory the domain has on each node. */
_hidden int libxl__numa_domain_memory(libxl__gc *gc, uint32_t domid,
                                      uint64_t memkb_r[NUMA_MAX_NODES]);

/*
 * The domain's node affinity as a caller would set it: all nodes if Xen derives
 * the affinity, and otherwise the explicit nodes.
 */
_hidden int libxl__nodes_as_set(libxl__gc *gc, uint32_t domid,
                                uint64_t *nodes_r);

typedef enum {
    LIBXL__SOFT_NONE,           /* It has every online CPU. */
    LIBXL__SOFT_COPY,           /* It has just the CPUs of the node affinity. */
    LIBXL__SOFT_OWN,
} libxl__soft_kind;

/* Classifies a vcpu's soft affinity.  nodes is the domain's node affinity. */
_hidden libxl__soft_kind libxl__classify_soft_affinity(
    const libxl_cputopology *cpus, int nr_cpus, const libxl_bitmap *soft,
    uint64_t nodes);

#endif /* LIBXL_NODES_H */

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
