/* SPDX-License-Identifier: LGPL-2.1-only */
/* Taking a snapshot of the host's nodes: their memory, cores and load. */

#include "libxl_osdeps.h" /* must come before any other headers */

#include "libxl_internal.h"
#include "libxl_numa_host.h"

bool libxl__numa_is_one_node(libxl__gc *gc)
{
    unsigned int nr_nodes = 0;

    return !xc_numainfo(CTX->xch, &nr_nodes, NULL, NULL) && nr_nodes <= 1;
}

static int read_nodes(libxl__gc *gc, numa_host *host)
{
    uint64_t free_pages[NUMA_MAX_NODES];
    libxl_numainfo *nodes;
    int a, b, nr_nodes, rc;

    rc = libxl__numa_stats(gc, LIBXL_TOOLSTACK_DOMID, XEN_NUMA_SCOPE_FREE_PAGES,
                           0, free_pages, NUMA_MAX_NODES);
    if (rc && rc != ERROR_NI && rc != ERROR_DOMAIN_NOTFOUND)
        return rc;

    nodes = libxl_get_numainfo(CTX, &nr_nodes);
    if (!nodes)
        return ERROR_FAIL;

    for (a = 0; a < nr_nodes && a < NUMA_MAX_NODES; a++) {
        if (nodes[a].size == LIBXL_NUMAINFO_INVALID_ENTRY)
            continue;

        host->eligible |= UINT64_C(1) << a;
        /* Without those figures, free memory includes Xen's DMA reserve. */
        host->node[a].free_kb = rc ? nodes[a].free / 1024
                                   : free_pages[a] * KB_A_PAGE;
        for (b = 0; b < nodes[a].num_dists && b < NUMA_MAX_NODES; b++)
            host->distance[a][b] = min(nodes[a].dists[b],
                                       (uint32_t)NUMA_UNREACHABLE);
    }

    libxl_numainfo_list_free(nodes, nr_nodes);
    return 0;
}

bool libxl__stands_for_core(const libxl_cputopology *cpus, int cpu,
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
        host->node[node].pool_cores +=
            libxl__stands_for_core(cpus, cpu, pool, NULL);
        if (libxl__stands_for_core(cpus, cpu, pool, hard)) {
            host->node[node].cores++;
            usable |= UINT64_C(1) << node;
        }
    }

    /* A node without CPUs stays eligible for any cpupool and hard affinity. */
    host->eligible &= usable | ~with_cpus;

    libxl_cputopology_list_free(cpus, nr_cpus);
    return 0;
}

/*
 * Reads each node's free memory, less what reservations have yet to take.
 *
 * A domain with a reservation gains pages while it is built, and loses pages
 * when it is destroyed for a reboot.  So read the free memory both before and
 * after counting such domains' pages, and use the lower figure.  Then a page
 * that is allocated or freed meanwhile is not taken to be available.
 */
static int read_unreserved(libxl__gc *gc, uint32_t ignored, numa_host *host)
{
    libxl__numa_reservation *list;
    numa_host *later;
    int i, nr, rc;

    rc = read_nodes(gc, host);
    if (rc) return rc;

    list = libxl__numa_reservations(gc, ignored, &nr);
    if (!nr)
        return 0;

    GCNEW(later);
    rc = read_nodes(gc, later);
    if (rc) return rc;

    for (i = 0; i < NUMA_MAX_NODES; i++)
        host->node[i].free_kb = min(host->node[i].free_kb,
                                    later->node[i].free_kb);

    for (i = 0; i < nr; i++) {
        uint64_t left = numa_take(host, list[i].nodes, list[i].lacking_kb);

        if (left > list[i].elsewhere_kb)
            numa_take_nearby(host, list[i].nodes, left - list[i].elsewhere_kb);
    }

    return 0;
}

static uint64_t preferred_nodes(libxl__gc *gc, const libxl_dominfo *d)
{
    uint64_t figures[XEN_NUMA_VCPU_NODES + 1], nodes = 0;
    uint32_t vcpu;

    /* With no vcpus yet, the largest id is -1. */
    for (vcpu = 0; vcpu != d->vcpu_max_id + 1; vcpu++) {
        if (!libxl__numa_stats(gc, d->domid, XEN_NUMA_SCOPE_VCPU, vcpu, figures,
                               ARRAY_SIZE(figures)))
            nodes |= figures[XEN_NUMA_VCPU_NODES];
    }

    return nodes;
}

/*
 * A domain that has only just started has not yet brought up its vcpus, nor
 * shown how busy they will be.  So use the number of vcpus in its config, and
 * count them as fully busy for the part of XEN_NUMA_RECENT_NS that Xen has not
 * yet measured.
 */
int libxl__numa_read_load(libxl__gc *gc, const libxl_dominfo *d,
                          numa_domain *load)
{
    uint64_t figures[XEN_NUMA_LOCAL_INTERVAL_NS + 1] = { 0 };
    uint64_t seen_ns, unseen_ns;
    const char *configured;
    int rc;

    rc = libxl__numa_domain_nodes(gc, d->domid, &load->nodes);
    if (rc) return rc;

    /* If this call fails, seen_ns is 0 and the vcpus count as fully busy. */
    if (d->cpu_time)
        libxl__numa_stats(gc, d->domid, XEN_NUMA_SCOPE_LOCAL, 0, figures,
                          ARRAY_SIZE(figures));
    seen_ns = figures[XEN_NUMA_LOCAL_INTERVAL_NS];
    unseen_ns = seen_ns < XEN_NUMA_RECENT_NS ? XEN_NUMA_RECENT_NS - seen_ns : 0;

    load->vcpus = d->vcpu_online;
    if (!d->cpu_time || (seen_ns && unseen_ns)) {
        configured = libxl__xs_read(gc, XBT_NULL,
                         libxl__numa_xs_path(gc, d->domid, NUMA_XS_VCPUS));
        load->vcpus = configured ? atoi(configured) : d->vcpu_max_id + 1;
    }

    load->busy = ((seen_ns ? figures[XEN_NUMA_LOCAL_RECENT_RUN_NS] : 0) +
                  unseen_ns * load->vcpus) / ((seen_ns + unseen_ns) / 1000);
    load->busy_nodes = preferred_nodes(gc, d) ?: load->nodes;

    return 0;
}

int libxl__numa_snapshot(libxl__gc *gc, uint32_t poolid,
                         const libxl_bitmap *hard, uint32_t ignored,
                         numa_host *host)
{
    bool whole_host = poolid == LIBXL_CPUPOOL_POOLID_ANY;
    libxl_dominfo *domains;
    libxl_bitmap pool;
    int i, nr_domains, rc;

    libxl_bitmap_init(&pool);
    memset(host, 0, sizeof(*host));

    domains = libxl_list_domain(CTX, &nr_domains);
    if (!domains)
        return ERROR_FAIL;

    if (!whole_host) {
        rc = libxl__cpupool_cpus(gc, poolid, &pool);
        if (rc) goto out;
    }

    rc = read_unreserved(gc, ignored, host);
    if (rc) goto out;

    rc = count_cores(gc, whole_host ? NULL : &pool, hard, host);
    if (rc) goto out;

    for (i = 0; i < nr_domains; i++) {
        const libxl_dominfo *d = &domains[i];
        numa_domain load;

        /* A domain that cannot be read has vanished meanwhile. */
        if (d->domid != ignored && !d->dying &&
            (whole_host || d->cpupool == poolid) &&
            !libxl__numa_read_load(gc, d, &load))
            numa_add_load(host, &load, 1);
    }

 out:
    libxl_dominfo_list_free(domains, nr_domains);
    libxl_bitmap_dispose(&pool);
    return rc;
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
