/* SPDX-License-Identifier: LGPL-2.1-only */
/*
 * Level 4: why a guest is far from its memory.  Nothing here calls Xen.
 *
 * Only distance that is worth a remedy counts: memory on another node of the
 * same socket is not remote here, although it is not local either.
 */

#include "numa/service/check.h"

uint64_t libxl__numa_near(const libxl__numa_host *host, uint64_t nodes)
{
    return numa_near(&host->pools->view, nodes);
}

bool libxl__numa_are_close(const libxl__numa_host *host, uint64_t nodes)
{
    int node;

    numa_for_each_node(node, nodes) {
        if (nodes & ~libxl__numa_near(host, NUMA_NODE(node)))
            return false;
    }

    return true;
}

/* 0 for a vcpu that is offline, unless the guest has not started any. */
static uint64_t nodes_of(const numa_guest *g, int vcpu)
{
    const numa_vcpu *v = &g->vcpus[vcpu];

    return v->online || !g->whole.online ? v->figures[XEN_NUMA_VCPU_NODES] : 0;
}

uint64_t libxl__numa_vcpu_nodes(const numa_guest *g)
{
    uint64_t nodes = 0;
    int i;

    for (i = 0; i < g->whole.vcpus; i++)
        nodes |= nodes_of(g, i);

    return nodes;
}

static uint32_t threads_in(const libxl__numa_host *host, const numa_pool *pool,
                           const libxl_bitmap *hard, uint64_t nodes)
{
    uint32_t cpus[NUMA_MAX_NODES], cores[NUMA_MAX_NODES], threads = 0;
    int node;

    libxl__numa_count_cpus(host, pool, hard, cpus, cores);
    numa_for_each_node(node, nodes)
        threads += cpus[node];

    return threads;
}

uint32_t libxl__numa_threads(const libxl__numa_host *host, const numa_guest *g,
                             uint64_t nodes)
{
    return threads_in(host, g->pool, &g->whole.hard, nodes);
}

static uint64_t main_node(const libxl__numa_host *host, const numa_part *part)
{
    uint64_t most_kb = 0, best = 0;
    int node;

    numa_for_each_node(node, host->with_cpus) {
        if (part->kb_on[node] > most_kb) {
            most_kb = part->kb_on[node];
            best = NUMA_NODE(node);
        }
    }

    return best;
}

uint64_t libxl__numa_main_nodes(const libxl__numa_host *host,
                                const numa_guest *g)
{
    const numa_part *part;
    uint64_t nodes = 0;

    numa_for_each_part(part, g)
        nodes |= part->vcpus ? main_node(host, part) : 0;

    return nodes;
}

const numa_pool *libxl__numa_better_pool(const libxl__numa_host *host,
                                         const numa_guest *g)
{
    const uint64_t nodes = libxl__numa_main_nodes(host, g);
    const uint32_t now = libxl__numa_threads(host, g,
                                             libxl__numa_vcpu_nodes(g));
    int i;

    /* The cpupool of a closed node is there for some other guest. */
    if (nodes & host->closed)
        return NULL;

    for (i = 1; i < host->nr_pools && (nodes & ~g->pool->nodes); i++) {
        const numa_pool *pool = &host->pools[i];
        const uint32_t there = threads_in(host, pool, NULL, nodes);

        if (!(nodes & ~pool->nodes) &&
            (there >= g->whole.online || there >= now))
            return pool;
    }

    return NULL;
}

/* In thousandths.  A node without CPUs that was named is as near as it gets. */
static uint32_t far_from(const libxl__numa_host *host, const numa_guest *g,
                         const numa_part *part, uint64_t nodes)
{
    uint64_t near = libxl__numa_near(host, nodes);

    if (g->wishes.by_hand && g->homes.nodes != NUMA_ALL_NODES)
        near |= g->homes.nodes & ~host->with_cpus;

    return 1000 * libxl__numa_kb_outside(part, near) / (part->memkb ?: 1);
}

uint32_t libxl__numa_remote_share(const libxl__numa_host *host,
                                  const numa_guest *g)
{
    uint32_t sum = 0;
    int i, node;

    for (i = 0; i < g->whole.vcpus; i++) {
        const uint64_t nodes = nodes_of(g, i);

        numa_for_each_node(node, nodes)
            sum += far_from(host, g, numa_part_of(g, i), NUMA_NODE(node)) /
                   numa_weight(nodes);
    }

    return sum / (g->whole.online ?: g->whole.vcpus ?: 1);
}

/* A vcpu is kept from its memory if so much is far from all of its nodes. */
#define MOSTLY 667

static libxl_numa_cause why_remote(const libxl__numa_host *host,
                                   const numa_guest *g)
{
    libxl_numa_cause cause = CAUSE(SPILLED);
    int i;

    for (i = 0; i < g->whole.vcpus; i++) {
        const numa_part *part = numa_part_of(g, i);
        const uint64_t nodes = nodes_of(g, i), memory = main_node(host, part);
        const libxl_numa_reason obstacle =
            libxl__numa_vcpu_obstacle(g, &g->vcpus[i].reach, memory);

        if (nodes && memory && obstacle &&
            far_from(host, g, part, nodes) > MOSTLY)
            return obstacle == LIBXL_NUMA_REASON_CPUPOOL ? CAUSE(POOLED_AWAY)
                                                         : CAUSE(PINNED_AWAY);

        if (!libxl__numa_are_close(host, nodes))
            cause = far_from(host, g, part, memory) < NUMA_LEAST_REMOTE
                    ? CAUSE(NO_HOME) : CAUSE(STRIPED);
    }

    return cause;
}

/*
 * Does cpus= or cpus_soft= do the job of a node affinity?  A config that also
 * has node_affinity=, node_balance=0 or vnuma= was written with care.
 */
static bool has_old_config(const numa_guest *g)
{
    const libxl_numa_reason held = libxl__numa_policy_obstacle(g, &g->whole);

    return (g->wishes.own_soft || g->wishes.own_hard) && !g->wishes.by_hand &&
           !g->topology && numa_weight(g->pool->nodes) > 1 &&
           (held == LIBXL_NUMA_REASON_PINNED ||
            held == LIBXL_NUMA_REASON_SOFT_AFFINITY ||
            held == LIBXL_NUMA_REASON_NO_NODE_AFFINITY);
}

static bool has_outgrown(const libxl__numa_host *host, const numa_guest *g)
{
    const uint32_t threads = libxl__numa_threads(host, g,
                                                 libxl__numa_vcpu_nodes(g));
    const uint64_t open = ~libxl__numa_off_limits(host, g, &g->whole);

    return threads < g->whole.online &&
           threads < libxl__numa_threads(host, g, open);
}

/* A stub domain has no stored config, and nor has one that is being built. */
bool libxl__numa_is_checked(const numa_guest *g)
{
    return g->domid && g->has_figures && !g->config_rc &&
           !(g->info.flags & (XEN_DOMINF_dying | XEN_DOMINF_xs_domain));
}

libxl_numa_cause libxl__numa_cause(const libxl__numa_host *host,
                                   const numa_guest *g)
{
    libxl_numa_cause cause = CAUSE(NONE);

    if (!libxl__numa_is_checked(g))
        return cause;

    if (libxl__numa_remote_share(host, g) >= NUMA_LEAST_REMOTE)
        cause = why_remote(host, g);
    if (cause == CAUSE(POOLED_AWAY) || cause == CAUSE(PINNED_AWAY))
        return cause;
    if (has_old_config(g))
        return CAUSE(OLD_CONFIG);

    return cause ?: has_outgrown(host, g) ? CAUSE(OUTGROWN) : CAUSE(NONE);
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
