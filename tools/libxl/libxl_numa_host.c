/* SPDX-License-Identifier: LGPL-2.1-only */
/* Taking a snapshot of the host's nodes, and of domains being built. */

#include "libxl_osdeps.h" /* must come before any other headers */

#include <glob.h>

#include "libxl_internal.h"
#include "libxl_numa_host.h"

#define KB_A_PAGE (XC_PAGE_SIZE / 1024)

uint64_t libxl__nodes_to_mask(const libxl_bitmap *nodemap)
{
    uint64_t nodes = 0;
    int node;

    for (node = 0; node < NUMA_MAX_NODES; node++)
        nodes |= (uint64_t)libxl_bitmap_test(nodemap, node) << node;

    return nodes;
}

int libxl__mask_to_nodes(libxl__gc *gc, uint64_t nodes, libxl_bitmap *nodemap)
{
    int node, rc;

    rc = libxl_node_bitmap_alloc(CTX, nodemap, 0);
    if (rc) return rc;

    numa_for_each_node(node, nodes)
        libxl_bitmap_set(nodemap, node);

    return 0;
}

int libxl__numa_domain_nodes(libxl__gc *gc, uint32_t domid, uint64_t *nodes_r)
{
    int size = xc_get_nodemap_size(CTX->xch);
    libxl_bitmap nodemap;

    if (size <= 0)
        return ERROR_FAIL;

    nodemap.size = size;
    nodemap.map = libxl__zalloc(gc, size);
    if (xc_domain_node_getaffinity(CTX->xch, domid, nodemap.map))
        return errno == ESRCH ? ERROR_DOMAIN_NOTFOUND : ERROR_FAIL;

    *nodes_r = libxl__nodes_to_mask(&nodemap);
    return 0;
}

static int read_memkb(libxl__gc *gc, uint32_t domid, uint32_t scope,
                      uint64_t memkb_r[NUMA_MAX_NODES])
{
    int node, rc;

    rc = libxl__numa_stats(gc, domid, scope, 0, memkb_r, NUMA_MAX_NODES);

    for (node = 0; node < NUMA_MAX_NODES; node++)
        memkb_r[node] *= KB_A_PAGE;

    return rc;
}

int libxl__numa_domain_memory(libxl__gc *gc, uint32_t domid,
                              uint64_t memkb_r[NUMA_MAX_NODES])
{
    return read_memkb(gc, domid, XEN_NUMA_SCOPE_PAGES, memkb_r);
}

libxl__flock *libxl__numa_lock_host(libxl__gc *gc)
{
    return libxl__lock_file(gc, GCSPRINTF("%s/numa-placement.lock",
                                          libxl__run_dir_path()));
}

static const char *reservation_prefix(libxl__gc *gc)
{
    return GCSPRINTF("%s/numa-reservation.", libxl__run_dir_path());
}

/* The time keeps the name from being that of a domain since destroyed. */
libxl__flock *libxl__numa_reserve(libxl__gc *gc, uint32_t domid, uint64_t nodes)
{
    struct timeval now;

    if (libxl__gettimeofday(gc, &now))
        return NULL;

    return libxl__lock_file(gc, GCSPRINTF("%s%"PRIu32".%"PRIx64".%lx%05lx",
                                          reservation_prefix(gc), domid, nodes,
                                          (long)now.tv_sec, (long)now.tv_usec));
}

/* Removes a reservation that its maker no longer holds. */
static bool is_held(libxl__gc *gc, const char *path)
{
    libxl__carefd *carefd;
    bool held = false;
    int fd;

    libxl__carefd_begin();
    fd = open(path, O_RDONLY);
    carefd = libxl__carefd_opened(CTX, fd);

    if (fd >= 0) {
        held = flock(fd, LOCK_EX | LOCK_NB);
        if (!held)
            unlink(path);
    }

    libxl__carefd_close(carefd);
    return held;
}

/* Xen takes from a domain's nodes in turn, until one runs out. */
static void take_evenly(uint64_t taken[NUMA_MAX_NODES], const numa_host *host,
                        uint64_t nodes, uint64_t memkb)
{
    while (nodes) {
        uint64_t share = memkb / __builtin_popcountll(nodes), emptied = 0;
        int node;

        numa_for_each_node(node, nodes) {
            uint64_t left = host->node[node].free_kb - taken[node];

            if (left <= share) {
                taken[node] += left;
                memkb -= left;
                emptied |= UINT64_C(1) << node;
            }
        }

        if (!emptied) {
            numa_for_each_node(node, nodes)
                taken[node] += share;
            return;
        }
        nodes &= ~emptied;
    }
}

/* What it has on other nodes, and until it first runs, what is to come. */
static uint64_t still_needs(libxl__gc *gc, const libxl_dominfo *d,
                            uint64_t nodes)
{
    uint64_t memkb[NUMA_MAX_NODES], need = 0;
    int node;

    if (!d->cpu_time && d->max_memkb > d->current_memkb)
        need = d->max_memkb - d->current_memkb;

    if (!libxl__numa_domain_memory(gc, d->domid, memkb)) {
        numa_for_each_node(node, ~nodes)
            need += memkb[node];
    }

    return need;
}

static void subtract_reservations(libxl__gc *gc, const libxl_dominfo *domains,
                                  int nr_domains, uint32_t ignored,
                                  numa_host *host)
{
    const char *prefix = reservation_prefix(gc);
    uint64_t taken[NUMA_MAX_NODES] = { 0 }, nodes;
    glob_t found;
    size_t i;
    int j;

    if (glob(GCSPRINTF("%s*", prefix), 0, NULL, &found))
        return;

    for (i = 0; i < found.gl_pathc; i++) {
        uint32_t domid;

        if (sscanf(found.gl_pathv[i] + strlen(prefix), "%"SCNu32".%"SCNx64,
                   &domid, &nodes) != 2 ||
            !is_held(gc, found.gl_pathv[i]) || domid == ignored)
            continue;

        for (j = 0; j < nr_domains; j++) {
            if (domains[j].domid == domid)
                take_evenly(taken, host, nodes,
                            still_needs(gc, &domains[j], nodes));
        }
    }

    for (j = 0; j < NUMA_MAX_NODES; j++)
        host->node[j].free_kb -= taken[j];

    globfree(&found);
}

static int read_nodes(libxl__gc *gc, numa_host *host)
{
    uint64_t free_kb[NUMA_MAX_NODES];
    libxl_numainfo *nodes;
    int a, b, nr_nodes, rc;

    rc = read_memkb(gc, LIBXL_TOOLSTACK_DOMID, XEN_NUMA_SCOPE_FREE_PAGES,
                    free_kb);
    if (rc && rc != ERROR_NI && rc != ERROR_DOMAIN_NOTFOUND)
        return rc;

    nodes = libxl_get_numainfo(CTX, &nr_nodes);
    if (!nodes)
        return ERROR_FAIL;

    for (a = 0; a < nr_nodes && a < NUMA_MAX_NODES; a++) {
        if (nodes[a].size == LIBXL_NUMAINFO_INVALID_ENTRY)
            continue;

        host->eligible |= UINT64_C(1) << a;
        /* An older Xen cannot say how much of that is its DMA reserve. */
        host->node[a].free_kb = rc ? nodes[a].free / 1024 : free_kb[a];
        for (b = 0; b < nodes[a].num_dists && b < NUMA_MAX_NODES; b++)
            host->distance[a][b] = min(nodes[a].dists[b],
                                       (uint32_t)NUMA_UNREACHABLE);
    }

    libxl_numainfo_list_free(nodes, nr_nodes);
    return 0;
}

/* Is cpu the first of its core that is in both sets?  NULL is every CPU. */
static bool stands_for_core(const libxl_cputopology *cpus, int cpu,
                            const libxl_bitmap *a, const libxl_bitmap *b)
{
    int other;

    for (other = 0; other <= cpu; other++) {
        if ((a && !libxl_bitmap_test(a, other)) ||
            (b && !libxl_bitmap_test(b, other)))
            continue;

        if (other == cpu)
            return true;

        if (cpus[other].core != LIBXL_CPUTOPOLOGY_INVALID_ENTRY &&
            cpus[other].core == cpus[cpu].core &&
            cpus[other].socket == cpus[cpu].socket &&
            cpus[other].node == cpus[cpu].node)
            break;
    }

    return false;
}

static int count_cores(libxl__gc *gc, const libxl_bitmap *pool,
                       const libxl_bitmap *hard, numa_host *host)
{
    uint64_t with_cpus = 0, usable = 0;
    libxl_cputopology *cpus;
    int cpu, nr_cpus;

    cpus = libxl_get_cpu_topology(CTX, &nr_cpus);
    if (!cpus)
        return ERROR_FAIL;

    for (cpu = 0; cpu < nr_cpus; cpu++) {
        uint32_t node = cpus[cpu].node;

        if (node >= NUMA_MAX_NODES)
            continue;

        with_cpus |= UINT64_C(1) << node;
        host->node[node].pool_cores += stands_for_core(cpus, cpu, pool, NULL);
        if (stands_for_core(cpus, cpu, pool, hard)) {
            host->node[node].cores++;
            usable |= UINT64_C(1) << node;
        }
    }

    /* A node that has only memory is anyone's. */
    host->eligible &= usable | ~with_cpus;

    libxl_cputopology_list_free(cpus, nr_cpus);
    return 0;
}

int libxl__numa_snapshot(libxl__gc *gc, uint32_t poolid,
                         const libxl_bitmap *hard, uint32_t ignored,
                         numa_host *host)
{
    bool whole_host = poolid == LIBXL_CPUPOOL_POOLID_ANY;
    libxl_cpupoolinfo pool;
    libxl_dominfo *domains;
    int i, nr_domains, rc = 0;

    libxl_cpupoolinfo_init(&pool);
    memset(host, 0, sizeof(*host));

    /* Before the free memory: a page allocated in between counts twice. */
    domains = libxl_list_domain(CTX, &nr_domains);
    if (!domains)
        return ERROR_FAIL;

    if (!whole_host)
        rc = libxl_cpupool_info(CTX, &pool, poolid);
    rc = rc ?: read_nodes(gc, host) ?:
         count_cores(gc, whole_host ? NULL : &pool.cpumap, hard, host);
    if (rc) goto out;

    subtract_reservations(gc, domains, nr_domains, ignored, host);

    for (i = 0; i < nr_domains; i++) {
        const libxl_dominfo *d = &domains[i];
        numa_domain load = { .vcpus = d->vcpu_max_id + 1 };

        /* One may vanish meanwhile, or be waiting to be placed itself. */
        if (d->domid == ignored || d->dying ||
            (!whole_host && d->cpupool != poolid) ||
            (!d->current_memkb && !d->max_memkb) ||
            libxl__numa_domain_nodes(gc, d->domid, &load.nodes))
            continue;

        numa_add_load(host, &load, 1);
    }

 out:
    libxl_dominfo_list_free(domains, nr_domains);
    libxl_cpupoolinfo_dispose(&pool);
    return rc;
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
