/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef __XEN_NODE_AFFINITY_H__
#define __XEN_NODE_AFFINITY_H__

#include <xen/nodemask.h>

struct domain;

#ifdef CONFIG_NODE_AFFINITY

/* Do the schedulers follow node affinity?  Set by "sched-numa". */
extern bool opt_sched_numa;

/*
 * Set a domain's node affinity, and send its vCPUs to their new home.  The
 * caller holds the cpupool lock.
 */
int sched_set_node_affinity(struct domain *d, const nodemask_t *nodes);
/* The same, after a change of the pnodes of the domain's virtual nodes. */
void sched_pnodes_changed(struct domain *d);

#else

#define opt_sched_numa false
#define sched_set_node_affinity domain_set_node_affinity

#endif

#endif /* __XEN_NODE_AFFINITY_H__ */
