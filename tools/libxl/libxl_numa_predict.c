/* SPDX-License-Identifier: LGPL-2.1-only */
/* Saying where a domain would be placed and why, without creating it. */

#include "libxl_osdeps.h" /* must come before any other headers */

#include "libxl_internal.h"
#include "libxl_numa_closed.h"
#include "libxl_numa_config.h"
#include "libxl_numa_wait.h"

struct survey {
    numa_host host;
    numa_request request;
    libxl__numa_decision decision;
};

static int add_candidate(libxl__gc *gc, libxl_numa_prediction *prediction,
                         const struct survey *s, uint64_t nodes)
{
    libxl_numa_candidate *list = prediction->candidates, *c;
    libxl_numa_verdict_detail *detail;
    numa_flaw flaw;
    numa_set set;
    int i;

    /* The verdicts have the values of the first flaws. */
    BUILD_BUG_ON((int)LIBXL_NUMA_VERDICT_HIGHER_NUMBERS != NUMA_HIGHER_NUMBERS);

    for (i = 0; i < prediction->num_candidates; i++) {
        if (libxl__nodes_to_mask(&list[i].nodemap) == nodes)
            return 0;
    }
    if (!nodes)
        return 0;

    set = numa_rate(&s->host, &s->request, nodes);
    flaw = numa_misfit(&s->host, &s->request, &set);
    if (!flaw)
        flaw = numa_worse(&s->request, &set, &s->decision.choice.best);

    c = &list[prediction->num_candidates++];
    libxl_numa_candidate_init(c);
    c->free_memkb = set.free_kb;
    c->cores = set.cores;
    c->diameter = set.diameter;
    c->load = set.pool_cores ? set.load / set.pool_cores : 0;

    detail = &prediction->details[prediction->num_details++];
    if (flaw == NUMA_FURTHER_FROM_DEVICES) {
        c->verdict = LIBXL_NUMA_VERDICT_FURTHER_APART;
        *detail = LIBXL_NUMA_VERDICT_DETAIL_FURTHER_FROM_DEVICES;
    } else if (flaw == NUMA_BUSIER) {
        c->verdict = LIBXL_NUMA_VERDICT_MORE_LOAD;
        *detail = LIBXL_NUMA_VERDICT_DETAIL_BUSIER;
    } else {
        c->verdict = (libxl_numa_verdict)flaw;
    }

    return libxl__mask_to_nodes(gc, nodes, &c->nodemap);
}

static int list_candidates(libxl__gc *gc, libxl_numa_prediction *prediction,
                           const struct survey *s)
{
    const numa_choice *choice = &s->decision.choice;
    int node, rc;

    prediction->candidates = libxl__calloc(NOGC, 2 * NUMA_MAX_NODES + 1,
                                           sizeof(*prediction->candidates));
    prediction->details = libxl__calloc(NOGC, 2 * NUMA_MAX_NODES + 1,
                                        sizeof(*prediction->details));
    rc = add_candidate(gc, prediction, s, choice->best.nodes);
    if (rc) return rc;

    numa_for_each_node(node, s->host.eligible) {
        rc = add_candidate(gc, prediction, s, NUMA_NODE(node));
        if (rc) return rc;
    }

    /* If one node is enough, larger sets need no explaining. */
    if (__builtin_popcountll(choice->best.nodes) <= 1)
        return 0;

    numa_for_each_node(node, s->host.eligible) {
        rc = add_candidate(gc, prediction, s, choice->best_with[node].nodes);
        if (rc) return rc;
    }

    return 0;
}

/*
 * Refuses the domain if the whole host lacks the memory.  This counts more
 * memory than placement does: a build can use Xen's DMA reserve, and the
 * application can balloon dom0 below the floor that limits borrowing.
 */
static int check_host_memory(libxl__gc *gc, const libxl_domain_config *d_config,
                             struct survey *s)
{
    const libxl_domain_build_info *info = &d_config->b_info;
    uint64_t free_kb, dom0_kb = 0, need_kb = info->target_memkb;
    int rc;

    rc = libxl_get_free_memory(CTX, &free_kb);
    if (rc) return rc;

    if (CTX->autoballoon) {
        rc = libxl__get_memory_target(gc, 0, &dom0_kb, NULL);
        if (rc) return rc;

        free_kb += dom0_kb - min_t(uint64_t, dom0_kb, LIBXL_MIN_DOM0_MEM);
        need_kb = s->request.memkb;
    }

    if (free_kb < need_kb)
        s->decision.refusal = GCSPRINTF(
            "%"PRIu64" MiB are needed, and the host can give %"PRIu64" MiB",
            s->request.memkb / 1024, free_kb / 1024);
    return 0;
}

static int predict(libxl__gc *gc, libxl_domain_config *d_config,
                   libxl_numa_prediction *prediction)
{
    uint64_t free_kb, nodes;
    struct survey *s;
    numa_host *now;
    int rc;

    GCNEW(s);
    GCNEW(now);

    rc = libxl__domain_config_setdefault(gc, d_config, INVALID_DOMID);
    if (rc) return rc;

    rc = libxl__numa_request(gc, d_config, &s->request);
    if (rc) return rc;

    rc = libxl__numa_snapshot(gc, d_config->c_info.poolid,
                              libxl__numa_hard_affinity(&d_config->b_info),
                              INVALID_DOMID, now);
    if (rc) return rc;

    numa_limit(now, &s->request, libxl__closed_nodes(gc));

    s->host = *now;
    rc = libxl__numa_add_dom0_memory(gc, &s->host);
    if (rc) return rc;

    /* Creation borrows from dom0 only if that gives a better placement. */
    if (numa_free_kb(now, s->request.nodes ?: NUMA_ALL_NODES) >=
        s->request.memkb && !numa_shortfall(now, &s->host, &s->request))
        s->host = *now;

    rc = libxl__numa_decide(gc, d_config, &s->request, &s->host, &s->decision);
    if (rc) return rc;

    if (!s->decision.refusal) {
        rc = check_host_memory(gc, d_config, s);
        if (rc) return rc;
    }

    nodes = s->decision.nodes;
    free_kb = min(numa_free_kb(&s->host, nodes), s->request.memkb);

    libxl__numa_warn_of_striping(gc, INVALID_DOMID, &d_config->b_info,
                                 &s->request, &s->host);

    prediction->need_memkb = s->request.memkb;
    prediction->vcpus = s->request.vcpus;
    prediction->elsewhere_memkb = s->request.memkb - free_kb;
    prediction->dom0_memkb = free_kb - min(free_kb, numa_free_kb(now, nodes));
    prediction->refusal = libxl__strdup(NOGC, s->decision.refusal);

    rc = libxl__mask_to_nodes(gc, s->request.devices,
                              &prediction->device_nodes);
    if (rc) return rc;

    return s->request.nodes ? 0 : list_candidates(gc, prediction, s);
}

int libxl_numa_predict(libxl_ctx *ctx, libxl_domain_config *d_config,
                       libxl_numa_prediction *prediction_r)
{
    GC_INIT(ctx);
    int rc;

    rc = predict(gc, d_config, prediction_r);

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
