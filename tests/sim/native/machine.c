/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * pCPUs, the clock, timers and softirqs.
 *
 * Each pCPU is a coroutine on a stack laid out as Xen's, so `current` and
 * per-CPU data work unchanged.  One runs at a time, until it sleeps; the clock
 * then jumps to whichever is due next.  One more coroutine, which passes for
 * pCPU 0, makes the toolstack's calls.
 */
#include <xen/softirq.h>
#include <xen/tasklet.h>

#include "sim.h"

extern char __per_cpu_start[], __per_cpu_data_end[];

/* Xen's code stays in the top STACK_SIZE bytes; the rest is for libc. */
#define STACK_BYTES (8 * STACK_SIZE)

/* Timers that expire so close together wake their pCPU once. */
#define TIMER_SLOP MICROSECS(50)

static struct thread {
    struct coroutine *coroutine;
    s_time_t due;
    s_time_t spent;             /* In Xen, since it last slept. */
    bool interruptible;
    unsigned long softirqs;
    s_time_t softirqs_arrive;
    struct list_head timers;
    s_time_t last_timer;
} threads[NR_CPUS + 1], *running;
#define CONTROL (&threads[NR_CPUS])

static s_time_t now = SECONDS(10);
static softirq_handler handlers[NR_SOFTIRQS];

bool sim_irqs_on = true;
uint64_t sim_seed, sim_jitter, sim_decisions, sim_decision_hash;
uint64_t sim_timers, sim_busy_timers;
unsigned long __per_cpu_offset[NR_CPUS];
void *stack_base[NR_CPUS];
DEFINE_PER_CPU(unsigned long, tasklet_work_to_do);

s_time_t get_s_time(void)
{
    return now;
}

/* The time as the running pCPU has reached it. */
s_time_t machine_time(void)
{
    return now + running->spent;
}

void machine_spend(s_time_t duration)
{
    running->spent += duration;
}

bool machine_is_toolstack(void)
{
    return running == CONTROL;
}

/* A tournament: each entry is the one of its two children that is due first. */
static struct thread *first_due[2 * NR_CPUS];

static void set_due(struct thread *thread, s_time_t due)
{
    unsigned int i = NR_CPUS + (thread - threads);

    thread->due = due;
    if ( thread == CONTROL )
        return;

    for ( first_due[i] = thread; i /= 2; )
    {
        struct thread *left = first_due[2 * i], *right = first_due[2 * i + 1];

        first_due[i] = right && (!left || right->due < left->due) ? right : left;
    }
}

/* A few microseconds, and now and then ten times as long. */
static s_time_t hardware_delay(void)
{
    s_time_t delay = MICROSECS(1) + sim_random(&sim_jitter, MICROSECS(4));

    return sim_random(&sim_jitter, 50) ? delay : 10 * delay;
}

static void sleep_until(s_time_t due, bool interruptible)
{
    struct thread *self = running;

    if ( !sim_irqs_on )
        panic("A pCPU waits with interrupts off\n");

    set_due(self, due);
    self->interruptible = interruptible;
    coroutine_switch(self->coroutine, NULL);
}

void machine_sleep(s_time_t duration)
{
    s_time_t due = machine_time() + duration;

    running->spent = 0;
    sleep_until(due, false);
}

void sim_relax(void)
{
    machine_sleep(MICROSECS(2));
}

static void interrupt(struct thread *thread, s_time_t when)
{
    if ( thread->interruptible && when < thread->due )
        set_due(thread, max(when, now));
}

void machine_poke(unsigned int cpu)
{
    interrupt(&threads[cpu], now);
}

void open_softirq(int nr, softirq_handler handler)
{
    handlers[nr] = handler;
}

void cpu_raise_softirq(unsigned int cpu, unsigned int nr)
{
    struct thread *target = &threads[cpu];

    if ( target == running )
        target->softirqs_arrive = now;
    else if ( !target->softirqs )
        target->softirqs_arrive = machine_time() + hardware_delay();

    target->softirqs |= 1UL << nr;
    interrupt(target, target->softirqs_arrive);
}

void raise_softirq(unsigned int nr)
{
    cpu_raise_softirq(smp_processor_id(), nr);
}

void cpumask_raise_softirq(const cpumask_t *mask, unsigned int nr)
{
    unsigned int cpu;

    for ( cpu = 0; cpu < nr_cpu_ids; cpu++ )
        if ( cpumask_test_cpu(cpu, mask) )
            cpu_raise_softirq(cpu, nr);
}

void init_timer(struct timer *timer, void (*function)(void *), void *data,
                unsigned int cpu)
{
    *timer = (struct timer){
        .function = function, .data = data, .cpu = cpu,
        .status = TIMER_STATUS_inactive,
    };
}

void stop_timer(struct timer *timer)
{
    if ( timer->status == TIMER_STATUS_in_list )
    {
        list_del(&timer->inactive);
        timer->status = TIMER_STATUS_inactive;
    }
}

void set_timer(struct timer *timer, s_time_t expires)
{
    if ( timer->status == TIMER_STATUS_killed )
        return;

    stop_timer(timer);
    timer->expires = expires + hardware_delay();
    timer->status = TIMER_STATUS_in_list;
    list_add_tail(&timer->inactive, &threads[timer->cpu].timers);
    interrupt(&threads[timer->cpu], timer->expires);
}

void migrate_timer(struct timer *timer, unsigned int cpu)
{
    timer->cpu = cpu;
    if ( timer->status == TIMER_STATUS_in_list )
        set_timer(timer, timer->expires);
}

void kill_timer(struct timer *timer)
{
    stop_timer(timer);
    timer->status = TIMER_STATUS_killed;
}

static struct timer *first_timer(const struct thread *thread)
{
    struct timer *timer, *first = NULL;

    list_for_each_entry ( timer, &thread->timers, inactive )
        if ( !first || timer->expires < first->expires )
            first = timer;

    return first;
}

/* The old vCPU stays marked as running until its context is saved. */
void context_switch(struct vcpu *prev, struct vcpu *next)
{
    sim_decision_hash = sim_decision_hash * 1099511628211UL + now +
                        ((uint64_t)smp_processor_id() << 48) +
                        ((uint64_t)next->domain->domain_id << 32) + next->vcpu_id;

    set_current(next);
    machine_sleep(hardware_delay());
    sched_context_switched(prev, next);
}

void continue_running(struct vcpu *same)
{
}

static void pcpu(void)
{
    struct thread *self = running;

    for ( ; ; )
    {
        struct timer *timer = first_timer(self);
        s_time_t due;

        if ( self->spent )
            machine_sleep(0);
        else if ( timer && timer->expires <= now )
        {
            stop_timer(timer);
            sim_timers += now - self->last_timer > TIMER_SLOP;
            sim_busy_timers += !is_idle_vcpu(current);
            self->last_timer = now;
            timer->function(timer->data);
        }
        else if ( self->softirqs && self->softirqs_arrive <= now )
        {
            unsigned int nr = ffsl(self->softirqs) - 1;

            self->softirqs &= ~(1UL << nr);
            sim_decisions += nr == SCHEDULE_SOFTIRQ;
            handlers[nr]();

            /* Time must pass if a handler keeps raising softirqs. */
            if ( self->softirqs )
                machine_sleep(100);
        }
        else
        {
            due = guests_enter();
            if ( (timer = first_timer(self)) )
                due = min(due, timer->expires);
            if ( self->softirqs )
                due = min(due, self->softirqs_arrive);

            sleep_until(self->spent ? now : due, true);
            guests_leave(smp_processor_id());
        }
    }
}

static void *spawn(struct thread *thread, void (*entry)(void), unsigned int cpu)
{
    void *stack = sim_alloc(STACK_BYTES, STACK_SIZE);
    void *top = stack + STACK_BYTES - STACK_SIZE;
    struct cpu_info *info = get_cpu_info_from_stack((unsigned long)top);

    info->processor_id = cpu;
    info->per_cpu_offset = __per_cpu_offset[cpu];
    INIT_LIST_HEAD(&thread->timers);
    set_due(thread, 0);
    thread->coroutine = coroutine_new(entry, stack, (void *)info - stack);

    return top;
}

void machine_add_cpu(unsigned int cpu)
{
    if ( cpu )
        __per_cpu_offset[cpu] =
            (unsigned long)sim_alloc(__per_cpu_data_end - __per_cpu_start, 64) -
            (unsigned long)__per_cpu_start;
    else
        sim_jitter = sim_seed;

    stack_base[cpu] = spawn(&threads[cpu], pcpu, cpu);
}

void machine_run(void (*control)(void))
{
    spawn(CONTROL, control, 0);

    for ( ; ; )
    {
        running = first_due[1] && first_due[1]->due < CONTROL->due ? first_due[1]
                                                                   : CONTROL;
        now = max(now, running->due);
        running->interruptible = false;
        coroutine_switch(NULL, running->coroutine);
    }
}
