/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * stress SEED COUNT SCHEDULER [KIND...]: a random mix of operations, from
 * several processes, until COUNT have succeeded.  The KINDs are left out.  New
 * cpupools get that scheduler id.
 * The processes race for the same domains and CPUs, so failures are expected.
 * Prints a line for each kind: its name, successes and failures.
 *
 * stress reset: destroy the guests and cpupools, and give the CPUs back.
 */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <libxl.h>
#include <libxl_utils.h>
#include <xenctrl.h>

#define WORKERS     4
#define MOST_GUESTS 8
#define POOLS       3   /* With dom0's. */
#define DOM0_CPUS   2   /* These stay in its cpupool. */
#define GUEST_MIB   12
#define BALLOON_GFN 0x10000
#define BALLOON_MAX 1024

#define ARRAY_SIZE(a) (sizeof(a) / sizeof(*(a)))

static xc_interface *xch;
static libxl_ctx *ctx;
static unsigned int nr_cpus, nr_nodes, scheduler;
static char **left_out;
static xc_domaininfo_t guests[2 * MOST_GUESTS];
static volatile uint32_t *saved;    /* Shared: the domain that is, or 0. */

static unsigned int below(unsigned int limit)
{
    return random() % limit;
}

static int list_guests(void)
{
    return xc_domain_getinfolist(xch, 1, ARRAY_SIZE(guests), guests);
}

/* Also one that is half built or dying; an absent one if there is none. */
static uint32_t any_guest(void)
{
    int nr = list_guests();

    return nr > 0 ? guests[below(nr)].domain : 999;
}

static uint32_t any_domain(void)
{
    return below(8) ? any_guest() : 0;
}

static unsigned int any_cpu(void)
{
    return DOM0_CPUS + below(nr_cpus - DOM0_CPUS);
}

static uint64_t any_mask(unsigned int bits)
{
    return below(4) ? random() & ((1ul << bits) - 1) : ~0ul;
}

static int set_nodes(void)
{
    uint64_t nodes = below(2) ? 1ul << below(nr_nodes) : any_mask(nr_nodes);

    return xc_domain_node_setaffinity(xch, any_domain(), (uint8_t *)&nodes);
}

static int pin(void)
{
    uint64_t hard[32] = { below(2) ? any_mask(nr_cpus) : ~0ul };
    uint64_t soft[32] = { below(2) ? any_mask(nr_cpus) : ~0ul };

    return xc_vcpu_setaffinity(xch, any_guest(), below(2), (uint8_t *)hard,
                               (uint8_t *)soft, 1 + below(3));
}

static int set_share(void)
{
    libxl_domain_sched_params params;

    libxl_domain_sched_params_init(&params);
    params.weight = 64 << below(4);
    params.cap = below(3) ? 0 : 50;

    return libxl_domain_sched_params_set(ctx, any_guest(), &params);
}

static int pause_briefly(void)
{
    uint32_t domid = any_guest();

    return xc_domain_pause(xch, domid) ?: xc_domain_unpause(xch, domid);
}

static int create_pool(void)
{
    uint32_t pool = 1 + below(POOLS - 1);

    return xc_cpupool_create(xch, &pool, scheduler);
}

static int remove_pool(uint32_t pool)
{
    for ( int i = list_guests() - 1; i >= 0; i-- )
        if ( guests[i].cpupool == pool )
            xc_cpupool_movedomain(xch, 0, guests[i].domain);

    for ( unsigned int cpu = DOM0_CPUS; cpu < nr_cpus; cpu++ )
        if ( !xc_cpupool_removecpu(xch, pool, cpu) )
            xc_cpupool_addcpu(xch, 0, cpu);

    return xc_cpupool_destroy(xch, pool);
}

static int destroy_pool(void)
{
    return remove_pool(1 + below(POOLS - 1));
}

static int move_cpu(void)
{
    unsigned int cpu = any_cpu();

    for ( uint32_t pool = 0; pool < POOLS; pool++ )
        xc_cpupool_removecpu(xch, pool, cpu);

    return xc_cpupool_addcpu(xch, below(POOLS), cpu);
}

static int move_to_pool(void)
{
    return xc_cpupool_movedomain(xch, below(POOLS), any_guest());
}

static int replug_cpu(void)
{
    unsigned int cpu = any_cpu();
    int rc = xc_cpu_offline(xch, cpu);

    usleep(below(50000));

    return xc_cpu_online(xch, cpu) || rc;
}

/* Of dom0.  The guests take their own vCPUs down and up. */
static int replug_vcpu(void)
{
    return system("cd /sys/devices/system/cpu/cpu1 &&"
                  "echo 0 >online && echo 1 >online");
}

static int create(void)
{
    static const char *const loads[] = { "", "burst=5 sleep=30", "flicker=40" };
    libxl_domain_config config;
    libxl_domain_build_info *info = &config.b_info;
    uint32_t domid;
    char name[32];
    int rc;

    if ( list_guests() >= MOST_GUESTS )
        return 1;

    snprintf(name, sizeof(name), "s%lx", random());
    libxl_domain_config_init(&config);
    config.c_info.type = LIBXL_DOMAIN_TYPE_PVH;
    config.c_info.name = strdup(name);
    libxl_uuid_generate(&config.c_info.uuid);
    libxl_domain_build_info_init_type(info, config.c_info.type);
    info->kernel = strdup("/guests/load");
    info->cmdline = strdup(loads[below(ARRAY_SIZE(loads))]);
    info->max_memkb = GUEST_MIB << 10;
    info->max_vcpus = 2 + below(2);
#ifdef LIBXL_HAVE_NUMA_MOVE
    /* One in three is wide: it has more vCPUs than a node has cores. */
    if ( !below(3) )
    {
        info->max_vcpus = nr_cpus / nr_nodes + 1;
        libxl_cpu_bitmap_alloc(ctx, &info->avail_vcpus, info->max_vcpus);
        libxl_bitmap_set_any(&info->avail_vcpus);
    }
#endif

    rc = libxl_domain_create_new(ctx, &config, &domid, NULL, NULL) ?:
         xc_domain_setmaxmem(xch, domid, (GUEST_MIB + 8) << 10) ?:
         xc_domain_unpause(xch, domid);
    libxl_domain_config_dispose(&config);

    return rc;
}

static int destroy(void)
{
    uint32_t domid = any_guest();

    return list_guests() <= MOST_GUESTS / 2 || domid == *saved ||
           libxl_domain_destroy(ctx, domid, NULL);
}

/* One that has grown beyond its configuration cannot be restored. */
static bool may_balloon(uint32_t domid)
{
    return domid & 1;
}

/* Above the memory that the guest reads. */
static int balloon(void)
{
    unsigned int order = below(2) ? 9 : below(4);
    xen_pfn_t gfn = BALLOON_GFN + (below(BALLOON_MAX >> order) << order);
    uint32_t domid = any_guest();

    if ( !may_balloon(domid) )
        return 1;

    return below(2)
           ? xc_domain_populate_physmap(xch, domid, 1, order, 0, &gfn) != 1
           : xc_domain_decrease_reservation(xch, domid, 1, order, &gfn) != 1;
}

/* Until one succeeds, one at a time: each takes as long as 1,000 others. */
static int save_and_restore(void)
{
    uint32_t domid = any_guest(), none = 0;
    char command[64];
    int rc;

    if ( may_balloon(domid) ||
         !__atomic_compare_exchange_n(saved, &none, domid, false,
                                      __ATOMIC_RELAXED, __ATOMIC_RELAXED) )
        return 1;

    snprintf(command, sizeof(command), "lab-save-restore %u >&2", domid);
    if ( (rc = system(command)) )
        *saved = 0;

    return rc;
}

static int debug_key(void)
{
    return xc_send_debug_keys(xch, below(4) ? "r" : "u");
}

#ifdef LIBXL_HAVE_NUMA_MOVE
static int read_figures(void)
{
    uint64_t figures[8];
    unsigned int scope = below(9);

    return xc_domain_numa_stats(xch, any_domain(), scope,
                                scope == XEN_NUMA_SCOPE_VCPU ? below(2) : 0,
                                figures, ARRAY_SIZE(figures)) < 0;
}

/* It is left to lapse, or to end with its domain. */
static int claim(void)
{
    xen_memory_claim_t one = { below(4096), below(nr_nodes), 0 };
    xen_domain_handle_t heir = { 1 };

    return xc_domain_claim_memory(xch, any_guest(), &one, 1, 1,
                                  below(2) ? heir : NULL);
}

static int move_memory(void)
{
    uint64_t nodes = 1ul << below(nr_nodes);
    libxl_numa_move_report report;
    uint32_t domid = any_guest();

    return xc_domain_node_setaffinity(xch, domid, (uint8_t *)&nodes) ||
           libxl_domain_gather_memory(ctx, domid, 0, &report, NULL) ||
           !report.moved_memkb;
}

static int move_vnodes(void)
{
    uint8_t nodes = 1 << below(nr_nodes) | 1 << below(nr_nodes);
    libxl_bitmap map = { .size = 1, .map = &nodes };
    libxl_numa_move_report report;
    uint32_t domid = any_guest();

    return xc_domain_numa_stats(xch, domid, XEN_NUMA_SCOPE_PNODES, 0, NULL,
                                0) <= 0 ||
           libxl_domain_move_to_nodes(ctx, domid, &map, false, 0, &report,
                                      NULL) ||
           !report.moved_memkb;
}

static int move_auto(void)
{
    libxl_numa_move_request request = { &(libxl_bitmap){}, .automatic = true };
    libxl_numa_move_outcome outcome;
    int rc;

    libxl_numa_move_outcome_init(&outcome);
    rc = libxl_domain_move(ctx, any_guest(), &request, &outcome);
    libxl_numa_move_outcome_dispose(&outcome);

    return rc;
}

static int set_policy(void)
{
    uint64_t nodes = any_mask(nr_nodes);
    libxl_bitmap map = { .size = sizeof(nodes), .map = (uint8_t *)&nodes };

    return below(2) ? libxl_domain_choose_nodes(ctx, any_guest(), &map, false)
                    : libxl_domain_set_node_balance(ctx, any_guest(), below(4));
}

static void ignore_event(void *user, const libxl_numa_drain_event *event)
{
}

static int drain(void)
{
    uint8_t node = 1 << below(nr_nodes);
    libxl_bitmap map = { .size = 1, .map = &node };
    bool complete;
    int rc = libxl_numa_drain(ctx, &map, 0, false, ignore_event, NULL,
                              &complete);

    return libxl_numa_open_nodes(ctx, &map) || rc;
}

static int monitor(void)
{
    return system("xl numa-list --prometheus >/dev/null");
}
#endif

/* The slow kinds are rare, or they would set the pace. */
static const struct {
    const char *name;
    int (*run)(void);
    unsigned int weight;
} kinds[] = {
    { "create", create, 6 },
    { "destroy", destroy, 5 },
    { "save-and-restore", save_and_restore, 20 },
    { "node-affinity", set_nodes, 280 },
    { "pin", pin, 250 },
    { "share", set_share, 50 },
    { "pause", pause_briefly, 70 },
    { "pool-create", create_pool, 25 },
    { "pool-destroy", destroy_pool, 8 },
    { "pool-cpu", move_cpu, 50 },
    { "pool-move", move_to_pool, 120 },
    { "pcpu-off-on", replug_cpu, 6 },
    { "vcpu-off-on", replug_vcpu, 1 },
    { "balloon", balloon, 100 },
    { "debug-key", debug_key, 4 },
#ifdef LIBXL_HAVE_NUMA_MOVE
    { "figures", read_figures, 60 },
    { "claim", claim, 30 },
    { "move", move_memory, 15 },
    { "move-vnodes", move_vnodes, 40 },
    { "move-auto", move_auto, 8 },
    { "policy", set_policy, 10 },
    { "drain", drain, 2 },
    { "monitor", monitor, 2 },
#endif
};

static struct {
    unsigned int done, of_kind[ARRAY_SIZE(kinds)][2];
    uint32_t saved;
} *tally;

static void connect_to_xen(void)
{
    xentoollog_logger *log =
        (void *)xtl_createlogger_stdiostream(stderr, XTL_CRITICAL, 0);
    xc_physinfo_t host;

    xch = xc_interface_open(log, NULL, 0);
    if ( !xch || libxl_ctx_alloc(&ctx, LIBXL_VERSION, 0, log) ||
         xc_physinfo(xch, &host) )
        exit(2);

    nr_cpus = host.max_cpu_id + 1;
    nr_nodes = host.nr_nodes;
}

static void run_kind(unsigned int kind)
{
    bool failed;

    for ( char **name = left_out; *name; name++ )
        if ( !strcmp(*name, kinds[kind].name) )
            return;

    failed = kinds[kind].run();
    __atomic_add_fetch(&tally->of_kind[kind][failed], 1, __ATOMIC_RELAXED);
    __atomic_add_fetch(&tally->done, !failed, __ATOMIC_RELAXED);
}

static void work(unsigned int count)
{
    unsigned int total = 0;

    for ( unsigned int kind = 0; kind < ARRAY_SIZE(kinds); kind++ )
        total += kinds[kind].weight;

    run_kind(0);

    while ( __atomic_load_n(&tally->done, __ATOMIC_RELAXED) < count )
    {
        unsigned int kind = 0;

        for ( int ticket = below(total); (ticket -= kinds[kind].weight) >= 0; )
            kind++;
        run_kind(kind);
    }
}

static int reset(void)
{
    libxl_cpupoolinfo pool0 = {};

    connect_to_xen();

    for ( int i = list_guests() - 1; i >= 0; i-- )
        libxl_domain_destroy(ctx, guests[i].domain, NULL);

    for ( uint32_t pool = 1; pool < POOLS; pool++ )
        remove_pool(pool);

    if ( libxl_cpupool_info(ctx, &pool0, 0) )
        return 2;

    for ( unsigned int cpu = DOM0_CPUS; cpu < nr_cpus; cpu++ )
    {
        if ( libxl_bitmap_test(&pool0.cpumap, cpu) )
            continue;

        xc_cpu_online(xch, cpu);
        xc_cpupool_addcpu(xch, 0, cpu);
    }

    return 0;
}

int main(int argc, char **argv)
{
    int status, rc = 0;

    if ( argc == 2 && !strcmp(argv[1], "reset") )
        return reset();

    tally = mmap(NULL, sizeof(*tally), PROT_READ | PROT_WRITE,
                 MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if ( argc < 4 || tally == MAP_FAILED )
        return 2;
    scheduler = atoi(argv[3]);
    left_out = argv + 4;
    /* A short run would do little else. */
    tally->saved = atoi(argv[2]) < 1000 ? DOMID_INVALID : 0;
    saved = &tally->saved;

    for ( unsigned int worker = 0; worker < WORKERS; worker++ )
        if ( !fork() )
        {
            srandom(atoi(argv[1]) * WORKERS + worker);
            connect_to_xen();
            work(atoi(argv[2]));
            return 0;
        }

    while ( wait(&status) > 0 )
        rc |= !!status;

    for ( unsigned int kind = 0; kind < ARRAY_SIZE(kinds); kind++ )
        printf("%s %u %u\n", kinds[kind].name, tally->of_kind[kind][0],
               tally->of_kind[kind][1]);

    return rc;
}
