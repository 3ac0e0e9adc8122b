/* SPDX-License-Identifier: LGPL-2.1-only */
/* Level 3 of libxl's NUMA code: placing a new guest, and moving one. */
#ifndef LIBXL_NUMA_OPERATION_H
#define LIBXL_NUMA_OPERATION_H

#include "numa/change/change.h"

#pragma GCC visibility push(hidden)

/*----- site.c -----*/

/* Where a new guest is to go.  Creation and prediction both work this out. */
typedef struct {
    /* From libxl__numa_describe. */
    libxl_domain_config *d_config;
    uint32_t domid;
    numa_wishes wishes;
    numa_request asked;         /* asked.nodes is 0 if libxl is to choose. */
    bool restoring;
    bool may_lay_out;           /* It wants virtual nodes, and can have them. */
    const char *against_vnuma;  /* Unless NULL, why it cannot. */
    bool lacks_pnodes;          /* Its config lists some, without pnodes. */

    /* From libxl__numa_survey. */
    numa_request request;
    numa_host view;
    uint64_t fewer;             /* Of asked.nodes, some that would do, or 0. */
    bool lays_out;              /* It gets a virtual node on each node. */
    bool may_spill;             /* request.whole is only for their sake. */

    /* From libxl__numa_decide. */
    numa_choice choice;
    uint64_t nodes;
    uint64_t first_nodes;       /* Those of them that the build fills first. */
    bool no_fit;                /* No set of nodes fits, so nodes is a guess. */
    const char *refusal;        /* Why it cannot be built, or NULL. */
    vnuma_share vnodes[NUMA_MAX_NODES];
    int nr_vnodes;
    uint64_t take_kb[NUMA_MAX_NODES]; /* What each node is to provide. */
} numa_site;

/* d_config has had its defaults filled in. */
int libxl__numa_describe(libxl__gc *gc, const libxl__numa_host *host,
                         libxl_domain_config *d_config, uint32_t domid,
                         bool restoring, numa_site *site);
/* These two change only the site, so they can be repeated. */
void libxl__numa_survey(libxl__gc *gc, const libxl__numa_host *host,
                        numa_site *site);
int libxl__numa_decide(libxl__gc *gc, numa_site *site);
/* The best of these nodes that would hold all of the request, or else 0. */
uint64_t libxl__numa_needed(libxl__gc *gc, const numa_host *view,
                            numa_request request, uint64_t nodes);
/* Takes memkb out of left as Xen's allocator will, and adds it to taken_kb. */
void libxl__numa_take(numa_host *left, uint64_t nodes, uint64_t memkb,
                      uint64_t taken_kb[NUMA_MAX_NODES]);
/* Puts the virtual nodes that were decided on into the config. */
void libxl__numa_write_vnodes(libxl__gc *gc, const numa_site *site);
/* Its node, or -1 if that is unknown.  Fills in the address of a named one. */
int libxl__numa_device_node(libxl__gc *gc, libxl_device_pci *pci);

/*----- warn.c -----*/

/* Says that the device is far from these nodes, or returns NULL. */
const char *libxl__numa_far_device(libxl__gc *gc, const numa_host *view,
                                   uint64_t nodes, libxl_device_pci pci);
/* For a site that has been decided on. */
void libxl__numa_warn_of_site(libxl__gc *gc, const numa_site *site);

/*----- place.c -----*/

/* A build can stall for this many seconds, and keep its claim. */
#define NUMA_BUILD_CLAIM_S 60

struct libxl__numa_placement {
    numa_wait wait;
    numa_site site;
    libxl__domain_create_state *dcs;
    libxl__numa_placed_cb *callback;
    bool claims;
    int races_lost;
    uint64_t hoped_for;         /* Its nodes, if dom0 gave all that it has. */
    numa_guest *restored;       /* With the virtual nodes of its stream. */
};

/*----- reboot.c -----*/

/* The nodes that a guest had before it began to reboot, or 0 if it has not. */
uint64_t libxl__numa_last_nodes(libxl__gc *gc, const libxl_uuid *uuid);

/*----- goal.c -----*/

typedef enum {
    NUMA_GATHER,                /* Keep the nodes. */
    NUMA_TO_NODES,              /* Go to .nodes. */
    NUMA_TO_PNODES,             /* The virtual nodes in .parts go to .pnodes. */
    NUMA_AFRESH,                /* Go where placement would put the guest. */
    NUMA_EVICT,                 /* Leave the nodes that it must not be on. */
} numa_aim;

/* One guest's move.  The caller fills in the order, and zeroes the rest. */
typedef struct {
    /* The order. */
    uint32_t domid;
    numa_aim aim;
    uint64_t nodes;             /* With NUMA_AFRESH: new auto nodes, or 0. */
    uint32_t parts;
    unsigned int pnodes[VNUMA_MAX_NODES];
    bool by_hand;               /* With NUMA_TO_NODES. */
    bool partial;               /* Move as much as there is room for. */
    bool may_migrate, dry_run;
    bool as_if_unpinned;        /* With dry_run. */
    libxl_numa_move_report *report_r; /* Unless NULL, gets the report too. */
    const numa_guest *seen;     /* Unless NULL, it must still be like this. */

    /* From libxl__numa_plan_move. */
    libxl__carefd *lock;        /* Or from a caller that has waited for it. */
    numa_guest *g;
    libxl_numa_move_check check;
    bool chooses;               /* The goal and the wishes are to be stored. */
    numa_homes goal;
    numa_wishes wishes;
    uint64_t onto;              /* The nodes that memory may stay on. */
    uint64_t forbidden;         /* If one of these closes, the move ends. */
    uint64_t moving_kb;         /* The size of the parts that change nodes. */
    bool even;                  /* Each node is to have an even share. */

    /* From libxl__numa_measure. */
    uint64_t away_kb;           /* Not where it belongs. */
    uint64_t uneven_kb;         /* Beyond an even share. */
    uint64_t need_kb[NUMA_MAX_NODES]; /* What must come from just that node. */

    /* The outcome. */
    libxl_numa_move_report report;
    int rc;
    bool has_chosen;

    /* Private to move.c. */
    enum { NUMA_MOVE_PLANNED, NUMA_MOVE_COPYING, NUMA_MOVE_ENDED } phase;
    struct {
        bool is_set, had_chosen;
        numa_homes homes;
        numa_wishes wishes;
        uint64_t moved_kb;
    } undo;
    struct xen_domctl_numa_move op;
    int pass;
    uint64_t all_moved_kb;      /* By all guests, when its last pass ended. */
} numa_move;

/*
 * Locks and reads the guest, and works out the goal.  What prevents the move is
 * in m->check, and is no error.  The caller refreshes the host first, and calls
 * libxl__numa_unlock on m->lock at the end.  The results are in the gc.
 */
int libxl__numa_plan_move(libxl__gc *gc, libxl__numa_host *host, numa_move *m);
/* The best of the nodes in within for all of a running guest, or else 0. */
uint64_t libxl__numa_afresh(libxl__gc *gc, const libxl__numa_host *host,
                            const numa_guest *g, uint64_t within,
                            uint64_t barred, uint64_t closed);
/* Works out what is left to do, from the guest's memory as last read. */
void libxl__numa_measure(numa_move *m);
/* What the move is to take from each node.  Returns how much the view lacks. */
uint64_t libxl__numa_demand(const numa_move *m, const numa_host *view,
                            uint64_t memkb_r[NUMA_MAX_NODES]);
/* Updates the host's model for a move that has been planned, or has ended. */
void libxl__numa_count_move(libxl__gc *gc, libxl__numa_host *host,
                            const numa_move *m);

/*----- move.c -----*/

/* Gives the guest the next homes on the way to the goal. */
int libxl__numa_advance(libxl__gc *gc, const libxl__numa_host *host,
                        numa_move *m);
/* Ends the move with rc.  A failure undoes any advance that gained nothing. */
void libxl__numa_end_move(libxl__gc *gc, const libxl__numa_host *host,
                          numa_move *m, int rc);
/*
 * Claims memory for moves that are planned and have no obstacle, and makes them
 * by turns.  Each has its own rc.  It completes the ao with one that failed.
 */
void libxl__numa_start_moves(libxl__egc *egc, libxl__ao *ao,
                             libxl__numa_host *host, numa_move *moves, int nr,
                             uint32_t mib_per_s, bool borrows);
/* The same in an ao of its own, so it must not be called from within one. */
int libxl__numa_make_moves(libxl_ctx *ctx, libxl__numa_host *host,
                           numa_move *moves, int nr, uint32_t mib_per_s,
                           bool borrows);

/*----- request.c -----*/

/* The id of another domain that has the guest's UUID, or INVALID_DOMID. */
uint32_t libxl__numa_successor(libxl__gc *gc, const numa_guest *g);

#pragma GCC visibility pop

#endif /* LIBXL_NUMA_OPERATION_H */
