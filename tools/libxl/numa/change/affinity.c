/* SPDX-License-Identifier: LGPL-2.1-only */
/*
 * The only writer of a guest's node affinity, its pnodes, and what is stored of
 * them.
 *
 * A process can die at any point, and leaves all three in agreement.  The
 * stored configuration says whether the nodes were chosen by hand, and is
 * written first.  Which nodes they are, its readers take from Xen.  Xen changes
 * the node affinity along with the pnodes.
 */

#include "numa/change/change.h"

int libxl__numa_set_nodes_early(libxl__gc *gc, uint32_t domid, uint64_t nodes)
{
    uint8_t map[NUMA_MAX_NODES / 8];
    int i;

    for (i = 0; i < sizeof(map); i++)
        map[i] = nodes >> 8 * i;

    if (xc_domain_node_setaffinity(CTX->xch, domid, map))
        return libxl__numa_failed(gc, domid, "Setting node affinity");

    return 0;
}

/*
 * Gives each vcpu that has a copy of its nodes as its soft affinity a copy of
 * those in homes, or with NULL none.  If Xen does not schedule by node
 * affinity, every vcpu without a soft affinity of its own needs such a copy.
 */
static int copy_to_soft(libxl__gc *gc, const libxl__numa_host *host,
                        const numa_guest *g, const numa_homes *homes)
{
    libxl_bitmap soft = libxl__numa_no_cpus(gc);
    uint64_t nodes;
    int i, cpu, rc;

    /* A new guest's config may ask for a soft affinity of all CPUs. */
    const int own_soft = g->info.cpu_time ? 0 : g->wishes.own_soft;

    for (i = 0; i < g->whole.vcpus; i++) {
        if (g->vcpus[i].soft == NUMA_SOFT_OWN ||
            (host->schedules ? g->vcpus[i].soft == NUMA_SOFT_NONE
                             : i < own_soft))
            continue;

        nodes = !homes ? NUMA_ALL_NODES : !g->topology ? homes->nodes :
                NUMA_NODE(homes->pnodes[g->topology->of_vcpu[i]]);

        libxl_bitmap_set_none(&soft);
        for (cpu = 0; cpu < host->nr_cpus; cpu++) {
            if (host->cpus[cpu].node & nodes)
                libxl_bitmap_set(&soft, cpu);
        }
        if (nodes == NUMA_ALL_NODES || libxl_bitmap_is_empty(&soft))
            libxl_bitmap_set_any(&soft);

        rc = libxl_set_vcpuaffinity(CTX, g->domid, i, NULL, &soft);
        if (rc) return rc;
    }

    return 0;
}

static int check_nodes(libxl__gc *gc, const libxl__numa_host *host,
                       const numa_guest *g, uint64_t nodes)
{
    if (nodes & host->present)
        return 0;

    LOGD(ERROR, g->domid, "This host has none of the nodes \"%s\"",
         libxl__numa_text(gc, nodes));
    return ERROR_INVAL;
}

int libxl__numa_apply_homes(libxl__gc *gc, const libxl__numa_host *host,
                            numa_guest *g, const numa_homes *homes)
{
    const numa_topology *t = g->topology;
    numa_homes new = *homes;
    int rc;

    rc = check_nodes(gc, host, g, new.nodes);
    if (rc) return rc;

    /* If this process died, a stale copy would look like the user's own. */
    rc = host->schedules ? copy_to_soft(gc, host, g, NULL) : 0;
    if (rc) return rc;

    if (t && !libxl__numa_same_pnodes(&new, &g->homes) &&
        xc_domain_setvnuma(CTX->xch, g->domid, t->nr, t->nr_ranges, t->nr_vcpus,
                           t->ranges, t->distances, t->of_vcpu, new.pnodes))
        return libxl__numa_failed(gc, g->domid, "Cannot set the pnodes");

    rc = libxl__numa_set_nodes_early(gc, g->domid, new.nodes);
    if (rc) return rc;

    rc = copy_to_soft(gc, host, g, &new);
    if (rc) return rc;

    return libxl__numa_refresh_homes(gc, g);
}

static void homes_to_config(libxl__gc *gc, const numa_homes *homes,
                            bool by_hand, libxl_domain_build_info *info)
{
    int i;

    libxl_bitmap_dispose(&info->nodemap);
    if (by_hand)
        libxl__numa_bitmap(gc, homes->nodes, &info->nodemap);

    if (homes->nr_pnodes != info->num_vnuma_nodes ||
        !libxl__vnuma_names_pnodes(info))
        return;

    for (i = 0; i < homes->nr_pnodes; i++)
        info->vnuma_nodes[i].pnode = homes->pnodes[i];
    libxl_defbool_set(&info->numa_placement, false);
}

int libxl__numa_update_config(libxl__gc *gc, uint32_t domid,
                              libxl_domain_build_info *info)
{
    numa_homes homes;
    uint64_t nodes;
    int rc;

    if (!info->nodemap.size && !info->num_vnuma_nodes)
        return 0;

    rc = libxl__numa_read_homes(gc, domid, &homes, &nodes);
    if (rc) return rc;

    /* Stock Xen reports the nodes that it derives as if they had been set. */
    if (libxl__numa_mask(&info->nodemap) == NUMA_ALL_NODES &&
        xc_domain_numa_stats(CTX->xch, domid, 0, 0, NULL, 0) < 0)
        return 0;

    homes_to_config(gc, &homes, info->nodemap.size, info);
    return 0;
}

static int store_choice(libxl__gc *gc, const numa_guest *g,
                        libxl_domain_config *d_config, const numa_homes *homes,
                        const numa_wishes *wishes)
{
    libxl_domain_build_info *info = &d_config->b_info;

    /* With vNUMA, numa_placement says whether libxl is to choose the pnodes. */
    if (!info->num_vnuma_nodes)
        libxl_defbool_set(&info->numa_placement,
                          !wishes->by_hand && !info->num_vcpu_soft_affinity);
    else if (!wishes->by_hand && homes->nodes != NUMA_ALL_NODES)
        libxl__vnuma_drop_pnodes(info);
    else if (!wishes->by_hand)
        libxl_defbool_set(&info->numa_placement, false);

    homes_to_config(gc, homes, wishes->by_hand, info);
    libxl__numa_wish_auto_nodes(gc, d_config, wishes->auto_nodes);

    return libxl__set_domain_configuration(gc, g->domid, d_config);
}

/* Call unlock_config whatever the outcome. */
static int lock_config(libxl__gc *gc, uint32_t domid,
                       libxl_domain_config *d_config, libxl__flock **lock_r)
{
    int rc;

    libxl_domain_config_init(d_config);
    CTX_LOCK;

    *lock_r = libxl__lock_domain_userdata(gc, domid);
    rc = *lock_r ? libxl__get_domain_configuration(gc, domid, d_config)
                 : ERROR_LOCK_FAIL;
    if (rc && rc != ERROR_JSON_CONFIG_EMPTY)
        LOGD(ERROR, domid, "Cannot lock and read the stored configuration");

    return rc;
}

static void unlock_config(libxl__gc *gc, libxl_domain_config *d_config,
                          libxl__flock *lock)
{
    if (lock)
        libxl__unlock_file(lock);
    CTX_UNLOCK;
    libxl_domain_config_dispose(d_config);
}

int libxl__numa_choose_homes(libxl__gc *gc, const libxl__numa_host *host,
                             numa_guest *g, const numa_homes *homes,
                             const numa_wishes *wishes)
{
    libxl_domain_config d_config;
    libxl__flock *lock;
    numa_wishes stored;
    numa_homes now;
    uint64_t nodes;
    bool has_config;
    int rc;

    /* A domain that libxl has not created has no configuration. */
    rc = lock_config(gc, g->domid, &d_config, &lock);
    has_config = !rc;
    if (rc && rc != ERROR_JSON_CONFIG_EMPTY) goto out;

    rc = check_nodes(gc, host, g, homes->nodes);
    if (rc) goto out;

    rc = libxl__numa_read_homes(gc, g->domid, &now, &nodes);
    if (rc) goto out;

    stored = libxl__numa_wishes(&d_config);
    if (!libxl__numa_same_homes(&now, &g->homes) ||
        stored.by_hand != g->wishes.by_hand ||
        stored.auto_nodes != g->wishes.auto_nodes) {
        rc = ERROR_ABORTED;
        goto out;
    }

    if (has_config) {
        rc = store_choice(gc, g, &d_config, homes, wishes);
        if (rc) goto out;

        g->wishes = libxl__numa_wishes(&d_config);
    }

    rc = libxl__numa_apply_homes(gc, host, g, homes);

 out:
    unlock_config(gc, &d_config, lock);
    return rc;
}

/* The node affinity that dom0 had, and then the one that libxl gave it. */
#define DOM0_NODES_PATH "/libxl/0/numa/steered"

int libxl__numa_steer_dom0(libxl__gc *gc, bool is_ballooned)
{
    const char *stored = libxl__xs_read(gc, XBT_NULL, DOM0_NODES_PATH);
    uint64_t own, given, nodes;
    libxl__numa_host *host;
    numa_homes homes;
    int rc;

    if (!stored && !(is_ballooned && libxl__numa_closed_nodes(gc)))
        return 0;

    rc = libxl__numa_read_host(gc, &host);
    if (rc || !host->has_figures) return rc;

    rc = libxl__numa_read_homes(gc, 0, &homes, &nodes);
    if (rc) return rc;

    /* An administrator may have set it since. */
    if (sscanf(stored ?: "", "%"SCNx64" %"SCNx64, &own, &given) != 2 ||
        given != homes.nodes)
        own = homes.nodes;

    nodes = own & host->present;
    given = (nodes & host->closed) && (nodes & ~host->closed)
            ? nodes & ~host->closed : own;

    rc = libxl__xs_printf(gc, XBT_NULL, DOM0_NODES_PATH, "%"PRIx64" %"PRIx64,
                          own, given);
    if (!rc && given != homes.nodes)
        rc = libxl__numa_set_nodes_early(gc, 0, given);
    if (!rc && given == own)
        rc = libxl__xs_rm_checked(gc, XBT_NULL, DOM0_NODES_PATH);

    return rc;
}

void libxl__numa_warn_unless_reachable(libxl__gc *gc,
                                       const libxl__numa_host *host,
                                       const numa_guest *g)
{
    const uint64_t nodes = g->homes.nodes;
    libxl_numa_reason why;
    int i;

    /* Nodes that cover the whole cpupool express no preference. */
    for (i = 0; i < g->whole.vcpus && (g->pool->nodes & ~nodes); i++) {
        why = libxl__numa_vcpu_obstacle(g, &g->vcpus[i].reach, nodes);
        if (!why)
            continue;

        LOGD(WARN, g->domid, "The node affinity is unreachable for vcpu %d: %s",
             i, !(nodes & host->with_cpus) ? "those nodes have no CPUs" :
             why == LIBXL_NUMA_REASON_CPUPOOL
             ? "the domain's cpupool has no CPU on those nodes" :
             why == LIBXL_NUMA_REASON_PINNED
             ? "it is pinned to other nodes"
             : "its own soft affinity, on other nodes, comes first");
        return;
    }
}

int libxl_domain_set_nodeaffinity(libxl_ctx *ctx, uint32_t domid,
                                  libxl_bitmap *nodemap)
{
    GC_INIT(ctx);
    libxl__numa_host *host;
    numa_homes homes;
    numa_guest *g;
    int rc;

    rc = libxl__numa_read_host(gc, &host);
    if (rc) goto out;

    rc = libxl__numa_read_guest(gc, host, domid, &g);
    if (rc) goto out;

    homes = g->homes;
    homes.nodes = libxl__numa_mask(nodemap);
    rc = libxl__numa_apply_homes(gc, host, g, &homes);
    if (rc) goto out;

    libxl__numa_warn_unless_reachable(gc, host, g);

 out:
    GC_FREE;
    return rc ? ERROR_FAIL : 0;
}

static int choose_nodes(libxl__gc *gc, libxl__numa_host *host, uint32_t domid,
                        uint64_t nodes, bool by_hand)
{
    numa_wishes wishes;
    numa_homes homes;
    numa_guest *g;
    int rc;

    rc = libxl__numa_read_guest(gc, host, domid, &g);
    if (rc) return rc;

    if (!by_hand && !g->has_figures) {
        LOGD(ERROR, domid, "This hypervisor cannot say where the memory is");
        return ERROR_NI;
    }

    wishes = g->wishes;
    wishes.by_hand = by_hand;
    if (!by_hand && nodes)
        wishes.auto_nodes = nodes;

    homes = g->homes;
    homes.nodes = by_hand ? nodes : libxl__numa_memory_nodes(g);

    if (g->topology && (homes.nodes & host->present) &&
        (libxl__numa_pnodes(&homes) & ~homes.nodes)) {
        rc = libxl__numa_read_load(gc, host);
        if (rc) return rc;

        libxl__numa_map(gc, libxl__numa_view(gc, host, LIBXL_CPUPOOL_POOLID_ANY,
                                             NULL, domid),
                        g, homes.nodes, false, &homes);
    }

    rc = libxl__numa_choose_homes(gc, host, g, &homes, &wishes);
    if (!rc)
        libxl__numa_warn_unless_reachable(gc, host, g);

    return rc;
}

int libxl_domain_choose_nodes(libxl_ctx *ctx, uint32_t domid,
                              const libxl_bitmap *nodemap, bool by_hand)
{
    GC_INIT(ctx);
    libxl__numa_host *host;
    int rc;

    rc = libxl__numa_read_host(gc, &host);
    if (rc) goto out;

    do {
        rc = choose_nodes(gc, host, domid, libxl__numa_mask(nodemap), by_hand);
    } while (rc == ERROR_ABORTED);

 out:
    GC_FREE;
    return rc;
}

int libxl_domain_set_node_balance(libxl_ctx *ctx, uint32_t domid, bool balance)
{
    GC_INIT(ctx);
    libxl_domain_config d_config;
    libxl__flock *lock;
    int rc;

    rc = lock_config(gc, domid, &d_config, &lock);
    if (rc == ERROR_JSON_CONFIG_EMPTY)
        LOGD(ERROR, domid, "The domain has no stored configuration to change");
    if (rc) goto out;

    libxl_domain_config_set_node_balance(ctx, &d_config, balance);
    rc = libxl__set_domain_configuration(gc, domid, &d_config);

 out:
    unlock_config(gc, &d_config, lock);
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
