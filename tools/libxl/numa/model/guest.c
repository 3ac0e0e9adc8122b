/* SPDX-License-Identifier: LGPL-2.1-only */
/*
 * A guest: a list of parts, each with vcpus, memory and nodes.  A guest without
 * virtual nodes has one part.
 */

#include "numa/model/model.h"

int libxl__numa_refresh_homes(libxl__gc *gc, numa_guest *g)
{
    int i, rc;

    rc = libxl__numa_read_homes(gc, g->domid, &g->homes, &g->whole.nodes);
    for (i = 0; !rc && g->topology && i < g->nr_parts; i++)
        g->parts[i].nodes = NUMA_NODE(g->homes.pnodes[i]);

    return rc;
}

uint64_t libxl__numa_kb_outside(const numa_part *part, uint64_t nodes)
{
    uint64_t memkb = 0;
    int node;

    numa_for_each_node(node, ~nodes)
        memkb += part->kb_on[node];

    return memkb;
}

static int read_memory(libxl__gc *gc, uint32_t domid, uint32_t scope,
                       uint32_t index, numa_part *part)
{
    int rc = libxl__numa_memkb(gc, domid, scope, index, part->kb_on);

    part->memkb = libxl__numa_kb_outside(part, 0);
    return rc;
}

int libxl__numa_refresh_memory(libxl__gc *gc, numa_guest *g)
{
    int i, rc;

    rc = read_memory(gc, g->domid, XEN_NUMA_SCOPE_PAGES, 0, &g->whole);
    for (i = 0; !rc && g->topology && i < g->nr_parts; i++)
        rc = read_memory(gc, g->domid, XEN_NUMA_SCOPE_VNODE_PAGES, i,
                         &g->parts[i]);

    return rc;
}

uint64_t libxl__numa_memory_nodes(const numa_guest *g)
{
    uint64_t nodes = 0;
    int node;

    for (node = 0; node < NUMA_MAX_NODES; node++) {
        if (g->whole.kb_on[node] &&
            g->whole.kb_on[node] * 100 >= g->whole.memkb)
            nodes |= NUMA_NODE(node);
    }

    return nodes;
}

/*
 * home is the nodes that the vcpu has been given.  Nothing records that a soft
 * affinity is a copy of those, so it counts as one if it has just their CPUs.
 * A copy is no restriction, because libxl changes it along with the nodes.
 */
static int read_vcpu(libxl__gc *gc, const libxl__numa_host *host,
                     const numa_guest *g, int id, uint64_t home, numa_vcpu *v)
{
    libxl_bitmap soft = libxl__numa_no_cpus(gc);
    bool everywhere = true, copy = true;
    xc_vcpuinfo_t info;
    int cpu, rc;

    v->hard = libxl__numa_no_cpus(gc);
    if (xc_vcpu_getinfo(CTX->xch, g->domid, id, &info) ||
        xc_vcpu_getaffinity(CTX->xch, g->domid, id, v->hard.map, soft.map,
                            XEN_VCPUAFFINITY_HARD | XEN_VCPUAFFINITY_SOFT))
        return libxl__numa_failed(gc, g->domid, "Cannot read a vcpu");

    rc = libxl__numa_stats(gc, g->domid, XEN_NUMA_SCOPE_VCPU, id, v->figures,
                           ARRAY_SIZE(v->figures));
    if (rc) return rc;

    for (cpu = 0; cpu < host->nr_cpus; cpu++) {
        const uint64_t node = host->cpus[cpu].node;

        everywhere &= !node || libxl_bitmap_test(&soft, cpu);
        copy &= !node || libxl_bitmap_test(&soft, cpu) == !!(home & node);

        if (!libxl_bitmap_test(&g->pool->cpus, cpu))
            continue;
        if (libxl_bitmap_test(&v->hard, cpu))
            v->reach.allowed |= node;
        else
            v->reach.pinned = true;
    }

    v->online = info.online;
    v->soft = everywhere ? NUMA_SOFT_NONE
                         : copy ? NUMA_SOFT_COPY : NUMA_SOFT_OWN;
    v->reach.nodes = v->reach.allowed;

    /* If Xen reports no home, assume that the soft affinity applies. */
    if (v->soft == NUMA_SOFT_OWN && !v->figures[XEN_NUMA_VCPU_NODES]) {
        v->reach.soft = true;
    } else if (v->soft == NUMA_SOFT_OWN &&
               v->figures[XEN_NUMA_VCPU_HOME_IS_SOFT]) {
        v->reach.soft = true;
        v->reach.nodes = v->figures[XEN_NUMA_VCPU_NODES];
    }

    return libxl__numa_stats(gc, g->domid, XEN_NUMA_SCOPE_RUN_NS, id,
                             v->node_ns, NUMA_MAX_NODES);
}

static void begin_part(libxl__gc *gc, const numa_guest *g, numa_part *part)
{
    part->hard = libxl__numa_no_cpus(gc);
    part->always = g->pool->nodes;
}

static void add_vcpu(numa_part *part, const numa_vcpu *v)
{
    int i;

    part->vcpus++;
    part->online += v->online;
    part->always &= v->reach.allowed;
    part->reach.allowed |= v->reach.allowed;
    part->reach.nodes |= v->reach.nodes;
    part->reach.pinned |= v->reach.pinned;
    part->reach.soft |= v->reach.soft;

    for (i = 0; i < part->hard.size; i++)
        part->hard.map[i] |= v->hard.map[i];
    for (i = 0; i < ARRAY_SIZE(v->figures); i++)
        part->figures[i] += v->figures[i];
    for (i = 0; i < NUMA_MAX_NODES; i++)
        part->node_ns[i] += v->node_ns[i];
}

void libxl__numa_divide(libxl__gc *gc, numa_guest *g, numa_topology *topology)
{
    int i;

    g->topology = topology;
    g->nr_parts = topology->nr;
    GCNEW_ARRAY(g->parts, g->nr_parts);

    for (i = 0; i < g->nr_parts; i++) {
        begin_part(gc, g, &g->parts[i]);
        g->parts[i].nodes = NUMA_NODE(g->homes.pnodes[i]);
    }
    for (i = 0; i < g->whole.vcpus; i++)
        add_vcpu(numa_part_of(g, i), &g->vcpus[i]);
}

void libxl__numa_imagine_unpinned(numa_guest *g)
{
    const numa_reach all = { g->pool->nodes, g->pool->nodes };
    numa_part *part;
    int i;

    for (i = 0; i < g->whole.vcpus; i++)
        g->vcpus[i].reach = all;
    numa_for_each_part(part, g)
        part->reach = all;

    g->whole.reach = all;
    g->whole.hard = g->pool->cpus;
}

/*
 * The file is replaced by a rename, so it is safe to read without the userdata
 * lock.  Taking that would let a stopped process block a listing.
 */
static void read_wishes(libxl__gc *gc, numa_guest *g)
{
    libxl_domain_config d_config;

    libxl_domain_config_init(&d_config);
    g->config_rc = libxl__get_domain_configuration(gc, g->domid, &d_config);
    g->wishes = libxl__numa_wishes(&d_config);
    g->max_memkb = d_config.b_info.max_memkb;
    g->restarts = d_config.on_reboot == LIBXL_ACTION_ON_SHUTDOWN_RESTART ||
                  d_config.on_reboot == LIBXL_ACTION_ON_SHUTDOWN_RESTART_RENAME;

    g->against_vnuma = libxl__numa_against_vnuma(
        &d_config, g->wishes.vnuma == NUMA_VNUMA_AUTO);
    if (g->wishes.vnuma != NUMA_VNUMA_AUTO && d_config.b_info.num_vnuma_nodes)
        g->against_vnuma = "its own vnuma=";
    else if (g->wishes.vnuma == NUMA_VNUMA_NONE ||
             (g->wishes.vnuma == NUMA_VNUMA_DEFAULT && CTX->no_default_vnuma))
        g->against_vnuma = "vnuma=\"none\"";

    libxl_domain_config_dispose(&d_config);
}

int libxl__numa_read_guest(libxl__gc *gc, const libxl__numa_host *host,
                           uint32_t domid, numa_guest **guest_r)
{
    numa_topology *t = NULL;
    numa_guest *g;
    uint64_t home;
    int i, nr, rc;

    GCNEW(g);
    if (domid >= DOMID_FIRST_RESERVED)
        return ERROR_DOMAIN_NOTFOUND;
    if (xc_domain_getinfo_single(CTX->xch, domid, &g->info) < 0)
        return libxl__numa_failed(gc, domid, "Getting domain info");

    g->domid = domid;
    g->pool = libxl__numa_pool(host, g->info.cpupool);
    g->parts = &g->whole;
    g->nr_parts = 1;
    begin_part(gc, g, &g->whole);
    read_wishes(gc, g);

    /* XSM may hide one domain's figures. */
    g->has_figures = xc_domain_numa_stats(CTX->xch, domid,
                                          XEN_NUMA_SCOPE_DOMAIN, 0, NULL,
                                          0) >= 0;

    rc = libxl__numa_refresh_homes(gc, g);
    if (!rc && g->homes.nr_pnodes)
        rc = libxl__numa_read_topology(gc, domid, &t);
    if (rc) return rc;

    if (t && t->nr != g->homes.nr_pnodes)
        t = NULL;

    /* With no vcpus yet, the largest id is -1. */
    nr = g->info.max_vcpu_id + 1;
    GCNEW_ARRAY(g->vcpus, nr + 1);

    for (i = 0; i < nr; i++) {
        home = t ? NUMA_NODE(g->homes.pnodes[t->of_vcpu[i]]) : g->homes.nodes;
        rc = read_vcpu(gc, host, g, i, home, &g->vcpus[i]);
        if (rc) return rc;

        add_vcpu(&g->whole, &g->vcpus[i]);
    }

    if (t)
        libxl__numa_divide(gc, g, t);

    *guest_r = g;
    return libxl__numa_refresh_memory(gc, g);
}

uint64_t libxl__numa_map(libxl__gc *gc, const numa_host *view,
                         const numa_guest *g, uint64_t nodes, bool spread,
                         numa_homes *homes)
{
    const int nr = g->nr_parts;
    vnuma_part *parts;
    uint64_t lack_kb;
    int i, j;

    GCNEW_ARRAY(parts, nr);
    for (i = 0; i < nr; i++) {
        parts[i].pnode = homes->nr_pnodes ? homes->pnodes[i] : -1;
        parts[i].vcpus = g->parts[i].vcpus;
        parts[i].allowed = g->parts[i].reach.nodes;
        parts[i].memkb = g->parts[i].memkb;
        memcpy(parts[i].kb_on, g->parts[i].kb_on, sizeof(parts->kb_on));
        for (j = 0; j < nr; j++)
            parts[i].distance[j] = g->topology->distances[i * nr + j];
    }

    lack_kb = vnuma_map(view, nodes & view->eligible ?: nodes, spread, parts,
                        nr);

    for (homes->nr_pnodes = nr, i = 0; i < nr; i++)
        homes->pnodes[i] = parts[i].pnode;

    return lack_kb;
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
