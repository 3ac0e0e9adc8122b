/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Part of credit.c: load balancing, once any unit has a home.
 *
 * As ever, a pCPU only takes a unit of higher priority than its own best.  Of
 * those it takes the one that loses least by the move.  An idle pCPU takes a
 * unit from its home if there is no other; a busy one only if fairness needs
 * it (see entitlement.c).  One pass over the pCPUs replaces the two balancing
 * steps, and it ends after this pCPU's node if that has anything to offer.
 *
 * Units turn UNDER all at once, and a pCPU whose slices end late in the period
 * finds them all taken.  A node that falls behind in that way may also take a
 * crowded node's OVER unit.
 *
 * Locking: the caller holds its own runqueue lock.  A peer's is only tried,
 * one at a time.
 */

struct theft {
    struct csched_private *prv;
    unsigned int cpu;
    int pri;
    bool owes_time;     /* To crowded nodes, and is behind in giving it. */

    /* The best offer so far. */
    unsigned int cost, peer_cpu;
    /* A peer whose lock was taken, or NR_CPUS. */
    unsigned int missed_cpu;
};

static unsigned int cost_to_steal(const struct theft *theft,
                                  const struct csched_unit *speer)
{
    const struct sched_unit *unit = speer->unit;
    unsigned int node = cpu_to_node(theft->cpu), cost;

    if ( theft->pri != CSCHED_PRI_IDLE )
    {
        bool leaves_home =
            unit_is_away_on(unit, node) &&
            unit_is_home_on(unit, cpu_to_node(sched_unit_master(unit)));

        if ( leaves_home
             ? !entitlement_allows(&theft->prv->entitlement, unit, node)
             : speer->pri == theft->pri )
            return TAKE_NOTHING;
    }

    if ( unit->is_running || __csched_vcpu_is_cache_hot(theft->prv, speer) )
        return TAKE_NOTHING;

    cost = sched_cost_to_take(unit, theft->cpu);

    /* This pCPU was most likely tickled for it, and nobody else will be. */
    if ( cost != TAKE_NOTHING && theft->pri == CSCHED_PRI_IDLE &&
         speer->pri == CSCHED_PRI_TS_BOOST )
        return TAKE_HOME;

    return cost;
}

/* Take a unit that costs no more than @enough, or note the peer's offer. */
static struct csched_unit *steal_from(struct theft *theft,
                                      unsigned int peer_cpu,
                                      unsigned int enough)
{
    const struct cpupool *pool = get_sched_res(theft->cpu)->cpupool;
    spinlock_t *lock = pcpu_schedule_trylock(peer_cpu);
    struct csched_unit *speer, *stolen = NULL;

    SCHED_STAT_CRANK(steal_trylock);
    TRACE_2D(TRC_CSCHED_STEAL_CHECK, peer_cpu, !!lock);
    if ( !lock )
    {
        SCHED_STAT_CRANK(steal_trylock_failed);
        theft->missed_cpu = peer_cpu;
        return NULL;
    }

    /* An idle peer is about to run what it has. */
    if ( !cpumask_test_cpu(peer_cpu, pool->res_valid) ||
         is_idle_unit(curr_on_cpu(peer_cpu)) )
        goto out;

    list_for_each_entry ( speer, RUNQ(peer_cpu), runq_elem )
    {
        unsigned int cost;

        if ( speer->pri + theft->owes_time <= theft->pri )
            break;

        cost = cost_to_steal(theft, speer);
        if ( cost <= enough )
        {
            if ( unit_is_away_on(speer->unit, cpu_to_node(theft->cpu)) )
                trace_home(theft->pri == CSCHED_PRI_IDLE ? TRC_HOME_SPILL
                                                         : TRC_HOME_SHARE,
                           speer->unit, theft->cpu);

            csched_take(speer, theft->cpu);
            theft->prv->balance_bias[cpu_to_node(peer_cpu)] = peer_cpu;
            stolen = speer;
            break;
        }

        if ( cost < theft->cost )
        {
            theft->cost = cost;
            theft->peer_cpu = peer_cpu;
        }
    }

 out:
    pcpu_schedule_unlock(lock, peer_cpu);

    return stolen;
}

static struct csched_unit *steal_on_node(struct theft *theft, unsigned int node)
{
    const struct cpupool *pool = get_sched_res(theft->cpu)->cpupool;
    unsigned int first, peer_cpu;
    cpumask_t workers;

    cpumask_andnot(&workers, pool->res_valid, theft->prv->idlers);
    cpumask_and(&workers, &workers, &node_to_cpumask(node));
    __cpumask_clear_cpu(theft->cpu, &workers);

    first = peer_cpu = cpumask_cycle(theft->prv->balance_bias[node], &workers);
    if ( first >= nr_cpu_ids )
        return NULL;

    do {
        struct csched_unit *stolen;

        /* Racy, as in csched_load_balance(), and as harmlessly. */
        if ( CSCHED_PCPU(peer_cpu)->nr_runnable > 1 &&
             (stolen = steal_from(theft, peer_cpu, TAKE_HOME)) )
            return stolen;

        peer_cpu = cpumask_cycle(peer_cpu, &workers);
    } while ( peer_cpu != first );

    return NULL;
}

/* Out of line, or hosts without homes pay for its registers. */
static noinline struct csched_unit *steal_by_home(struct csched_private *prv,
                                                  unsigned int cpu, int pri)
{
    struct theft theft = {
        .prv = prv, .cpu = cpu, .pri = pri,
        .cost = TAKE_NOTHING, .missed_cpu = NR_CPUS,
    };
    unsigned int own_node = cpu_to_node(cpu), node = own_node;
    struct csched_unit *stolen;

    ASSERT(spin_is_locked(get_sched_res(cpu)->schedule_lock));

    theft.owes_time = pri == CSCHED_PRI_TS_OVER &&
                      entitlement_is_behind(&prv->entitlement, own_node);

    do {
        if ( (stolen = steal_on_node(&theft, node)) )
            return stolen;

        node = cycle_node(node, node_online_map);
    } while ( node != own_node && theft.cost > TAKE_INDIFFERENT );

    /* Going idle could strand the very unit that this pCPU was tickled for. */
    if ( pri == CSCHED_PRI_IDLE && theft.missed_cpu != NR_CPUS &&
         (stolen = steal_from(&theft, theft.missed_cpu, TAKE_HOME)) )
        return stolen;

    if ( theft.cost == TAKE_NOTHING )
        return NULL;

    return steal_from(&theft, theft.peer_cpu, theft.cost);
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
