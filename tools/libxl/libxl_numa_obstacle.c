/* SPDX-License-Identifier: LGPL-2.1-only */
/* Checking whether a domain's memory may be moved to other nodes. */

#include "libxl_osdeps.h" /* must come before any other headers */

#include <glob.h>

#include "libxl_internal.h"
#include "libxl_numa_move.h"
#include "libxl_numa_wait.h"

#define LOCK_TRIES    5
#define LOCK_RETRY_US 2000

int libxl__numa_move_call(libxl__gc *gc, uint32_t domid,
                          struct xen_domctl_numa_move *op)
{
    BUILD_BUG_ON(LIBXL_NUMA_OBSTACLE_PAGING != XEN_NUMA_OBSTACLE_PAGING);

    if (!xc_domain_numa_move(CTX->xch, domid, op) || errno == EBUSY)
        return 0;

    return libxl__numa_call_failed(gc, domid, "Cannot move memory");
}

int libxl_domain_numa_obstacle(libxl_ctx *ctx, uint32_t domid,
                               libxl_numa_obstacle *obstacle_r)
{
    GC_INIT(ctx);
    struct xen_domctl_numa_move op = { 0 };
    int rc;

    rc = libxl__numa_move_call(gc, domid, &op);
    *obstacle_r = op.obstacle;

    GC_FREE;
    return rc;
}

static const char *move_lock_path(libxl__gc *gc, uint32_t domid)
{
    return GCSPRINTF("%s/numa-move.%"PRIu32".lock", libxl__run_dir_path(),
                     domid);
}

int libxl__lock_move(libxl__gc *gc, uint32_t domid, libxl__flock **lock_r)
{
    const char *path = move_lock_path(gc, domid);
    int tries;

    for (tries = 0; tries < LOCK_TRIES; tries++) {
        *lock_r = libxl__try_lock_file(gc, path);
        if (*lock_r)
            return 0;

        if (errno != EWOULDBLOCK) {
            LOGED(WARN, domid, "Going on without keeping other moves out: "
                  "cannot lock %s", path);
            return 0;
        }

        usleep(LOCK_RETRY_US);
    }

    LOGD(ERROR, domid, "Not moving memory, as %s is moving it already",
         libxl__lock_holder(gc, path));
    return ERROR_LOCK_FAIL;
}

int libxl__memory_obstacle(libxl__gc *gc, uint32_t domid,
                           libxl_numa_reason *obstacle_r)
{
    libxl_numa_obstacle obstacle;
    int rc;

    /* Flask's policy does not allow this call on domain 0, even to ask. */
    if (!domid) {
        *obstacle_r = LIBXL_NUMA_REASON_CONTROL;
        return 0;
    }

    rc = libxl_domain_numa_obstacle(CTX, domid, &obstacle);
    *obstacle_r = (libxl_numa_reason)obstacle;
    if (!rc && !obstacle && libxl__lock_is_held(gc, move_lock_path(gc, domid)))
        *obstacle_r = LIBXL_NUMA_REASON_MOVING;
    if (rc != ERROR_NI) return rc;

    *obstacle_r = LIBXL_NUMA_REASON_UNSUPPORTED;
    return 0;
}

int libxl__memkb_outside(libxl__gc *gc, uint32_t domid, uint64_t nodes,
                         uint64_t *memkb_r)
{
    uint64_t memkb[NUMA_MAX_NODES];
    int node, rc;

    rc = libxl__numa_domain_memory(gc, domid, memkb);
    if (rc) return rc;

    *memkb_r = 0;
    numa_for_each_node(node, ~nodes)
        *memkb_r += memkb[node];

    return 0;
}

/*
 * Does a toolstack other than xl keep userdata for the domain, as libvirt does?
 * It would lose track of a domain that someone else migrates.
 */
static bool has_other_toolstack(libxl__gc *gc, uint32_t domid)
{
    const char *pattern = libxl__userdata_path(gc, domid, "*", "d");
    bool found = false;
    glob_t files;
    size_t i;

    if (!pattern || glob(pattern, 0, NULL, &files))
        return false;

    for (i = 0; i < files.gl_pathc; i++) {
        const char *userid = files.gl_pathv[i] + strlen(pattern) - 1;

        found |= strcmp(userid, "xl") && strcmp(userid, "libxl-json");
    }

    globfree(&files);
    return found;
}

/*
 * Checks for obstacles to migrating the domain to this host.  The migration
 * itself would run into them only after it had copied the memory.
 */
static int migration_obstacle(libxl__gc *gc, uint32_t domid,
                              libxl_numa_reason *obstacle_r)
{
    libxl_domain_config d_config;
    libxl_defbool driver_domain;
    libxl_dominfo info;
    int i, rc;

    libxl_dominfo_init(&info);
    libxl_domain_config_init(&d_config);

    rc = libxl_domain_info(CTX, &info, domid);
    if (rc) goto out;

    *obstacle_r = LIBXL_NUMA_REASON_CONFIG;
    if (libxl__get_domain_configuration(gc, domid, &d_config))
        goto out;

    driver_domain = d_config.c_info.driver_domain;
    if (info.paused)
        *obstacle_r = LIBXL_NUMA_REASON_PAUSED;
    else if (!libxl_defbool_is_default(driver_domain) &&
             libxl_defbool_val(driver_domain))
        *obstacle_r = LIBXL_NUMA_REASON_DRIVER_DOMAIN;
    else
        *obstacle_r = LIBXL_NUMA_REASON_NONE;

    /* The stored configuration still lists a NIC that has been detached. */
    for (i = 0; i < d_config.num_nics; i++) {
        if (d_config.nics[i].ifname &&
            libxl__xs_read(gc, XBT_NULL,
                           GCSPRINTF("%s/device/vif/%d",
                                     libxl__xs_libxl_path(gc, domid),
                                     d_config.nics[i].devid)))
            *obstacle_r = LIBXL_NUMA_REASON_VIFNAME;
    }

 out:
    libxl_domain_config_dispose(&d_config);
    libxl_dominfo_dispose(&info);
    return rc;
}

int libxl_domain_check_move(libxl_ctx *ctx, uint32_t domid,
                            const libxl_bitmap *nodemap, bool may_migrate,
                            libxl_numa_move_check *check_r)
{
    GC_INIT(ctx);
    libxl__move_goal *goal;
    numa_host *host;
    int rc;

    libxl_numa_move_check_init(check_r);

    rc = libxl__memory_obstacle(gc, domid, &check_r->obstacle);
    if (rc) goto out;

    check_r->by_migration = check_r->obstacle == LIBXL_NUMA_REASON_PV;
    if (check_r->by_migration && has_other_toolstack(gc, domid))
        check_r->obstacle = LIBXL_NUMA_REASON_OTHER_TOOLSTACK;
    else if (check_r->by_migration && may_migrate)
        rc = migration_obstacle(gc, domid, &check_r->obstacle);
    if (rc || check_r->obstacle) goto out;

    GCNEW(goal);
    rc = libxl__move_goal_init(gc, domid, LIBXL__WHOLE_DOMAIN, nodemap, goal);
    if (rc) goto out;

    rc = libxl__vcpu_obstacle(gc, goal, &check_r->obstacle);
    if (rc || check_r->obstacle) goto out;

    check_r->need_memkb = goal->away_kb;

    /* A migration makes a second copy of all of the memory. */
    if (check_r->by_migration && (goal->away_kb || goal->uneven_kb)) {
        rc = libxl__memkb_outside(gc, domid, 0, &check_r->need_memkb);
        if (rc) goto out;
    }

    GCNEW(host);
    rc = libxl__numa_snapshot(gc, LIBXL_CPUPOOL_POOLID_ANY, NULL, INVALID_DOMID,
                              host);
    if (rc) goto out;

    rc = libxl__numa_add_dom0_memory(gc, host);
    if (rc) goto out;

    check_r->free_memkb = libxl__move_goal_room(goal, host);
    if (check_r->free_memkb < check_r->need_memkb)
        check_r->obstacle = LIBXL_NUMA_REASON_NO_ROOM;
    else if (!check_r->by_migration)
        check_r->need_memkb = min(check_r->need_memkb + goal->uneven_kb,
                                  check_r->free_memkb);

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
