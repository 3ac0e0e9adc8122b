/* SPDX-License-Identifier: LGPL-2.1-only */
/* How near a domain's vcpus are to its memory. */

#include "libxl_osdeps.h" /* must come before any other headers */

#include "libxl_internal.h"
#include "libxl_vnodes.h"

int libxl_domain_get_nearness(libxl_ctx *ctx, uint32_t domid,
                              libxl_domain_nearness *nearness_r)
{
    GC_INIT(ctx);
    uint64_t memkb[NUMA_MAX_NODES], figures[XEN_NUMA_VCPU_NODES + 1];
    uint64_t local = 0, some = 0, all = NUMA_ALL_NODES;
    libxl__vnodes *vnodes;
    libxl_vcpuinfo *vcpus = NULL;
    int i, node, nr_vcpus = 0, nr_cpus, counted = 0, rc;
    bool any_online = false;

    rc = libxl__numa_domain_memory(gc, domid, memkb);
    if (rc) goto out;

    rc = libxl__vnodes_read(gc, domid, &vnodes);
    if (rc) goto out;

    vcpus = libxl_list_vcpu(ctx, domid, &nr_vcpus, &nr_cpus);
    if (!vcpus) {
        rc = ERROR_FAIL;
        goto out;
    }

    for (i = 0; i < nr_vcpus; i++)
        any_online |= vcpus[i].online;

    for (i = 0; i < nr_vcpus; i++) {
        const uint64_t *own = vnodes ? vnodes->kb_on[vnodes->of_vcpu[i]]
                                     : memkb;
        uint64_t nodes, total_kb = 0, near_kb = 0;

        if (any_online && !vcpus[i].online)
            continue;

        rc = libxl__numa_stats(gc, domid, XEN_NUMA_SCOPE_VCPU, i, figures,
                               ARRAY_SIZE(figures));
        if (rc) goto out;

        nodes = figures[XEN_NUMA_VCPU_NODES];
        for (node = 0; node < NUMA_MAX_NODES; node++)
            total_kb += own[node];
        numa_for_each_node(node, nodes)
            near_kb += own[node] / __builtin_popcountll(nodes);
        local += 1000 * near_kb / (total_kb ?: 1);
        some |= nodes;
        all &= nodes;
        counted++;
    }

    if (counted)
        nearness_r->local = local / counted;
    nearness_r->vcpus_agree = some == all;
    rc = libxl__mask_to_nodes(gc, some, &nearness_r->vcpu_nodes);

 out:
    if (vcpus)
        libxl_vcpuinfo_list_free(vcpus, nr_vcpus);
    GC_FREE;
    return rc;
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
