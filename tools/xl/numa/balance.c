/* SPDX-License-Identifier: LGPL-2.1-only */
/* "xl numa-balance": running libxl's NUMA balancer. */

#include <signal.h>
#include <unistd.h>

#include "numa/numa.h"

/*
 * The exit status when --check itself fails.  systemd's ExecCondition= takes
 * 255 as a failure, whereas 1 only means "do not start the service".
 */
#define EXIT_CHECK_FAILED 255

struct run {
    /* The options that are given outrank the config file. */
    struct balance_settings given, settings;
    const char *config;
    bool watch, check;
    bool move_failed;
};

static volatile sig_atomic_t must_reload;

static void hang_up(int signal)
{
    must_reload = true;
}

/* Changes nothing if the file has an error. */
static bool configure(struct run *run)
{
    const struct balance_settings *given = &run->given;
    struct balance_settings s = {
        .interval = 5,
        .limits.least_gain = LIBXL_NUMA_BALANCE_LEAST_GAIN,
    };

    if (!read_balance_config(run->config, &s)) {
        libxl_numa_balance_limits_dispose(&s.limits);
        return false;
    }

    s.interval = given->interval ?: s.interval;
    s.rate = given->rate ?: s.rate;
    s.json |= given->json;
    s.dry_run |= given->dry_run;

    libxl_numa_balance_limits_dispose(&run->settings.limits);
    run->settings = s;
    return true;
}

static bool has_reloaded(struct run *run)
{
    if (!must_reload)
        return false;

    must_reload = false;
    if (configure(run))
        return true;

    log_balance_note(&run->settings, "reload_failed",
                     "The config file has an error: keeping the old settings");
    return false;
}

static void take_event(void *user, const libxl_numa_balance_event *e)
{
    struct run *run = user;

    log_balance_event(&run->settings, e);
    run->move_failed |= e->rc ||
                        e->kind == LIBXL_NUMA_BALANCE_EVENT_KIND_SKIPPED;
}

/*
 * With --watch, a failed move does not end the loop: the next pass decides
 * afresh.  Sets *again_r if it has ended because the settings have changed.
 */
static int balance(struct run *run, bool *again_r)
{
    const struct balance_settings *s = &run->settings;
    libxl_numa_balancer *balancer;
    uint32_t flags = 0;
    bool decided;
    int rc;

    *again_r = false;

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

    while (!is_stopping() && !(*again_r = has_reloaded(run))) {
        rc = libxl_numa_balancer_step(balancer, &decided);
        if (rc || is_stopping() || run->check || (decided && !run->watch))
            break;
        sleep(must_reload ? 0 : s->interval);
    }

    if (rc == ERROR_NI)
        fprintf(stderr, "This hypervisor does not keep NUMA figures.\n"
                "The balancer needs a Xen with CONFIG_NODE_AFFINITY.\n");
    else if (rc)
        fprintf(stderr, "Cannot read the state of the host.\n");
    else if (is_stopping())
        log_balance_note(s, "stop", "Stopping. The next run finishes any move "
                         "that was cut short");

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
    struct run run = { .given.dry_run = dryrun_only };
    struct balance_settings *s = &run.given;
    bool again = true;
    int opt, rc;

    SWITCH_FOREACH_OPT(opt, "cf:i:jnr:w", opts, "numa-balance", 0) {
    case 'c':
        run.check = true;
        break;
    case 'f':
        run.config = optarg;
        break;
    case 'i':
        s->interval = parse_count("interval", optarg, BALANCE_MOST_INTERVAL);
        break;
    case 'j':
        s->json = true;
        break;
    case 'n':
        s->dry_run = true;
        break;
    case 'r':
        s->rate = parse_count("rate", optarg, MOST_RATE);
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
    if (run.watch)
        sigaction(SIGHUP, &(struct sigaction){ .sa_handler = hang_up,
                                               .sa_flags = SA_RESTART }, NULL);

    rc = configure(&run) ? 0 : ERROR_INVAL;
    while (!rc && again)
        rc = balance(&run, &again);
    libxl_numa_balance_limits_dispose(&run.settings.limits);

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
