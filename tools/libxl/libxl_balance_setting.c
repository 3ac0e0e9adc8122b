/* SPDX-License-Identifier: LGPL-2.1-only */
/* Whether the NUMA balancer may move a domain, or copy its memory. */

#include "libxl_osdeps.h" /* must come before any other headers */

#include "libxl_internal.h"
#include "libxl_numa_setting.h"

#define BALANCE_KEY "node-balance"
#define BALANCE_OFF "0"

bool libxl_domain_config_has_node_balance(const libxl_domain_config *d_config)
{
    return strcmp(libxl__config_setting(d_config, BALANCE_KEY), BALANCE_OFF);
}

void libxl_domain_config_set_node_balance(libxl_ctx *ctx,
                                          libxl_domain_config *d_config,
                                          bool balance)
{
    GC_INIT(ctx);

    libxl__config_set_setting(gc, d_config, BALANCE_KEY,
                              balance ? NULL : BALANCE_OFF);

    GC_FREE;
}

int libxl_domain_set_node_balance(libxl_ctx *ctx, uint32_t domid, bool balance)
{
    GC_INIT(ctx);
    int rc;

    rc = libxl__store_setting(gc, domid, BALANCE_KEY,
                              balance ? NULL : BALANCE_OFF);

    GC_FREE;
    return rc;
}

int libxl_domain_get_node_balance(libxl_ctx *ctx, uint32_t domid,
                                  bool *balance_r)
{
    GC_INIT(ctx);
    libxl_domain_config d_config;
    int rc;

    libxl_domain_config_init(&d_config);

    rc = libxl__peek_at_config(gc, domid, &d_config);
    *balance_r = libxl_domain_config_has_node_balance(&d_config);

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
