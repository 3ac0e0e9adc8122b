/* SPDX-License-Identifier: LGPL-2.1-only */
/* Working out where a move is to leave a domain's memory, and what it takes. */

#include "libxl_osdeps.h" /* must come before any other headers */

#include "libxl_internal.h"
#include "libxl_numa_move.h"
#include "libxl_numa_wait.h"

/* A node may have this much over an even share without being relieved of it. */
#define EVEN_SLACK_KB 4096

static int map_vnodes(libxl__gc *gc, libxl__move_goal *goal)
{
    vnuma_part *parts;
    numa_host *host;
    int i, rc;

    rc = libxl__vnodes_parts(gc, goal->domid, goal->vnodes, &parts);
    if (rc) return rc;

    GCNEW(host);
    rc = libxl__numa_snapshot(gc, LIBXL_CPUPOOL_POOLID_ANY, NULL, goal->domid,
                              host);
    if (rc) return rc;

    rc = libxl__numa_add_dom0_memory(gc, host);
    if (rc) return rc;

    vnuma_map(host, goal->nodes & host->eligible ?: goal->nodes, true, parts,
              goal->vnodes->nr);
    for (i = 0; i < goal->vnodes->nr; i++)
        goal->pnodes[i] = parts[i].pnode;

    return 0;
}

static int count_uneven(libxl__gc *gc, libxl__move_goal *goal)
{
    uint64_t memkb[NUMA_MAX_NODES], share_kb = 0, nodes;
    numa_host *host;
    int node, rc;

    goal->even = goal->nodes & (goal->nodes - 1) &&
                 libxl__xen_follows_vnodes(gc);
    if (!goal->even)
        return 0;

    rc = libxl__numa_domain_memory(gc, goal->domid, memkb);
    if (rc) return rc;

    GCNEW(host);
    rc = libxl__numa_snapshot(gc, LIBXL_CPUPOOL_POOLID_ANY, NULL, goal->domid,
                              host);
    if (rc) return rc;

    nodes = goal->nodes & host->eligible;
    for (node = 0; node < NUMA_MAX_NODES; node++)
        share_kb += memkb[node] / (__builtin_popcountll(nodes) ?: 1);

    numa_for_each_node(node, nodes) {
        if (memkb[node] > share_kb + EVEN_SLACK_KB)
            goal->uneven_kb += memkb[node] - share_kb;
        else if (memkb[node] + EVEN_SLACK_KB < share_kb)
            goal->need_kb[node] = share_kb - memkb[node];
    }

    return 0;
}

int libxl__move_goal_init(libxl__gc *gc, uint32_t domid, int vnode,
                          const libxl_bitmap *nodemap, libxl__move_goal *goal)
{
    libxl__vnodes *v;
    int i, node, rc;

    *goal = (libxl__move_goal){ .domid = domid };

    if (nodemap)
        goal->nodes = libxl__nodes_to_mask(nodemap);
    rc = nodemap ? 0 : libxl__numa_domain_nodes(gc, domid, &goal->nodes);
    if (rc) return rc;

    rc = libxl__vnodes_read(gc, domid, &v);
    if (rc) return rc;

    if (vnode != LIBXL__WHOLE_DOMAIN && (!v || vnode >= v->nr))
        return ERROR_INVAL;

    if (v && goal->nodes) {
        goal->vnodes = v;
        memcpy(goal->pnodes, v->pnodes, sizeof(goal->pnodes));

        if (vnode != LIBXL__WHOLE_DOMAIN)
            goal->pnodes[vnode] = __builtin_ctzll(goal->nodes);
        else if (nodemap)
            rc = map_vnodes(gc, goal);
        if (rc) return rc;

        goal->nodes |= libxl__pnodes_to_mask(goal->pnodes, v->nr);

        for (i = 0; i < v->nr; i++) {
            if (nodemap && goal->pnodes[i] == v->pnodes[i])
                continue;

            for (node = 0; node < NUMA_MAX_NODES; node++) {
                goal->vnodes_kb += v->kb_on[i][node];
                if (node != goal->pnodes[i])
                    goal->need_kb[goal->pnodes[i]] += v->kb_on[i][node];
            }
        }
    }

    rc = libxl__move_goal_away(gc, goal, &goal->away_kb);
    if (rc || v || !nodemap) return rc;

    return count_uneven(gc, goal);
}

int libxl__move_goal_away(libxl__gc *gc, const libxl__move_goal *goal,
                          uint64_t *away_kb_r)
{
    libxl__vnodes *v = NULL;
    int i, node, rc;

    rc = libxl__memkb_outside(gc, goal->domid, goal->nodes, away_kb_r);
    if (!rc && goal->vnodes)
        rc = libxl__vnodes_read(gc, goal->domid, &v);

    /* A virtual node's memory may also be on the wrong one of the nodes. */
    for (i = 0; v && i < v->nr; i++) {
        numa_for_each_node(node, goal->nodes & ~NUMA_NODE(goal->pnodes[i]))
            *away_kb_r += v->kb_on[i][node];
    }

    return rc;
}

uint64_t libxl__move_goal_room(const libxl__move_goal *goal,
                               const numa_host *host)
{
    uint64_t room_kb = numa_free_kb(host, goal->nodes), lack_kb = 0;
    int node;

    if (!goal->vnodes)
        return room_kb;

    for (node = 0; node < NUMA_MAX_NODES; node++) {
        if (goal->need_kb[node] > host->node[node].free_kb)
            lack_kb += goal->need_kb[node] - host->node[node].free_kb;
    }

    /* Stray memory of a virtual node that stays does not hold up the others. */
    return lack_kb ? goal->away_kb - min(goal->away_kb, lack_kb)
                   : max(room_kb, goal->away_kb);
}

static libxl_numa_reason vcpu_obstacle(const libxl__node_reach *reach,
                                       const libxl__vcpu_reach *vcpus,
                                       uint64_t nodes)
{
    /*
     * If none of the nodes has a CPU, no affinity or cpupool could put a vcpu
     * there.  Such a move is allowed.
     */
    if ((nodes & vcpus->nodes) || !(nodes & reach->with_cpus))
        return LIBXL_NUMA_REASON_NONE;
    if (!(nodes & reach->in_pool))
        return LIBXL_NUMA_REASON_CPUPOOL;
    if (!(nodes & vcpus->allowed))
        return LIBXL_NUMA_REASON_PINNED;

    return LIBXL_NUMA_REASON_SOFT_AFFINITY;
}

int libxl__vcpu_obstacle(libxl__gc *gc, const libxl__move_goal *goal,
                         libxl_numa_reason *obstacle_r)
{
    const libxl__vnodes *v = goal->vnodes;
    libxl__node_reach reach;
    int i, rc;

    rc = libxl__read_node_reach(gc, goal->domid, &reach);
    if (rc) return rc;

    *obstacle_r = vcpu_obstacle(&reach, &reach.any, goal->nodes);

    for (i = 0; v && i < v->nr && !*obstacle_r; i++) {
        libxl__vcpu_reach own = libxl__vnode_reach(&reach, v, i);

        if (own.allowed && goal->pnodes[i] != v->pnodes[i])
            *obstacle_r = vcpu_obstacle(&reach, &own,
                                        NUMA_NODE(goal->pnodes[i]));
    }

    return 0;
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
