/* SPDX-License-Identifier: LGPL-2.1-only */
/* The host: its nodes and cpupools, and their free memory and load. */

#include "numa/model/model.h"

bool libxl__numa_is_one_node(libxl__gc *gc)
{
    unsigned int nr_nodes = 0;

    return !xc_numainfo(CTX->xch, &nr_nodes, NULL, NULL) && nr_nodes <= 1;
}

/* The file's text, or NULL if it is absent or empty. */
static char *read_text(libxl__gc *gc, const char *path)
{
    void *data = NULL;
    int length = 0;
    char *text;

    if (libxl_read_file_contents(CTX, path, &data, &length) || !length)
        return NULL;

    text = libxl__strndup(gc, data, length);
    free(data);
    return text;
}

/* The file has their numbers, with commas between them. */
uint64_t libxl__numa_closed_nodes(libxl__gc *gc)
{
    uint64_t nodes = 0;
    char *word, *rest = read_text(gc, NUMA_CLOSED_FILE), *end;

    while ((word = strsep(&rest, ", \t\r\n"))) {
        unsigned long node = strtoul(word, &end, 10);

        if (*end || node >= NUMA_MAX_NODES)
            LOG(WARN, "Ignoring \"%.24s\" in "NUMA_CLOSED_FILE": it is not a "
                "node", word);
        else if (*word)
            nodes |= NUMA_NODE(node);
    }

    return nodes;
}

/* What firmware keeps for itself varies a little, so 1/16 makes no change. */
bool libxl__numa_layout_has_changed(libxl__gc *gc, const libxl__numa_host *host)
{
    char *rest = read_text(gc, NUMA_LAYOUT_FILE);
    uint64_t was, is;
    int node;

    for (node = 0; rest && node < NUMA_MAX_NODES; node++) {
        was = strtoull(rest, &rest, 10);
        is = host->size_kb[node] / KB_A_MIB;
        if (max(was, is) - min(was, is) > max(was, is) / 16)
            return true;
    }

    return false;
}

/* The sizes here include holes, and the free memory Xen's DMA reserve. */
static int read_nodes(libxl__gc *gc, libxl__numa_host *host)
{
    numa_host *view = &host->pools->view;
    libxl_numainfo *nodes;
    int a, b, nr;

    nodes = libxl_get_numainfo(CTX, &nr);
    if (!nodes)
        return ERROR_FAIL;

    host->nr_nodes = min(nr, NUMA_MAX_NODES);
    for (a = 0; a < host->nr_nodes; a++) {
        if (nodes[a].size == LIBXL_NUMAINFO_INVALID_ENTRY)
            continue;

        host->present |= NUMA_NODE(a);
        host->size_kb[a] = nodes[a].size / 1024;
        host->free_kb[a] = nodes[a].free / 1024;
        for (b = 0; b < nodes[a].num_dists && b < NUMA_MAX_NODES; b++)
            view->distance[a][b] = min_t(uint32_t, nodes[a].dists[b],
                                         NUMA_UNREACHABLE);
    }

    libxl_numainfo_list_free(nodes, nr);
    return 0;
}

/* A core is known by its first CPU. */
static int read_cpus(libxl__gc *gc, libxl__numa_host *host)
{
    libxl_cputopology *cpus;
    int cpu, core;

    cpus = libxl_get_cpu_topology(CTX, &host->nr_cpus);
    if (!cpus)
        return ERROR_FAIL;

    GCNEW_ARRAY(host->cpus, host->nr_cpus);
    for (cpu = 0; cpu < host->nr_cpus; cpu++) {
        if (cpus[cpu].node >= NUMA_MAX_NODES)
            continue;

        for (core = 0; cpus[core].core != cpus[cpu].core ||
                       cpus[core].socket != cpus[cpu].socket ||
                       cpus[core].node != cpus[cpu].node;)
            core++;

        host->cpus[cpu].core = core;
        host->cpus[cpu].node = NUMA_NODE(cpus[cpu].node);
        host->with_cpus |= host->cpus[cpu].node;
    }

    libxl_cputopology_list_free(cpus, host->nr_cpus);
    return 0;
}

libxl_bitmap libxl__numa_no_cpus(libxl__gc *gc)
{
    const int size = max(xc_get_cpumap_size(CTX->xch), 1);

    return (libxl_bitmap){ size, libxl__zalloc(gc, size) };
}

void libxl__numa_count_cpus(const libxl__numa_host *host, const numa_pool *pool,
                            const libxl_bitmap *hard,
                            uint32_t cpus_r[NUMA_MAX_NODES],
                            uint32_t cores_r[NUMA_MAX_NODES])
{
    bool seen[host->nr_cpus];
    int cpu, node;

    memset(seen, 0, sizeof(seen));
    memset(cpus_r, 0, NUMA_MAX_NODES * sizeof(*cpus_r));
    memset(cores_r, 0, NUMA_MAX_NODES * sizeof(*cores_r));

    for (cpu = 0; cpu < host->nr_cpus; cpu++) {
        if (!host->cpus[cpu].node || !libxl_bitmap_test(&pool->cpus, cpu) ||
            (hard && !libxl_bitmap_test(hard, cpu)))
            continue;

        node = numa_first(host->cpus[cpu].node);
        cpus_r[node]++;
        cores_r[node] += !seen[host->cpus[cpu].core];
        seen[host->cpus[cpu].core] = true;
    }
}

/* Unlike libxl_list_cpupool, this does not need them to have names. */
static int read_pools(libxl__gc *gc, libxl__numa_host *host)
{
    uint32_t cpus[NUMA_MAX_NODES], cores[NUMA_MAX_NODES], next = 0;
    xc_cpupoolinfo_t *info;
    numa_pool *pool;
    int node;

    while ((info = xc_cpupool_getinfo(CTX->xch, next))) {
        GCREALLOC_ARRAY(host->pools, host->nr_pools + 1);
        pool = &host->pools[host->nr_pools++];
        *pool = *host->pools;
        pool->poolid = info->cpupool_id;
        pool->cpus = libxl__numa_no_cpus(gc);
        memcpy(pool->cpus.map, info->cpumap, pool->cpus.size);
        next = info->cpupool_id + 1;
        xc_cpupool_infofree(CTX->xch, info);
    }

    if (errno != ENOENT) {
        LOGE(ERROR, "Cannot list the cpupools");
        return ERROR_FAIL;
    }

    for (pool = host->pools; pool < host->pools + host->nr_pools; pool++) {
        libxl__numa_count_cpus(host, pool, NULL, cpus, cores);
        numa_for_each_node(node, host->with_cpus) {
            pool->view.node[node].pool_cores = cores[node];
            pool->nodes |= cores[node] ? NUMA_NODE(node) : 0;
        }
    }

    return 0;
}

int libxl__numa_refresh_host(libxl__gc *gc, libxl__numa_host *host,
                             uint32_t domid)
{
    host->closed = libxl__numa_closed_nodes(gc);
    if (!host->has_figures)
        return read_nodes(gc, host);

    return libxl__numa_memkb(gc, domid, XEN_NUMA_SCOPE_FREE_PAGES, 0,
                             host->free_kb);
}

int libxl__numa_read_host(libxl__gc *gc, libxl__numa_host **host_r)
{
    uint64_t figures[XEN_NUMA_DOMAIN_SCHEDULED + 1];
    libxl__numa_host *host;
    int rc;

    *host_r = GCNEW(host);
    host->has_figures = xc_domain_numa_stats(CTX->xch, LIBXL_TOOLSTACK_DOMID,
                                             XEN_NUMA_SCOPE_DOMAIN, 0, figures,
                                             ARRAY_SIZE(figures)) >= 0;
    host->schedules = figures[XEN_NUMA_DOMAIN_SCHEDULED];

    GCNEW(host->pools);
    host->nr_pools = 1;
    host->pools->poolid = LIBXL_CPUPOOL_POOLID_ANY;
    host->pools->cpus = libxl__numa_no_cpus(gc);
    libxl_bitmap_set_any(&host->pools->cpus);

    rc = read_nodes(gc, host);
    if (rc) return rc;

    if (host->has_figures)
        rc = libxl__numa_memkb(gc, LIBXL_TOOLSTACK_DOMID,
                               XEN_NUMA_SCOPE_PRESENT_PAGES, 0, host->size_kb);
    if (rc) return rc;

    rc = read_cpus(gc, host);
    if (rc) return rc;

    rc = read_pools(gc, host);
    if (rc) return rc;

    return libxl__numa_refresh_host(gc, host, LIBXL_TOOLSTACK_DOMID);
}

numa_pool *libxl__numa_pool(const libxl__numa_host *host, uint32_t poolid)
{
    int i = host->nr_pools - 1;

    while (i && host->pools[i].poolid != poolid)
        i--;

    return &host->pools[i];
}

/*
 * A domain that has only just started has not yet brought up its vcpus, nor
 * shown how busy they will be.  So use the number of vcpus in its config, and
 * count them as fully busy for the part of XEN_NUMA_RECENT_NS that Xen has not
 * yet measured.
 */
static int read_domain_load(libxl__gc *gc, const libxl_dominfo *d,
                            numa_domain *load)
{
    uint64_t figures[XEN_NUMA_LOCAL_INTERVAL_NS + 1] = { 0 };
    uint8_t map[NUMA_MAX_NODES / 8] = { 0 };
    uint64_t seen_ns, unseen_ns;
    const char *configured;
    uint32_t vcpu;

    if (xc_domain_node_getaffinity(CTX->xch, d->domid, map))
        return ERROR_DOMAIN_NOTFOUND;

    *load = (numa_domain){ .vcpus = d->vcpu_online };
    load->nodes = libxl__numa_mask(&(libxl_bitmap){ sizeof(map), map });

    if (d->cpu_time)
        libxl__numa_stats(gc, d->domid, XEN_NUMA_SCOPE_LOCAL, 0, figures,
                          ARRAY_SIZE(figures));
    seen_ns = figures[XEN_NUMA_LOCAL_INTERVAL_NS];
    unseen_ns = seen_ns < XEN_NUMA_RECENT_NS ? XEN_NUMA_RECENT_NS - seen_ns : 0;

    if (!d->cpu_time || (seen_ns && unseen_ns)) {
        configured = libxl__xs_read(gc, XBT_NULL,
                         libxl__numa_xs_path(gc, d->domid, NUMA_XS_VCPUS));
        load->vcpus = configured ? atoi(configured) : d->vcpu_max_id + 1;
    }

    load->busy = ((seen_ns ? figures[XEN_NUMA_LOCAL_RECENT_RUN_NS] : 0) +
                  unseen_ns * load->vcpus) / ((seen_ns + unseen_ns) / 1000);

    /* With no vcpus yet, the largest id is -1. */
    for (vcpu = 0; vcpu != d->vcpu_max_id + 1; vcpu++) {
        libxl__numa_stats(gc, d->domid, XEN_NUMA_SCOPE_VCPU, vcpu, figures,
                          XEN_NUMA_VCPU_NODES + 1);
        load->busy_nodes |= figures[XEN_NUMA_VCPU_NODES];
    }
    load->busy_nodes = load->busy_nodes ?: load->nodes;

    return 0;
}

static void count_load(libxl__numa_host *host, const struct numa_load *l,
                       int sign)
{
    numa_pool *pool = libxl__numa_pool(host, l->poolid);

    numa_add_load(&host->pools->view, &l->load, sign);
    if (pool != host->pools)
        numa_add_load(&pool->view, &l->load, sign);
}

int libxl__numa_read_load(libxl__gc *gc, libxl__numa_host *host)
{
    libxl_dominfo *list;
    int i, nr;

    list = libxl_list_domain(CTX, &nr);
    if (!list)
        return ERROR_FAIL;

    while (host->nr_loads)
        count_load(host, &host->loads[--host->nr_loads], -1);
    GCNEW_ARRAY(host->loads, nr);

    for (i = 0; i < nr; i++) {
        struct numa_load *l = &host->loads[host->nr_loads];

        *l = (struct numa_load){ list[i].domid, list[i].cpupool };
        if (list[i].dying || read_domain_load(gc, &list[i], &l->load))
            continue;

        count_load(host, l, 1);
        host->nr_loads++;
    }

    libxl_dominfo_list_free(list, nr);
    return 0;
}

static int by_domid(const void *domid, const void *load)
{
    return *(const uint32_t *)domid - ((const struct numa_load *)load)->domid;
}

static struct numa_load *find_load(const libxl__numa_host *host, uint32_t domid)
{
    return host->nr_loads ? bsearch(&domid, host->loads, host->nr_loads,
                                    sizeof(*host->loads), by_domid) : NULL;
}

void libxl__numa_shift_load(libxl__numa_host *host, uint32_t domid,
                            uint64_t nodes)
{
    struct numa_load *l = find_load(host, domid);

    if (l) {
        count_load(host, l, -1);
        l->load.nodes = l->load.busy_nodes = nodes;
        count_load(host, l, 1);
    }
}

numa_host *libxl__numa_view(libxl__gc *gc, const libxl__numa_host *host,
                            uint32_t poolid, const libxl_bitmap *hard,
                            uint32_t domid)
{
    const numa_pool *pool = libxl__numa_pool(host, poolid);
    const struct numa_load *own = find_load(host, domid);
    uint32_t cpus[NUMA_MAX_NODES], cores[NUMA_MAX_NODES];
    numa_host *view;
    int node;

    *GCNEW(view) = pool->view;
    if (own && (pool == host->pools || own->poolid == poolid))
        numa_add_load(view, &own->load, -1);

    /* A node without CPUs is eligible for any cpupool and hard affinity. */
    view->eligible = host->present & ~host->with_cpus;

    libxl__numa_count_cpus(host, pool, hard, cpus, cores);
    view->has_siblings = true;
    numa_for_each_node(node, host->present) {
        view->has_siblings &= cpus[node] >= 2 * cores[node];
        view->node[node].free_kb = host->free_kb[node];
        view->node[node].cores = cores[node];
        view->eligible |= cores[node] ? NUMA_NODE(node) : 0;
    }

    return view;
}

numa_host *libxl__numa_with_spare(libxl__gc *gc, const libxl__numa_host *host,
                                  const numa_host *view)
{
    numa_host *possible;
    int node;

    *GCNEW(possible) = *view;
    numa_for_each_node(node, host->present)
        possible->node[node].free_kb += host->spare_kb[node];

    return possible;
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
