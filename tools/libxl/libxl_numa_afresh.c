/* SPDX-License-Identifier: LGPL-2.1-only */
/* Choosing the nodes on which a running domain would be best off now. */

#include "libxl_osdeps.h" /* must come before any other headers */

#include "libxl_internal.h"
#include "libxl_node_reach.h"
#include "libxl_numa_afresh.h"
#include "libxl_numa_closed.h"
#include "libxl_numa_setting.h"
#include "libxl_numa_wait.h"

/* More free memory elsewhere does not pay for a move. */
static bool is_good_enough(const numa_host *host, const numa_request *request,
                           uint64_t nodes, const numa_set *best)
{
    numa_set set = numa_rate(host, request, nodes);

    return !(nodes & ~host->eligible) && !numa_misfit(host, request, &set) &&
           numa_as_fast(request, &set, best);
}

/* The host as if the domain were gone, with only the nodes that it may use. */
static int host_without(libxl__gc *gc, const libxl_dominfo *info,
                        numa_host *host, uint64_t *memkb_r)
{
    uint64_t memkb[NUMA_MAX_NODES];
    libxl__node_reach reach;
    int node, rc;

    rc = libxl__numa_domain_memory(gc, info->domid, memkb);
    if (rc) return rc;

    rc = libxl__read_node_reach(gc, info->domid, &reach);
    if (rc) return rc;

    rc = libxl__numa_snapshot(gc, info->cpupool, NULL, info->domid, host);
    if (rc) return rc;

    host->eligible &= reach.any.nodes | ~reach.with_cpus;

    *memkb_r = 0;
    for (node = 0; node < NUMA_MAX_NODES; node++) {
        host->node[node].free_kb += memkb[node];
        *memkb_r += memkb[node];
    }

    return libxl__numa_add_dom0_memory(gc, host);
}

int libxl__choose_afresh(libxl__gc *gc, uint32_t domid,
                         const libxl__afresh_terms *terms, uint64_t *nodes_r)
{
    numa_request request = { .whole = true, .barred = terms->barred };
    numa_choice *choice;
    libxl_dominfo info;
    numa_domain load;
    numa_host *host;
    int i, rc;

    libxl_dominfo_init(&info);
    GCNEW(choice);
    GCNEW(host);

    rc = libxl_domain_info(CTX, &info, domid);
    if (rc) goto out;

    rc = libxl__numa_read_load(gc, &info, &load);
    if (rc) goto out;

    rc = host_without(gc, &info, host, &request.memkb);
    if (rc) goto out;

    for (i = 0; i < terms->nr_assumed; i++) {
        numa_add_load(host, &terms->assumed[i].load, 1);
        numa_take(host, terms->assumed[i].load.nodes, terms->assumed[i].memkb);
    }

    request.vcpus = load.vcpus ?: 1;
    numa_limit(host, &request, terms->closed);
    host->eligible &= terms->within;
    numa_choose(host, &request, choice);

    *nodes_r = choice->best.nodes;
    if (*nodes_r && is_good_enough(host, &request, load.nodes, &choice->best))
        *nodes_r = load.nodes;

 out:
    libxl_dominfo_dispose(&info);
    return rc;
}

static int choose_nodemap(libxl__gc *gc, uint32_t domid,
                          const libxl__afresh_terms *terms,
                          libxl_bitmap *nodemap_r)
{
    uint64_t nodes;

    return libxl__choose_afresh(gc, domid, terms, &nodes) ?:
           libxl__mask_to_nodes(gc, nodes, nodemap_r);
}

int libxl_domain_suggest_nodes(libxl_ctx *ctx, uint32_t domid,
                               const libxl_bitmap *within,
                               libxl_bitmap *nodemap_r)
{
    GC_INIT(ctx);
    const libxl__afresh_terms terms = { libxl__nodes_to_mask(within) };
    int rc;

    rc = choose_nodemap(gc, domid, &terms, nodemap_r);

    GC_FREE;
    return rc;
}

int libxl_domain_place_afresh(libxl_ctx *ctx, uint32_t domid,
                              const libxl_bitmap *auto_nodes,
                              libxl_bitmap *nodemap_r)
{
    GC_INIT(ctx);
    libxl__afresh_terms terms = {
        .within = auto_nodes ? libxl__nodes_to_mask(auto_nodes)
                             : NUMA_ALL_NODES,
        .closed = libxl__closed_nodes(gc),
    };
    libxl_domain_config d_config;
    int rc;

    libxl_domain_config_init(&d_config);

    rc = auto_nodes ? 0 : libxl__peek_at_config(gc, domid, &d_config);
    if (rc) goto out;

    terms.barred = ~libxl__auto_nodes(&d_config);
    rc = choose_nodemap(gc, domid, &terms, nodemap_r);

 out:
    libxl_domain_config_dispose(&d_config);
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
