/* SPDX-License-Identifier: LGPL-2.1-only */
/*
 * The nodes that a domain's vcpus can reach.  The cpupool, a hard affinity and
 * a vcpu's own soft affinity all take precedence over the node affinity.
 */

#include "libxl_osdeps.h" /* must come before any other headers */

#include "libxl_internal.h"
#include "libxl_node_reach.h"

/* The node of a CPU as a mask, which is empty if the CPU is offline. */
static uint64_t node_of(const libxl_cputopology *cpus, int nr_cpus, int cpu)
{
    return cpu < nr_cpus && cpus[cpu].node < NUMA_MAX_NODES
           ? NUMA_NODE(cpus[cpu].node) : 0;
}

/* Asks Xen whether a vcpu's own soft affinity is in effect as its home. */
static int read_soft_home(libxl__gc *gc, uint32_t domid, uint32_t vcpuid,
                          libxl__vcpu_reach *vcpu)
{
    uint64_t figures[XEN_NUMA_VCPU_HOME_IS_SOFT + 1] = { 0 };
    int rc;

    rc = libxl__numa_stats(gc, domid, XEN_NUMA_SCOPE_VCPU, vcpuid, figures,
                           ARRAY_SIZE(figures));
    if (rc && rc != ERROR_NI) return rc;

    /* Xen may report no home.  Assume that the soft affinity applies. */
    if (!figures[XEN_NUMA_VCPU_NODES]) {
        vcpu->soft = true;
    } else if (figures[XEN_NUMA_VCPU_HOME_IS_SOFT]) {
        vcpu->soft = true;
        vcpu->nodes = figures[XEN_NUMA_VCPU_NODES];
    }

    return 0;
}

int libxl__read_node_reach(libxl__gc *gc, uint32_t domid,
                           libxl__node_reach *reach_r)
{
    libxl__vcpu_reach *const any = &reach_r->any;
    libxl_cputopology *cpus = NULL;
    libxl_vcpuinfo *vcpus = NULL;
    int i, cpu, nr_cpus, nr_online, poolid, rc;
    bool is_explicit = true;
    libxl_bitmap pool;
    uint64_t nodes = 0;

    FILLZERO(*reach_r);
    libxl_bitmap_init(&pool);

    rc = libxl_domain_nodeaffinity_is_explicit(CTX, domid, &is_explicit);
    if (rc && rc != ERROR_NI) goto out;

    if (is_explicit) {
        rc = libxl__numa_domain_nodes(gc, domid, &nodes);
        if (rc) goto out;
    }

    poolid = libxl__domain_cpupool(gc, domid);
    rc = poolid < 0 ? poolid : libxl__cpupool_cpus(gc, poolid, &pool);
    if (rc) goto out;

    cpus = libxl_get_cpu_topology(CTX, &nr_cpus);
    vcpus = libxl_list_vcpu(CTX, domid, &reach_r->nr_vcpus, &nr_online);
    if (!cpus || !vcpus) {
        rc = ERROR_FAIL;
        goto out;
    }

    for (cpu = 0; cpu < nr_cpus; cpu++)
        reach_r->with_cpus |= node_of(cpus, nr_cpus, cpu);
    libxl_for_each_set_bit(cpu, pool)
        reach_r->in_pool |= node_of(cpus, nr_cpus, cpu);

    GCNEW_ARRAY(reach_r->vcpus, reach_r->nr_vcpus);
    for (i = 0; i < reach_r->nr_vcpus; i++) {
        libxl__vcpu_reach *vcpu = &reach_r->vcpus[i];

        libxl_for_each_set_bit(cpu, pool) {
            if (libxl_bitmap_test(&vcpus[i].cpumap, cpu))
                vcpu->allowed |= node_of(cpus, nr_cpus, cpu);
            else
                vcpu->pinned = true;
        }
        vcpu->nodes = vcpu->allowed;

        /*
         * A soft affinity that is a copy of the node affinity is no
         * restriction, because libxl updates the copy when the node affinity
         * changes.
         */
        if (libxl__classify_soft_affinity(cpus, nr_cpus, &vcpus[i].cpumap_soft,
                                          nodes) == LIBXL__SOFT_OWN) {
            rc = read_soft_home(gc, domid, i, vcpu);
            if (rc) goto out;
        }

        any->allowed |= vcpu->allowed;
        any->nodes |= vcpu->nodes;
        any->pinned |= vcpu->pinned;
        any->soft |= vcpu->soft;
    }

 out:
    if (vcpus)
        libxl_vcpuinfo_list_free(vcpus, reach_r->nr_vcpus);
    if (cpus)
        libxl_cputopology_list_free(cpus, nr_cpus);
    libxl_bitmap_dispose(&pool);
    return rc;
}

/* Why a vcpu will not prefer these nodes, or NULL if it will. */
static const char *why_unreachable(const libxl__node_reach *reach,
                                   const libxl__vcpu_reach *vcpu,
                                   uint64_t nodes)
{
    if (!(nodes & reach->with_cpus))
        return "those nodes have no CPUs";
    if (!(nodes & reach->in_pool))
        return "the domain's cpupool has no CPU on those nodes";
    if (!(nodes & vcpu->allowed))
        return "it is pinned to other nodes";
    if (!(nodes & vcpu->nodes))
        return "its own soft affinity, on other nodes, comes first";

    return NULL;
}

void libxl__warn_unless_reachable(libxl__gc *gc, uint32_t domid,
                                  const libxl_bitmap *nodemap)
{
    uint64_t nodes = libxl__nodes_to_mask(nodemap);
    libxl__node_reach reach;
    int i;

    /* Nodes that cover the whole cpupool express no preference. */
    if (libxl__read_node_reach(gc, domid, &reach) || !(reach.in_pool & ~nodes))
        return;

    for (i = 0; i < reach.nr_vcpus; i++) {
        const char *why = why_unreachable(&reach, &reach.vcpus[i], nodes);

        if (why) {
            LOGD(WARN, domid, "The node affinity is unreachable for vcpu %d: "
                 "%s", i, why);
            return;
        }
    }
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
