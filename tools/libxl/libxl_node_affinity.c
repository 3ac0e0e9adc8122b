/* SPDX-License-Identifier: LGPL-2.1-only */
/* Setting a domain's node affinity in Xen, and asking Xen about it. */

#include "libxl_osdeps.h" /* must come before any other headers */

#include "libxl_internal.h"
#include "libxl_nodes.h"

int libxl_domain_nodeaffinity_is_explicit(libxl_ctx *ctx, uint32_t domid,
                                          bool *explicit_r)
{
    GC_INIT(ctx);
    int r, rc;

    r = xc_domain_node_affinity_is_explicit(ctx->xch, domid);
    if (r >= 0) {
        *explicit_r = r;
        rc = 0;
    } else if (errno == EOPNOTSUPP) {
        rc = ERROR_NI;
    } else {
        LOGED(ERROR, domid, "Cannot ask if the node affinity is explicit");
        rc = ERROR_FAIL;
    }

    GC_FREE;
    return rc;
}

int libxl__nodes_as_set(libxl__gc *gc, uint32_t domid, uint64_t *nodes_r)
{
    bool is_explicit = true;
    int rc;

    rc = libxl_domain_nodeaffinity_is_explicit(CTX, domid, &is_explicit);
    if (rc && rc != ERROR_NI) return rc;

    *nodes_r = NUMA_ALL_NODES;
    return is_explicit ? libxl__numa_domain_nodes(gc, domid, nodes_r) : 0;
}

int libxl_domain_nodeaffinity_is_scheduled(libxl_ctx *ctx, uint32_t domid,
                                           bool *scheduled_r)
{
    GC_INIT(ctx);
    int r, rc;

    r = xc_domain_node_affinity_is_scheduled(ctx->xch, domid);
    if (r >= 0) {
        *scheduled_r = r;
        rc = 0;
    } else {
        LOGED(ERROR, domid, "Cannot ask if Xen schedules by node affinity");
        rc = ERROR_FAIL;
    }

    GC_FREE;
    return rc;
}

int libxl_domain_get_memory_nodes(libxl_ctx *ctx, uint32_t domid,
                                  libxl_bitmap *nodemap_r)
{
    GC_INIT(ctx);
    uint64_t memkb[NUMA_MAX_NODES], total_kb = 0, nodes = 0;
    int node, rc;

    rc = libxl__numa_domain_memory(gc, domid, memkb);
    if (rc) {
        LOGED(ERROR, domid, "Cannot ask Xen which nodes hold the memory");
        rc = rc == ERROR_NI ? rc : ERROR_FAIL;
        goto out;
    }

    for (node = 0; node < NUMA_MAX_NODES; node++)
        total_kb += memkb[node];

    for (node = 0; node < NUMA_MAX_NODES; node++) {
        if (memkb[node] * 100 >= total_kb)
            nodes |= NUMA_NODE(node);
    }

    rc = libxl__mask_to_nodes(gc, nodes, nodemap_r);

 out:
    GC_FREE;
    return rc;
}

/*
 * Older versions of libxl copy the node affinity into each vcpu's soft
 * affinity, and so does this one if Xen does not schedule by node affinity.
 * Nothing records that a soft affinity is such a copy, so this function has to
 * guess.
 */
libxl__soft_kind libxl__classify_soft_affinity(const libxl_cputopology *cpus,
                                               int nr_cpus,
                                               const libxl_bitmap *soft,
                                               uint64_t nodes)
{
    bool everywhere = true, copy = true;
    int cpu;

    for (cpu = 0; cpu < nr_cpus; cpu++) {
        bool preferred = libxl_bitmap_test(soft, cpu);

        /* An offline CPU has no node. */
        if (cpus[cpu].node >= NUMA_MAX_NODES)
            continue;

        everywhere &= preferred;
        copy &= preferred == !!(nodes & NUMA_NODE(cpus[cpu].node));
    }

    return everywhere ? LIBXL__SOFT_NONE
                      : copy ? LIBXL__SOFT_COPY : LIBXL__SOFT_OWN;
}

/* Some of a domain's vcpus.  The array is allocated from the gc. */
typedef struct {
    int *ids, nr;
} vcpu_list;

/*
 * Lists the vcpus whose soft affinity is a copy of nodes, except those with an
 * id below own_soft.  With also_none, it adds those without a soft affinity.
 */
static int find_soft_copies(libxl__gc *gc, uint32_t domid, uint64_t nodes,
                            int own_soft, bool also_none, vcpu_list *list_r)
{
    libxl_cputopology *cpus;
    libxl_vcpuinfo *vcpus;
    int i, nr_vcpus, nr_cpus, nr_online, rc;

    cpus = libxl_get_cpu_topology(CTX, &nr_cpus);
    vcpus = libxl_list_vcpu(CTX, domid, &nr_vcpus, &nr_online);
    if (!cpus || !vcpus) {
        rc = ERROR_FAIL;
        goto out;
    }

    GCNEW_ARRAY(list_r->ids, nr_vcpus);
    for (i = 0; i < nr_vcpus; i++) {
        libxl__soft_kind kind = libxl__classify_soft_affinity(
            cpus, nr_cpus, &vcpus[i].cpumap_soft, nodes);

        if ((kind == LIBXL__SOFT_NONE && also_none) ||
            (kind == LIBXL__SOFT_COPY && i >= own_soft))
            list_r->ids[list_r->nr++] = i;
    }

    rc = 0;

 out:
    if (vcpus)
        libxl_vcpuinfo_list_free(vcpus, nr_vcpus);
    if (cpus)
        libxl_cputopology_list_free(cpus, nr_cpus);
    return rc;
}

/* Sets the soft affinity of the listed vcpus to the CPUs of nodes. */
static int set_soft_copies(libxl__gc *gc, uint32_t domid, const vcpu_list *list,
                           uint64_t nodes)
{
    libxl_bitmap nodemap, soft;
    int i, rc;

    if (!list->nr)
        return 0;

    libxl_bitmap_init(&nodemap);
    libxl_bitmap_init(&soft);

    rc = libxl__mask_to_nodes(gc, nodes, &nodemap);
    if (rc) goto out;

    rc = libxl_cpu_bitmap_alloc(CTX, &soft, 0);
    if (rc) goto out;

    rc = libxl_nodemap_to_cpumap(CTX, &nodemap, &soft);
    if (rc) goto out;

    if (libxl_bitmap_is_full(&nodemap) || libxl_bitmap_is_empty(&soft))
        libxl_bitmap_set_any(&soft);

    for (i = 0; i < list->nr; i++) {
        rc = libxl_set_vcpuaffinity(CTX, domid, list->ids[i], NULL, &soft);
        if (rc) goto out;
    }

 out:
    libxl_bitmap_dispose(&soft);
    libxl_bitmap_dispose(&nodemap);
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
    bool scheduled, was_explicit = false;
    uint64_t old_nodes, nodes = libxl__nodes_to_mask(nodemap);
    vcpu_list copies = { 0 };
    int rc;

    rc = libxl_domain_nodeaffinity_is_scheduled(CTX, domid, &scheduled);
    if (rc) return rc;

    if (scheduled) {
        rc = libxl_domain_nodeaffinity_is_explicit(CTX, domid, &was_explicit);
        if (rc) return rc;
    }

    if (libxl__numa_domain_nodes(gc, domid, &old_nodes)) {
        LOGD(ERROR, domid, "Cannot read the node affinity");
        return ERROR_FAIL;
    }

    /*
     * A soft affinity outranks the node affinity, so a copy of the old nodes
     * has to follow the change.  If the old node affinity was not explicit, Xen
     * derived it from the soft affinity, which is then no copy.
     */
    if (!scheduled)
        rc = find_soft_copies(gc, domid, old_nodes, own_soft, true, &copies);
    else if (was_explicit && old_nodes != nodes)
        rc = find_soft_copies(gc, domid, old_nodes, 0, false, &copies);
    if (rc) return rc;

    /*
     * Remove the copies first.  If the process died after the hypercall, a
     * stale copy would look like the user's own soft affinity from then on.
     */
    if (scheduled)
        rc = set_soft_copies(gc, domid, &copies, NUMA_ALL_NODES);
    if (!rc)
        rc = libxl__set_nodeaffinity_in_xen(gc, domid, nodemap);
    if (!rc)
        return set_soft_copies(gc, domid, &copies, nodes);

    if (scheduled && set_soft_copies(gc, domid, &copies, old_nodes))
        LOGD(ERROR, domid, "Cannot restore the vcpus' soft affinity");

    return rc;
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

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
