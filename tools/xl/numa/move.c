/* SPDX-License-Identifier: LGPL-2.1-only */
/* "xl numa-move". */

#include <sys/wait.h>
#include <unistd.h>

#include "numa/numa.h"

struct move {
    libxl_numa_move_request request;
    bool json, has_begun;
};

/*
 * A migration that is cut short can leave the guest suspended.  So run "xl
 * migrate" in a session of its own, where it goes on even if this process is
 * killed.
 */
static int migrate_locally(void *user, uint32_t domid)
{
    const struct move *m = user;
    char id[16], receiver[64];
    int status;

    snprintf(id, sizeof(id), "%u", domid);
    fflush(stdout);

    if (!xl_fork(child_migration, "local migration")) {
        setsid();
        if (m->json)
            dup2(STDERR_FILENO, STDOUT_FILENO);
        snprintf(receiver, sizeof(receiver),
                 "exec /proc/%d/exe migrate-receive", (int)getpid());
        execl("/proc/self/exe", "xl", "migrate", "-s", "", id, receiver, NULL);
        perror("xl migrate");
        _exit(EXIT_FAILURE);
    }

    return xl_waitpid(child_migration, &status, 0) <= 0 || status;
}

static void print_plan(void *user, const libxl_numa_move_outcome *o)
{
    const int listed = libxl_bitmap_count_set(&o->nodemap);
    char *nodes = format_nodes(&o->nodemap);
    char *fewer = format_nodes(&o->fewer_nodes);
    struct move *m = user;

    m->has_begun = true;

    if (!libxl_bitmap_is_empty(&o->fewer_nodes)) {
        print_domain(stderr, "Warning: striping ", o->domid);
        fprintf(stderr, " over %d nodes leaves about 1/%d of its memory local, "
                "and node(s) %s could hold it. To have the nodes chosen, start "
                "the list with \"auto,\".\n", listed, listed, fewer);
    }

    if (!m->json && m->request.automatic) {
        print_domain(stdout, "The best place for ", o->domid);
        printf(" is node(s) %s, with %"PRIu64" MiB to move.\n", nodes,
               (o->check.need_memkb + 512) / 1024);
    } else if (!m->json && m->request.dry_run) {
        printf("Domain %u: would move %"PRIu64" KiB.\n", o->domid,
               o->check.need_memkb);
    }

    free(fewer);
    free(nodes);
}

static void print_refusal(const libxl_numa_move_outcome *o, int rc)
{
    const libxl_numa_move_check *check = &o->check;

    if (check->obstacle == LIBXL_NUMA_REASON_NO_ROOM)
        fprintf(stderr, "Cannot move domain %u: it needs %"PRIu64" MiB there, "
                "and only %"PRIu64" MiB are free%s.\n", o->domid,
                (check->need_memkb + 1023) / 1024, check->free_memkb / 1024,
                autoballoon ? " or can be had from domain 0" : "");
    else
        fprintf(stderr, "Cannot move domain %u because %s%s.\n", o->domid,
                reason_text(check->obstacle, rc),
                check->obstacle == LIBXL_NUMA_REASON_PV ? ": add -m" : "");
}

static void print_outcome(uint32_t domid, const libxl_numa_move_outcome *o,
                          int rc)
{
    if (o->domid == domid)
        print_move_report(stdout, domid, &o->report, rc);
    else
        printf("Domain %u is now domain %u, with %"PRIu64" KiB outside its "
               "nodes.\n", domid, o->domid, o->report.other_memkb);

    if (o->taken_from_balancer)
        printf("Domain %u: its nodes are now chosen by hand, so the balancer "
               "will not change them.\n\"xl node-affinity %u auto\" undoes "
               "that.\n", o->domid, o->domid);
}

static void print_json(const libxl_numa_move_outcome *o, bool dry_run, int rc)
{
    yajl_gen json = json_begin(false);

    json_number(json, "domid", o->domid);
    json_bits(json, "nodes", &o->nodemap, NODELIST_MAX_NODES);
    json_flag(json, "dry_run", dry_run);
    json_flag(json, "by_migration", o->check.by_migration);
    json_number(json, "need_memkb", o->check.need_memkb);
    json_number(json, "moved_memkb", o->report.moved_memkb);
    json_number(json, "large_memkb", o->report.large_memkb);
    json_number(json, "in_use_memkb", o->report.in_use_memkb);
    json_number(json, "no_room_memkb", o->report.no_room_memkb);
    json_number(json, "other_memkb", o->report.other_memkb);
    json_flag(json, "taken_from_balancer", o->taken_from_balancer);
    json_text(json, "error", rc ? reason_text(o->report.obstacle, rc) : NULL);
    json_end(json);
}

int main_numa_move(int argc, char **argv)
{
    static const struct option opts[] = {
        {"dry-run", 0, 0, 'n'},
        {"full-speed", 0, 0, 'f'},
        {"json", 0, 0, 'j'},
        {"migrate", 0, 0, 'm'},
        {"rate", 1, 0, 'r'},
        COMMON_LONG_OPTS
    };
    libxl_bitmap nodemap;
    struct move m = {
        { &nodemap, .dry_run = dryrun_only, .planned = print_plan, .user = &m },
    };
    libxl_numa_move_outcome outcome;
    enum nodelist_kind kind;
    uint32_t domid, rate = 0;
    int opt, rc;

    SWITCH_FOREACH_OPT(opt, "fjmnr:", opts, "numa-move", 2) {
    case 'f':
        m.request.mib_per_s = LIBXL_NUMA_MOVE_FULL_SPEED;
        break;
    case 'j':
        m.json = true;
        break;
    case 'm':
        m.request.migrate = migrate_locally;
        break;
    case 'n':
        m.request.dry_run = true;
        break;
    case 'r':
        rate = parse_count("rate", optarg, MOST_RATE);
        break;
    }

    domid = require_domain(argv[optind++]);
    libxl_bitmap_init(&nodemap);
    libxl_numa_move_outcome_init(&outcome);

    kind = parse_nodes("nodes", argv + optind, argc - optind, &nodemap);
    if (kind == NODELIST_ALL) {
        fprintf(stderr, "Name the nodes to move to, not \"all\", or have them "
                "chosen with \"auto\".\n");
        return EXIT_FAILURE;
    }

    m.request.automatic = nodelist_is_auto(kind);
    m.request.mib_per_s |= rate;
    prepare_to_move();

    rc = libxl_domain_move(ctx, domid, &m.request, &outcome);
    if (!m.has_begun)
        print_refusal(&outcome, rc);

    if (m.json)
        print_json(&outcome, m.request.dry_run, rc);
    else if (m.has_begun && !m.request.dry_run)
        print_outcome(domid, &outcome, rc);

    if (outcome.has_chosen && rc != ERROR_DOMAIN_NOTFOUND &&
        amend_node_affinity(outcome.domid))
        rc = ERROR_FAIL;

    libxl_numa_move_outcome_dispose(&outcome);
    libxl_bitmap_dispose(&nodemap);
    return exit_status(rc);
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
