/* SPDX-License-Identifier: LGPL-2.1-only */
/*
 * Level 4: the cheapest steps that mend a finding.
 *
 * Changing an affinity or a cpupool is cheaper than a move, and a move than a
 * reboot.  But pinning and named nodes are somebody's choice, so they stay if a
 * move can do the job.  A move is offered only if its dry run succeeds, and
 * ends with the vcpus beside the memory.
 */

#include "numa/service/check.h"

typedef struct {
    libxl__numa_host *host;
    const numa_guest *g;
    libxl_numa_finding *f;
    bool unpins;                /* A move is to follow an unpinning. */
} patient;

void libxl__numa_add_step(libxl__gc *gc, libxl_numa_finding *f,
                          libxl_numa_step_kind kind, uint32_t domid,
                          uint64_t nodes, uint32_t poolid)
{
    f->steps = libxl__realloc(NOGC, f->steps,
                              (f->num_steps + 1) * sizeof(*f->steps));
    f->steps[f->num_steps] = (libxl_numa_step){ kind, domid, .poolid = poolid };
    libxl__numa_bitmap(gc, nodes, &f->steps[f->num_steps++].nodemap);
}

static void add(libxl__gc *gc, const patient *p, libxl_numa_step_kind kind,
                uint64_t nodes)
{
    libxl__numa_add_step(gc, p->f, kind, p->g->domid, nodes, 0);
}

uint64_t libxl__numa_unused_nodes(const libxl__numa_host *host)
{
    uint64_t nodes = host->with_cpus & ~host->closed;
    int i;

    for (i = 1; i < host->nr_pools; i++)
        nodes &= ~host->pools[i].nodes;

    return nodes;
}

static bool would_mend(const patient *p, const numa_move *m)
{
    const numa_guest *g = m->g;
    const uint64_t nodes = g->topology ? libxl__numa_pnodes(&m->goal) : m->onto;
    uint64_t goal = nodes;
    int i;

    for (i = 0; i < g->whole.vcpus; i++) {
        if (g->topology)
            goal = NUMA_NODE(m->goal.pnodes[g->topology->of_vcpu[i]]);
        if (!(g->vcpus[i].reach.nodes & libxl__numa_near(p->host, goal)))
            return false;
    }

    return (g->topology || libxl__numa_are_close(p->host, nodes)) &&
           (p->f->cause != CAUSE(OUTGROWN) ||
            libxl__numa_threads(p->host, g, nodes) >= g->whole.online);
}

/* To the nodes or, with 0, to where libxl chooses, unless that is in avoid. */
static bool move(libxl__gc *gc, const patient *p, uint64_t nodes,
                 uint64_t avoid)
{
    numa_move m = { p->g->domid, nodes ? NUMA_TO_NODES : NUMA_AFRESH, nodes,
                    .by_hand = nodes, .dry_run = true,
                    .as_if_unpinned = p->unpins };

    /* A migration would bring back the affinities of the stored config. */
    m.may_migrate = p->f->cause != CAUSE(PINNED_AWAY) &&
                    p->f->cause != CAUSE(OLD_CONFIG);
    if (libxl__numa_plan_move(gc, p->host, &m))
        return false;

    p->f->obstacle = m.check.obstacle;
    if (m.check.obstacle || (m.onto & avoid) || !would_mend(p, &m))
        return false;

    libxl__numa_count_move(gc, p->host, &m);
    if (p->unpins)
        add(gc, p, STEP(UNPIN), 0);
    add(gc, p, m.check.by_migration ? STEP(MIGRATE) : STEP(MOVE), nodes);
    return true;
}

bool libxl__numa_send_away(libxl__gc *gc, libxl__numa_host *host,
                           const numa_guest *g, uint64_t nodes,
                           libxl_numa_finding *f)
{
    return move(gc, &(patient){ host, g, f }, 0, nodes);
}

static bool fetch_memory(libxl__gc *gc, const patient *p)
{
    const numa_guest *g = p->g;

    return (g->wishes.by_hand && g->homes.nodes != NUMA_ALL_NODES &&
            move(gc, p, g->homes.nodes, 0)) || move(gc, p, 0, 0);
}

/* Would the vcpus be beside the memory, if they preferred the nodes with it? */
static bool is_in_one_place(const patient *p)
{
    const uint64_t nodes = libxl__numa_memory_nodes(p->g);

    return !p->g->topology && libxl__numa_are_close(p->host, nodes);
}

/*
 * For a guest whose vcpus have just been let back to their memory.  Unless Xen
 * schedules by node affinity, libxl has to give them a soft affinity again.
 */
static void follow_memory(libxl__gc *gc, const patient *p)
{
    const uint64_t home = p->g->homes.nodes;

    if (!p->host->schedules ||
        (is_in_one_place(p) &&
         (!(home & libxl__numa_memory_nodes(p->g)) || home == NUMA_ALL_NODES ||
          !libxl__numa_are_close(p->host, home))))
        add(gc, p, STEP(FOLLOW_MEMORY), 0);
}

/* Placement lays a guest out afresh at each boot. */
static void reboot(libxl__gc *gc, const patient *p)
{
    if (p->g->against_vnuma || !p->g->restarts ||
        p->f->obstacle == LIBXL_NUMA_REASON_LOG_DIRTY ||
        p->f->obstacle == LIBXL_NUMA_REASON_NO_PLACE)
        return;

    if (p->g->wishes.by_hand)
        add(gc, p, STEP(FOLLOW_MEMORY), 0);
    add(gc, p, STEP(REBOOT), 0);
}

static void mend_pool(libxl__gc *gc, const patient *p)
{
    const numa_pool *pool = libxl__numa_better_pool(p->host, p->g);
    const uint64_t lacks = libxl__numa_main_nodes(p->host, p->g) &
                           ~p->g->pool->nodes;

    if (pool)
        libxl__numa_add_step(gc, p->f, STEP(CHANGE_POOL), p->g->domid, 0,
                             pool->poolid);
    else if (fetch_memory(gc, p) ||
             (lacks & ~libxl__numa_unused_nodes(p->host)))
        return;
    else
        libxl__numa_add_step(gc, p->f, STEP(ADD_CPUS), p->g->domid, lacks,
                             p->g->pool->poolid);

    follow_memory(gc, p);
}

/* Leaves the guest to libxl, after lifting any affinities if unpins is set. */
static void set_free(libxl__gc *gc, const patient *p, bool unpins)
{
    if (!is_in_one_place(p) || (libxl__numa_main_nodes(p->host, p->g) &
                                ~p->g->pool->nodes)) {
        move(gc, &(patient){ p->host, p->g, p->f, unpins }, 0, 0);
        return;
    }

    if (unpins)
        add(gc, p, STEP(UNPIN), 0);
    add(gc, p, STEP(FOLLOW_MEMORY), 0);
}

/* Xen joins small pages only on their way to another node. */
static void join_pages(libxl__gc *gc, const patient *p)
{
    const uint64_t own = p->g->whole.nodes;
    const uint64_t other = libxl__numa_afresh(gc, p->host, p->g, ~own,
                                              ~p->g->wishes.auto_nodes,
                                              p->host->closed);

    if (other && numa_weight(other) == numa_weight(own) &&
        move(gc, p, other, 0))
        add(gc, p, p->g->wishes.by_hand ? STEP(MOVE) : STEP(FOLLOW_MEMORY),
            p->g->wishes.by_hand ? own : 0);
}

void libxl__numa_find_remedy(libxl__gc *gc, libxl__numa_host *host,
                             const numa_guest *g, libxl_numa_finding *f)
{
    const patient *p = &(patient){ host, g, f };
    const uint64_t memory = libxl__numa_main_nodes(host, g);

    /* Until its move ends, a guest is away from its memory on purpose. */
    if (libxl__numa_is_locked(gc, NUMA_MOVE_LOCK(g->domid))) {
        f->obstacle = LIBXL_NUMA_REASON_MOVING;
        return;
    }

    switch (f->cause) {
    case CAUSE(POOLED_AWAY):
        mend_pool(gc, p);
        break;
    case CAUSE(PINNED_AWAY):
        if (!fetch_memory(gc, p)) {
            add(gc, p, STEP(UNPIN), 0);
            follow_memory(gc, p);
        }
        break;
    case CAUSE(OLD_CONFIG):
        if (!libxl__numa_has_other_toolstack(gc, g->domid))
            set_free(gc, p, true);
        break;
    case CAUSE(NO_HOME):
        if (g->topology) {
            add(gc, p, STEP(UNPIN), 0);
            follow_memory(gc, p);
        } else {
            set_free(gc, p, g->whole.reach.soft);
        }
        break;
    case CAUSE(SPILLED):
        if (!fetch_memory(gc, p) && is_in_one_place(p) &&
            (memory & g->whole.always) && !g->whole.reach.soft)
            add(gc, p, STEP(FOLLOW_MEMORY), 0);
        break;
    case CAUSE(STRIPED):
    case CAUSE(OUTGROWN):
        if (!move(gc, p, 0, 0))
            reboot(gc, p);
        break;
    case CAUSE(SMALL_PAGES):
        join_pages(gc, p);
        break;
    default:
        break;
    }

    if (f->num_steps)
        f->obstacle = LIBXL_NUMA_REASON_NONE;
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
