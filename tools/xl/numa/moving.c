/* SPDX-License-Identifier: LGPL-2.1-only */
/* What the commands that move memory share. */

#include <signal.h>
#include <unistd.h>

#include "numa/numa.h"

#define REASON(name) [LIBXL_NUMA_REASON_##name]

const char *reason_text(libxl_numa_reason obstacle, int rc)
{
    static const char *const texts[] = {
        REASON(DYING) = "it is being destroyed",
        REASON(CONTROL) = "it is the control domain",
        REASON(PASSTHROUGH) = "it has passthrough enabled",
        REASON(VNUMA) = "it has vNUMA that this hypervisor does not follow",
        REASON(BUILDING) = "it is still being built",
        REASON(LOG_DIRTY) = "it is being migrated or checkpointed",
        REASON(PV) = "it is PV, and can move only by migration",
        REASON(SHADOW) = "it uses shadow paging",
        REASON(NESTED) = "it has nested virtualisation",
        REASON(ALTP2M) = "it has altp2m",
        REASON(SHARING) = "it shares memory",
        REASON(PAGING) = "its memory is being paged",
        REASON(UNSUPPORTED) = "this hypervisor cannot move memory",
        REASON(CHANGED) =
            "its node affinity or a setting was changed meanwhile",
        REASON(NO_ROOM) = "the nodes lack the free memory",
        REASON(PINNED) = "its pinning keeps its vCPUs off those nodes",
        REASON(SOFT_AFFINITY) =
            "its soft affinity keeps its vCPUs off those nodes",
        REASON(CPUPOOL) = "its cpupool keeps its vCPUs off those nodes",
        REASON(PAUSED) = "it is paused, and so cannot suspend",
        REASON(DRIVER_DOMAIN) =
            "it is a driver domain, whose id must not change",
        REASON(VIFNAME) = "both of its copies would need the same vifname",
        REASON(CONFIG) = "its configuration cannot be read",
        REASON(NOT_RUN) = "it has not run yet",
        REASON(NO_NODE_AFFINITY) = "it has no node affinity",
        REASON(BY_HAND) = "its nodes were chosen by hand",
        REASON(OTHER_TOOLSTACK) =
            "it is PV, and another toolstack such as libvirt manages it",
        REASON(MOVING) = "another move of it is under way",
        REASON(OFF_LIMITS) =
            "those nodes are closed, or left out by its node_affinity",
        REASON(OPTED_OUT) = "it has node_balance=0",
        REASON(OVER_BUDGET) =
            "that would exceed the limit on moves or MiB an hour",
        REASON(STOPPED) = "xl was told to stop",
        REASON(NO_PLACE) = "no open nodes that it may use have the free memory",
        REASON(SHUT_DOWN) = "it has shut down meanwhile",
        REASON(RATE) = "the rate of a migration cannot be limited",
        REASON(MIGRATION_FAILED) = "the migration failed",
    };

    /* A newer Xen may have more reasons. */
    if (obstacle)
        return obstacle < sizeof(texts) / sizeof(*texts) && texts[obstacle]
               ? texts[obstacle] : "Xen refuses";

    return rc == ERROR_NOMEM ? texts[LIBXL_NUMA_REASON_NO_ROOM] :
           rc == ERROR_DOMAIN_NOTFOUND ? "it no longer exists"
                                       : "of the error that libxl has logged";
}

/* Scripts read these lines, so they keep their ids and KiB. */
void print_move_report(FILE *out, uint32_t domid,
                       const libxl_numa_move_report *report, int rc)
{
    const struct {
        uint64_t memkb;
        const char *reason;
    } left[] = {
        { report->in_use_memkb, "in use by Xen or a backend" },
        { report->no_room_memkb, "for want of room" },
        { report->other_memkb, "not being ordinary RAM" },
    };
    int i;

    fprintf(out, "Domain %u: moved %"PRIu64" KiB, %"PRIu64" KiB of it as 2 MiB "
            "pages.\n", domid, report->moved_memkb, report->large_memkb);

    if (rc)
        fprintf(out, "Domain %u: the move stopped because %s.\n", domid,
                reason_text(report->obstacle, rc));

    for (i = 0; (!rc || rc == ERROR_NOMEM) && i < 3; i++) {
        if (left[i].memkb)
            fprintf(out, "Domain %u: %"PRIu64" KiB stayed, %s.\n", domid,
                    left[i].memkb, left[i].reason);
    }
}

uint32_t parse_count(const char *what, const char *text, uint32_t most)
{
    char *end;
    long long value = strtoll(text, &end, 10);

    if (end[strspn(end, " ")] || value < 1 || value > most) {
        fprintf(stderr, "Invalid %s \"%s\": it must be a whole number from 1 "
                "to %u\n", what, text, most);
        exit(EXIT_FAILURE);
    }

    return value;
}

static volatile sig_atomic_t stopping;

static void stop(int signal)
{
    stopping = true;
    if (ctx)
        libxl_numa_stop(ctx);
}

bool is_stopping(void)
{
    return stopping;
}

void prepare_to_move(void)
{
    static const int signals[] = { SIGINT, SIGTERM, SIGHUP };
    const struct sigaction action = {
        .sa_handler = stop,
        .sa_flags = SA_RESTART | SA_RESETHAND,
    };
    struct sigaction old;
    int i;

    /* nohup has asked for SIGHUP to be ignored. */
    for (i = 0; i < sizeof(signals) / sizeof(*signals); i++) {
        sigaction(signals[i], &action, &old);
        if (signals[i] == SIGHUP && old.sa_handler == SIG_IGN)
            sigaction(SIGHUP, &old, NULL);
    }

    /* A reader that has gone must not end a move half way. */
    signal(SIGPIPE, SIG_IGN);
    setlinebuf(stdout);
    if (!progress_use_cr && !isatty(STDERR_FILENO))
        xtl_stdiostream_adjust_flags(logger, XTL_STDIOSTREAM_HIDE_PROGRESS, 0);
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
