/* SPDX-License-Identifier: LGPL-2.1-only */
/*
 * Placing a new guest.  Domain creation calls these in order:
 *
 *   libxl__numa_place_domain  chooses nodes, and claims their memory
 *   libxl__numa_home_vcpus    once the vcpus exist
 *   libxl__numa_check_memory  once the memory has been allocated
 *   libxl__numa_release       as the creation ends: gives up the claim
 *
 * libxl__dom0_creation_ended in loan.c then repays what dom0 has lent.
 */

#include "numa/operation/operation.h"

/* After so many, a guest makes do with the claim that it has. */
#define MOST_RACES 5

/* Creating a Remus or COLO secondary ends only at failover, if ever. */
static bool is_standby(const libxl__domain_create_state *dcs)
{
    return dcs->restore_params.checkpointed_stream !=
           LIBXL_CHECKPOINTED_STREAM_NONE;
}

/* Neither a guest that is rebooting nor a standby is lost to strict nodes. */
static bool may_be_strict(const libxl__numa_placement *p)
{
    return !p->site.asked.last_nodes && !is_standby(p->dcs);
}

static void look(libxl__gc *gc, numa_wait *wait, const numa_host **view_r,
                 const numa_request **request_r)
{
    libxl__numa_placement *p = CONTAINER_OF(wait, *p, wait);

    libxl__numa_survey(gc, wait->host, &p->site);
    if (wait->loan.is_open && !p->site.asked.nodes && !p->hoped_for) {
        numa_choose(libxl__numa_with_spare(gc, wait->host, &p->site.view),
                    &p->site.request, &p->site.choice);
        p->hoped_for = p->site.choice.best.nodes;
    }

    *view_r = &p->site.view;
    *request_r = &p->site.request;
}

/*
 * Claims the memory, and sets the node affinity so that others count the load.
 * Then looks again.  So either this sees that a node has closed, or the drain
 * that closed it sees this domain there.
 */
static int occupy(libxl__gc *gc, libxl__numa_placement *p)
{
    const numa_site *site = &p->site;
    const libxl_bitmap *nodemap = &site->d_config->b_info.nodemap;
    libxl__numa_host *host = p->wait.host;
    const uint64_t closed = host->closed;
    bool has_lost;
    int node, rc = 0;

    if (p->claims)
        rc = libxl__numa_stake(gc, site->domid, site->take_kb,
                               NUMA_BUILD_CLAIM_S);
    if (!rc && (!site->asked.nodes || nodemap->size))
        rc = libxl__numa_set_nodes_early(gc, site->domid, nodemap->size
                                         ? libxl__numa_mask(nodemap)
                                         : site->first_nodes);
    if (rc) return rc;

    rc = libxl__numa_refresh_host(gc, host, site->domid);
    if (rc) return rc;

    has_lost = !site->asked.nodes && (host->closed & ~closed);
    numa_for_each_node(node, host->present)
        has_lost |= site->take_kb[node] > host->free_kb[node] + KB_A_MIB;
    if (has_lost && p->races_lost++ < MOST_RACES)
        return ERROR_NOT_READY;

    return libxl__xs_printf(gc, XBT_NULL,
                            libxl__numa_xs_path(gc, site->domid, NUMA_XS_VCPUS),
                            "%"PRIu32, site->asked.vcpus);
}

/* libxl_numa_predict has counted on dom0.  Spilling has its own warning. */
static void warn_if_let_down(libxl__gc *gc, const libxl__numa_placement *p)
{
    const numa_site *site = &p->site;
    const numa_set got = numa_rate(&site->view, &site->request, site->nodes);
    const numa_set hoped = numa_rate(&site->view, &site->request, p->hoped_for);

    if (got.diameter > hoped.diameter ||
        got.device_distance > hoped.device_distance)
        LOGD(WARN, site->domid, "Placing the domain on node(s) %s, though %s "
             "would be faster: too little memory came free there%s",
             libxl__numa_text(gc, got.nodes), libxl__numa_text(gc, hoped.nodes),
             p->wait.loan.limit);
}

static void log_choice(libxl__gc *gc, const libxl__numa_placement *p)
{
    const numa_site *site = &p->site;
    const numa_request *request = &site->request;
    const char *nodes = libxl__numa_text(gc, site->nodes);

    if (site->no_fit)
        LOGD(WARN, site->domid, "NUMA placement: no set of nodes fits: %"PRIu64
             " MiB are needed, and %"PRIu64" MiB are free for it, outside "
             "Xen's DMA reserve%s", request->memkb / KB_A_MIB,
             numa_free_kb(&site->view, request->whole ? site->view.eligible
                                                      : NUMA_ALL_NODES) /
             KB_A_MIB, p->wait.loan.limit);
    else if (!request->nodes)
        LOGD(DETAIL, site->domid, "NUMA placement: nodes %s, with %"PRIu32
             " cores and %"PRIu64" MiB free", nodes, site->choice.best.cores,
             site->choice.best.free_kb / KB_A_MIB);

    if (p->hoped_for && !site->no_fit)
        warn_if_let_down(gc, p);
    if (!site->restoring)
        libxl__numa_warn_of_site(gc, site);

    if (request->last_nodes && !request->nodes &&
        (site->nodes & p->wait.host->closed))
        LOGD(WARN, site->domid, "Rebooting on node(s) %s, though that includes "
             "a closed one", nodes);
}

static int settle(libxl__gc *gc, numa_wait *wait)
{
    libxl__numa_placement *p = CONTAINER_OF(wait, *p, wait);
    libxl__domain_build_state *state = &p->dcs->build_state;
    libxl_domain_build_info *info = &p->dcs->guest_config->b_info;
    numa_site *site = &p->site;
    int rc;

    rc = libxl__numa_decide(gc, site);
    if (rc) return rc;

    if (site->refusal) {
        LOGD(ERROR, site->domid, "%s%s", site->refusal, wait->loan.limit);
        return ERROR_NOMEM;
    }

    rc = occupy(gc, p);
    if (rc) return rc;

    log_choice(gc, p);

    /* A caller that uses its config again expects the same nodes. */
    libxl__numa_write_vnodes(gc, site);
    if (!site->asked.nodes) {
        libxl_defbool_set(&info->numa_placement, false);
        libxl__numa_bitmap(gc, site->nodes, &info->nodemap);
    }

    /*
     * Xen takes each page from the pnode of its address, or else from nearby.
     * Only for a strict config's own pnodes does the builder insist on them.
     */
    state->loose_vnodes = wait->host->has_figures &&
        (site->lays_out || !site->wishes.strict || !may_be_strict(p));
    state->homed_vnodes = site->lays_out && wait->host->schedules;

    return 0;
}

static void placed(libxl__egc *egc, numa_wait *wait, int rc)
{
    libxl__numa_placement *p = CONTAINER_OF(wait, *p, wait);

    p->callback(egc, p->dcs, rc);
}

void libxl__numa_place_domain(libxl__egc *egc, libxl__domain_create_state *dcs,
                              libxl__numa_placed_cb *callback)
{
    STATE_AO_GC(dcs->ao);
    libxl_domain_config *const d_config = dcs->guest_config;
    libxl__numa_placement *p;
    int rc = 0;

    /* A soft reset keeps the domain's memory, and so its nodes. */
    if (dcs->soft_reset || libxl__numa_is_one_node(gc)) goto out;

    GCNEW(p);
    rc = libxl__numa_read_host(gc, &p->wait.host);
    if (rc) goto out;

    rc = libxl__numa_describe(gc, p->wait.host, d_config, dcs->guest_domid,
                              dcs->build_state.restore, &p->site);
    if (rc) goto out;

    if (p->site.asked.nodes && !d_config->b_info.num_vnuma_nodes &&
        libxl_defbool_val(d_config->b_info.numa_placement))
        LOGD(WARN, dcs->guest_domid, "Can't run NUMA placement, as a soft, "
             "node or per-vcpu hard affinity has been specified explicitly");

    p->site.asked.last_nodes = libxl__numa_last_nodes(gc,
                                                      &d_config->c_info.uuid);
    dcs->build_state.numa_placement = p;
    p->dcs = dcs;
    p->callback = callback;
    p->claims = p->wait.borrows = !is_standby(dcs);
    p->wait.ao = ao;
    p->wait.domid = dcs->guest_domid;
    p->wait.needs_load = !p->site.asked.nodes || p->site.lacks_pnodes;
    p->wait.look = look;
    p->wait.settle = settle;
    p->wait.callback = placed;
    libxl__numa_wait(egc, &p->wait);
    return;

 out:
    callback(egc, dcs, rc);
}

int libxl__numa_home_vcpus(libxl__gc *gc, uint32_t domid,
                           const libxl_domain_build_info *info,
                           const libxl__domain_build_state *state)
{
    const libxl__numa_placement *p = state->numa_placement;
    const numa_homes homes = { libxl__numa_mask(&info->nodemap) };
    libxl__numa_host *host = p ? p->wait.host : NULL;
    numa_guest *g;
    int rc;

    /* Nodes that placement has chosen are set already, and are in reach. */
    if (!info->nodemap.size || state->soft_reset ||
        (p && !p->site.asked.nodes && host->schedules))
        return 0;

    rc = host ? 0 : libxl__numa_read_host(gc, &host);
    if (rc) return rc;

    rc = libxl__numa_read_guest(gc, host, domid, &g);
    if (rc) return rc;

    g->wishes.own_soft = info->num_vcpu_soft_affinity;
    rc = libxl__numa_apply_homes(gc, host, g, &homes);
    if (!rc)
        libxl__numa_warn_unless_reachable(gc, host, g);
    if (!rc && p && p->site.first_nodes != p->site.nodes)
        rc = libxl__numa_set_nodes_early(gc, domid, p->site.first_nodes);

    return rc;
}

/* Placement had to guess, so choose again by where Xen has found the memory. */
static int follow_memory(libxl__gc *gc, libxl__numa_placement *p, numa_guest *g)
{
    numa_site *site = &p->site;
    numa_homes homes = g->homes;
    int node, rc;

    for (node = 0; node < NUMA_MAX_NODES; node++)
        site->view.node[node].free_kb = g->whole.kb_on[node];
    site->request.memkb = g->whole.memkb;
    numa_choose(&site->view, &site->request, &site->choice);

    homes.nodes = (site->choice.best.nodes ?: homes.nodes) |
                  libxl__numa_pnodes(&homes);
    libxl__numa_bitmap(gc, homes.nodes, &site->d_config->b_info.nodemap);

    rc = libxl__numa_apply_homes(gc, p->wait.host, g, &homes);
    if (rc) return rc;

    return libxl__xs_printf(gc, XBT_NULL,
                            libxl__numa_xs_path(gc, g->domid, NUMA_XS_NO_FIT),
                            "%"PRIx64, homes.nodes);
}

int libxl__numa_check_memory(libxl__gc *gc, libxl__domain_build_state *state)
{
    libxl__numa_placement *p = state->numa_placement;
    uint64_t spilt_kb[NUMA_MAX_NODES] = { 0 }, nodes = 0, home;
    const char *where = "";
    const numa_wishes *wishes;
    const numa_part *part;
    bool fails = false;
    numa_guest *g;
    int node, rc;

    if (!p)
        return 0;

    wishes = &p->site.wishes;
    if (!p->wait.host->has_figures && wishes->strict && !p->site.nr_vnodes)
        LOGD(WARN, p->site.domid, "Node memory is strict, but this hypervisor "
             "cannot say where the memory went");

    rc = p->site.first_nodes == p->site.nodes ? 0 :
         libxl__numa_set_nodes_early(gc, p->site.domid, p->site.nodes);
    if (rc) return rc;

    rc = libxl__numa_read_guest(gc, p->wait.host, p->site.domid, &g);
    if (!rc && g->has_figures && p->site.no_fit)
        rc = follow_memory(gc, p, g);
    if (rc) return rc;

    /* Virtual nodes that libxl lays out may spill to each other's pnodes. */
    numa_for_each_part(part, g) {
        home = p->site.lays_out || !p->site.nr_vnodes ? g->whole.nodes
                                                      : part->nodes;
        nodes |= home;
        fails |= libxl__numa_kb_outside(part, home) && may_be_strict(p) &&
                 (wishes->strict_vnodes >> (part - g->parts) & 1);
        numa_for_each_node(node, ~home)
            spilt_kb[node] += part->kb_on[node];
    }

    for (node = 0; node < NUMA_MAX_NODES; node++) {
        if (spilt_kb[node])
            where = GCSPRINTF("%s%s%"PRIu64" MiB on node %d", where,
                              *where ? ", " : "",
                              DIV_ROUNDUP(spilt_kb[node], KB_A_MIB), node);
    }

    if (fails)
        LOGD(ERROR, g->domid, "Node memory is strict, but node(s) %s ran out: "
             "%s%s", libxl__numa_text(gc, nodes), where, p->wait.loan.limit);
    else if (*where)
        LOGD(WARN, g->domid, "Not all memory fitted on node(s) %s: %s%s",
             libxl__numa_text(gc, nodes), where, p->wait.loan.limit);

    return fails ? ERROR_NOMEM : 0;
}

void libxl__numa_release(libxl__domain_build_state *state)
{
    libxl__numa_placement *p = state->numa_placement;

    if (p) {
        libxl__numa_stake(&p->wait.ao->gc, p->site.domid, NULL, 0);
        libxl__numa_unlock(&p->wait.loan.lock);
    }
}

int libxl__numa_place_stubdom(libxl__gc *gc, uint32_t guest_domid,
                              libxl_domain_config *dm_config)
{
    libxl_bitmap *nodemap = &dm_config->b_info.nodemap;

    /* The guest has its memory, and its claim would keep the stub's from it. */
    libxl__numa_stake(gc, guest_domid, NULL, 0);

    /* Another cpupool than the guest's might have no CPU on its nodes. */
    if (libxl__domain_cpupool(gc, guest_domid) != dm_config->c_info.poolid)
        return 0;

    nodemap->size = xc_get_nodemap_size(CTX->xch);
    nodemap->map = libxl__zalloc(gc, nodemap->size);
    return libxl_domain_get_nodeaffinity(CTX, guest_domid, nodemap);
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
