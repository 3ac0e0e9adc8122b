/* SPDX-License-Identifier: LGPL-2.1-only */
/* "xl numa-balance": running libxl's NUMA balancer, and printing its events. */

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include <libxl.h>
#include <libxl_utils.h>
#include <libxlutil.h>

#include "xl.h"
#include "xl_numa_move.h"
#include "xl_utils.h"

/*
 * The exit status when --check itself fails.  systemd's ExecCondition= takes
 * 255 as a failure, whereas 1 only means "do not start the service".
 */
#define EXIT_CHECK_FAILED 255

struct run {
    bool watch, dry_run, check;
    uint32_t interval, rate;
    bool move_failed;
};

/* Replaces control characters, so that a name cannot forge a log line. */
static void print_domain(const char *before, uint32_t domid)
{
    char *name = libxl_domid_to_name(ctx, domid);
    const char *c;

    printf("%sdomain %u (", before, domid);
    for (c = name ?: "-"; *c; c++)
        putchar(iscntrl((unsigned char)*c) ? '?' : *c);
    putchar(')');

    free(name);
}

static void print_subject(const char *before, const libxl_numa_balance_event *e)
{
    fputs(before, stdout);
    if (e->is_vnode)
        printf("virtual node %u of ", e->vnode);
    print_domain("", e->domid);
}

static const char *why_left_alone(libxl_numa_reason obstacle)
{
    switch (obstacle) {
    case LIBXL_NUMA_REASON_PINNED:
        return "it is pinned";
    case LIBXL_NUMA_REASON_SOFT_AFFINITY:
        return "it has a soft affinity";
    case LIBXL_NUMA_REASON_CPUPOOL:
        return "its cpupool has no CPU on its nodes";
    case LIBXL_NUMA_REASON_NOT_RUN:
        return "it has not run yet";
    case LIBXL_NUMA_REASON_NO_NODE_AFFINITY:
        return "it has no node affinity";
    case LIBXL_NUMA_REASON_BY_HAND:
        return "its nodes were chosen by hand";
    case LIBXL_NUMA_REASON_NO_ROOM:
        return "no node that suits it has enough free memory";
    default:
        return obstacle_text(obstacle);
    }
}

static void print_event(void *user, const libxl_numa_balance_event *e)
{
    struct run *run = user;
    const char *moving = run->dry_run ? "Would move " : "Moving ";

    switch (e->kind) {
    case LIBXL_NUMA_BALANCE_EVENT_KIND_LEFT_ALONE:
        print_domain("Leaving alone ", e->domid);
        printf(" because %s\n", why_left_alone(e->obstacle));
        break;

    case LIBXL_NUMA_BALANCE_EVENT_KIND_NODE:
        printf("Cpupool %u, node %u: load %.1f on %u CPUs, %"PRIu64" MiB "
               "free%s\n", e->poolid, e->node, e->load / 1000.0, e->cpus,
               e->memkb / 1024, e->crowded ? ", crowded" : "");
        if (e->crowded && e->cores < e->cpus)
            printf("  Those CPUs are the threads of %u cores\n", e->cores);
        break;

    case LIBXL_NUMA_BALANCE_EVENT_KIND_NO_GAIN:
        printf("Cpupool %u: ", e->poolid);
        if (e->obstacle) {
            print_domain("moving ", e->domid);
            printf(" would gain, but %s\n", why_left_alone(e->obstacle));
        } else {
            printf("no move would gain enough\n");
        }
        break;

    case LIBXL_NUMA_BALANCE_EVENT_KIND_MOVE:
    case LIBXL_NUMA_BALANCE_EVENT_KIND_SWAP:
        print_subject(moving, e);
        printf(" from node %u to node %u", e->from_node, e->node);
        if (e->kind == LIBXL_NUMA_BALANCE_EVENT_KIND_SWAP)
            print_domain(", which lacks free memory, in exchange for ",
                         e->other_domid);
        printf(": node %u is crowded, and this brings %.1f CPUs of load home "
               "for %"PRIu64" MiB copied\n", e->from_node, e->load / 1000.0,
               e->memkb / 1024);
        break;

    case LIBXL_NUMA_BALANCE_EVENT_KIND_GATHER:
        print_subject(run->dry_run ? "Would gather " : "Gathering ", e);
        printf(": %"PRIu64" MiB are outside its nodes, which now have room\n",
               e->memkb / 1024);
        break;

    case LIBXL_NUMA_BALANCE_EVENT_KIND_UNITE:
        print_subject(moving, e);
        printf(" from several nodes to node %u, which now has room for all of "
               "it\n", e->node);
        break;

    case LIBXL_NUMA_BALANCE_EVENT_KIND_MAKE_ROOM:
        print_subject(moving, e);
        printf(" from node %u to node %u", e->from_node, e->node);
        print_domain(": it is idle, and its memory is needed for ",
                     e->other_domid);
        putchar('\n');
        break;

    case LIBXL_NUMA_BALANCE_EVENT_KIND_RESCUE:
        print_subject(moving, e);
        printf(" to node %u: its cpupool has no CPU on its own nodes\n",
               e->node);
        break;

    case LIBXL_NUMA_BALANCE_EVENT_KIND_SKIPPED:
        print_domain("Skipped ", e->domid);
        printf(" because %s\n", obstacle_text(e->obstacle));
        run->move_failed = true;
        break;

    case LIBXL_NUMA_BALANCE_EVENT_KIND_ENDED:
        print_move_report(e->domid, &e->report, e->rc);
        run->move_failed |= e->rc != 0;
        break;
    }
}

/*
 * With --watch, a failed move does not end the loop: the next pass decides
 * afresh.
 */
static int balance(struct run *run)
{
    libxl_numa_balancer *balancer;
    uint32_t flags = 0;
    bool decided;
    int rc;

    if (run->dry_run || run->check)
        flags |= LIBXL_NUMA_BALANCE_DRY_RUN;
    if (!run->watch)
        flags |= LIBXL_NUMA_BALANCE_ONCE;

    rc = libxl_numa_balancer_create(ctx, run->interval, run->rate, flags,
                                    print_event, run, &balancer);
    if (rc) {
        fprintf(stderr, "Cannot start the balancer%s.\n", rc == ERROR_LOCK_FAIL
                ? ": another xl numa-balance is running" : "");
        return rc;
    }

    if (!run->watch && !run->check)
        printf("Watching the host for %u s\n",
               run->interval * LIBXL_NUMA_BALANCE_SAMPLES);

    for (;;) {
        rc = libxl_numa_balancer_step(balancer, &decided);
        if (rc || run->check || (decided && !run->watch))
            break;
        sleep(run->interval);
    }

    if (rc == ERROR_NI)
        fprintf(stderr, "This hypervisor does not keep NUMA figures.\n"
                "The balancer needs a Xen with CONFIG_NODE_AFFINITY.\n");
    else if (rc)
        fprintf(stderr, "Cannot read the state of the host.\n");

    libxl_numa_balancer_destroy(balancer);
    return rc;
}

int main_numa_balance(int argc, char **argv)
{
    static const struct option opts[] = {
        {"check", 0, 0, 'c'},
        {"dry-run", 0, 0, 'n'},
        {"interval", 1, 0, 'i'},
        {"rate", 1, 0, 'r'},
        {"watch", 0, 0, 'w'},
        COMMON_LONG_OPTS
    };
    struct run run = { .dry_run = dryrun_only, .interval = 5 };
    int opt, rc;

    SWITCH_FOREACH_OPT(opt, "cni:r:w", opts, "numa-balance", 0) {
    case 'c':
        run.check = true;
        break;
    case 'n':
        run.dry_run = true;
        break;
    case 'i':
        run.interval = parse_count("interval", optarg, 3600);
        break;
    case 'r':
        run.rate = parse_count("rate", optarg, 1 << 20);
        break;
    case 'w':
        run.watch = true;
        break;
    }

    if (optind < argc) {
        fprintf(stderr, "xl numa-balance takes no argument \"%s\": it looks at "
                "every domain.\n", argv[optind]);
        return EXIT_FAILURE;
    }

    setlinebuf(stdout);
    hide_progress_from_logs();
    rc = balance(&run);

    if (run.check && rc && rc != ERROR_NI)
        return EXIT_CHECK_FAILED;

    return rc || run.move_failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
