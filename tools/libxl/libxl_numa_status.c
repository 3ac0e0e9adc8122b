/* SPDX-License-Identifier: LGPL-2.1-only */
/* Whether a domain can move between nodes, and how long it waits for CPUs. */

#include "libxl_osdeps.h" /* must come before any other headers */

#include "libxl_internal.h"
#include "libxl_numa_move.h"
#include "libxl_numa_setting.h"

static int sum_wait_time(libxl__gc *gc, const libxl_dominfo *info,
                         uint64_t *time_r)
{
    uint64_t figures[XEN_NUMA_VCPU_WAIT_NS + 1];
    uint32_t vcpu;
    int rc;

    /* With no vcpus yet, the largest id is -1. */
    for (vcpu = 0; vcpu != info->vcpu_max_id + 1; vcpu++) {
        rc = libxl__numa_stats(gc, info->domid, XEN_NUMA_SCOPE_VCPU, vcpu,
                               figures, ARRAY_SIZE(figures));
        if (rc) return rc;

        *time_r += figures[XEN_NUMA_VCPU_WAIT_NS];
    }

    return 0;
}

static int find_obstacle(libxl__gc *gc, const libxl_dominfo *info,
                         libxl_numa_reason *obstacle_r)
{
    libxl__node_reach reach;
    int rc;

    /* XSM may allow reading the domain's figures, and forbid moving it. */
    rc = libxl__memory_obstacle(gc, info->domid, obstacle_r);
    if (rc == ERROR_DOMAIN_NOTFOUND) return rc;
    if (rc)
        *obstacle_r = LIBXL_NUMA_REASON_UNSUPPORTED;
    else if (!*obstacle_r && info->vcpu_max_id + 1 == 0)
        *obstacle_r = LIBXL_NUMA_REASON_BUILDING;
    if (*obstacle_r)
        return 0;

    rc = libxl__read_node_reach(gc, info->domid, &reach);
    if (rc) return rc;

    if (__builtin_popcountll(reach.in_pool) < 2)
        *obstacle_r = LIBXL_NUMA_REASON_CPUPOOL;
    else if (__builtin_popcountll(reach.any.allowed) < 2)
        *obstacle_r = LIBXL_NUMA_REASON_PINNED;
    else if (__builtin_popcountll(reach.any.nodes) < 2)
        *obstacle_r = LIBXL_NUMA_REASON_SOFT_AFFINITY;

    return 0;
}

int libxl_domain_get_numa_status(libxl_ctx *ctx, uint32_t domid,
                                 libxl_domain_numa_status *status_r)
{
    GC_INIT(ctx);
    libxl_domain_config d_config;
    libxl_dominfo info;
    int rc;

    libxl_dominfo_init(&info);
    libxl_domain_config_init(&d_config);

    rc = libxl_domain_info(ctx, &info, domid);
    if (rc) goto out;

    libxl_uuid_copy(ctx, &status_r->uuid, &info.uuid);
    status_r->poolid = info.cpupool;

    rc = sum_wait_time(gc, &info, &status_r->wait_time);
    if (rc) goto out;

    rc = find_obstacle(gc, &info, &status_r->obstacle);
    if (rc) goto out;

    rc = libxl__peek_at_config(gc, domid, &d_config);
    if (rc) goto out;

    status_r->node_balance = libxl_domain_config_has_node_balance(&d_config);
    rc = libxl__mask_to_nodes(gc, libxl__auto_nodes(&d_config),
                              &status_r->auto_nodes);

 out:
    libxl_domain_config_dispose(&d_config);
    libxl_dominfo_dispose(&info);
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
