/* SPDX-License-Identifier: LGPL-2.1-only */
#ifndef XL_MOVE_REPORT_H
#define XL_MOVE_REPORT_H

#include <stdio.h>

#include <libxl.h>

/* These complete the sentence "Cannot move the domain because ...". */
const char *obstacle_text(libxl_numa_reason obstacle);
const char *error_text(int rc);
/* For a move that has ended with rc.  NULL if that is 0. */
const char *why_stopped(const libxl_numa_move_report *report, int rc);

/* Keeps libxl's progress messages for a terminal, and for "xl -t". */
void hide_progress_from_logs(void);

/* Prints what moved, what stayed and why.  why is from why_stopped(). */
void print_move_report(FILE *out, uint32_t domid,
                       const libxl_numa_move_report *report, const char *why);

/* Exits unless text is a whole number from 1 to most. */
uint32_t parse_count(const char *what, const char *text, uint32_t most);

#endif /* XL_MOVE_REPORT_H */

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
