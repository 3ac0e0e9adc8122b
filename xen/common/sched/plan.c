/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The planner, which decides on which NUMA node each unit of a cpupool runs.
 *
 * A move between nodes costs a unit its caches, so it pays only for a lasting
 * gain, and a scheduler sees only the present.  The work is therefore divided:
 *
 * - Every PLAN_PERIOD_MS a timer reads how long each unit has run and waited.
 *   The policy (plan-policy.h) then gives each unit a planned node: one of its
 *   home, unless idle cores or fairness are worth more than the distance.
 * - A unit's cpu_soft_affinity is narrowed to its planned node.  The scheduler
 *   works within each node as it would on a host with one.  It lets a unit
 *   cross to another node only to use an idle CPU, and the planner fetches a
 *   unit back that has stayed there.
 *
 * A unit without a home is moved in the same way, but is never fetched back.  A
 * unit that has not run for a while has no plan, and waits at home.
 *
 * Each cpupool has a planner of its own, which is active only while a unit of
 * that cpupool has a home.  That is never so in a cpupool on one node.
 *
 * Locking, outermost first:
 * - The cpupool lock keeps the units and CPUs in place, and guards all of the
 *   planner's private state.  The timer only tries to take it.
 * - A unit's runqueue lock guards its planned node and its target CPU.  A pass
 *   takes that lock only to change them, and then checks them against the hard
 *   affinity.  It reads the runstate and the affinity without the lock, so a
 *   change at that moment can spoil one sample.
 */

#include <xen/perfc.h>
#include <xen/preempt.h>
#include <xen/sched.h>
#include <xen/softirq.h>
#include <xen/trace.h>

#include "plan-topology.h"

#define PERIOD  MILLISECS(PLAN_PERIOD_MS)
#define DORMANT SECONDS(2)

/* What the planner keeps for a unit, on cache lines that only it writes. */
struct unit_plan {
    struct plan_unit policy;
    struct sched_unit *unit;
    uint64_t run, wait;         /* The sums of its vCPUs' runstate times. */
    bool active;                /* It was part of the last pass. */
    bool strayed;               /* It was off its planned node then. */
} __cacheline_aligned;

void sched_plan_record(enum plan_move why, const struct sched_unit *unit,
                       unsigned int to)
{
    perfc_incra(plan_moves, why);
    TRACE_TIME(TRC_SCHED_CLASS_EVT(HOME, why), unit->domain->domain_id,
               unit->unit_id, sched_unit_master(unit),
               to < nr_cpu_ids ? to : ~0U);
}

/* Narrow the unit's soft affinity to @node, keeping to the user's within it. */
void sched_plan_assign(struct sched_unit *unit, unsigned int node)
{
    cpumask_t *soft = unit->cpu_soft_affinity;

    if ( !unit_has_home(unit) ||
         !plan_has_node(unit_allowed_nodes(unit), node) )
        return;

    cpumask_and(soft, &node_to_cpumask(node), unit->cpu_hard_affinity);
    cpumask_and(soft, soft, cpupool_domain_master_cpumask(unit->domain));
    if ( cpumask_intersects(soft, unit->cpu_user_affinity) )
        cpumask_and(soft, soft, unit->cpu_user_affinity);

    unit->soft_aff_effective = !cpumask_empty(soft);
    unit->planned_node = node;
    unit->has_plan = true;
}

/*
 * sched_set_affinity() has put the unit's whole home in its soft affinity.
 * @masks says that an affinity has been set.
 */
void sched_plan_affinity_changed(struct sched_unit *unit, bool masks)
{
    struct sched_planner *planner;
    bool had_plan = unit->has_plan;
    bool new_home = unit->planned_home != unit_home_nodes(unit);

    unit->planned_home = unit_home_nodes(unit);
    unit->has_plan = false;
    if ( had_plan && !new_home )
        sched_plan_assign(unit, unit->planned_node);

    if ( !(masks || new_home) || is_idle_domain(unit->domain) ||
         !unit->domain->cpupool->sched->domain_weight )
        return;

    planner = &unit->domain->cpupool->sched->planner;
    smp_wmb();
    ACCESS_ONCE(planner->stale) = true;
    if ( unit_has_home(unit) )
        set_timer(&planner->timer, ACCESS_ONCE(planner->last_pass) + PERIOD);
}

static void set_active(struct scheduler *ops, bool active)
{
    if ( ops->planner.active == active )
        return;

    smp_wmb(); /* The nodes are described before any scheduler reads them. */
    ACCESS_ONCE(ops->planner.active) = active;

    /* Have each CPU publish whether it is idle, and look for work. */
    cpumask_raise_softirq(ops->cpupool->res_valid, SCHEDULE_SOFTIRQ);
}

/* The nodes of which a user's soft affinity has some CPUs, but not all. */
static unsigned long split_nodes(const struct sched_unit *unit)
{
    const cpumask_t *valid = cpupool_domain_master_cpumask(unit->domain);
    unsigned long nodes = 0;
    unsigned int node;
    uint64_t rest;
    cpumask_t cpus;

    if ( !cpumask_subset(valid, unit->cpu_user_affinity) )
        plan_for_each_node ( node, rest, unit_allowed_nodes(unit) )
        {
            cpumask_and(&cpus, valid, &node_to_cpumask(node));
            if ( cpumask_intersects(&cpus, unit->cpu_user_affinity) &&
                 !cpumask_subset(&cpus, unit->cpu_user_affinity) )
                nodes |= 1UL << node;
        }

    return nodes;
}

/* Can the unit use CPUs between which only the planner evens out the load? */
static bool needs_balancing(const struct scheduler *ops,
                            const struct sched_unit *unit)
{
    unsigned int cpu;

    if ( !plan_is_one_node(unit_allowed_nodes(unit)) )
        return true;

    if ( !ops->steals )
        for_each_cpu ( cpu, ops->cpupool->res_valid )
            if ( cpumask_test_cpu(cpu, unit->cpu_hard_affinity) &&
                 get_sched_res(cpu)->schedule_lock != unit->res->schedule_lock )
                return true;

    return false;
}

/*
 * Find out whether any unit has a home, and describe the CPUs if so.  CPUs that
 * no such unit may use, such as those kept for dom0, are left out.  If that is
 * a whole node, the CPUs that other units need balancing on stand in.
 */
static int survey(struct scheduler *ops)
{
    struct sched_planner *planner = &ops->planner;
    const struct cpupool *c = ops->cpupool;
    const struct sched_unit *unit;
    unsigned int node, nr_units = 0;
    unsigned long split = 0;
    struct domain *d;
    cpumask_t cpus, others;

    perfc_incr(plan_survey);
    cpumask_clear(&cpus);
    cpumask_clear(&others);

    for_each_domain_in_cpupool ( d, c )
        for_each_sched_unit ( d, unit )
        {
            nr_units++;
            split |= split_nodes(unit);
            if ( unit_has_home(unit) )
                cpumask_or(&cpus, &cpus, unit->cpu_hard_affinity);
            else if ( !cpumask_subset(unit->cpu_hard_affinity, &others) &&
                      needs_balancing(ops, unit) )
                cpumask_or(&others, &others, unit->cpu_hard_affinity);
        }

    cpumask_and(&cpus, &cpus, c->res_valid);
    if ( cpumask_empty(&cpus) )
    {
        set_active(ops, false);
        return 0;
    }

    for_each_online_node ( node )
        if ( cpumask_intersects(&cpus, &node_to_cpumask(node)) )
            cpumask_andnot(&others, &others, &node_to_cpumask(node));
    cpumask_and(&others, &others, c->res_valid);
    cpumask_or(&cpus, &cpus, &others);

    if ( !planner->state )
    {
        planner->state = xzalloc_flex_struct(struct planner_state, queues,
                                             nr_cpu_ids);
        if ( !planner->state )
            return -ENOMEM;
        planner->nodes = planner->state->nodes;
    }

    planner->state->nr_units = nr_units;
    cpumask_copy(&planner->state->valid, c->res_valid);
    plan_describe_cpus(ops, &cpus);
    for_each_online_node ( node )
    {
        struct sched_node *n = &planner->nodes[node];

        n->split = plan_has_node(split, node);
        if ( !plan_has_node(planner->state->pool.nodes, node) )
            n->quiet = n->quieter = 0;
    }
    set_active(ops, true);

    if ( !cpumask_test_cpu(smp_processor_id(), c->cpu_valid) )
        migrate_timer(&planner->timer, cpumask_last(c->res_valid));

    return 0;
}

/* How long have all of the unit's vCPUs been blocked or offline? */
static s_time_t time_asleep(const struct sched_unit *unit, s_time_t now)
{
    const struct vcpu *v;
    s_time_t since = 0;

    for_each_sched_unit_vcpu ( unit, v )
    {
        if ( ACCESS_ONCE(v->runstate.state) < RUNSTATE_blocked )
            return 0;
        since = max_t(s_time_t, since, v->runstate.state_entry_time);
    }

    return max_t(s_time_t, now - since, 0);
}

/* How much a counter has grown to reach @total, from 0 to @limit. */
static uint64_t advance(uint64_t *seen, uint64_t total, uint64_t limit)
{
    int64_t delta = total - *seen;

    *seen = total;

    return delta > 0 ? min_t(uint64_t, delta, limit) : 0;
}

/* Tell the policy what the unit has done in the @period up to @now. */
static void observe(struct unit_plan *plan, s_time_t now, s_time_t period,
                    s_time_t asleep)
{
    uint64_t run = 0, wait = 0, whole, limit = 0;
    const struct vcpu *v;

    for_each_sched_unit_vcpu ( plan->unit, v )
    {
        int state = ACCESS_ONCE(v->runstate.state);
        s_time_t current_state = now - v->runstate.state_entry_time;

        run += v->runstate.time[RUNSTATE_running];
        wait += v->runstate.time[RUNSTATE_runnable];
        if ( state == RUNSTATE_running )
            run += current_state;
        else if ( state == RUNSTATE_runnable )
            wait += current_state;
        limit += period;
    }

    run = advance(&plan->run, run, limit);
    wait = advance(&plan->wait, wait, limit);

    /* The times of a unit's vCPUs overlap, so their sum may exceed @period. */
    whole = max_t(uint64_t, run + wait, period);
    plan_observe(&plan->policy, run * PLAN_ONE / whole, wait * PLAN_ONE / whole,
                 DIV_ROUND_UP(asleep, MILLISECS(1)));
}

/* Start a pass with the unit on its planned node, or else at home. */
static void locate(struct planner_state *state, struct unit_plan *plan,
                   unsigned int here)
{
    const struct sched_unit *unit = plan->unit;
    struct plan_unit *u = &plan->policy;

    if ( unit->has_plan && plan_has_node(u->allowed, unit->planned_node) )
        u->node = unit->planned_node;
    else if ( !u->home || plan_has_node(u->home, here) )
        u->node = here;
    else
        u->node = plan_first_node(u->home);

    /*
     * A unit that has only just left will often come back by itself.  One that
     * does not is sent back at every pass: in a full cpupool, it can stay only
     * if the unit that has taken its CPU is sent back at the same time.
     */
    u->move = u->node != here && (plan->strayed || !unit->has_plan) &&
              state->returns_left-- > 0 ? PLAN_RETURN : PLAN_STAY;
    plan->strayed = u->node != here;
}

/* Returns the unit as the policy sees it, or NULL to leave it out. */
static struct plan_unit *sample(struct planner_state *state,
                                struct sched_unit *unit, s_time_t now,
                                s_time_t period)
{
    struct unit_plan *plan = unit->plan;
    s_time_t asleep = time_asleep(unit, now);
    unsigned int cpu = sched_unit_master(unit);
    struct plan_unit *u;

    /* The toolstack sets a new domain's affinities one after the other. */
    if ( !unit->domain->creation_finished )
        return NULL;

    if ( asleep >= DORMANT || state->queue_of[cpu] == PLAN_NO_QUEUE )
    {
        if ( plan && plan->active && state->returns_left-- > 0 )
        {
            plan->active = false;
            sched_unit_replan(unit, PLAN_NO_NODE, NR_CPUS, false);
        }

        return NULL;
    }

    if ( !plan && !(plan = unit->plan = xzalloc(struct unit_plan)) )
        return NULL;

    u = &plan->policy;
    if ( !plan->active )
    {
        *u = (struct plan_unit){
            .hard = cpumask_bits(unit->cpu_hard_affinity),
            .soft = cpumask_bits(unit->cpu_user_affinity),
        };
        plan->unit = unit;
        plan->active = true;
    }

    u->allowed = unit_allowed_nodes(unit) & state->pool.nodes;
    u->home = unit_home_nodes(unit) & u->allowed;
    u->queue = state->queue_of[cpu];
    observe(plan, now, period, asleep);
    locate(state, plan, cpu_to_node(cpu));

    return u;
}

/* Carry out what the policy has decided for @u. */
static void apply(struct plan_unit *u)
{
    struct sched_unit *unit = container_of(u, struct unit_plan, policy)->unit;
    unsigned int cpu = NR_CPUS;

    if ( u->move )
    {
        if ( u->queue != PLAN_NO_QUEUE )
            cpu = u->cpu;
        sched_plan_record(u->move, unit, cpu);
    }
    else if ( unit->has_plan || !u->home )
        return;

    sched_unit_replan(unit, u->node, cpu, u->move);
}

static void publish(unsigned long *to, unsigned long nodes)
{
    if ( *to != nodes )
        ACCESS_ONCE(*to) = nodes;
}

static void make_plan(struct scheduler *ops, s_time_t now, s_time_t period)
{
    struct planner_state *state = ops->planner.state;
    struct plan_pool *pool = &state->pool;
    unsigned int node, nr_units = 0;
    struct sched_unit *unit;
    struct plan_unit *u;
    struct domain *d;
    uint64_t rest;

    perfc_incr(plan_pass);
    pool->units = NULL;
    pool->nr_units = 0;
    state->returns_left = 8 + pool->threads;

    for_each_domain_in_cpupool ( d, ops->cpupool )
    {
        unsigned int weight = d->sched_unit_list ? ops->domain_weight(d) : 0;

        for_each_sched_unit ( d, unit )
        {
            nr_units++;
            if ( !(u = sample(state, unit, now, period)) )
                continue;

            u->weight = weight;
            u->next = pool->units;
            pool->units = u;
            pool->nr_units++;
        }
    }

    plan_shares(pool);
    plan_nodes(pool);
    plan_queues(pool);

    for ( u = pool->units; u; u = u->next )
        apply(u);

    plan_for_each_node ( node, rest, pool->nodes )
    {
        publish(&state->nodes[node].quiet, pool->node[node].quiet);
        publish(&state->nodes[node].quieter, pool->node[node].quieter);
    }

    /* The domain that has gone may have had the last home. */
    if ( nr_units != state->nr_units )
        ACCESS_ONCE(ops->planner.stale) = true;
}

static void cf_check plan_tick(void *data)
{
    struct scheduler *ops = data;
    struct sched_planner *planner = &ops->planner;
    s_time_t now = NOW(), period = now - planner->last_pass;
    bool again;

    /* Each change of an affinity sets the timer.  Keep the passes apart. */
    if ( period < PERIOD / 2 || system_state != SYS_STATE_active )
    {
        set_timer(&planner->timer, now + PERIOD);
        return;
    }

    /*
     * Migrating a unit takes its domain's event lock.  This CPU may already
     * hold that, if the timer runs from process_pending_softirqs().
     */
    if ( preempt_count() || !cpupool_lock_try() )
    {
        set_timer(&planner->timer, now + MILLISECS(1));
        return;
    }

    rcu_read_lock(&domlist_read_lock);
    rcu_read_lock(&sched_res_rculock);

    if ( planner->active &&
         !cpumask_equal(&planner->state->valid, ops->cpupool->res_valid) )
        ACCESS_ONCE(planner->stale) = true;

    again = test_and_clear_bool(planner->stale) && survey(ops);
    if ( again )
        ACCESS_ONCE(planner->stale) = true;
    else if ( planner->active )
        make_plan(ops, now, min(period, DORMANT));

    ACCESS_ONCE(planner->last_pass) = now;
    if ( again || planner->active )
        set_timer(&planner->timer, now + PERIOD);

    rcu_read_unlock(&sched_res_rculock);
    rcu_read_unlock(&domlist_read_lock);
    cpupool_lock_release();
}

void sched_plan_init(struct scheduler *ops)
{
    init_timer(&ops->planner.timer, plan_tick, ops, smp_processor_id());
}

/* The caller may hold the cpupool lock, for which the timer never waits. */
void sched_plan_destroy(struct scheduler *ops)
{
    kill_timer(&ops->planner.timer);
    xfree(ops->planner.state);
}

/* For debug key 'r'.  Loads and shares are in percent of a CPU. */
void sched_plan_dump(const struct scheduler *ops)
{
    const struct planner_state *state = ops->planner.state;
    const struct sched_unit *unit;
    struct domain *d;
    unsigned int node;
    uint64_t rest;

    ASSERT(cpupool_lock_is_held());

    if ( !ops->planner.active )
        return;

    printk("Node plan%s:\n", state->pool.overloaded ? " (overloaded)" : "");
    plan_for_each_node ( node, rest, state->pool.nodes )
    {
        const struct plan_node *n = &state->pool.node[node];

        printk("\tnode %u: cores=%u threads=%u runqueues=%u load=%ld%%\n", node,
               n->cores, n->threads, n->nr_queues, n->load * 100L / PLAN_ONE);
    }

    rcu_read_lock(&domlist_read_lock);

    for_each_domain_in_cpupool ( d, ops->cpupool )
        for_each_sched_unit ( d, unit )
        {
            const struct unit_plan *plan = unit->plan;

            printk("\t%pv: home={%*pbl} on=%u", unit->vcpu_list,
                   NODEMASK_PR(&unit->home_nodes),
                   cpu_to_node(sched_unit_master(unit)));
            if ( plan && plan->active )
                printk(" planned=%u demand=%d%% share=%d%%", plan->policy.node,
                       plan->policy.demand * 100 / PLAN_ONE,
                       plan->policy.share * 100 / PLAN_ONE);
            printk("\n");
        }

    rcu_read_unlock(&domlist_read_lock);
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
