/* SPDX-License-Identifier: LGPL-2.1-only */
/* Level 4: what is badly placed, why, and how to mend it. */
#ifndef LIBXL_NUMA_CHECK_H
#define LIBXL_NUMA_CHECK_H

#include "numa/operation/operation.h"

#pragma GCC visibility push(hidden)

#define CAUSE(name) LIBXL_NUMA_CAUSE_##name

/*----- cause.c -----*/

/* In thousandths.  Pinning one vcpu of 16 away is just enough. */
#define NUMA_LEAST_REMOTE 50

/* These nodes, and those near one of them. */
uint64_t libxl__numa_near(const libxl__numa_host *host, uint64_t nodes);
/* Is each of these nodes near all of the others? */
bool libxl__numa_are_close(const libxl__numa_host *host, uint64_t nodes);
/* The nodes that the online vcpus prefer or, failing that, may run on. */
uint64_t libxl__numa_vcpu_nodes(const numa_guest *g);
/* The CPUs of these nodes that the guest may use. */
uint32_t libxl__numa_threads(const libxl__numa_host *host, const numa_guest *g,
                             uint64_t nodes);
/* For each part with vcpus, the node with CPUs that has most of its memory. */
uint64_t libxl__numa_main_nodes(const libxl__numa_host *host,
                                const numa_guest *g);
/*
 * If its own cpupool lacks the main nodes, another that has CPUs there for all
 * of its vcpus, or as many as it has now.  Or NULL.
 */
const numa_pool *libxl__numa_better_pool(const libxl__numa_host *host,
                                         const numa_guest *g);
/* The share of its memory that is far from where its vcpus prefer to run. */
uint32_t libxl__numa_remote_share(const libxl__numa_host *host,
                                  const numa_guest *g);
/* Is it an ordinary guest, and not one of the host's own domains? */
bool libxl__numa_is_checked(const numa_guest *g);
/* What is wrong with the guest's own nodes, whatever the load. */
libxl_numa_cause libxl__numa_cause(const libxl__numa_host *host,
                                   const numa_guest *g);

/*----- remedy.c -----*/

#define STEP(name) LIBXL_NUMA_STEP_KIND_##name

void libxl__numa_add_step(libxl__gc *gc, libxl_numa_finding *f,
                          libxl_numa_step_kind kind, uint32_t domid,
                          uint64_t nodes, uint32_t poolid);
/*
 * These add steps to f, if they find any.  host has its load and its room read.
 * A move is counted there, so that the next remedy does not rely on its room.
 */
void libxl__numa_find_remedy(libxl__gc *gc, libxl__numa_host *host,
                             const numa_guest *g, libxl_numa_finding *f);
/* Returns whether libxl would move the guest off these nodes. */
bool libxl__numa_send_away(libxl__gc *gc, libxl__numa_host *host,
                           const numa_guest *g, uint64_t nodes,
                           libxl_numa_finding *f);
/* The open nodes with CPUs, none of which is in a cpupool. */
uint64_t libxl__numa_unused_nodes(const libxl__numa_host *host);

/*----- crowd.c -----*/

/* Has the guest lately run far from its memory for a good part of its time? */
bool libxl__numa_has_roamed(libxl__gc *gc, const numa_guest *g);
/*
 * Watches all of the host's guests for a second.  found_r[i] gets a finding for
 * guests[i] if that ran far from its crowded node.  host is as for a remedy.
 */
void libxl__numa_find_crowds(libxl__gc *gc, libxl__numa_host *host,
                             numa_guest *const *guests, int nr,
                             libxl_numa_finding *found_r);

/*----- check.c -----*/

/* Fills in f for a result of libxl__numa_cause.  This changes host's room. */
int libxl__numa_explain(libxl__gc *gc, libxl__numa_host *host,
                        const numa_guest *g, libxl_numa_cause cause,
                        libxl_numa_finding *f);

#pragma GCC visibility pop

#endif /* LIBXL_NUMA_CHECK_H */

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
