/* SPDX-License-Identifier: LGPL-2.1-only */
/*
 * Draining nodes: closing them, and moving the automatic domains off them.
 *
 * This code runs outside any ao, and with the ctx unlocked.  Each move starts
 * an ao of its own.
 */

#include "libxl_osdeps.h" /* must come before any other headers */

#include "libxl_internal.h"
#include "libxl_numa_afresh.h"
#include "libxl_numa_closed.h"
#include "libxl_numa_lock.h"
#include "libxl_numa_move.h"
#include "libxl_numa_setting.h"

/* Every move leaves a few pages behind, which Xen or a backend has mapped. */
#define NEGLIGIBLE_KB 2048

/* Another process's move has stalled if it moves nothing for this long. */
#define STALLED_S 10
#define POLL_US   100000

typedef struct {
    const libxl_dominfo *info;
    uint64_t nodes, memkb;
    uint64_t drained_kb;        /* The part of memkb on the drained nodes. */
} tenant;

typedef struct {
    uint64_t nodes;
    uint32_t mib_per_s;
    bool dry_run;
    libxl_numa_drain_callback *callback;
    void *user;

    libxl__afresh_terms terms;
    libxl__assumed_move *assumed;       /* The moves of a dry run. */
} drain;

static int read_tenant(libxl__gc *gc, const drain *d, tenant *t)
{
    uint64_t memkb[NUMA_MAX_NODES];
    int node, rc;

    rc = libxl__numa_domain_nodes(gc, t->info->domid, &t->nodes) ?:
         libxl__numa_domain_memory(gc, t->info->domid, memkb);
    if (rc) return rc;

    t->memkb = t->drained_kb = 0;
    for (node = 0; node < NUMA_MAX_NODES; node++) {
        t->memkb += memkb[node];
        t->drained_kb += d->nodes & NUMA_NODE(node) ? memkb[node] : 0;
    }

    return 0;
}

static bool is_on_the_nodes(const drain *d, const tenant *t)
{
    return t->drained_kb >= NEGLIGIBLE_KB ||
           (t->info->domid && (t->nodes & d->nodes));
}

/* The largest domain has the fewest places to go to. */
static int largest_first(const void *a, const void *b)
{
    const tenant *x = a, *y = b;

    if (x->memkb != y->memkb)
        return x->memkb < y->memkb ? 1 : -1;

    return x->info->domid - y->info->domid;
}

/* Sets *nodes_r to where the domain is to go, or else *obstacle_r. */
static int choose(libxl__gc *gc, drain *d, const tenant *t,
                  const libxl_domain_config *d_config, bool automatic,
                  uint64_t *nodes_r, libxl_numa_reason *obstacle_r)
{
    const uint32_t domid = t->info->domid;
    int rc;

    rc = libxl__memory_obstacle(gc, domid, obstacle_r);
    if (rc || *obstacle_r == LIBXL_NUMA_REASON_CONTROL) return rc;

    /* libxl stores the configuration once the domain is built. */
    if (!d_config->c_info.name)
        *obstacle_r = t->info->cpu_time ? LIBXL_NUMA_REASON_CONFIG
                                        : LIBXL_NUMA_REASON_BUILDING;
    else if (!automatic && (t->nodes & d->terms.closed))
        *obstacle_r = d_config->b_info.nodemap.size
                      ? LIBXL_NUMA_REASON_BY_HAND
                      : LIBXL_NUMA_REASON_NO_NODE_AFFINITY;
    else if (!libxl_domain_config_has_node_balance(d_config))
        *obstacle_r = LIBXL_NUMA_REASON_OPTED_OUT;

    /* Any other domain has only spilled onto the nodes, and keeps its own. */
    *nodes_r = t->nodes;
    if (*obstacle_r || !automatic)
        return 0;

    d->terms.barred = ~libxl__auto_nodes(d_config);

    /* If its own nodes are open, only what has spilled needs to be copied. */
    d->terms.within = t->nodes & d->terms.closed ? NUMA_ALL_NODES : t->nodes;
    rc = libxl__choose_afresh(gc, domid, &d->terms, nodes_r);
    if (!rc && !*nodes_r && d->terms.within != NUMA_ALL_NODES) {
        d->terms.within = NUMA_ALL_NODES;
        rc = libxl__choose_afresh(gc, domid, &d->terms, nodes_r);
    }
    if (rc) return rc;

    if (!*nodes_r) {
        *obstacle_r = LIBXL_NUMA_REASON_NO_ROOM;
    } else if (*nodes_r & d->terms.closed) {
        libxl__node_reach reach;

        rc = libxl__read_node_reach(gc, domid, &reach);
        *obstacle_r = rc || !(reach.in_pool & ~d->terms.closed)
                      ? LIBXL_NUMA_REASON_CPUPOOL
                      : reach.any.soft ? LIBXL_NUMA_REASON_SOFT_AFFINITY
                                       : LIBXL_NUMA_REASON_PINNED;
    }

    return rc;
}

static int assume_move(libxl__gc *gc, drain *d, const tenant *t, uint64_t nodes)
{
    libxl__assumed_move *move = &d->assumed[d->terms.nr_assumed];
    int rc;

    rc = libxl__numa_read_load(gc, t->info, &move->load);
    if (rc) return rc;

    rc = libxl__memkb_outside(gc, t->info->domid, nodes, &move->memkb);
    if (rc) return rc;

    /* The snapshot has the load of a domain that keeps its nodes. */
    if (nodes == t->nodes)
        move->load.vcpus = move->load.busy = 0;
    move->load.nodes = move->load.busy_nodes = nodes;
    d->terms.nr_assumed++;

    return 0;
}

static int evict(libxl__gc *gc, drain *d, tenant *t, libxl_numa_drain_event *e)
{
    libxl__move_order order = {
        e->domid, LIBXL__WHOLE_DOMAIN, .mib_per_s = d->mib_per_s,
        .borrows = true,
    };
    libxl_numa_move_check check;
    libxl_domain_config d_config;
    bool is_explicit, automatic;
    uint64_t nodes = 0;
    int rc;

    libxl_domain_config_init(&d_config);

    rc = libxl_domain_nodeaffinity_is_explicit(CTX, e->domid, &is_explicit) ?:
         libxl__peek_at_config(gc, e->domid, &d_config);
    if (rc) goto out;

    automatic = is_explicit && !d_config.b_info.nodemap.size;

    rc = choose(gc, d, t, &d_config, automatic, &nodes, &e->obstacle);
    if (rc || e->obstacle) goto out;

    rc = libxl__mask_to_nodes(gc, nodes, &e->nodemap) ?:
         libxl_domain_check_move(CTX, e->domid, &e->nodemap, false, &check);
    if (rc) goto out;

    e->obstacle = check.obstacle;
    if (e->obstacle) goto out;

    rc = d->dry_run ? assume_move(gc, d, t, nodes) : 0;
    if (rc) goto out;

    e->kind = LIBXL_NUMA_DRAIN_EVENT_KIND_MOVE;
    d->callback(d->user, e);
    if (d->dry_run) goto out;

    e->kind = LIBXL_NUMA_DRAIN_EVENT_KIND_MOVED;
    order.nodemap = automatic ? &e->nodemap : NULL;
    rc = libxl__numa_move(CTX, &order, &e->report, NULL);
    if (!read_tenant(gc, d, t))
        e->memkb = t->drained_kb;

 out:
    libxl_domain_config_dispose(&d_config);
    return rc;
}

/* Could draining again, later or with more free memory, do better? */
static bool may_pass(libxl_numa_reason obstacle)
{
    return obstacle == LIBXL_NUMA_REASON_NO_ROOM ||
           obstacle == LIBXL_NUMA_REASON_MOVING ||
           obstacle == LIBXL_NUMA_REASON_BUILDING ||
           obstacle == LIBXL_NUMA_REASON_LOG_DIRTY;
}

/*
 * A balancer also moves domains off closed nodes.  Waits for such a move to end
 * or to stall.  Errors are left for the caller to run into.
 */
static void await_other_move(libxl__gc *gc, uint32_t domid)
{
    uint64_t memkb[NUMA_MAX_NODES], last_kb[NUMA_MAX_NODES] = { 0 };
    time_t moved_at = libxl__monotonic_seconds();
    libxl_numa_reason obstacle;

    while (libxl__monotonic_seconds() - moved_at < STALLED_S &&
           !libxl__memory_obstacle(gc, domid, &obstacle) &&
           obstacle == LIBXL_NUMA_REASON_MOVING &&
           !libxl__numa_domain_memory(gc, domid, memkb)) {
        bool gained = false, lost = false;
        int node;

        for (node = 0; node < NUMA_MAX_NODES; node++) {
            gained |= memkb[node] > last_kb[node];
            lost |= memkb[node] < last_kb[node];
            last_kb[node] = memkb[node];
        }

        /* Ballooning changes the counts too, but only in one direction. */
        if (gained && lost)
            moved_at = libxl__monotonic_seconds();
        usleep(POLL_US);
    }
}

/* Returns false if the domain should have left the nodes, and has not. */
static bool drain_domain(libxl_ctx *ctx, drain *d, tenant *t)
{
    GC_INIT(ctx);
    libxl_numa_drain_event e;
    bool done = true;

    libxl_numa_drain_event_init(&e);
    e.domid = t->info->domid;

    if (!d->dry_run)
        await_other_move(gc, e.domid);

    /* A balancer may have taken the domain away meanwhile. */
    e.rc = read_tenant(gc, d, t);
    if (!e.rc && !is_on_the_nodes(d, t)) goto out;

    e.memkb = t->drained_kb;
    e.rc = e.rc ?: evict(gc, d, t, &e);

    if (!e.rc ||
        libxl_domain_info(ctx, NULL, e.domid) != ERROR_DOMAIN_NOTFOUND) {
        done = !e.rc && !may_pass(e.obstacle) && !e.report.no_room_memkb;
        if (e.kind != LIBXL_NUMA_DRAIN_EVENT_KIND_MOVE)
            d->callback(d->user, &e);
    }

 out:
    libxl_numa_drain_event_dispose(&e);
    GC_FREE;
    return done;
}

static int check_nodes(libxl__gc *gc, const drain *d)
{
    uint64_t memkb[NUMA_MAX_NODES];
    numa_host *host;
    int node, rc;

    /* Without NUMA figures, nothing could be moved or listed. */
    rc = libxl__numa_domain_memory(gc, LIBXL_TOOLSTACK_DOMID, memkb);
    if (rc) return rc;

    GCNEW(host);
    rc = libxl__numa_snapshot(gc, LIBXL_CPUPOOL_POOLID_ANY, NULL, INVALID_DOMID,
                              host);
    if (rc) return rc;

    numa_for_each_node(node, ~d->terms.closed) {
        if (host->node[node].cores)
            return 0;
    }

    LOG(ERROR, "Not closing node(s) %s: no node with CPUs would be left open",
        libxl__numa_nodes_text(gc, d->nodes & host->eligible));
    return ERROR_INVAL;
}

int libxl_numa_drain(libxl_ctx *ctx, const libxl_bitmap *nodemap,
                     uint32_t mib_per_s, bool dry_run,
                     libxl_numa_drain_callback *callback, void *user,
                     bool *complete_r)
{
    GC_INIT(ctx);
    drain d = { libxl__nodes_to_mask(nodemap), mib_per_s, dry_run, callback,
                user };
    libxl_dominfo *list;
    int i, nr = 0, nr_domains, rc;
    tenant *tenants;

    *complete_r = false;
    d.terms.closed = libxl__closed_nodes(gc) | d.nodes;

    rc = check_nodes(gc, &d);
    if (!rc && !dry_run)
        rc = libxl_set_nodes_closed(ctx, nodemap, true);
    if (rc) goto out;

    list = libxl_list_domain(ctx, &nr_domains);
    if (!list) {
        rc = ERROR_FAIL;
        goto out;
    }

    GCNEW_ARRAY(tenants, nr_domains);
    GCNEW_ARRAY(d.assumed, nr_domains);
    d.terms.assumed = d.assumed;

    /* A domain that cannot be read is kept, so that it is reported. */
    for (i = 0; i < nr_domains; i++) {
        tenant *t = &tenants[nr];

        *t = (tenant){ &list[i] };
        nr += !list[i].dying &&
              (read_tenant(gc, &d, t) || is_on_the_nodes(&d, t));
    }

    qsort(tenants, nr, sizeof(*tenants), largest_first);

    *complete_r = true;
    for (i = 0; i < nr; i++)
        *complete_r &= drain_domain(ctx, &d, &tenants[i]);

    libxl_dominfo_list_free(list, nr_domains);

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
