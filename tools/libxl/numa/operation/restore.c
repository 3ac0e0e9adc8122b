/* SPDX-License-Identifier: LGPL-2.1-only */
/* Fitting the nodes of a saved guest to the host that restores it. */
/*
 * A guest cannot be told of another virtual topology, whatever config it is
 * restored with.  So the topology goes in the stream.  The pnodes do not.  It
 * is the body of the LIBXC_CONTEXT record, and so comes just before the guest's
 * memory: Xen puts each page on the right node as it arrives.  An older libxl
 * ignores that body, whereas a new type of record in this place would crash it.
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
    const uint64_t strict = libxl__numa_wishes(d_config).strict_vnodes;
    libxl__numa_host *host;
    numa_host *view;
    int i, rc;

    if (!libxl__vnuma_names_pnodes(info))
        return 0;

    rc = libxl__numa_read_host(gc, &host);
    if (rc) return rc;

    rc = libxl__numa_refresh_room(gc, host, LIBXL_TOOLSTACK_DOMID);
    if (rc) return rc;

    view = libxl__numa_with_spare(gc, host, libxl__numa_view(
        gc, host, LIBXL_CPUPOOL_POOLID_ANY, NULL, INVALID_DOMID));

    for (i = 0; i < info->num_vnuma_nodes; i++) {
        const libxl_vnode_info *vnode = &info->vnuma_nodes[i];
        bool absent = vnode->pnode >= NUMA_MAX_NODES ||
                      !(host->present & NUMA_NODE(vnode->pnode));

        /* If a strict one lacks memory, placement refuses the guest. */
        if (absent || (numa_take(view, NUMA_NODE(vnode->pnode),
                                 libxl__numa_in_use_kb(info, vnode->memkb)) &&
                       !(strict >> i & 1))) {
            LOG(WARN, "This host %s node %"PRIu32": mapping the domain's "
                "virtual nodes afresh", absent ? "has no" : "lacks memory on",
                vnode->pnode);
            libxl__vnuma_drop_pnodes(info);
            break;
        }
    }

    return 0;
}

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
    libxl__sr_vnuma_hdr hdr;
    numa_topology *t, out;
    int rc;

    *body_r = NULL;
    *length_r = 0;

    rc = libxl__numa_read_topology(gc, domid, &t);
    if (rc || !t) return rc;

    hdr = (libxl__sr_vnuma_hdr){ VNUMA_MAGIC, t->nr, t->nr_ranges,
                                 t->nr_vcpus };
    *length_r = record_length(&hdr);
    *body_r = memcpy(libxl__zalloc(gc, *length_r), &hdr, sizeof(hdr));

    out = view_record(*body_r);
    memcpy(out.ranges, t->ranges, t->nr_ranges * sizeof(*t->ranges));
    memcpy(out.distances, t->distances, t->nr * t->nr * sizeof(uint32_t));
    memcpy(out.of_vcpu, t->of_vcpu, t->nr_vcpus * sizeof(uint32_t));

    return 0;
}

static bool parse_record(libxl__sr_vnuma_hdr *hdr, uint32_t length,
                         numa_topology *t)
{
    bool valid = true;
    uint32_t i;

    if (length < sizeof(*hdr) || hdr->magic != VNUMA_MAGIC || !hdr->nr_vnodes ||
        hdr->nr_vnodes > VNUMA_MAX_NODES || length != record_length(hdr))
        return false;

    *t = view_record(hdr);
    for (i = 0; i < t->nr_ranges; i++)
        valid &= t->ranges[i].nid < t->nr &&
                 t->ranges[i].end >= t->ranges[i].start;
    for (i = 0; i < t->nr_vcpus; i++)
        valid &= t->of_vcpu[i] < t->nr;

    return valid;
}

/*
 * Placement has chosen nodes for the guest as a whole, without knowing the
 * sizes of its virtual nodes.  If those do not fit there, look further.
 */
static int choose_pnodes(libxl__gc *gc, libxl__numa_placement *p, numa_guest *g,
                         numa_homes *homes)
{
    libxl_domain_build_info *const info = &p->dcs->guest_config->b_info;
    libxl__numa_host *const host = p->wait.host;
    uint64_t memkb[NUMA_MAX_NODES] = { 0 }, lack_kb, further;
    const numa_topology *t = g->topology;
    numa_homes others = { 0 };
    const numa_host *view;
    numa_host *left;
    int i, rc;

    for (i = 0; i < t->nr_ranges; i++)
        g->parts[t->ranges[i].nid].memkb += libxl__numa_in_use_kb(
            info, (t->ranges[i].end - t->ranges[i].start) / 1024);

    rc = libxl__numa_refresh_host(gc, host, g->domid);
    if (rc) return rc;

    view = libxl__numa_view(gc, host, g->info.cpupool, libxl__numa_hard(info),
                            g->domid);
    lack_kb = libxl__numa_map(gc, view, g, g->whole.nodes, true, homes);

    if (!p->site.asked.nodes) {
        further = g->whole.nodes | (p->site.wishes.auto_nodes & ~host->closed);
        if (libxl__numa_map(gc, view, g, further, true, &others) < lack_kb)
            *homes = others;

        homes->nodes = libxl__numa_pnodes(homes);
        libxl__numa_bitmap(gc, homes->nodes, &info->nodemap);
    }

    *GCNEW(left) = *view;
    for (i = 0; i < t->nr; i++)
        libxl__numa_take(left, NUMA_NODE(homes->pnodes[i]), g->parts[i].memkb,
                         memkb);

    return p->claims ? libxl__numa_stake(gc, g->domid, memkb,
                                         NUMA_BUILD_CLAIM_S) : 0;
}

int libxl__vnodes_restore(libxl__domain_create_state *dcs, void *body,
                          uint32_t length)
{
    STATE_AO_GC(dcs->ao);
    const libxl_domain_build_info *info = &dcs->guest_config->b_info;
    libxl__numa_placement *p = dcs->build_state.numa_placement;
    libxl__numa_host *host = p ? p->wait.host : NULL;
    const uint32_t domid = dcs->guest_domid;
    numa_topology t;
    numa_homes homes;
    numa_guest *g;
    int i, rc;

    if (!parse_record(body, length, &t)) {
        LOGD(ERROR, domid, "The stream's virtual topology is damaged");
        return ERROR_FAIL;
    }

    if (t.nr_vcpus != info->max_vcpus ||
        (info->num_vnuma_nodes && info->num_vnuma_nodes != t.nr)) {
        LOGD(ERROR, domid, "The guest was saved with %"PRIu32" virtual nodes "
             "and %"PRIu32" vcpus, but its config has %d and %d", t.nr,
             t.nr_vcpus, info->num_vnuma_nodes, info->max_vcpus);
        return ERROR_VNUMA_CONFIG_INVALID;
    }

    rc = host ? 0 : libxl__numa_read_host(gc, &host);
    if (rc) return rc;

    rc = libxl__numa_read_guest(gc, host, domid, &g);
    if (rc) return rc;

    g->wishes.own_soft = info->num_vcpu_soft_affinity;
    libxl__numa_divide(gc, g, &t);
    homes = (numa_homes){ g->homes.nodes };

    if (p && !info->num_vnuma_nodes) {
        rc = choose_pnodes(gc, p, g, &homes);
        if (rc) return rc;
    } else {
        /* Placement has mapped and claimed them, or the host has one node. */
        homes.nr_pnodes = t.nr;
        for (i = 0; i < info->num_vnuma_nodes; i++)
            homes.pnodes[i] = info->vnuma_nodes[i].pnode;
    }

    dcs->build_state.homed_vnodes = true;
    return libxl__numa_apply_homes(gc, host, g, &homes);
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
