/* SPDX-License-Identifier: LGPL-2.1-only */
/*
 * Reservations: memory on some nodes that a domain is about to take.
 *
 * A reservation is a locked file whose name says what is reserved, so it lapses
 * with the process that holds it.  Xen knows nothing of it.  It only keeps other
 * users of libxl from counting on the same free memory.
 */

#include "libxl_osdeps.h" /* must come before any other headers */

#include <glob.h>

#include "libxl_internal.h"
#include "libxl_numa_host.h"

libxl__flock *libxl__numa_lock_host(libxl__gc *gc)
{
    return libxl__lock_file(gc, GCSPRINTF("%s/numa-placement.lock",
                                          libxl__run_dir_path()));
}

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

int libxl__numa_reserve(libxl__gc *gc, const libxl__numa_reservation *r,
                        libxl__flock **held)
{
    libxl__flock *lock;
    struct timeval now;
    int rc;

    rc = libxl__gettimeofday(gc, &now);
    if (rc) return rc;

    /* The time keeps the name from being that of an earlier reservation. */
    lock = libxl__lock_file(gc,
               GCSPRINTF("%s%"PRIu32".%"PRIx64".%"PRIu64".%d.%d.%lx%05lx",
                         reservation_prefix(gc), r->domid, r->nodes, r->memkb,
                         r->strict, r->building, (long)now.tv_sec,
                         (long)now.tv_usec));
    if (!lock)
        return ERROR_LOCK_FAIL;

    libxl__numa_unreserve(held);
    *held = lock;
    return 0;
}

/* Removes a reservation that its maker no longer holds. */
static bool is_held(libxl__gc *gc, const char *path)
{
    libxl__carefd *carefd;
    bool held = false;
    int fd;

    libxl__carefd_begin();
    fd = open(path, O_RDONLY);
    carefd = libxl__carefd_opened(CTX, fd);

    if (fd >= 0) {
        held = flock(fd, LOCK_EX | LOCK_NB);
        if (!held)
            unlink(path);
    }

    libxl__carefd_close(carefd);
    return held;
}

/* Subtracts what the domain has already, if it still exists. */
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

        if (!is_held(gc, found.gl_pathv[i]) ||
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
