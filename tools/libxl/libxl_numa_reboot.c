/* SPDX-License-Identifier: LGPL-2.1-only */
/*
 * Keeping a domain's memory for it while it reboots.
 *
 * A reboot destroys the domain and creates another.  The ctx holds a
 * reservation in between, and the creation of the new domain takes the
 * reservation over.
 */

#include "libxl_osdeps.h" /* must come before any other headers */

#include "libxl_internal.h"
#include "libxl_numa_config.h"
#include "libxl_numa_wait.h"

#define POLL_MS     100
#define BUILDS_WAIT 120 /* seconds */

struct libxl__numa_kept {
    XEN_LIST_ENTRY(struct libxl__numa_kept) entry;
    libxl_uuid uuid;
    libxl__numa_reservation reservation;
    libxl__flock *held;
};

libxl__flock *libxl__numa_take_kept(libxl__gc *gc, const libxl_uuid *uuid,
                                    libxl__numa_reservation *kept_r)
{
    struct libxl__numa_kept *kept;
    libxl__flock *held;

    XEN_LIST_FOREACH(kept, &CTX->numa_kept, entry) {
        if (uuid && libxl_uuid_compare(&kept->uuid, uuid))
            continue;

        *kept_r = kept->reservation;
        held = kept->held;
        XEN_LIST_REMOVE(kept, entry);
        free(kept);
        return held;
    }

    return NULL;
}

void libxl__numa_drop_kept(libxl__gc *gc, const libxl_uuid *uuid)
{
    libxl__numa_reservation reservation;
    libxl__flock *held;

    while ((held = libxl__numa_take_kept(gc, uuid, &reservation))) {
        libxl__numa_unreserve(&held);
        libxl__dom0_repay(gc);
    }
}

void libxl_drop_kept_memory(libxl_ctx *ctx, const libxl_uuid *uuid)
{
    GC_INIT(ctx);

    CTX_LOCK;
    libxl__numa_drop_kept(gc, uuid);
    CTX_UNLOCK;
    GC_FREE;
}

/*
 * Could a domain that is being built take the rebooting domain's memory, once
 * that memory is freed?
 */
static int is_threatened(libxl__gc *gc, const libxl__numa_reservation *own,
                         bool *threatened_r)
{
    libxl__numa_reservation *list;
    numa_host *host;
    int i, nr, rc;

    *threatened_r = false;
    list = libxl__numa_reservations(gc, own->domid, &nr);

    for (i = 0; i < nr && !*threatened_r; i++) {
        if (!list[i].building || list[i].strict || !list[i].lacking_kb)
            continue;

        GCNEW(host);
        rc = libxl__numa_snapshot(gc, LIBXL_CPUPOOL_POOLID_ANY, NULL,
                                  list[i].domid, host);
        if (rc) return rc;

        *threatened_r = numa_may_encroach(host, list[i].nodes,
                                          list[i].lacking_kb, own->nodes);
    }

    return 0;
}

typedef struct {
    libxl__ao *ao;
    libxl_uuid uuid;
    libxl__numa_reservation reservation;
    bool is_reserved;
    libxl__placement_lock lock;
    libxl__ev_time timer;
    time_t began;
} keep_state;

/* Fills in what the domain needs when it is created from next_config. */
static int describe(libxl__gc *gc, const libxl_domain_config *next_config,
                    libxl__numa_reservation *r)
{
    libxl_domain_config d_config;
    numa_request *request;
    int rc;

    libxl_domain_config_init(&d_config);
    libxl_domain_config_copy(CTX, &d_config, next_config);

    rc = libxl__domain_config_setdefault(gc, &d_config, r->domid);
    if (rc) goto out;

    GCNEW(request);
    rc = libxl__numa_request(gc, &d_config, request);
    if (rc) goto out;

    r->memkb = request->memkb;
    r->strict = libxl_domain_config_has_strict_nodes(&d_config);
    r->nodes = request->nodes;
    if (!r->nodes)
        rc = libxl__numa_domain_nodes(gc, r->domid, &r->nodes);

 out:
    libxl_domain_config_dispose(&d_config);
    return rc;
}

/* The caller holds the placement lock. */
static int reserve(libxl__gc *gc, keep_state *state)
{
    struct libxl__numa_kept *kept;
    libxl__flock *held = NULL;

    libxl__numa_reserve(gc, &state->reservation, &held);
    if (!held)
        return ERROR_LOCK_FAIL;

    kept = libxl__zalloc(NOGC, sizeof(*kept));
    libxl_uuid_copy(CTX, &kept->uuid, &state->uuid);
    kept->reservation = state->reservation;
    kept->held = held;
    XEN_LIST_INSERT_HEAD(&CTX->numa_kept, kept, entry);
    state->is_reserved = true;

    return 0;
}

/* Polls until the memory is reserved, and no build threatens strict nodes. */
static void keep_step(libxl__egc *egc, libxl__ev_time *ev,
                      const struct timeval *requested_abs, int rc)
{
    keep_state *state = CONTAINER_OF(ev, *state, timer);
    EGC_GC;
    bool threatened = false;

    if (rc != ERROR_TIMEDOUT) goto out;

    if (!state->is_reserved && libxl__placement_trylock(gc, &state->lock)) {
        rc = reserve(gc, state);
        libxl__placement_unlock(&state->lock);
        if (rc) goto out;
    }

    if (state->is_reserved) {
        rc = 0;
        if (state->reservation.strict &&
            libxl__monotonic_seconds() - state->began < BUILDS_WAIT)
            rc = is_threatened(gc, &state->reservation, &threatened);
        if (rc || !threatened) goto out;
    }

    rc = libxl__ev_time_register_rel(state->ao, &state->timer, keep_step,
                                     POLL_MS);
    if (!rc) return;

 out:
    libxl__ao_complete(egc, state->ao, rc);
}

int libxl_domain_keep_memory(libxl_ctx *ctx, uint32_t domid,
                             const libxl_domain_config *next_config,
                             const libxl_asyncop_how *ao_how)
{
    AO_CREATE(ctx, domid, ao_how);
    keep_state *state;
    int rc;

    if (libxl__numa_is_one_node(gc)) {
        rc = 0;
        goto out;
    }

    GCNEW(state);
    state->ao = ao;
    libxl_uuid_copy(ctx, &state->uuid, &next_config->c_info.uuid);
    state->reservation.domid = domid;
    state->began = libxl__monotonic_seconds();
    libxl__ev_time_init(&state->timer);

    rc = describe(gc, next_config, &state->reservation);
    if (rc) goto out;

    keep_step(egc, &state->timer, NULL, ERROR_TIMEDOUT);
    return AO_INPROGRESS;

 out:
    libxl__ao_complete(egc, ao, rc);
    return AO_INPROGRESS;
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
