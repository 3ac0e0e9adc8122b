/* SPDX-License-Identifier: LGPL-2.1-only */
/* The nodes on which a domain's vCPUs would run, whatever its node affinity. */

#include <stdlib.h>

#include <libxl.h>
#include <libxl_utils.h>
#include <libxlutil.h>

#include "xl.h"
#include "xl_reach.h"

#define MASK_NODES 64

struct cpus {
    libxl_cputopology *topology;
    int nr;
    libxl_cpupoolinfo pool;
};

uint64_t mask_of_nodes(const libxl_bitmap *nodemap)
{
    uint64_t nodes = 0;
    int node;

    for (node = 0; node < MASK_NODES; node++)
        nodes |= (uint64_t)libxl_bitmap_test(nodemap, node) << node;

    return nodes;
}

/* None if it is offline. */
static uint64_t node_of(const struct cpus *cpus, int cpu)
{
    return cpu < cpus->nr && cpus->topology[cpu].node < MASK_NODES
           ? UINT64_C(1) << cpus->topology[cpu].node : 0;
}

static void add_vcpu(struct reach *reach, const libxl_vcpuinfo *vcpu,
                     const struct cpus *cpus, uint64_t home)
{
    bool everywhere = true, copy = reach->is_explicit;
    uint64_t allowed = 0, preferred = 0;
    int cpu;

    libxl_for_each_set_bit(cpu, cpus->pool.cpumap) {
        bool soft = libxl_bitmap_test(&vcpu->cpumap_soft, cpu);
        uint64_t node = node_of(cpus, cpu);

        everywhere &= soft;
        copy &= soft == !!(node & home);

        if (libxl_bitmap_test(&vcpu->cpumap, cpu)) {
            allowed |= node;
            preferred |= soft ? node : 0;
        } else {
            reach->pinned = true;
        }
    }

    /* A copy follows the node affinity when that changes. */
    reach->soft |= !everywhere && !copy;
    reach->nodes |= preferred && !copy ? preferred : allowed;
}

int read_reach(uint32_t domid, const libxl_bitmap *nodemap,
               struct reach *reach_r)
{
    libxl_vcpuinfo *vcpus = NULL;
    struct cpus cpus = { 0 };
    libxl_dominfo info;
    int i, nr_vcpus, rc;

    *reach_r = (struct reach){ 0 };
    libxl_dominfo_init(&info);
    libxl_cpupoolinfo_init(&cpus.pool);

    rc = libxl_domain_info(ctx, &info, domid) ?:
         libxl_cpupool_info(ctx, &cpus.pool, info.cpupool) ?:
         libxl_domain_nodeaffinity_is_explicit(ctx, domid,
                                               &reach_r->is_explicit);
    if (rc) goto out;

    cpus.topology = libxl_get_cpu_topology(ctx, &cpus.nr);
    vcpus = libxl_list_vcpu(ctx, domid, &nr_vcpus, &i);
    if (!cpus.topology || !vcpus) {
        rc = ERROR_FAIL;
        goto out;
    }

    for (i = 0; i < cpus.nr; i++)
        reach_r->with_cpus |= node_of(&cpus, i);
    for (i = 0; i < nr_vcpus; i++)
        add_vcpu(reach_r, &vcpus[i], &cpus, mask_of_nodes(nodemap));

 out:
    if (vcpus)
        libxl_vcpuinfo_list_free(vcpus, nr_vcpus);
    if (cpus.topology)
        libxl_cputopology_list_free(cpus.topology, cpus.nr);
    libxl_cpupoolinfo_dispose(&cpus.pool);
    libxl_dominfo_dispose(&info);
    return rc;
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
