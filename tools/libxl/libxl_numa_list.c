/* SPDX-License-Identifier: LGPL-2.1-only */
/* Where domains' memory and time go, and how full the nodes are. */

#include "libxl_osdeps.h" /* must come before any other headers */

#include "libxl_internal.h"
#include "libxl_numa_host.h"

/* The stored configuration has what was asked for, not what placement chose. */
static int is_by_hand(libxl__gc *gc, uint32_t domid, bool *by_hand_r)
{
    libxl_domain_config d_config;
    libxl__flock *lock;
    int rc = ERROR_LOCK_FAIL;

    libxl_domain_config_init(&d_config);
    CTX_LOCK;

    lock = libxl__lock_domain_userdata(gc, domid);
    if (lock) {
        rc = libxl__get_domain_configuration(gc, domid, &d_config);
        libxl__unlock_file(lock);
    }
    *by_hand_r = !rc && d_config.b_info.nodemap.size;

    CTX_UNLOCK;
    libxl_domain_config_dispose(&d_config);

    /* There is no lock to take for a domain that has just gone. */
    if (!lock)
        return libxl_domain_info(CTX, NULL, domid) ?: rc;

    return rc == ERROR_JSON_CONFIG_EMPTY ? 0 : rc;
}

int libxl_domain_get_locality(libxl_ctx *ctx, uint32_t domid,
                              libxl_domain_locality *locality_r)
{
    GC_INIT(ctx);
    uint64_t memkb[NUMA_MAX_NODES], nodes;
    unsigned int nr_nodes = 0;
    libxl_dominfo info;
    uint32_t vcpu;
    int rc;

    libxl_dominfo_init(&info);

    rc = libxl_domain_info(ctx, &info, domid) ?:
         libxl__numa_domain_memory(gc, domid, memkb) ?:
         libxl__numa_domain_nodes(gc, domid, &nodes) ?:
         libxl__mask_to_nodes(gc, nodes, &locality_r->nodemap) ?:
         is_by_hand(gc, domid, &locality_r->by_hand);
    if (rc) goto out;

    if (xc_numainfo(ctx->xch, &nr_nodes, NULL, NULL)) {
        LOGE(ERROR, "Unable to determine number of nodes");
        rc = ERROR_FAIL;
        goto out;
    }

    locality_r->num_memkb = min(nr_nodes, (unsigned int)NUMA_MAX_NODES);
    locality_r->memkb = libxl__calloc(NOGC, NUMA_MAX_NODES, sizeof(*memkb));
    memcpy(locality_r->memkb, memkb, sizeof(memkb));

    /* With no vcpus yet, the largest id is -1. */
    for (vcpu = 0; vcpu != info.vcpu_max_id + 1; vcpu++) {
        libxl_vcpu_locality one, *sum = &locality_r->vcpus;

        rc = libxl_vcpu_get_locality(ctx, domid, vcpu, &one);
        if (rc) goto out;

        sum->run_time += one.run_time;
        sum->home_time += one.home_time;
        sum->away_time += one.away_time;
        sum->moves += one.moves;
    }

 out:
    libxl_dominfo_dispose(&info);
    GC_FREE;
    return rc;
}

libxl_node_load *libxl_list_node_load(libxl_ctx *ctx, int *nr_r)
{
    GC_INIT(ctx);
    libxl_node_load *list = NULL;
    numa_host *host;
    int node;

    GCNEW(host);
    if (libxl__numa_snapshot(gc, LIBXL_CPUPOOL_POOLID_ANY, NULL, INVALID_DOMID,
                             host))
        goto out;

    list = libxl__calloc(NOGC, NUMA_MAX_NODES, sizeof(*list));
    *nr_r = 0;

    numa_for_each_node(node, host->eligible) {
        libxl_node_load *load = &list[(*nr_r)++];

        load->node = node;
        load->cores = host->node[node].cores;
        load->vcpus = host->node[node].load;
        load->free_memkb = host->node[node].free_kb;
    }

 out:
    GC_FREE;
    return list;
}

void libxl_node_load_list_free(libxl_node_load *list, int nr)
{
    while (nr--)
        libxl_node_load_dispose(&list[nr]);
    free(list);
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
