/* SPDX-License-Identifier: LGPL-2.1-only */
/* Saying where a guest would be placed and why, without creating it. */

#include "numa/operation/operation.h"

static void add_candidate(libxl__gc *gc, libxl_numa_prediction *prediction,
                          const numa_site *site, uint64_t nodes)
{
    libxl_numa_candidate *c = prediction->candidates;
    const numa_set set = numa_rate(&site->view, &site->request, nodes);

    BUILD_BUG_ON((int)LIBXL_NUMA_VERDICT_BUSIER != NUMA_BUSIER);

    for (; c < prediction->candidates + prediction->num_candidates; c++) {
        if (libxl__numa_mask(&c->nodemap) == nodes)
            return;
    }
    if (!nodes)
        return;

    prediction->num_candidates++;
    libxl__numa_bitmap(gc, nodes, &c->nodemap);
    c->free_memkb = set.free_kb;
    c->cores = set.cores;
    c->diameter = set.diameter;
    c->load = set.pool_cores ? set.load / set.pool_cores : 0;
    c->verdict = (int)(numa_misfit(&site->view, &site->request, &set) ?:
                       numa_worse(&site->request, &set, &site->choice.best));
}

static void list_candidates(libxl__gc *gc, libxl_numa_prediction *prediction,
                            const numa_site *site)
{
    const numa_choice *choice = &site->choice;
    int node;

    prediction->candidates = libxl__calloc(NOGC, 2 * NUMA_MAX_NODES + 1,
                                           sizeof(*prediction->candidates));
    add_candidate(gc, prediction, site, choice->best.nodes);
    numa_for_each_node(node, site->view.eligible)
        add_candidate(gc, prediction, site, NUMA_NODE(node));

    /* If one node is enough, larger sets need no explaining. */
    numa_for_each_node(node, numa_weight(choice->best.nodes) > 1
                             ? site->view.eligible : 0)
        add_candidate(gc, prediction, site, choice->best_with[node].nodes);
}

/*
 * Refuses the guest if the whole host lacks the memory.  This counts more
 * memory than placement does: a build can use Xen's DMA reserve, and the
 * application can balloon dom0 below the floor that limits borrowing.
 */
static int check_host_memory(libxl__gc *gc, numa_site *site)
{
    uint64_t free_kb, dom0_kb, need_kb = site->d_config->b_info.target_memkb;
    int rc;

    rc = libxl_get_free_memory(CTX, &free_kb);
    if (rc) return rc;

    if (CTX->autoballoon) {
        rc = libxl__get_memory_target(gc, 0, &dom0_kb, NULL);
        if (rc) return rc;

        free_kb += numa_less(dom0_kb, LIBXL_MIN_DOM0_MEM);
        need_kb = site->request.memkb;
    }

    if (free_kb < need_kb && !site->refusal)
        site->refusal = GCSPRINTF(
            "%"PRIu64" MiB are needed, and the host can give %"PRIu64" MiB",
            site->request.memkb / KB_A_MIB, free_kb / KB_A_MIB);
    return 0;
}

int libxl_numa_predict(libxl_ctx *ctx, libxl_domain_config *d_config,
                       libxl_numa_prediction *prediction_r)
{
    GC_INIT(ctx);
    const numa_request *request;
    numa_host *now, *possible;
    libxl__numa_host *host;
    uint64_t home_kb;
    numa_site *site;
    int rc;

    rc = libxl__domain_config_setdefault(gc, d_config, INVALID_DOMID);
    if (rc) goto out;

    rc = libxl__numa_read_host(gc, &host);
    if (rc) goto out;

    rc = libxl__numa_read_load(gc, host);
    if (rc) goto out;

    rc = libxl__numa_refresh_room(gc, host, LIBXL_TOOLSTACK_DOMID);
    if (rc) goto out;

    rc = libxl__numa_describe(gc, host, d_config, INVALID_DOMID, false,
                              GCNEW(site));
    if (rc) goto out;

    /* Creation borrows from dom0 only if that gives a better placement. */
    libxl__numa_survey(gc, host, site);
    request = &site->request;
    *GCNEW(now) = site->view;
    possible = libxl__numa_with_spare(gc, host, now);
    if (numa_free_kb(now, request->nodes ?: NUMA_ALL_NODES) < request->memkb ||
        numa_shortfall(now, possible, request))
        site->view = *possible;

    rc = libxl__numa_decide(gc, site);
    if (rc) goto out;

    rc = check_host_memory(gc, site);
    if (rc) goto out;

    libxl__numa_write_vnodes(gc, site);
    libxl__numa_warn_of_site(gc, site);

    home_kb = min(numa_free_kb(&site->view, site->nodes), request->memkb);
    prediction_r->need_memkb = request->memkb;
    prediction_r->vcpus = request->vcpus;
    prediction_r->elsewhere_memkb = request->memkb - home_kb;
    prediction_r->dom0_memkb = numa_less(home_kb,
                                         numa_free_kb(now, site->nodes));
    prediction_r->refusal = libxl__strdup(NOGC, site->refusal);
    libxl__numa_bitmap(gc, request->devices, &prediction_r->device_nodes);
    if (!request->nodes)
        list_candidates(gc, prediction_r, site);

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
