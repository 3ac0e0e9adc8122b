/* SPDX-License-Identifier: GPL-2.0-only */
/* What is measured from outside the scheduler, and printing it as JSON. */
#include <xen/trace.h>

#include "worker.h"

static struct latencies {
    unsigned int nr;
    long values[1 << 22];
} of_guests, of_dom0;
static unsigned int traced[1 << 12];

void report_latency(const struct worker *w, s_time_t latency)
{
    struct latencies *all = w->vcpu->domain->domain_id ? &of_guests : &of_dom0;

    if ( all->nr < ARRAY_SIZE(all->values) )
        all->values[all->nr++] = latency;
}

/* Also forgets the values. */
static long percentile_99(struct latencies *all)
{
    unsigned int nr = all->nr;

    all->nr = 0;
    sim_sort(all->values, nr);

    return nr ? all->values[nr * 99 / 100] : 0;
}

/* Looks for vCPUs that wait, and for idle pCPUs that they could use. */
void report_sample(s_time_t period)
{
    unsigned int cpu;
    struct domain *d;
    struct vcpu *v;

    for_each_domain ( d )
        for_each_vcpu ( d, v )
        {
            struct worker *w = worker_of(v);
            bool idler = false;

            if ( v->runstate.state != RUNSTATE_runnable || !vcpu_runnable(v) )
            {
                w->waiting = w->waiting_by_idler = 0;
                continue;
            }

            for ( cpu = 0; cpu < nr_cpu_ids && !idler; cpu++ )
                idler = is_idle_unit(curr_on_cpu(cpu)) &&
                        cpumask_test_cpu(cpu, d->cpupool->res_valid) &&
                        cpumask_test_cpu(cpu, v->sched_unit->cpu_hard_affinity);

            w->waiting += period;
            w->waiting_by_idler = idler ? w->waiting_by_idler + period : 0;
            w->seen.longest_wait = max(w->seen.longest_wait, w->waiting);
            w->seen.longest_wait_by_idler = max(w->seen.longest_wait_by_idler,
                                                w->waiting_by_idler);
        }
}

/* Counts the schedulers' own records, which the low 12 bits tell apart. */
void trace(uint32_t event, unsigned int size, const void *data)
{
    if ( (event & ~(TRC_HD_CYCLE_FLAG | 0xfff)) == TRC_SCHED_CLASS )
        traced[event & 0xfff]++;
}

static void report_worker(struct worker *w, const char *comma)
{
    struct figures *seen = &w->seen;
    int node, cache;

    sim_print("%s{\"guest\": %u, \"vcpu\": %u, \"wakes\": %u, \"moves\": %u, "
              "\"longest_wait\": %ld, \"longest_wait_by_idler\": %ld, "
              "\"work\": %ld, \"time\": [", comma, w->vcpu->domain->domain_id,
              w->vcpu->vcpu_id, seen->wakes, seen->moves, seen->longest_wait,
              seen->longest_wait_by_idler, seen->work);
    for ( node = 0; node <= last_node(node_online_map); node++ )
        sim_print("%s%ld", node ? ", " : "", seen->time[node]);
    sim_print("], \"cache_moves\": %u, \"cache_time\": [", seen->cache_moves);
    for ( cache = 0; cache < sim_nr_caches; cache++ )
        sim_print("%s%ld", cache ? ", " : "", seen->cache_time[cache]);
    sim_print("], \"counters\": [");
#ifdef CONFIG_NODE_AFFINITY
    {
        struct vcpu_locality counters;

        cpupool_lock_acquire();
        sched_locality_get(w->vcpu, &counters, NULL, NULL);
        cpupool_lock_release();
        sim_print("%lu, %lu, %lu", counters.run_time, counters.away_time,
                  counters.moves);
    }
#endif
    sim_print("]}");

    *seen = (struct figures){ 0 };
}

/* One line of JSON about the time since the last one. */
void report_print(void)
{
    const char *comma = "";
    struct domain *d;
    struct vcpu *v;
    unsigned int i;

    for_each_online_cpu ( i )
        guests_charge(i);

    sim_print("{\"now\": %ld, \"decisions\": %lu, \"hash\": %lu, "
              "\"allocations\": %ld, \"latency_p99\": %ld, "
              "\"dom0_latency_p99\": %ld, \"remote_locks\": %lu, "
              "\"remote_lines\": %lu, \"timers\": %lu, "
              "\"busy_timers\": %lu, \"traced\": {",
              NOW(), sim_decisions, sim_decision_hash, sim_allocations,
              percentile_99(&of_guests), percentile_99(&of_dom0),
              sim_remote_locks, sim_remote_lines, sim_timers, sim_busy_timers);
    for ( i = 0; i < ARRAY_SIZE(traced); i++ )
        if ( traced[i] )
        {
            sim_print("%s\"%u\": %u", comma, i, traced[i]);
            traced[i] = 0;
            comma = ", ";
        }

    sim_print("}, \"vcpus\": [");
    comma = "";
    for_each_domain ( d )
        for_each_vcpu ( d, v )
        {
            report_worker(worker_of(v), comma);
            comma = ", ";
        }
    sim_print("]}\n");

    sim_decisions = sim_remote_locks = sim_remote_lines = 0;
    sim_timers = sim_busy_timers = 0;
}
