/* SPDX-License-Identifier: LGPL-2.1-only */
#ifndef XL_NUMA_MOVE_H
#define XL_NUMA_MOVE_H

#include <libxl.h>

/* Completes the sentence "Cannot move the domain because ...". */
const char *obstacle_text(libxl_numa_reason obstacle);

/* Keeps libxl's progress messages for a terminal, and for "xl -t". */
void hide_progress_from_logs(void);

/* Prints what moved, what stayed and why.  rc is that of the move. */
void print_move_report(uint32_t domid, const libxl_numa_move_report *report,
                       int rc);

/* Exits unless text is a whole number from 1 to most. */
uint32_t parse_count(const char *what, const char *text, uint32_t most);

#endif /* XL_NUMA_MOVE_H */

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
