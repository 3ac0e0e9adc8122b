/* SPDX-License-Identifier: LGPL-2.1-only */
/* Level 4: reporting on the host and on a guest. */

#include "numa/service/balancer.h"

static uint64_t *by_node(libxl__gc *gc, const libxl__numa_host *host,
                         const uint64_t figures[NUMA_MAX_NODES], int *nr_r)
{
    const size_t size = (*nr_r = host->nr_nodes) * sizeof(*figures);

    return memcpy(libxl__malloc(NOGC, size), figures, size);
}

/* Xen gives a number to each CPU's cache. */
static void report_caches(libxl__gc *gc, const libxl__numa_host *host,
                          const uint64_t *numbers, libxl_node_status *r)
{
    uint64_t seen[host->nr_cpus];
    int cpu, i;

    for (cpu = 0; cpu < host->nr_cpus; cpu++) {
        if (host->cpus[cpu].node != NUMA_NODE(r->node) ||
            numbers[cpu] == XEN_NUMA_CPU_OFFLINE)
            continue;

        for (i = 0; i < r->num_caches && seen[i] != numbers[cpu];)
            i++;

        if (i == r->num_caches) {
            seen[r->num_caches++] = numbers[cpu];
            r->caches = libxl__realloc(NOGC, r->caches,
                                       r->num_caches * sizeof(*r->caches));
            libxl_bitmap_alloc(CTX, &r->caches[i], host->nr_cpus);
        }

        libxl_bitmap_set(&r->caches[i], cpu);
    }
}

int libxl_get_host_numa(libxl_ctx *ctx, libxl_host_numa *host_r)
{
    GC_INIT(ctx);
    uint64_t claimed_kb[NUMA_MAX_NODES], *caches;
    libxl__numa_host *host;
    const numa_host *view;
    int node, rc;

    rc = libxl__numa_read_host(gc, &host);
    if (rc) goto out;

    rc = libxl__numa_read_load(gc, host);
    if (rc) goto out;

    rc = libxl__numa_memkb(gc, LIBXL_TOOLSTACK_DOMID,
                           XEN_NUMA_SCOPE_CLAIMED_PAGES, 0, claimed_kb);
    if (rc) goto out;

    GCNEW_ARRAY(caches, host->nr_cpus);
    rc = libxl__numa_stats(gc, LIBXL_TOOLSTACK_DOMID, XEN_NUMA_SCOPE_CPU_CACHES,
                           0, caches, host->nr_cpus);
    if (rc) goto out;

    view = libxl__numa_view(gc, host, LIBXL_CPUPOOL_POOLID_ANY, NULL,
                            INVALID_DOMID);
    host_r->has_figures = host->has_figures;
    host_r->nodes = libxl__calloc(NOGC, host->nr_nodes, sizeof(*host_r->nodes));
    numa_for_each_node(node, host->present) {
        host_r->nodes[host_r->num_nodes] = (libxl_node_status){
            .node = node,
            .cores = view->node[node].cores,
            .vcpus = view->node[node].load,
            .busy = view->node[node].busy,
            .size_memkb = host->size_kb[node],
            .free_memkb = host->free_kb[node],
            .claimed_memkb = claimed_kb[node],
            .closed = host->closed & NUMA_NODE(node),
        };
        report_caches(gc, host, caches, &host_r->nodes[host_r->num_nodes++]);
    }

    host_r->balancer = libxl__numa_ledger_totals(gc);

 out:
    GC_FREE;
    return rc;
}

static libxl_numa_placement_kind placement(libxl__gc *gc, const numa_guest *g)
{
    const bool is_explicit = g->homes.nodes != NUMA_ALL_NODES;
    const char *no_fit = libxl__xs_read(gc, XBT_NULL,
                             libxl__numa_xs_path(gc, g->domid, NUMA_XS_NO_FIT));

    if (g->wishes.by_hand)
        return is_explicit ? LIBXL_NUMA_PLACEMENT_KIND_HAND
                           : LIBXL_NUMA_PLACEMENT_KIND_ALL;
    if (no_fit && strtoull(no_fit, NULL, 16) == g->whole.nodes)
        return LIBXL_NUMA_PLACEMENT_KIND_NO_FIT;

    return is_explicit ? LIBXL_NUMA_PLACEMENT_KIND_AUTO
                       : LIBXL_NUMA_PLACEMENT_KIND_NONE;
}

/* On a host with one node, Xen stores the topology but does not follow it. */
static int report_vnodes(libxl__gc *gc, const libxl__numa_host *host,
                         const numa_guest *g, libxl_domain_numa *r)
{
    numa_topology *t = g->topology;
    int i, rc;

    rc = host->nr_nodes == 1 ? libxl__numa_read_topology(gc, g->domid, &t) : 0;
    if (rc || !t) return rc;

    r->vnodes = libxl__calloc(NOGC, t->nr, sizeof(*r->vnodes));
    r->num_vnodes = t->nr;

    for (i = 0; i < t->nr; i++) {
        libxl_vnode_locality *vnode = &r->vnodes[i];

        vnode->pnode = g->homes.pnodes[i];
        libxl_bitmap_alloc(CTX, &vnode->vcpus, t->nr_vcpus);
        if (g->topology)
            vnode->memkb = by_node(gc, host, g->parts[i].kb_on,
                                   &vnode->num_memkb);
    }

    for (i = 0; i < t->nr_vcpus; i++)
        libxl_bitmap_set(&r->vnodes[t->of_vcpu[i]].vcpus, i);

    return 0;
}

/* What would keep the guest from other nodes, even with the memory free. */
static libxl_numa_reason obstacle(libxl__gc *gc, const numa_guest *g)
{
    const numa_reach *reach = &g->whole.reach;
    const uint64_t first = reach->nodes & -reach->nodes;

    return libxl__numa_memory_obstacle(gc, g, false) ?:
           libxl__numa_is_locked(gc, NUMA_MOVE_LOCK(g->domid))
           ? LIBXL_NUMA_REASON_MOVING
           : libxl__numa_vcpu_obstacle(g, reach, ~first);
}

int libxl_domain_get_numa(libxl_ctx *ctx, uint32_t domid, libxl_domain_numa *r)
{
    GC_INIT(ctx);
    uint64_t local[XEN_NUMA_LOCAL_RECENT_CACHES_NS + 1];
    libxl__numa_host *host;
    xc_domaininfo_t info;
    numa_guest *g;
    int rc = ERROR_DOMAIN_NOTFOUND;

    if (domid >= DOMID_FIRST_RESERVED) goto out;

    rc = xc_domain_getinfo_single(ctx->xch, domid, &info) < 0
         ? libxl__numa_failed(gc, domid, "Getting domain info") : 0;
    if (rc || !r) goto out;

    rc = libxl__numa_read_host(gc, &host);
    if (rc) goto out;

    rc = libxl__numa_read_guest(gc, host, domid, &g);
    if (rc) goto out;

    rc = libxl__numa_stats(gc, domid, XEN_NUMA_SCOPE_LOCAL, 0, local,
                           ARRAY_SIZE(local));
    if (rc) goto out;

    if (g->config_rc && g->config_rc != ERROR_JSON_CONFIG_EMPTY) {
        LOGD(ERROR, domid, "Cannot read the stored configuration");
        rc = g->config_rc;
        goto out;
    }

    memcpy(libxl_uuid_bytearray(&r->uuid), info.handle, sizeof(info.handle));
    r->poolid = info.cpupool;
    r->has_figures = g->has_figures;
    r->is_explicit = g->homes.nodes != NUMA_ALL_NODES;
    r->by_hand = g->wishes.by_hand;
    r->placement = placement(gc, g);
    r->obstacle = obstacle(gc, g);
    r->node_balance = !g->wishes.opted_out;
    libxl__numa_bitmap(gc, g->whole.nodes, &r->nodemap);
    libxl__numa_bitmap(gc, g->wishes.auto_nodes, &r->auto_nodes);
    libxl__numa_bitmap(gc, libxl__numa_memory_nodes(g), &r->memory_nodes);
    r->memkb = by_node(gc, host, g->whole.kb_on, &r->num_memkb);

    r->run_time = g->whole.figures[XEN_NUMA_VCPU_RUN_NS];
    r->home_time = g->whole.figures[XEN_NUMA_VCPU_HOME_NS];
    r->away_time = g->whole.figures[XEN_NUMA_VCPU_AWAY_NS];
    r->wait_time = g->whole.figures[XEN_NUMA_VCPU_WAIT_NS];
    r->moves = g->whole.figures[XEN_NUMA_VCPU_MOVES];
    r->node_time = by_node(gc, host, g->whole.node_ns, &r->num_node_time);
    r->sampled_time = local[XEN_NUMA_LOCAL_RUN_NS];
    r->local_time = local[XEN_NUMA_LOCAL_NS];
    r->recent_interval = local[XEN_NUMA_LOCAL_INTERVAL_NS];
    r->recent_run_time = local[XEN_NUMA_LOCAL_RECENT_RUN_NS];
    r->recent_local_time = local[XEN_NUMA_LOCAL_RECENT_NS];
    r->has_caches = local[XEN_NUMA_LOCAL_HAS_CACHES];
    r->recent_cache_time = local[XEN_NUMA_LOCAL_RECENT_CACHES_NS];

    rc = libxl__numa_large_kb(gc, domid, &r->large_memkb);
    if (rc) goto out;

    rc = report_vnodes(gc, host, g, r);

 out:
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
