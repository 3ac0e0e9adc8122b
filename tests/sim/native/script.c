/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Plays a script from standard input: a command a line, with numbers after it.
 * ../script.py writes them.  Refusals are ignored where a toolstack could be
 * refused too, so that random scripts need not know the state.
 */
#include <xen/ctype.h>
#include <xen/guest_access.h>
#include <xen/trace.h>

#include "sim.h"

#ifdef CONFIG_NODE_AFFINITY
#include <xen/numa-history.h>
#else
#define sched_set_node_affinity domain_set_node_affinity
#endif

static unsigned long arg[NR_CPUS + 4];
static unsigned int nr_args;
static struct domain *being_created;

static struct domain *guest(void)
{
    struct domain *d = rcu_lock_domain_by_id(arg[0]);

    BUG_ON(!d);
    rcu_unlock_domain(d);

    return d;
}

/* GUEST CPU...: for all of its vCPUs. */
static void set_affinity(unsigned int which)
{
    struct domain *d = guest();
    unsigned int i, vcpu;

    for ( vcpu = 0; vcpu < d->max_vcpus; vcpu++ )
    {
        uint8_t map[NR_CPUS / 8] = { 0 };
        struct xenctl_bitmap cpus = { .bitmap.p = map, .nr_bits = NR_CPUS };
        struct xen_domctl_vcpuaffinity op = {
            .vcpu = vcpu, .flags = which,
            .cpumap_hard = cpus, .cpumap_soft = cpus,
        };

        for ( i = 1; i < nr_args; i++ )
            map[arg[i] / 8] |= 1 << (arg[i] % 8);
        vcpu_affinity_domctl(d, XEN_DOMCTL_setvcpuaffinity, &op);
    }
}

/* GUEST WEIGHT CAP */
static void set_weight(void)
{
    struct domain *d = guest();
    struct xen_domctl_scheduler_op op = {
        .sched_id = d->cpupool->sched->sched_id,
        .cmd = XEN_DOMCTL_SCHEDOP_putinfo,
        .u.credit = { .weight = arg[1], .cap = arg[2] },
    };

    BUILD_BUG_ON(sizeof(op.u.credit) != sizeof(op.u.credit2));
    sched_adjust(d, &op);
}

/* POOL, then a scheduler's id, a pCPU or a guest. */
static void pool_op(unsigned int cmd)
{
    struct xen_sysctl_cpupool_op op = {
        .op = cmd, .cpupool_id = arg[0],
        .sched_id = arg[1], .cpu = arg[1], .domid = arg[1],
    };
    unsigned int tries = 0;

    while ( cpupool_do_sysctl(&op) == -EAGAIN )
    {
        if ( ++tries == 1000 )
            panic("pCPU %u cannot be removed\n", op.cpu);
        machine_sleep(MICROSECS(100));
    }
}

/* GUEST MEMORY-NODES, then a struct behaviour in microseconds. */
static void start(void)
{
    struct behaviour does = {
        MICROSECS(arg[2]), MICROSECS(arg[3]), MICROSECS(arg[4]), arg[5],
        MICROSECS(arg[6]), MICROSECS(arg[7]), MICROSECS(arg[8]),
    };

    guests_add(guest(), does, arg[1]);
}

/* MILLISECONDS SAMPLE */
static void run(void)
{
    unsigned long ms;

    for ( ms = 0; ms < arg[0]; ms++ )
    {
        machine_sleep(MILLISECS(1));
        hypervisor_end_grace_period();
        if ( arg[1] )
            report_sample(MILLISECS(1));
    }
}

/* callgrind starts counting when this is called. */
void noinline sim_start_counting(void)
{
    barrier();
}

static void obey(const char *command)
{
#define IS(name) (!strcmp(command, name))
    if ( IS("seed") )
        sim_seed = arg[0];
    else if ( IS("jitter") )
        sim_jitter = arg[0];
    else if ( IS("model") )
        sim_model = (struct model){
            arg[0], arg[1], arg[2], arg[3], arg[4], arg[5],
        };
    else if ( IS("cpu") )
    {
        cpu_to_node[nr_cpu_ids] = arg[0];
        cpu_to_socket(nr_cpu_ids) = arg[1];
        cpu_to_core(nr_cpu_ids) = arg[2];
        sim_cache[nr_cpu_ids] = arg[3];
        sim_nr_caches = max_t(unsigned int, sim_nr_caches, arg[3] + 1);
        BUG_ON(sim_nr_caches > SIM_MAX_CACHES);
        nr_cpu_ids++;
    }
    else if ( IS("distance") )
    {
        sim_distance[arg[0]][arg[1]] = arg[2];
        sim_model.slowdown[arg[0]][arg[1]] = arg[3];
        node_set_online(arg[0]);
    }
    else if ( IS("boot") )
        hypervisor_boot();
    else if ( IS("create") )
        hypervisor_create(arg[0], arg[1], arg[2], nr_args > 3 ? arg[3] : 0);
    else if ( IS("begin_create") ) /* Not yet on the domain list. */
        BUG_ON(sched_init_domain(being_created = domain_create(arg[0], NULL, 0),
                                 arg[1]));
    else if ( IS("start") )
        start();
    else if ( IS("destroy") )
    {
        domain_pause(guest());
        machine_sleep(MILLISECS(1));
        guests_remove(guest());
        hypervisor_destroy(guest());
    }
    else if ( IS("pause") )
        domain_pause(guest());
    else if ( IS("unpause") )
    {
        guest()->creation_finished = true;
        domain_unpause(guest());
    }
    else if ( IS("nodes") )
        BUG_ON(sched_set_node_affinity(guest(), &(nodemask_t){ { arg[1] } }));
    else if ( IS("hard") )
        set_affinity(XEN_VCPUAFFINITY_HARD);
    else if ( IS("soft") )
        set_affinity(XEN_VCPUAFFINITY_SOFT);
    else if ( IS("pin_override") )
        BUG_ON(vcpu_temporary_affinity(guest()->vcpu[0], arg[1],
                                       VCPU_AFFINITY_OVERRIDE));
    else if ( IS("weight") )
        set_weight();
    else if ( IS("pool_create") )
        pool_op(XEN_SYSCTL_CPUPOOL_OP_CREATE);
    else if ( IS("pool_add") )
        pool_op(XEN_SYSCTL_CPUPOOL_OP_ADDCPU);
    else if ( IS("pool_remove") )
        pool_op(XEN_SYSCTL_CPUPOOL_OP_RMCPU);
    else if ( IS("pool_move") )
        pool_op(XEN_SYSCTL_CPUPOOL_OP_MOVEDOMAIN);
    else if ( IS("dump") )
    {
        sim_verbose = arg[0];
        dump_runq('r');
        sim_verbose = false;
    }
#ifdef CONFIG_NODE_AFFINITY
    else if ( IS("history") ) /* Such a guest must not be destroyed. */
        BUG_ON(numa_history_init(guest()));
#endif
    else if ( IS("stall") )
        sim_longest_stall = MICROSECS(arg[0]);
    else if ( IS("trace") )
        tb_init_done = 1;
    else if ( IS("count") )
        sim_start_counting();
    else if ( IS("run") )
        run();
    else if ( IS("report") )
        report_print();
    else
        panic("There is no command %s\n", command);
#undef IS
}

static void control(void)
{
    char *line;

    while ( (line = sim_read_line()) )
    {
        char *command = strsep(&line, " \n"), *word;

        if ( !strcmp(command, "option") )
        {
            word = strsep(&line, "=");
            hypervisor_param(word, strsep(&line, "\n"));
            continue;
        }

        for ( nr_args = 0; (word = strsep(&line, " \n")) && *word; nr_args++ )
        {
            BUG_ON(nr_args == ARRAY_SIZE(arg));
            arg[nr_args] = sim_number(word);
        }
        obey(command);
    }

    sim_exit(0);
}

int main(void)
{
    machine_run(control);
}
