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

/* The libxl that is loaded may lack functions that its headers declared. */
#ifdef LIBXL_HAVE_NUMA_PLACEMENT
# pragma weak libxl_domain_begin_reboot
# pragma weak libxl_domain_config_set_strict_nodes
# pragma weak libxl_domain_config_set_vnuma
# pragma weak libxl_domain_end_reboot
# pragma weak libxl_domain_get_numa
# pragma weak libxl_domain_numa_dispose
# pragma weak libxl_domain_numa_init
# pragma weak libxl_numa_predict
# pragma weak libxl_numa_prediction_dispose
# pragma weak libxl_numa_prediction_init

/* Has a libxl that keeps domains on their nodes been loaded? */
# define LIBXL_FOLLOWS_NODES (libxl_domain_get_numa != NULL)
#endif


/*
 * Without <numatune>, stock Xen does something that is really close to
 * numactl's 'interleave' policy. A libxl that gives a wide domain cells of its
 * own does not.
 */
virDomainNumatuneMemMode
libxlGetNumaMode(virDomainDef *def)
{
    virDomainNumatuneMemMode mode = VIR_DOMAIN_NUMATUNE_MEM_INTERLEAVE;

#ifdef LIBXL_HAVE_NUMA_PLACEMENT
    if (libxl_domain_config_set_vnuma != NULL)
        mode = VIR_DOMAIN_NUMATUNE_MEM_PREFERRED;
#endif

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
                           _("NUMA node %1$zd is unavailable"), node);
            break;
        }

        libxl_bitmap_set(nodemap, node);
    }

    libxl_numainfo_list_free(info, nr_nodes);
    return node < 0 ? 0 : -1;
}


static bool
libxlCellIsStrict(virDomainDef *def,
                  int cell)
{
    virDomainNumatuneMemMode mode;

    return virDomainNumatuneGetMode(def->numa, cell, &mode) == 0 &&
           (mode == VIR_DOMAIN_NUMATUNE_MEM_STRICT ||
            mode == VIR_DOMAIN_NUMATUNE_MEM_RESTRICTIVE);
}


/* Does libxl have to enforce a strict mode for the domain as a whole? */
static bool
libxlIsStrict(virDomainDef *def)
{
    return !virDomainNumaGetNodeCount(def->numa) && libxlCellIsStrict(def, 0);
}


static void
libxlMakeStrict(virDomainDef *def G_GNUC_UNUSED,
                libxl_ctx *ctx G_GNUC_UNUSED,
                libxl_domain_config *d_config G_GNUC_UNUSED)
{
#ifdef LIBXL_HAVE_NUMA_PLACEMENT
    uint8_t map[8] = { 0 };
    libxl_bitmap cells = { sizeof(map), map };
    size_t i;

    if (!LIBXL_FOLLOWS_NODES)
        return;

    for (i = 0; i < d_config->b_info.num_vnuma_nodes; i++) {
        if (libxlCellIsStrict(def, i))
            libxl_bitmap_set(&cells, i);
    }

    if (libxlIsStrict(def))
        libxl_domain_config_set_strict_nodes(ctx, d_config, NULL);
    else if (!libxl_bitmap_is_empty(&cells))
        libxl_domain_config_set_strict_nodes(ctx, d_config, &cells);
#endif
}


/* Unless told to interleave, libxl gives a wide domain cells of its own. */
static void
libxlMakeInterleave(virDomainDef *def G_GNUC_UNUSED,
                    libxl_ctx *ctx G_GNUC_UNUSED,
                    libxl_domain_config *d_config G_GNUC_UNUSED)
{
#ifdef LIBXL_HAVE_NUMA_PLACEMENT
    virDomainNumatuneMemMode mode;

    if (libxl_domain_config_set_vnuma != NULL &&
        virDomainNumatuneGetMode(def->numa, -1, &mode) == 0 &&
        mode == VIR_DOMAIN_NUMATUNE_MEM_INTERLEAVE)
        libxl_domain_config_set_vnuma(ctx, d_config, false);
#endif
}


/* The first of the nodes of @nodeset that has the fewest @cells. */
static ssize_t
libxlEmptiestNode(virBitmap *nodeset,
                  const size_t *cells)
{
    ssize_t best = virBitmapNextSetBit(nodeset, -1);
    ssize_t node = best;

    while ((node = virBitmapNextSetBit(nodeset, node)) >= 0) {
        if (cells[node] < cells[best])
            best = node;
    }

    return best;
}


/*
 * Xen puts each guest cell on one host node. The cells with the least choice
 * go first. Sets the @pnodes of those that have a nodeset, and returns the
 * nodes of all cells, or NULL if none has a nodeset.
 */
static virBitmap *
libxlChooseCellNodes(virDomainDef *def,
                     size_t *pnodes)
{
    g_autofree size_t *cells = NULL;
    size_t ncells = virDomainNumaGetNodeCount(def->numa);
    virBitmap *used;
    size_t most = 0;
    size_t size;
    size_t i;

    if (!ncells)
        return NULL;

    cells = g_new0(size_t, VIR_DOMAIN_CPUMASK_LEN);
    for (size = 1; size == 1 || size <= most; size++) {
        for (i = 0; i < ncells; i++) {
            virBitmap *own = virDomainNumatuneGetNodeset(def->numa, NULL, i);
            size_t choices = own ? virBitmapCountBits(own) : 0;

            most = MAX(most, choices);
            if (choices == size) {
                pnodes[i] = libxlEmptiestNode(own, cells);
                cells[pnodes[i]]++;
            }
        }
    }

    if (!most)
        return NULL;

    used = virBitmapNew(0);
    for (i = 0; i < ncells; i++)
        virBitmapSetBitExpand(used, pnodes[i]);

    return used;
}


/* With every pnode 0, and placement on, libxl chooses the pnodes. */
static void
libxlPlaceCellsAutomatically(libxl_domain_build_info *b_info G_GNUC_UNUSED)
{
#ifdef LIBXL_HAVE_NUMA_PLACEMENT
    size_t i;

    if (!b_info->num_vnuma_nodes || !LIBXL_FOLLOWS_NODES ||
        !libxl_defbool_is_default(b_info->numa_placement))
        return;

    for (i = 0; i < b_info->num_vnuma_nodes; i++)
        b_info->vnuma_nodes[i].pnode = 0;
    libxl_defbool_set(&b_info->numa_placement, true);
#endif
}


/*
 * Call this after the guest's cells are in @d_config. With placement='auto',
 * libxl chooses the nodes.
 */
int
libxlMakeNumaTune(virDomainDef *def,
                  libxl_ctx *ctx,
                  libxl_domain_config *d_config)
{
    libxl_domain_build_info *b_info = &d_config->b_info;
    virBitmap *nodeset = virDomainNumatuneGetNodeset(def->numa, NULL, -1);
    g_autofree size_t *pnodes = g_new0(size_t, b_info->num_vnuma_nodes);
    g_autoptr(virBitmap) used = NULL;
    bool any_strict = libxlCellIsStrict(def, 0);
    size_t i;

    for (i = 0; i < b_info->num_vnuma_nodes; i++) {
        pnodes[i] = b_info->vnuma_nodes[i].pnode;
        any_strict |= libxlCellIsStrict(def, i);
    }

    if ((used = libxlChooseCellNodes(def, pnodes)))
        nodeset = used;

    if (!nodeset) {
        libxlPlaceCellsAutomatically(b_info);
    } else if (libxlMakeNodemap(ctx, nodeset, &b_info->nodemap) == 0) {
        libxl_defbool_set(&b_info->numa_placement, false);
        for (i = 0; i < b_info->num_vnuma_nodes; i++)
            b_info->vnuma_nodes[i].pnode = pnodes[i];
    } else {
        /* A mere preference must not keep a domain from a smaller host. */
        if (any_strict)
            return -1;

        VIR_WARN("Placing domain '%s' automatically: %s", def->name,
                 virGetLastErrorMessage());
        virResetLastError();
        libxl_bitmap_dispose(&b_info->nodemap);
        libxl_bitmap_init(&b_info->nodemap);
        libxlPlaceCellsAutomatically(b_info);
    }

    libxlMakeStrict(def, ctx, d_config);
    libxlMakeInterleave(def, ctx, d_config);
    return 0;
}


/* Fails if libxl would ignore a strict mode. Every libxl can bind a cell. */
int
libxlCheckNumaMode(virDomainDef *def)
{
#ifdef LIBXL_HAVE_NUMA_PLACEMENT
    if (LIBXL_FOLLOWS_NODES)
        return 0;
#endif

    if (!libxlIsStrict(def) || virDomainNumatuneHasPlacementAuto(def->numa))
        return 0;

    virReportError(VIR_ERR_CONFIG_UNSUPPORTED,
                   _("this libxenlight cannot keep the memory of domain '%1$s' on its NUMA nodes; use the mode 'preferred'"),
                   def->name);
    return -1;
}


/* After a creation has failed, this reports why, if it was for NUMA nodes. */
void
libxlReportNumaRefusal(libxl_ctx *ctx G_GNUC_UNUSED,
                       libxl_domain_config *d_config G_GNUC_UNUSED)
{
#ifdef LIBXL_HAVE_NUMA_PLACEMENT
    libxl_numa_prediction prediction;

    if (!LIBXL_FOLLOWS_NODES)
        return;

    libxl_numa_prediction_init(&prediction);
    if (libxl_numa_predict(ctx, d_config, &prediction) == 0 && prediction.refusal)
        virReportError(VIR_ERR_OPERATION_FAILED,
                       _("libxenlight failed to create domain '%1$s': %2$s"),
                       d_config->c_info.name, prediction.refusal);
    libxl_numa_prediction_dispose(&prediction);
#endif
}


/* Has libxl keep the domain's memory for it, and not refuse to build it. */
void
libxlBeginReboot(virDomainDef *def G_GNUC_UNUSED,
                 libxl_ctx *ctx G_GNUC_UNUSED)
{
#ifdef LIBXL_HAVE_NUMA_PLACEMENT
    libxl_uuid uuid;

    memcpy(libxl_uuid_bytearray(&uuid), def->uuid, VIR_UUID_BUFLEN);
    if (LIBXL_FOLLOWS_NODES && libxl_domain_begin_reboot(ctx, def->id, &uuid))
        VIR_WARN("Failed to keep the memory of domain '%s'", def->name);
#endif
}


void
libxlEndReboot(virDomainDef *def G_GNUC_UNUSED,
               libxl_ctx *ctx G_GNUC_UNUSED)
{
#ifdef LIBXL_HAVE_NUMA_PLACEMENT
    libxl_uuid uuid;

    memcpy(libxl_uuid_bytearray(&uuid), def->uuid, VIR_UUID_BUFLEN);
    if (LIBXL_FOLLOWS_NODES)
        libxl_domain_end_reboot(ctx, &uuid);
#endif
}


/* A <memnode> is 'restrictive' exactly if <memory> is, or the XML is invalid. */
bool
libxlNumaModeSuitsCells(virDomainDef *def,
                        int mode)
{
    return !virDomainNumatuneHasPerNodeBinding(def->numa) ||
           (mode == VIR_DOMAIN_NUMATUNE_MEM_RESTRICTIVE) ==
           (libxlGetNumaMode(def) == VIR_DOMAIN_NUMATUNE_MEM_RESTRICTIVE);
}


/*
 * A @mode of -1 keeps the domain's, or else means 'preferred' and not 'strict'.
 * Each <memnode> keeps what it has in common with @nodeset, or else takes all
 * of that: otherwise its cell would go back when the domain is next built.
 */
int
libxlSetNumaTune(virDomainDef *def,
                 int mode,
                 virBitmap *nodeset)
{
    virDomainNumatuneMemMode kept = VIR_DOMAIN_NUMATUNE_MEM_PREFERRED;
    size_t i;

    ignore_value(virDomainNumatuneGetMode(def->numa, -1, &kept));
    if ((mode == -1 && nodeset) ||
        (mode != -1 && !libxlNumaModeSuitsCells(def, mode)))
        mode = kept;

    for (i = 0; nodeset && i < virDomainNumaGetNodeCount(def->numa); i++) {
        virBitmap *own = virDomainNumatuneGetNodeset(def->numa, NULL, i);

        if (!virDomainNumatuneNodeSpecified(def->numa, i))
            continue;

        virBitmapIntersect(own, nodeset);
        if (virBitmapIsAllClear(own))
            virBitmapUnion(own, nodeset);
    }

    return virDomainNumatuneSet(def->numa, true, -1, mode, nodeset);
}


#ifdef LIBXL_HAVE_NUMA_PLACEMENT
static void
libxlTakeNodes(virDomainDef *def,
               const libxl_domain_numa *numa)
{
    g_autoptr(virBitmap) nodeset = virBitmapNewData(numa->nodemap.map,
                                                    numa->nodemap.size);
    size_t ncells = virDomainNumaGetNodeCount(def->numa);
    g_autofree size_t *pnodes = g_new0(size_t, ncells);
    g_autoptr(virBitmap) used = NULL;
    size_t i;

    /* Leave the cells' nodesets as they are, if they give these nodes. */
    for (i = 0; i < ncells; i++)
        pnodes[i] = i;
    used = libxlChooseCellNodes(def, pnodes);

    if (!virBitmapEqual(used, nodeset))
        ignore_value(libxlSetNumaTune(def, -1, nodeset));

    for (i = 0; i < ncells && i < numa->num_vnodes; i++) {
        virBitmap *own = virDomainNumatuneGetNodeset(def->numa, NULL, i);

        if (virDomainNumatuneNodeSpecified(def->numa, i) &&
            !virBitmapIsBitSet(own, numa->vnodes[i].pnode)) {
            virBitmapClearAll(own);
            virBitmapSetBitExpand(own, numa->vnodes[i].pnode);
        }
    }
}
#endif


/*
 * Another tool, such as xl, may have chosen nodes for the domain by hand, or
 * made it automatic again. This puts that into the live definition @def. If
 * libxl cannot tell, @def stays as it is. XML with both placement='auto' and a
 * <memnode> is invalid, so such a domain gets the nodes that it has now.
 */
void
libxlRefreshNumaTune(virDomainDef *def G_GNUC_UNUSED,
                     libxl_ctx *ctx G_GNUC_UNUSED)
{
#ifdef LIBXL_HAVE_NUMA_PLACEMENT
    libxl_domain_numa numa;
    bool automatic;

    if (!LIBXL_FOLLOWS_NODES)
        return;

    libxl_domain_numa_init(&numa);
    if (libxl_domain_get_numa(ctx, def->id, &numa) != 0 || !numa.has_figures)
        numa.placement = LIBXL_NUMA_PLACEMENT_KIND_NONE;
    automatic = numa.placement == LIBXL_NUMA_PLACEMENT_KIND_AUTO;

    if (automatic && !virDomainNumatuneHasPerNodeBinding(def->numa)) {
        if (virDomainNumatuneGetNodeset(def->numa, NULL, -1))
            ignore_value(virDomainNumatuneSet(def->numa, false,
                                              VIR_DOMAIN_NUMATUNE_PLACEMENT_AUTO,
                                              -1, NULL));
    } else if (automatic || numa.placement == LIBXL_NUMA_PLACEMENT_KIND_HAND) {
        libxlTakeNodes(def, &numa);
    }

    libxl_domain_numa_dispose(&numa);
#endif
}
