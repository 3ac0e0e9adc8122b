/* SPDX-License-Identifier: LGPL-2.1-only */
/* Reporting where domains have memory and run, and how loaded nodes are. */

#include "libxl_osdeps.h" /* must come before any other headers */

#include "libxl_internal.h"
#include "libxl_numa_closed.h"
#include "libxl_numa_host.h"

/* The stored configuration has a nodemap only if it was chosen by hand. */
int libxl__numa_is_by_hand(libxl__gc *gc, uint32_t domid, bool *by_hand_r)
{
    libxl_domain_config d_config;
    int rc;

    libxl_domain_config_init(&d_config);

    rc = libxl__peek_at_config(gc, domid, &d_config);
    *by_hand_r = !rc && d_config.b_info.nodemap.size;

    libxl_domain_config_dispose(&d_config);
    return rc;
}

int libxl_vcpu_get_locality(libxl_ctx *ctx, uint32_t domid, uint32_t vcpuid,
                            libxl_vcpu_locality *locality_r)
{
    GC_INIT(ctx);
    uint64_t figures[XEN_NUMA_VCPU_HOME_NS + 1];
    int rc;

    rc = libxl__numa_stats(gc, domid, XEN_NUMA_SCOPE_VCPU, vcpuid, figures,
                           ARRAY_SIZE(figures));
    if (rc) goto out;

    locality_r->run_time = figures[XEN_NUMA_VCPU_RUN_NS];
    locality_r->home_time = figures[XEN_NUMA_VCPU_HOME_NS];
    locality_r->away_time = figures[XEN_NUMA_VCPU_AWAY_NS];
    locality_r->moves = figures[XEN_NUMA_VCPU_MOVES];

 out:
    GC_FREE;
    return rc;
}

static int sum_locality(libxl__gc *gc, const libxl_dominfo *info,
                        libxl_vcpu_locality *sum)
{
    libxl_vcpu_locality one;
    uint32_t vcpu;
    int rc;

    /* With no vcpus yet, the largest id is -1. */
    for (vcpu = 0; vcpu != info->vcpu_max_id + 1; vcpu++) {
        rc = libxl_vcpu_get_locality(CTX, info->domid, vcpu, &one);
        if (rc) return rc;

        sum->run_time += one.run_time;
        sum->home_time += one.home_time;
        sum->away_time += one.away_time;
        sum->moves += one.moves;
    }

    return 0;
}

int libxl_domain_get_locality(libxl_ctx *ctx, uint32_t domid,
                              libxl_domain_locality *locality_r)
{
    GC_INIT(ctx);
    uint64_t memkb[NUMA_MAX_NODES], nodes;
    unsigned int nr_nodes = 0;
    libxl_dominfo info;
    int rc;

    libxl_dominfo_init(&info);

    rc = libxl_domain_info(ctx, &info, domid);
    if (rc) goto out;

    rc = libxl__numa_domain_memory(gc, domid, memkb);
    if (rc) goto out;

    rc = libxl__numa_domain_nodes(gc, domid, &nodes);
    if (rc) goto out;

    rc = libxl__mask_to_nodes(gc, nodes, &locality_r->nodemap);
    if (rc) goto out;

    rc = libxl__numa_is_by_hand(gc, domid, &locality_r->by_hand);
    if (rc) goto out;

    if (xc_numainfo(ctx->xch, &nr_nodes, NULL, NULL)) {
        LOGE(ERROR, "Unable to determine number of nodes");
        rc = ERROR_FAIL;
        goto out;
    }

    locality_r->num_memkb = min(nr_nodes, (unsigned int)NUMA_MAX_NODES);
    locality_r->memkb = libxl__calloc(NOGC, NUMA_MAX_NODES, sizeof(*memkb));
    memcpy(locality_r->memkb, memkb, sizeof(memkb));

    rc = sum_locality(gc, &info, &locality_r->vcpus);

 out:
    libxl_dominfo_dispose(&info);
    GC_FREE;
    return rc;
}

int libxl_domain_get_local_time(libxl_ctx *ctx, uint32_t domid,
                                libxl_domain_local_time *time_r)
{
    GC_INIT(ctx);
    uint64_t figures[XEN_NUMA_LOCAL_INTERVAL_NS + 1], by_node[NUMA_MAX_NODES];
    libxl_dominfo info;
    uint32_t vcpu;
    int node, nr_nodes, rc;

    libxl_dominfo_init(&info);

    rc = libxl_domain_info(ctx, &info, domid);
    if (rc) goto out;

    nr_nodes = xc_domain_numa_stats(ctx->xch, domid, XEN_NUMA_SCOPE_PAGES, 0,
                                    NULL, 0);
    if (nr_nodes < 0) {
        rc = libxl__numa_call_failed(gc, domid, "Cannot count the nodes");
        goto out;
    }

    rc = libxl__numa_stats(gc, domid, XEN_NUMA_SCOPE_LOCAL, 0, figures,
                           ARRAY_SIZE(figures));
    if (rc) goto out;

    time_r->run_time = figures[XEN_NUMA_LOCAL_RUN_NS];
    time_r->local_time = figures[XEN_NUMA_LOCAL_NS];
    time_r->recent_run_time = figures[XEN_NUMA_LOCAL_RECENT_RUN_NS];
    time_r->recent_local_time = figures[XEN_NUMA_LOCAL_RECENT_NS];
    time_r->recent_interval = figures[XEN_NUMA_LOCAL_INTERVAL_NS];

    time_r->num_node_time = min(nr_nodes, NUMA_MAX_NODES);
    time_r->node_time = libxl__calloc(NOGC, NUMA_MAX_NODES, sizeof(*by_node));

    for (vcpu = 0; vcpu != info.vcpu_max_id + 1; vcpu++) {
        rc = libxl__numa_stats(gc, domid, XEN_NUMA_SCOPE_RUN_NS, vcpu, by_node,
                               NUMA_MAX_NODES);
        if (rc) goto out;

        for (node = 0; node < NUMA_MAX_NODES; node++)
            time_r->node_time[node] += by_node[node];
    }

 out:
    libxl_dominfo_dispose(&info);
    GC_FREE;
    return rc;
}

int libxl_domain_get_placement(libxl_ctx *ctx, uint32_t domid,
                               libxl_numa_placement_kind *kind_r)
{
    GC_INIT(ctx);
    bool by_hand, is_explicit;
    const char *no_fit;
    uint64_t nodes;
    int rc;

    rc = libxl__numa_domain_nodes(gc, domid, &nodes);
    if (rc) goto out;

    rc = libxl__numa_is_by_hand(gc, domid, &by_hand);
    if (rc) goto out;

    rc = libxl_domain_nodeaffinity_is_explicit(ctx, domid, &is_explicit);
    if (rc) goto out;

    no_fit = libxl__xs_read(gc, XBT_NULL,
                            libxl__numa_xs_path(gc, domid, NUMA_XS_NO_FIT));

    if (by_hand)
        *kind_r = is_explicit ? LIBXL_NUMA_PLACEMENT_KIND_HAND
                              : LIBXL_NUMA_PLACEMENT_KIND_ALL;
    else if (no_fit && strtoull(no_fit, NULL, 16) == nodes)
        *kind_r = LIBXL_NUMA_PLACEMENT_KIND_NO_FIT;
    else
        *kind_r = is_explicit ? LIBXL_NUMA_PLACEMENT_KIND_AUTO
                              : LIBXL_NUMA_PLACEMENT_KIND_NONE;

 out:
    GC_FREE;
    return rc;
}

int libxl_get_node_status(libxl_ctx *ctx, libxl_host_node_status *status_r)
{
    GC_INIT(ctx);
    const uint64_t closed = libxl__closed_nodes(gc);
    libxl_numainfo *info;
    int node, nr_nodes, rc;
    numa_host *host;

    GCNEW(host);
    rc = libxl__numa_snapshot(gc, LIBXL_CPUPOOL_POOLID_ANY, NULL, INVALID_DOMID,
                              host);
    if (rc) goto out;

    info = libxl_get_numainfo(ctx, &nr_nodes);
    if (!info) {
        rc = ERROR_FAIL;
        goto out;
    }

    status_r->nodes = libxl__calloc(NOGC, NUMA_MAX_NODES,
                                    sizeof(*status_r->nodes));

    numa_for_each_node(node, host->eligible) {
        status_r->nodes[status_r->num_nodes++] = (libxl_node_status){
            .load.node = node,
            .load.cores = host->node[node].cores,
            .load.vcpus = host->node[node].load,
            .load.free_memkb = host->node[node].free_kb,
            .size_memkb = node < nr_nodes ? info[node].size / 1024 : 0,
            .busy = host->node[node].busy,
            .closed = closed & NUMA_NODE(node),
        };
    }

    libxl_numainfo_list_free(info, nr_nodes);

 out:
    GC_FREE;
    return rc;
}

libxl_node_load *libxl_list_node_load(libxl_ctx *ctx, int *nr_r)
{
    libxl_host_node_status status;
    libxl_node_load *list = NULL;

    libxl_host_node_status_init(&status);

    if (!libxl_get_node_status(ctx, &status)) {
        list = libxl__calloc(&ctx->nogc_gc, NUMA_MAX_NODES, sizeof(*list));
        for (*nr_r = 0; *nr_r < status.num_nodes; ++*nr_r)
            list[*nr_r] = status.nodes[*nr_r].load;
    }

    libxl_host_node_status_dispose(&status);
    return list;
}

void libxl_node_load_list_free(libxl_node_load *list, int nr)
{
    while (nr--)
        libxl_node_load_dispose(&list[nr]);
    free(list);
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
