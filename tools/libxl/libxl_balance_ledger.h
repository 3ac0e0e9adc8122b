/* SPDX-License-Identifier: LGPL-2.1-only */
/* What the NUMA balancer has done.  Include after libxl_internal.h. */
#ifndef LIBXL_BALANCE_LEDGER_H
#define LIBXL_BALANCE_LEDGER_H

/* Only the holder of the balancer's lock may call this. */
_hidden void libxl__ledger_add(libxl__gc *gc, uint64_t moved_kb, bool failed);

/* What limits still allows, after the moves of the last hour. */
typedef struct {
    uint64_t moves, memkb;
} libxl__balance_budget;

_hidden libxl__balance_budget libxl__ledger_budget(
    libxl__gc *gc, const libxl_numa_balance_limits *limits);

#endif /* LIBXL_BALANCE_LEDGER_H */

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
