/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What the vCPUs do, and how fast.  docs/simulator.md has the model.
 *
 * A vCPU never sleeps, or works for a burst and then sleeps.  With I/O, it
 * instead sends a request to a dom0 vCPU, which starts a device, is interrupted
 * when the device has finished, and then wakes the guest's vCPU.  The vCPUs of a
 * team each work for a burst, and then block or spin until all have done so.
 * A guest with phases does any of this for a time, and then rests.
 */
#include "worker.h"

#define MAX_DOMAINS 1100
#define FOR_EVER    SECONDS(1000000)

struct model sim_model;

static struct guest *guests[MAX_DOMAINS];
static struct {
    struct worker *worker;      /* NULL while the pCPU is in Xen. */
    s_time_t since;
    unsigned int by_caches;     /* What they do to its vCPU, in thousandths. */
    bool busy, sibling_busy;    /* The vCPU that ran last was not idle. */
} on_cpu[NR_CPUS];

struct worker *worker_of(const struct vcpu *v)
{
    return &guests[v->domain->domain_id]->workers[v->vcpu_id];
}

static s_time_t around(uint64_t *random, s_time_t mean)
{
    return mean / 2 + mean * sim_random(random, 1001) / 1000;
}

/* @w may be running, waiting or blocked. */
static void give(struct worker *w, s_time_t work)
{
    guests_charge(w->vcpu->processor);
    w->work_left = work;
    w->spinning = false;

    if ( work && (w->vcpu->pause_flags & VPF_blocked) )
    {
        w->woken_at = NOW();
        w->seen.wakes++;
        vcpu_unblock(w->vcpu);
    }
    machine_poke(w->vcpu->processor);
}

static void next_burst(struct worker *w)
{
    const struct behaviour *does = &w->guest->does;

    w->parked = w->guest->resting;
    give(w, w->parked ? 0 : does->team ? does->burst :
            does->sleep ? around(&w->random, does->burst) : FOR_EVER);
}

static void cf_check next_phase(void *data)
{
    struct guest *g = data;
    s_time_t length = g->resting ? g->does.busy : g->does.rest;
    struct worker *w;

    g->resting = !g->resting;
    g->phase_ends += g->does.turn ? length : around(&g->random, length);
    set_timer(&g->phase, g->phase_ends);

    /* A burst that has begun is finished. */
    for ( w = g->workers; w < g->workers + g->nr_workers; w++ )
        if ( w->parked || !(g->does.team || g->does.sleep) )
            next_burst(w);
}

static void reach_barrier(struct worker *w)
{
    struct guest *g = w->guest;

    if ( ++g->arrived == g->nr_workers )
    {
        g->arrived = 0;
        for ( w = g->workers; w < g->workers + g->nr_workers; w++ )
            next_burst(w);
    }
    else if ( g->does.team == TEAM_SPINS )
    {
        w->spinning = true;
        w->work_left = FOR_EVER;
    }
}

static void ask_backend(struct worker *w)
{
    struct worker *backend =
        &guests[0]->workers[(w->vcpu->domain->domain_id + w->vcpu->vcpu_id) %
                            guests[0]->nr_workers];
    bool was_idle = list_empty(&backend->requests);

    list_add_tail(&w->request, &backend->requests);
    if ( was_idle )
        give(backend, w->guest->does.io);
}

static void cf_check alarm_rings(void *data)
{
    struct worker *w = data;

    if ( w->guest->does.io )
        ask_backend(w);
    else
        next_burst(w);
}

static void set_alarm(struct worker *w)
{
    migrate_timer(&w->alarm, smp_processor_id());
    set_timer(&w->alarm, NOW() + around(&w->random, w->guest->does.sleep));
}

/* @w has done the work in hand.  A backend may have more. */
static void finish_work(struct worker *w)
{
    const struct behaviour *does = &w->guest->does;
    struct worker *client;

    if ( does->team )
        reach_barrier(w);
    else if ( does->io )
        ask_backend(w);
    else if ( does->sleep )
        set_alarm(w);

    if ( list_empty(&w->requests) )
        return;

    client = list_first_entry(&w->requests, struct worker, request);
    list_del(&client->request);
    if ( client->completing )
        next_burst(client);
    else
        set_alarm(client);
    client->completing = !client->completing;

    if ( !list_empty(&w->requests) )
        w->work_left = list_first_entry(&w->requests, struct worker,
                                        request)->guest->does.io;
}

/* Guests that take turns keep in step, whenever they were created. */
static void begin_phases(struct guest *g)
{
    s_time_t cycle = g->does.busy + g->does.rest;

    g->resting = true;
    g->phase_ends = g->does.turn
                    ? NOW() + cycle - (NOW() - g->does.turn) % cycle
                    : NOW() + cycle / 1000 * sim_random(&g->random, 1000);
    set_timer(&g->phase, g->phase_ends);
}

/* Domain 0 only serves I/O.  A guest with I/O must not be destroyed. */
void guests_add(struct domain *d, struct behaviour does,
                unsigned long memory_nodes)
{
    unsigned int node, to;
    struct guest *g;
    struct vcpu *v;

    BUG_ON(d->domain_id >= MAX_DOMAINS || (does.io && !guests[0]));
    g = guests[d->domain_id] =
        sim_alloc(sizeof(*g) + d->max_vcpus * sizeof(*g->workers), 64);
    g->does = does;
    g->nr_workers = d->max_vcpus;
    g->random = (sim_seed << 32) + (d->domain_id << 16) + 0xffff;
    init_timer(&g->phase, next_phase, g, d->domain_id % nr_cpu_ids);
    if ( does.rest )
        begin_phases(g);

    for_each_vcpu ( d, v )
    {
        struct worker *w = worker_of(v);

        *w = (struct worker){
            .vcpu = v, .guest = g, .node = -1, .cache = -1,
            .random = (sim_seed << 32) + (d->domain_id << 16) + v->vcpu_id,
        };
        if ( d->domain_id )
            next_burst(w);
        INIT_LIST_HEAD(&w->requests);
        init_timer(&w->alarm, alarm_rings, w, 0);

        for_each_online_node ( node )
        {
            for ( to = 0; to < MAX_NUMNODES; to++ )
                if ( memory_nodes >> to & 1 )
                    w->slowdown[node] += sim_model.slowdown[node][to];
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
    kill_timer(&guests[d->domain_id]->phase);
    sim_free(guests[d->domain_id]);
}

/* What the caches do to @w's work.  It holds until the pCPU next enters Xen. */
static unsigned int by_caches(const struct worker *w, unsigned int cpu)
{
    unsigned int mates = 0, apart = 0, threads = 0, busy = 0, other;
    const struct guest *g = w->guest;
    const struct worker *mate;

    if ( !sim_model.split && !sim_model.crowd )
        return 1000;

    for ( mate = g->workers; mate < g->workers + g->nr_workers; mate++ )
        if ( mate != w && mate->cache >= 0 && !mate->vcpu->pause_flags )
        {
            mates++;
            apart += mate->cache != w->cache;
        }

    for ( other = 0; other < nr_cpu_ids; other++ )
        if ( other != cpu && sim_cache[other] == w->cache )
        {
            threads++;
            busy += on_cpu[other].busy;
        }

    return (1000 + sim_model.split * apart / (mates ?: 1)) *
           (1000 + sim_model.crowd * busy / (threads ?: 1)) / 1000;
}

/* How long @w's work takes on @cpu just now, in thousandths. */
static unsigned int slowdown(const struct worker *w, unsigned int cpu)
{
    unsigned int alone = w->slowdown[cpu_to_node(cpu)] *
                         on_cpu[cpu].by_caches / 1000;

    return on_cpu[cpu].sibling_busy ? alone * 2000 / sim_model.smt : alone;
}

void guests_charge(unsigned int cpu)
{
    struct worker *w = on_cpu[cpu].worker;
    s_time_t ran = NOW() - on_cpu[cpu].since, work, lost;

    if ( !w )
        return;

    work = DIV_ROUND_UP(ran * 1000, slowdown(w, cpu));
    lost = min(work, w->cold);
    w->cold -= lost;
    w->work_left -= work - lost;
    w->seen.work += w->spinning ? 0 : work - lost;
    w->seen.time[w->node] += ran;
    w->seen.cache_time[w->cache] += ran;
    on_cpu[cpu].since = NOW();
}

/* The core's other thread changes speed, and so will finish at another time. */
static void set_busy(unsigned int cpu, bool busy)
{
    unsigned int other = cpu ^ 1;

    if ( on_cpu[cpu].busy == busy )
        return;

    on_cpu[cpu].busy = busy;
    if ( other >= nr_cpu_ids ||
         !cpumask_test_cpu(other, per_cpu(cpu_sibling_mask, cpu)) )
        return;

    guests_charge(other);
    on_cpu[other].sibling_busy = busy;
    if ( on_cpu[other].worker )
        machine_poke(other);
}

/* The pCPU has nothing to do in Xen.  Returns when its vCPU will need it. */
s_time_t guests_enter(void)
{
    unsigned int cpu = smp_processor_id();
    struct vcpu *v = current;
    struct worker *w;

    set_busy(cpu, !is_idle_vcpu(v));
    if ( is_idle_vcpu(v) || !vcpu_runnable(v) )
        return STIME_MAX;

    if ( !cpumask_test_cpu(sched_get_resource_cpu(cpu),
                           v->sched_unit->cpu_hard_affinity) ||
         get_sched_res(cpu)->cpupool != v->domain->cpupool )
        panic("d%uv%u runs on pCPU %u, where it may not\n",
              v->domain->domain_id, v->vcpu_id, cpu);

    w = worker_of(v);
    if ( w->work_left <= 0 && !w->parked )
        finish_work(w);
    if ( w->work_left <= 0 )
    {
        vcpu_block();

        return STIME_MAX;
    }

    if ( w->woken_at )
        report_latency(w, NOW() - w->woken_at);
    w->woken_at = w->waiting = w->waiting_by_idler = 0;

    if ( w->node >= 0 && w->node != cpu_to_node(cpu) )
    {
        w->seen.moves++;
        w->cold = sim_model.move;
    }
    else if ( w->cache >= 0 && w->cache != sim_cache[cpu] )
    {
        w->seen.cache_moves++;
        w->cold = max(w->cold, sim_model.cache_move);
    }
    w->node = cpu_to_node(cpu);
    w->cache = sim_cache[cpu];

    on_cpu[cpu].by_caches = by_caches(w, cpu);
    on_cpu[cpu].worker = w;
    on_cpu[cpu].since = NOW();

    return NOW() + (w->cold + w->work_left) / 1000 * slowdown(w, cpu) +
           slowdown(w, cpu);
}

void guests_leave(unsigned int cpu)
{
    guests_charge(cpu);
    on_cpu[cpu].worker = NULL;
}
