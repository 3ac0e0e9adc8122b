/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Part of credit2.c: keeping units at home, once any unit has one.  These are
 * the decisions that cannot wait for load averages.
 *
 * Between runqueues: a unit that must wait calls the nearest idle cpu, and a
 * cpu that would go idle pulls a waiting unit.  A unit that is away leaves as
 * soon as its home has room, or as it blocks.
 *
 * Within a runqueue that spans nodes: a unit competes for a cpu outside its
 * home with a handicap.  What it loses by that stays in its credit, so it goes
 * away exactly when it is owed more time than its home can give.
 *
 * Locking: everything here runs under the lock of the unit's, or the cpu's,
 * runqueue.  The private lock and other runqueues' locks are only tried.
 */

/*
 * More than the credits of a busy runqueue's units differ by chance, which is
 * about two minimum time slices.  Well short of CSCHED2_CREDIT_MIN, below
 * which the units that run meanwhile would no longer be charged.
 */
#define CSCHED2_AWAY_HANDICAP MILLISECS(5)

static bool unit_grab_budget(struct csched2_unit *svc);

static unsigned long nodes_of(const cpumask_t *cpus)
{
    unsigned long nodes = 0;
    unsigned int cpu;

    for_each_cpu ( cpu, cpus )
        nodes |= 1UL << cpu_to_node(cpu);

    return nodes;
}

static bool has_home_in(const struct csched2_unit *svc,
                        const struct csched2_runqueue_data *rqd)
{
    return unit_home_nodes(svc->unit) & rqd->nodes;
}

static int handicap(const struct csched2_unit *svc, unsigned int cpu)
{
    const struct sched_unit *unit = svc->unit;
    unsigned int node = cpu_to_node(cpu);

    /* Homes must add no latency.  tickle_score() still favours them. */
    if ( !unit_is_away_on(unit, node) || (svc->flags & CSFLAG_woken) )
        return 0;

    if ( has_home_in(svc, svc->rqd) )
        return CSCHED2_AWAY_HANDICAP;

    /* It should not roam, but if one unit must move then it is this one. */
    return node == cpu_to_node(sched_unit_master(unit))
           ? 0 : CSCHED2_AWAY_HANDICAP / 2;
}

/* A credit reset must not clip the lead that a handicap has built up. */
static int lead_to_keep(const struct csched2_runqueue_data *rqd)
{
    return sched_homes_exist() && (rqd->nodes & (rqd->nodes - 1))
           ? 2 * CSCHED2_AWAY_HANDICAP : 0;
}

static bool is_spoken_for(const struct csched2_unit *svc, unsigned int cpu)
{
    return svc->tickled_cpu != -1 && svc->tickled_cpu != cpu &&
           cpumask_test_cpu(svc->tickled_cpu, &svc->rqd->tickled);
}

/* Does @svc's handicap put it behind @snext, or behind a later waiter? */
static bool better_left(const struct csched2_unit *svc,
                        const struct csched2_unit *snext, unsigned int cpu)
{
    const struct csched2_unit *later = svc;
    int credit = svc->credit - handicap(svc, cpu);

    /* Unless tickling has chosen this cpu for it. */
    if ( credit == svc->credit || svc->tickled_cpu == cpu )
        return false;

    if ( !is_idle_unit(snext->unit) && credit <= snext->credit )
        return true;

    list_for_each_entry_continue ( later, &svc->rqd->runq, runq_elem )
    {
        if ( later->credit <= credit )
            break;

        if ( !handicap(later, cpu) && !is_spoken_for(later, cpu) &&
             cpumask_test_cpu(cpu, later->unit->cpu_hard_affinity) &&
             unit_runnable(later->unit) )
            return true;
    }

    return false;
}

/* Where it has a handicap, a unit waits for a time slice to end. */
static void limit_preemption(const struct csched2_unit *new, cpumask_t *cpus)
{
    const struct sched_unit *unit = new->unit;
    unsigned long nodes = new->rqd->nodes;

    if ( !(nodes & (nodes - 1)) || (new->flags & CSFLAG_woken) )
        return;

    cpumask_and(cpus, cpus,
                has_home_in(new, new->rqd)
                ? unit->cpu_soft_affinity
                : &node_to_cpumask(cpu_to_node(sched_unit_master(unit))));
}

/*
 * The cpu, plus one, of a unit that this cpu has been called to fetch.  That
 * can fail, and the unit's own runqueue may have nothing that will schedule.
 */
static DEFINE_PER_CPU(unsigned int, caller);

static void pass_call_back(unsigned int caller)
{
    if ( caller )
        cpu_raise_softirq(caller - 1, SCHEDULE_SOFTIRQ);
}

/* Have one of @cpus, in another runqueue, come and look for work. */
static void call_idler(const struct csched2_unit *svc, const cpumask_t *cpus)
{
    unsigned int cpu = cpumask_cycle(sched_unit_master(svc->unit), cpus);

    if ( cpu >= nr_cpu_ids )
        return;

    cpumask_clear_cpu(cpu, &csched2_idlers);
    pass_call_back(xchg(&per_cpu(caller, cpu), sched_unit_master(svc->unit) + 1));
    cpu_raise_softirq(cpu, SCHEDULE_SOFTIRQ);
}

/* @allowed is clobbered. */
static void call_nearest_idler(const struct csched2_unit *svc,
                               cpumask_t *allowed)
{
    if ( !cpumask_intersects(allowed, &csched2_idlers) )
        return;

    cpumask_and(allowed, allowed, &csched2_idlers);
    sched_keep_quickest(svc->unit, allowed);
    call_idler(svc, allowed);
}

/*
 * @new is waiting, and its runqueue has no idle cpu of its home.  Returns true
 * if a cpu has been found for it; *@tickle is set if that is in its runqueue.
 */
static noinline bool home_is_full(const struct csched2_unit *new, int *tickle)
{
    const struct csched2_runqueue_data *rqd = new->rqd;
    unsigned int cpu = sched_unit_master(new->unit);
    cpumask_t *cpus = cpumask_scratch_cpu(cpu);
    enum room room = cpumask_empty(&csched2_idlers)
                     ? ROOM_NONE
                     : sched_find_room(new->unit, &csched2_idlers, false, cpus);

    if ( room == ROOM_NONE )
        return false;

    if ( room == ROOM_HOME )
    {
        call_idler(new, cpus);
        return true;
    }

    /* Better that it goes, with its cold cache, than a unit that it preempts. */
    if ( room == ROOM_NEAR && (new->flags & CSFLAG_woken) &&
         !cpumask_intersects(cpus, &rqd->active) )
    {
        cpumask_and(cpus, new->unit->cpu_hard_affinity,
                    cpupool_domain_master_cpumask(new->unit->domain));
        call_nearest_idler(new, cpus);
        return true;
    }

    cpumask_and(cpus, cpus, room == ROOM_NEAR ? &rqd->idle : &rqd->active);
    cpumask_andnot(cpus, cpus, &rqd->tickled);
    if ( !sched_smt_power_savings && cpumask_intersects(cpus, &rqd->smt_idle) )
        cpumask_and(cpus, cpus, &rqd->smt_idle);

    cpu = cpumask_test_or_cycle(cpu, cpus);
    if ( cpu >= nr_cpu_ids )
        return false;

    if ( room == ROOM_VISITED &&
         !sched_evict_visitor(new->unit, cpu, &csched2_idlers) )
        return false;

    *tickle = cpu;

    return true;
}

/* Without an answer, the unit goes to its home's least loaded runqueue. */
static bool pick_near_home(struct csched2_unit *svc, unsigned int *new_cpu)
{
    const struct sched_unit *unit = svc->unit;
    cpumask_t cpus;

    __clear_bit(__CSFLAG_posted, &svc->flags);

    /* What is idle now says nothing about the time when it will next run. */
    if ( unit_is_asleep(unit) || atomic_read(&unit->domain->pause_count) ||
         sched_find_room(unit, &csched2_idlers, false, &cpus) == ROOM_NONE )
        return false;

    *new_cpu = cpumask_test_or_cycle(sched_unit_master(unit), &cpus);

    return true;
}

static bool is_better_off_elsewhere(const struct scheduler *ops,
                                    const struct csched2_unit *svc,
                                    s_time_t now)
{
    const struct sched_unit *unit = svc->unit;
    bool alone = list_empty(&svc->rqd->runq);
    enum room room;

    if ( unit_is_asleep(unit) )
    {
        /* Tickling will find a home that is in this runqueue. */
        if ( has_home_in(svc, svc->rqd) )
            return false;
        if ( !(svc->flags & CSFLAG_posted) )
            return true;
    }
    else if ( !unit_runnable(unit) ||
              !is_preemptable(svc, now,
                              MICROSECS(csched2_priv(ops)->ratelimit_us)) )
        return false;

    /* The common case on a full host, told apart cheaply. */
    if ( !alone && !cpumask_intersects(unit->cpu_soft_affinity, &csched2_idlers) )
        return false;

    room = sched_find_room(unit, &csched2_idlers, alone, cpumask_scratch);

    return room == ROOM_HOME ||
           (alone && room != ROOM_NONE &&
            !cpumask_test_cpu(sched_unit_master(unit), cpumask_scratch));
}

/* @scurr has a home.  unit_context_saved() will finish any move. */
static void consider_leaving(const struct scheduler *ops,
                             struct csched2_unit *scurr, s_time_t now)
{
    struct sched_unit *unit = scurr->unit;

    /* Whoever pauses a domain expects its units to come to rest. */
    if ( unit_is_home_on(unit, cpu_to_node(sched_unit_master(unit))) ||
         atomic_read(&unit->domain->pause_count) ||
         !is_better_off_elsewhere(ops, scurr, now) )
        return;

    trace_home(TRC_HOME_RETURN, unit, nr_cpu_ids);
    sched_set_pause_flags(unit, _VPF_migrating);
}

/* The waiter of @rqd that loses least by going to @cpu, if that is < *@cost. */
static struct csched2_unit *cheapest_waiter(struct csched2_runqueue_data *rqd,
                                            unsigned int cpu,
                                            unsigned int *cost)
{
    struct csched2_unit *svc, *best = NULL;

    ASSERT(spin_is_locked(&rqd->lock));

    list_for_each_entry ( svc, &rqd->runq, runq_elem )
    {
        unsigned int its_cost = sched_cost_to_take(svc->unit, cpu);

        if ( its_cost >= *cost || is_spoken_for(svc, cpu) ||
             !unit_runnable(svc->unit) )
            continue;

        best = svc;
        *cost = its_cost;
        if ( its_cost <= TAKE_INDIFFERENT )
            break;
    }

    return best;
}

/* Going idle could strand the very unit that this cpu was called for. */
static bool try_twice(spinlock_t *lock)
{
    return spin_trylock(lock) || spin_trylock(lock);
}

/* @cpu is about to go idle.  Returns a unit, on its runqueue, to run instead. */
static noinline struct csched2_unit *pull_waiting_unit(
    const struct scheduler *ops, unsigned int cpu, s_time_t now)
{
    struct csched2_private *prv = csched2_priv(ops);
    struct csched2_runqueue_data *lrqd = c2rqd(cpu), *rqd, *orqd = NULL;
    const struct cpupool *pool = ACCESS_ONCE(get_sched_res(cpu)->cpupool);
    struct csched2_unit *best = NULL, *svc;
    unsigned int cost = TAKE_NOTHING;

    /* There is no cpupool for a moment if taking a cpu offline fails. */
    if ( !pool || !cpumask_test_cpu(cpu, pool->res_valid) ||
         !read_trylock(&prv->lock) )
        return NULL;

    /* First, so that a unit that is queued behind the search calls us. */
    sched_publish(cpu, &csched2_idlers, true);

    /* The runqueue with the best offer so far stays locked. */
    list_for_each_entry ( rqd, &prv->rql, rql )
    {
        if ( list_empty(&rqd->runq) || !rqd->nr_cpus || rqd == lrqd ||
             !try_twice(&rqd->lock) )
            continue;

        svc = cheapest_waiter(rqd, cpu, &cost);
        if ( !svc )
        {
            spin_unlock(&rqd->lock);
            continue;
        }

        if ( orqd )
            spin_unlock(&orqd->lock);
        orqd = rqd;
        best = svc;

        if ( cost == TAKE_HOME )
            break;
    }

    if ( best )
    {
        if ( cost >= TAKE_AWAY )
            trace_home(TRC_HOME_SPILL, best->unit, cpu);

        (void)cmpxchg(&per_cpu(caller, cpu), sched_unit_master(best->unit) + 1,
                      0);

        runq_remove(best);
        update_load(ops, orqd, best, 0, now);
        update_load(ops, orqd, NULL, -1, now);
        _runq_deassign(best);
        sched_set_res(best->unit, get_sched_res(cpu));
        spin_unlock(&orqd->lock);

        update_load(ops, lrqd, NULL, 1, now);
        _runq_assign(best, lrqd);
        runq_insert(best);
        best->tickled_cpu = -1;
        __clear_bit(__CSFLAG_posted, &best->flags);
    }

    read_unlock(&prv->lock);

    /* As at the end of runq_candidate(). */
    return best && unit_runnable_state(best->unit) &&
           (!has_cap(best) || unit_grab_budget(best)) ? best : NULL;
}

static void note_switch(struct csched2_unit *snext, unsigned int cpu,
                        bool for_tasklet)
{
    __clear_bit(__CSFLAG_woken, &snext->flags);

    if ( unlikely(per_cpu(caller, cpu)) )
        pass_call_back(xchg(&per_cpu(caller, cpu), 0));

    if ( unlikely(tb_init_done) && sched_unit_master(snext->unit) != cpu &&
         handicap(snext, cpu) )
        trace_home(cpumask_test_cpu(cpu, &c2rqd(cpu)->idle) ? TRC_HOME_SPILL
                                                            : TRC_HOME_SHARE,
                   snext->unit, cpu);

    sched_publish(cpu, &csched2_idlers,
                  is_idle_unit(snext->unit) && !for_tasklet);
    sched_publish_visitor(cpu, snext->unit);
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
