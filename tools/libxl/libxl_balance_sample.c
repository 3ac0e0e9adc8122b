/* SPDX-License-Identifier: LGPL-2.1-only */
/* Sampling the host's domains, cpupools and nodes for the NUMA balancer. */

#include "libxl_osdeps.h" /* must come before any other headers */

#include "libxl_internal.h"
#include "libxl_balance_sample.h"
#include "libxl_numa_closed.h"
#include "libxl_numa_host.h"
#include "libxl_numa_move.h"
#include "libxl_numa_setting.h"

/* Memory that a move left behind is tried again after this many seconds. */
#define RETRY_S 600

/* The state of a domain, or of one of its virtual nodes, at one moment. */
typedef struct {
    const libxl__vnodes *vnodes;
    int vnode;
    uint32_t online_vcpus;
    bool has_run;
    uint64_t memkb[NUMA_MAX_NODES];
    uint64_t nodes;
    bool is_explicit, by_hand, opted_out;
    uint64_t auto_nodes;
    libxl_vcpu_locality time;
    uint64_t node_ns[NUMA_MAX_NODES];
    libxl__node_reach reach;
    uint64_t allowed;           /* The nodes that every vcpu may run on. */
    libxl_numa_reason obstacle;
} domain_state;

/* What the hard affinities of the host's guests have in common. */
typedef struct {
    libxl_cputopology *cpus;
    int nr_cpus;
    libxl_bitmap usable;        /* The CPUs that some guest may run on. */
    bool any_free;              /* Some guest may run on several nodes. */
} host_cpus;

static bool is_several(uint64_t nodes)
{
    return nodes & (nodes - 1);
}

static bool has_vcpu(const domain_state *s, int vcpu)
{
    return !s->vnodes || s->vnodes->of_vcpu[vcpu] == s->vnode;
}

static int add_vcpu(libxl__gc *gc, uint32_t domid, int vcpu, domain_state *s)
{
    uint64_t by_node[NUMA_MAX_NODES] = { 0 };
    libxl_vcpu_locality time;
    int node, rc;

    s->allowed &= s->reach.vcpus[vcpu].allowed;

    rc = libxl_vcpu_get_locality(CTX, domid, vcpu, &time);
    if (rc) return rc;

    s->time.run_time += time.run_time;
    s->time.home_time += time.home_time;

    rc = libxl__numa_stats(gc, domid, XEN_NUMA_SCOPE_RUN_NS, vcpu, by_node,
                           NUMA_MAX_NODES);
    for (node = 0; node < NUMA_MAX_NODES; node++)
        s->node_ns[node] += by_node[node];

    return rc;
}

/* Narrows *s, which describes the domain, down to one virtual node. */
static void take_vnode(libxl__gc *gc, uint32_t domid, domain_state *s)
{
    xc_vcpuinfo_t vcpu;
    int i;

    memcpy(s->memkb, s->vnodes->kb_on[s->vnode], sizeof(s->memkb));
    s->nodes = NUMA_NODE(s->vnodes->pnodes[s->vnode]);
    s->reach.any = libxl__vnode_reach(&s->reach, s->vnodes, s->vnode);

    /* Without a node affinity, the pnodes come from the domain's config. */
    s->by_hand = !s->is_explicit;
    s->is_explicit = true;

    s->online_vcpus = 0;
    for (i = 0; i < s->reach.nr_vcpus; i++) {
        if (has_vcpu(s, i) && !xc_vcpu_getinfo(CTX->xch, domid, i, &vcpu))
            s->online_vcpus += vcpu.online;
    }
}

static void read_settings(libxl__gc *gc, uint32_t domid, domain_state *s)
{
    libxl_domain_config d_config;

    libxl_domain_config_init(&d_config);

    /* The domain's load still counts if its configuration is damaged. */
    if (libxl__peek_at_config(gc, domid, &d_config))
        s->obstacle = LIBXL_NUMA_REASON_CONFIG;

    s->by_hand |= d_config.b_info.nodemap.size != 0;
    s->opted_out = !libxl_domain_config_has_node_balance(&d_config);
    s->auto_nodes = libxl__auto_nodes(&d_config);

    libxl_domain_config_dispose(&d_config);
}

/* vnodes is NULL for a whole domain. */
static int read_state(libxl__gc *gc, const libxl_dominfo *info,
                      const libxl__vnodes *vnodes, int vnode, domain_state *s)
{
    const uint32_t domid = info->domid;
    int i, rc;

    *s = (domain_state){ vnodes, vnode, info->vcpu_online, info->cpu_time };

    rc = libxl__numa_domain_memory(gc, domid, s->memkb);
    if (rc) return rc;

    rc = libxl__numa_domain_nodes(gc, domid, &s->nodes);
    if (rc) return rc;

    rc = libxl_domain_nodeaffinity_is_explicit(CTX, domid, &s->is_explicit);
    if (rc) return rc;

    rc = libxl__read_node_reach(gc, domid, &s->reach);
    if (rc) return rc;

    if (vnodes)
        take_vnode(gc, domid, s);

    s->allowed = s->reach.in_pool;
    for (i = 0; i < s->reach.nr_vcpus; i++) {
        rc = has_vcpu(s, i) ? add_vcpu(gc, domid, i, s) : 0;
        if (rc) return rc;
    }

    /* The domain's load still counts if XSM forbids moving it. */
    rc = libxl__memory_obstacle(gc, domid, &s->obstacle);
    if (rc == ERROR_DOMAIN_NOTFOUND) return rc;
    if (rc)
        s->obstacle = LIBXL_NUMA_REASON_UNSUPPORTED;

    if (!s->obstacle)
        read_settings(gc, domid, s);

    return 0;
}

/* Has the domain's cpupool no CPU on its nodes? */
static bool is_stranded(const domain_state *s)
{
    return s->is_explicit && !(s->nodes & s->reach.in_pool);
}

/* Does a hard affinity leave the balancer no choice of node? */
static bool is_held_by_pinning(const domain_state *s)
{
    if (!s->reach.any.pinned)
        return false;

    if (is_stranded(s))
        return !s->allowed;

    return !(s->allowed & s->nodes) ||
           (!is_several(s->allowed) && s->allowed != s->reach.in_pool);
}

/* Why the balancer must not move any of the domain's memory. */
static libxl_numa_reason why_immovable(const domain_state *s)
{
    if (s->obstacle)
        return s->obstacle;
    if (s->opted_out)
        return LIBXL_NUMA_REASON_OPTED_OUT;
    /* A domain being restored has neither its full size nor its config yet. */
    if (!s->has_run)
        return LIBXL_NUMA_REASON_NOT_RUN;
    if (is_held_by_pinning(s))
        return LIBXL_NUMA_REASON_PINNED;
    if (s->reach.any.soft)
        return LIBXL_NUMA_REASON_SOFT_AFFINITY;
    if (!s->is_explicit)
        return LIBXL_NUMA_REASON_NO_NODE_AFFINITY;
    if (is_stranded(s) && s->by_hand)
        return LIBXL_NUMA_REASON_CPUPOOL;

    return LIBXL_NUMA_REASON_NONE;
}

/* The nodes that placement would not choose for the domain. */
static uint64_t off_limits(const domain_state *s, uint64_t closed)
{
    if (s->obstacle || s->by_hand || !s->is_explicit)
        return 0;

    return numa_unless_all(s->allowed, ~s->auto_nodes) |
           numa_unless_all(s->allowed, closed);
}

/* The nodes that the domain's load counts on: those where it can really run. */
static uint64_t load_nodes(const domain_state *s)
{
    const libxl__vcpu_reach *any = &s->reach.any;

    if (any->soft || !s->is_explicit || !(s->nodes & any->nodes))
        return any->nodes;

    return is_held_by_pinning(s) ? s->nodes & any->nodes : s->nodes;
}

static void add_load_sample(libxl__sampled_domain *d,
                            const libxl_vcpu_locality *now)
{
    balance_guest *g = &d->guest;
    struct timespec clock;
    /*
     * Do not use away_time: it stays 0 if Xen does not schedule by node
     * affinity.
     */
    uint64_t away_ns = now->run_time - now->home_time;
    double seconds, elapsed_us;

    clock_gettime(CLOCK_MONOTONIC, &clock);
    seconds = clock.tv_sec + clock.tv_nsec / 1e9;
    elapsed_us = (seconds - d->seen_at) * 1e6;

    /* A domain that has rebooted under the same id counts from 0 again. */
    if (d->seen_at && now->run_time >= d->run_ns) {
        memmove(g->load + 1, g->load, sizeof(g->load) - sizeof(*g->load));
        g->load[0] = (now->run_time - d->run_ns) / elapsed_us;
        g->away = (away_ns - min(away_ns, d->away_ns)) / elapsed_us;
        d->samples += d->samples < BALANCE_SAMPLES;
    }

    d->seen_at = seconds;
    d->run_ns = now->run_time;
    d->away_ns = away_ns;
}

static void count_run_shares(libxl__sampled_domain *d, const domain_state *s)
{
    uint64_t ns[NUMA_MAX_NODES], total_ns = 0;
    int node;

    for (node = 0; node < NUMA_MAX_NODES; node++) {
        ns[node] = s->node_ns[node] - min(s->node_ns[node], d->node_ns[node]);
        d->node_ns[node] = s->node_ns[node];
        total_ns += ns[node];
    }

    for (node = 0; total_ns && node < NUMA_MAX_NODES; node++)
        d->guest.ran_on[node] = 1000.0 * ns[node] / total_ns;
}

/*
 * Bars the nodes on which the hard affinity has too few CPUs: fewer than the
 * domain has vcpus, and fewer than at home.  Adds its CPUs to host->usable.
 */
static int count_allowed_cpus(libxl__gc *gc, libxl__sampled_domain *d,
                              const domain_state *s, host_cpus *host)
{
    uint32_t allowed[NUMA_MAX_NODES] = { 0 }, at_home = 0;
    int i, cpu, node, nr_vcpus, nr_online;
    libxl_vcpuinfo *vcpus;

    vcpus = libxl_list_vcpu(CTX, d->domid, &nr_vcpus, &nr_online);
    if (!vcpus)
        return ERROR_FAIL;

    for (cpu = 0; cpu < host->nr_cpus; cpu++) {
        for (i = 0; i < nr_vcpus; i++) {
            if (has_vcpu(s, i) && libxl_bitmap_test(&vcpus[i].cpumap, cpu))
                break;
        }
        if (i == nr_vcpus || host->cpus[cpu].node >= NUMA_MAX_NODES)
            continue;

        libxl_bitmap_set(&host->usable, cpu);
        allowed[host->cpus[cpu].node]++;
        at_home += !!(s->nodes & NUMA_NODE(host->cpus[cpu].node));
    }

    libxl_vcpuinfo_list_free(vcpus, nr_vcpus);

    d->guest.barred |= ~s->allowed;
    for (node = 0; node < NUMA_MAX_NODES; node++) {
        if (!is_stranded(s) && allowed[node] < min(at_home, d->guest.vcpus))
            d->guest.barred |= NUMA_NODE(node);
    }

    return 0;
}

static void count_memory(libxl__sampled_domain *d, const domain_state *s)
{
    balance_guest *g = &d->guest;
    uint64_t outside_kb = 0;
    int node;

    g->memkb = 0;
    for (node = 0; node < NUMA_MAX_NODES; node++) {
        g->memkb += s->memkb[node];
        if (!(s->nodes & NUMA_NODE(node)))
            outside_kb += s->memkb[node];
        g->kb_on[node] = s->memkb[node];
    }

    d->stuck_kb = min(d->stuck_kb, outside_kb);
    g->stray_kb = outside_kb - d->stuck_kb;
}

/* With a NULL host, d->guest.barred leaves pinning out. */
static int sample_domain(libxl__gc *gc, libxl__sampled_domain *d,
                         const libxl_dominfo *info, const libxl__vnodes *vnodes,
                         uint64_t closed, host_cpus *host)
{
    balance_guest *g = &d->guest;
    domain_state s;
    int rc;

    rc = read_state(gc, info, vnodes, d->vnode, &s);
    if (rc) return rc;

    d->domid = info->domid;
    d->poolid = info->cpupool;
    libxl_uuid_copy(CTX, &d->uuid, &info->uuid);
    add_load_sample(d, &s.time);
    count_run_shares(d, &s);

    if (s.nodes != d->affinity || d->seen_at > d->stuck_at + RETRY_S)
        d->stuck_kb = 0;
    d->affinity = s.nodes;
    g->nodes = load_nodes(&s);
    g->barred = d->off_limits = off_limits(&s, closed);
    g->stranded = is_stranded(&s);
    g->vcpus = s.online_vcpus;
    count_memory(d, &s);

    /*
     * A rescue is to one node, whatever its cores.  So a domain with several is
     * left to the policy's rules for uniting one.
     */
    if (s.nodes & d->off_limits) {
        g->stranded |= !is_several(s.nodes);
        g->stray_kb = 0;
    }

    d->left_alone = why_immovable(&s);
    g->movable = !d->left_alone && d->samples == BALANCE_SAMPLES;
    g->keeps_nodes = s.by_hand;
    if (!d->left_alone && s.by_hand)
        d->left_alone = LIBXL_NUMA_REASON_BY_HAND;

    if (!host || !d->domid)
        return 0;

    host->any_free |= !is_held_by_pinning(&s);
    if (s.reach.any.pinned)
        return count_allowed_cpus(gc, d, &s, host);

    libxl_bitmap_set_any(&host->usable);
    return 0;
}

bool libxl__sampled_domain_changed(libxl__gc *gc,
                                   const libxl__sampled_domain *d)
{
    libxl__sampled_domain now = *d;
    libxl__vnodes *vnodes;
    libxl_dominfo info;
    bool changed;

    libxl_dominfo_init(&info);
    changed = libxl_domain_info(CTX, &info, d->domid) ||
              libxl_uuid_compare(&info.uuid, &d->uuid) ||
              libxl__vnodes_read(gc, d->domid, &vnodes) ||
              (vnodes ? d->vnode < 0 || d->vnode >= vnodes->nr
                      : d->vnode >= 0) ||
              sample_domain(gc, &now, &info, vnodes, libxl__closed_nodes(gc),
                            NULL) ||
              now.off_limits != d->off_limits ||
              now.poolid != d->poolid || now.left_alone != d->left_alone ||
              now.guest.nodes != d->guest.nodes || now.affinity != d->affinity;
    libxl_dominfo_dispose(&info);

    return changed;
}

/* What has been seen of the domain's part so far.  Call in order of domid. */
static libxl__sampled_domain recall(const libxl__sampled_host *host, int *next,
                                    const libxl_dominfo *info, int vnode)
{
    int i;

    while (*next < host->nr_domains && host->domains[*next].domid < info->domid)
        ++*next;

    /* The UUID shows if an id has been reused. */
    for (i = *next;
         i < host->nr_domains && host->domains[i].domid == info->domid; i++) {
        if (host->domains[i].vnode == vnode &&
            !libxl_uuid_compare(&host->domains[i].uuid, &info->uuid))
            return host->domains[i];
    }

    return (libxl__sampled_domain){ .vnode = vnode };
}

static int sample_domains(libxl__gc *gc, libxl__sampled_host *host,
                          host_cpus *cpus)
{
    const uint64_t closed = libxl__closed_nodes(gc);
    libxl__sampled_domain *domains;
    int i, part, old = 0, kept = 0, room, nr, rc = 0;
    libxl__vnodes *vnodes;
    libxl_dominfo *list;

    list = libxl_list_domain(CTX, &nr);
    if (!list)
        return ERROR_FAIL;

    room = nr;
    domains = libxl__calloc(NOGC, room, sizeof(*domains));

    /* Skip a domain that cannot be read: it may just have gone. */
    for (i = 0; i < nr; i++) {
        if (list[i].dying || libxl__vnodes_read(gc, list[i].domid, &vnodes))
            continue;

        if (vnodes) {
            room += vnodes->nr;
            domains = libxl__realloc(NOGC, domains, room * sizeof(*domains));
        }

        for (part = 0; part < (vnodes ? vnodes->nr : 1); part++) {
            domains[kept] = recall(host, &old, &list[i],
                                   vnodes ? part : LIBXL__WHOLE_DOMAIN);
            rc = sample_domain(gc, &domains[kept], &list[i], vnodes, closed,
                               cpus);

            /* A virtual node without vcpus has nothing to be near. */
            kept += !rc && (!vnodes || domains[kept].guest.nodes);
        }
    }

    libxl_dominfo_list_free(list, nr);
    free(host->domains);
    host->domains = domains;
    host->nr_domains = kept;

    return kept ? 0 : rc;
}

/*
 * A CPU that no guest may use, as with vm.cpumask in xl.conf, does not count.
 * It does if every guest is pinned to a node, so that all nodes are reported.
 */
static int sample_pools(libxl__gc *gc, libxl__sampled_host *host,
                        const host_cpus *all)
{
    const libxl_bitmap *usable = all->any_free ? &all->usable : NULL;
    const libxl_cputopology *cpus = all->cpus;
    libxl__sampled_pool *pools;
    libxl_cpupoolinfo *list;
    int i, old, cpu, node, nr;

    list = libxl_list_cpupool(CTX, &nr);
    if (!list)
        return ERROR_FAIL;

    pools = libxl__calloc(NOGC, nr, sizeof(*pools));
    for (i = 0; i < nr; i++) {
        pools[i].poolid = list[i].poolid;
        for (old = 0; old < host->nr_pools; old++) {
            if (host->pools[old].poolid == list[i].poolid)
                pools[i] = host->pools[old];
        }

        pools[i].name = libxl__strdup(gc, list[i].pool_name ?: "");

        for (node = 0; node < NUMA_MAX_NODES; node++)
            pools[i].nodes[node].cpus = pools[i].nodes[node].cores = 0;
        libxl_for_each_set_bit(cpu, list[i].cpumap) {
            if (cpu >= all->nr_cpus || cpus[cpu].node >= NUMA_MAX_NODES ||
                (usable && !libxl_bitmap_test(usable, cpu)))
                continue;

            pools[i].nodes[cpus[cpu].node].cpus++;
            pools[i].nodes[cpus[cpu].node].cores +=
                libxl__stands_for_core(cpus, cpu, &list[i].cpumap, usable);
        }
    }

    libxl_cpupoolinfo_list_free(list, nr);
    free(host->pools);
    host->pools = pools;
    host->nr_pools = nr;

    return 0;
}

int libxl__sample_nodes(libxl__gc *gc, balance_node nodes[NUMA_MAX_NODES])
{
    libxl_node_load *list;
    int i, nr;

    list = libxl_list_node_load(CTX, &nr);
    if (!list)
        return ERROR_FAIL;

    for (i = 0; i < nr; i++)
        nodes[list[i].node].free_kb = list[i].free_memkb;

    libxl_node_load_list_free(list, nr);
    return 0;
}

/*
 * Counts only memory that was free in every sample.  Memory that has just come
 * free may belong to a domain that is rebooting without a reservation.
 */
static void keep_lasting_memory(libxl__sampled_pool *pool)
{
    int node, s;

    for (node = 0; node < NUMA_MAX_NODES; node++) {
        uint64_t *seen = pool->free_kb[node];
        uint64_t *free_kb = &pool->nodes[node].free_kb;

        memmove(seen + 1, seen, (BALANCE_SAMPLES - 1) * sizeof(*seen));
        seen[0] = *free_kb;
        for (s = 1; s < BALANCE_SAMPLES; s++)
            *free_kb = min(seen[s], *free_kb);
    }
}

int libxl__sample_host(libxl__gc *gc, libxl__sampled_host *host)
{
    host_cpus cpus = { 0 };
    int i, rc;

    libxl_bitmap_init(&cpus.usable);

    cpus.cpus = libxl_get_cpu_topology(CTX, &cpus.nr_cpus);
    if (!cpus.cpus)
        return ERROR_FAIL;

    rc = libxl_cpu_bitmap_alloc(CTX, &cpus.usable, 0);
    if (rc) goto out;

    rc = sample_domains(gc, host, &cpus);
    if (rc) goto out;

    rc = sample_pools(gc, host, &cpus);
    if (rc) goto out;

    for (i = 0; i < host->nr_pools; i++) {
        rc = libxl__sample_nodes(gc, host->pools[i].nodes);
        if (rc) goto out;

        keep_lasting_memory(&host->pools[i]);
    }

 out:
    libxl_bitmap_dispose(&cpus.usable);
    libxl_cputopology_list_free(cpus.cpus, cpus.nr_cpus);
    return rc;
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
