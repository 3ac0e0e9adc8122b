/*
 * libxl_nodemove.c: moving a running domain to other NUMA nodes
 *
 * SPDX-License-Identifier: LGPL-2.1-or-later
 */

#include <config.h>

#include <libxl.h>

#include "internal.h"
#include "libxl_domain.h"
#include "libxl_nodemove.h"
#include "virerror.h"

#define VIR_FROM_THIS VIR_FROM_LIBXL

static void
libxlDomainMoveEnded(libxl_ctx *ctx G_GNUC_UNUSED,
                     int rc,
                     void *opaque)
{
    /* libxl's errors are negative, and the queue cannot hold NULL. */
    g_async_queue_push(opaque, GINT_TO_POINTER(rc - 1));
}


/* The caller has @vm locked, and needs no job. */
void
libxlDomainAbortMove(virDomainObj *vm,
                     libxl_ctx *ctx)
{
    libxlDomainObjPrivate *priv = vm->privateData;
    libxl_asyncop_how how = { libxlDomainMoveEnded,
                              .u.for_callback = priv->moveResult };

    if (priv->moveResult)
        ignore_value(libxl_ao_abort(ctx, &how));
}


#ifdef LIBXL_HAVE_NUMA_MOVE
/* The libxl that is loaded may lack functions that its headers declared. */
# pragma weak libxl_domain_check_move
# pragma weak libxl_domain_choose_nodes
# pragma weak libxl_domain_move_to_nodes
# pragma weak libxl_numa_reason_to_string

static int
libxlDomainCheckMove(virDomainDef *def,
                     libxl_ctx *ctx,
                     libxl_bitmap *nodemap)
{
    libxl_numa_move_check check;

    if (libxl_domain_check_move(ctx, def->id, nodemap, false, &check)) {
        virReportError(VIR_ERR_INTERNAL_ERROR,
                       _("libxenlight cannot tell whether domain '%1$s' can move"),
                       def->name);
    } else if (check.by_migration) {
        virReportError(VIR_ERR_OPERATION_UNSUPPORTED,
                       _("the memory of PV domain '%1$s' cannot move while it runs"),
                       def->name);
    } else if (check.obstacle == LIBXL_NUMA_REASON_NO_ROOM) {
        virReportError(VIR_ERR_OPERATION_FAILED,
                       _("domain '%1$s' needs %2$llu MiB on those nodes, and %3$llu MiB are free"),
                       def->name,
                       (unsigned long long) VIR_DIV_UP(check.need_memkb, 1024),
                       (unsigned long long) check.free_memkb / 1024);
    } else if (check.obstacle) {
        virReportError(VIR_ERR_OPERATION_INVALID,
                       _("domain '%1$s' cannot move to those nodes; the obstacle is '%2$s'"),
                       def->name,
                       NULLSTR(libxl_numa_reason_to_string(check.obstacle)));
    } else {
        return 0;
    }

    return -1;
}


/*
 * The caller has a job on @vm, and has it locked. A move can take minutes, so
 * @vm is unlocked meanwhile. libxl ends it if the guest shuts down, so that the
 * job is free for the reboot. A move that fails half way leaves the new nodes
 * set in libxl: see libxlRefreshNumaTune.
 */
static int
libxlDomainMove(virDomainObj *vm,
                libxl_ctx *ctx,
                libxl_bitmap *nodemap)
{
    libxlDomainObjPrivate *priv = vm->privateData;
    g_autoptr(GAsyncQueue) result = g_async_queue_new();
    libxl_asyncop_how how = { libxlDomainMoveEnded, .u.for_callback = result };
    uint32_t domid = vm->def->id;
    libxl_numa_move_report report;
    int rc;

    if (libxlDomainCheckMove(vm->def, ctx, nodemap) < 0)
        return -1;

    rc = libxl_domain_move_to_nodes(ctx, domid, nodemap, true, 0, &report, &how);
    priv->moveResult = result;
    virObjectUnlock(vm);

    if (rc == 0)
        rc = GPOINTER_TO_INT(g_async_queue_pop(result)) + 1;

    /* If no page had to move, libxl has not taken the nodes as chosen. */
    if (rc == 0)
        rc = libxl_domain_choose_nodes(ctx, domid, nodemap, true);
    virObjectLock(vm);
    priv->moveResult = NULL;

    if (rc || report.no_room_memkb) {
        virReportError(VIR_ERR_OPERATION_FAILED,
                       _("libxenlight stopped moving domain '%1$s' after %2$llu MiB"),
                       vm->def->name,
                       (unsigned long long) report.moved_memkb / 1024);
        return -1;
    }

    return 0;
}
#endif


int
libxlDomainMoveToNodes(virDomainObj *vm G_GNUC_UNUSED,
                       libxl_ctx *ctx G_GNUC_UNUSED,
                       libxl_bitmap *nodemap G_GNUC_UNUSED)
{
#ifdef LIBXL_HAVE_NUMA_MOVE
    if (libxl_domain_check_move)
        return libxlDomainMove(vm, ctx, nodemap);
#endif

    virReportError(VIR_ERR_OPERATION_UNSUPPORTED, "%s",
                   _("this libxenlight cannot move memory between NUMA nodes"));
    return -1;
}
