/* SPDX-License-Identifier: LGPL-2.1-only */
/*
 * Level 1 of libxl's NUMA code: the one model of the host, and of a guest.
 * Nothing here changes either.  The levels are in xl-numa-placement(7).
 */
#ifndef LIBXL_NUMA_MODEL_H
#define LIBXL_NUMA_MODEL_H

#include "libxl_osdeps.h" /* must come before any other headers */

#include "libxl_internal.h"
#include "numa/policy/layout.h"

#define KB_A_PAGE     (XC_PAGE_SIZE / 1024)
#define KB_A_MIB      1024
#define LARGE_PAGE_KB 2048

#pragma GCC visibility push(hidden)

/*----- xen.c -----*/

uint64_t libxl__numa_mask(const libxl_bitmap *nodemap);
/* nodemap must be initialised.  What it held is disposed of. */
void libxl__numa_bitmap(libxl__gc *gc, uint64_t nodes, libxl_bitmap *nodemap);
/* For a message, such as "0,2". */
const char *libxl__numa_text(libxl__gc *gc, uint64_t nodes);
/* The path of a key under /libxl/DOMID/numa in xenstore. */
const char *libxl__numa_xs_path(libxl__gc *gc, uint32_t domid, const char *key);
uint64_t libxl__numa_clock_us(clockid_t clock);
#define numa_now_us() libxl__numa_clock_us(CLOCK_MONOTONIC)
#define numa_now_s()  (numa_now_us() / 1000000)

/*
 * Turns the errno of a hypercall into a libxl error.  It logs all but ERROR_NI
 * and ERROR_DOMAIN_NOTFOUND, and so does each function here that calls Xen.
 */
int libxl__numa_failed(libxl__gc *gc, uint32_t domid, const char *what);
/* Calls xc_domain_numa_stats.  Without those figures, all are 0: no error. */
int libxl__numa_stats(libxl__gc *gc, uint32_t domid, uint32_t scope,
                      uint32_t index, uint64_t *figures, uint32_t nr);
/* The same, for a scope that counts pages by node. */
int libxl__numa_memkb(libxl__gc *gc, uint32_t domid, uint32_t scope,
                      uint32_t index, uint64_t memkb_r[NUMA_MAX_NODES]);
/* The memory in pages of 2MiB or more.  It takes a call for each 4GiB. */
int libxl__numa_large_kb(libxl__gc *gc, uint32_t domid, uint64_t *memkb_r);

/* A guest's virtual nodes, as for xc_domain_setvnuma. */
typedef struct {
    uint32_t nr, nr_ranges, nr_vcpus;
    xen_vmemrange_t *ranges;
    unsigned int *distances, *of_vcpu;
} numa_topology;

/* The result is in the gc, and is NULL if the guest has no virtual nodes. */
int libxl__numa_read_topology(libxl__gc *gc, uint32_t domid,
                              numa_topology **topology_r);

/* Where Xen has been told to keep a guest. */
typedef struct {
    uint64_t nodes;             /* NUMA_ALL_NODES if Xen derives them. */
    uint32_t nr_pnodes;         /* 0 unless Xen follows the virtual nodes. */
    unsigned int pnodes[VNUMA_MAX_NODES];
} numa_homes;

/* *nodes_r is the node affinity, whether it is explicit or derived. */
int libxl__numa_read_homes(libxl__gc *gc, uint32_t domid, numa_homes *homes_r,
                           uint64_t *nodes_r);
uint64_t libxl__numa_pnodes(const numa_homes *homes);
bool libxl__numa_same_pnodes(const numa_homes *a, const numa_homes *b);
bool libxl__numa_same_homes(const numa_homes *a, const numa_homes *b);

/*----- lock.c -----*/

/*
 * Locks a file in the run directory, with LOCK_SH or LOCK_EX, and never waits.
 * Returns false if someone else holds it.  If the file cannot be made, this
 * warns, and returns true without a lock.
 */
bool libxl__numa_trylock(libxl__gc *gc, const char *name, int how,
                         libxl__carefd **lock_r);
bool libxl__numa_is_locked(libxl__gc *gc, const char *name);
/* Idempotent. */
void libxl__numa_unlock(libxl__carefd **lock);

/*----- host.c -----*/

#define NUMA_CLOSED_FILE XEN_LIB_DIR "/numa-closed-nodes"
/* Each node's size in MiB, when those nodes were closed. */
#define NUMA_LAYOUT_FILE NUMA_CLOSED_FILE ".layout"

/* Keys for libxl__numa_xs_path, which placement writes. */
#define NUMA_XS_VCPUS  "vcpus"  /* How many vcpus its config has online. */
#define NUMA_XS_NO_FIT "no-fit" /* Its nodes in hex, if no set fitted. */

typedef struct {
    uint32_t poolid;            /* LIBXL_CPUPOOL_POOLID_ANY: the whole host. */
    libxl_bitmap cpus;
    uint64_t nodes;             /* Those with one of its CPUs. */
    numa_host view;             /* Without the free memory. */
} numa_pool;

/* An operation reads this once, and passes it down.  It is all in the gc. */
typedef struct {
    /* Stock Xen keeps no figures, and does not schedule by node affinity. */
    bool has_figures, schedules;
    int nr_nodes, nr_cpus, nr_pools;
    uint64_t present, with_cpus;
    uint64_t size_kb[NUMA_MAX_NODES];
    struct { uint64_t node; int core; } *cpus; /* node: a mask, 0 if offline */
    numa_pool *pools;           /* The first is the whole host. */

    /* From libxl__numa_refresh_host. */
    uint64_t closed;
    uint64_t free_kb[NUMA_MAX_NODES];
    /* What a ballooned dom0 could add: see libxl__numa_refresh_room. */
    uint64_t spare_kb[NUMA_MAX_NODES];

    /* From libxl__numa_read_load, in order of domid. */
    struct numa_load { uint32_t domid, poolid; numa_domain load; } *loads;
    int nr_loads;
} libxl__numa_host;

/* On a host with one node, nothing is placed, claimed or borrowed. */
bool libxl__numa_is_one_node(libxl__gc *gc);
/* Reads all but the load, which takes time for each domain. */
int libxl__numa_read_host(libxl__gc *gc, libxl__numa_host **host_r);
int libxl__numa_read_load(libxl__gc *gc, libxl__numa_host *host);
/* Reads the closed nodes and the free memory again.  domid's claim is free. */
int libxl__numa_refresh_host(libxl__gc *gc, libxl__numa_host *host,
                             uint32_t domid);
uint64_t libxl__numa_closed_nodes(libxl__gc *gc);
/* Do the closed nodes' numbers stand for other memory than they did? */
bool libxl__numa_layout_has_changed(libxl__gc *gc,
                                    const libxl__numa_host *host);
/* Counts the domain's load on these nodes from now on. */
void libxl__numa_shift_load(libxl__numa_host *host, uint32_t domid,
                            uint64_t nodes);

/* The whole host stands for a cpupool that is unknown. */
numa_pool *libxl__numa_pool(const libxl__numa_host *host, uint32_t poolid);
libxl_bitmap libxl__numa_no_cpus(libxl__gc *gc);
/* Counts by node the cpupool's CPUs and cores that are in hard, unless NULL. */
void libxl__numa_count_cpus(const libxl__numa_host *host, const numa_pool *pool,
                            const libxl_bitmap *hard,
                            uint32_t cpus_r[NUMA_MAX_NODES],
                            uint32_t cores_r[NUMA_MAX_NODES]);
/*
 * The host as the policies see it for domain domid, in this cpupool and with
 * this hard affinity.  Its own load is left out.  The result is in the gc.
 */
numa_host *libxl__numa_view(libxl__gc *gc, const libxl__numa_host *host,
                            uint32_t poolid, const libxl_bitmap *hard,
                            uint32_t domid);
/* A copy of the view, with dom0's spare memory counted as free. */
numa_host *libxl__numa_with_spare(libxl__gc *gc, const libxl__numa_host *host,
                                  const numa_host *view);

/*----- wishes.c -----*/

/* What a guest's config asks for. */
typedef struct {
    bool by_hand;               /* It has a nodemap. */
    bool strict, opted_out;
    enum { NUMA_VNUMA_DEFAULT, NUMA_VNUMA_AUTO, NUMA_VNUMA_NONE } vnuma;
    uint64_t strict_vnodes;     /* A mask of the virtual nodes. */
    uint64_t auto_nodes;        /* What libxl may choose from. */
    int own_soft, own_hard;     /* So many vcpus have such an affinity. */
} numa_wishes;

numa_wishes libxl__numa_wishes(const libxl_domain_config *d_config);
void libxl__numa_wish_auto_nodes(libxl__gc *gc, libxl_domain_config *d_config,
                                 uint64_t nodes);
/* Marks the config's virtual nodes as libxl's own layout. */
void libxl__numa_wish_auto_vnuma(libxl__gc *gc, libxl_domain_config *d_config);
/* The hard affinity that all of the vcpus have, or NULL. */
const libxl_bitmap *libxl__numa_hard(const libxl_domain_build_info *info);
/* Unlike libxl_defbool_val, this takes a setting that has its default. */
bool libxl__numa_is_set_to(libxl_defbool setting, bool value);
/* The setting that rules out automatic vNUMA, or only its default, or NULL. */
const char *libxl__numa_against_vnuma(const libxl_domain_config *d_config,
                                      bool is_asked_for);

/*----- guest.c -----*/

/* The cpupool and a vcpu's affinities all outrank the node affinity. */
typedef struct {
    uint64_t allowed;           /* Nodes in the hard affinity and cpupool. */
    uint64_t nodes;             /* Those that it can be made to prefer. */
    bool pinned;                /* The hard affinity omits part of the pool. */
    bool soft;                  /* Its own soft affinity is its home. */
} numa_reach;

typedef struct {
    bool online;
    libxl_bitmap hard;
    /* Stock tools copy a vcpu's nodes into its soft affinity. */
    enum { NUMA_SOFT_NONE, NUMA_SOFT_COPY, NUMA_SOFT_OWN } soft;
    numa_reach reach;
    uint64_t figures[XEN_NUMA_VCPU_WAIT_NS + 1];
    uint64_t node_ns[NUMA_MAX_NODES];
} numa_vcpu;

/* Some vcpus, the memory that they use, and the nodes that both belong on. */
typedef struct {
    uint64_t nodes;
    uint64_t memkb, kb_on[NUMA_MAX_NODES];
    uint32_t vcpus, online;
    numa_reach reach;           /* The union over the vcpus. */
    libxl_bitmap hard;          /* Likewise. */
    uint64_t always;            /* The nodes that every vcpu may run on. */
    /* Sums over the vcpus. */
    uint64_t figures[XEN_NUMA_VCPU_WAIT_NS + 1];
    uint64_t node_ns[NUMA_MAX_NODES];
} numa_part;

typedef struct {
    uint32_t domid;
    xc_domaininfo_t info;
    const numa_pool *pool;
    bool has_figures;
    int config_rc;              /* From reading the stored configuration. */
    numa_wishes wishes;
    uint64_t max_memkb;         /* In the stored configuration, as are these. */
    bool restarts;              /* After a reboot. */
    const char *against_vnuma;  /* Why it would then get no virtual nodes. */
    numa_homes homes;
    numa_vcpu *vcpus;

    /* A part for each virtual node that Xen follows.  Or else one: whole. */
    numa_part whole, *parts;
    int nr_parts;
    numa_topology *topology;    /* NULL if whole is the one part. */
} numa_guest;

#define numa_for_each_part(part, g) \
    for ((part) = (g)->parts; (part) < (g)->parts + (g)->nr_parts; (part)++)

static inline numa_part *numa_part_of(const numa_guest *g, int vcpu)
{
    return &g->parts[g->topology ? g->topology->of_vcpu[vcpu] : 0];
}

/* The result is in the gc. */
int libxl__numa_read_guest(libxl__gc *gc, const libxl__numa_host *host,
                           uint32_t domid, numa_guest **guest_r);
/* These two read something again, and allocate nothing. */
int libxl__numa_refresh_homes(libxl__gc *gc, numa_guest *g);
int libxl__numa_refresh_memory(libxl__gc *gc, numa_guest *g);
/* Makes g as the guest would be without a hard or a soft affinity. */
void libxl__numa_imagine_unpinned(numa_guest *g);
/* Gives the guest a part, without memory, for each of these virtual nodes. */
void libxl__numa_divide(libxl__gc *gc, numa_guest *g, numa_topology *topology);

uint64_t libxl__numa_kb_outside(const numa_part *part, uint64_t nodes);
/* The nodes that hold at least 1% of the guest's memory. */
uint64_t libxl__numa_memory_nodes(const numa_guest *g);
/*
 * Calls vnuma_map for the guest's parts, which start from the pnodes in homes
 * if that has any.  Returns how much free memory the new pnodes lack.
 */
uint64_t libxl__numa_map(libxl__gc *gc, const numa_host *view,
                         const numa_guest *g, uint64_t nodes, bool spread,
                         numa_homes *homes);

/*----- obstacle.c -----*/

/* What keeps vcpus with this reach from preferring any of the nodes. */
libxl_numa_reason libxl__numa_vcpu_obstacle(const numa_guest *g,
                                            const numa_reach *reach,
                                            uint64_t nodes);
/* Does a toolstack other than xl, such as libvirt, have the domain? */
bool libxl__numa_has_other_toolstack(libxl__gc *gc, uint32_t domid);
/* What keeps the memory from moving: in place or, if allowed, by migration. */
libxl_numa_reason libxl__numa_memory_obstacle(libxl__gc *gc,
                                              const numa_guest *g,
                                              bool may_migrate);
/* What keeps libxl from giving the part other nodes of its own accord. */
libxl_numa_reason libxl__numa_policy_obstacle(const numa_guest *g,
                                              const numa_part *part);
/* The nodes that libxl must not choose for the part. */
uint64_t libxl__numa_off_limits(const libxl__numa_host *host,
                                const numa_guest *g, const numa_part *part);

/* Held throughout a move of the domain. */
#define NUMA_MOVE_LOCK(domid) GCSPRINTF("move.%"PRIu32, domid)

#pragma GCC visibility pop

#endif /* LIBXL_NUMA_MODEL_H */
