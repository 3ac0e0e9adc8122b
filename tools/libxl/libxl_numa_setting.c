/* SPDX-License-Identifier: LGPL-2.1-only */
/* The nodes that placement may choose for a domain, and storing a setting. */

#include "libxl_osdeps.h" /* must come before any other headers */

#include "libxl_internal.h"
#include "libxl_numa_setting.h"

/* The value is the nodes in hex. */
#define AUTO_NODES_KEY "auto-nodes"

int libxl__store_setting(libxl__gc *gc, uint32_t domid, const char *key,
                         const char *value)
{
    libxl_domain_config d_config;
    libxl__flock *lock;
    int rc;

    libxl_domain_config_init(&d_config);

    CTX_LOCK;

    rc = libxl__lock_config(gc, domid, &d_config, &lock);
    if (rc == ERROR_JSON_CONFIG_EMPTY)
        LOGD(ERROR, domid, "The domain has no stored configuration to change");
    if (rc) goto out;

    libxl__config_set_setting(gc, &d_config, key, value);
    rc = libxl__set_domain_configuration(gc, domid, &d_config);

 out:
    if (lock)
        libxl__unlock_file(lock);
    CTX_UNLOCK;
    libxl_domain_config_dispose(&d_config);
    return rc;
}

uint64_t libxl__auto_nodes(const libxl_domain_config *d_config)
{
    const char *value = libxl__config_setting(d_config, AUTO_NODES_KEY);

    return strtoull(value, NULL, 16) ?: NUMA_ALL_NODES;
}

static const char *auto_nodes_value(libxl__gc *gc, const libxl_bitmap *nodemap)
{
    uint64_t nodes = libxl__nodes_to_mask(nodemap);

    return nodes && !libxl_bitmap_is_full(nodemap) ? GCSPRINTF("%"PRIx64, nodes)
                                                   : NULL;
}

void libxl_domain_config_set_auto_nodes(libxl_ctx *ctx,
                                        libxl_domain_config *d_config,
                                        const libxl_bitmap *nodemap)
{
    GC_INIT(ctx);

    libxl__config_set_setting(gc, d_config, AUTO_NODES_KEY,
                              auto_nodes_value(gc, nodemap));

    GC_FREE;
}

int libxl_domain_set_auto_nodes(libxl_ctx *ctx, uint32_t domid,
                                const libxl_bitmap *nodemap)
{
    GC_INIT(ctx);
    int rc;

    rc = libxl__store_setting(gc, domid, AUTO_NODES_KEY,
                              auto_nodes_value(gc, nodemap));

    GC_FREE;
    return rc;
}

int libxl_domain_get_auto_nodes(libxl_ctx *ctx, uint32_t domid,
                                libxl_bitmap *nodemap_r)
{
    GC_INIT(ctx);
    libxl_domain_config d_config;
    int rc;

    libxl_domain_config_init(&d_config);

    rc = libxl__peek_at_config(gc, domid, &d_config);
    if (!rc)
        rc = libxl__mask_to_nodes(gc, libxl__auto_nodes(&d_config), nodemap_r);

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
