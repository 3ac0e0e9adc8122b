/* SPDX-License-Identifier: LGPL-2.1-only */
/* Automatic virtual NUMA.  Include after libxl_internal.h. */
#ifndef LIBXL_VNUMA_AUTO_H
#define LIBXL_VNUMA_AUTO_H

#include "libxl_numa_policy.h"

/*
 * Is the domain to get virtual nodes if it gets several nodes?  If the config
 * asks for that but cannot have it, this logs the reason.
 */
_hidden bool libxl__vnuma_is_wanted(libxl__gc *gc, uint32_t domid,
                                    const libxl_domain_config *d_config);
/*
 * Adds to the request what the virtual nodes need: all of the memory on the
 * domain's nodes, and on each its share, as if dom0 had given what it can.
 * Otherwise the layout would follow whatever a ballooned dom0 has left free.
 */
_hidden int libxl__vnuma_request(libxl__gc *gc, uint32_t domid,
                                 libxl_domain_config *d_config,
                                 numa_request *request);
/* Fills in info->vnuma_nodes, unless the domain would have only one. */
_hidden void libxl__vnuma_lay_out(libxl__gc *gc, uint32_t domid,
                                  libxl_domain_build_info *info,
                                  const numa_request *request,
                                  const numa_host *host, uint64_t nodes);

#endif /* LIBXL_VNUMA_AUTO_H */

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
