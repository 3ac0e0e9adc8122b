/* SPDX-License-Identifier: LGPL-2.1-only */
/* What "xl numa-balance" has seen of the host. */
#ifndef XL_BALANCE_WATCH_H
#define XL_BALANCE_WATCH_H

#include <libxl.h>

#include "xl_balance_policy.h"

struct watched_domain {
    uint32_t domid, poolid;
    libxl_uuid uuid;
    balance_guest guest;
    unsigned int samples;
    double seen_at;
    uint64_t run_ns, away_ns;
    uint64_t stuck_kb;      /* Outside its nodes, and did not move ... */
    double stuck_at;        /* ... when it was last tried. */
    const char *left_alone; /* Why it keeps its nodes, or NULL. */
    const char *logged;     /* For the caller: the last such reason given. */
};

struct watched_pool {
    uint32_t poolid;
    balance_node nodes[BALANCE_NODES];
    uint64_t free_kb[BALANCE_NODES][BALANCE_SAMPLES]; /* The latest is first. */
};

/* Zeroed at first. */
struct watch {
    struct watched_domain *domains;
    struct watched_pool *pools;
    int nr_domains, nr_pools;
};

/* Takes another sample. */
int watch_host(struct watch *watch);
/* Sets the nodes' free memory to what it is just now, and their cores. */
int read_memory(balance_node nodes[BALANCE_NODES]);
/* Has anything changed, since the last sample, that decides where it may go? */
bool has_changed(const struct watched_domain *w);

#endif /* XL_BALANCE_WATCH_H */

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
