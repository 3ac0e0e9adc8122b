/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What sharing costs: the time that locks are held, and counts of the locks and
 * cache lines that pass from one node to another.
 *
 * A pCPU runs a whole critical section at one instant of the clock, and sleeps
 * afterwards for the time that it has spent.  Until then its locks count as held
 * for the other pCPUs.  The toolstack's calls take no time and are not counted.
 */
#include "sim.h"

#define LINE_BYTES 64

uint64_t sim_remote_locks, sim_remote_lines;

struct use {
    uintptr_t address;
    unsigned int cpu;           /* The last to take the lock or write the line. */
    s_time_t held_until;
};
#define USES_ORDER 17
static struct use locks[1 << USES_ORDER];

static struct use *use_of(struct use *table, uintptr_t address)
{
    unsigned int i = address * 0x9e3779b97f4a7c15UL >> (64 - USES_ORDER);

    while ( table[i].address && table[i].address != address )
        i = (i + 1) % (1 << USES_ORDER);

    if ( !table[i].address )
        table[i] = (struct use){ .address = address, .cpu = smp_processor_id() };

    return &table[i];
}

/* Returns whether the last user was on another node. */
static bool take_over(struct use *use)
{
    bool remote = cpu_to_node(use->cpu) != cpu_to_node(smp_processor_id());

    use->cpu = smp_processor_id();

    return remote;
}

bool lines_wait_for_lock(const spinlock_t *lock, bool try)
{
    struct use *use;
    s_time_t wait;
    bool remote;

    if ( machine_is_toolstack() )
        return true;

    use = use_of(locks, (uintptr_t)lock);
    wait = max_t(s_time_t, use->held_until - machine_time(), 0);
    if ( try && wait )
        return false;

    remote = take_over(use);
    sim_remote_locks += remote;
    sim_store(lock);
    machine_spend(wait + (remote ? 2 : 1) * sim_model.lock);

    return true;
}

void lines_release_lock(const spinlock_t *lock)
{
    if ( !machine_is_toolstack() )
        use_of(locks, (uintptr_t)lock)->held_until = machine_time();
}

void sim_store(const volatile void *address)
{
#ifdef SIM_COUNT_STORES
    static struct use lines[1 << USES_ORDER];
    uintptr_t line = (uintptr_t)address & -LINE_BYTES;

    if ( !machine_is_toolstack() )
        sim_remote_lines += take_over(use_of(lines, line));
#endif
}

/* With SIM_COUNT_STORES, the compiler calls these before each store of Xen's. */
#define STORE_HOOK(size) \
    void __asan_store##size##_noabort(void *address) { sim_store(address); }
#ifdef SIM_COUNT_STORES
STORE_HOOK(1) STORE_HOOK(2) STORE_HOOK(4) STORE_HOOK(8) STORE_HOOK(16)
void __asan_storeN_noabort(void *address, long size) { sim_store(address); }
void __asan_handle_no_return(void) {}
#endif
