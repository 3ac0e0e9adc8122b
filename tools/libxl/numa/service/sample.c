/* SPDX-License-Identifier: LGPL-2.1-only */
/* Sampling the load of each part of each guest, for the NUMA balancer. */

#include "numa/service/balancer.h"

static void add_load(numa_sample *s, const numa_part *part)
{
    const uint64_t run_ns = part->figures[XEN_NUMA_VCPU_RUN_NS];
    /* XEN_NUMA_VCPU_AWAY_NS stays 0 if Xen does not schedule by node. */
    const uint64_t away_ns = run_ns - part->figures[XEN_NUMA_VCPU_HOME_NS];
    const uint64_t now_us = numa_now_us(), elapsed_us = now_us - s->seen_us;
    balance_guest *p = &s->policy;
    int node;

    /* A domain that has rebooted under the same id counts from 0 again. */
    if (s->seen_us && elapsed_us && run_ns >= s->run_ns) {
        memmove(p->load + 1, p->load, sizeof(p->load) - sizeof(*p->load));
        p->load[0] = (run_ns - s->run_ns) / elapsed_us;
        p->away = numa_less(away_ns, s->away_ns) / elapsed_us;
        s->nr += s->nr < BALANCE_SAMPLES;
    }

    for (node = 0; run_ns > s->run_ns && node < NUMA_MAX_NODES; node++)
        p->ran_on[node] = 1000.0 / (run_ns - s->run_ns) *
            min(numa_less(part->node_ns[node], s->node_ns[node]),
                run_ns - s->run_ns);

    s->seen_us = now_us;
    s->run_ns = run_ns;
    s->away_ns = away_ns;
    memcpy(s->node_ns, part->node_ns, sizeof(s->node_ns));
}

/* The nodes on which the pinning leaves fewer CPUs than it needs, and has. */
static uint64_t cramped_nodes(const libxl__numa_host *host, const numa_guest *g,
                              const numa_part *part)
{
    uint32_t cpus[NUMA_MAX_NODES], cores[NUMA_MAX_NODES], at_home = 0;
    uint64_t nodes = ~part->always;
    int node;

    libxl__numa_count_cpus(host, g->pool, &part->hard, cpus, cores);
    numa_for_each_node(node, part->nodes)
        at_home += cpus[node];
    numa_for_each_node(node, part->always)
        nodes |= cpus[node] < min(at_home, part->online) ? NUMA_NODE(node) : 0;

    return nodes;
}

/* Describes the part to the policy.  obstacle is the guest's memory's. */
static void describe(const libxl__numa_host *host, numa_sample *s,
                     libxl_numa_reason obstacle)
{
    const numa_guest *g = s->g;
    const numa_part *part = &g->parts[s->part];
    const libxl_numa_reason held = libxl__numa_policy_obstacle(g, part);
    const uint64_t outside_kb = libxl__numa_kb_outside(part, part->nodes);
    balance_guest *p = &s->policy;

    /* The load counts where it can really run. */
    if (part->reach.soft || !(part->nodes & part->reach.nodes) ||
        (g->homes.nodes == NUMA_ALL_NODES && !g->topology))
        p->nodes = part->reach.nodes;
    else if (held == LIBXL_NUMA_REASON_PINNED)
        p->nodes = part->nodes & part->reach.nodes;
    else
        p->nodes = part->nodes;

    if (part->nodes != s->nodes)
        s->stuck = (balance_stuck){ 0 };
    s->nodes = part->nodes;

    p->vcpus = part->online;
    p->memkb = part->memkb;
    p->stray_kb = balance_stray_kb(&s->stuck, outside_kb, numa_now_s());
    memcpy(p->kb_on, part->kb_on, sizeof(p->kb_on));

    /* A guest that is being restored does not have its full size yet. */
    s->left_alone = obstacle ?: !g->info.cpu_time &&
                    held != LIBXL_NUMA_REASON_OPTED_OUT
                    ? LIBXL_NUMA_REASON_NOT_RUN : held;
    s->off_limits = obstacle || held ? 0
                    : libxl__numa_off_limits(host, g, part);

    /* Another cpupool would take the vcpus to the memory, and copy nothing. */
    if (!s->left_alone && !(part->nodes & (g->pool->nodes | s->off_limits)) &&
        libxl__numa_better_pool(host, g))
        s->left_alone = LIBXL_NUMA_REASON_CPUPOOL;

    p->barred = s->off_limits |
                (part->reach.pinned ? cramped_nodes(host, g, part) : 0);
    p->keeps_nodes = s->left_alone == LIBXL_NUMA_REASON_BY_HAND;
    p->movable = s->nr == BALANCE_SAMPLES && (!s->left_alone || p->keeps_nodes);
}

/* What has been seen of the part so far.  Call in order of domid. */
static numa_sample recall(const numa_samples *old, int *next,
                          const numa_guest *g, int part)
{
    numa_sample fresh = { g->domid, .part = part };
    const numa_sample *s;

    while (*next < old->nr_parts && old->parts[*next].domid < g->domid)
        ++*next;

    /* The UUID shows if an id has been reused. */
    memcpy(fresh.handle, g->info.handle, sizeof(fresh.handle));
    for (s = old->parts + *next;
         s < old->parts + old->nr_parts && s->domid == g->domid; s++) {
        if (s->part == part &&
            !memcmp(s->handle, fresh.handle, sizeof(s->handle)))
            return *s;
    }

    return fresh;
}

static int sample_guests(libxl__gc *gc, const libxl__numa_host *host,
                         numa_samples *samples)
{
    const numa_samples old = *samples;
    int i, j, nr, next = 0, room = 0;
    libxl_numa_reason obstacle;
    libxl_dominfo *list;
    numa_guest **guests;

    list = libxl_list_domain(CTX, &nr);
    if (!list)
        return ERROR_FAIL;

    /* Skip a domain that cannot be read: it may just have gone. */
    GCNEW_ARRAY(guests, nr);
    for (i = 0; i < nr; i++) {
        if (list[i].dying ||
            libxl__numa_read_guest(gc, host, list[i].domid, &guests[i]))
            guests[i] = NULL;
        room += guests[i] ? guests[i]->nr_parts : 0;
    }

    samples->parts = libxl__calloc(NOGC, room + 1, sizeof(*samples->parts));
    samples->nr_parts = 0;

    for (i = 0; i < nr; i++) {
        if (!guests[i])
            continue;

        obstacle = libxl__numa_memory_obstacle(gc, guests[i], false);
        if (libxl__numa_is_locked(gc, NUMA_MOVE_LOCK(list[i].domid)))
            obstacle = LIBXL_NUMA_REASON_MOVING;

        /* A virtual node without vcpus has nothing to be near. */
        for (j = 0; j < guests[i]->nr_parts; j++) {
            numa_sample *s = &samples->parts[samples->nr_parts];

            *s = recall(&old, &next, guests[i], j);
            s->g = guests[i];
            add_load(s, &s->g->parts[j]);
            describe(host, s, obstacle);
            samples->nr_parts += s->g->parts[j].vcpus != 0;
        }
    }

    libxl_dominfo_list_free(list, nr);
    free(old.parts);
    return 0;
}

/*
 * A CPU that no guest may use, as with vm.cpumask in xl.conf, does not count.
 * It does if every guest is pinned to a node, so that all nodes are reported.
 */
static const libxl_bitmap *usable_cpus(libxl__gc *gc,
                                       const numa_samples *samples)
{
    libxl_bitmap *usable;
    bool any_free = false;
    int i, j;

    *GCNEW(usable) = libxl__numa_no_cpus(gc);
    for (i = 0; i < samples->nr_parts; i++) {
        const numa_guest *g = samples->parts[i].g;
        const numa_part *part = &g->parts[samples->parts[i].part];

        any_free |= g->domid && libxl__numa_policy_obstacle(g, part) !=
                                LIBXL_NUMA_REASON_PINNED;
        for (j = 0; g->domid && j < usable->size; j++)
            usable->map[j] |= part->hard.map[j];
    }

    return any_free ? usable : NULL;
}

int libxl__numa_sample(libxl__gc *gc, const libxl__numa_host *host,
                       numa_samples *samples)
{
    uint32_t cpus[NUMA_MAX_NODES], cores[NUMA_MAX_NODES];
    const libxl_bitmap *usable;
    numa_pool_sample *pools;
    int i, j, node, rc;

    rc = sample_guests(gc, host, samples);
    if (rc) return rc;

    usable = usable_cpus(gc, samples);
    pools = libxl__calloc(NOGC, host->nr_pools, sizeof(*pools));

    for (i = 0; i < host->nr_pools - 1; i++) {
        pools[i].poolid = host->pools[i + 1].poolid;
        for (j = 0; j < samples->nr_pools; j++) {
            if (samples->pools[j].poolid == pools[i].poolid)
                pools[i] = samples->pools[j];
        }

        libxl__numa_count_cpus(host, &host->pools[i + 1], usable, cpus, cores);
        for (node = 0; node < NUMA_MAX_NODES; node++) {
            balance_node *n = &pools[i].nodes[node];
            uint64_t *seen = pools[i].free_kb[node];

            n->cpus = cpus[node];
            n->cores = cores[node];

            /*
             * Count only memory that was free in every sample.  The rest may be
             * that of a guest whose toolstack reboots it without a claim.
             */
            memmove(seen + 1, seen, (BALANCE_SAMPLES - 1) * sizeof(*seen));
            n->free_kb = seen[0] = host->free_kb[node];
            for (j = 1; j < BALANCE_SAMPLES; j++)
                n->free_kb = min(n->free_kb, seen[j]);
        }
    }

    free(samples->pools);
    samples->pools = pools;
    samples->nr_pools = host->nr_pools - 1;
    return 0;
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
