/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A domain's local time, and its load over the last few seconds.
 *
 * Local time is the time that the domain's vCPUs have run on each node,
 * weighted by the share of its memory that was on that node at the time.  With
 * virtual nodes, each one's vCPUs and memory are taken by themselves.
 * Memory moves, so the sum cannot be worked out afterwards from totals.  A
 * timer adds to it once a second, which keeps the work out of the context
 * switch and the page allocator.  The timer also keeps the last few sums, so
 * that one hypercall can tell a toolstack how busy the domain is now.
 *
 * Where a node has several last-level caches, the timer also sums the time in
 * the domain's main caches: those in which it ran most since the last sample,
 * as many as have a core for each of its online vCPUs.
 *
 * A host with one node and one cache has no timer and no history: all time is
 * local there.
 *
 * Locking: the cpupool lock guards the history, and keeps the vCPUs' scheduling
 * units in place.  The timer handler uses a trylock, since the lock's holder
 * may be waiting for the CPU that runs the handler.
 */

#include <xen/caches.h>
#include <xen/numa-history.h>
#include <xen/sched.h>
#include <xen/timer.h>
#include <xen/vnodes.h>

#define PERIOD     SECONDS(1)
#define RETRY      MILLISECS(10)
#define QUIET      (PERIOD / 32)
#define NR_SAMPLES (NUMA_HISTORY_SPAN / PERIOD + 1)

/*
 * A node's share of the memory is a fixed-point fraction.  That leaves 48 bits,
 * or 78 hours, for the time that the vCPUs run between two samples.
 */
#define SHARE_BITS 16

struct numa_history {
    struct timer timer;
    struct numa_sample latest;
    uint64_t node_time[MAX_NUMNODES];   /* latest.run_time, by node. */
    uint64_t cache_time[MAX_CACHES];    /* And by cache. */
    struct numa_sample past[NR_SAMPLES];
    unsigned int oldest;                /* An index into past. */
};

/*
 * Add to @sums the time that the vCPUs of @vnode, or all vCPUs if that is NULL,
 * have run since @seen, and update @seen.  Their memory is @counts, by node.
 * Their whole time in each cache is added to @cache_time, unless that is NULL.
 */
static void add_time(const struct domain *d, const struct vnode *vnode,
                     const unsigned int *counts, uint64_t *seen,
                     struct numa_sample *sums, uint64_t *cache_time)
{
    uint64_t node_time[MAX_NUMNODES] = { 0 }, pages = 0, weighted = 0;
    unsigned int node_pages[MAX_NUMNODES], node;
    struct vcpu_locality counters;
    const struct vcpu *v;

    ASSERT(cpupool_lock_is_held());

    for_each_vcpu ( d, v )
    {
        if ( vnode &&
             vnode != &d->vnodes->vnode[d->vnodes->of_vcpu[v->vcpu_id]] )
            continue;

        sched_locality_get(v, &counters, node_time, cache_time);
    }

    for ( node = 0; node < MAX_NUMNODES; node++ )
    {
        node_pages[node] = ACCESS_ONCE(counts[node]);
        pages += node_pages[node];
    }

    for_each_online_node ( node )
    {
        uint64_t ran = node_time[node] - seen[node];

        /*
         * The total can seem to go backwards, because a running vCPU's time is
         * estimated with the clock of whichever CPU takes the sample.
         */
        if ( node_time[node] <= seen[node] )
            continue;

        seen[node] = node_time[node];
        sums->run_time += ran;
        if ( pages )
            weighted += ran * (((uint64_t)node_pages[node] << SHARE_BITS) /
                               pages);
    }

    sums->local_time += weighted >> SHARE_BITS;
}

/*
 * The time in the domain's main caches since @seen, which this updates.  @ran
 * is the time in each cache so far, and is overwritten.
 */
static noinline uint64_t main_cache_time(const struct domain *d, uint64_t *ran,
                                         uint64_t *seen)
{
    uint64_t sum = 0;
    cpumask_t cpus;
    unsigned int cache, most;
    const struct vcpu *v;
    int vcpus = 0;

    for_each_vcpu ( d, v )
        vcpus += !(v->pause_flags & VPF_down);

    for ( cache = 0; cache < nr_caches; cache++ )
    {
        ran[cache] -= min(ran[cache], seen[cache]);
        seen[cache] += ran[cache];
    }

    do {
        for ( most = cache = 0; cache < nr_caches; cache++ )
            if ( ran[cache] > ran[most] )
                most = cache;

        if ( !ran[most] )
            break;

        sum += ran[most];
        ran[most] = 0;
        cpumask_and(&cpus, &cache_cpus[most], &cpu_online_map);
    } while ( (vcpus -= count_cores(&cpus)) > 0 );

    return sum;
}

/* Bring history->latest up to date. */
static void take_sample(const struct domain *d, struct numa_history *history)
{
    struct vnodes *vnodes = domain_vnodes(d);
    struct numa_sample whole = { 0 }, parts = { 0 };
    uint64_t cache_time[MAX_CACHES] = { 0 };
    unsigned int i;

    add_time(d, NULL, d->node_pages, history->node_time, &whole, cache_time);

    for ( i = 0; vnodes && i < vnodes->nr; i++ )
        add_time(d, &vnodes->vnode[i], vnodes->vnode[i].pages,
                 vnodes->vnode[i].node_time, &parts, NULL);

    history->latest.run_time += whole.run_time;
    history->latest.local_time += vnodes ? min(parts.local_time, whole.run_time)
                                         : whole.local_time;
    if ( nodes_have_caches )
        history->latest.main_cache_time +=
            main_cache_time(d, cache_time, history->cache_time);
    history->latest.when = NOW();
}

/*
 * Forget the past samples.  This is done until the domain first runs, so that
 * the time taken to build it does not dilute its recent load.
 */
static void start_afresh(struct numa_history *history)
{
    unsigned int i;

    for ( i = 0; i < NR_SAMPLES; i++ )
        history->past[i] = history->latest;
}

/*
 * Quiet domains are all sampled on the whole second, so an idle host is woken
 * once for them.  Busy ones drift apart, so that no CPU is held for long.
 */
static s_time_t next_tick(const struct domain *d, s_time_t now, uint64_t ran)
{
    if ( ran > QUIET )
        return now + PERIOD + MILLISECS(d->domain_id % 16);

    return ((now - RETRY) / PERIOD + 2) * PERIOD;
}

static void cf_check tick(void *data)
{
    struct domain *d = data;
    struct numa_history *history = d->numa_history;

    if ( !cpupool_lock_try() )
    {
        set_timer(&history->timer, NOW() + RETRY);
        return;
    }

    /* A domain loses its units only once it is dying, and under this lock. */
    if ( !d->is_dying )
    {
        unsigned int last = (history->oldest + NR_SAMPLES - 1) % NR_SAMPLES;
        uint64_t ran;

        take_sample(d, history);
        ran = history->latest.run_time - history->past[last].run_time;

        history->past[history->oldest] = history->latest;
        history->oldest = (history->oldest + 1) % NR_SAMPLES;
        if ( !history->latest.run_time )
            start_afresh(history);

        set_timer(&history->timer, next_tick(d, history->latest.when, ran));
    }

    cpupool_lock_release();
}

int numa_history_init(struct domain *d)
{
    struct numa_history *history;

    if ( num_online_nodes() == 1 && !nodes_have_caches )
        return 0;

    history = xzalloc(struct numa_history);
    if ( !history )
        return -ENOMEM;

    history->latest.when = NOW();
    start_afresh(history);
    d->numa_history = history;

    /*
     * CPU 0 never goes offline, and is the least likely to be dedicated to a
     * guest that the timer would disturb.
     */
    init_timer(&history->timer, tick, d, 0);
    set_timer(&history->timer, history->latest.when + PERIOD);

    return 0;
}

void numa_history_destroy(struct domain *d)
{
    if ( d->numa_history )
        kill_timer(&d->numa_history->timer);

    XFREE(d->numa_history);
}

void numa_history_get(struct domain *d, struct numa_sample *then,
                      struct numa_sample *now)
{
    struct numa_history *history = d->numa_history;
    struct vcpu_locality counters;
    const struct vcpu *v;

    cpupool_lock_acquire();

    if ( history )
    {
        take_sample(d, history);
        *then = history->past[history->oldest];
        *now = history->latest;
    }
    else
    {
        *then = *now = (struct numa_sample){ .when = NOW() };
        for_each_vcpu ( d, v )
        {
            sched_locality_get(v, &counters, NULL, NULL);
            now->run_time += counters.run_time;
        }
        now->local_time = now->run_time;
    }

    cpupool_lock_release();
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
