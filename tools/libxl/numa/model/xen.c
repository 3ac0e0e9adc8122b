/* SPDX-License-Identifier: LGPL-2.1-only */
/* Sets of nodes, and reading what Xen knows of a domain's nodes. */

#include "numa/model/model.h"

uint64_t libxl__numa_mask(const libxl_bitmap *nodemap)
{
    uint64_t nodes = 0;
    int node;

    for (node = 0; node < NUMA_MAX_NODES; node++)
        nodes |= (uint64_t)libxl_bitmap_test(nodemap, node) << node;

    return nodes;
}

void libxl__numa_bitmap(libxl__gc *gc, uint64_t nodes, libxl_bitmap *nodemap)
{
    int node;

    libxl_bitmap_dispose(nodemap);
    libxl_bitmap_alloc(CTX, nodemap, NUMA_MAX_NODES);
    numa_for_each_node(node, nodes)
        libxl_bitmap_set(nodemap, node);
}

const char *libxl__numa_text(libxl__gc *gc, uint64_t nodes)
{
    const char *text = "";
    int node;

    numa_for_each_node(node, nodes)
        text = GCSPRINTF("%s%s%d", text, *text ? "," : "", node);

    return text;
}

const char *libxl__numa_xs_path(libxl__gc *gc, uint32_t domid, const char *key)
{
    return GCSPRINTF("%s/numa/%s", libxl__xs_libxl_path(gc, domid), key);
}

uint64_t libxl__numa_clock_us(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return now.tv_sec * UINT64_C(1000000) + now.tv_nsec / 1000;
}

int libxl__numa_failed(libxl__gc *gc, uint32_t domid, const char *what)
{
    if (errno == EOPNOTSUPP)
        return ERROR_NI;
    if (errno == ESRCH)
        return ERROR_DOMAIN_NOTFOUND;

    LOGED(ERROR, domid, "%s", what);
    return ERROR_FAIL;
}

int libxl__numa_stats(libxl__gc *gc, uint32_t domid, uint32_t scope,
                      uint32_t index, uint64_t *figures, uint32_t nr)
{
    if (xc_domain_numa_stats(CTX->xch, domid, scope, index, figures, nr) >= 0 ||
        errno == EOPNOTSUPP)
        return 0;

    return libxl__numa_failed(gc, domid, "Cannot read NUMA figures");
}

int libxl__numa_memkb(libxl__gc *gc, uint32_t domid, uint32_t scope,
                      uint32_t index, uint64_t memkb_r[NUMA_MAX_NODES])
{
    int node, rc;

    rc = libxl__numa_stats(gc, domid, scope, index, memkb_r, NUMA_MAX_NODES);
    for (node = 0; node < NUMA_MAX_NODES; node++)
        memkb_r[node] *= KB_A_PAGE;

    return rc;
}

int libxl__numa_large_kb(libxl__gc *gc, uint32_t domid, uint64_t *memkb_r)
{
    uint64_t figures[XEN_NUMA_LARGE_NEXT + 1] = { 0 };
    int rc;

    *memkb_r = 0;
    do {
        rc = libxl__numa_stats(gc, domid, XEN_NUMA_SCOPE_LARGE_PAGES,
                               figures[XEN_NUMA_LARGE_NEXT], figures,
                               ARRAY_SIZE(figures));
        *memkb_r += figures[XEN_NUMA_LARGE_PAGES] * KB_A_PAGE;
    } while (!rc && (uint32_t)figures[XEN_NUMA_LARGE_NEXT]);

    return rc;
}

int libxl__numa_read_topology(libxl__gc *gc, uint32_t domid,
                              numa_topology **topology_r)
{
    numa_topology *t;

    GCNEW(t);
    *topology_r = NULL;

    /* Given no room, Xen fails with ENOBUFS and reports the sizes. */
    xc_domain_getvnuma(CTX->xch, domid, &t->nr, &t->nr_ranges, &t->nr_vcpus,
                       NULL, NULL, NULL);
    if (errno == ENOBUFS) {
        assert(t->nr <= VNUMA_MAX_NODES);
        GCNEW_ARRAY(t->ranges, t->nr_ranges);
        GCNEW_ARRAY(t->distances, t->nr * t->nr);
        GCNEW_ARRAY(t->of_vcpu, t->nr_vcpus);

        if (!xc_domain_getvnuma(CTX->xch, domid, &t->nr, &t->nr_ranges,
                                &t->nr_vcpus, t->ranges, t->distances,
                                t->of_vcpu))
            *topology_r = t;
    }

    /* EOPNOTSUPP: it has none, or has lost them as it is being destroyed. */
    if (*topology_r || errno == EOPNOTSUPP)
        return 0;

    return libxl__numa_failed(gc, domid, "Cannot read the virtual nodes");
}

int libxl__numa_read_homes(libxl__gc *gc, uint32_t domid, numa_homes *homes_r,
                           uint64_t *nodes_r)
{
    uint8_t map[NUMA_MAX_NODES / 8] = { 0 };
    uint64_t figures[VNUMA_MAX_NODES];
    int nr;

    if (xc_domain_node_getaffinity(CTX->xch, domid, map))
        return libxl__numa_failed(gc, domid, "Getting node affinity");

    *nodes_r = libxl__numa_mask(&(libxl_bitmap){ sizeof(map), map });
    *homes_r = (numa_homes){ *nodes_r };

    /* Stock Xen cannot say whether the node affinity is explicit. */
    nr = xc_domain_numa_stats(CTX->xch, domid, XEN_NUMA_SCOPE_DOMAIN, 0,
                              figures, XEN_NUMA_DOMAIN_EXPLICIT + 1);
    if (nr < 0 && errno == EOPNOTSUPP)
        return 0;
    if (nr >= 0 && !figures[XEN_NUMA_DOMAIN_EXPLICIT])
        homes_r->nodes = NUMA_ALL_NODES;

    if (nr >= 0)
        nr = xc_domain_numa_stats(CTX->xch, domid, XEN_NUMA_SCOPE_PNODES, 0,
                                  figures, VNUMA_MAX_NODES);
    if (nr < 0)
        return libxl__numa_failed(gc, domid, "Cannot read NUMA figures");

    for (homes_r->nr_pnodes = nr = min(nr, VNUMA_MAX_NODES); nr--;)
        homes_r->pnodes[nr] = figures[nr];

    return 0;
}

uint64_t libxl__numa_pnodes(const numa_homes *homes)
{
    uint64_t nodes = 0;
    int i;

    for (i = 0; i < homes->nr_pnodes; i++)
        nodes |= NUMA_NODE(homes->pnodes[i]);

    return nodes;
}

bool libxl__numa_same_pnodes(const numa_homes *a, const numa_homes *b)
{
    return a->nr_pnodes == b->nr_pnodes &&
           !memcmp(a->pnodes, b->pnodes, a->nr_pnodes * sizeof(*a->pnodes));
}

bool libxl__numa_same_homes(const numa_homes *a, const numa_homes *b)
{
    return a->nodes == b->nodes && libxl__numa_same_pnodes(a, b);
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
