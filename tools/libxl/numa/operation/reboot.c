/* SPDX-License-Identifier: LGPL-2.1-only */
/*
 * A reboot destroys the domain and creates another.  The first bequeaths its
 * memory to the second, as a claim that Xen fills as the pages are freed.  The
 * ctx remembers that the creation is a reboot, which placement never refuses.
 */

#include "numa/operation/operation.h"

/* For what Xen allocates for a domain besides its RAM and its page tables. */
#define MARGIN_KB KB_A_MIB

struct libxl__numa_reboot {
    XEN_LIST_ENTRY(struct libxl__numa_reboot) entry;
    libxl_uuid uuid;
    uint64_t nodes;
};

static struct libxl__numa_reboot *find(libxl__gc *gc, const libxl_uuid *uuid)
{
    struct libxl__numa_reboot *reboot;

    XEN_LIST_FOREACH(reboot, &CTX->numa_reboots, entry) {
        if (!uuid || !libxl_uuid_compare(&reboot->uuid, uuid))
            break;
    }

    return reboot;
}

uint64_t libxl__numa_last_nodes(libxl__gc *gc, const libxl_uuid *uuid)
{
    const struct libxl__numa_reboot *reboot = find(gc, uuid);

    return reboot ? reboot->nodes : 0;
}

void libxl_domain_end_reboot(libxl_ctx *ctx, const libxl_uuid *uuid)
{
    GC_INIT(ctx);
    struct libxl__numa_reboot *reboot;

    CTX_LOCK;
    while ((reboot = find(gc, uuid))) {
        XEN_LIST_REMOVE(reboot, entry);
        free(reboot);
    }
    CTX_UNLOCK;
    GC_FREE;
}

int libxl_domain_begin_reboot(libxl_ctx *ctx, uint32_t domid,
                              const libxl_uuid *uuid)
{
    GC_INIT(ctx);
    uint64_t memkb[NUMA_MAX_NODES], total_kb = 0, tables = 0;
    struct libxl__numa_reboot *reboot;
    numa_homes homes;
    int node, rc = 0;

    if (libxl__numa_is_one_node(gc)) goto out;

    reboot = libxl__zalloc(NOGC, sizeof(*reboot));
    libxl_uuid_copy(ctx, &reboot->uuid, uuid);
    reboot->nodes = NUMA_ALL_NODES;

    CTX_LOCK;
    XEN_LIST_INSERT_HEAD(&ctx->numa_reboots, reboot, entry);
    rc = libxl__numa_read_homes(gc, domid, &homes, &reboot->nodes);
    CTX_UNLOCK;
    if (rc) goto out;

    rc = libxl__numa_memkb(gc, domid, XEN_NUMA_SCOPE_PAGES, 0, memkb);
    if (rc) goto out;

    /* This fails for a PV domain, which has no such pool. */
    xc_get_paging_mempool_size(ctx->xch, domid, &tables);

    for (node = 0; node < NUMA_MAX_NODES; node++)
        total_kb += memkb[node];
    for (node = 0; total_kb && node < NUMA_MAX_NODES; node++)
        memkb[node] += (tables / 1024.0 + MARGIN_KB) * memkb[node] / total_kb;

    rc = libxl__numa_bequeath(gc, domid, memkb, NUMA_BUILD_CLAIM_S, uuid);

 out:
    GC_FREE;
    return rc;
}

/* A stored config has not had its defaults filled in. */
static bool rules_out_pod(const libxl_domain_config *d_config)
{
    const libxl_domain_build_info *info = &d_config->b_info;

    return d_config->c_info.passthrough > LIBXL_PASSTHROUGH_DISABLED ||
           d_config->num_pcidevs || info->altp2m ||
           (info->type == LIBXL_DOMAIN_TYPE_HVM &&
            libxl__numa_is_set_to(info->u.hvm.altp2m, true));
}

void libxl_domain_config_fill_vnodes(libxl_domain_config *d_config)
{
    libxl_domain_build_info *info = &d_config->b_info;
    uint64_t memkb = 0;
    int i;

    for (i = 0; i < info->num_vnuma_nodes; i++)
        memkb += info->vnuma_nodes[i].memkb;

    if (!memkb)
        return;

    info->max_memkb = memkb;
    if (info->target_memkb > memkb || rules_out_pod(d_config))
        info->target_memkb = memkb;
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
