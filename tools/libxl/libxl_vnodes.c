/* SPDX-License-Identifier: LGPL-2.1-only */
/* Reading a running domain's virtual nodes, and changing their pnodes. */

#include "libxl_osdeps.h" /* must come before any other headers */

#include "libxl_internal.h"
#include "libxl_numa_host.h"
#include "libxl_vnodes.h"

bool libxl__xen_follows_vnodes(libxl__gc *gc)
{
    return !libxl__numa_stats(gc, LIBXL_TOOLSTACK_DOMID, XEN_NUMA_SCOPE_PNODES,
                              0, NULL, 0);
}

bool libxl__xen_homes_vnodes(libxl__gc *gc)
{
    return libxl__xen_follows_vnodes(gc) &&
           xc_domain_node_affinity_is_scheduled(CTX->xch,
                                                LIBXL_TOOLSTACK_DOMID) > 0;
}

int libxl__vnodes_topology(libxl__gc *gc, uint32_t domid,
                           libxl__vnodes **vnodes_r)
{
    uint32_t nr = 0, nr_ranges = 0, nr_vcpus = 0;
    libxl__vnodes *v;

    *vnodes_r = NULL;

    /* Given no room, Xen fails with ENOBUFS and reports the sizes. */
    xc_domain_getvnuma(CTX->xch, domid, &nr, &nr_ranges, &nr_vcpus, NULL, NULL,
                       NULL);
    if (errno == ENOBUFS) {
        assert(nr <= VNUMA_MAX_NODES);

        GCNEW(v);
        *v = (libxl__vnodes){ nr, nr_ranges, nr_vcpus };
        GCNEW_ARRAY(v->ranges, nr_ranges);
        GCNEW_ARRAY(v->distances, nr * nr);
        GCNEW_ARRAY(v->of_vcpu, nr_vcpus);

        if (!xc_domain_getvnuma(CTX->xch, domid, &v->nr, &v->nr_ranges,
                                &v->nr_vcpus, v->ranges, v->distances,
                                v->of_vcpu)) {
            *vnodes_r = v;
            return 0;
        }
    }

    /* The domain has none, or has lost them as it is being destroyed. */
    if (errno == EOPNOTSUPP)
        return 0;

    return libxl__numa_call_failed(gc, domid, "Cannot read the virtual nodes");
}

int libxl__vnodes_pnodes(libxl__gc *gc, uint32_t domid,
                         unsigned int pnodes_r[VNUMA_MAX_NODES], uint32_t *nr_r)
{
    uint64_t figures[VNUMA_MAX_NODES];
    int nr;

    *nr_r = 0;

    /* Xen may be built without the scope, or the call. */
    nr = xc_domain_numa_stats(CTX->xch, domid, XEN_NUMA_SCOPE_PNODES, 0,
                              figures, VNUMA_MAX_NODES);
    if (nr < 0 && errno != EINVAL && errno != EOPNOTSUPP)
        return libxl__numa_call_failed(gc, domid, "Cannot read the pnodes");

    for (; (int)*nr_r < min(nr, VNUMA_MAX_NODES); ++*nr_r)
        pnodes_r[*nr_r] = figures[*nr_r];

    return 0;
}

int libxl__vnodes_read(libxl__gc *gc, uint32_t domid, libxl__vnodes **vnodes_r)
{
    unsigned int pnodes[VNUMA_MAX_NODES];
    libxl__vnodes *v;
    uint32_t i, nr;
    int node, rc;

    *vnodes_r = NULL;

    rc = libxl__vnodes_pnodes(gc, domid, pnodes, &nr);
    if (rc || !nr) return rc;

    rc = libxl__vnodes_topology(gc, domid, &v);
    if (rc || !v || v->nr != nr) return rc;

    for (i = 0; i < nr; i++) {
        rc = libxl__numa_stats(gc, domid, XEN_NUMA_SCOPE_VNODE_PAGES, i,
                               v->kb_on[i], NUMA_MAX_NODES);
        if (rc) return rc;

        for (node = 0; node < NUMA_MAX_NODES; node++)
            v->kb_on[i][node] *= KB_A_PAGE;
        v->pnodes[i] = pnodes[i];
    }

    *vnodes_r = v;
    return 0;
}

uint64_t libxl__pnodes_to_mask(const unsigned int *pnodes, uint32_t nr)
{
    uint64_t nodes = 0;

    while (nr--)
        nodes |= NUMA_NODE(pnodes[nr]);

    return nodes;
}

libxl__vcpu_reach libxl__vnode_reach(const libxl__node_reach *reach,
                                     const libxl__vnodes *vnodes, int vnode)
{
    libxl__vcpu_reach any = { 0 };
    int i;

    for (i = 0; i < reach->nr_vcpus && i < vnodes->nr_vcpus; i++) {
        if (vnodes->of_vcpu[i] != vnode)
            continue;

        any.allowed |= reach->vcpus[i].allowed;
        any.nodes |= reach->vcpus[i].nodes;
        any.pinned |= reach->vcpus[i].pinned;
        any.soft |= reach->vcpus[i].soft;
    }

    return any;
}

int libxl__vnodes_parts(libxl__gc *gc, uint32_t domid,
                        const libxl__vnodes *vnodes, vnuma_part **parts_r)
{
    libxl__node_reach reach;
    vnuma_part *parts;
    int i, j, rc;

    rc = libxl__read_node_reach(gc, domid, &reach);
    if (rc) return rc;

    GCNEW_ARRAY(parts, vnodes->nr);

    for (i = 0; i < vnodes->nr; i++) {
        parts[i].pnode = vnodes->pnodes[i];
        parts[i].allowed = libxl__vnode_reach(&reach, vnodes, i).nodes;
        for (j = 0; j < NUMA_MAX_NODES; j++) {
            parts[i].kb_on[j] = vnodes->kb_on[i][j];
            parts[i].memkb += vnodes->kb_on[i][j];
        }
        for (j = 0; j < vnodes->nr; j++)
            parts[i].distance[j] = vnodes->distances[i * vnodes->nr + j];
    }

    for (i = 0; i < vnodes->nr_vcpus; i++)
        parts[vnodes->of_vcpu[i]].vcpus++;

    *parts_r = parts;
    return 0;
}

/*
 * A soft affinity outranks a vcpu's pnode, and libxl__build_post makes one that
 * is a copy of the pnode.  Removes such copies or, if Xen needs them, makes new
 * ones.
 */
static int update_soft_copies(libxl__gc *gc, uint32_t domid,
                              const libxl__vnodes *v,
                              const unsigned int *pnodes)
{
    const bool need_copies = !libxl__xen_homes_vnodes(gc);
    libxl_cputopology *cpus = NULL;
    libxl_vcpuinfo *vcpus = NULL;
    int i, nr_vcpus, nr_cpus, nr_online, rc;
    libxl_bitmap soft;
    uint64_t nodes;

    libxl_bitmap_init(&soft);

    rc = libxl__numa_domain_nodes(gc, domid, &nodes);
    if (rc) goto out;

    rc = libxl_cpu_bitmap_alloc(CTX, &soft, 0);
    if (rc) goto out;

    cpus = libxl_get_cpu_topology(CTX, &nr_cpus);
    vcpus = libxl_list_vcpu(CTX, domid, &nr_vcpus, &nr_online);
    if (!cpus || !vcpus) {
        rc = ERROR_FAIL;
        goto out;
    }

    for (i = 0; i < nr_vcpus && i < v->nr_vcpus; i++) {
        const libxl_bitmap *old = &vcpus[i].cpumap_soft;
        uint64_t old_pnode = NUMA_NODE(v->pnodes[v->of_vcpu[i]]);

        if (libxl__classify_soft_affinity(cpus, nr_cpus, old, old_pnode) !=
                LIBXL__SOFT_COPY &&
            (!need_copies ||
             libxl__classify_soft_affinity(cpus, nr_cpus, old, nodes) ==
                LIBXL__SOFT_OWN))
            continue;

        rc = libxl_node_to_cpumap(CTX, pnodes[v->of_vcpu[i]], &soft);
        if (rc) goto out;

        if (!need_copies || libxl_bitmap_is_empty(&soft))
            libxl_bitmap_set_any(&soft);

        rc = libxl_set_vcpuaffinity(CTX, domid, i, NULL, &soft);
        if (rc) goto out;
    }

 out:
    if (vcpus)
        libxl_vcpuinfo_list_free(vcpus, nr_vcpus);
    if (cpus)
        libxl_cputopology_list_free(cpus, nr_cpus);
    libxl_bitmap_dispose(&soft);
    return rc;
}

int libxl__vnodes_set(libxl__gc *gc, uint32_t domid, libxl__vnodes *v,
                      const unsigned int *pnodes)
{
    unsigned int map[VNUMA_MAX_NODES];
    int rc;

    rc = update_soft_copies(gc, domid, v, pnodes);
    if (rc) return rc;

    memcpy(map, pnodes, v->nr * sizeof(*map));
    if (xc_domain_setvnuma(CTX->xch, domid, v->nr, v->nr_ranges, v->nr_vcpus,
                           v->ranges, v->distances, v->of_vcpu, map))
        return libxl__numa_call_failed(gc, domid, "Cannot set the pnodes");

    memcpy(v->pnodes, map, v->nr * sizeof(*map));
    return 0;
}

int libxl__vnodes_follow(libxl__gc *gc, uint32_t domid, uint64_t nodes)
{
    unsigned int pnodes[VNUMA_MAX_NODES];
    vnuma_part *parts;
    libxl__vnodes *v;
    numa_host *host;
    int i, rc;

    rc = libxl__vnodes_read(gc, domid, &v);
    if (rc || !v || !(libxl__pnodes_to_mask(v->pnodes, v->nr) & ~nodes))
        return rc;

    rc = libxl__vnodes_parts(gc, domid, v, &parts);
    if (rc) return rc;

    GCNEW(host);
    rc = libxl__numa_snapshot(gc, LIBXL_CPUPOOL_POOLID_ANY, NULL, domid, host);
    if (rc) return rc;

    vnuma_map(host, nodes & host->eligible ?: nodes, false, parts, v->nr);
    for (i = 0; i < v->nr; i++)
        pnodes[i] = parts[i].pnode;

    return libxl__vnodes_set(gc, domid, v, pnodes);
}

int libxl__vnodes_to_config(libxl__gc *gc, uint32_t domid,
                            libxl_domain_build_info *info)
{
    unsigned int pnodes[VNUMA_MAX_NODES];
    uint32_t i, nr;
    int rc;

    if (!libxl__vnuma_names_pnodes(info))
        return 0;

    rc = libxl__vnodes_pnodes(gc, domid, pnodes, &nr);
    if (rc || nr != info->num_vnuma_nodes) return rc;

    for (i = 0; i < nr; i++)
        info->vnuma_nodes[i].pnode = pnodes[i];
    libxl_defbool_set(&info->numa_placement, false);

    return 0;
}

int libxl_domain_get_vnodes(libxl_ctx *ctx, uint32_t domid,
                            libxl_domain_vnodes *vnodes_r)
{
    GC_INIT(ctx);
    bool one_node = libxl__numa_is_one_node(gc);
    unsigned int i, nr_nodes = 0;
    libxl__vnodes *v;
    int rc;

    rc = one_node ? libxl__vnodes_topology(gc, domid, &v)
                  : libxl__vnodes_read(gc, domid, &v);
    if (rc || !v) goto out;

    if (xc_numainfo(ctx->xch, &nr_nodes, NULL, NULL)) {
        LOGE(ERROR, "Unable to determine number of nodes");
        rc = ERROR_FAIL;
        goto out;
    }

    vnodes_r->vnodes = libxl__calloc(NOGC, v->nr, sizeof(*vnodes_r->vnodes));
    vnodes_r->num_vnodes = v->nr;

    for (i = 0; i < v->nr; i++) {
        libxl_vnode_locality *vnode = &vnodes_r->vnodes[i];

        vnode->pnode = v->pnodes[i];
        vnode->num_memkb = one_node ? 0 : min_t(int, nr_nodes, NUMA_MAX_NODES);
        vnode->memkb = libxl__malloc(NOGC, sizeof(v->kb_on[i]));
        memcpy(vnode->memkb, v->kb_on[i], sizeof(v->kb_on[i]));
        libxl_bitmap_alloc(ctx, &vnode->vcpus, v->nr_vcpus);
    }

    for (i = 0; i < v->nr_vcpus; i++)
        libxl_bitmap_set(&vnodes_r->vnodes[v->of_vcpu[i]].vcpus, i);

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
