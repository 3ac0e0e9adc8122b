/* SPDX-License-Identifier: LGPL-2.1-only */
/* What the NUMA balancer has done.  Include after libxl_internal.h. */
#ifndef LIBXL_BALANCE_LEDGER_H
#define LIBXL_BALANCE_LEDGER_H

#include "libxl_balance_policy.h"

/* Only the holder of the balancer's lock may call this. */
_hidden void libxl__ledger_add(libxl__gc *gc, uint64_t moved_kb, bool failed);

/*
 * As balance_plan, but only what the hourly limits allow after the moves of the
 * last hour.  This changes guests[].
 */
_hidden int libxl__plan_within_budget(libxl__gc *gc,
                                      const libxl_numa_balance_limits *limits,
                                      const balance_terms *terms,
                                      const balance_node nodes[NUMA_MAX_NODES],
                                      balance_guest *guests, int nr,
                                      balance_move moves[BALANCE_MOVES]);

#endif /* LIBXL_BALANCE_LEDGER_H */

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
