/* SPDX-License-Identifier: LGPL-2.1-only */
/* Placing a stub domain beside the guest that it serves. */

#include "libxl_osdeps.h" /* must come before any other headers */

#include "libxl_internal.h"

int libxl__numa_place_stubdom(libxl__gc *gc, uint32_t guest_domid,
                              libxl_domain_config *dm_config)
{
    libxl_bitmap *nodemap = &dm_config->b_info.nodemap;

    /*
     * The stub domain gets the guest's nodes only if both are in one cpupool.
     * Another cpupool might have no CPU on those nodes.
     */
    if (libxl__domain_cpupool(gc, guest_domid) != dm_config->c_info.poolid)
        return 0;

    nodemap->size = xc_get_nodemap_size(CTX->xch);
    nodemap->map = libxl__zalloc(gc, nodemap->size);
    return libxl_domain_get_nodeaffinity(CTX, guest_domid, nodemap);
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
