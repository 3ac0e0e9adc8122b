/* SPDX-License-Identifier: LGPL-2.1-only */
/*
 * Virtual nodes in a migration stream.
 *
 * The topology goes in the stream, because a guest cannot be told of another
 * one, whatever config it is restored with.  The pnodes do not.  It is the body
 * of the LIBXC_CONTEXT record, and so comes just before the guest's memory: Xen
 * puts each page on the right node as it arrives.  An older libxl ignores that
 * body, whereas a new type of record in this place would crash it.
 */

#include "libxl_osdeps.h" /* must come before any other headers */

#include "libxl_internal.h"
#include "libxl_numa_closed.h"
#include "libxl_numa_config.h"
#include "libxl_numa_setting.h"
#include "libxl_numa_wait.h"
#include "libxl_vnodes.h"

static uint64_t record_length(const libxl__sr_vnuma_hdr *hdr)
{
    return sizeof(*hdr) + (uint64_t)hdr->nr_ranges * sizeof(xen_vmemrange_t) +
           ((uint64_t)hdr->nr_vnodes * hdr->nr_vnodes + hdr->nr_vcpus) *
           sizeof(uint32_t);
}

/* Points v's arrays into the record. */
static void view_record(libxl__sr_vnuma_hdr *hdr, libxl__vnodes *v)
{
    v->nr = hdr->nr_vnodes;
    v->nr_ranges = hdr->nr_ranges;
    v->nr_vcpus = hdr->nr_vcpus;
    v->ranges = (xen_vmemrange_t *)(hdr + 1);
    v->distances = (unsigned int *)(v->ranges + v->nr_ranges);
    v->of_vcpu = v->distances + v->nr * v->nr;
}

int libxl__vnodes_save(libxl__gc *gc, uint32_t domid, void **body_r,
                       uint32_t *length_r)
{
    libxl__sr_vnuma_hdr hdr;
    libxl__vnodes *v, *out;
    int rc;

    *body_r = NULL;
    *length_r = 0;

    rc = libxl__vnodes_topology(gc, domid, &v);
    if (rc || !v) return rc;

    hdr = (libxl__sr_vnuma_hdr){ VNUMA_MAGIC, v->nr, v->nr_ranges,
                                 v->nr_vcpus };
    *length_r = record_length(&hdr);
    *body_r = memcpy(libxl__zalloc(gc, *length_r), &hdr, sizeof(hdr));

    GCNEW(out);
    view_record(*body_r, out);
    memcpy(out->ranges, v->ranges, v->nr_ranges * sizeof(*v->ranges));
    memcpy(out->distances, v->distances, v->nr * v->nr * sizeof(uint32_t));
    memcpy(out->of_vcpu, v->of_vcpu, v->nr_vcpus * sizeof(uint32_t));

    return 0;
}

static bool parse_record(void *body, uint32_t length, libxl__vnodes *v)
{
    libxl__sr_vnuma_hdr *hdr = body;
    uint32_t i;

    if (length < sizeof(*hdr) || hdr->magic != VNUMA_MAGIC || !hdr->nr_vnodes ||
        hdr->nr_vnodes > VNUMA_MAX_NODES || length != record_length(hdr))
        return false;

    view_record(hdr, v);

    for (i = 0; i < v->nr_ranges; i++) {
        if (v->ranges[i].nid >= v->nr || v->ranges[i].end < v->ranges[i].start)
            return false;
    }

    for (i = 0; i < v->nr_vcpus; i++) {
        if (v->of_vcpu[i] >= v->nr)
            return false;
    }

    return true;
}

/* Returns how much free memory the pnodes lack. */
static uint64_t map_afresh(const numa_host *host, uint64_t nodes,
                           vnuma_part *parts, uint32_t nr, unsigned int *pnodes)
{
    uint64_t lack_kb;
    uint32_t i;

    for (i = 0; i < nr; i++)
        parts[i].pnode = -1;

    lack_kb = vnuma_map(host, nodes, true, parts, nr);
    for (i = 0; i < nr; i++)
        pnodes[i] = parts[i].pnode;

    return lack_kb;
}

/*
 * Placement has chosen nodes for the domain as a whole, without knowing the
 * sizes of its virtual nodes.  If those do not fit there, look further.
 */
static int choose_pnodes(libxl__gc *gc, libxl__domain_create_state *dcs,
                         const libxl__vnodes *v, unsigned int *pnodes)
{
    libxl_domain_config *const d_config = dcs->guest_config;
    libxl_domain_build_info *const info = &d_config->b_info;
    const uint32_t domid = dcs->guest_domid;
    unsigned int others[VNUMA_MAX_NODES];
    uint64_t nodes, lack_kb;
    vnuma_part *parts;
    numa_host *host;
    int i, rc;

    rc = libxl__numa_domain_nodes(gc, domid, &nodes);
    if (rc) return rc;

    rc = libxl__vnodes_parts(gc, domid, v, &parts);
    if (rc) return rc;

    /* Assume that a balloon has taken from each virtual node alike. */
    for (i = 0; i < v->nr_ranges; i++)
        parts[v->ranges[i].nid].memkb +=
            (v->ranges[i].end - v->ranges[i].start) / 1024 *
            ((double)info->target_memkb / info->max_memkb);

    GCNEW(host);
    rc = libxl__numa_snapshot(gc, d_config->c_info.poolid,
                              libxl__numa_hard_affinity(info), domid, host);
    if (rc) return rc;

    lack_kb = map_afresh(host, nodes & host->eligible ?: nodes, parts, v->nr,
                         pnodes);

    /* Only automatic placement fills in a nodemap that the caller left out. */
    if (dcs->guest_config_saved.b_info.nodemap.size || !info->nodemap.size)
        return 0;

    nodes |= libxl__auto_nodes(d_config) & ~libxl__closed_nodes(gc);
    if (lack_kb && (nodes & host->eligible) &&
        map_afresh(host, nodes & host->eligible, parts, v->nr, others) <
        lack_kb)
        memcpy(pnodes, others, v->nr * sizeof(*others));

    libxl_bitmap_set_none(&info->nodemap);
    for (i = 0; i < v->nr; i++)
        libxl_bitmap_set(&info->nodemap, pnodes[i]);

    return libxl__set_nodeaffinity(gc, domid, &info->nodemap, 0);
}

int libxl__vnodes_restore(libxl__domain_create_state *dcs, void *body,
                          uint32_t length)
{
    STATE_AO_GC(dcs->ao);
    const libxl_domain_build_info *info = &dcs->guest_config->b_info;
    const uint32_t domid = dcs->guest_domid;
    unsigned int pnodes[VNUMA_MAX_NODES] = { 0 };
    libxl__vnodes *v;
    int i, rc;

    GCNEW(v);
    if (!parse_record(body, length, v)) {
        LOGD(ERROR, domid, "The stream's virtual topology is damaged");
        return ERROR_FAIL;
    }

    if (v->nr_vcpus != info->max_vcpus ||
        (info->num_vnuma_nodes && info->num_vnuma_nodes != v->nr)) {
        LOGD(ERROR, domid, "The guest was saved with %"PRIu32" virtual nodes "
             "and %"PRIu32" vcpus, but its config has %d and %d", v->nr,
             v->nr_vcpus, info->num_vnuma_nodes, info->max_vcpus);
        return ERROR_VNUMA_CONFIG_INVALID;
    }

    /*
     * Only the saved config can tell whether the caller named the pnodes.  With
     * automatic virtual NUMA, libxl__vnuma_forget_layout has dropped them.
     */
    if (info->num_vnuma_nodes &&
        libxl__vnuma_names_pnodes(&dcs->guest_config_saved.b_info)) {
        for (i = 0; i < v->nr; i++)
            pnodes[i] = info->vnuma_nodes[i].pnode;
    } else if (!libxl__numa_is_one_node(gc)) {
        rc = choose_pnodes(gc, dcs, v, pnodes);
        if (rc) return rc;
    }

    dcs->build_state.loose_vnodes = true;
    dcs->build_state.homed_vnodes = true;
    memcpy(v->pnodes, pnodes, sizeof(pnodes));
    return libxl__vnodes_set(gc, domid, v, pnodes);
}

int libxl__vnuma_adopt(libxl__gc *gc, libxl_domain_build_info *info)
{
    numa_host *host;
    int i, rc;

    if (!libxl__vnuma_names_pnodes(info))
        return 0;

    GCNEW(host);
    rc = libxl__numa_snapshot(gc, LIBXL_CPUPOOL_POOLID_ANY, NULL, INVALID_DOMID,
                              host);
    if (rc) return rc;

    rc = libxl__numa_add_dom0_memory(gc, host);
    if (rc) return rc;

    for (i = 0; i < info->num_vnuma_nodes; i++) {
        const libxl_vnode_info *vnode = &info->vnuma_nodes[i];
        bool absent = vnode->pnode >= NUMA_MAX_NODES ||
                      !(host->eligible & NUMA_NODE(vnode->pnode));

        if (absent || numa_take(host, NUMA_NODE(vnode->pnode), vnode->memkb)) {
            LOG(WARN, "This host %s node %"PRIu32": mapping the domain's "
                "virtual nodes afresh", absent ? "has no" : "lacks memory on",
                vnode->pnode);
            libxl__vnuma_drop_pnodes(info);
            break;
        }
    }

    return 0;
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
