/*
 * libxl_numatune.c: <numatune> as a domain's node affinity
 *
 * SPDX-License-Identifier: LGPL-2.1-or-later
 */

#include <config.h>

#include <libxl.h>
#include <libxl_utils.h>

#include "internal.h"
#include "libxl_numatune.h"
#include "virerror.h"
#include "virlog.h"

#define VIR_FROM_THIS VIR_FROM_LIBXL

VIR_LOG_INIT("libxl.libxl_numatune");


/*
 * Without <numatune>, Xen does something that is really close to numactl's
 * 'interleave' policy.
 */
virDomainNumatuneMemMode
libxlGetNumaMode(virDomainDef *def)
{
    virDomainNumatuneMemMode mode = VIR_DOMAIN_NUMATUNE_MEM_INTERLEAVE;

    ignore_value(virDomainNumatuneGetMode(def->numa, -1, &mode));
    return mode;
}


/*
 * Fails if the host lacks a node of @nodeset. The caller initializes @nodemap,
 * and disposes of it even on failure.
 */
int
libxlMakeNodemap(libxl_ctx *ctx,
                 virBitmap *nodeset,
                 libxl_bitmap *nodemap)
{
    libxl_numainfo *info;
    ssize_t node = -1;
    int nr_nodes;

    if (libxl_node_bitmap_alloc(ctx, nodemap, 0) ||
        !(info = libxl_get_numainfo(ctx, &nr_nodes))) {
        virReportError(VIR_ERR_INTERNAL_ERROR, "%s",
                       _("libxl_get_numainfo failed"));
        return -1;
    }

    while ((node = virBitmapNextSetBit(nodeset, node)) >= 0) {
        if (node >= nr_nodes ||
            info[node].size == LIBXL_NUMAINFO_INVALID_ENTRY) {
            virReportError(VIR_ERR_CONFIG_UNSUPPORTED,
                           _("NUMA node %zd is unavailable"), node);
            break;
        }

        libxl_bitmap_set(nodemap, node);
    }

    libxl_numainfo_list_free(info, nr_nodes);
    return node < 0 ? 0 : -1;
}


/* The node at @index of @nodeset, counting round as often as it takes. */
static ssize_t
libxlNthNode(virBitmap *nodeset,
             size_t index)
{
    ssize_t node = virBitmapNextSetBit(nodeset, -1);

    for (index %= virBitmapCountBits(nodeset); index; index--)
        node = virBitmapNextSetBit(nodeset, node);

    return node;
}


/*
 * Xen puts each guest cell on one host node. The cells that share a nodeset
 * take its nodes in turn. Replaces @nodeset with the nodes that are in use.
 */
static void
libxlMakeCellNodes(virDomainDef *def,
                   libxl_domain_build_info *b_info,
                   virBitmap **nodeset)
{
    g_autoptr(virBitmap) used = virBitmapNew(0);
    bool tuned = false;
    size_t i;

    for (i = 0; i < b_info->num_vnuma_nodes; i++) {
        virBitmap *own = virDomainNumatuneGetNodeset(def->numa, NULL, i);

        if (own && !virBitmapIsAllClear(own)) {
            b_info->vnuma_nodes[i].pnode = libxlNthNode(own, i);
            tuned = true;
        }

        virBitmapSetBitExpand(used, b_info->vnuma_nodes[i].pnode);
    }

    if (tuned) {
        virBitmapFree(*nodeset);
        *nodeset = g_steal_pointer(&used);
        return;
    }

#ifdef LIBXL_HAVE_AUTO_VNUMA
    /* With every pnode 0, and placement on, libxl chooses the pnodes. */
    if (b_info->num_vnuma_nodes &&
        libxl_defbool_is_default(b_info->numa_placement)) {
        for (i = 0; i < b_info->num_vnuma_nodes; i++)
            b_info->vnuma_nodes[i].pnode = 0;
        libxl_defbool_set(&b_info->numa_placement, true);
    }
#endif
}


/*
 * Call this after the guest's cells are in @d_config. Xen stripes memory over
 * the nodes in every mode, so 'preferred' and 'interleave' are the same. With
 * placement='auto', libxl chooses the nodes.
 */
int
libxlMakeNumaTune(virDomainDef *def,
                  libxl_ctx *ctx,
                  libxl_domain_config *d_config)
{
    libxl_domain_build_info *b_info = &d_config->b_info;
    virBitmap *given = virDomainNumatuneGetNodeset(def->numa, NULL, -1);
    g_autoptr(virBitmap) nodeset = given ? virBitmapNewCopy(given) : NULL;
    virDomainNumatuneMemMode mode = libxlGetNumaMode(def);
    bool strict = mode == VIR_DOMAIN_NUMATUNE_MEM_STRICT ||
                  mode == VIR_DOMAIN_NUMATUNE_MEM_RESTRICTIVE;

    libxlMakeCellNodes(def, b_info, &nodeset);

    if (nodeset && libxlMakeNodemap(ctx, nodeset, &b_info->nodemap) == 0) {
        libxl_defbool_set(&b_info->numa_placement, false);
    } else if (nodeset) {
        /* A mere preference must not keep a domain from a smaller host. */
        if (strict || b_info->num_vnuma_nodes)
            return -1;

        VIR_WARN("Placing domain '%s' automatically: %s", def->name,
                 virGetLastErrorMessage());
        virResetLastError();
        libxl_bitmap_dispose(&b_info->nodemap);
        libxl_bitmap_init(&b_info->nodemap);
    }

    if (strict) {
#ifdef LIBXL_HAVE_NUMA_PLACE
        libxl_domain_config_set_strict_nodes(ctx, d_config);
#else
        VIR_WARN("This libxenlight cannot keep domain '%s' from taking memory "
                 "from other NUMA nodes", def->name);
#endif
    }

    return 0;
}


/*
 * Another tool, such as xl, may have chosen nodes for the domain by hand, or
 * made it automatic again. This puts that into the live definition @def. If
 * libxl cannot tell, @def stays as it is.
 */
#ifdef LIBXL_HAVE_DOMAIN_LOCAL_TIME
void
libxlRefreshNumaTune(virDomainDef *def,
                     libxl_ctx *ctx)
{
    libxl_numa_placement_kind kind;
    libxl_domain_locality locality;

    if (libxl_domain_get_placement(ctx, def->id, &kind) != 0)
        return;

    if (kind == LIBXL_NUMA_PLACEMENT_KIND_AUTO &&
        virDomainNumatuneGetNodeset(def->numa, NULL, -1))
        ignore_value(virDomainNumatuneSet(def->numa, false,
                                          VIR_DOMAIN_NUMATUNE_PLACEMENT_AUTO,
                                          -1, NULL));

    libxl_domain_locality_init(&locality);

    if (kind == LIBXL_NUMA_PLACEMENT_KIND_HAND &&
        libxl_domain_get_locality(ctx, def->id, &locality) == 0) {
        g_autoptr(virBitmap) nodeset = virBitmapNewData(locality.nodemap.map,
                                                        locality.nodemap.size);

        ignore_value(virDomainNumatuneSet(def->numa, true, -1,
                                          libxlGetNumaMode(def), nodeset));
    }

    libxl_domain_locality_dispose(&locality);
}
#else
void
libxlRefreshNumaTune(virDomainDef *def G_GNUC_UNUSED,
                     libxl_ctx *ctx G_GNUC_UNUSED)
{
}
#endif
