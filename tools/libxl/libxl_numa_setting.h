/* SPDX-License-Identifier: LGPL-2.1-only */
/* A domain's NUMA settings.  Include after libxl_internal.h. */
#ifndef LIBXL_NUMA_SETTING_H
#define LIBXL_NUMA_SETTING_H

#include "libxl_nodes.h"

/* As libxl__config_set_setting, in a running domain's stored configuration. */
_hidden int libxl__store_setting(libxl__gc *gc, uint32_t domid, const char *key,
                                 const char *value);

/* The nodes that automatic placement may choose: all, unless limited. */
_hidden uint64_t libxl__auto_nodes(const libxl_domain_config *d_config);

#endif /* LIBXL_NUMA_SETTING_H */

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
