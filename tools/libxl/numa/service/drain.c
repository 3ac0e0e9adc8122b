/* SPDX-License-Identifier: LGPL-2.1-only */
/*
 * Level 4: closing nodes, and evicting each guest from them as the balancer
 * would.  This code runs outside any ao, and with the ctx unlocked.
 */

#include "numa/operation/operation.h"

/* Every move leaves a few pages behind, which Xen or a backend has mapped. */
#define NEGLIGIBLE_KB LARGE_PAGE_KB

/* Another process's move has stalled if it moves nothing for this long. */
#define STALLED_S 10
#define POLL_US   100000

/* Other commands can close a guest's new nodes, or move it, so many times. */
#define TRIES 4

typedef struct {
    libxl__numa_host *host;
    uint64_t nodes;
    uint32_t mib_per_s;
    bool dry_run;
    libxl_numa_drain_callback *callback;
    void *user;
} drain;

static int record_layout(libxl__gc *gc, const libxl__numa_host *host)
{
    const char *text = "";
    int node;

    for (node = 0; node < host->nr_nodes; node++)
        text = GCSPRINTF("%s%"PRIu64"\n", text, host->size_kb[node] / KB_A_MIB);

    return libxl__replace_file(gc, NUMA_LAYOUT_FILE, text, strlen(text));
}

/* Sets host->closed, and unless it is a dry run the file too. */
static int set_closed(libxl__gc *gc, libxl__numa_host *host, uint64_t close,
                      uint64_t open, bool dry_run)
{
    libxl__flock *lock;
    const char *text;
    int rc;

    CTX_LOCK;
    lock = dry_run ? NULL : libxl__lock_file(gc, NUMA_CLOSED_FILE ".lock");
    host->closed = (libxl__numa_closed_nodes(gc) | close) & ~open;
    text = GCSPRINTF("%s\n", libxl__numa_text(gc, host->closed));

    if (close && !(host->with_cpus & ~host->closed)) {
        LOG(ERROR,
            "Not closing node(s) %s: no node with CPUs would be left open",
            libxl__numa_text(gc, close & host->present));
        rc = ERROR_INVAL;
        goto out;
    }

    rc = dry_run || lock ? 0 : ERROR_LOCK_FAIL;
    if (rc || dry_run) goto out;

    /* A number that was closed under another layout keeps that on record. */
    if (close && (host->closed == close ||
                  !libxl__numa_layout_has_changed(gc, host)))
        rc = record_layout(gc, host);
    if (rc) goto out;

    rc = libxl__replace_file(gc, NUMA_CLOSED_FILE, text, strlen(text));
    if (rc) goto out;

    rc = libxl__numa_steer_dom0(gc, CTX->autoballoon);

 out:
    if (lock)
        libxl__unlock_file(lock);
    CTX_UNLOCK;
    return rc;
}

int libxl_numa_open_nodes(libxl_ctx *ctx, const libxl_bitmap *nodemap)
{
    GC_INIT(ctx);
    libxl__numa_host *host;
    int rc;

    rc = libxl__numa_read_host(gc, &host);
    if (!rc)
        rc = set_closed(gc, host, 0, libxl__numa_mask(nodemap), false);
    if (!rc)
        libxl__numa_repay(gc);

    GC_FREE;
    return rc;
}

static uint64_t drained_kb(const drain *d, const numa_guest *g)
{
    return libxl__numa_kb_outside(&g->whole, ~d->nodes);
}

static bool is_on_the_nodes(const drain *d, const numa_guest *g)
{
    return drained_kb(d, g) >= NEGLIGIBLE_KB ||
           (g->domid &&
            (d->nodes & (g->whole.nodes | libxl__numa_pnodes(&g->homes))));
}

/* Takes m->lock when another process's move has ended, unless that stalls. */
static void await_lock(libxl__gc *gc, const drain *d, numa_guest *g,
                       numa_move *m)
{
    const char *lock = NUMA_MOVE_LOCK(m->domid);
    uint64_t moved_s = numa_now_s();
    numa_part last = g->whole;
    int node;

    while (numa_now_s() - moved_s < STALLED_S && !CTX->numa_stop &&
           !libxl__numa_trylock(gc, lock, LOCK_EX, &m->lock)) {
        bool gained = false, lost = false;

        usleep(POLL_US);
        libxl__numa_refresh_memory(gc, g);
        numa_for_each_node(node, d->host->present) {
            gained |= g->whole.kb_on[node] > last.kb_on[node];
            lost |= g->whole.kb_on[node] < last.kb_on[node];
        }

        /* Ballooning changes the counts too, but only in one direction. */
        if (gained && lost)
            moved_s = numa_now_s();
        last = g->whole;
    }
}

/*
 * Makes one try, and leaves its outcome in *e.  Returns false if the guest has
 * nothing on the nodes, or has gone.
 */
static bool evict(libxl__gc *gc, drain *d, numa_guest *g,
                  libxl_numa_drain_event *e)
{
    numa_move m = { e->domid, NUMA_EVICT, .dry_run = d->dry_run };
    bool is_there = true;

    if (!d->dry_run)
        await_lock(gc, d, g, &m);

    e->kind = LIBXL_NUMA_DRAIN_EVENT_KIND_STAYS;
    e->memkb = drained_kb(d, g);
    e->obstacle = LIBXL_NUMA_REASON_NONE;

    e->rc = d->dry_run ? 0 : libxl__numa_refresh_room(gc, d->host, m.domid);
    if (!e->rc)
        e->rc = libxl__numa_plan_move(gc, d->host, &m);
    if (e->rc) goto out;

    /* The nodes may have been opened again, too. */
    is_there = is_on_the_nodes(d, m.g) && (d->nodes & d->host->closed);
    e->memkb = drained_kb(d, m.g);
    e->obstacle = m.check.obstacle;
    if (!is_there || e->obstacle) goto out;

    e->kind = LIBXL_NUMA_DRAIN_EVENT_KIND_MOVE;
    libxl__numa_bitmap(gc, m.onto, &e->nodemap);
    d->callback(d->user, e);

    if (!d->dry_run) {
        e->kind = LIBXL_NUMA_DRAIN_EVENT_KIND_MOVED;
        e->rc = libxl__numa_make_moves(CTX, d->host, &m, 1, d->mib_per_s, true);
        e->report = m.report;
        e->obstacle = m.report.obstacle;
        libxl__numa_refresh_memory(gc, m.g);
        e->memkb = drained_kb(d, m.g);
    }
    libxl__numa_count_move(gc, d->host, &m);

 out:
    libxl__numa_unlock(&m.lock);
    return is_there && e->rc != ERROR_DOMAIN_NOTFOUND &&
           e->obstacle != LIBXL_NUMA_REASON_DYING;
}

/* Returns false if draining again, later or with more room, could do better. */
static bool drain_guest(libxl_ctx *ctx, drain *d, numa_guest *g)
{
    GC_INIT(ctx);
    libxl_numa_drain_event e;
    bool is_there, done = true;
    int tries = TRIES;

    libxl_numa_drain_event_init(&e);
    e.domid = g->domid;

    do {
        /* A reboot or a move by migration gives the guest another id. */
        is_there = evict(gc, d, g, &e);
        if (!is_there && (e.rc || e.obstacle == LIBXL_NUMA_REASON_DYING)) {
            e.domid = libxl__numa_successor(gc, g);
            /* If this fails, so does evict(), which reports it. */
            libxl__numa_read_guest(gc, d->host, e.domid, &g);
            is_there = evict(gc, d, g, &e);
        }

        if (is_there && e.kind != LIBXL_NUMA_DRAIN_EVENT_KIND_MOVE)
            d->callback(d->user, &e);
    } while (is_there && e.obstacle == LIBXL_NUMA_REASON_OFF_LIMITS && --tries);

    if (is_there)
        done = !e.rc && !e.report.no_room_memkb &&
               e.obstacle != LIBXL_NUMA_REASON_NO_ROOM &&
               e.obstacle != LIBXL_NUMA_REASON_NO_PLACE &&
               e.obstacle != LIBXL_NUMA_REASON_MOVING &&
               e.obstacle != LIBXL_NUMA_REASON_BUILDING &&
               e.obstacle != LIBXL_NUMA_REASON_LOG_DIRTY;

    libxl_numa_drain_event_dispose(&e);
    GC_FREE;
    return done;
}

/* The largest guest has the fewest places to go to. */
static int largest_first(const void *a, const void *b)
{
    const numa_guest *x = *(numa_guest *const *)a, *y = *(numa_guest *const *)b;

    if (x->whole.memkb != y->whole.memkb)
        return x->whole.memkb < y->whole.memkb ? 1 : -1;

    return x->domid - y->domid;
}

int libxl_numa_drain(libxl_ctx *ctx, const libxl_bitmap *nodemap,
                     uint32_t mib_per_s, bool dry_run,
                     libxl_numa_drain_callback *callback, void *user,
                     bool *complete_r)
{
    GC_INIT(ctx);
    drain d = { NULL, libxl__numa_mask(nodemap), mib_per_s, dry_run, callback,
                user };
    numa_guest **guests;
    int i, nr = 0, rc;

    *complete_r = false;

    rc = libxl__numa_read_host(gc, &d.host);
    if (rc) goto out;

    rc = d.host->has_figures
         ? libxl__numa_refresh_room(gc, d.host, LIBXL_TOOLSTACK_DOMID)
         : ERROR_NI;
    if (rc) goto out;

    /* Close first: see watch() in move.c, and occupy() in place.c. */
    rc = set_closed(gc, d.host, d.nodes, 0, dry_run);
    if (rc) goto out;

    rc = libxl__numa_read_load(gc, d.host);
    if (rc) goto out;

    *complete_r = true;
    GCNEW_ARRAY(guests, d.host->nr_loads);
    for (i = 0; i < d.host->nr_loads; i++) {
        int error = libxl__numa_read_guest(gc, d.host, d.host->loads[i].domid,
                                           &guests[nr]);

        *complete_r &= !error || error == ERROR_DOMAIN_NOTFOUND;
        nr += !error && is_on_the_nodes(&d, guests[nr]);
    }

    qsort(guests, nr, sizeof(*guests), largest_first);
    for (i = 0; i < nr; i++)
        *complete_r &= !ctx->numa_stop && drain_guest(ctx, &d, guests[i]);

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
