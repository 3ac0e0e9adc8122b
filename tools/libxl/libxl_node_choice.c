/* SPDX-License-Identifier: LGPL-2.1-only */
/*
 * Changing a domain's node affinity, in Xen and in the stored configuration.
 *
 * The process can die between the hypercall and writing the configuration.  So
 * the choice is first noted in xenstore, and the note is removed at the end.  A
 * reader of the configuration that finds a note applies it, provided that the
 * node affinity in Xen matches the note.
 */

#include "libxl_osdeps.h" /* must come before any other headers */

#include "libxl_internal.h"
#include "libxl_nodes.h"

/* The value is the nodes in hex, a space, and 1 if they are chosen by hand. */
#define XS_CHOICE "choice"

static int record_choice(libxl__gc *gc, libxl_domain_build_info *info,
                         uint64_t nodes, bool by_hand)
{
    /* With vNUMA, numa_placement says whether libxl is to choose the pnodes. */
    if (!info->num_vnuma_nodes)
        libxl_defbool_set(&info->numa_placement,
                          !by_hand && !info->num_vcpu_soft_affinity);

    libxl_bitmap_dispose(&info->nodemap);
    libxl_bitmap_init(&info->nodemap);

    return by_hand ? libxl__mask_to_nodes(gc, nodes, &info->nodemap) : 0;
}

static int apply_note(libxl__gc *gc, uint32_t domid,
                      libxl_domain_config *d_config, bool *applied_r)
{
    uint64_t noted, nodes;
    const char *note, *path = libxl__numa_xs_path(gc, domid, XS_CHOICE);
    int by_hand, rc;

    *applied_r = false;

    rc = libxl__xs_read_checked(gc, XBT_NULL, path, &note);
    if (rc || !note || sscanf(note, "%"SCNx64" %d", &noted, &by_hand) != 2)
        return rc;

    rc = libxl__nodes_as_set(gc, domid, &nodes);
    if (rc || nodes != noted) return rc;

    *applied_r = true;
    return record_choice(gc, &d_config->b_info, nodes, by_hand);
}

int libxl__apply_node_choice(libxl__gc *gc, uint32_t domid,
                             libxl_domain_config *d_config)
{
    bool applied;

    return apply_note(gc, domid, d_config, &applied);
}

/*
 * The file is replaced by a rename, so it is safe to read without the userdata
 * lock.  Taking the lock would let a stopped process that holds it block a
 * listing of all domains.
 */
int libxl__peek_at_config(libxl__gc *gc, uint32_t domid,
                          libxl_domain_config *d_config)
{
    int rc;

    rc = libxl__get_domain_configuration(gc, domid, d_config);
    if (rc == ERROR_JSON_CONFIG_EMPTY)
        return 0;

    if (!rc)
        rc = libxl__apply_node_choice(gc, domid, d_config);
    if (!rc)
        return 0;

    if (libxl_domain_info(CTX, NULL, domid) == ERROR_DOMAIN_NOTFOUND)
        return ERROR_DOMAIN_NOTFOUND;

    LOGD(ERROR, domid, "Cannot read the stored configuration");
    return rc;
}

int libxl__lock_config(libxl__gc *gc, uint32_t domid,
                       libxl_domain_config *d_config, libxl__flock **lock_r)
{
    int rc;

    *lock_r = libxl__lock_domain_userdata(gc, domid);
    if (!*lock_r) {
        LOGD(ERROR, domid, "Cannot lock the stored configuration");
        return ERROR_LOCK_FAIL;
    }

    rc = libxl__get_domain_configuration(gc, domid, d_config);
    if (rc && rc != ERROR_JSON_CONFIG_EMPTY)
        LOGD(ERROR, domid, "Cannot read the stored configuration");

    return rc;
}

static int restore_nodes(libxl__gc *gc, uint32_t domid, uint64_t old_nodes,
                         int own_soft)
{
    libxl_bitmap nodemap;
    uint64_t nodes;
    int rc;

    libxl_bitmap_init(&nodemap);

    rc = libxl__nodes_as_set(gc, domid, &nodes);
    if (rc || nodes == old_nodes) goto out;

    rc = libxl__mask_to_nodes(gc, old_nodes, &nodemap);
    if (rc) goto out;

    rc = libxl__set_nodeaffinity(gc, domid, &nodemap, own_soft);

 out:
    libxl_bitmap_dispose(&nodemap);
    return rc;
}

/* The caller has held the domain's userdata lock since it read d_config. */
static int choose(libxl__gc *gc, uint32_t domid, libxl_domain_config *d_config,
                  const libxl_bitmap *nodemap, bool by_hand)
{
    const char *path = libxl__numa_xs_path(gc, domid, XS_CHOICE);
    const int own_soft = d_config->b_info.num_vcpu_soft_affinity;
    uint64_t nodes = libxl__nodes_to_mask(nodemap), old_nodes;
    bool applied;
    int rc;

    /* Finish a choice that was cut short, before its note is overwritten. */
    rc = apply_note(gc, domid, d_config, &applied);
    if (rc) return rc;

    if (applied) {
        rc = libxl__set_domain_configuration(gc, domid, d_config);
        if (rc) return rc;
    }

    rc = libxl__nodes_as_set(gc, domid, &old_nodes);
    if (rc) return rc;

    rc = record_choice(gc, &d_config->b_info, nodes, by_hand);
    if (rc) return rc;

    rc = libxl__xs_write_checked(gc, XBT_NULL, path,
                                 GCSPRINTF("%"PRIx64" %d", nodes, by_hand));
    if (rc) return rc;

    rc = libxl__set_nodeaffinity(gc, domid, nodemap, own_soft);
    if (!rc)
        rc = libxl__set_domain_configuration(gc, domid, d_config);

    /*
     * After a failure, restore the old node affinity.  If that fails too, keep
     * the note, so that readers of the configuration see the nodes that Xen
     * has.
     */
    if (rc && restore_nodes(gc, domid, old_nodes, own_soft)) {
        LOGD(ERROR, domid, "Cannot undo a failed change of node affinity: the "
             "domain may keep the new nodes");
        return rc;
    }

    /* The call logs any failure.  A note that is left behind does no harm. */
    libxl__xs_rm_checked(gc, XBT_NULL, path);
    return rc;
}

int libxl_domain_choose_nodeaffinity(libxl_ctx *ctx, uint32_t domid,
                                     libxl_bitmap *nodemap, bool by_hand)
{
    GC_INIT(ctx);
    libxl_domain_config d_config;
    libxl__flock *lock;
    int rc;

    libxl_domain_config_init(&d_config);

    CTX_LOCK;

    rc = libxl__lock_config(gc, domid, &d_config, &lock);
    if (!rc)
        rc = choose(gc, domid, &d_config, nodemap, by_hand);
    else if (rc == ERROR_JSON_CONFIG_EMPTY) /* Not created by libxl. */
        rc = libxl__set_nodeaffinity(gc, domid, nodemap, 0);

    if (lock)
        libxl__unlock_file(lock);

    if (!rc)
        libxl__warn_unless_reachable(gc, domid, nodemap);

    CTX_UNLOCK;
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
