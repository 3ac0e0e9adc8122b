/* SPDX-License-Identifier: GPL-2.0-only */
/* The rest of Xen, as far as the schedulers can tell: boot, memory, domains. */
#include <xen/cpu.h>
#include <xen/event.h>
#include <xen/guest_access.h>
#include <xen/param.h>
#include <xen/random.h>
#include <xen/trace.h>
#include <xen/warning.h>

#include "sim.h"

/* Stock Xen lacks it. */
void sched_fini_vcpu(struct vcpu *v) __attribute__((weak));

uint8_t sim_distance[MAX_NUMNODES][MAX_NUMNODES];
unsigned int sim_cache[NR_CPUS], sim_nr_caches;
bool sim_verbose;
long sim_allocations;
static unsigned int failing_allocation; /* 1 is the next, and 0 none. */

unsigned int nr_cpu_ids;
#ifdef SIM_NR_CPUS
unsigned int nr_cpumask_bits;
#endif
cpumask_t cpu_online_map, node_to_cpumask[MAX_NUMNODES], dom0_cpus;
const cpumask_t cpumask_all = { { [0 ... BITS_TO_LONGS(NR_CPUS) - 1] = ~0UL } };
nodemask_t node_online_map;
nodeid_t cpu_to_node[NR_CPUS];
struct cpuinfo_x86 cpu_data[NR_CPUS];
DEFINE_PER_CPU_READ_MOSTLY(cpumask_var_t, cpu_sibling_mask);
DEFINE_PER_CPU_READ_MOSTLY(cpumask_var_t, cpu_core_mask);
enum system_state system_state = SYS_STATE_boot;
struct domain *domain_list, *hardware_domain;
struct vcpu *idle_vcpu[NR_CPUS];
bool dom0_affinity_relaxed, opt_dom0_vcpus_pin;
bool tb_init_done;

#define BIT1(n) [(n) + 1][0] = 1UL << (n)
#define BIT4(n) BIT1(n), BIT1(n + 1), BIT1(n + 2), BIT1(n + 3)
#define BIT16(n) BIT4(n), BIT4(n + 4), BIT4(n + 8), BIT4(n + 12)
const unsigned long cpu_bit_bitmap[BITS_PER_LONG + 1][BITS_TO_LONGS(NR_CPUS)] = {
    BIT16(0), BIT16(16), BIT16(32), BIT16(48),
};

u8 __node_distance(nodeid_t a, nodeid_t b)
{
    return sim_distance[a][b];
}

unsigned int arch_llc_id(unsigned int cpu)
{
    return sim_cache[cpu];
}

void printk(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    if ( sim_verbose )
        sim_log(format, arguments);
    va_end(arguments);
}

void panic(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    sim_log(format, arguments);
    sim_exit(1);
}

void warning_add(const char *text)
{
    panic("%s", text);
}

unsigned int get_random(void)
{
    static uint64_t state;

    return sim_random(&state, UINT_MAX);
}

void *_xzalloc(unsigned long size, unsigned long align)
{
    if ( !sim_irqs_on )
        panic("An allocation with interrupts off\n");

    if ( failing_allocation && !--failing_allocation )
        return NULL;

    sim_allocations++;

    return sim_alloc(size, align);
}

void *_xmalloc(unsigned long size, unsigned long align)
{
    void *memory = _xzalloc(size, align);

    return memory ? memset(memory, 0xc2, size) : NULL;
}

void xfree(void *memory)
{
    if ( !memory || memory == ZERO_BLOCK_PTR )
        return;

    if ( locks_awaited(memory, sim_size(memory)) )
        panic("A lock is freed that a pCPU is about to take\n");

    sim_allocations--;
    locks_forget(memory, sim_size(memory));
    sim_free(memory);
}

/* A grace period that never ends is a valid one. */
void smp_call_function(void (*func)(void *), void *info, int wait) {}
int rcu_pending(int cpu) { return 0; }

static struct rcu_head *rcu_waiting;

void call_rcu(struct rcu_head *head, void (*func)(struct rcu_head *))
{
    *head = (struct rcu_head){ .next = rcu_waiting, .func = func };
    rcu_waiting = head;
}

void hypervisor_end_grace_period(void)
{
    struct rcu_head *head;

    /* A stalled pCPU is in no quiescent state. */
    if ( locks_awaited(NULL, ~0UL) )
        return;

    while ( (head = rcu_waiting) )
    {
        rcu_waiting = head->next;
        head->func(head);
    }
}

void evtchn_move_pirqs(struct vcpu *v) {}
void send_timer_event(struct vcpu *v) {}
void sync_vcpu_execstate(struct vcpu *v) {}
int hvm_local_events_need_delivery(struct vcpu *v) { return 0; }

int continue_hypercall_on_cpu(unsigned int cpu, long (*func)(void *), void *data)
{
    return func(data);
}

/* The toolstack's memory is ours. */
unsigned int copy_from_user_hvm(void *to, const void *from, unsigned int size)
{
    memcpy(to, from, size);

    return 0;
}

unsigned int copy_to_user_hvm(void *to, const void *from, unsigned int size)
{
    return copy_from_user_hvm(to, from, size);
}

unsigned int copy_from_guest_pv(void *to, const void *from, unsigned int size)
{
    return copy_from_user_hvm(to, from, size);
}

unsigned int copy_to_guest_pv(void *to, const void *from, unsigned int size)
{
    return copy_from_user_hvm(to, from, size);
}

struct domain *rcu_lock_domain_by_id(domid_t id)
{
    struct domain *d;

    for_each_domain ( d )
        if ( d->domain_id == id )
            return rcu_lock_domain(d);

    return NULL;
}

int rcu_lock_remote_domain_by_id(domid_t id, struct domain **d)
{
    return (*d = rcu_lock_domain_by_id(id)) ? 0 : -ESRCH;
}

void vcpu_pause_nosync(struct vcpu *v)
{
    atomic_inc(&v->pause_count);
    vcpu_sleep_nosync(v);
}

void vcpu_unpause(struct vcpu *v)
{
    if ( atomic_dec_and_test(&v->pause_count) )
        vcpu_wake(v);
}

void domain_pause(struct domain *d)
{
    struct vcpu *v;

    atomic_inc(&d->pause_count);
    for_each_vcpu ( d, v )
        vcpu_sleep_sync(v);
}

void domain_unpause(struct domain *d)
{
    struct vcpu *v;

    if ( atomic_dec_and_test(&d->pause_count) )
        for_each_vcpu ( d, v )
            vcpu_wake(v);
}

int domain_set_node_affinity(struct domain *d, const nodemask_t *nodes)
{
    d->auto_node_affinity = nodes_full(*nodes);
    d->node_affinity = *nodes;
    domain_update_node_affinity(d);

    return 0;
}

struct domain *domain_create(domid_t id, struct xen_domctl_createdomain *config,
                             unsigned int flags)
{
    static unsigned long nobody_polls[BITS_TO_LONGS(MAX_VIRT_CPUS)];
    struct domain *d = xzalloc(struct domain);

    d->poll_mask = nobody_polls;
    d->domain_id = id;
    d->is_privileged = !id;
    d->options = XEN_DOMCTL_CDF_hvm;
    d->auto_node_affinity = true;
    nodes_setall(d->node_affinity);
    spin_lock_init(&d->node_affinity_lock);

    return d;
}

struct vcpu *vcpu_create(struct domain *d, unsigned int id)
{
    struct vcpu *v = xzalloc(struct vcpu);

    v->domain = d;
    v->vcpu_id = id;
    v->runstate.state_entry_time = NOW();
    v->runstate.state = is_idle_domain(d) ? RUNSTATE_running : RUNSTATE_offline;
    v->new_state = RUNSTATE_running;
    v->pause_flags = is_idle_domain(d) ? 0 : VPF_down;
    if ( sched_init_vcpu(v) )
    {
        xfree(v);

        return NULL;
    }

    d->vcpu[id] = v;
    if ( id )
        d->vcpu[id - 1]->next_in_list = v;

    return v;
}

/*
 * The domain is paused, and its vCPUs are down.  If @failing is not 0, that
 * allocation for the last vCPU fails, and the toolstack tries again.
 */
struct domain *hypervisor_create(domid_t id, unsigned int vcpus,
                                 unsigned int pool, unsigned int failing)
{
    struct domain *d = domain_create(id, NULL, 0);
    unsigned int i;

    atomic_inc(&d->pause_count);
    d->max_vcpus = vcpus;
    d->vcpu = xzalloc_array(struct vcpu *, vcpus);
    BUG_ON(sched_init_domain(d, pool));
    d->next_in_list = domain_list;
    domain_list = d;

    for ( i = 0; i < vcpus; i++ )
    {
        /* The first is for the struct vcpu. */
        failing_allocation = failing && i == vcpus - 1 ? 1 + failing : 0;
        if ( !vcpu_create(d, i) )
            BUG_ON(!vcpu_create(d, i));
        else
            BUG_ON(failing && i == vcpus - 1);
    }
    domain_update_node_affinity(d);

    return d;
}

void hypervisor_destroy(struct domain *d)
{
    struct domain **link = &domain_list;
    unsigned int i;

    while ( *link != d )
        link = &(*link)->next_in_list;
    *link = d->next_in_list;

    for ( i = d->max_vcpus; i--; )
        (sched_fini_vcpu ?: sched_destroy_vcpu)(d->vcpu[i]);
    sched_destroy_domain(d);

    for ( i = d->max_vcpus; i--; )
        xfree(d->vcpu[i]);
    xfree(d->vcpu);
    xfree(d);
}

void hypervisor_param(const char *name, const char *value)
{
    const struct kernel_param *param;

    for ( param = __setup_start; param < __setup_end; param++ )
    {
        unsigned long number = sim_number(value);

        if ( strcmp(param->name, name) )
            continue;

        if ( param->type == OPT_CUSTOM )
            BUG_ON(param->par.func(value));
        else if ( param->type == OPT_STR )
            memcpy(param->par.var, value, strlen(value) + 1);
        else
            memcpy(param->par.var, &number, param->len);

        return;
    }

    panic("There is no boot option %s\n", name);
}

/* The first is the scheduler's; later ones register after the pCPUs are up. */
static struct notifier_block *cpu_notifier;

void register_cpu_notifier(struct notifier_block *block)
{
    cpu_notifier = cpu_notifier ?: block;
}

static void find_neighbours(unsigned int cpu)
{
    unsigned int other;

    BUG_ON(!zalloc_cpumask_var(&per_cpu(cpu_sibling_mask, cpu)) ||
           !zalloc_cpumask_var(&per_cpu(cpu_core_mask, cpu)));

    for ( other = 0; other < nr_cpu_ids; other++ )
    {
        if ( cpu_to_socket(other) != cpu_to_socket(cpu) )
            continue;
        cpumask_set_cpu(other, per_cpu(cpu_core_mask, cpu));
        if ( cpu_to_core(other) == cpu_to_core(cpu) )
            cpumask_set_cpu(other, per_cpu(cpu_sibling_mask, cpu));
    }

    cpu_data[cpu].x86_num_siblings =
        cpumask_weight(per_cpu(cpu_sibling_mask, cpu));
}

void hypervisor_boot(void)
{
    extern const initcall_t __initcall_start[], __initcall_end[];
    const initcall_t *call;
    unsigned long cpu;

#ifdef SIM_NR_CPUS
    nr_cpumask_bits = ROUNDUP(nr_cpu_ids, BITS_PER_LONG);
#endif

    for ( cpu = 0; cpu < nr_cpu_ids; cpu++ )
    {
        machine_add_cpu(cpu);
        find_neighbours(cpu);
        cpumask_set_cpu(cpu, &node_to_cpumask(cpu_to_node(cpu)));
        node_set_online(cpu_to_node(cpu));
    }

    scheduler_init();
    set_current(idle_vcpu[0]);

    for ( cpu = 0; cpu < nr_cpu_ids; cpu++ )
    {
        if ( cpu )
            cpu_notifier->notifier_call(cpu_notifier, CPU_UP_PREPARE,
                                        (void *)cpu);
        get_cpu_current(cpu) = idle_vcpu[cpu];
        cpumask_set_cpu(cpu, &cpu_online_map);
    }

    for ( call = __initcall_start; call < __initcall_end; call++ )
        (*call)();

    cpumask_copy(&dom0_cpus, &cpu_online_map);
    system_state = SYS_STATE_active;
}

/* Xen patches the call into this instruction as it boots. */
asm ( ".pushsection .text\n"
      ".globl arch_generic_hweightl\n"
      "arch_generic_hweightl: popcnt %rdi, %rax; ret\n"
      ".popsection" );
