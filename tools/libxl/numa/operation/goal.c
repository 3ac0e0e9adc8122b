/* SPDX-License-Identifier: LGPL-2.1-only */
/* Planning a move: where it is to leave a guest, and what that takes. */

#include "numa/operation/operation.h"

/* A node may have this much over an even share without being relieved of it. */
#define EVEN_SLACK_KB (2 * LARGE_PAGE_KB)

static numa_host *whole_host(libxl__gc *gc, const libxl__numa_host *host,
                             uint32_t domid)
{
    return libxl__numa_with_spare(gc, host, libxl__numa_view(
        gc, host, LIBXL_CPUPOOL_POOLID_ANY, NULL, domid));
}

uint64_t libxl__numa_afresh(libxl__gc *gc, const libxl__numa_host *host,
                            const numa_guest *g, uint64_t within,
                            uint64_t barred, uint64_t closed)
{
    const numa_part *whole = &g->whole;
    numa_request request = {
        .memkb = whole->memkb,
        .vcpus = (g->info.cpu_time ? whole->online : whole->vcpus) ?: 1,
        .whole = true,
        .striped = !g->topology,
        .barred = barred,
    };
    numa_choice *choice;
    numa_host *view;
    numa_set own;
    int node;

    view = libxl__numa_with_spare(gc, host, libxl__numa_view(
        gc, host, g->info.cpupool, &whole->hard, g->domid));
    view->eligible &= whole->reach.nodes | ~host->with_cpus;
    numa_for_each_node(node, host->present)
        view->node[node].free_kb += whole->kb_on[node];

    numa_limit(view, &request, closed);
    view->eligible &= within;
    numa_choose(view, &request, GCNEW(choice));
    if (!choice->best.nodes || (whole->nodes & ~view->eligible))
        return choice->best.nodes;

    /* More free memory elsewhere does not pay for a move. */
    own = numa_rate(view, &request, whole->nodes);
    return !numa_misfit(view, &request, &own) &&
           numa_as_fast(&request, &own, &choice->best)
           ? whole->nodes : choice->best.nodes;
}

/* Sets *nodes_r to the guest's new nodes, or to 0 if it is only gathered. */
static libxl_numa_reason evict(libxl__gc *gc, const libxl__numa_host *host,
                               const numa_guest *g, uint64_t *nodes_r)
{
    const uint64_t own = g->whole.nodes, barred = ~g->wishes.auto_nodes;
    const libxl_numa_reason held = libxl__numa_policy_obstacle(g, &g->whole);
    uint64_t out = ~g->pool->nodes & host->with_cpus;

    /* A guest that libxl may not place has at most spilled there. */
    *nodes_r = 0;
    if (held)
        return held == LIBXL_NUMA_REASON_OPTED_OUT || (own & host->closed)
               ? held : LIBXL_NUMA_REASON_NONE;

    /* If its own nodes are allowed, only what has spilled needs a copy. */
    out |= libxl__numa_off_limits(host, g, &g->whole);
    if (!(own & out))
        *nodes_r = libxl__numa_afresh(gc, host, g, own, barred, host->closed);
    if (!*nodes_r)
        *nodes_r = libxl__numa_afresh(gc, host, g, NUMA_ALL_NODES, barred,
                                      host->closed);
    if (!*nodes_r)
        return LIBXL_NUMA_REASON_NO_PLACE;

    /* Placement lets a cpupool or an affinity outrank the closing. */
    return *nodes_r & host->closed && own & g->pool->nodes
           ? libxl__numa_vcpu_obstacle(g, &g->whole.reach, ~host->closed)
           : LIBXL_NUMA_REASON_NONE;
}

static libxl_numa_reason set_goal(libxl__gc *gc, const libxl__numa_host *host,
                                  numa_move *m)
{
    const numa_guest *g = m->g;
    libxl_numa_reason obstacle = LIBXL_NUMA_REASON_NONE;
    uint64_t nodes = 0;
    int i;

    m->goal = g->homes;
    m->wishes = g->wishes;
    m->wishes.by_hand = m->by_hand;

    switch (m->aim) {
    case NUMA_GATHER:
        break;
    case NUMA_TO_NODES:
        nodes = m->nodes;
        obstacle = nodes & host->present ? 0 : LIBXL_NUMA_REASON_NO_PLACE;
        break;
    case NUMA_TO_PNODES:
        for (i = 0; i < m->goal.nr_pnodes; i++)
            m->goal.pnodes[i] = (m->parts >> i & 1 ? m->pnodes
                                                   : m->goal.pnodes)[i];
        nodes = libxl__numa_pnodes(&m->goal);
        break;
    case NUMA_AFRESH:
        m->wishes.auto_nodes = m->nodes ?: g->wishes.auto_nodes;
        nodes = libxl__numa_afresh(gc, host, g, m->nodes ?: NUMA_ALL_NODES,
                                   ~m->wishes.auto_nodes, host->closed);
        obstacle = nodes ? 0 : LIBXL_NUMA_REASON_NO_PLACE;
        break;
    case NUMA_EVICT:
        obstacle = evict(gc, host, g, &nodes);
        break;
    }

    if (obstacle)
        return obstacle;

    m->chooses = nodes;
    m->goal.nodes = nodes ?: m->goal.nodes;
    if (nodes && g->topology && m->aim != NUMA_TO_PNODES)
        libxl__numa_map(gc, whole_host(gc, host, g->domid), g, nodes, true,
                        &m->goal);

    m->onto = ((nodes ?: g->whole.nodes) | libxl__numa_pnodes(&m->goal)) &
              host->present;
    /*
     * Unless it was asked for, a more even spread is not worth a copy, and
     * nodes without CPUs get only what the others cannot hold.
     */
    m->even = numa_weight(nodes) > 1 && !g->topology &&
              (m->aim == NUMA_TO_NODES ||
               (nodes != g->whole.nodes && !(nodes & ~host->with_cpus)));
    if (nodes && !m->by_hand)
        m->forbidden = nodes & ~host->closed;

    /* libxl's own choice has heeded the limits.  Another may be stale. */
    if ((m->aim == NUMA_TO_NODES || m->aim == NUMA_TO_PNODES) && !m->by_hand &&
        (nodes & ~g->whole.nodes & libxl__numa_off_limits(host, g, &g->whole)))
        return LIBXL_NUMA_REASON_OFF_LIMITS;

    return LIBXL_NUMA_REASON_NONE;
}

/* Where the part is to have its memory. */
static uint64_t goal_of(const numa_move *m, const numa_part *part)
{
    return m->g->topology ? NUMA_NODE(m->goal.pnodes[part - m->g->parts])
                          : m->onto;
}

void libxl__numa_measure(numa_move *m)
{
    const numa_part *whole = &m->g->whole, *part;
    const uint64_t share_kb = whole->memkb / numa_weight(m->onto);
    uint64_t goal;
    int node;

    memset(m->need_kb, 0, sizeof(m->need_kb));
    m->away_kb = libxl__numa_kb_outside(whole, m->onto);
    m->uneven_kb = 0;

    numa_for_each_part(part, m->g) {
        goal = goal_of(m, part);
        numa_for_each_node(node, m->onto & ~goal)
            m->away_kb += part->kb_on[node];

        /* Stray memory of a part that stays does not hold up the others. */
        if (numa_weight(goal) == 1 && (!m->g->topology || !m->chooses ||
                                       m->has_chosen || goal != part->nodes))
            m->need_kb[numa_first(goal)] += libxl__numa_kb_outside(part, goal);
    }

    numa_for_each_node(node, m->even ? m->onto : 0) {
        if (whole->kb_on[node] > share_kb + EVEN_SLACK_KB)
            m->uneven_kb += whole->kb_on[node] - share_kb;
        else if (whole->kb_on[node] + EVEN_SLACK_KB < share_kb)
            m->need_kb[node] = share_kb - whole->kb_on[node];
    }
}

uint64_t libxl__numa_demand(const numa_move *m, const numa_host *view,
                            uint64_t memkb_r[NUMA_MAX_NODES])
{
    uint64_t lack_kb = 0, rest_kb = m->away_kb;
    numa_host left = *view;
    int node;

    /* Start with what each node lacks, and add what it can give at the end. */
    for (node = 0; node < NUMA_MAX_NODES; node++) {
        memkb_r[node] = numa_take(&left, NUMA_NODE(node), m->need_kb[node]);
        lack_kb += memkb_r[node];
        rest_kb = numa_less(rest_kb, m->need_kb[node] -
                                     (m->even ? memkb_r[node] : 0));
    }

    rest_kb = numa_take(&left, numa_with_cores(view, m->onto), rest_kb);
    rest_kb = numa_take(&left, m->onto, rest_kb);
    memkb_r[numa_first(m->onto)] += rest_kb;
    for (node = 0; node < NUMA_MAX_NODES; node++)
        memkb_r[node] += view->node[node].free_kb - left.node[node].free_kb;

    /* An even share is only a wish, and so is memory outside virtual nodes. */
    return m->g->topology ? lack_kb : m->even ? rest_kb : lack_kb + rest_kb;
}

/* If none of a part's nodes has a CPU, no setting could put a vcpu there. */
static libxl_numa_reason vcpu_obstacle(const libxl__numa_host *host,
                                       numa_move *m)
{
    libxl_numa_reason obstacle = LIBXL_NUMA_REASON_NONE;
    const numa_part *part;

    numa_for_each_part(part, m->g) {
        const uint64_t goal = goal_of(m, part);

        if (m->g->topology && m->chooses && goal == part->nodes)
            continue;

        m->moving_kb += part->memkb;
        if (!obstacle && part->vcpus && (goal & host->with_cpus))
            obstacle = libxl__numa_vcpu_obstacle(m->g, &part->reach, goal);
    }

    return obstacle;
}

static bool has_changed(const numa_guest *was, const numa_guest *is)
{
    return memcmp(was->info.handle, is->info.handle, sizeof(is->info.handle)) ||
           was->info.cpupool != is->info.cpupool ||
           !libxl__numa_same_homes(&was->homes, &is->homes) ||
           was->wishes.by_hand != is->wishes.by_hand ||
           was->wishes.opted_out != is->wishes.opted_out ||
           was->whole.always != is->whole.always ||
           was->whole.reach.nodes != is->whole.reach.nodes;
}

int libxl__numa_plan_move(libxl__gc *gc, libxl__numa_host *host, numa_move *m)
{
    libxl_numa_move_check *const check = &m->check;
    uint64_t memkb[NUMA_MAX_NODES], lack_kb;
    const numa_host *view;
    bool is_free;
    int rc;

    is_free = m->dry_run
              ? !libxl__numa_is_locked(gc, NUMA_MOVE_LOCK(m->domid))
              : m->lock || libxl__numa_trylock(gc, NUMA_MOVE_LOCK(m->domid),
                                               LOCK_EX, &m->lock);

    rc = libxl__numa_read_guest(gc, host, m->domid, &m->g);
    if (rc) return rc;

    if (m->as_if_unpinned)
        libxl__numa_imagine_unpinned(m->g);

    check->obstacle = !is_free ? LIBXL_NUMA_REASON_MOVING :
        m->seen && has_changed(m->seen, m->g) ? LIBXL_NUMA_REASON_CHANGED :
        libxl__numa_memory_obstacle(gc, m->g, m->may_migrate);
    check->by_migration = m->domid &&
                          !(m->g->info.flags & XEN_DOMINF_hvm_guest);

    /* Being PV would not keep a guest on a closed node over a reboot. */
    if (m->aim == NUMA_EVICT && check->obstacle == LIBXL_NUMA_REASON_PV)
        check->obstacle = set_goal(gc, host, m) ?: LIBXL_NUMA_REASON_PV;
    if (!check->obstacle)
        check->obstacle = set_goal(gc, host, m) ?: vcpu_obstacle(host, m);
    if (check->obstacle)
        return 0;

    libxl__numa_measure(m);
    view = whole_host(gc, host, m->domid);
    lack_kb = libxl__numa_demand(m, view, memkb);

    check->free_memkb = numa_free_kb(view, m->onto);
    check->need_memkb = m->away_kb +
        min(m->uneven_kb, numa_less(check->free_memkb, m->away_kb));
    if (lack_kb)
        check->free_memkb = numa_less(m->away_kb, lack_kb);

    /* A migration makes a second copy of all of the memory. */
    if (check->by_migration && (m->away_kb || m->uneven_kb))
        check->need_memkb = m->g->whole.memkb;

    if (!m->partial &&
        (lack_kb || (check->by_migration &&
                     check->need_memkb > check->free_memkb)))
        check->obstacle = LIBXL_NUMA_REASON_NO_ROOM;

    return 0;
}

void libxl__numa_count_move(libxl__gc *gc, libxl__numa_host *host,
                            const numa_move *m)
{
    uint64_t memkb[NUMA_MAX_NODES];
    int node;

    libxl__numa_shift_load(host, m->domid,
                           m->dry_run ? m->onto : m->g->whole.nodes);
    if (!m->dry_run)
        return;

    libxl__numa_demand(m, whole_host(gc, host, m->domid), memkb);
    numa_for_each_node(node, m->onto) {
        host->spare_kb[node] = numa_less(
            host->spare_kb[node], numa_less(memkb[node], host->free_kb[node]));
        host->free_kb[node] = numa_less(host->free_kb[node], memkb[node]);
    }
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
