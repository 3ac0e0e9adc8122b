/* SPDX-License-Identifier: LGPL-2.1-only */
/* Strict nodes: a domain that must not get memory from any other node. */

#include "libxl_osdeps.h" /* must come before any other headers */

#include "libxl_internal.h"
#include "libxl_nodes.h"

#define STRICT_KEY   "node-memory"
#define STRICT_VALUE "strict"

bool libxl_domain_config_has_strict_nodes(const libxl_domain_config *d_config)
{
    return !strcmp(libxl__config_setting(d_config, STRICT_KEY), STRICT_VALUE);
}

void libxl_domain_config_set_strict_nodes(libxl_ctx *ctx,
                                          libxl_domain_config *d_config)
{
    GC_INIT(ctx);

    libxl__config_set_setting(gc, d_config, STRICT_KEY, STRICT_VALUE);

    GC_FREE;
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
