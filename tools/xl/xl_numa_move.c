/* SPDX-License-Identifier: LGPL-2.1-only */
/* "xl numa-move". */

#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <libxl.h>
#include <libxl_utils.h>
#include <libxlutil.h>

#include "xl.h"
#include "xl_node_affinity.h"
#include "xl_numa_move.h"
#include "xl_utils.h"

const char *obstacle_text(libxl_numa_reason obstacle)
{
    static const char *const texts[] = {
        [LIBXL_NUMA_REASON_DYING] = "it is being destroyed",
        [LIBXL_NUMA_REASON_CONTROL] = "it is the control domain",
        [LIBXL_NUMA_REASON_PASSTHROUGH] = "it has passthrough enabled",
        [LIBXL_NUMA_REASON_VNUMA] = "it has vNUMA",
        [LIBXL_NUMA_REASON_BUILDING] = "it is still being built",
        [LIBXL_NUMA_REASON_LOG_DIRTY] =
            "it is being migrated or checkpointed",
        [LIBXL_NUMA_REASON_PV] = "it is PV, and can move only by migration",
        [LIBXL_NUMA_REASON_SHADOW] = "it uses shadow paging",
        [LIBXL_NUMA_REASON_NESTED] = "it has nested virtualisation",
        [LIBXL_NUMA_REASON_ALTP2M] = "it has altp2m",
        [LIBXL_NUMA_REASON_POD] = "it has populate-on-demand memory",
        [LIBXL_NUMA_REASON_SHARING] = "it shares memory",
        [LIBXL_NUMA_REASON_PAGING] = "its memory is being paged",
        [LIBXL_NUMA_REASON_UNSUPPORTED] =
            "this hypervisor cannot move memory",
        [LIBXL_NUMA_REASON_CHANGED] =
            "its settings were changed meanwhile",
        [LIBXL_NUMA_REASON_NO_ROOM] =
            "the nodes no longer have enough free memory",
        [LIBXL_NUMA_REASON_PINNED] =
            "its pinning keeps its vCPUs off those nodes",
        [LIBXL_NUMA_REASON_SOFT_AFFINITY] =
            "its soft affinity keeps its vCPUs off those nodes",
        [LIBXL_NUMA_REASON_CPUPOOL] =
            "its cpupool keeps its vCPUs off those nodes",
        [LIBXL_NUMA_REASON_PAUSED] = "it is paused, and so cannot suspend",
        [LIBXL_NUMA_REASON_DRIVER_DOMAIN] =
            "it is a driver domain, whose id must not change",
        [LIBXL_NUMA_REASON_VIFNAME] =
            "both of its copies would need the same vifname",
        [LIBXL_NUMA_REASON_CONFIG] = "its configuration cannot be read",
    };

    /* A newer Xen may have more reasons. */
    return obstacle < sizeof(texts) / sizeof(*texts) && texts[obstacle]
           ? texts[obstacle] : "Xen refuses";
}

static const char *error_text(int rc)
{
    switch (rc) {
    case ERROR_NI:
        return obstacle_text(LIBXL_NUMA_REASON_UNSUPPORTED);
    case ERROR_NOMEM:
        return obstacle_text(LIBXL_NUMA_REASON_NO_ROOM);
    case ERROR_DOMAIN_NOTFOUND:
        return "it no longer exists";
    default:
        return "of the error that libxl has logged";
    }
}

static uint64_t memkb_outside(const libxl_domain_locality *domain,
                              const libxl_bitmap *nodemap)
{
    uint64_t memkb = 0;
    int node;

    for (node = 0; node < domain->num_memkb; node++) {
        if (!libxl_bitmap_test(nodemap, node))
            memkb += domain->memkb[node];
    }

    return memkb;
}

void print_move_report(uint32_t domid, const libxl_numa_move_report *report,
                       int rc)
{
    printf("Domain %u: moved %"PRIu64" KiB, %"PRIu64" KiB of it as 2 MiB "
           "pages.\n", domid, report->moved_memkb, report->large_memkb);

    if (rc) {
        printf("Domain %u: the move stopped because %s.\n", domid,
               report->obstacle
               ? obstacle_text((libxl_numa_reason)report->obstacle)
               : error_text(rc));
        return;
    }

    if (report->in_use_memkb)
        printf("Domain %u: %"PRIu64" KiB stayed, in use by Xen or a backend.\n",
               domid, report->in_use_memkb);
    if (report->no_room_memkb)
        printf("Domain %u: %"PRIu64" KiB stayed, for want of room.\n",
               domid, report->no_room_memkb);
    if (report->other_memkb)
        printf("Domain %u: %"PRIu64" KiB stayed, not being ordinary RAM.\n",
               domid, report->other_memkb);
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

/*
 * A migration that is cut short can leave the guest suspended.  So run "xl
 * migrate" in a session of its own, where it goes on even if this process is
 * killed.
 */
static bool migrate_locally(uint32_t domid)
{
    char id[16], receiver[64];
    int status;

    snprintf(id, sizeof(id), "%u", domid);
    fflush(stdout);

    if (!xl_fork(child_migration, "local migration")) {
        setsid();
        signal(SIGPIPE, SIG_IGN);
        snprintf(receiver, sizeof(receiver),
                 "exec /proc/%d/exe migrate-receive", (int)getpid());
        execl("/proc/self/exe", "xl", "migrate", "-s", "", id, receiver, NULL);
        perror("xl migrate");
        _exit(EXIT_FAILURE);
    }

    return xl_waitpid(child_migration, &status, 0) > 0 && !status;
}

/* The new copy of the domain is built on the nodes in its stored config. */
static int move_by_migration(uint32_t domid, libxl_bitmap *nodemap)
{
    char *name = libxl_domid_to_name(ctx, domid);
    libxl_domain_locality before, after;
    uint32_t new_domid;
    bool was_explicit;
    int rc;

    libxl_domain_locality_init(&before);
    libxl_domain_locality_init(&after);

    rc = libxl_domain_get_locality(ctx, domid, &before);
    if (!rc)
        rc = libxl_domain_nodeaffinity_is_explicit(ctx, domid, &was_explicit);
    if (!rc)
        rc = libxl_domain_choose_nodeaffinity(ctx, domid, nodemap, true);
    if (rc) {
        fprintf(stderr, "Cannot change the node affinity of domain %u because "
                "%s.\n", domid, error_text(rc));
        goto out;
    }

    if (!migrate_locally(domid)) {
        fprintf(stderr, "Migrating domain %u failed: see above.\n", domid);
        if (!was_explicit)
            libxl_bitmap_set_any(&before.nodemap);
        if (libxl_domain_choose_nodeaffinity(ctx, domid, &before.nodemap,
                                             before.by_hand))
            fprintf(stderr, "Cannot give domain %u its old node affinity back. "
                    "Use xl node-affinity for that.\n", domid);
        rc = ERROR_FAIL;
        goto out;
    }

    rc = libxl_name_to_domid(ctx, name ?: "", &new_domid);
    if (!rc)
        rc = libxl_domain_get_locality(ctx, new_domid, &after);
    if (rc)
        fprintf(stderr, "Domain %u has migrated, but the new domain cannot be "
                "read.\n", domid);
    else
        printf("Domain %u is now domain %u, with %"PRIu64" KiB outside its "
               "nodes.\n", domid, new_domid, memkb_outside(&after, nodemap));

 out:
    libxl_domain_locality_dispose(&after);
    libxl_domain_locality_dispose(&before);
    free(name);
    return rc;
}

static bool has_nodes(uint32_t domid, const libxl_bitmap *nodemap)
{
    char *wanted = format_nodes(nodemap), *has = format_node_affinity(domid);
    bool same = !strcmp(wanted, has);

    free(has);
    free(wanted);
    return same;
}

static int move_in_place(uint32_t domid, libxl_bitmap *nodemap, uint32_t rate)
{
    libxl_numa_move_report report;
    struct updated_config updated;
    int rc;

    rc = amend_updated_config(domid, nodemap, &updated);
    if (rc) return rc;

    rc = libxl_domain_move_to_nodes(ctx, domid, nodemap, true, rate, &report,
                                    NULL);
    print_move_report(domid, &report, rc);

    /* A move that stops half way has still changed the node affinity. */
    finish_updated_config(domid, &updated, !rc || has_nodes(domid, nodemap));

    if (!rc && report.no_room_memkb)
        rc = ERROR_NOMEM;

    return rc;
}

static void print_refusal(uint32_t domid, const libxl_numa_move_check *check)
{
    if (check->obstacle == LIBXL_NUMA_REASON_NO_ROOM)
        fprintf(stderr, "Cannot move domain %u: it needs %"PRIu64" MiB there, "
                "and only %"PRIu64" MiB are free%s.\n", domid,
                (check->need_memkb + 1023) / 1024, check->free_memkb / 1024,
                autoballoon ? " or can be had from domain 0" : "");
    else
        fprintf(stderr, "Cannot move domain %u because %s%s.\n", domid,
                obstacle_text(check->obstacle),
                check->obstacle == LIBXL_NUMA_REASON_PV ? ": add -m" : "");
}

static int move(uint32_t domid, libxl_bitmap *nodemap, uint32_t rate,
                bool may_migrate)
{
    libxl_numa_move_check check;
    int rc;

    rc = libxl_domain_check_move(ctx, domid, nodemap, may_migrate, &check);
    if (rc) {
        fprintf(stderr, "Cannot move domain %u because %s.\n", domid,
                error_text(rc));
        return rc;
    }

    if (check.obstacle) {
        print_refusal(domid, &check);
        return ERROR_INVAL;
    }

    if (check.by_migration && rate) {
        fprintf(stderr, "The rate of a migration cannot be limited.\n");
        return ERROR_INVAL;
    }

    if (dryrun_only) {
        printf("Domain %u: would move %"PRIu64" KiB.\n", domid,
               check.need_memkb);
        return 0;
    }

    return check.by_migration && check.need_memkb
           ? move_by_migration(domid, nodemap)
           : move_in_place(domid, nodemap, rate);
}

int main_numa_move(int argc, char **argv)
{
    static const struct option opts[] = {
        {"migrate", 0, 0, 'm'},
        {"rate", 1, 0, 'r'},
        COMMON_LONG_OPTS
    };
    libxl_bitmap nodemap;
    bool may_migrate = false;
    uint32_t domid, rate = 0;
    int opt, rc;

    SWITCH_FOREACH_OPT(opt, "mr:", opts, "numa-move", 2) {
    case 'm':
        may_migrate = true;
        break;
    case 'r':
        rate = parse_count("rate", optarg, 1 << 20);
        break;
    }

    domid = find_domain(argv[optind++]);
    libxl_set_autoballoon(ctx, autoballoon);

    libxl_bitmap_init(&nodemap);
    if (parse_nodes("nodes", argv + optind, argc - optind, &nodemap) ==
        NODELIST_NODES) {
        rc = move(domid, &nodemap, rate, may_migrate);
    } else {
        fprintf(stderr,
                "Name the nodes to move to, not \"all\" or \"auto\".\n");
        rc = ERROR_INVAL;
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
