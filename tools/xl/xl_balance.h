/* SPDX-License-Identifier: LGPL-2.1-only */
/* The parts of "xl numa-balance". */
#ifndef XL_BALANCE_H
#define XL_BALANCE_H

#include <libxl.h>

#define BALANCE_MOST_INTERVAL 3600
#define BALANCE_MOST_RATE     (1 << 20)

struct balance_settings {
    uint32_t interval, rate;
    libxl_numa_balance_limits limits;
    bool json, dry_run;
};

/*
 * Changes the settings that the file names.  With a NULL path, reads the
 * default file if there is one.  Prints the cause of a failure.
 */
bool read_balance_config(const char *path, struct balance_settings *s);

/* Each of these writes one entry of the log, as text or as a line of JSON. */
void log_balance_start(const struct balance_settings *s, bool watch);
void log_balance_event(const struct balance_settings *s,
                       const libxl_numa_balance_event *e);
void log_balance_stop(const struct balance_settings *s);

#endif /* XL_BALANCE_H */

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
