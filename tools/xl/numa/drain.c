/* SPDX-License-Identifier: LGPL-2.1-only */
/* "xl numa-drain". */

#include "numa/numa.h"

static const char *why_it_stays(const libxl_numa_drain_event *e)
{
    switch (e->obstacle) {
    case LIBXL_NUMA_REASON_PINNED:
        return "it is pinned to closed nodes";
    case LIBXL_NUMA_REASON_SOFT_AFFINITY:
        return "it has a soft affinity";
    case LIBXL_NUMA_REASON_CPUPOOL:
        return "its cpupool keeps it there";
    case LIBXL_NUMA_REASON_PV:
        return "it is PV: reboot it, or use xl numa-move -m";
    default:
        return reason_text(e->obstacle, e->rc);
    }
}

static void print_event(void *dry_run, const libxl_numa_drain_event *e)
{
    const uint64_t mib = (e->memkb + 512) / 1024;
    char *nodes = format_nodes(&e->nodemap);

    switch (e->kind) {
    case LIBXL_NUMA_DRAIN_EVENT_KIND_STAYS:
        print_domain(stdout, "Leaving ", e->domid);
        printf(", with %"PRIu64" MiB there, because %s\n", mib,
               why_it_stays(e));
        break;

    case LIBXL_NUMA_DRAIN_EVENT_KIND_MOVE:
        print_domain(stdout, *(bool *)dry_run ? "Would move " : "Moving ",
                     e->domid);
        printf(", with %"PRIu64" MiB there, to node(s) %s\n", mib, nodes);
        break;

    case LIBXL_NUMA_DRAIN_EVENT_KIND_MOVED:
        print_domain(stdout, e->rc ? "Failed to move " : "Moved ", e->domid);
        if (e->rc)
            printf(" because %s", reason_text(e->obstacle, e->rc));
        printf(": %"PRIu64" MiB are left there%s\n", mib,
               e->rc || !mib ? "" :
               e->report.no_room_memkb ? ", for lack of free memory elsewhere"
                                       : ", in use by Xen or a backend");
        break;
    }

    free(nodes);
}

static void print_closed_nodes(void)
{
    libxl_host_numa host;
    libxl_bitmap closed;
    char *nodes;
    int i;

    libxl_host_numa_init(&host);
    libxl_bitmap_alloc(ctx, &closed, NODELIST_MAX_NODES);

    if (!libxl_get_host_numa(ctx, &host)) {
        for (i = 0; i < host.num_nodes; i++) {
            if (host.nodes[i].closed)
                libxl_bitmap_set(&closed, host.nodes[i].node);
        }

        nodes = format_nodes(&closed);
        printf("Closed to automatic domains: %s\n", nodes);
        free(nodes);
    }

    libxl_bitmap_dispose(&closed);
    libxl_host_numa_dispose(&host);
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
    bool dry_run = dryrun_only, open = false, complete = true;
    uint32_t rate = 0, speed = 0;
    libxl_bitmap nodemap;
    int opt, rc = 0;
    char *nodes;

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
        rate = parse_count("rate", optarg, MOST_RATE);
        break;
    }

    libxl_bitmap_init(&nodemap);
    if (nodelist_is_auto(parse_nodes("nodes", argv + optind, argc - optind,
                                     &nodemap))) {
        fprintf(stderr, "Name the nodes, without \"auto\".\n");
        return EXIT_FAILURE;
    }

    nodes = format_nodes(&nodemap);
    prepare_to_move();

    if (!open)
        rc = libxl_numa_drain(ctx, &nodemap, rate | speed, dry_run, print_event,
                              &dry_run, &complete);
    else if (dry_run)
        printf("Would open node(s) %s\n", nodes);
    else
        rc = libxl_numa_open_nodes(ctx, &nodemap);

    if (rc)
        fprintf(stderr, "Cannot %s node(s) %s%s.\n", open ? "open" : "drain",
                nodes, rc == ERROR_NI
                ? ": this hypervisor does not keep NUMA figures" : "");
    else if (!dry_run)
        print_closed_nodes();

    free(nodes);
    libxl_bitmap_dispose(&nodemap);
    return exit_status(rc || !complete);
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
