/* SPDX-License-Identifier: LGPL-2.1-only */
/* "xl numa-balance": running libxl's NUMA balancer. */

#include <unistd.h>

#include "numa/numa.h"

/*
 * The exit status when --check itself fails.  systemd's ExecCondition= takes
 * 255 as a failure, whereas 1 only means "do not start the service".
 */
#define EXIT_CHECK_FAILED 255

struct run {
    struct balance_settings settings;
    bool watch, check;
    bool move_failed;
};

static void take_event(void *user, const libxl_numa_balance_event *e)
{
    struct run *run = user;

    log_balance_event(&run->settings, e);
    run->move_failed |= e->rc ||
                        e->kind == LIBXL_NUMA_BALANCE_EVENT_KIND_SKIPPED;
}

/*
 * With --watch, a failed move does not end the loop: the next pass decides
 * afresh.
 */
static int balance(struct run *run)
{
    const struct balance_settings *s = &run->settings;
    libxl_numa_balancer *balancer;
    uint32_t flags = 0;
    bool decided;
    int rc;

    if (s->dry_run || run->check)
        flags |= LIBXL_NUMA_BALANCE_DRY_RUN;
    if (!run->watch)
        flags |= LIBXL_NUMA_BALANCE_ONCE;

    rc = libxl_numa_balancer_create(ctx, s->interval, s->rate, flags,
                                    take_event, run, &balancer);
    if (rc) {
        fprintf(stderr, "Cannot start the balancer%s.\n", rc == ERROR_LOCK_FAIL
                ? ": another xl numa-balance is running" : "");
        return rc;
    }

    libxl_numa_balancer_set_limits(balancer, &s->limits);

    if (!run->check)
        log_balance_start(s, run->watch);

    while (!is_stopping()) {
        rc = libxl_numa_balancer_step(balancer, &decided);
        if (rc || is_stopping() || run->check || (decided && !run->watch))
            break;
        sleep(s->interval);
    }

    if (rc == ERROR_NI)
        fprintf(stderr, "This hypervisor does not keep NUMA figures.\n"
                "The balancer needs a Xen with CONFIG_NODE_AFFINITY.\n");
    else if (rc)
        fprintf(stderr, "Cannot read the state of the host.\n");
    else if (is_stopping())
        log_balance_stop(s);

    libxl_numa_balancer_destroy(balancer);
    return rc;
}

int main_numa_balance(int argc, char **argv)
{
    static const struct option opts[] = {
        {"check", 0, 0, 'c'},
        {"config", 1, 0, 'f'},
        {"dry-run", 0, 0, 'n'},
        {"interval", 1, 0, 'i'},
        {"json", 0, 0, 'j'},
        {"rate", 1, 0, 'r'},
        {"watch", 0, 0, 'w'},
        COMMON_LONG_OPTS
    };
    struct run run = {
        .settings.dry_run = dryrun_only,
        .settings.interval = 5,
        .settings.limits.least_gain = LIBXL_NUMA_BALANCE_LEAST_GAIN,
    };
    struct balance_settings *s = &run.settings;
    uint32_t interval = 0, rate = 0;
    const char *config = NULL;
    bool json = false;
    int opt, rc;

    SWITCH_FOREACH_OPT(opt, "cf:i:jnr:w", opts, "numa-balance", 0) {
    case 'c':
        run.check = true;
        break;
    case 'f':
        config = optarg;
        break;
    case 'i':
        interval = parse_count("interval", optarg, BALANCE_MOST_INTERVAL);
        break;
    case 'j':
        json = true;
        break;
    case 'n':
        s->dry_run = true;
        break;
    case 'r':
        rate = parse_count("rate", optarg, MOST_RATE);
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

    prepare_to_move();

    rc = read_balance_config(config, s) ? 0 : ERROR_INVAL;
    s->interval = interval ?: s->interval;
    s->rate = rate ?: s->rate;
    s->json |= json;

    if (!rc)
        rc = balance(&run);
    libxl_numa_balance_limits_dispose(&s->limits);

    if (run.check && rc && rc != ERROR_NI)
        return EXIT_CHECK_FAILED;

    /* A signal is how the service ends, but it cuts a single pass short. */
    return exit_status(rc || (is_stopping() ? !run.watch : run.move_failed));
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
