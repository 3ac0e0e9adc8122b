/* SPDX-License-Identifier: LGPL-2.1-only */
/* "xl numa-drain". */

#include <inttypes.h>
#include <stdlib.h>

#include <libxl.h>
#include <libxl_utils.h>
#include <libxlutil.h>

#include "xl.h"
#include "xl_move_report.h"
#include "xl_node_affinity.h"
#include "xl_numa_domain.h"
#include "xl_utils.h"

static const char *why_it_stays(const libxl_numa_drain_event *e)
{
    switch (e->obstacle) {
    case LIBXL_NUMA_REASON_NONE:
        return error_text(e->rc);
    case LIBXL_NUMA_REASON_NO_ROOM:
        return "no open nodes that it may use have the free memory";
    case LIBXL_NUMA_REASON_PINNED:
        return "it is pinned to closed nodes";
    case LIBXL_NUMA_REASON_SOFT_AFFINITY:
        return "it has a soft affinity";
    case LIBXL_NUMA_REASON_CPUPOOL:
        return "its cpupool has CPUs only on closed nodes";
    case LIBXL_NUMA_REASON_PV:
        return "it is PV: reboot it, or use xl numa-move -m";
    default:
        return obstacle_text(e->obstacle);
    }
}

static void print_event(void *user, const libxl_numa_drain_event *e)
{
    const uint64_t mib = (e->memkb + 512) / 1024;
    const bool *dry_run = user;
    char *nodes;

    switch (e->kind) {
    case LIBXL_NUMA_DRAIN_EVENT_KIND_STAYS:
        print_domain(stdout, "Leaving ", e->domid);
        printf(", with %"PRIu64" MiB there, because %s\n", mib,
               why_it_stays(e));
        break;

    case LIBXL_NUMA_DRAIN_EVENT_KIND_MOVE:
        nodes = format_nodes(&e->nodemap);
        print_domain(stdout, *dry_run ? "Would move " : "Moving ", e->domid);
        printf(", with %"PRIu64" MiB there, to node(s) %s\n", mib, nodes);
        free(nodes);
        break;

    case LIBXL_NUMA_DRAIN_EVENT_KIND_MOVED:
        print_domain(stdout, e->rc ? "Failed to move " : "Moved ", e->domid);
        if (e->rc)
            printf(" because %s", why_stopped(&e->report, e->rc));
        printf(": %"PRIu64" MiB are left there%s\n", mib,
               e->rc || !mib ? "" :
               e->report.no_room_memkb ? ", for lack of free memory elsewhere"
                                       : ", in use by Xen or a backend");
        break;
    }
}

static void print_closed_nodes(void)
{
    libxl_bitmap closed;
    char *nodes;

    libxl_bitmap_init(&closed);

    if (!libxl_get_closed_nodes(ctx, &closed)) {
        nodes = format_nodes(&closed);
        printf("Closed to automatic domains: %s\n", nodes);
        free(nodes);
    }

    libxl_bitmap_dispose(&closed);
}

static int open_nodes(const libxl_bitmap *nodemap, bool dry_run)
{
    char *nodes = format_nodes(nodemap);
    int rc = dry_run ? 0 : libxl_set_nodes_closed(ctx, nodemap, false);

    if (rc)
        fprintf(stderr, "Cannot open node(s) %s.\n", nodes);
    else if (dry_run)
        printf("Would open node(s) %s\n", nodes);
    else
        print_closed_nodes();

    free(nodes);
    return rc;
}

static int drain(const libxl_bitmap *nodemap, uint32_t rate, bool dry_run)
{
    bool complete;
    int rc;

    rc = libxl_numa_drain(ctx, nodemap, rate, dry_run, print_event, &dry_run,
                          &complete);
    if (rc) {
        fprintf(stderr, "Cannot drain the nodes%s.\n", rc == ERROR_NI
                ? ": this hypervisor does not keep NUMA figures" : "");
        return rc;
    }

    if (!dry_run)
        print_closed_nodes();

    return complete ? 0 : ERROR_FAIL;
}

int main_numa_drain(int argc, char **argv)
{
    static const struct option opts[] = {
        {"dry-run", 0, 0, 'n'},
        {"full-speed", 0, 0, 'f'},
        {"open", 0, 0, 'o'},
        {"rate", 1, 0, 'r'},
        COMMON_LONG_OPTS
    };
    bool dry_run = dryrun_only, open = false;
    uint32_t rate = 0, speed = 0;
    libxl_bitmap nodemap;
    int opt, rc;

    SWITCH_FOREACH_OPT(opt, "fnor:", opts, "numa-drain", 1) {
    case 'f':
        speed = LIBXL_NUMA_MOVE_FULL_SPEED;
        break;
    case 'n':
        dry_run = true;
        break;
    case 'o':
        open = true;
        break;
    case 'r':
        rate = parse_count("rate", optarg, 1 << 20);
        break;
    }

    setlinebuf(stdout);
    libxl_set_autoballoon(ctx, autoballoon);
    hide_progress_from_logs();
    libxl_bitmap_init(&nodemap);

    if (nodelist_is_auto(parse_nodes("nodes", argv + optind, argc - optind,
                                     &nodemap))) {
        fprintf(stderr, "Name the nodes, without \"auto\".\n");
        rc = ERROR_INVAL;
    } else {
        rc = open ? open_nodes(&nodemap, dry_run)
                  : drain(&nodemap, rate | speed, dry_run);
    }

    libxl_bitmap_dispose(&nodemap);
    return rc ? EXIT_FAILURE : EXIT_SUCCESS;
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
