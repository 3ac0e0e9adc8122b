/* SPDX-License-Identifier: LGPL-2.1-only */
/*
 * Keeping a domain's memory for it while it reboots.
 *
 * A reboot destroys the domain and creates another.  The ctx holds a reservation
 * in between, and creating the new domain takes that over.
 */

#include "libxl_osdeps.h" /* must come before any other headers */

#include "libxl_internal.h"
#include "libxl_numa_config.h"
#include "libxl_numa_wait.h"

#define POLL_US     100000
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

/* Could a domain that is being built take this one's memory as it comes free? */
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

static int reserve(libxl__gc *gc, libxl_domain_config *d_config,
                   libxl__numa_reservation *r)
{
    struct libxl__numa_kept *kept;
    libxl__placement_lock lock = { 0 };
    libxl__flock *held = NULL;
    numa_request *request;
    int rc;

    GCNEW(request);
    rc = libxl__domain_config_setdefault(gc, d_config, r->domid);
    if (rc) return rc;

    rc = libxl__numa_request(gc, d_config, request);
    if (rc) return rc;

    r->memkb = request->memkb;
    r->strict = libxl_domain_config_has_strict_nodes(d_config);
    r->nodes = request->nodes;
    if (!r->nodes) {
        rc = libxl__numa_domain_nodes(gc, r->domid, &r->nodes);
        if (rc) return rc;
    }

    libxl__placement_lock_wait(gc, &lock);
    libxl__numa_reserve(gc, r, &held);
    libxl__placement_unlock(&lock);
    if (!held)
        return ERROR_LOCK_FAIL;

    kept = libxl__zalloc(NOGC, sizeof(*kept));
    libxl_uuid_copy(CTX, &kept->uuid, &d_config->c_info.uuid);
    kept->reservation = *r;
    kept->held = held;
    XEN_LIST_INSERT_HEAD(&CTX->numa_kept, kept, entry);

    return 0;
}

int libxl_domain_keep_memory(libxl_ctx *ctx, uint32_t domid,
                             const libxl_domain_config *next_config)
{
    GC_INIT(ctx);
    libxl__numa_reservation r = { .domid = domid };
    time_t began = time(NULL);
    libxl_domain_config d_config;
    bool threatened;
    int rc = 0;

    libxl_domain_config_init(&d_config);

    if (libxl__numa_is_one_node(gc))
        goto out;

    libxl_domain_config_copy(ctx, &d_config, next_config);

    CTX_LOCK;
    rc = reserve(gc, &d_config, &r);
    CTX_UNLOCK;

    while (!rc && r.strict && time(NULL) - began < BUILDS_WAIT) {
        rc = is_threatened(gc, &r, &threatened);
        if (rc || !threatened) break;
        usleep(POLL_US);
    }

 out:
    libxl_domain_config_dispose(&d_config);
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
