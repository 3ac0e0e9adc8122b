/* SPDX-License-Identifier: LGPL-2.1-only */
/* Why a guest cannot go to other nodes. */

#include "numa/model/model.h"

#include <glob.h>

libxl_numa_reason libxl__numa_vcpu_obstacle(const numa_guest *g,
                                            const numa_reach *reach,
                                            uint64_t nodes)
{
    if (nodes & reach->nodes)
        return LIBXL_NUMA_REASON_NONE;
    if (!(nodes & g->pool->nodes))
        return LIBXL_NUMA_REASON_CPUPOOL;
    if (!(nodes & reach->allowed))
        return LIBXL_NUMA_REASON_PINNED;

    return LIBXL_NUMA_REASON_SOFT_AFFINITY;
}

/* Such a toolstack keeps userdata of its own for the domain. */
bool libxl__numa_has_other_toolstack(libxl__gc *gc, uint32_t domid)
{
    const char *pattern = libxl__userdata_path(gc, domid, "*", "d");
    bool found = false;
    glob_t files;
    size_t i;

    if (!pattern || glob(pattern, 0, NULL, &files))
        return false;

    for (i = 0; i < files.gl_pathc; i++) {
        const char *userid = files.gl_pathv[i] + strlen(pattern) - 1;

        found |= strcmp(userid, "xl") && strcmp(userid, "libxl-json");
    }

    globfree(&files);
    return found;
}

/* A migration to this host would meet these only after copying the memory. */
static libxl_numa_reason migration_obstacle(libxl__gc *gc, const numa_guest *g)
{
    libxl_numa_reason obstacle = LIBXL_NUMA_REASON_NONE;
    libxl_domain_config d_config;
    int i;

    libxl_domain_config_init(&d_config);

    if (libxl__get_domain_configuration(gc, g->domid, &d_config))
        obstacle = LIBXL_NUMA_REASON_CONFIG;
    else if (g->info.flags & XEN_DOMINF_paused)
        obstacle = LIBXL_NUMA_REASON_PAUSED;
    else if (libxl__numa_is_set_to(d_config.c_info.driver_domain, true))
        obstacle = LIBXL_NUMA_REASON_DRIVER_DOMAIN;

    /* The stored configuration still lists a NIC that has been detached. */
    for (i = 0; i < d_config.num_nics; i++) {
        if (d_config.nics[i].ifname &&
            libxl__xs_read(gc, XBT_NULL,
                           GCSPRINTF("%s/device/vif/%d",
                                     libxl__xs_libxl_path(gc, g->domid),
                                     d_config.nics[i].devid)))
            obstacle = LIBXL_NUMA_REASON_VIFNAME;
    }

    libxl_domain_config_dispose(&d_config);
    return obstacle;
}

libxl_numa_reason libxl__numa_memory_obstacle(libxl__gc *gc,
                                              const numa_guest *g,
                                              bool may_migrate)
{
    struct xen_domctl_numa_move op = { 0 };

    BUILD_BUG_ON(LIBXL_NUMA_REASON_PAGING != XEN_NUMA_OBSTACLE_PAGING);

    /* Flask's policy does not allow the call on domain 0, even to ask. */
    if (!g->domid || (g->info.flags & XEN_DOMINF_xs_domain))
        return LIBXL_NUMA_REASON_CONTROL;
    if (xc_domain_numa_move(CTX->xch, g->domid, &op) && errno != EBUSY)
        return errno == ESRCH ? LIBXL_NUMA_REASON_DYING
                              : LIBXL_NUMA_REASON_UNSUPPORTED;

    /* It would lose track of a domain that someone else migrates. */
    if (op.obstacle == XEN_NUMA_OBSTACLE_PV &&
        libxl__numa_has_other_toolstack(gc, g->domid))
        return LIBXL_NUMA_REASON_OTHER_TOOLSTACK;
    if (op.obstacle == XEN_NUMA_OBSTACLE_PV && may_migrate)
        return migration_obstacle(gc, g);
    if (op.obstacle)
        return op.obstacle;

    /* libxl stores the configuration once the domain is built. */
    if (g->config_rc == ERROR_JSON_CONFIG_EMPTY)
        return g->info.cpu_time ? LIBXL_NUMA_REASON_NONE
                                : LIBXL_NUMA_REASON_BUILDING;

    return g->config_rc ? LIBXL_NUMA_REASON_CONFIG : LIBXL_NUMA_REASON_NONE;
}

libxl_numa_reason libxl__numa_policy_obstacle(const numa_guest *g,
                                              const numa_part *part)
{
    const bool is_derived = g->homes.nodes == NUMA_ALL_NODES;
    const bool in_pool = part->nodes & g->pool->nodes;
    const bool has_choice = !in_pool ? part->always :
        (part->always & part->nodes) &&
        (numa_weight(part->always) > 1 || part->always == g->pool->nodes);

    if (g->wishes.opted_out)
        return LIBXL_NUMA_REASON_OPTED_OUT;
    if (part->reach.pinned && !has_choice)
        return LIBXL_NUMA_REASON_PINNED;
    if (part->reach.soft)
        return LIBXL_NUMA_REASON_SOFT_AFFINITY;
    if (is_derived && !g->topology)
        return LIBXL_NUMA_REASON_NO_NODE_AFFINITY;
    if (g->config_rc)
        return LIBXL_NUMA_REASON_CONFIG;

    /* Without a node affinity, the pnodes come from the domain's config. */
    if (g->wishes.by_hand || is_derived)
        return in_pool ? LIBXL_NUMA_REASON_BY_HAND : LIBXL_NUMA_REASON_CPUPOOL;

    return LIBXL_NUMA_REASON_NONE;
}

uint64_t libxl__numa_off_limits(const libxl__numa_host *host,
                                const numa_guest *g, const numa_part *part)
{
    return numa_unless_all(part->always, ~g->wishes.auto_nodes) |
           numa_unless_all(part->always, host->closed);
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
