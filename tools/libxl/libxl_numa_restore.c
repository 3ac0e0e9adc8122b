/* SPDX-License-Identifier: LGPL-2.1-only */
/* Fitting the node affinity of a saved domain to the host that restores it. */

#include "libxl_osdeps.h" /* must come before any other headers */

#include "libxl_internal.h"

int libxl__numa_adopt(libxl__gc *gc, libxl_domain_build_info *info)
{
    libxl_numainfo *nodes;
    int node, nr_nodes, absent = -1;

    if (!info->nodemap.size ||
        libxl_bitmap_count_set(&info->nodemap) >= libxl_get_max_nodes(CTX))
        return 0;

    nodes = libxl_get_numainfo(CTX, &nr_nodes);
    if (!nodes)
        return ERROR_FAIL;

    libxl_for_each_set_bit(node, info->nodemap) {
        if (node >= nr_nodes ||
            nodes[node].size == LIBXL_NUMAINFO_INVALID_ENTRY)
            absent = node;
    }

    libxl_numainfo_list_free(nodes, nr_nodes);

    if (absent >= 0) {
        LOG(WARN, "This host has no node %d: dropping the domain's node "
            "affinity and placing it afresh", absent);
        libxl_bitmap_dispose(&info->nodemap);
        libxl_bitmap_init(&info->nodemap);
        /* With vNUMA, numa_placement says who is to choose the pnodes. */
        if (!info->num_vnuma_nodes)
            libxl_defbool_set(&info->numa_placement,
                              !info->num_vcpu_soft_affinity);
    }

    return 0;
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
