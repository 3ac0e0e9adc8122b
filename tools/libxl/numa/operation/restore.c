/* SPDX-License-Identifier: LGPL-2.1-only */
/* Fitting the nodes of a saved guest to the host that restores it. */
/*
 * A guest cannot be told of another virtual topology, whatever config it is
 * restored with.  So the topology goes in the stream.  The pnodes do not.  It
 * is the body of the LIBXC_CONTEXT record, and so comes just before the guest's
 * memory: Xen puts each page on the right node as it arrives.  Stock libxl
 * ignores that body, whereas a new type of record in this place would crash it.
 *
 * Placement has by then claimed memory for the guest as a whole.  The record
 * says how much each virtual node has, so the wait for memory is repeated.
 */

#include "numa/operation/operation.h"

int libxl__numa_adopt(libxl__gc *gc, libxl_domain_build_info *info)
{
    libxl_numainfo *nodes;
    int node, nr_nodes, absent = -1;

    if (!info->nodemap.size ||
        libxl_bitmap_count_set(&info->nodemap) >= libxl_get_max_nodes(CTX))
        return 0;

    nodes = libxl_get_numainfo(CTX, &nr_nodes);
    if (!nodes)
        return ERROR_FAIL;

    libxl_for_each_set_bit(node, info->nodemap) {
        if (node >= nr_nodes ||
            nodes[node].size == LIBXL_NUMAINFO_INVALID_ENTRY)
            absent = node;
    }

    libxl_numainfo_list_free(nodes, nr_nodes);

    if (absent >= 0) {
        LOG(WARN, "This host has no node %d: dropping the domain's node "
            "affinity and placing it afresh", absent);
        libxl_bitmap_dispose(&info->nodemap);
        /* With vNUMA, numa_placement says who is to choose the pnodes. */
        if (!info->num_vnuma_nodes)
            libxl_defbool_set(&info->numa_placement,
                              !info->num_vcpu_soft_affinity);
    }

    return 0;
}

int libxl__vnuma_adopt(libxl__gc *gc, libxl_domain_config *d_config)
{
    libxl_domain_build_info *const info = &d_config->b_info;
    libxl__numa_host *host;
    int i, rc;

    if (!libxl__vnuma_names_pnodes(info))
        return 0;

    rc = libxl__numa_read_host(gc, &host);
    if (rc) return rc;

    for (i = 0; i < info->num_vnuma_nodes; i++) {
        const uint32_t pnode = info->vnuma_nodes[i].pnode;

        if (pnode >= NUMA_MAX_NODES || !(host->present & NUMA_NODE(pnode))) {
            LOG(WARN, "This host has no node %"PRIu32": mapping the domain's "
                "virtual nodes afresh", pnode);
            libxl__vnuma_drop_pnodes(info);
            break;
        }
    }

    return 0;
}

/* Without the pages of each virtual node, which are optional. */
static uint64_t record_length(const libxl__sr_vnuma_hdr *hdr)
{
    return sizeof(*hdr) + (uint64_t)hdr->nr_ranges * sizeof(xen_vmemrange_t) +
           ((uint64_t)hdr->nr_vnodes * hdr->nr_vnodes + hdr->nr_vcpus) *
           sizeof(uint32_t);
}

/* The arrays point into the record. */
static numa_topology view_record(libxl__sr_vnuma_hdr *hdr)
{
    numa_topology t = { hdr->nr_vnodes, hdr->nr_ranges, hdr->nr_vcpus,
                        (xen_vmemrange_t *)(hdr + 1) };

    t.distances = (unsigned int *)(t.ranges + t.nr_ranges);
    t.of_vcpu = t.distances + t.nr * t.nr;
    return t;
}

int libxl__vnodes_save(libxl__gc *gc, uint32_t domid, void **body_r,
                       uint32_t *length_r)
{
    uint64_t memkb[NUMA_MAX_NODES];
    libxl__sr_vnuma_hdr hdr;
    numa_topology *t, out;
    numa_homes homes;
    uint32_t *pages;
    uint64_t nodes;
    int i, node, rc;

    *body_r = NULL;
    *length_r = 0;

    rc = libxl__numa_read_topology(gc, domid, &t);
    if (rc || !t) return rc;

    rc = libxl__numa_read_homes(gc, domid, &homes, &nodes);
    if (rc) return rc;

    hdr = (libxl__sr_vnuma_hdr){ VNUMA_MAGIC, t->nr, t->nr_ranges,
                                 t->nr_vcpus };
    *length_r = record_length(&hdr) + homes.nr_pnodes * sizeof(*pages);
    *body_r = memcpy(libxl__zalloc(gc, *length_r), &hdr, sizeof(hdr));

    out = view_record(*body_r);
    memcpy(out.ranges, t->ranges, t->nr_ranges * sizeof(*t->ranges));
    memcpy(out.distances, t->distances, t->nr * t->nr * sizeof(uint32_t));
    memcpy(out.of_vcpu, t->of_vcpu, t->nr_vcpus * sizeof(uint32_t));

    pages = out.of_vcpu + t->nr_vcpus;
    for (i = 0; !rc && i < homes.nr_pnodes; i++) {
        rc = libxl__numa_memkb(gc, domid, XEN_NUMA_SCOPE_VNODE_PAGES, i, memkb);
        for (node = 0; node < NUMA_MAX_NODES; node++)
            pages[i] += memkb[node] / KB_A_PAGE;
    }

    return rc;
}

/* pages_r[] stays as it is if the record lacks them. */
static bool parse_record(libxl__sr_vnuma_hdr *hdr, uint32_t length,
                         numa_topology *t, uint32_t pages_r[VNUMA_MAX_NODES])
{
    bool valid = true;
    uint32_t i;

    if (length < sizeof(*hdr) || hdr->magic != VNUMA_MAGIC || !hdr->nr_vnodes ||
        hdr->nr_vnodes > VNUMA_MAX_NODES ||
        (length != record_length(hdr) &&
         length != record_length(hdr) + hdr->nr_vnodes * sizeof(*pages_r)))
        return false;

    *t = view_record(hdr);
    memcpy(pages_r, t->of_vcpu + t->nr_vcpus, length - record_length(hdr));
    for (i = 0; i < t->nr_ranges; i++)
        valid &= t->ranges[i].nid < t->nr &&
                 t->ranges[i].end >= t->ranges[i].start;
    for (i = 0; i < t->nr_vcpus; i++)
        valid &= t->of_vcpu[i] < t->nr;

    return valid;
}

/*
 * Gives each part the memory that it had when the save began.  What else the
 * guest may have by now is shared out by what the parts lacked.
 */
static void size_parts(const libxl_domain_build_info *info, numa_guest *g,
                       const uint32_t *pages)
{
    uint64_t size_kb[VNUMA_MAX_NODES] = { 0 }, lack_kb = 0;
    uint64_t rest_kb = numa_less(info->target_memkb, info->video_memkb);
    const numa_topology *t = g->topology;
    int i;

    for (i = 0; i < t->nr_ranges; i++)
        size_kb[t->ranges[i].nid] += (t->ranges[i].end - t->ranges[i].start) /
                                     1024;

    for (i = 0; i < t->nr; i++) {
        g->parts[i].memkb = min(size_kb[i], (uint64_t)pages[i] * KB_A_PAGE);
        rest_kb = numa_less(rest_kb, g->parts[i].memkb);
        lack_kb += size_kb[i] - g->parts[i].memkb;
    }

    for (i = 0; lack_kb && i < t->nr; i++)
        g->parts[i].memkb += (double)(size_kb[i] - g->parts[i].memkb) *
                             min(rest_kb, lack_kb) / lack_kb;
}

/* Placement has mapped the virtual nodes if the config lists them. */
static numa_homes homes_in_config(const libxl_domain_build_info *info,
                                  const numa_guest *g)
{
    numa_homes homes = { g->homes.nodes, g->nr_parts };
    int i;

    for (i = 0; i < info->num_vnuma_nodes; i++)
        homes.pnodes[i] = info->vnuma_nodes[i].pnode;

    return homes;
}

/* Each part is taken from @left, a copy, so parts that share a pnode add up. */
static uint64_t lack_of(numa_host left, const numa_guest *g,
                        const numa_homes *homes)
{
    uint64_t lack_kb = 0;
    int i;

    for (i = 0; i < g->nr_parts; i++)
        lack_kb += numa_take(&left, NUMA_NODE(homes->pnodes[i]),
                             g->parts[i].memkb);

    return lack_kb;
}

/* If the virtual nodes do not fit where placement would have them, look on. */
static numa_homes choose_pnodes(libxl__gc *gc, const libxl__numa_placement *p,
                                const numa_host *view)
{
    const numa_site *site = &p->site;
    const libxl_domain_build_info *info = &site->d_config->b_info;
    const bool named = info->num_vnuma_nodes && !site->lacks_pnodes;
    const numa_guest *g = p->restored;
    numa_homes homes = homes_in_config(info, g), others = { homes.nodes };
    uint64_t further = site->nodes, nodes;
    numa_request request = site->request;

    if (!info->num_vnuma_nodes) {
        request.striped = false;
        nodes = request.nodes ? 0 :
                libxl__numa_needed(gc, view, request, NUMA_ALL_NODES);
        homes = others;
        libxl__numa_map(gc, view, g, nodes ?: site->nodes, true, &homes);
    }

    if (named && site->wishes.strict_vnodes)
        return homes;

    if (site->wishes.by_hand)
        further = g->whole.nodes;
    else if (named || !request.nodes)
        further |= view->eligible & ~p->wait.host->closed;

    return libxl__numa_map(gc, view, g, further, true, &others) <
           lack_of(*view, g, &homes) ? others : homes;
}

static void look(libxl__gc *gc, numa_wait *wait, const numa_host **view_r,
                 const numa_request **request_r)
{
    libxl__numa_placement *p = CONTAINER_OF(wait, *p, wait);
    numa_request *request;
    numa_homes homes;
    int i;

    libxl__numa_survey(gc, wait->host, &p->site);
    *view_r = &p->site.view;
    *request_r = GCNEW(request);

    homes = choose_pnodes(gc, p,
                          libxl__numa_with_spare(gc, wait->host, *view_r));
    request->nodes = libxl__numa_pnodes(&homes);
    for (i = 0; i < homes.nr_pnodes; i++) {
        request->memkb += p->restored->parts[i].memkb;
        request->exact_kb[homes.pnodes[i]] += p->restored->parts[i].memkb;
    }
}

static int settle(libxl__gc *gc, numa_wait *wait)
{
    libxl__numa_placement *p = CONTAINER_OF(wait, *p, wait);
    numa_site *site = &p->site;
    libxl_domain_build_info *info = &site->d_config->b_info;
    numa_homes homes = choose_pnodes(gc, p, &site->view);
    const numa_homes listed = homes_in_config(info, p->restored);
    const uint64_t lack_kb = lack_of(site->view, p->restored, &homes);
    uint64_t memkb[NUMA_MAX_NODES] = { 0 };
    bool remaps = info->num_vnuma_nodes && !site->lacks_pnodes &&
                  !libxl__numa_same_pnodes(&homes, &listed);
    int i, rc;

    if (remaps) {
        LOGD(WARN, site->domid, "Node(s) %s lack the memory: mapping the "
             "domain's virtual nodes afresh",
             libxl__numa_text(gc, libxl__numa_pnodes(&listed)));
        libxl__vnuma_drop_pnodes(&p->dcs->guest_config_saved.b_info);
    }

    if (site->wishes.strict && info->num_vnuma_nodes && p->claims &&
        lack_kb > LARGE_PAGE_KB) {
        LOGD(ERROR, site->domid, "Node memory is strict, but the virtual nodes "
             "do not fit on node(s) %s%s",
             libxl__numa_text(gc, libxl__numa_pnodes(&homes)),
             wait->loan.limit);
        return ERROR_NOMEM;
    }

    /* What the pnodes lack stays on the nodes that the first wait approved. */
    site->nodes = libxl__numa_pnodes(&homes) | (lack_kb ? site->nodes : 0);
    site->first_nodes = site->nodes;
    if (!site->asked.nodes || (remaps && !site->wishes.by_hand)) {
        homes.nodes = site->nodes;
        libxl__numa_bitmap(gc, homes.nodes, &info->nodemap);
    }

    for (i = 0; i < homes.nr_pnodes; i++)
        libxl__numa_take(&site->view, NUMA_NODE(homes.pnodes[i]),
                         min(p->restored->parts[i].memkb,
                             site->view.node[homes.pnodes[i]].free_kb), memkb);
    libxl__numa_take(&site->view, site->nodes, lack_kb, memkb);

    rc = p->claims ? libxl__numa_stake(gc, site->domid, memkb,
                                       NUMA_BUILD_CLAIM_S) : 0;
    if (rc) return rc;

    return libxl__numa_apply_homes(gc, wait->host, p->restored, &homes);
}

void libxl__vnodes_restore(libxl__egc *egc, libxl__domain_create_state *dcs,
                           const void *body, uint32_t length,
                           libxl__numa_placed_cb *callback)
{
    STATE_AO_GC(dcs->ao);
    const libxl_domain_build_info *info = &dcs->guest_config->b_info;
    libxl__numa_placement *p = dcs->build_state.numa_placement;
    libxl__numa_host *host = p ? p->wait.host : NULL;
    const uint32_t domid = dcs->guest_domid;
    uint32_t pages[VNUMA_MAX_NODES] = { 0 };
    numa_homes homes;
    numa_topology *t;
    numa_guest *g;
    int rc = 0;

    if (!length) goto out;

    if (!parse_record(memcpy(libxl__malloc(gc, length), body, length), length,
                      GCNEW(t), pages)) {
        LOGD(ERROR, domid, "The stream's virtual topology is damaged");
        rc = ERROR_FAIL;
        goto out;
    }

    if (t->nr_vcpus != info->max_vcpus ||
        (info->num_vnuma_nodes && info->num_vnuma_nodes != t->nr)) {
        LOGD(ERROR, domid, "The guest was saved with %"PRIu32" virtual nodes "
             "and %"PRIu32" vcpus, but its config has %d and %d", t->nr,
             t->nr_vcpus, info->num_vnuma_nodes, info->max_vcpus);
        rc = ERROR_VNUMA_CONFIG_INVALID;
        goto out;
    }

    rc = host ? 0 : libxl__numa_read_host(gc, &host);
    if (rc) goto out;

    rc = libxl__numa_read_guest(gc, host, domid, &g);
    if (rc) goto out;

    g->wishes.own_soft = info->num_vcpu_soft_affinity;
    libxl__numa_divide(gc, g, t);
    size_parts(info, g, pages);
    dcs->build_state.homed_vnodes = true;

    if (p) {
        p->restored = g;
        p->callback = callback;
        p->wait.needs_load = false;
        p->wait.look = look;
        p->wait.settle = settle;
        libxl__numa_wait(egc, &p->wait);
        return;
    }

    /* The host has one node. */
    homes = homes_in_config(info, g);
    rc = libxl__numa_apply_homes(gc, host, g, &homes);

 out:
    callback(egc, dcs, rc);
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
