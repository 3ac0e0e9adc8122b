/* SPDX-License-Identifier: LGPL-2.1-only */
/* The functions by which an application moves one guest. */

#include "numa/operation/operation.h"

static int plan(libxl__gc *gc, libxl__numa_host **host_r, numa_move *m)
{
    int rc;

    rc = libxl__numa_read_host(gc, host_r);
    if (rc) return rc;

    /*
     * The load decides between nodes, which a list of one node does not have.
     */
    if (m->aim == NUMA_AFRESH || numa_weight(m->nodes) > 1)
        rc = libxl__numa_read_load(gc, *host_r);
    if (rc) return rc;

    rc = libxl__numa_refresh_room(gc, *host_r, m->domid);
    if (rc) return rc;

    return libxl__numa_plan_move(gc, *host_r, m);
}

int libxl_domain_check_move(libxl_ctx *ctx, uint32_t domid,
                            const libxl_bitmap *nodemap, bool may_migrate,
                            libxl_numa_move_check *check_r)
{
    GC_INIT(ctx);
    numa_move m = { domid, NUMA_TO_NODES, libxl__numa_mask(nodemap),
                    .by_hand = true, .may_migrate = may_migrate,
                    .dry_run = true };
    libxl__numa_host *host;
    int rc;

    rc = plan(gc, &host, &m);
    *check_r = m.check;

    GC_FREE;
    return rc;
}

/* Turns what prevents a move into the report, and an error. */
static int refuse(numa_move *m)
{
    m->report.obstacle = m->check.obstacle;

    switch (m->check.obstacle) {
    case LIBXL_NUMA_REASON_NONE:
        return 0;
    case LIBXL_NUMA_REASON_NO_ROOM:
        m->report.no_room_memkb = numa_less(m->check.need_memkb,
                                            m->check.free_memkb);
        return ERROR_NOMEM;
    case LIBXL_NUMA_REASON_MOVING:
        return ERROR_LOCK_FAIL;
    case LIBXL_NUMA_REASON_UNSUPPORTED:
        return ERROR_NI;
    case LIBXL_NUMA_REASON_PINNED:
    case LIBXL_NUMA_REASON_SOFT_AFFINITY:
    case LIBXL_NUMA_REASON_CPUPOOL:
        return ERROR_INVAL;
    default:
        return ERROR_ABORTED;
    }
}

static int move_in_ao(libxl_ctx *ctx, numa_move order, uint32_t mib_per_s,
                      libxl_numa_move_report *report_r,
                      const libxl_asyncop_how *ao_how)
{
    AO_CREATE(ctx, order.domid, ao_how);
    libxl__numa_host *host;
    numa_move *m;
    int rc;

    *GCNEW(m) = order;
    m->report_r = report_r;

    rc = plan(gc, &host, m);
    if (!rc)
        rc = refuse(m);
    if (!rc) {
        libxl__numa_start_moves(egc, ao, host, m, 1, mib_per_s, !m->partial);
        return AO_INPROGRESS;
    }

    if (m->check.obstacle)
        LOGD(ERROR, m->domid, "Not moving memory: the obstacle is \"%s\"",
             libxl_numa_reason_to_string(m->check.obstacle) ?: "unknown");
    *report_r = m->report;
    libxl__numa_unlock(&m->lock);
    return AO_CREATE_FAIL(rc);
}

int libxl_domain_gather_memory(libxl_ctx *ctx, uint32_t domid,
                               uint32_t mib_per_s,
                               libxl_numa_move_report *report_r,
                               const libxl_asyncop_how *ao_how)
{
    return move_in_ao(ctx, (numa_move){ domid, NUMA_GATHER, .partial = true },
                      mib_per_s, report_r, ao_how);
}

int libxl_domain_move_to_nodes(libxl_ctx *ctx, uint32_t domid,
                               libxl_bitmap *nodemap, bool by_hand,
                               uint32_t mib_per_s,
                               libxl_numa_move_report *report_r,
                               const libxl_asyncop_how *ao_how)
{
    return move_in_ao(ctx, (numa_move){ domid, NUMA_TO_NODES,
                                        libxl__numa_mask(nodemap),
                                        .by_hand = by_hand },
                      mib_per_s, report_r, ao_how);
}

uint32_t libxl__numa_successor(libxl__gc *gc, const numa_guest *g)
{
    uint32_t domid = INVALID_DOMID;
    libxl_dominfo *list;
    int i, nr = 0;

    list = libxl_list_domain(CTX, &nr);
    for (i = 0; i < nr; i++) {
        if (list[i].domid != g->domid && !list[i].dying &&
            !memcmp(libxl_uuid_bytearray(&list[i].uuid), g->info.handle,
                    sizeof(g->info.handle)))
            domid = list[i].domid;
    }

    libxl_dominfo_list_free(list, nr);
    return domid;
}

/* The new copy of the guest is built on the nodes in its stored config. */
static int migrate(libxl__gc *gc, libxl__numa_host *host, numa_move *m,
                   const libxl_numa_move_request *request)
{
    const numa_wishes wishes = m->wishes;
    numa_guest *new;
    int rc;

    m->wishes.by_hand = true;
    rc = libxl__numa_advance(gc, host, m);
    if (!rc && request->migrate(request->user, m->domid)) {
        m->report.obstacle = LIBXL_NUMA_REASON_MIGRATION_FAILED;
        rc = ERROR_FAIL;
    }
    if (rc) {
        libxl__numa_end_move(gc, host, m, rc);
        return rc;
    }

    rc = libxl__numa_read_guest(gc, host, libxl__numa_successor(gc, m->g),
                                &new);
    if (rc) return rc;

    m->g = new;
    m->report.other_memkb = libxl__numa_kb_outside(&new->whole, m->onto);
    m->report.moved_memkb = numa_less(m->away_kb, m->report.other_memkb);

    return wishes.by_hand ? 0 : libxl__numa_choose_homes(gc, host, new,
                                                         &new->homes, &wishes);
}

int libxl_domain_move(libxl_ctx *ctx, uint32_t domid,
                      const libxl_numa_move_request *request,
                      libxl_numa_move_outcome *outcome_r)
{
    GC_INIT(ctx);
    numa_move m = {
        domid, request->automatic ? NUMA_AFRESH : NUMA_TO_NODES,
        libxl__numa_mask(request->nodemap), .by_hand = !request->automatic,
        .may_migrate = request->migrate, .dry_run = request->dry_run,
    };
    libxl__numa_host *host;
    bool was_by_hand, migrates;
    uint64_t fewer = 0;
    int rc;

    outcome_r->domid = domid;

    rc = plan(gc, &host, &m);
    if (rc) goto out;

    migrates = m.check.by_migration && m.check.need_memkb;
    if (!m.check.obstacle && m.check.by_migration &&
        (request->mib_per_s & ~LIBXL_NUMA_MOVE_FULL_SPEED))
        m.check.obstacle = LIBXL_NUMA_REASON_RATE;

    outcome_r->check = m.check;
    libxl__numa_bitmap(gc, m.by_hand ? m.nodes : m.onto, &outcome_r->nodemap);
    rc = refuse(&m);
    if (rc) goto out;

    if (m.by_hand && m.even)
        fewer = libxl__numa_afresh(gc, host, m.g, m.nodes, 0, 0);
    if (numa_weight(fewer) < numa_weight(m.nodes))
        libxl__numa_bitmap(gc, fewer, &outcome_r->fewer_nodes);

    if (request->planned)
        request->planned(request->user, outcome_r);
    if (m.dry_run) goto out;

    was_by_hand = m.g->wishes.by_hand;
    rc = migrates ? migrate(gc, host, &m, request)
                  : libxl__numa_make_moves(ctx, host, &m, 1, request->mib_per_s,
                                           true);
    if (!rc && m.report.no_room_memkb)
        rc = ERROR_NOMEM;

    outcome_r->domid = m.g->domid;
    outcome_r->has_chosen = m.has_chosen;
    outcome_r->taken_from_balancer = m.g->wishes.by_hand && !was_by_hand;

 out:
    outcome_r->report = m.report;
    libxl__numa_unlock(&m.lock);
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
