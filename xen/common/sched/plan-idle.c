/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Finding an idle CPU for a unit of a planned cpupool, whatever its scheduler.
 *
 * A search goes outwards through the levels of the machine: the unit's own
 * core, its planned cache, its planned node, and then the next node.  At each
 * level an idle core comes before an idle thread.  A heavy unit looks for a
 * core on all of its node first.  Another cache is not always worth the move:
 * see take_on().
 *
 * There is one rule for crossing nodes: a unit leaves its planned node only for
 * one that is open, or once it has waited for long.  The planner says how many
 * idle CPUs make a node open: see plan_appraise().  Only a favoured unit may
 * also cross to a CPU that is not idle: see sched_may_cross().
 *
 * Locking: the caller keeps the unit in its cpupool, and need hold no lock.  A
 * CPU is taken by clearing its bit in its node's mask of idle CPUs, so that no
 * two units choose it.  Whoever takes a CPU calls sched_release_cpu() later.
 * The CPU then schedules, and sets its bit again if nothing came.  The unit's
 * affinity may change during a search, so a move checks the result.
 */

#include <xen/sched.h>

#include "plan.h"

/* A unit that has run, or waited, for this long will probably repay a move. */
#define LONG MILLISECS(2)

/* The sets of CPUs that a search tries on each node, in order. */
enum reach {
    REACH_SOFT,     /* The unit's planned cache, or else its planned node. */
    REACH_USER,     /* Its soft affinity, as that was set. */
    REACH_ANY,
};

struct search {
    const struct sched_unit *unit;
    unsigned int here, planned;     /* Nodes. */
    enum plan_level least;          /* A whole core, or any thread. */
    enum reach reach;
    bool urgent;                    /* Any idle thread is worth a move. */
    bool waking;                    /* It may run only for a moment. */
};

static struct scheduler *scheduler_of(const struct sched_unit *unit)
{
    return unit->domain->cpupool->sched;
}

static always_inline struct search search_for(const struct sched_unit *unit)
{
    return (struct search){
        .unit = unit,
        .here = cpu_to_node(sched_unit_master(unit)),
        .planned = unit_planned_node(unit),
        .least = PLAN_THREADS,
        .reach = REACH_ANY,
    };
}

static bool is_open(const struct sched_node *n, enum plan_level level,
                    int more_idle)
{
    return atomic_read(&n->nr_idle) + more_idle >=
           ACCESS_ONCE(n->least_idle[level]);
}

static bool has_waited(const struct sched_unit *unit, s_time_t now)
{
    const struct vcpu *v;

    for_each_sched_unit_vcpu ( unit, v )
        if ( v->runstate.state == RUNSTATE_runnable &&
             now - v->runstate.state_entry_time >= LONG )
            return true;

    return false;
}

/* May @cpu take a unit waiting on another node?  It is @idle, or has work. */
bool sched_may_cross(const struct sched_unit *unit, unsigned int cpu,
                     bool idle)
{
    const struct sched_node *n = sched_node(scheduler_of(unit),
                                            cpu_to_node(cpu));

    if ( !idle )
        return ACCESS_ONCE(unit->is_favoured) && has_waited(unit, NOW());

    return has_waited(unit, NOW()) ||
           is_open(n, PLAN_THREADS, !cpumask_test_cpu(cpu, &n->idle));
}

/* Would a unit on @cpu, of node @n, have the core to itself? */
static bool has_core(const struct sched_node *n, unsigned int cpu)
{
    unsigned int sibling = ACCESS_ONCE(sched_sibling[cpu]);

    return sibling == cpu || cpumask_test_cpu(sibling, &n->idle);
}

/*
 * The first CPU in @cpus and @within that @unit may use, counting round from
 * @start; or NR_CPUS.  If @n is given, one with a core to itself comes first.
 * This can run in an interrupt, so it has no cpumask on the stack.
 */
static unsigned int best_of(const cpumask_t *cpus, const cpumask_t *within,
                            const struct sched_node *n,
                            const struct sched_unit *unit, unsigned int start)
{
    const cpumask_t *valid = cpupool_domain_master_cpumask(unit->domain);
    unsigned int words = BITS_TO_LONGS(nr_cpu_ids);
    unsigned int word = start / BITS_PER_LONG;
    unsigned long bits = ~0UL << (start % BITS_PER_LONG);
    unsigned int i, best = NR_CPUS;

    for ( i = 0; i <= words; i++, bits = ~0UL )
    {
        bits &= ACCESS_ONCE(cpumask_bits(cpus)[word]) &
                cpumask_bits(within)[word] & cpumask_bits(valid)[word] &
                cpumask_bits(unit->cpu_hard_affinity)[word];

        for ( ; bits; bits &= bits - 1 )
        {
            unsigned int cpu = word * BITS_PER_LONG + ffsl(bits) - 1;

            if ( !n || has_core(n, cpu) )
                return cpu;

            if ( best == NR_CPUS )
                best = cpu;
        }

        if ( ++word == words )
            word = 0;
    }

    return best;
}

/* Has @node an idle core that @unit may use? */
bool sched_has_idle_core(const struct sched_unit *unit, unsigned int node)
{
    const struct sched_node *n = sched_node(scheduler_of(unit), node);
    unsigned int cpu = best_of(&n->idle, &cpumask_all, n, unit, 0);

    return cpu < NR_CPUS && has_core(n, cpu);
}

static const cpumask_t *cpus_within(const struct sched_unit *unit,
                                    enum reach reach)
{
    return reach == REACH_SOFT ? unit->cpu_soft_affinity :
           reach == REACH_USER ? unit->cpu_user_affinity : &cpumask_all;
}

/* Does the unit's runqueue serve its CPU's sibling too, as under credit2? */
static bool shares_runqueue(const struct sched_unit *unit)
{
    unsigned int sibling = ACCESS_ONCE(sched_sibling[sched_unit_master(unit)]);

    return sibling != sched_unit_master(unit) &&
           cpumask_test_cpu(sibling,
                            cpupool_domain_master_cpumask(unit->domain)) &&
           get_sched_res(sibling)->schedule_lock == unit->res->schedule_lock;
}

/* Does @cpu, a sibling of a busy thread, repay a move to another cache? */
static bool thread_will_do(const struct sched_node *n, const struct search *s,
                           unsigned int cpu)
{
    unsigned int own = sched_unit_master(s->unit);

    if ( s->urgent || s->unit->planned_cache == PLAN_NO_CACHE ||
         cpu_to_node(cpu) != s->here || cpu_to_cache(cpu) == cpu_to_cache(own) )
        return true;

    if ( cpumask_test_cpu(cpu, s->unit->cpu_user_affinity) &&
         !cpumask_test_cpu(own, s->unit->cpu_user_affinity) )
        return true;

    /* It goes back to its own cache, unless it may be about to sleep again. */
    if ( !unit_is_outside_cache(s->unit, cpu) && !s->waking )
        return true;

    /* It will hardly wait if its CPU is idle, or it has several to preempt. */
    return !cpumask_test_cpu(own, &n->idle) && !shares_runqueue(s->unit);
}

/*
 * Take an idle CPU of node @n, or return NR_CPUS.  If the node has idle threads
 * and none will do, returns the unit's own CPU, so that it keeps to the node.
 */
static unsigned int take_on(struct sched_node *n, const struct search *s)
{
    unsigned int own = sched_unit_master(s->unit), none = NR_CPUS;
    /* A try fails only if another unit has just taken that CPU. */
    int tries = atomic_read(&n->nr_idle);
    enum reach reach = REACH_SOFT, furthest = s->reach;

    /* A core of another cache that is idle for a moment is not worth a move. */
    if ( s->least == PLAN_CORES && ACCESS_ONCE(n->short_of_cores) &&
         s->unit->planned_cache != PLAN_NO_CACHE )
        furthest = REACH_SOFT;

    while ( tries > 0 && reach <= furthest )
    {
        unsigned int cpu = best_of(&n->idle, cpus_within(s->unit, reach), n,
                                   s->unit, own);
        bool shared = cpu < NR_CPUS && !has_core(n, cpu);

        if ( cpu == NR_CPUS || (shared && s->least == PLAN_CORES) )
            reach++;
        else if ( shared && !thread_will_do(n, s, cpu) )
        {
            none = own;
            reach++;
        }
        else if ( sched_set_idle(n, cpu, false) )
            return cpu;
        else
            tries--;
    }

    return none;
}

/* Why the unit goes to @cpu, on @node.  PLAN_STAY if that is no real move. */
static enum plan_move reason(const struct search *s, unsigned int node,
                             unsigned int cpu)
{
    const cpumask_t *soft = s->unit->cpu_soft_affinity;
    bool inside = cpumask_test_cpu(cpu, soft);

    if ( node != s->here && node == s->planned )
        return PLAN_RETURN;

    if ( node == s->here &&
         inside == cpumask_test_cpu(sched_unit_master(s->unit), soft) )
        return s->least == PLAN_CORES && s->unit->is_running ? PLAN_CORE
                                                             : PLAN_STAY;

    return node == s->here && inside ? PLAN_GATHER :
           s->least == PLAN_CORES ? PLAN_CORE : PLAN_SPILL;
}

/*
 * Take an idle CPU on one of @nodes.  The unit's planned node comes first, then
 * the node that it last ran on, and then the others as near to its home as can
 * be.  These others must be open, unless the search is urgent.
 */
static noinline unsigned int search(const struct search *s, unsigned long nodes)
{
    const struct scheduler *ops = scheduler_of(s->unit);
    unsigned int step, steps = 2 + ACCESS_ONCE(ops->planner.nr_nodes);
    unsigned long home = ACCESS_ONCE(unit_home_nodes(s->unit));
    unsigned int first[] = { s->planned, s->here }, centre = s->planned;

    /* A unit that returned to a crowded node would soon have to leave again. */
    if ( s->here != s->planned &&
         !is_open(sched_node(ops, s->planned), s->least, 0) )
        SWAP(first[0], first[1]);

    if ( home && !plan_has_node(home, s->planned) )
        centre = plan_first_node(home);

    for ( step = 0; nodes && step < steps; step++ )
    {
        unsigned int cpu, node = step < 2
                                 ? first[step]
                                 : sched_nth_nearest(ops, centre, step - 2);
        struct sched_node *n = sched_node(ops, node);
        enum plan_move why;

        if ( !plan_has_node(nodes, node) )
            continue;
        nodes &= ~(1UL << node);

        if ( !(step < 2 || s->urgent || is_open(n, s->least, 0)) ||
             (cpu = take_on(n, s)) == NR_CPUS )
            continue;

        if ( (why = reason(s, node, cpu)) )
            sched_plan_record(why, s->unit, cpu);

        return cpu;
    }

    return NR_CPUS;
}

/* As search(), but quick if no CPU is idle, as is usual in a busy cpupool. */
static always_inline unsigned int take_near(const struct search *s,
                                            unsigned long nodes)
{
    const struct scheduler *ops = scheduler_of(s->unit);
    unsigned int node;
    uint64_t rest;

    nodes &= unit_allowed_nodes(s->unit) &
             (ACCESS_ONCE(ops->planner.with_room) |
              (1UL << s->planned) | (1UL << s->here));

    plan_for_each_node ( node, rest, nodes )
        if ( atomic_read(&sched_node(ops, node)->nr_idle) )
            return search(s, rest);

    return NR_CPUS;
}

/* The best CPU of @node for @unit, even if none is idle; or NR_CPUS. */
unsigned int sched_cpu_on(const struct sched_unit *unit, unsigned int node)
{
    static DEFINE_PER_CPU(unsigned int, next);
    struct search s = search_for(unit);
    enum reach reach;
    unsigned int cpu;

    s.urgent = true;
    cpu = take_on(sched_node(scheduler_of(unit), node), &s);

    for ( reach = REACH_SOFT; cpu == NR_CPUS && reach <= REACH_ANY; reach++ )
        if ( (cpu = best_of(&node_to_cpumask(node), cpus_within(unit, reach),
                            NULL, unit, this_cpu(next))) < NR_CPUS )
            this_cpu(next) = (cpu + 1) % nr_cpu_ids;

    return cpu;
}

/* Is the unit planned within the soft affinity that was set for it? */
static bool is_planned_as_asked(const struct sched_unit *unit)
{
    return cpumask_intersects(unit->cpu_soft_affinity, unit->cpu_user_affinity);
}

static noinline unsigned int other_cpu_for(const struct sched_unit *unit,
                                           bool waking)
{
    struct scheduler *ops = scheduler_of(unit);
    struct search s = search_for(unit);
    struct sched_node *n = sched_node(ops, s.planned);
    unsigned int own = sched_unit_master(unit), cpu = NR_CPUS;

    /* A heavy unit gains more from a core than it loses in another cache. */
    if ( ACCESS_ONCE(unit->is_heavy) && s.here == s.planned )
    {
        struct search core = s;

        core.least = PLAN_CORES;
        core.reach = is_planned_as_asked(unit) ? REACH_USER : REACH_ANY;
        cpu = take_near(&core, 1UL << s.planned);
    }

    s.waking = waking;
    if ( cpu == NR_CPUS )
        cpu = take_near(&s, ~0UL);

    if ( cpu == NR_CPUS || cpu_to_node(cpu) != s.planned || !has_core(n, cpu) )
        sched_plan_rouse(ops);

    if ( cpu == NR_CPUS &&
         (s.here != s.planned ||
          (!waking && unit_is_outside_cache(unit, own) &&
           cpumask_intersects(unit->cpu_soft_affinity,
                              &node_to_cpumask(s.here)))) &&
         (cpu = sched_cpu_on(unit, s.planned)) < NR_CPUS )
        sched_plan_record(s.here != s.planned ? PLAN_RETURN : PLAN_GATHER, unit,
                          cpu);

    return cpu < NR_CPUS ? cpu : own;
}

/*
 * Where @unit, which is about to wait for a CPU, should do so: on an idle CPU,
 * or else on its planned node.  Unless it is @waking, and so may run only for a
 * moment, that means in its planned cache.
 */
unsigned int sched_cpu_for(const struct sched_unit *unit, bool waking)
{
    const struct scheduler *ops = scheduler_of(unit);
    unsigned int own = sched_unit_master(unit);
    unsigned int planned = unit_planned_node(unit);
    struct sched_node *n = sched_node(ops, planned);

    /* The two usual cases: its own core is idle, or no CPU of the cpupool. */
    if ( atomic_read(&n->nr_idle)
         ? cpumask_test_cpu(own, unit->cpu_soft_affinity) && has_core(n, own) &&
           sched_set_idle(n, own, false)
         : cpu_to_node(own) == planned &&
           !unit_is_outside_cache(unit, own) &&
           !(ACCESS_ONCE(ops->planner.with_room) & unit_allowed_nodes(unit)) )
        return own;

    return other_cpu_for(unit, waking);
}

/* Search @nodes, within @reach, for an idle core or else any idle thread. */
static unsigned int take_any(struct search *s, enum plan_level least,
                             enum reach reach, unsigned long nodes)
{
    s->least = least;
    s->urgent = least == PLAN_THREADS;
    s->reach = reach;

    return take_near(s, nodes);
}

/* An idle core for a unit that shares one, or a CPU that it prefers. */
static unsigned int take_better(struct search *s)
{
    const struct sched_unit *unit = s->unit;
    const struct scheduler *ops = scheduler_of(unit);
    unsigned int cpu, own = sched_unit_master(unit);
    unsigned long planned = 1UL << s->planned;
    unsigned long near = ACCESS_ONCE(sched_node(ops, s->planned)->near);
    bool alone = has_core(sched_node(ops, s->here), own);
    bool stray = s->here != s->planned;
    bool settled = !stray && cpumask_test_cpu(own, unit->cpu_soft_affinity);
    bool named = cpumask_test_cpu(own, unit->cpu_user_affinity);
    /* Where it is planned: any CPU of that node is a gain for a stray. */
    enum reach back = stray ? REACH_ANY : REACH_SOFT;

    if ( settled && alone )
        return NR_CPUS;

    /* A user who has named a part of a node wants that more than a core. */
    if ( !settled && !named && !stray && is_planned_as_asked(unit) &&
         (cpu = take_any(s, PLAN_THREADS, REACH_USER, planned)) < NR_CPUS )
        return cpu;

    /* A unit with a core gives it up only for one where it is planned. */
    if ( alone )
        cpu = take_any(s, PLAN_CORES, back, planned);
    else if ( named && !cpumask_subset(&node_to_cpumask(s->here),
                                       unit->cpu_user_affinity) )
        cpu = take_any(s, PLAN_CORES, stray ? REACH_ANY : REACH_USER, planned);
    else
        cpu = take_any(s, PLAN_CORES, REACH_ANY, near);

    if ( cpu < NR_CPUS || settled || (alone && plan_has_node(near, s->here)) )
        return cpu;

    /* Where it is planned, a thread beats a thread elsewhere, or a far core. */
    return take_any(s, PLAN_THREADS, back, planned);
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
    struct search s;

    ASSERT(spin_is_locked(unit->res->schedule_lock));

    if ( now - unit->state_entry_time < LONG || !unit_runnable(unit) )
        return own;

    sched_plan_rouse(ops);

    if ( waiter && !(cpumask_test_cpu(own, waiter->cpu_hard_affinity) &&
                     unit_runnable(waiter)) )
        waiter = NULL;

    s = search_for(unit);
    s.urgent = waiter && has_waited(waiter, now);
    cpu = waiter ? take_near(&s, ~0UL) : take_better(&s);
    if ( cpu == NR_CPUS || cpu == own )
        return own;

    unit_set_target(unit, cpu);
    sched_set_pause_flags(unit, _VPF_migrating);

    /* The unit on a sibling thread may be deciding too, and need not leave. */
    if ( !waiter )
        sched_set_idle(sched_node(ops, s.here), own, true);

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
