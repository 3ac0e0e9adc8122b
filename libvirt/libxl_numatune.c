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
#ifdef LIBXL_HAVE_DOMAIN_VNODES
# pragma weak libxl_domain_config_has_auto_vnuma
# pragma weak libxl_domain_config_set_strict_nodes
# pragma weak libxl_domain_get_locality
# pragma weak libxl_domain_get_placement
# pragma weak libxl_domain_get_vnodes
# pragma weak libxl_domain_locality_dispose
# pragma weak libxl_domain_locality_init
# pragma weak libxl_domain_vnodes_dispose
# pragma weak libxl_domain_vnodes_init
#endif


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


/* libxl has one mode for a domain. See libxlCheckStrictCells for a mixture. */
static bool
libxlIsStrict(virDomainDef *def)
{
    size_t i;

    for (i = 1; i < virDomainNumaGetNodeCount(def->numa); i++) {
        if (!libxlCellIsStrict(def, i))
            return false;
    }

    return libxlCellIsStrict(def, 0);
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
    g_autofree size_t *cells = g_new0(size_t, VIR_DOMAIN_CPUMASK_LEN);
    size_t ncells = virDomainNumaGetNodeCount(def->numa);
    virBitmap *used;
    size_t most = 0;
    size_t size;
    size_t i;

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
#ifdef LIBXL_HAVE_DOMAIN_VNODES
    size_t i;

    if (!b_info->num_vnuma_nodes || !libxl_domain_config_has_auto_vnuma ||
        !libxl_defbool_is_default(b_info->numa_placement))
        return;

    for (i = 0; i < b_info->num_vnuma_nodes; i++)
        b_info->vnuma_nodes[i].pnode = 0;
    libxl_defbool_set(&b_info->numa_placement, true);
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

#ifdef LIBXL_HAVE_DOMAIN_VNODES
    if (libxlIsStrict(def) && libxl_domain_config_set_strict_nodes)
        libxl_domain_config_set_strict_nodes(ctx, d_config);
#endif

    return 0;
}


/* Fails if libxl would ignore a strict mode. Every libxl can bind a cell. */
int
libxlCheckNumaMode(virDomainDef *def)
{
#ifdef LIBXL_HAVE_DOMAIN_VNODES
    if (libxl_domain_config_set_strict_nodes)
        return 0;
#endif

    if (!libxlIsStrict(def) || virDomainNumaGetNodeCount(def->numa) ||
        virDomainNumatuneHasPlacementAuto(def->numa))
        return 0;

    virReportError(VIR_ERR_CONFIG_UNSUPPORTED,
                   _("this libxenlight cannot keep the memory of domain '%1$s' on its NUMA nodes; use the mode 'preferred'"),
                   def->name);
    return -1;
}


/* Fails if a strict cell of a domain that is newly built has spilled. */
int
libxlCheckStrictCells(virDomainDef *def G_GNUC_UNUSED,
                      libxl_ctx *ctx G_GNUC_UNUSED)
{
    int ret = 0;
#ifdef LIBXL_HAVE_DOMAIN_VNODES
    libxl_domain_vnodes list;
    size_t i;
    size_t node;

    if (!libxl_domain_get_vnodes)
        return 0;

    libxl_domain_vnodes_init(&list);
    ignore_value(libxl_domain_get_vnodes(ctx, def->id, &list));

    for (i = 0; i < list.num_vnodes; i++) {
        virBitmap *own = virDomainNumatuneGetNodeset(def->numa, NULL, i);

        if (!own || !libxlCellIsStrict(def, i))
            continue;

        for (node = 0; node < list.vnodes[i].num_memkb && !ret; node++) {
            if (list.vnodes[i].memkb[node] && !virBitmapIsBitSet(own, node)) {
                virReportError(VIR_ERR_OPERATION_FAILED,
                               _("cell %1$zu of domain '%2$s' is strict, and its NUMA node has too little free memory"),
                               i, def->name);
                ret = -1;
            }
        }
    }

    libxl_domain_vnodes_dispose(&list);
#endif
    return ret;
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
 * A @mode of -1 keeps the one that is reported, and does not mean 'strict'.
 * Each <memnode> keeps what it has in common with @nodeset, or else takes all
 * of that: otherwise its cell would go back when the domain is next built.
 */
int
libxlSetNumaTune(virDomainDef *def,
                 int mode,
                 virBitmap *nodeset)
{
    size_t i;

    if ((mode == -1 && nodeset) ||
        (mode != -1 && !libxlNumaModeSuitsCells(def, mode)))
        mode = libxlGetNumaMode(def);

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
#ifdef LIBXL_HAVE_DOMAIN_VNODES
    libxl_numa_placement_kind kind;
    libxl_domain_locality locality;

    if (!libxl_domain_get_placement ||
        libxl_domain_get_placement(ctx, def->id, &kind) != 0)
        return;

    if (kind == LIBXL_NUMA_PLACEMENT_KIND_AUTO &&
        !virDomainNumatuneHasPerNodeBinding(def->numa)) {
        if (virDomainNumatuneGetNodeset(def->numa, NULL, -1))
            ignore_value(virDomainNumatuneSet(def->numa, false,
                                              VIR_DOMAIN_NUMATUNE_PLACEMENT_AUTO,
                                              -1, NULL));
        return;
    }

    libxl_domain_locality_init(&locality);

    if ((kind == LIBXL_NUMA_PLACEMENT_KIND_HAND ||
         kind == LIBXL_NUMA_PLACEMENT_KIND_AUTO) &&
        libxl_domain_get_locality(ctx, def->id, &locality) == 0) {
        g_autoptr(virBitmap) nodeset = virBitmapNewData(locality.nodemap.map,
                                                        locality.nodemap.size);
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
    }

    libxl_domain_locality_dispose(&locality);
#endif
}
