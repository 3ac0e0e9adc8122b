/* SPDX-License-Identifier: LGPL-2.1-only */
/*
 * Reservations: memory on some nodes that a domain is about to take.
 *
 * A reservation is a locked file whose name says what is reserved, so it lapses
 * when the process that holds it exits.  Xen knows nothing of reservations.
 * They only keep other users of libxl from counting on the same free memory.
 */

#include "libxl_osdeps.h" /* must come before any other headers */

#include <glob.h>

#include "libxl_internal.h"
#include "libxl_numa_host.h"
#include "libxl_numa_lock.h"

#define RESERVE_TRIES 3

static const char *reservation_prefix(libxl__gc *gc)
{
    return GCSPRINTF("%s/numa-reservation.", libxl__run_dir_path());
}

void libxl__numa_unreserve(libxl__flock **held)
{
    if (*held)
        libxl__unlock_file(*held);
    *held = NULL;
}

void libxl__numa_reserve(libxl__gc *gc, const libxl__numa_reservation *r,
                         libxl__flock **held)
{
    libxl__flock *lock = NULL;
    struct timeval now;
    const char *path;
    int tries = 0;

    /*
     * The time makes the name unique.  Even so the file can be busy, if another
     * process finds it unlocked and takes it for a lapsed reservation.
     */
    do {
        gettimeofday(&now, NULL);
        path = GCSPRINTF("%s%"PRIu32".%"PRIx64".%"PRIu64".%d.%d.%lx%05lx",
                         reservation_prefix(gc), r->domid, r->nodes, r->memkb,
                         r->strict, r->building, (long)now.tv_sec,
                         (long)now.tv_usec);
        lock = libxl__try_lock_file(gc, path);
    } while (!lock && errno == EWOULDBLOCK && ++tries < RESERVE_TRIES);

    if (!lock)
        LOGED(WARN, r->domid, "Going on without reserving the domain's memory: "
              "cannot lock %s", path);

    libxl__numa_unreserve(held);
    *held = lock;
}

/*
 * Sets r->lacking_kb and r->elsewhere_kb.  A domain that no longer exists lacks
 * all of r->memkb.
 */
static void count_lacking(libxl__gc *gc, libxl__numa_reservation *r)
{
    uint64_t memkb[NUMA_MAX_NODES], at_home = 0;
    libxl_dominfo info;
    int node, rc;

    libxl_dominfo_init(&info);

    rc = libxl__numa_domain_memory(gc, r->domid, memkb);
    if (!rc) {
        for (node = 0; node < NUMA_MAX_NODES; node++) {
            if (r->nodes & NUMA_NODE(node))
                at_home += memkb[node];
            else
                r->elsewhere_kb += memkb[node];
        }
    } else if (rc == ERROR_NI && !libxl_domain_info(CTX, &info, r->domid)) {
        at_home = info.current_memkb;
    }

    r->lacking_kb = r->memkb - min(r->memkb, at_home);
    libxl_dominfo_dispose(&info);
}

libxl__numa_reservation *libxl__numa_reservations(libxl__gc *gc,
                                                  uint32_t ignored, int *nr_r)
{
    const char *prefix = reservation_prefix(gc);
    libxl__numa_reservation *list;
    glob_t found;
    size_t i;

    *nr_r = 0;
    if (glob(GCSPRINTF("%s*", prefix), 0, NULL, &found))
        return NULL;

    GCNEW_ARRAY(list, found.gl_pathc);
    for (i = 0; i < found.gl_pathc; i++) {
        libxl__numa_reservation r = { 0 };
        int strict, building;

        if (!libxl__lock_is_held(gc, found.gl_pathv[i]) ||
            sscanf(found.gl_pathv[i] + strlen(prefix),
                   "%"SCNu32".%"SCNx64".%"SCNu64".%d.%d",
                   &r.domid, &r.nodes, &r.memkb, &strict, &building) != 5 ||
            r.domid == ignored)
            continue;

        r.strict = strict;
        r.building = building;
        count_lacking(gc, &r);
        list[(*nr_r)++] = r;
    }

    globfree(&found);
    return list;
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
