/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What the vCPUs do, and what is measured of them from outside the scheduler.
 *
 * A vCPU works for a burst and then sleeps, or never sleeps.  Its work takes
 * longer with the distance to its memory, as in the lab.
 */
#include <xen/trace.h>

#include "sim.h"

#define MAX_DOMAINS 1100

struct worker {
    struct vcpu *vcpu;
    s_time_t burst, sleep;
    unsigned int slowdown[MAX_NUMNODES];    /* Percent. */
    uint64_t random;
    struct timer alarm;
    s_time_t work_left, woken_at, waiting, waiting_by_idler;
    int node;

    struct figures {
        s_time_t time[MAX_NUMNODES], longest_wait, longest_wait_by_idler;
        unsigned int wakes, moves;
    } seen;
};

static struct worker *workers[MAX_DOMAINS];
static struct {
    struct worker *worker;
    s_time_t since;
} on_cpu[NR_CPUS];

static long latencies[1 << 21];
static unsigned int nr_latencies, traced[1 << 12];

static struct worker *worker_of(const struct vcpu *v)
{
    return &workers[v->domain->domain_id][v->vcpu_id];
}

static s_time_t around(struct worker *w, s_time_t mean)
{
    return mean / 2 + mean * sim_random(&w->random, 1001) / 1000;
}

static void cf_check alarm_rings(void *data)
{
    struct worker *w = data;

    w->work_left = around(w, w->burst);
    w->woken_at = NOW();
    w->seen.wakes++;
    vcpu_unblock(w->vcpu);
    machine_poke(w->vcpu->processor);
}

void guests_add(struct domain *d, s_time_t burst, s_time_t sleep,
                unsigned long memory_nodes)
{
    unsigned int node, to;
    struct vcpu *v;

    BUG_ON(d->domain_id >= MAX_DOMAINS);
    workers[d->domain_id] = sim_alloc(d->max_vcpus * sizeof(struct worker), 64);

    for_each_vcpu ( d, v )
    {
        struct worker *w = worker_of(v);

        *w = (struct worker){
            .vcpu = v, .burst = burst, .sleep = sleep, .node = -1,
            .random = (sim_seed << 32) + (d->domain_id << 16) + v->vcpu_id,
        };
        w->work_left = sleep ? around(w, burst) : SECONDS(1000000);
        init_timer(&w->alarm, alarm_rings, w, 0);

        for_each_online_node ( node )
        {
            for ( to = 0; to < MAX_NUMNODES; to++ )
                if ( memory_nodes >> to & 1 )
                    w->slowdown[node] += 100 + 3 * (sim_distance[node][to] - 10);
            w->slowdown[node] /= __builtin_popcountl(memory_nodes);
        }

        clear_bit(_VPF_down, &v->pause_flags);
        vcpu_wake(v);
    }
}

void guests_remove(struct domain *d)
{
    struct vcpu *v;

    for_each_vcpu ( d, v )
        kill_timer(&worker_of(v)->alarm);
    sim_free(workers[d->domain_id]);
}

/* The pCPU has nothing to do in Xen.  Returns when its vCPU will need it. */
s_time_t guests_enter(void)
{
    unsigned int cpu = smp_processor_id();
    struct vcpu *v = current;
    struct worker *w;

    if ( is_idle_vcpu(v) || !vcpu_runnable(v) )
        return STIME_MAX;

    if ( !cpumask_test_cpu(sched_get_resource_cpu(cpu),
                           v->sched_unit->cpu_hard_affinity) ||
         get_sched_res(cpu)->cpupool != v->domain->cpupool )
        panic("d%uv%u runs on pCPU %u, where it may not\n",
              v->domain->domain_id, v->vcpu_id, cpu);

    w = worker_of(v);
    if ( w->work_left <= 0 )
    {
        migrate_timer(&w->alarm, cpu);
        set_timer(&w->alarm, NOW() + around(w, w->sleep));
        vcpu_block();

        return STIME_MAX;
    }

    if ( w->woken_at && nr_latencies < ARRAY_SIZE(latencies) )
        latencies[nr_latencies++] = NOW() - w->woken_at;
    w->woken_at = w->waiting = w->waiting_by_idler = 0;
    w->seen.moves += w->node >= 0 && w->node != cpu_to_node(cpu);
    w->node = cpu_to_node(cpu);

    on_cpu[cpu].worker = w;
    on_cpu[cpu].since = NOW();

    return NOW() + w->work_left * w->slowdown[w->node] / 100 + 1;
}

static void charge(unsigned int cpu)
{
    struct worker *w = on_cpu[cpu].worker;
    s_time_t ran = NOW() - on_cpu[cpu].since;

    if ( !w )
        return;

    w->seen.time[w->node] += ran;
    w->work_left -= DIV_ROUND_UP(ran * 100, w->slowdown[w->node]);
    on_cpu[cpu].since = NOW();
}

void guests_leave(unsigned int cpu)
{
    charge(cpu);
    on_cpu[cpu].worker = NULL;
}

/* Looks for vCPUs that wait, and for idle pCPUs that they could use. */
void guests_sample(s_time_t period)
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
void __trace_var(uint32_t event, bool cycles, unsigned int size,
                 const void *data)
{
    if ( (event & ~0xfff) == TRC_SCHED_CLASS )
        traced[event & 0xfff]++;
}

static void report_worker(struct worker *w, const char *comma)
{
    struct figures *seen = &w->seen;
    int node;

    sim_print("%s{\"guest\": %u, \"vcpu\": %u, \"wakes\": %u, \"moves\": %u, "
              "\"longest_wait\": %ld, \"longest_wait_by_idler\": %ld, "
              "\"time\": [", comma, w->vcpu->domain->domain_id,
              w->vcpu->vcpu_id, seen->wakes, seen->moves, seen->longest_wait,
              seen->longest_wait_by_idler);
    for ( node = 0; node <= last_node(node_online_map); node++ )
        sim_print("%s%ld", node ? ", " : "", seen->time[node]);
    sim_print("], \"counters\": [");
#ifdef CONFIG_NODE_AFFINITY
    {
        struct vcpu_locality counters;

        cpupool_lock_acquire();
        sched_locality_get(w->vcpu, &counters, NULL);
        cpupool_lock_release();
        sim_print("%lu, %lu, %lu", counters.run_time, counters.away_time,
                  counters.moves);
    }
#endif
    sim_print("]}");

    *seen = (struct figures){ 0 };
}

/* One line of JSON about the time since the last one. */
void guests_report(void)
{
    const char *comma = "";
    struct domain *d;
    struct vcpu *v;
    unsigned int i;

    for_each_online_cpu ( i )
        charge(i);
    sim_sort(latencies, nr_latencies);

    sim_print("{\"now\": %ld, \"decisions\": %lu, \"hash\": %lu, "
              "\"allocations\": %ld, \"latency_p99\": %ld, \"traced\": {",
              NOW(), sim_decisions, sim_decision_hash, sim_allocations,
              nr_latencies ? latencies[nr_latencies * 99 / 100] : 0);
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

    nr_latencies = sim_decisions = 0;
}
