/* SPDX-License-Identifier: LGPL-2.1-only */
/* Setting a domain's node affinity, and asking what it means. */

#include "libxl_osdeps.h" /* must come before any other headers */

#include "libxl_internal.h"

int libxl_domain_nodeaffinity_is_explicit(libxl_ctx *ctx, uint32_t domid,
                                          bool *explicit_r)
{
    GC_INIT(ctx);
    int r, rc = 0;

    r = xc_domain_node_affinity_is_explicit(ctx->xch, domid);
    if (r >= 0) {
        *explicit_r = r;
    } else if (errno == EOPNOTSUPP) {
        rc = ERROR_NI;
    } else {
        LOGED(ERROR, domid, "Asking whether the node affinity is explicit");
        rc = ERROR_FAIL;
    }

    GC_FREE;
    return rc;
}

int libxl_domain_nodeaffinity_is_scheduled(libxl_ctx *ctx, uint32_t domid,
                                           bool *scheduled_r)
{
    GC_INIT(ctx);
    int r, rc = 0;

    r = xc_domain_node_affinity_is_scheduled(ctx->xch, domid);
    if (r >= 0) {
        *scheduled_r = r;
    } else {
        LOGED(ERROR, domid, "Asking whether Xen schedules by node affinity");
        rc = ERROR_FAIL;
    }

    GC_FREE;
    return rc;
}

int libxl_domain_get_memory_nodes(libxl_ctx *ctx, uint32_t domid,
                                  libxl_bitmap *nodemap_r)
{
    GC_INIT(ctx);
    uint64_t *pages, total = 0;
    int node, nr_nodes, rc;

    rc = libxl_node_bitmap_alloc(ctx, nodemap_r, 0);
    if (rc) goto out;

    nr_nodes = nodemap_r->size * 8;
    GCNEW_ARRAY(pages, nr_nodes);
    if (xc_domain_numa_stats(ctx->xch, domid, XEN_NUMA_SCOPE_PAGES, 0, pages,
                             nr_nodes) < 0) {
        rc = errno == EOPNOTSUPP ? ERROR_NI : ERROR_FAIL;
        LOGED(ERROR, domid, "Asking Xen which nodes hold the memory");
        goto out;
    }

    for (node = 0; node < nr_nodes; node++)
        total += pages[node];

    for (node = 0; node < nr_nodes; node++) {
        if (pages[node] * 100 >= total)
            libxl_bitmap_set(nodemap_r, node);
    }

 out:
    GC_FREE;
    return rc;
}

/* cpus is an output, which the caller disposes of even on failure. */
static int cpus_of(libxl__gc *gc, const libxl_bitmap *nodes, libxl_bitmap *cpus)
{
    return libxl_cpu_bitmap_alloc(CTX, cpus, 0) ?:
           libxl_nodemap_to_cpumap(CTX, nodes, cpus);
}

static bool equal_within(const libxl_bitmap *a, const libxl_bitmap *b,
                         const libxl_bitmap *within)
{
    int i;

    libxl_for_each_set_bit(i, *within) {
        if (libxl_bitmap_test(a, i) != libxl_bitmap_test(b, i))
            return false;
    }

    return true;
}

/*
 * For a hypervisor that does not schedule by node affinity: repeat the change
 * in each soft affinity that is absent, or that only repeated the old nodes.
 */
static int mirror_in_soft_affinity(libxl__gc *gc, uint32_t domid,
                                   const libxl_bitmap *old_nodes,
                                   const libxl_bitmap *new_nodes, int own_soft)
{
    libxl_bitmap any_node, online, old, new;
    libxl_vcpuinfo *vcpus = NULL;
    int i, nr_vcpus = 0, nr_cpus, rc;

    libxl_bitmap_init(&any_node);
    libxl_bitmap_init(&online);
    libxl_bitmap_init(&old);
    libxl_bitmap_init(&new);

    rc = libxl_node_bitmap_alloc(CTX, &any_node, 0);
    if (rc) goto out;
    libxl_bitmap_set_any(&any_node);

    rc = cpus_of(gc, &any_node, &online) ?:
         cpus_of(gc, old_nodes, &old) ?:
         cpus_of(gc, new_nodes, &new);
    if (rc) goto out;

    if (libxl_bitmap_is_full(new_nodes) || libxl_bitmap_is_empty(&new))
        libxl_bitmap_set_any(&new);

    vcpus = libxl_list_vcpu(CTX, domid, &nr_vcpus, &nr_cpus);
    if (!vcpus) {
        rc = ERROR_FAIL;
        goto out;
    }

    for (i = 0; i < nr_vcpus && !rc; i++) {
        const libxl_bitmap *soft = &vcpus[i].cpumap_soft;

        if (equal_within(soft, &online, &online) ||
            (i >= own_soft && equal_within(soft, &old, &online)))
            rc = libxl_set_vcpuaffinity(CTX, domid, i, NULL, &new);
    }

 out:
    if (vcpus)
        libxl_vcpuinfo_list_free(vcpus, nr_vcpus);
    libxl_bitmap_dispose(&new);
    libxl_bitmap_dispose(&old);
    libxl_bitmap_dispose(&online);
    libxl_bitmap_dispose(&any_node);
    return rc;
}

int libxl__set_nodeaffinity_in_xen(libxl__gc *gc, uint32_t domid,
                                   const libxl_bitmap *nodemap)
{
    libxl_bitmap nodes;
    int rc;

    libxl_bitmap_init(&nodes);

    /*
     * libxc reads a node map of the hypervisor's size.  One that was parsed
     * from JSON ends at its last set bit.
     */
    rc = libxl_node_bitmap_alloc(CTX, &nodes, 0);
    if (rc) goto out;
    libxl__bitmap_copy_best_effort(gc, &nodes, nodemap);

    if (xc_domain_node_setaffinity(CTX->xch, domid, nodes.map)) {
        LOGED(ERROR, domid, "Setting node affinity");
        rc = ERROR_FAIL;
    }

 out:
    libxl_bitmap_dispose(&nodes);
    return rc;
}

int libxl__set_nodeaffinity(libxl__gc *gc, uint32_t domid,
                            const libxl_bitmap *nodemap, int own_soft)
{
    libxl_bitmap old, new;
    bool scheduled = false;
    int rc;

    libxl_bitmap_init(&old);
    libxl_bitmap_init(&new);

    rc = libxl_node_bitmap_alloc(CTX, &old, 0) ?:
         libxl_node_bitmap_alloc(CTX, &new, 0) ?:
         libxl_domain_get_nodeaffinity(CTX, domid, &old) ?:
         libxl_domain_nodeaffinity_is_scheduled(CTX, domid, &scheduled);
    if (rc) goto out;

    libxl__bitmap_copy_best_effort(gc, &new, nodemap);

    rc = libxl__set_nodeaffinity_in_xen(gc, domid, &new);
    if (rc) goto out;

    if (!scheduled)
        rc = mirror_in_soft_affinity(gc, domid, &old, &new, own_soft);

 out:
    libxl_bitmap_dispose(&new);
    libxl_bitmap_dispose(&old);
    return rc;
}

/* Why a vcpu will not prefer the CPUs in home, or NULL if it will. */
static const char *obstacle(const libxl_vcpuinfo *vcpu,
                            const libxl_bitmap *pool, const libxl_bitmap *home)
{
    bool in_pool = false, allowed = false;
    bool soft_everywhere = true, soft_anywhere = false, soft_at_home = false;
    int cpu;

    libxl_for_each_set_bit(cpu, *pool) {
        bool at_home = libxl_bitmap_test(home, cpu);
        bool soft = libxl_bitmap_test(&vcpu->cpumap_soft, cpu);

        in_pool |= at_home;
        if (!libxl_bitmap_test(&vcpu->cpumap, cpu))
            continue;
        allowed |= at_home;
        soft_everywhere &= soft;
        soft_anywhere |= soft;
        soft_at_home |= soft && at_home;
    }

    if (libxl_bitmap_is_empty(home))
        return "those nodes have no CPUs";
    if (!in_pool)
        return "the domain's cpupool has no CPU on those nodes";
    if (!allowed)
        return "it is pinned to other nodes";
    if (soft_anywhere && !soft_everywhere && !soft_at_home)
        return "its own soft affinity, on other nodes, comes first";

    return NULL;
}

void libxl__warn_unless_reachable(libxl__gc *gc, uint32_t domid,
                                  const libxl_bitmap *nodemap)
{
    libxl_cpupoolinfo pool;
    libxl_bitmap home;
    libxl_vcpuinfo *vcpus;
    int i, nr_vcpus, nr_cpus, poolid = libxl__domain_cpupool(gc, domid);

    libxl_cpupoolinfo_init(&pool);
    libxl_bitmap_init(&home);

    if (poolid < 0 || libxl_cpupool_info(CTX, &pool, poolid) ||
        cpus_of(gc, nodemap, &home))
        goto out;

    /* No preference: nothing to miss. */
    if (equal_within(&home, &pool.cpumap, &pool.cpumap))
        goto out;

    vcpus = libxl_list_vcpu(CTX, domid, &nr_vcpus, &nr_cpus);
    if (!vcpus)
        goto out;

    for (i = 0; i < nr_vcpus; i++) {
        const char *why = obstacle(&vcpus[i], &pool.cpumap, &home);

        if (why) {
            LOGD(WARN, domid, "The node affinity is unreachable for vcpu %d: "
                 "%s", i, why);
            break;
        }
    }

    libxl_vcpuinfo_list_free(vcpus, nr_vcpus);

 out:
    libxl_bitmap_dispose(&home);
    libxl_cpupoolinfo_dispose(&pool);
}

int libxl_domain_set_nodeaffinity(libxl_ctx *ctx, uint32_t domid,
                                  libxl_bitmap *nodemap)
{
    GC_INIT(ctx);
    int rc;

    rc = libxl__set_nodeaffinity(gc, domid, nodemap, 0);
    if (!rc)
        libxl__warn_unless_reachable(gc, domid, nodemap);

    GC_FREE;
    return rc;
}

int libxl_domain_choose_nodeaffinity(libxl_ctx *ctx, uint32_t domid,
                                     libxl_bitmap *nodemap, bool by_hand)
{
    GC_INIT(ctx);
    libxl_domain_config old, new;
    libxl__flock *lock;
    int rc;

    libxl_domain_config_init(&old);
    libxl_domain_config_init(&new);

    CTX_LOCK;

    lock = libxl__lock_domain_userdata(gc, domid);
    if (!lock) {
        rc = ERROR_LOCK_FAIL;
        goto out;
    }

    rc = libxl__get_domain_configuration(gc, domid, &old);
    if (rc == ERROR_JSON_CONFIG_EMPTY) {
        /* Not created by libxl, so there is nothing to record it in. */
        rc = libxl_domain_set_nodeaffinity(ctx, domid, nodemap);
        goto out;
    }
    if (rc) goto out;

    libxl_domain_config_copy(ctx, &new, &old);
    libxl_bitmap_dispose(&new.b_info.nodemap);
    libxl_bitmap_init(&new.b_info.nodemap);
    if (by_hand)
        libxl_bitmap_copy_alloc(ctx, &new.b_info.nodemap, nodemap);
    /* With vNUMA, numa_placement says whether libxl is to choose the pnodes. */
    if (!new.b_info.num_vnuma_nodes)
        libxl_defbool_set(&new.b_info.numa_placement,
                          !by_hand && !new.b_info.num_vcpu_soft_affinity);

    /* The record goes first, because it is the one that can be undone. */
    rc = libxl__set_domain_configuration(gc, domid, &new);
    if (rc) goto out;

    rc = libxl__set_nodeaffinity(gc, domid, nodemap,
                                 old.b_info.num_vcpu_soft_affinity);
    if (rc)
        libxl__set_domain_configuration(gc, domid, &old);
    else
        libxl__warn_unless_reachable(gc, domid, nodemap);

 out:
    if (lock)
        libxl__unlock_file(lock);
    CTX_UNLOCK;
    libxl_domain_config_dispose(&new);
    libxl_domain_config_dispose(&old);
    GC_FREE;
    return rc;
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
