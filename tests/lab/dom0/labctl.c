/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Calls libxc, libxl and Xen directly, for what xl cannot do or does too
 * slowly.  Arguments are numbers.  It builds on stock libraries too.
 */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include <libxl.h>
#include <libxl_utils.h>
#include <xencall.h>
#include <xenctrl.h>
#include <xenforeignmemory.h>

static xc_interface *xch;
static libxl_ctx *ctx;

/* DOMID...: all at once, as xl takes a while for each. */
static int unpause_all(const long *arg, int nr)
{
    int rc = 0;

    while ( nr-- )
        rc |= xc_domain_unpause(xch, *arg++);

    return rc;
}

static int print_pid_and_stop(void)
{
    printf("%d\n", getpid());
    fclose(stdout);

    return raise(SIGSTOP);
}

/* Takes the placement lock, or with an argument xl's own, and then stops. */
static int stop_with_lock(const long *arg, int nr)
{
    int fd = open(nr ? "/var/lock/xl" : "/var/run/xen/numa-placement.lock",
                  O_RDWR | O_CREAT, 0600);

    return fd < 0 || (nr ? lockf(fd, F_LOCK, 0) : flock(fd, LOCK_EX)) ||
           print_pid_and_stop();
}

/* DOMID: shares its move lock, as libxl does to test it, and then stops. */
static int stop_testing_move_lock(const long *arg, int nr)
{
    char path[64];

    snprintf(path, sizeof(path), "/var/run/xen/numa-move.%ld.lock", arg[0]);

    return flock(open(path, O_RDONLY | O_CREAT, 0600), LOCK_SH) ||
           print_pid_and_stop();
}

/* SECONDS: loads the FPU's state over and over, for so long. */
static int load_fpu(const long *arg, int nr)
{
    static uint8_t state[512] __attribute__((aligned(16)));

    asm volatile ( "fxsave %0" : "=m" (state) );
    for ( time_t end = time(NULL) + arg[0]; time(NULL) < end; )
        for ( int i = 0; i < 100000; i++ )
            asm volatile ( "fxrstor %0" :: "m" (state) );

    return 0;
}

static int pause_all(const long *arg, int nr)
{
    int rc = 0;

    while ( nr-- )
        rc |= xc_domain_pause(xch, *arg++);

    return rc;
}

/*
 * DOMID HARD SOFT WEIGHT CAP, any number of times.  The masks are numbers.
 * Setting them has the scheduler pick a pCPU afresh.
 */
static int prepare(const long *arg, int nr)
{
    int rc = 0;

    for ( ; nr >= 5; arg += 5, nr -= 5 )
    {
        libxl_domain_sched_params params;
        xc_domaininfo_t info;

        rc |= xc_domain_getinfolist(xch, arg[0], 1, &info) != 1;
        for ( unsigned int vcpu = 0; !rc && vcpu <= info.max_vcpu_id; vcpu++ )
        {
            long hard[32] = { arg[1] }, soft[32] = { arg[2] };

            rc |= xc_vcpu_setaffinity(
                xch, arg[0], vcpu, (uint8_t *)hard, (uint8_t *)soft,
                XEN_VCPUAFFINITY_HARD | XEN_VCPUAFFINITY_SOFT);
        }

        libxl_domain_sched_params_init(&params);
        params.weight = arg[3];
        params.cap = arg[4];
        rc |= libxl_domain_sched_params_set(ctx, arg[0], &params);
    }

    return rc;
}

/* MICROSECONDS DOMID...: one after another. */
static int stagger(const long *arg, int nr)
{
    int rc = 0;

    for ( int i = 1; i < nr; i++ )
        rc |= xc_domain_unpause(xch, arg[i]) | usleep(arg[0]);

    return rc;
}

static int free_pages(const long *arg, int nr)
{
    xc_physinfo_t host;

    return xc_physinfo(xch, &host) || printf("%lu\n", host.free_pages) < 0;
}

/* DOMID: as a migration does first. */
static int log_dirty(const long *arg, int nr)
{
    return xc_shadow_control(xch, arg[0], XEN_DOMCTL_SHADOW_OP_ENABLE_LOGDIRTY,
                             NULL, 0);
}

static int give_up(const long *arg, bool take_back)
{
    xen_pfn_t gfns[arg[2]];

    for ( long i = 0; i < arg[2]; i++ )
        gfns[i] = arg[1] + i;

    return xc_domain_decrease_reservation_exact(xch, arg[0], arg[2], 0, gfns) ||
           (take_back &&
            xc_domain_populate_physmap_exact(xch, arg[0], arg[2], 0, 0, gfns));
}

/* DOMID GFN PAGES: take the pages away, as a balloon driver does. */
static int balloon(const long *arg, int nr)
{
    return give_up(arg, false);
}

/*
 * DOMID GFN PAGES: take the pages away and give them back, one by one, as a
 * balloon driver does.
 */
static int reballoon(const long *arg, int nr)
{
    return give_up(arg, true);
}

/*
 * DOMID VNODE PNODE: give a domain of two vCPUs one virtual node, whose range
 * has that number, with nothing checked.
 */
static int raw_vnuma(const long *arg, int nr)
{
    xen_vmemrange_t range = { .end = 32 << 20, .nid = arg[1] };
    unsigned int distance = 10, of_vcpu[2] = { 0 }, pnode = arg[2];

    return xc_domain_setvnuma(xch, arg[0], 1, 1, 2, &range, &distance, of_vcpu,
                              &pnode);
}

/* DOMID ID...: load a save record of APIC IDs, with nothing checked. */
static int raw_apic_ids(const long *arg, int nr)
{
    static uint8_t context[1 << 16];
    struct { uint16_t code, instance; uint32_t length; uint8_t id[128], end[8]; }
        record = { .code = 63, .length = sizeof(record.id) };
    const size_t header = 8 + 24;

    for ( int i = 1; i < nr; i++ )
        record.id[i - 1] = arg[i];

    if ( xc_domain_hvm_getcontext(xch, arg[0], context, sizeof(context)) <= 0 )
        return 1;
    memcpy(context + header, &record, sizeof(record));

    return xc_domain_hvm_setcontext(xch, arg[0], context, header + sizeof(record));
}

/* DOMID: print how many virtual nodes Xen says it has. */
static int count_vnodes(const long *arg, int nr)
{
    uint32_t vnodes = 0, ranges = 0, vcpus = 0;

    if ( xc_domain_getvnuma(xch, arg[0], &vnodes, &ranges, &vcpus, NULL, NULL,
                            NULL) && errno != ENOBUFS && errno != EOPNOTSUPP )
        return -1;

    printf("%u\n", vnodes);

    return 0;
}

/* DOMID REASON */
static int shut_down(const long *arg, int nr)
{
    return xc_domain_shutdown(xch, arg[0], arg[1]);
}

/* DOMID: mark every 64th page of a load guest; print how many had the mark. */
static int mark(const long *arg, int nr)
{
    static const char text[] = "marked by labctl";
    xenforeignmemory_handle *memory = xenforeignmemory_open(NULL, 0);
    xc_domaininfo_t info;
    unsigned int found = 0;

    if ( !memory || xc_domain_getinfolist(xch, arg[0], 1, &info) != 1 )
        return 1;

    for ( xen_pfn_t gfn = 1024; gfn < info.tot_pages - 1024; gfn += 64 )
    {
        char *page = xenforeignmemory_map(memory, arg[0],
                                          PROT_READ | PROT_WRITE, 1, &gfn, NULL);

        if ( !page )
            return 1;
        found += !memcmp(page, text, sizeof(text));
        memcpy(page, text, sizeof(text));
        xenforeignmemory_unmap(memory, page, 1);
    }

    printf("%u\n", found);

    return 0;
}

/*
 * DOMID GFN PAGES: keep those pages that exist mapped until killed.  The domain
 * cannot finish dying.
 */
static int hold(const long *arg, int nr)
{
    xen_pfn_t gfns[arg[2]];
    int errors[arg[2]];

    for ( long i = 0; i < arg[2]; i++ )
        gfns[i] = arg[1] + i;

    if ( !xenforeignmemory_map(xenforeignmemory_open(NULL, 0), arg[0],
                               PROT_READ, arg[2], gfns, errors) || errors[0] )
        return 1;

    printf("%d\n", getpid());
    fclose(stdout);

    return pause();
}

/* DOMID GFN PAGES: fill them with zeros. */
static int wipe(const long *arg, int nr)
{
    xen_pfn_t gfns[arg[2]];
    void *pages;

    for ( long i = 0; i < arg[2]; i++ )
        gfns[i] = arg[1] + i;

    pages = xenforeignmemory_map(xenforeignmemory_open(NULL, 0), arg[0],
                                 PROT_READ | PROT_WRITE, arg[2], gfns, NULL);

    return !pages || !memset(pages, 0, arg[2] * 4096);
}

/* DOMID GFN: print the page's 32-bit words. */
static int peek(const long *arg, int nr)
{
    xenforeignmemory_handle *memory = xenforeignmemory_open(NULL, 0);
    xen_pfn_t gfn = arg[1];
    const uint32_t *page = xenforeignmemory_map(memory, arg[0], PROT_READ, 1,
                                                &gfn, NULL);
    uint32_t words[1024];

    if ( !page )
        return 1;

    memcpy(words, page, sizeof(words));
    for ( int i = 0; i < 1024; i++ )
        printf("%u ", words[i]);

    return 0;
}

static double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);

    return time.tv_sec + time.tv_nsec / 1e9;
}

/* Print how many seconds it takes to copy 4 MiB, sixteen times. */
static int time_copy(const long *arg, int nr)
{
    const size_t size = 4 << 20;
    char *memory = malloc(17 * size);

    memset(memory, 1, 17 * size);
    for ( int i = 0; i < 16; i++ )
    {
        double began = now();

        memcpy(memory + i * size, memory + (i + 1) * size, size);
        asm volatile ( "" :: "r" (memory) : "memory" );
        printf("%f\n", now() - began);
    }

    return 0;
}

/* DOMID: store userdata for it, as libvirt does for its domains. */
static int adopt(const long *arg, int nr)
{
    static const uint8_t xml[] = "<domain/>";

    return libxl_userdata_store(ctx, arg[0], "libvirt-xml", xml, sizeof(xml));
}

/* Prints the error, if there is one. */
static bool raw_domctl(xencall_handle *call, struct xen_domctl *op)
{
    op->interface_version = XEN_DOMCTL_INTERFACE_VERSION;

    if ( !xencall1(call, __HYPERVISOR_domctl, (uintptr_t)op) )
        return true;

    printf("%s\n", strerror(errno));

    return false;
}

/* DOMID NODES NR_BITS BAD_POINTER: set the node affinity, with nothing checked. */
static int raw_set(const long *arg, int nr)
{
    xencall_handle *call = xencall_open(NULL, 0);
    struct xen_domctl *op = xencall_alloc_buffer(call, sizeof(*op));
    long *nodes = xencall_alloc_buffer(call, 4096);

    *nodes = arg[1];
    *op = (struct xen_domctl){
        .cmd = XEN_DOMCTL_setnodeaffinity,
        .domain = arg[0],
        .u.nodeaffinity.nodemap = {
            .nr_bits = arg[2], .bitmap.p = arg[3] ? (void *)8 : nodes,
        },
    };

    if ( raw_domctl(call, op) )
        printf("done\n");

    return 0;
}

/* DOMID NODE: set and get through one-byte maps with other data after them. */
static int short_map(const long *arg, int nr)
{
    uint8_t bytes[8] = { 1 << arg[1], 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff };
    uint8_t stored[8];
    libxl_bitmap map = { .size = 1, .map = bytes };

    if ( libxl_domain_set_nodeaffinity(ctx, arg[0], &map) ||
         xc_domain_node_getaffinity(xch, arg[0], stored) )
        return 1;

    memset(bytes, 0x55, sizeof(bytes));
    if ( libxl_domain_get_nodeaffinity(ctx, arg[0], &map) )
        return 1;

    printf("stored %02x %02x read %02x %02x\n", stored[0], stored[1], bytes[0],
           bytes[1]);

    return 0;
}

/* NODE [DOMID]: create a guest as a libxl user would, without xl's checks. */
static int create_on(const long *arg, int nr)
{
    libxl_domain_config config;
    libxl_domain_build_info *info = &config.b_info;
    uint32_t domid;

    libxl_domain_config_init(&config);
    config.c_info.type = LIBXL_DOMAIN_TYPE_PVH;
    config.c_info.name = "by-libxl";
    if ( nr > 1 )
        config.c_info.domid = arg[1];
    libxl_uuid_generate(&config.c_info.uuid);
    libxl_domain_build_info_init_type(info, config.c_info.type);
    info->kernel = "/guests/load";
    info->max_memkb = 32 << 10;
    libxl_node_bitmap_alloc(ctx, &info->nodemap, 0);
    libxl_bitmap_set(&info->nodemap, arg[0]);

    return libxl_domain_create_new(ctx, &config, &domid, NULL, NULL);
}

#ifdef LIBXL_HAVE_NUMA_MOVE

/* DOMID SCOPE INDEX NR: print so many figures. */
static int print_figures(const long *arg, int nr)
{
    uint64_t figures[arg[3]];

    if ( xc_domain_numa_stats(xch, arg[0], arg[1], arg[2], figures, arg[3]) < 0 )
        return 1;

    for ( long i = 0; i < arg[3]; i++ )
        printf("%lu ", figures[i]);

    return 0;
}

/* DOMID SECONDS FLAGS NODE PAGES PAD NR BAD_POINTER, with nothing checked. */
static int raw_claim(const long *arg, int nr)
{
    xencall_handle *call = xencall_open(NULL, 0);
    struct xen_domctl *op = xencall_alloc_buffer(call, sizeof(*op));
    xen_memory_claim_t *claims = xencall_alloc_buffer(call, 4096);

    *claims = (xen_memory_claim_t){ arg[4], arg[3], arg[5] };
    *op = (struct xen_domctl){
        .cmd = XEN_DOMCTL_claim_memory,
        .domain = arg[0],
        .u.claim_memory = {
            .seconds = arg[1], .flags = arg[2], .nr_claims = arg[6],
            .claims.p = arg[7] ? (void *)8 : claims,
        },
    };

    if ( raw_domctl(call, op) )
        printf("done\n");

    return 0;
}

/* DOMID SCOPE INDEX NR PAD BAD_POINTER: the hypercall, with nothing checked. */
static int raw_stats(const long *arg, int nr)
{
    xencall_handle *call = xencall_open(NULL, 0);
    struct xen_domctl *op = xencall_alloc_buffer(call, sizeof(*op));
    uint64_t *figures = xencall_alloc_buffer(call, 4096);
    unsigned int written = 0;

    memset(figures, 0xff, 4096);
    *op = (struct xen_domctl){
        .cmd = XEN_DOMCTL_get_numa_stats,
        .domain = arg[0],
        .u.numa_stats = {
            .scope = arg[1], .index = arg[2], .nr = arg[3], .pad = arg[4],
            .figures.p = arg[5] ? (void *)8 : figures,
        },
    };

    if ( !raw_domctl(call, op) )
        return 0;

    while ( ~figures[written] )
        written++;
    printf("has %u wrote %u\n", op->u.numa_stats.nr, written);

    return 0;
}


/* DOMID NODE: as a toolstack other than xl would move a domain. */
static int move(const long *arg, int nr)
{
    uint8_t node = 1 << arg[1];
    libxl_bitmap map = { .size = 1, .map = &node };
    libxl_numa_move_report report;

    return libxl_domain_move_to_nodes(ctx, arg[0], &map, true, 0, &report, NULL);
}

/*
 * DOMID MOVES NODE NODE: back and forth at once, in one pass each.  Prints how
 * many pages moved, and the fewest that a move left on its target.
 */
static int shuttle(const long *arg, int nr)
{
    unsigned long moved = 0;
    uint64_t pages[8], fewest = UINT64_MAX;

    for ( long i = 0; i < arg[1]; i++ )
    {
        uint8_t nodes[32] = { 1 << arg[2 + i % 2] };
        struct xen_domctl_numa_move op = {
            .max_pages = 512, .flags = XEN_NUMA_MOVE_SPLIT,
        };

        if ( xc_domain_node_setaffinity(xch, arg[0], nodes) )
            return 1;

        for ( ; op.gfn != XEN_NUMA_MOVE_DONE; moved += op.moved )
            if ( xc_domain_numa_move(xch, arg[0], &op) )
                return 1;

        if ( xc_domain_numa_stats(xch, arg[0], XEN_NUMA_SCOPE_PAGES, 0, pages,
                                  8) < 0 )
            return 1;

        if ( pages[arg[2 + i % 2]] < fewest )
            fewest = pages[arg[2 + i % 2]];
    }

    printf("%lu %lu\n", moved, fewest);

    return 0;
}

/* DOMID GFN MAX_PAGES FLAGS: the hypercall, without libxc. */
static int raw_move(const long *arg, int nr)
{
    xencall_handle *call = xencall_open(NULL, 0);
    struct xen_domctl *op = xencall_alloc_buffer(call, sizeof(*op));

    *op = (struct xen_domctl){
        .cmd = XEN_DOMCTL_numa_move,
        .domain = arg[0],
        .u.numa_move = { .gfn = arg[1], .max_pages = arg[2], .flags = arg[3] },
    };

    raw_domctl(call, op);
    printf("obstacle %u copied %u next %#lx\n", op->u.numa_move.obstacle,
           op->u.numa_move.copied, op->u.numa_move.gfn);

    return 0;
}

#endif

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        int (*run)(const long *arg, int nr);
        int min_args;
    } commands[] = {
        { "unpause", unpause_all, 0 },
        { "pause", pause_all, 0 },
        { "stop-with-lock", stop_with_lock, 0 },
        { "stop-testing-move-lock", stop_testing_move_lock, 1 },
        { "load-fpu", load_fpu, 1 },
        { "prepare", prepare, 0 },
        { "stagger", stagger, 1 },
        { "shutdown", shut_down, 2 },
        { "free-pages", free_pages, 0 },
        { "hold", hold, 3 },
        { "wipe", wipe, 3 },
        { "peek", peek, 2 },
        { "time-copy", time_copy, 0 },
        { "adopt", adopt, 1 },
        { "balloon", balloon, 3 },
        { "raw-apic-ids", raw_apic_ids, 2 },
        { "reballoon", reballoon, 3 },
        { "raw-vnuma", raw_vnuma, 3 },
        { "count-vnodes", count_vnodes, 1 },
        { "log-dirty", log_dirty, 1 },
        { "raw-set", raw_set, 4 },
        { "mark", mark, 1 },
        { "short-map", short_map, 2 },
        { "create-on", create_on, 1 },
#ifdef LIBXL_HAVE_NUMA_MOVE
        { "figures", print_figures, 4 },
        { "raw-claim", raw_claim, 8 },
        { "raw-stats", raw_stats, 6 },
        { "move", move, 2 },
        { "shuttle", shuttle, 4 },
        { "raw-move", raw_move, 4 },
#endif
    };
    xentoollog_logger *log =
        (void *)xtl_createlogger_stdiostream(stderr, XTL_WARN, 0);
    long arg[argc];

    xch = xc_interface_open(log, NULL, 0);
    if ( !xch || libxl_ctx_alloc(&ctx, LIBXL_VERSION, 0, log) )
        return 2;

    for ( int i = 2; i < argc; i++ )
        arg[i - 2] = strtoul(argv[i], NULL, 0);

    for ( size_t i = 0; i < sizeof(commands) / sizeof(*commands); i++ )
        if ( argc >= 2 + commands[i].min_args &&
             !strcmp(argv[1], commands[i].name) )
            return !!commands[i].run(arg, argc - 2);

    fprintf(stderr, "labctl: unknown command, or too few arguments\n");

    return 2;
}
