/* SPDX-License-Identifier: LGPL-2.1-only */
/* Level 4: how to bring a guest's vcpus and its memory together again. */

#include "numa/operation/operation.h"

/* Takes the vcpus back to the memory, within their own cpupool if it can. */
static void way_back(const libxl__numa_host *host, const numa_guest *g,
                     uint64_t memory, libxl_numa_remedy *remedy)
{
    const numa_pool *pool = host->pools + host->nr_pools - 1;

    while (pool > host->pools && (memory & ~pool->nodes))
        pool--;

    remedy->poolid = g->pool->poolid;
    if (!(memory & ~g->pool->nodes)) {
        remedy->kind = LIBXL_NUMA_REMEDY_KIND_PIN;
    } else if (pool == host->pools) {
        remedy->kind = LIBXL_NUMA_REMEDY_KIND_ADD_CPUS;
    } else {
        remedy->kind = LIBXL_NUMA_REMEDY_KIND_CHANGE_POOL;
        remedy->poolid = pool->poolid;
    }
}

int libxl_domain_get_numa_remedy(libxl_ctx *ctx, uint32_t domid,
                                 const libxl_domain_numa *state,
                                 libxl_numa_remedy *remedy_r)
{
    GC_INIT(ctx);
    const uint64_t memory = libxl__numa_mask(&state->memory_nodes);
    const uint64_t vcpus = libxl__numa_mask(&state->vcpu_nodes);
    const bool is_pv = state->obstacle == LIBXL_NUMA_REASON_PV;
    libxl__numa_host *host;
    uint64_t nodes = 0;
    numa_guest *g;
    int rc;

    rc = libxl__numa_read_host(gc, &host);
    if (rc) goto out;

    rc = libxl__numa_refresh_room(gc, host, domid);
    if (rc) goto out;

    rc = libxl__numa_read_guest(gc, host, domid, &g);
    if (rc) goto out;

    /* If the vcpus can still reach the memory, nothing needs to be copied. */
    if (state->vcpus_agree && (memory & ~vcpus) &&
        (is_pv || !libxl__numa_memory_obstacle(gc, g, false)))
        nodes = libxl__numa_afresh(gc, host, g, vcpus, 0, 0);

    libxl__numa_bitmap(gc, nodes ?: memory, &remedy_r->nodemap);
    if (nodes)
        remedy_r->kind = is_pv ? LIBXL_NUMA_REMEDY_KIND_MIGRATE
                               : LIBXL_NUMA_REMEDY_KIND_MOVE;
    else if (state->vcpus_agree && !(memory & ~vcpus) && !state->is_explicit)
        remedy_r->kind = LIBXL_NUMA_REMEDY_KIND_FOLLOW_MEMORY;
    else
        way_back(host, g, memory, remedy_r);

 out:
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
