/* SPDX-License-Identifier: LGPL-2.1-only */
#ifndef XL_NUMA_MONITOR_H
#define XL_NUMA_MONITOR_H

#include "xl_json.h"

/* Parts of "xl numa-list -j". */
void json_domain_status(yajl_gen json, const libxl_domain_numa_status *status,
                        int nr_nodes);
void json_balancer(yajl_gen json);

/* "xl numa-list --prometheus".  Returns the exit status. */
int print_prometheus(const uint32_t *domids, int nr);

#endif /* XL_NUMA_MONITOR_H */

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
