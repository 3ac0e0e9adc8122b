/* SPDX-License-Identifier: LGPL-2.1-only */
/*
 * Automatic virtual NUMA: a virtual node for each node that a domain gets.
 *
 * The stored configuration has only the wish, and never the virtual nodes.  So
 * the domain is laid out afresh each time that it boots.
 */

#include "libxl_osdeps.h" /* must come before any other headers */

#include "libxl_internal.h"
#include "libxl_numa_closed.h"
#include "libxl_numa_config.h"
#include "libxl_numa_wait.h"
#include "libxl_vnuma_auto.h"
#include "libxl_vnuma_policy.h"

/* Kept in c_info.xsdata, as strict nodes are. */
#define AUTO_KEY   "vnuma"
#define AUTO_VALUE "auto"

/* Shares are rounded to this, and virtual node 0 needs one besides video. */
#define LARGE_PAGE_KB 2048

bool libxl_domain_config_has_auto_vnuma(const libxl_domain_config *d_config)
{
    return !strcmp(libxl__config_setting(d_config, AUTO_KEY), AUTO_VALUE);
}

/* Names the keys of xl.cfg, which other toolstacks' users will recognise. */
static const char *obstacle(const libxl_domain_config *d_config)
{
    const libxl_domain_build_info *info = &d_config->b_info;

#if !defined(__i386__) && !defined(__x86_64__)
    return "this architecture";
#endif

    if (d_config->c_info.type == LIBXL_DOMAIN_TYPE_PV)
        return "type=\"pv\"";
    if (info->type == LIBXL_DOMAIN_TYPE_PVH &&
        !libxl_defbool_is_default(info->u.pvh.pvshim) &&
        libxl_defbool_val(info->u.pvh.pvshim))
        return "pvshim=1";
    if (info->max_memkb != LIBXL_MEMKB_DEFAULT &&
        info->target_memkb < info->max_memkb)
        return "memory= below maxmem=";
    if (info->num_vcpu_soft_affinity)
        return "cpus_soft=";
    if (info->num_vcpu_hard_affinity && !libxl__numa_hard_affinity(info))
        return "a cpus= that differs from vcpu to vcpu";
    if ((!libxl_defbool_is_default(info->acpi) &&
         !libxl_defbool_val(info->acpi)) ||
        (info->type == LIBXL_DOMAIN_TYPE_HVM &&
         !libxl_defbool_is_default(info->u.hvm.acpi) &&
         !libxl_defbool_val(info->u.hvm.acpi)))
        return "acpi=0";

    return NULL;
}

int libxl_domain_config_set_auto_vnuma(libxl_ctx *ctx,
                                       libxl_domain_config *d_config,
                                       bool required)
{
    GC_INIT(ctx);
    const char *why = required ? obstacle(d_config) : NULL;

    if (why)
        LOG(ERROR, "vnuma=\"auto\" cannot work with %s", why);
    else
        libxl__config_set_setting(gc, d_config, AUTO_KEY, AUTO_VALUE);

    GC_FREE;
    return why ? ERROR_INVAL : 0;
}

void libxl__vnuma_forget_layout(libxl_domain_config *d_config)
{
    libxl_domain_build_info *info = &d_config->b_info;

    if (!libxl_domain_config_has_auto_vnuma(d_config))
        return;

    while (info->num_vnuma_nodes)
        libxl_vnode_info_dispose(&info->vnuma_nodes[--info->num_vnuma_nodes]);
    free(info->vnuma_nodes);
    info->vnuma_nodes = NULL;
}

bool libxl__vnuma_is_wanted(libxl__gc *gc, uint32_t domid,
                            const libxl_domain_config *d_config)
{
    const char *why;

    if (!libxl_domain_config_has_auto_vnuma(d_config))
        return false;

    why = obstacle(d_config);
    if (why)
        LOGD(INFO, domid, "Leaving out vnuma=\"auto\", which cannot work with "
             "%s", why);

    return !why;
}

/* Gives the virtual node so many more of the vcpus that are online, or not. */
static void take_vcpus(const libxl_domain_build_info *info, bool online,
                       uint32_t nr, int *next, libxl_vnode_info *vnode)
{
    for (; nr && *next < info->max_vcpus; ++*next) {
        if ((!*next || libxl_bitmap_test(&info->avail_vcpus, *next)) != online)
            continue;

        libxl_bitmap_set(&vnode->vcpus, *next);
        nr--;
    }
}

static int share_guest(const libxl_domain_build_info *info,
                       const numa_request *request, const numa_host *host,
                       uint64_t nodes, vnuma_share shares_r[NUMA_MAX_NODES])
{
    vnuma_guest guest = {
        .memkb = info->max_memkb,
        .need_kb = max(request->memkb, info->max_memkb),
        .first_kb = info->video_memkb + LARGE_PAGE_KB,
        .vcpus = 1,
        .max_vcpus = info->max_vcpus,
    };
    int i;

    for (i = 1; i < info->max_vcpus; i++)
        guest.vcpus += libxl_bitmap_test(&info->avail_vcpus, i);

    return vnuma_lay_out(host, nodes, &guest, shares_r);
}

int libxl__vnuma_request(libxl__gc *gc, uint32_t domid,
                         libxl_domain_config *d_config, numa_request *request)
{
    libxl_domain_build_info *info = &d_config->b_info;
    vnuma_share shares[NUMA_MAX_NODES];
    numa_choice *choice;
    numa_host *host;
    int i, nr, rc;

    request->whole = true;

    GCNEW(host);
    rc = libxl__numa_snapshot(gc, d_config->c_info.poolid,
                              libxl__numa_hard_affinity(info), domid, host);
    if (rc) return rc;

    numa_limit(host, request, libxl__closed_nodes(gc));

    rc = libxl__numa_add_dom0_memory(gc, host);
    if (rc) return rc;

    GCNEW(choice);
    if (!request->nodes)
        numa_choose(host, request, choice);

    nr = share_guest(info, request, host,
                     (request->nodes ?: choice->best.nodes) & host->eligible,
                     shares);

    for (i = 0; nr > 1 && i < nr; i++)
        request->exact_kb[shares[i].pnode] =
            (double)shares[i].memkb * request->memkb / info->max_memkb +
            2 * LARGE_PAGE_KB;

    return 0;
}

void libxl__vnuma_lay_out(libxl__gc *gc, uint32_t domid,
                          libxl_domain_build_info *info,
                          const numa_request *request, const numa_host *host,
                          uint64_t nodes)
{
    vnuma_share shares[NUMA_MAX_NODES];
    int i, j, nr, next_online = 0, next_offline = 0;

    nodes &= host->eligible;
    if (__builtin_popcountll(nodes) < 2)
        return;

    nr = share_guest(info, request, host, nodes, shares);
    if (!nr)
        LOGD(WARN, domid, "Leaving out vnuma=\"auto\": the domain cannot be "
             "shared out over nodes %s", libxl__numa_nodes_text(gc, nodes));
    if (nr < 2)
        return;

    info->vnuma_nodes = libxl__calloc(NOGC, nr, sizeof(*info->vnuma_nodes));
    info->num_vnuma_nodes = nr;

    for (i = 0; i < nr; i++) {
        libxl_vnode_info *vnode = &info->vnuma_nodes[i];
        const uint8_t *distance = host->distance[shares[i].pnode];

        libxl_vnode_info_init(vnode);
        vnode->pnode = shares[i].pnode;
        vnode->memkb = shares[i].memkb;

        libxl_bitmap_alloc(CTX, &vnode->vcpus, info->max_vcpus);
        take_vcpus(info, true, shares[i].vcpus, &next_online, vnode);
        take_vcpus(info, false, shares[i].max_vcpus - shares[i].vcpus,
                   &next_offline, vnode);

        /* Firmware's table may have a node nearer to another than to itself. */
        vnode->distances = libxl__calloc(NOGC, nr, sizeof(*vnode->distances));
        vnode->num_distances = nr;
        for (j = 0; j < nr; j++)
            vnode->distances[j] = max_t(uint32_t, distance[shares[j].pnode],
                                        distance[shares[i].pnode]);
    }
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
