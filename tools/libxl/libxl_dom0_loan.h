/* SPDX-License-Identifier: LGPL-2.1-only */
/* Borrowing memory from dom0.  Include after libxl_internal.h. */
#ifndef LIBXL_DOM0_LOAN_H
#define LIBXL_DOM0_LOAN_H

/* A dom0 that is this near to its target has reached it. */
#define DOM0_SLACK_KB 1024

typedef struct {
    uint64_t target_kb, current_kb;
    uint64_t floor_kb;          /* Borrowing must not go below this. */
} libxl__dom0_memory;

_hidden int libxl__dom0_read_memory(libxl__gc *gc, libxl__dom0_memory *dom0);

/*
 * Lowers dom0's target, and does not wait for dom0.  The caller holds
 * the placement lock, and a reservation for as long as it needs the loan.
 */
_hidden int libxl__dom0_borrow(libxl__gc *gc, uint64_t memkb);

#endif /* LIBXL_DOM0_LOAN_H */

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
