/* SPDX-License-Identifier: LGPL-2.1-only */
/* Strict nodes: a domain that must not get memory from any other node. */

#include "libxl_osdeps.h" /* must come before any other headers */

#include "libxl_internal.h"

/*
 * The ABI forbids growing a structure that callers allocate.  So the strict
 * setting is stored as a key and value in c_info.xsdata, which older versions
 * of libxl preserve.
 */
#define STRICT_KEY   "node-memory"
#define STRICT_VALUE "strict"

bool libxl_domain_config_has_strict_nodes(const libxl_domain_config *d_config)
{
    char **pair;

    for (pair = d_config->c_info.xsdata; pair && pair[0]; pair += 2) {
        if (!strcmp(pair[0], STRICT_KEY) && pair[1] &&
            !strcmp(pair[1], STRICT_VALUE))
            return true;
    }

    return false;
}

void libxl_domain_config_set_strict_nodes(libxl_ctx *ctx,
                                          libxl_domain_config *d_config)
{
    GC_INIT(ctx);
    libxl_key_value_list *list = &d_config->c_info.xsdata;
    int used = 2 * libxl_key_value_list_length(list);

    if (!libxl_domain_config_has_strict_nodes(d_config)) {
        *list = libxl__realloc(NOGC, *list, (used + 3) * sizeof(**list));
        (*list)[used] = libxl__strdup(NOGC, STRICT_KEY);
        (*list)[used + 1] = libxl__strdup(NOGC, STRICT_VALUE);
        (*list)[used + 2] = NULL;
    }

    GC_FREE;
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
