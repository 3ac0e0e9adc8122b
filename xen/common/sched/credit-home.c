/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Part of credit.c: where a unit goes when its home has no idle pCPU, and how
 * it gets back.
 *
 * A unit is away for one run at a time.  When it is switched out, whether
 * preempted or blocked, it is sent home; one that runs alone is looked at by
 * each tick's pick.
 *
 * Locking: everything here runs under the runqueue lock of the unit's pCPU.
 */

static DEFINE_PER_CPU(unsigned int, last_home_cpu);

/*
 * @new has woken, and no pCPU of its home is idle.  Returns true if its own
 * pCPU is being cleared for it.  Otherwise, keeps the nearest of @its_idlers.
 */
static bool home_is_full(const struct csched_unit *new, const cpumask_t *idlers,
                         cpumask_t *its_idlers)
{
    unsigned int cpu = sched_unit_master(new->unit);

    if ( cpumask_test_cpu(cpu, &sched_visited) &&
         sched_evict_visitor(new->unit, cpu, idlers) )
        return true;

    sched_keep_quickest(new->unit, its_idlers);

    return false;
}

/* Spares a tick the search when the host is full. */
static noinline bool may_as_well_stay(const struct scheduler *ops,
                                      const struct sched_unit *unit)
{
    unsigned int cpu = sched_unit_master(unit);

    return cpumask_empty(CSCHED_PRIV(ops)->idlers) &&
           (cpumask_test_cpu(cpu, unit->cpu_soft_affinity) ||
            !is_runq_idle(cpu) ||
            !cpumask_intersects(unit->cpu_soft_affinity, &sched_visited));
}

/* No pCPU of the unit's home is idle: narrow @cpus, all that it is allowed. */
static noinline void pick_near_home(const struct csched_private *prv,
                                    const struct sched_unit *unit, bool commit,
                                    cpumask_t *cpus)
{
    unsigned int cpu = sched_unit_master(unit);
    bool alone = curr_on_cpu(cpu) == unit && is_runq_idle(cpu);
    enum room room = ROOM_NONE;
    cpumask_t best;

    /* What is idle now says nothing about the time when a sleeper wakes. */
    if ( unit_is_asleep(unit) )
        sched_home_cpus(unit, &best);
    else
        room = sched_find_room(unit, prv->idlers, alone, &best);

    if ( room == ROOM_NONE && !commit && cpumask_test_cpu(cpu, cpus) )
    {
        /* A tick does not cut a slice short just to queue elsewhere. */
        cpumask_copy(cpus, cpumask_of(cpu));
    }
    else if ( room == ROOM_HOME || room == ROOM_NEAR ||
              (cpumask_test_cpu(cpu, &best) && !unit_is_asleep(unit)) )
    {
        cpumask_copy(cpus, &best);
    }
    else if ( !cpumask_empty(&best) )
    {
        /* Spread the arrivals over the home's queues. */
        this_cpu(last_home_cpu) = cpumask_cycle(this_cpu(last_home_cpu), &best);
        cpumask_copy(cpus, cpumask_of(this_cpu(last_home_cpu)));
    }

    if ( commit && room == ROOM_NEAR && !cpumask_test_cpu(cpu, cpus) )
        trace_home(TRC_HOME_SPILL, unit, nr_cpu_ids);
}

/*
 * A unit that is sent home as it blocks must still be boosted when it wakes,
 * also if that happens on the way.
 */
static bool keeps_boost(struct csched_unit *svc)
{
    return test_and_clear_bit(CSCHED_FLAG_UNIT_ASLEEP, &svc->flags) ||
           (unit_has_home(svc->unit) && unit_is_asleep(svc->unit));
}

/*
 * Has a unit that now blocks kept another boosted one waiting, on a pCPU with
 * busy work too?  Two such units are parted by stealing, but only their own
 * node's pCPUs do that now, so one of them moves over as it sleeps.
 */
static bool held_up(const struct csched_unit *scurr,
                    const struct csched_unit *snext)
{
    unsigned int cpu = sched_unit_master(scurr->unit);

    return snext->pri == CSCHED_PRI_TS_BOOST &&
           scurr->pri == CSCHED_PRI_TS_BOOST && !is_runq_idle(cpu) &&
           unit_is_asleep(scurr->unit);
}

/* @cpu has chosen @snext.  unit_context_saved() will finish any move. */
static noinline void note_switch(struct csched_unit *scurr,
                                 const struct csched_unit *snext,
                                 unsigned int cpu, bool for_tasklet)
{
    struct sched_unit *unit = scurr->unit;
    unsigned int node = cpu_to_node(cpu);

    /* A boosted unit will soon be gone, and is not to be delayed. */
    sched_publish_visitor(cpu, snext->pri == CSCHED_PRI_TS_BOOST ? NULL
                                                                 : snext->unit);

    /* Whoever pauses a domain expects its units to come to rest. */
    if ( snext == scurr || !unit_has_home(unit) || for_tasklet ||
         atomic_read(&unit->domain->pause_count) ||
         (unit_is_home_on(unit, node) && !held_up(scurr, snext)) )
        return;

    if ( __unit_on_runq(scurr) )
        runq_remove(scurr);
    else if ( unit_is_asleep(unit) )
        set_bit(CSCHED_FLAG_UNIT_ASLEEP, &scurr->flags);

    if ( !unit_is_home_on(unit, node) )
        trace_home(TRC_HOME_RETURN, unit, nr_cpu_ids);
    sched_set_pause_flags(unit, _VPF_migrating);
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
