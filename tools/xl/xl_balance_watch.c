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
#include "xl_reach.h"
#include "xl_utils.h"

/* Memory that would not move is tried again after this long. */
#define RETRY_S 600

static const char *why_fixed(uint32_t domid, const libxl_domain_locality *d,
                             const struct reach *reach)
{
    libxl_numa_obstacle obstacle;

    /* One that is being restored has neither its size nor its config yet. */
    return why_immovable(domid, &obstacle) ?:
           !d->vcpus.run_time ? "it has not run yet" :
           reach->pinned ? "it is pinned" :
           reach->soft ? "it has a soft affinity" :
           !reach->is_explicit ? "it has no node affinity" :
           !(mask_of_nodes(&d->nodemap) & reach->nodes)
           ? "its cpupool has no CPU on its nodes" : NULL;
}

/* Its load counts where it runs, which need not be on its node affinity. */
static uint64_t home_of(const libxl_domain_locality *d,
                        const struct reach *reach)
{
    uint64_t nodes = mask_of_nodes(&d->nodemap);

    if (reach->soft || !reach->is_explicit || !(nodes & reach->nodes))
        return reach->nodes;

    return reach->pinned ? nodes & reach->nodes : nodes;
}

static void add_sample(struct watched_domain *w, const libxl_vcpu_locality *now)
{
    balance_guest *g = &w->guest;
    struct timespec clock;
    /* Not away_time, which stays 0 if Xen does not schedule by nodes. */
    uint64_t away_ns = now->run_time - now->home_time;
    double seconds, elapsed_us;

    clock_gettime(CLOCK_MONOTONIC, &clock);
    seconds = clock.tv_sec + clock.tv_nsec / 1e9;
    elapsed_us = (seconds - w->seen_at) * 1e6;

    /* A domain that rebooted under the same id counts from 0 again. */
    if (w->seen_at && now->run_time >= w->run_ns) {
        memmove(g->load + 1, g->load, sizeof(g->load) - sizeof(*g->load));
        g->load[0] = (now->run_time - w->run_ns) / elapsed_us;
        g->away = away_ns > w->away_ns ? (away_ns - w->away_ns) / elapsed_us : 0;
        w->samples += w->samples < BALANCE_SAMPLES;
    }

    w->seen_at = seconds;
    w->run_ns = now->run_time;
    w->away_ns = away_ns;
}

static void count_memory(struct watched_domain *w,
                         const libxl_domain_locality *d)
{
    uint64_t outside = memkb_outside(d, &d->nodemap);
    balance_guest *g = &w->guest;
    int node;

    g->memkb = g->main_kb = 0;
    for (node = 0; node < d->num_memkb; node++) {
        g->memkb += d->memkb[node];
        if (d->memkb[node] > g->main_kb) {
            g->main_kb = d->memkb[node];
            g->main_node = node;
        }
    }

    if (w->stuck_kb > outside)
        w->stuck_kb = outside;
    g->stray_kb = outside - w->stuck_kb;
}

static int sample_domain(struct watched_domain *w, const libxl_dominfo *info)
{
    balance_guest *g = &w->guest;
    libxl_domain_locality d;
    struct reach reach;
    int rc;

    libxl_domain_locality_init(&d);
    rc = libxl_domain_get_locality(ctx, info->domid, &d) ?:
         read_reach(info->domid, &d.nodemap, &reach);
    if (rc) goto out;

    w->domid = info->domid;
    w->poolid = info->cpupool;
    libxl_uuid_copy(ctx, &w->uuid, &info->uuid);
    add_sample(w, &d.vcpus);

    if (home_of(&d, &reach) != g->nodes || w->seen_at > w->stuck_at + RETRY_S)
        w->stuck_kb = 0;
    g->nodes = home_of(&d, &reach);
    g->vcpus = info->vcpu_online;
    count_memory(w, &d);

    w->left_alone = why_fixed(info->domid, &d, &reach);
    g->movable = !w->left_alone && w->samples == BALANCE_SAMPLES;
    g->keeps_nodes = d.by_hand;
    if (!w->left_alone && d.by_hand)
        w->left_alone = "its nodes were chosen by hand";

 out:
    libxl_domain_locality_dispose(&d);
    return rc;
}

bool has_changed(const struct watched_domain *w)
{
    struct watched_domain now = *w;
    libxl_dominfo info;
    bool changed;

    libxl_dominfo_init(&info);
    changed = libxl_domain_info(ctx, &info, w->domid) ||
              sample_domain(&now, &info) ||
              libxl_uuid_compare(&now.uuid, &w->uuid) ||
              now.poolid != w->poolid || now.left_alone != w->left_alone ||
              now.guest.nodes != w->guest.nodes;
    libxl_dominfo_dispose(&info);

    return changed;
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
    for (i = 0; i < nr; i++) {
        struct watched_domain w = { 0 };

        while (old < watch->nr_domains &&
               watch->domains[old].domid < list[i].domid)
            old++;
        if (old < watch->nr_domains &&
            watch->domains[old].domid == list[i].domid &&
            !libxl_uuid_compare(&watch->domains[old].uuid, &list[i].uuid))
            w = watch->domains[old];

        /* One that comes, goes or is hidden must not stop the service. */
        rc = list[i].dying ? ERROR_FAIL : sample_domain(&w, &list[i]);
        if (!rc)
            domains[kept++] = w;
    }

    libxl_dominfo_list_free(list, nr);
    free(watch->domains);
    watch->domains = domains;
    watch->nr_domains = kept;

    return kept ? 0 : rc;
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

int read_memory(balance_node nodes[BALANCE_NODES])
{
    int i, nr;
    libxl_node_load *list = libxl_list_node_load(ctx, &nr);

    if (!list)
        return ERROR_FAIL;

    for (i = 0; i < nr; i++) {
        balance_node *node = &nodes[list[i].node];

        node->free_kb = list[i].free_memkb;
        node->cores = list[i].cores < node->cpus ? list[i].cores : node->cpus;
    }

    libxl_node_load_list_free(list, nr);
    return 0;
}

/* What has been free only just now may belong to a domain that is rebooting. */
static void keep_lasting_memory(struct watched_pool *pool)
{
    int node, s;

    for (node = 0; node < BALANCE_NODES; node++) {
        uint64_t *seen = pool->free_kb[node];
        uint64_t *free_kb = &pool->nodes[node].free_kb;

        memmove(seen + 1, seen, (BALANCE_SAMPLES - 1) * sizeof(*seen));
        seen[0] = *free_kb;
        for (s = 1; s < BALANCE_SAMPLES; s++)
            *free_kb = seen[s] < *free_kb ? seen[s] : *free_kb;
    }
}

int watch_host(struct watch *watch)
{
    int i, rc = watch_domains(watch) ?: watch_pools(watch);

    for (i = 0; !rc && i < watch->nr_pools; i++) {
        rc = read_memory(watch->pools[i].nodes);
        keep_lasting_memory(&watch->pools[i]);
    }

    return rc;
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
