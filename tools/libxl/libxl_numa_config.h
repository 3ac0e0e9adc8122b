/* SPDX-License-Identifier: LGPL-2.1-only */
/* What a domain's config asks of the nodes.  Include after libxl_internal.h. */
#ifndef LIBXL_NUMA_CONFIG_H
#define LIBXL_NUMA_CONFIG_H

#include "libxl_numa_host.h"

/* Every config that is passed here has had its defaults filled in. */

/* request->nodes is 0 if automatic placement is to choose. */
_hidden int libxl__numa_request(libxl__gc *gc, libxl_domain_config *d_config,
                                numa_request *request);
/*
 * The hard affinity that placement must keep to.  NULL if the config has none,
 * or has different ones for different vcpus.
 */
_hidden const libxl_bitmap *libxl__numa_hard_affinity(
    const libxl_domain_build_info *info);

typedef struct {
    numa_choice choice;         /* Empty unless placement is automatic. */
    uint64_t nodes;             /* Where the domain's memory is to come from. */
    bool no_fit;                /* No set of nodes fits, so nodes is a guess. */
    const char *refusal;        /* Why the domain cannot be built, or NULL. */
} libxl__numa_decision;

/* Also gives a pnode to each virtual node that has none. */
_hidden int libxl__numa_decide(libxl__gc *gc, libxl_domain_config *d_config,
                               const numa_request *request,
                               const numa_host *host, libxl__numa_decision *d);

/* Warns if the config lists more nodes than the domain needs. */
_hidden void libxl__numa_warn_of_striping(libxl__gc *gc, uint32_t domid,
                                          const libxl_domain_build_info *info,
                                          const numa_request *request,
                                          const numa_host *host);

#endif /* LIBXL_NUMA_CONFIG_H */

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
