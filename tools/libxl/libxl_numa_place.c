/* SPDX-License-Identifier: LGPL-2.1-only */
/* Placing a new domain on nodes, and checking that its memory went there. */

#include "libxl_osdeps.h" /* must come before any other headers */

#include "libxl_internal.h"
#include "libxl_numa_closed.h"
#include "libxl_numa_config.h"
#include "libxl_numa_wait.h"

struct libxl__numa_placement {
    libxl__numa_wait wait;
    libxl__domain_create_state *dcs;
    libxl__numa_placed_cb *callback;
    libxl__flock *reservation;
    bool no_fit;
    char *dom0_limit;
};

/* Creating a Remus or COLO secondary ends only at failover, if ever. */
static bool is_standby(const libxl__domain_create_state *dcs)
{
    return dcs->restore_params.checkpointed_stream !=
           LIBXL_CHECKPOINTED_STREAM_NONE;
}

/* A domain that is rebooting is not lost for the sake of strict nodes. */
static bool must_fit(const libxl__numa_placement *p)
{
    return p->dcs->build_state.strict_nodes && !p->wait.kept.nodes;
}

/*
 * Sets the node affinity and records the number of vcpus, so that other
 * placements count this domain's load even before its vcpus exist.
 */
static int publish(libxl__gc *gc, libxl__numa_placement *p)
{
    libxl_bitmap *nodemap = &p->dcs->guest_config->b_info.nodemap;
    uint32_t domid = p->wait.domid;
    int rc;

    if (nodemap->size) {
        rc = libxl__set_nodeaffinity_in_xen(gc, domid, nodemap);
        if (rc) return rc;
    }

    return libxl__xs_printf(gc, XBT_NULL,
                            libxl__numa_xs_path(gc, domid, NUMA_XS_VCPUS),
                            "%"PRIu32, p->wait.request.vcpus);
}

static int claim(libxl__gc *gc, libxl__numa_wait *wait)
{
    libxl__numa_placement *p = CONTAINER_OF(wait, *p, wait);
    libxl_domain_config *d_config = p->dcs->guest_config;
    libxl_domain_build_info *info = &d_config->b_info;
    const numa_request *request = &wait->request;
    libxl__numa_reservation reservation;
    libxl__numa_decision *d;
    int rc;

    GCNEW(d);
    rc = libxl__numa_decide(gc, d_config, request, &wait->host, d);
    if (rc) return rc;

    /*
     * A domain that is rebooting has had its memory kept for it, and other
     * reservations may overlap that.  It is never refused.
     */
    if (d->refusal && !wait->kept.nodes) {
        LOGD(ERROR, wait->domid, "%s%s", d->refusal, wait->dom0_limit);
        return ERROR_NOMEM;
    }

    p->no_fit = d->no_fit;
    p->dom0_limit = libxl__strdup(&wait->ao->gc, wait->dom0_limit);

    if (d->no_fit)
        LOGD(WARN, wait->domid, "NUMA placement: no set of nodes fits: %"PRIu64
             " MiB are needed, and %"PRIu64" MiB are free for it, outside "
             "Xen's DMA reserve%s", request->memkb / 1024,
             numa_free_kb(&wait->host, request->whole ? wait->host.eligible
                                                      : NUMA_ALL_NODES) / 1024,
             wait->dom0_limit);
    else if (!request->nodes)
        LOGD(DETAIL, wait->domid, "NUMA placement: nodes %s, with %"PRIu32
             " cores and %"PRIu64" MiB free",
             libxl__numa_nodes_text(gc, d->nodes), d->choice.best.cores,
             d->choice.best.free_kb / 1024);

    if (!request->nodes) {
        /*
         * Record the choice in the caller's config: a caller that uses the
         * config again expects the same nodes.
         */
        libxl_defbool_set(&info->numa_placement, false);
        rc = libxl__mask_to_nodes(gc, d->nodes, &info->nodemap);
        if (rc) return rc;
    }

    rc = publish(gc, p);
    if (rc) return rc;

    if (request->last_nodes && !request->nodes &&
        (d->nodes & libxl__closed_nodes(gc)))
        LOGD(WARN, wait->domid, "Rebooting on node(s) %s, though that includes "
             "a closed one", libxl__numa_nodes_text(gc, d->nodes));

    if (!p->dcs->build_state.restore && !request->last_nodes)
        libxl__numa_warn_of_striping(gc, wait->domid, info, request,
                                     &wait->host);

    if (is_standby(p->dcs))
        return 0;

    reservation = (libxl__numa_reservation){
        .domid = wait->domid,
        .nodes = d->nodes,
        .memkb = request->memkb,
        .strict = p->dcs->build_state.strict_nodes,
        .building = true,
    };
    libxl__numa_reserve(gc, &reservation, &p->reservation);

    return 0;
}

static void placed(libxl__egc *egc, libxl__numa_wait *wait, int rc)
{
    libxl__numa_placement *p = CONTAINER_OF(wait, *p, wait);

    p->callback(egc, p->dcs, rc);
}

void libxl__numa_place_domain(libxl__egc *egc, libxl__domain_create_state *dcs,
                              libxl__numa_placed_cb *callback)
{
    STATE_AO_GC(dcs->ao);
    libxl_domain_config *const d_config = dcs->guest_config;
    libxl_domain_build_info *const info = &d_config->b_info;
    libxl__domain_build_state *const state = &dcs->build_state;
    libxl__numa_placement *p;
    int rc;

    /* A soft reset keeps the domain's memory, and so its nodes. */
    if (dcs->soft_reset || libxl__numa_is_one_node(gc)) {
        rc = 0;
        goto out;
    }

    GCNEW(p);
    rc = libxl__numa_request(gc, d_config, &p->wait.request);
    if (rc) goto out;

    if (p->wait.request.nodes && libxl_defbool_val(info->numa_placement) &&
        !info->num_vnuma_nodes)
        LOGD(WARN, dcs->guest_domid, "Can't run NUMA placement, as a soft, "
             "node or per-vcpu hard affinity has been specified explicitly");

    state->numa_placement = p;
    state->strict_nodes = libxl_domain_config_has_strict_nodes(d_config);

    p->dcs = dcs;
    p->callback = callback;
    p->reservation = libxl__numa_take_kept(gc, &d_config->c_info.uuid,
                                           &p->wait.kept);
    p->wait.ao = ao;
    p->wait.domid = dcs->guest_domid;
    p->wait.poolid = d_config->c_info.poolid;
    p->wait.hard = libxl__numa_hard_affinity(info);
    p->wait.yields = !state->strict_nodes;
    p->wait.borrows = !is_standby(dcs);
    p->wait.reservation = &p->reservation;
    p->wait.claim = claim;
    p->wait.callback = placed;
    libxl__numa_wait_start(egc, &p->wait);
    return;

 out:
    callback(egc, dcs, rc);
}

void libxl__numa_release(libxl__domain_build_state *state)
{
    if (state->numa_placement)
        libxl__numa_unreserve(&state->numa_placement->reservation);
}

/*
 * No set of nodes fitted, so placement had to guess.  Now that Xen has
 * allocated the memory, choose the node affinity again by where the memory is.
 */
static int follow_memory(libxl__gc *gc, libxl__numa_placement *p,
                         const uint64_t memkb[NUMA_MAX_NODES])
{
    libxl_bitmap *nodemap = &p->dcs->guest_config->b_info.nodemap;
    numa_request *request = &p->wait.request;
    numa_host *host = &p->wait.host;
    uint32_t domid = p->wait.domid;
    numa_choice *choice;
    uint64_t nodes;
    int node, rc;

    for (node = 0; node < NUMA_MAX_NODES; node++)
        host->node[node].free_kb = memkb[node];
    request->memkb = numa_free_kb(host, NUMA_ALL_NODES);

    GCNEW(choice);
    numa_choose(host, request, choice);
    nodes = choice->best.nodes ?: libxl__nodes_to_mask(nodemap);

    libxl_bitmap_set_none(nodemap);
    numa_for_each_node(node, nodes)
        libxl_bitmap_set(nodemap, node);

    rc = libxl__set_nodeaffinity(gc, domid, nodemap, 0);
    if (rc) return rc;

    return libxl__xs_printf(gc, XBT_NULL,
                            libxl__numa_xs_path(gc, domid, NUMA_XS_NO_FIT),
                            "%"PRIx64, nodes);
}

int libxl__numa_check_memory(libxl__gc *gc, uint32_t domid,
                             const libxl_domain_build_info *info,
                             libxl__domain_build_state *state)
{
    libxl__numa_placement *p = state->numa_placement;
    uint64_t memkb[NUMA_MAX_NODES], nodes, elsewhere = 0;
    const char *where = "";
    int node, rc;

    if (!p)
        return 0;

    /* vNUMA says where each part of the memory goes, and Xen holds to that. */
    if (info->num_vnuma_nodes)
        return 0;

    rc = libxl__numa_domain_memory(gc, domid, memkb);
    if (rc == ERROR_NI && state->strict_nodes)
        LOGD(WARN, domid, "Node memory is strict, but this hypervisor cannot "
             "say where the memory went");
    if (rc)
        return rc == ERROR_NI ? 0 : rc;

    if (p->no_fit) {
        rc = follow_memory(gc, p, memkb);
        if (rc) return rc;
    }

    rc = libxl__numa_domain_nodes(gc, domid, &nodes);
    if (rc) return rc;

    numa_for_each_node(node, ~nodes) {
        if (!memkb[node])
            continue;
        where = GCSPRINTF("%s%s%"PRIu64" MiB on node %d", where,
                          elsewhere ? ", " : "",
                          DIV_ROUNDUP(memkb[node], 1024), node);
        elsewhere += memkb[node];
    }

    if (!elsewhere)
        return 0;

    if (must_fit(p)) {
        LOGD(ERROR, domid, "Node memory is strict, but node(s) %s ran out: "
             "%s%s", libxl__numa_nodes_text(gc, nodes), where, p->dom0_limit);
        return ERROR_NOMEM;
    }

    LOGD(WARN, domid, "Not all memory fitted on node(s) %s: %s%s",
         libxl__numa_nodes_text(gc, nodes), where, p->dom0_limit);
    return 0;
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
