/* SPDX-License-Identifier: LGPL-2.1-only */
/* Sampling the host's domains and nodes for "xl numa-balance". */

#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <libxl.h>
#include <libxl_utils.h>
#include <libxlutil.h>

#include "xl.h"
#include "xl_balance_watch.h"
#include "xl_numa_move.h"
#include "xl_utils.h"

/* Memory that would not move is tried again after this long. */
#define RETRY_S 600

static const char *why_fixed(uint32_t domid, const libxl_domain_locality *d)
{
    libxl_numa_obstacle obstacle;
    const char *why = why_immovable(domid, &obstacle);
    libxl_vcpuinfo *vcpus;
    int i, cpu, nr_vcpus, nr_cpus;
    libxl_cputopology *cpus;

    if (why)
        return why;
    if (d->by_hand)
        return "its nodes were chosen by hand";
    /* One that is being restored has neither its size nor its config yet. */
    if (!d->vcpus.run_time)
        return "it has not run yet";

    cpus = libxl_get_cpu_topology(ctx, &nr_cpus);
    vcpus = libxl_list_vcpu(ctx, domid, &nr_vcpus, &i);
    if (!cpus || !vcpus)
        why = "its affinity cannot be read";

    for (i = 0; !why && i < nr_vcpus; i++) {
        for (cpu = 0; !why && cpu < nr_cpus; cpu++) {
            if (cpus[cpu].node == LIBXL_CPUTOPOLOGY_INVALID_ENTRY)
                continue;
            if (!libxl_bitmap_test(&vcpus[i].cpumap, cpu))
                why = "it is pinned";
            else if (!libxl_bitmap_test(&vcpus[i].cpumap_soft, cpu))
                why = "it has a soft affinity";
        }
    }

    if (vcpus)
        libxl_vcpuinfo_list_free(vcpus, nr_vcpus);
    if (cpus)
        libxl_cputopology_list_free(cpus, nr_cpus);
    return why;
}

const char *why_left_alone(uint32_t domid)
{
    libxl_domain_locality d;
    const char *why;

    libxl_domain_locality_init(&d);
    why = libxl_domain_get_locality(ctx, domid, &d) ? "it cannot be read"
                                                    : why_fixed(domid, &d);
    libxl_domain_locality_dispose(&d);

    return why;
}

static void add_sample(struct watched_domain *w, const libxl_vcpu_locality *now)
{
    balance_guest *g = &w->guest;
    struct timespec clock;
    double seconds, elapsed_us;

    clock_gettime(CLOCK_MONOTONIC, &clock);
    seconds = clock.tv_sec + clock.tv_nsec / 1e9;
    elapsed_us = (seconds - w->seen_at) * 1e6;

    /* A domain that rebooted under the same id counts from 0 again. */
    if (w->seen_at && now->run_time >= w->run_ns &&
        now->away_time >= w->away_ns) {
        memmove(g->load + 1, g->load, sizeof(g->load) - sizeof(*g->load));
        g->load[0] = (now->run_time - w->run_ns) / elapsed_us;
        g->away = (now->away_time - w->away_ns) / elapsed_us;
        w->samples += w->samples < BALANCE_SAMPLES;
    }

    w->seen_at = seconds;
    w->run_ns = now->run_time;
    w->away_ns = now->away_time;
}

static int sample_domain(struct watched_domain *w, const libxl_dominfo *info)
{
    balance_guest *g = &w->guest;
    libxl_domain_locality d;
    uint64_t nodes = 0, outside;
    int node, rc;

    libxl_domain_locality_init(&d);
    rc = libxl_domain_get_locality(ctx, info->domid, &d);
    if (rc) goto out;

    w->domid = info->domid;
    w->poolid = info->cpupool;
    libxl_uuid_copy(ctx, &w->uuid, &info->uuid);
    w->left_alone = why_fixed(info->domid, &d);
    add_sample(w, &d.vcpus);

    g->memkb = 0;
    for (node = 0; node < d.num_memkb; node++) {
        g->memkb += d.memkb[node];
        nodes |= (uint64_t)libxl_bitmap_test(&d.nodemap, node) << node;
    }

    outside = memkb_outside(&d, &d.nodemap);
    if (nodes != g->nodes || w->seen_at > w->stuck_at + RETRY_S)
        w->stuck_kb = 0;
    if (w->stuck_kb > outside)
        w->stuck_kb = outside;
    g->nodes = nodes;
    g->stray_kb = outside > w->stuck_kb ? outside - w->stuck_kb : 0;
    g->vcpus = info->vcpu_max_id + 1;
    g->movable = !w->left_alone && w->samples == BALANCE_SAMPLES;

 out:
    libxl_domain_locality_dispose(&d);
    return rc;
}

static int watch_domains(struct watch *watch)
{
    struct watched_domain *domains;
    int i, old = 0, kept = 0, nr, rc = 0;
    libxl_dominfo *list = libxl_list_domain(ctx, &nr);

    if (!list)
        return ERROR_FAIL;

    /* Both lists are in the order of the ids, which can be used again. */
    domains = xcalloc(nr, sizeof(*domains));
    for (i = 0; i < nr && rc != ERROR_NI; i++) {
        struct watched_domain w = { 0 };

        while (old < watch->nr_domains &&
               watch->domains[old].domid < list[i].domid)
            old++;
        if (old < watch->nr_domains &&
            watch->domains[old].domid == list[i].domid &&
            !libxl_uuid_compare(&watch->domains[old].uuid, &list[i].uuid))
            w = watch->domains[old];

        /* One that comes or goes meanwhile must not stop the service. */
        rc = list[i].dying ? ERROR_FAIL : sample_domain(&w, &list[i]);
        if (!rc)
            domains[kept++] = w;
    }

    libxl_dominfo_list_free(list, nr);
    free(watch->domains);
    watch->domains = domains;
    watch->nr_domains = kept;

    return rc == ERROR_NI ? rc : 0;
}

static int watch_pools(struct watch *watch)
{
    int i, old, cpu, nr, nr_cpus;
    libxl_cputopology *cpus = libxl_get_cpu_topology(ctx, &nr_cpus);
    libxl_cpupoolinfo *list = cpus ? libxl_list_cpupool(ctx, &nr) : NULL;
    struct watched_pool *pools;

    if (!list) {
        if (cpus)
            libxl_cputopology_list_free(cpus, nr_cpus);
        return ERROR_FAIL;
    }

    pools = xcalloc(nr, sizeof(*pools));
    for (i = 0; i < nr; i++) {
        int node;

        pools[i].poolid = list[i].poolid;
        for (old = 0; old < watch->nr_pools; old++) {
            if (watch->pools[old].poolid == list[i].poolid)
                pools[i] = watch->pools[old];
        }

        for (node = 0; node < BALANCE_NODES; node++)
            pools[i].nodes[node].cpus = 0;
        libxl_for_each_set_bit(cpu, list[i].cpumap) {
            if (cpu < nr_cpus && cpus[cpu].node < BALANCE_NODES)
                pools[i].nodes[cpus[cpu].node].cpus++;
        }
    }

    libxl_cpupoolinfo_list_free(list, nr);
    libxl_cputopology_list_free(cpus, nr_cpus);
    free(watch->pools);
    watch->pools = pools;
    watch->nr_pools = nr;

    return 0;
}

int watch_host(struct watch *watch)
{
    return watch_domains(watch) ?: watch_pools(watch);
}

int watch_memory(struct watched_pool *pool)
{
    int i, nr;
    libxl_node_load *nodes = libxl_list_node_load(ctx, &nr);

    if (!nodes)
        return ERROR_FAIL;

    for (i = 0; i < nr; i++)
        pool->nodes[nodes[i].node].free_kb = nodes[i].free_memkb;

    libxl_node_load_list_free(nodes, nr);
    return 0;
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
