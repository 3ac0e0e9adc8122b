/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Finding an idle CPU for a unit of a planned cpupool, whatever its scheduler.
 *
 * A search goes outwards through the levels of the machine: the unit's own
 * core, the idle cores of a node, that node's other idle threads, and then the
 * next node.  There is one rule for crossing nodes: a unit leaves its planned
 * node only for one that is open, or once it has waited for long.  The planner
 * says how many idle CPUs make a node open: see plan_appraise().
 *
 * Locking: the caller keeps the unit in its cpupool, and need hold no lock.  A
 * CPU is taken by clearing its bit in its node's mask of idle CPUs, so that no
 * two units choose it.  Whoever takes a CPU calls sched_release_cpu() later.
 * The CPU then schedules, and sets its bit again if nothing came.  The unit's
 * affinity may change during a search, so a move checks the result.
 */

#include <xen/perfc.h>
#include <xen/sched.h>
#include <xen/trace.h>

#include "plan.h"

/* A unit that has run, or waited, for this long will probably repay a move. */
#define LONG MILLISECS(2)

/* Count and trace a move of @unit.  @to is NR_CPUS if it is not yet known. */
void sched_plan_record(enum plan_move why, const struct sched_unit *unit,
                       unsigned int to)
{
    perfc_incra(plan_moves, why);
    TRACE_TIME(TRC_SCHED_CLASS_EVT(HOME, why), unit->domain->domain_id,
               unit->unit_id, sched_unit_master(unit),
               to < nr_cpu_ids ? to : ~0U);
}

static struct scheduler *scheduler_of(const struct sched_unit *unit)
{
    return unit->domain->cpupool->sched;
}

static bool is_open(const struct sched_node *n, enum plan_level level,
                    int more_idle)
{
    return atomic_read(&n->nr_idle) + more_idle >=
           ACCESS_ONCE(n->least_idle[level]);
}

static bool has_waited(const struct sched_unit *unit, s_time_t now)
{
    const struct vcpu *v = unit->vcpu_list;

    return now - v->runstate.state_entry_time >= LONG;
}

/* May @cpu, which has nothing to run, take a unit waiting on another node? */
bool sched_may_cross(const struct sched_unit *unit, unsigned int cpu)
{
    const struct sched_node *n = sched_node(scheduler_of(unit),
                                            cpu_to_node(cpu));

    return has_waited(unit, NOW()) ||
           is_open(n, PLAN_THREADS, !cpumask_test_cpu(cpu, &n->idle));
}

/* Are the other threads of the core of @cpu idle? */
static bool has_core(const struct sched_node *n, unsigned int cpu)
{
    unsigned int sibling;

    if ( n->smt )
        for_each_cpu ( sibling, per_cpu(cpu_sibling_mask, cpu) )
            if ( sibling != cpu && !cpumask_test_cpu(sibling, &n->idle) )
                return false;

    return true;
}

bool sched_node_has_idle_core(const struct scheduler *ops, unsigned int node)
{
    const struct sched_node *n = sched_node(ops, node);
    unsigned int cpu;

    if ( atomic_read(&n->nr_idle) )
        for_each_cpu ( cpu, &n->idle )
            if ( has_core(n, cpu) )
                return true;

    return false;
}

/*
 * The best of @cpus for @unit, counting round from @start; or NR_CPUS.  Its
 * soft affinity counts first, and then, on node @n if given, having a core.
 * This can run in an interrupt, so it has no cpumask on the stack.
 */
static unsigned int best_of(const cpumask_t *cpus, const struct sched_node *n,
                            const struct sched_unit *unit, unsigned int start)
{
    const cpumask_t *valid = cpupool_domain_master_cpumask(unit->domain);
    const cpumask_t *soft = unit->cpu_soft_affinity;
    unsigned int cpu, best = NR_CPUS, from = start, to = nr_cpu_ids;
    int most = -1, perfect = 2 * cpumask_intersects(cpus, soft) + 1;

    for ( ; ; to = start, from = 0 )
    {
        for ( cpu = cpumask_next(from - 1, cpus); cpu < to;
              cpu = cpumask_next(cpu, cpus) )
        {
            int score;

            if ( !cpumask_test_cpu(cpu, unit->cpu_hard_affinity) ||
                 !cpumask_test_cpu(cpu, valid) )
                continue;

            score = 2 * cpumask_test_cpu(cpu, soft) + (!n || has_core(n, cpu));
            if ( score >= perfect )
                return cpu;

            if ( score > most )
            {
                most = score;
                best = cpu;
            }
        }

        if ( !from )
            return best;
    }
}

/* Take an idle CPU of node @n, of at least this level, or return NR_CPUS. */
static unsigned int take_on(struct sched_node *n, const struct sched_unit *unit,
                            enum plan_level least)
{
    unsigned int cpu;

    do {
        cpu = best_of(&n->idle, n, unit, sched_unit_master(unit));
        if ( cpu == NR_CPUS || (least == PLAN_CORES && !has_core(n, cpu)) )
            return NR_CPUS;
    } while ( !sched_set_idle(n, cpu, false) );

    return cpu;
}

/*
 * Take an idle CPU on one of @nodes.  The unit's planned node comes first, then
 * the node that has its cache, and then the others as near to its home as can
 * be.  These others must be open, unless the search is @urgent.
 */
static noinline unsigned int search(const struct sched_unit *unit,
                                    unsigned long nodes, enum plan_level least,
                                    bool urgent)
{
    const struct scheduler *ops = scheduler_of(unit);
    unsigned int here = cpu_to_node(sched_unit_master(unit));
    unsigned int planned = unit_planned_node(unit), centre = planned;
    unsigned int step, steps = 2 + ACCESS_ONCE(ops->planner.nr_nodes);
    unsigned long home = ACCESS_ONCE(unit_home_nodes(unit));
    unsigned int first[] = { planned, here };

    /* A unit that returned to a crowded node would soon have to leave again. */
    if ( here != planned && !is_open(sched_node(ops, planned), least, 0) )
        SWAP(first[0], first[1]);

    if ( home && !plan_has_node(home, planned) )
        centre = plan_first_node(home);

    for ( step = 0; nodes && step < steps; step++ )
    {
        unsigned int cpu, node = step < 2
                                 ? first[step]
                                 : sched_nth_nearest(ops, centre, step - 2);
        struct sched_node *n = sched_node(ops, node);

        if ( !plan_has_node(nodes, node) )
            continue;
        nodes &= ~(1UL << node);

        if ( !atomic_read(&n->nr_idle) ||
             !(step < 2 || urgent || is_open(n, least, 0)) ||
             (cpu = take_on(n, unit, least)) == NR_CPUS )
            continue;

        if ( node != here || least == PLAN_CORES )
            sched_plan_record(node != here && node == planned ? PLAN_RETURN :
                              least == PLAN_CORES ? PLAN_CORE : PLAN_SPILL,
                              unit, cpu);

        return cpu;
    }

    return NR_CPUS;
}

/* As search(), but quick if no CPU is idle, as is usual in a busy cpupool. */
static always_inline unsigned int take_near(const struct sched_unit *unit,
                                            unsigned long nodes,
                                            enum plan_level least, bool urgent)
{
    const struct scheduler *ops = scheduler_of(unit);
    unsigned int node;
    uint64_t rest;

    nodes &= unit_allowed_nodes(unit) &
             (ACCESS_ONCE(ops->planner.with_room) |
              (1UL << unit_planned_node(unit)) |
              (1UL << cpu_to_node(sched_unit_master(unit))));

    plan_for_each_node ( node, rest, nodes )
        if ( atomic_read(&sched_node(ops, node)->nr_idle) )
            return search(unit, rest, least, urgent);

    return NR_CPUS;
}

/* The best CPU of @node for @unit, even if none is idle; or NR_CPUS. */
unsigned int sched_cpu_on(struct scheduler *ops, const struct sched_unit *unit,
                          unsigned int node)
{
    static DEFINE_PER_CPU(unsigned int, next);
    unsigned int cpu = take_on(sched_node(ops, node), unit, PLAN_THREADS);

    if ( cpu == NR_CPUS )
    {
        cpu = best_of(&node_to_cpumask(node), NULL, unit, this_cpu(next));
        this_cpu(next) = (cpu + 1) % nr_cpu_ids;
    }

    return cpu;
}

/*
 * Where @unit, which is about to wait for a CPU, should do so: on an idle CPU,
 * or else on its planned node.
 */
unsigned int sched_cpu_for(const struct sched_unit *unit)
{
    struct scheduler *ops = scheduler_of(unit);
    unsigned int cpu, own = sched_unit_master(unit);
    unsigned int planned = unit_planned_node(unit);
    struct sched_node *n = sched_node(ops, planned);
    bool stray = cpu_to_node(own) != planned;

    /* The two usual cases: its own core is idle, or no CPU of the cpupool. */
    if ( atomic_read(&n->nr_idle) )
    {
        if ( cpumask_test_cpu(own, &n->idle) &&
             cpumask_test_cpu(own, unit->cpu_soft_affinity) &&
             has_core(n, own) && sched_set_idle(n, own, false) )
            return own;
    }
    else if ( !stray && !(ACCESS_ONCE(ops->planner.with_room) &
                          unit_allowed_nodes(unit)) )
        return own;

    cpu = take_near(unit, ~0UL, PLAN_THREADS, false);
    if ( cpu == NR_CPUS || cpu_to_node(cpu) != planned || !has_core(n, cpu) )
        sched_plan_rouse(ops);

    if ( cpu == NR_CPUS && stray &&
         (cpu = sched_cpu_on(ops, unit, planned)) < NR_CPUS )
        sched_plan_record(PLAN_RETURN, unit, cpu);

    return cpu < NR_CPUS ? cpu : own;
}

/* An idle core for a unit that shares one, or a CPU of its planned node. */
static unsigned int take_better(const struct sched_unit *unit)
{
    const struct scheduler *ops = scheduler_of(unit);
    unsigned int cpu, own = sched_unit_master(unit);
    unsigned int here = cpu_to_node(own), planned = unit_planned_node(unit);
    const struct sched_node *n = sched_node(ops, planned);
    bool alone = has_core(sched_node(ops, here), own);
    unsigned long nodes = ACCESS_ONCE(n->near);

    if ( here == planned && alone &&
         cpumask_test_cpu(own, unit->cpu_soft_affinity) )
        return NR_CPUS;

    /* A user who has named a part of a node wants that more than a core. */
    if ( alone ||
         (cpumask_test_cpu(own, unit->cpu_user_affinity) &&
          !cpumask_subset(&node_to_cpumask(here), unit->cpu_user_affinity)) )
    {
        if ( here == planned &&
             !cpumask_intersects(&n->idle, unit->cpu_soft_affinity) )
            return NR_CPUS;

        nodes = 1UL << planned;
    }

    cpu = take_near(unit, nodes, PLAN_CORES, false);
    if ( cpu < NR_CPUS || here == planned ||
         (alone && plan_has_node(ACCESS_ONCE(n->near), here)) )
        return cpu;

    return take_near(unit, 1UL << planned, PLAN_THREADS, false);
}

/*
 * Start a migration of the running @unit, if that is better for it or for
 * @waiter, the first unit of its runqueue.  Returns the unit's CPU, old or new.
 * For a new one, the caller must make the old one schedule.
 */
unsigned int sched_reconsider(struct sched_unit *unit,
                              const struct sched_unit *waiter, s_time_t now)
{
    struct scheduler *ops = scheduler_of(unit);
    unsigned int cpu, own = sched_unit_master(unit);

    ASSERT(spin_is_locked(unit->res->schedule_lock));

    if ( now - unit->state_entry_time < LONG || !unit_runnable(unit) )
        return own;

    sched_plan_rouse(ops);

    if ( waiter && !(cpumask_test_cpu(own, waiter->cpu_hard_affinity) &&
                     unit_runnable(waiter)) )
        waiter = NULL;

    cpu = waiter ? take_near(unit, ~0UL, PLAN_THREADS, has_waited(waiter, now))
                 : take_better(unit);
    if ( cpu == NR_CPUS )
        return own;

    unit_set_target(unit, cpu);
    sched_set_pause_flags(unit, _VPF_migrating);

    /* The unit on a sibling thread may be deciding too, and need not leave. */
    if ( !waiter )
        sched_set_idle(sched_node(ops, cpu_to_node(own)), own, true);

    return cpu;
}

/*
 * Local variables:
 * mode: C
 * c-file-style: "BSD"
 * c-basic-offset: 4
 * tab-width: 4
 * indent-tabs-mode: nil
 * End:
 */
