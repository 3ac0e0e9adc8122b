/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Spin locks.  lines.c says how long they take.  A debug build also checks:
 * - that no two locks are ever waited for in both orders, where all runqueue
 *   locks count as one and must be taken by rising address;
 * - that no lock is taken both with and without interrupts.
 */
#include <xen/preempt.h>

#include "sim.h"

DEFINE_PER_CPU(unsigned int, __preempt_count);
DEFINE_PER_CPU(unsigned int, rcu_lock_cnt);

#ifdef CONFIG_DEBUG_LOCKS

static struct order {
    const void *first, *second;
} orders[4096];
static unsigned int nr_orders;
static spinlock_t *held[16];
static unsigned int nr_held;

/* The lock of the free pCPUs, which no scheduler owns, is a class of its own. */
static const void *class_of(const spinlock_t *lock)
{
    unsigned int cpu;

    for_each_online_cpu ( cpu )
        if ( get_sched_res(cpu)->cpupool &&
             get_sched_res(cpu)->schedule_lock == lock )
            return &sched_res_mask;

    return lock;
}

static bool comes_before(const void *first, const void *second, bool directly)
{
    unsigned int i;

    for ( i = 0; i < nr_orders; i++ )
        if ( orders[i].first == first &&
             (orders[i].second == second ||
              (!directly && comes_before(orders[i].second, second, false))) )
            return true;

    return false;
}

static void check_order(const spinlock_t *outer, const spinlock_t *inner)
{
    const void *first = class_of(outer), *second = class_of(inner);

    if ( first == second ? outer > inner : comes_before(second, first, false) )
        panic("Locks %p and %p are taken in both orders\n", outer, inner);

    if ( first != second && !comes_before(first, second, true) )
    {
        BUG_ON(nr_orders == ARRAY_SIZE(orders));
        orders[nr_orders++] = (struct order){ first, second };
    }
}

void locks_forget(const void *memory, size_t size)
{
    unsigned int i = nr_orders;

    while ( i-- )
        if ( (uintptr_t)orders[i].first - (uintptr_t)memory < size ||
             (uintptr_t)orders[i].second - (uintptr_t)memory < size )
            orders[i] = orders[--nr_orders];
}

void check_lock(union lock_debug *debug, bool try)
{
    if ( try && !sim_irqs_on )
        return;

    if ( !debug->unseen && debug->irq_safe == sim_irqs_on )
        panic("A lock is taken both with and without interrupts\n");

    debug->unseen = false;
    debug->irq_safe = !sim_irqs_on;
}

static void note_locked(spinlock_t *lock, bool try)
{
    unsigned int i;

    check_lock(&lock->debug, try);

    /* Only these are sure to be this pCPU's: it cannot sleep holding them. */
    if ( sim_irqs_on )
        return;

    for ( i = 0; !try && i < nr_held; i++ )
        check_order(held[i], lock);

    BUG_ON(nr_held == ARRAY_SIZE(held));
    held[nr_held++] = lock;
}

static void note_unlocked(const spinlock_t *lock)
{
    unsigned int i;

    for ( i = 0; i < nr_held; i++ )
        if ( held[i] == lock )
            held[i] = held[--nr_held];
}

void ASSERT_NOT_IN_ATOMIC(void)
{
    ASSERT(sim_irqs_on && !nr_held);
}

#else

void locks_forget(const void *memory, size_t size) {}
static void note_locked(spinlock_t *lock, bool try) {}
static void note_unlocked(const spinlock_t *lock) {}

#endif

bool _spin_is_locked(const spinlock_t *lock)
{
    return lock->tickets.head_tail;
}

void _spin_lock(spinlock_t *lock)
{
    if ( _spin_is_locked(lock) )
        panic("Deadlock on %p\n", lock);

    lines_wait_for_lock(lock, false);
    note_locked(lock, false);
    lock->tickets.head_tail = 1;
}

bool _spin_trylock(spinlock_t *lock)
{
    if ( _spin_is_locked(lock) || !lines_wait_for_lock(lock, true) )
        return false;

    note_locked(lock, true);
    lock->tickets.head_tail = 1;

    return true;
}

void _spin_unlock(spinlock_t *lock)
{
    BUG_ON(!_spin_is_locked(lock));
    lines_release_lock(lock);
    note_unlocked(lock);
    lock->tickets.head_tail = 0;
}

unsigned long _spin_lock_irqsave(spinlock_t *lock)
{
    unsigned long flags;

    local_irq_save(flags);
    _spin_lock(lock);

    return flags;
}

/*
 * A real pCPU can be held up between reading a lock's address and taking the
 * lock: by an NMI, by firmware or, if Xen is nested, by its own hypervisor.
 */
s_time_t sim_longest_stall;
static const spinlock_t *stalled_before[NR_CPUS];

static void stall_before(const spinlock_t *lock)
{
    static uint64_t state;

    if ( !sim_longest_stall || machine_is_toolstack() )
        return;

    state += sim_seed;
    stalled_before[smp_processor_id()] = lock;
    machine_sleep(sim_random(&state, sim_longest_stall));
    stalled_before[smp_processor_id()] = NULL;
}

bool locks_awaited(const void *memory, size_t size)
{
    unsigned int cpu;

    for ( cpu = 0; sim_longest_stall && cpu < nr_cpu_ids; cpu++ )
        if ( stalled_before[cpu] &&
             (uintptr_t)stalled_before[cpu] - (uintptr_t)memory < size )
            return true;

    return false;
}

void _spin_lock_irq(spinlock_t *lock)
{
    ASSERT(sim_irqs_on);
    stall_before(lock);
    _spin_lock_irqsave(lock);
}

void _spin_unlock_irqrestore(spinlock_t *lock, unsigned long flags)
{
    _spin_unlock(lock);
    local_irq_restore(flags);
}

void _spin_unlock_irq(spinlock_t *lock)
{
    _spin_unlock_irqrestore(lock, true);
}

void queue_read_lock_slowpath(rwlock_t *lock)
{
    panic("Deadlock on %p\n", lock);
}

void queue_write_lock_slowpath(rwlock_t *lock)
{
    panic("Deadlock on %p\n", lock);
}

#ifdef CONFIG_DEBUG_LOCKS
void lock_enter(const union lock_debug *debug) { }
void lock_exit(const union lock_debug *debug) { }
#endif
