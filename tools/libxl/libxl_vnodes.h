/* SPDX-License-Identifier: LGPL-2.1-only */
/* A running domain's virtual nodes.  Include after libxl_internal.h. */
#ifndef LIBXL_VNODES_H
#define LIBXL_VNODES_H

#include "libxl_node_reach.h"
#include "libxl_vnuma_policy.h"

typedef struct {
    /* The topology, as for xc_domain_setvnuma.  Allocated from the gc. */
    uint32_t nr, nr_ranges, nr_vcpus;
    xen_vmemrange_t *ranges;
    unsigned int *distances, *of_vcpu;

    /* Known only if Xen follows the virtual nodes. */
    unsigned int pnodes[VNUMA_MAX_NODES];
    uint64_t kb_on[VNUMA_MAX_NODES][NUMA_MAX_NODES];
} libxl__vnodes;

/* Does the hypervisor have XEN_NUMA_SCOPE_PNODES? */
_hidden bool libxl__xen_follows_vnodes(libxl__gc *gc);
/* Does it also make a vcpu's pnode its home?  If not, a soft affinity must. */
_hidden bool libxl__xen_homes_vnodes(libxl__gc *gc);

/* Reads only the topology.  *vnodes_r is NULL if the domain has none. */
_hidden int libxl__vnodes_topology(libxl__gc *gc, uint32_t domid,
                                   libxl__vnodes **vnodes_r);
/* *vnodes_r is NULL unless the domain has virtual nodes that Xen follows. */
_hidden int libxl__vnodes_read(libxl__gc *gc, uint32_t domid,
                               libxl__vnodes **vnodes_r);
/* Reads only the pnodes.  *nr_r is 0 unless Xen follows the virtual nodes. */
_hidden int libxl__vnodes_pnodes(libxl__gc *gc, uint32_t domid,
                                 unsigned int pnodes_r[VNUMA_MAX_NODES],
                                 uint32_t *nr_r);

_hidden uint64_t libxl__pnodes_to_mask(const unsigned int *pnodes, uint32_t nr);

/* The union over the vcpus of one virtual node.  Empty if it has none. */
_hidden libxl__vcpu_reach libxl__vnode_reach(const libxl__node_reach *reach,
                                             const libxl__vnodes *vnodes,
                                             int vnode);
/*
 * Describes the virtual nodes for vnuma_map.  The result is allocated from the
 * gc.
 */
_hidden int libxl__vnodes_parts(libxl__gc *gc, uint32_t domid,
                                const libxl__vnodes *vnodes,
                                vnuma_part **parts_r);
/*
 * Gives Xen the topology with these pnodes, and updates vnodes->pnodes.  The
 * vcpus follow.  The memory stays where it is.
 */
_hidden int libxl__vnodes_set(libxl__gc *gc, uint32_t domid,
                              libxl__vnodes *vnodes,
                              const unsigned int *pnodes);

#endif /* LIBXL_VNODES_H */

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
