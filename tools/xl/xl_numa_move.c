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
#include "xl_json.h"
#include "xl_move_report.h"
#include "xl_node_affinity.h"
#include "xl_numa_domain.h"
#include "xl_utils.h"

struct move {
    /* The request. */
    uint32_t domid, rate;
    enum nodelist_kind kind;
    libxl_bitmap nodemap;       /* For an automatic move, what libxl chose. */
    libxl_bitmap auto_nodes;
    bool may_migrate, full_speed, dry_run, json;

    /* The outcome. */
    libxl_numa_move_check check;
    libxl_numa_move_report report;
    libxl_domain_locality before, after;
    const char *failure;        /* Completes "... because". */
};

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

/*
 * A migration that is cut short can leave the guest suspended.  So run "xl
 * migrate" in a session of its own, where it goes on even if this process is
 * killed.
 */
static bool migrate_locally(uint32_t domid, bool keep_stdout_clean)
{
    char id[16], receiver[64];
    int status;

    snprintf(id, sizeof(id), "%u", domid);
    fflush(stdout);

    if (!xl_fork(child_migration, "local migration")) {
        setsid();
        signal(SIGPIPE, SIG_IGN);
        if (keep_stdout_clean)
            dup2(STDERR_FILENO, STDOUT_FILENO);
        snprintf(receiver, sizeof(receiver),
                 "exec /proc/%d/exe migrate-receive", (int)getpid());
        execl("/proc/self/exe", "xl", "migrate", "-s", "", id, receiver, NULL);
        perror("xl migrate");
        _exit(EXIT_FAILURE);
    }

    return xl_waitpid(child_migration, &status, 0) > 0 && !status;
}

/*
 * A migration has to choose the nodes by hand, and a move that moves nothing
 * changes nothing.  So this follows every automatic move.
 */
static int make_automatic(struct move *m, uint32_t domid)
{
    int rc = libxl_domain_choose_nodeaffinity(ctx, domid, &m->nodemap, false);

    if (!rc && m->kind == NODELIST_AUTO_WITHIN)
        rc = libxl_domain_set_auto_nodes(ctx, domid, &m->auto_nodes);

    return rc;
}

/* The new copy of the domain is built on the nodes in its stored config. */
static int move_by_migration(struct move *m)
{
    const uint32_t domid = m->domid;
    char *name = libxl_domid_to_name(ctx, domid);
    uint32_t new_domid;
    bool was_explicit;
    int rc;

    rc = libxl_domain_nodeaffinity_is_explicit(ctx, domid, &was_explicit);
    if (!rc)
        rc = libxl_domain_choose_nodeaffinity(ctx, domid, &m->nodemap, true);
    if (rc) {
        m->failure = error_text(rc);
        fprintf(stderr, "Cannot change the node affinity of domain %u because "
                "%s.\n", domid, m->failure);
        goto out;
    }

    if (!migrate_locally(domid, m->json)) {
        m->failure = "the migration failed";
        fprintf(stderr, "Migrating domain %u failed: see above.\n", domid);
        if (!was_explicit)
            libxl_bitmap_set_any(&m->before.nodemap);
        if (libxl_domain_choose_nodeaffinity(ctx, domid, &m->before.nodemap,
                                             m->before.by_hand))
            fprintf(stderr, "Cannot give domain %u its old node affinity back. "
                    "Use xl node-affinity for that.\n", domid);
        rc = ERROR_FAIL;
        goto out;
    }

    rc = libxl_name_to_domid(ctx, name ?: "", &new_domid);
    if (!rc && nodelist_is_auto(m->kind))
        rc = make_automatic(m, new_domid);
    if (!rc)
        rc = libxl_domain_get_locality(ctx, new_domid, &m->after);
    if (rc) {
        m->failure = "the new domain cannot be read or changed";
        fprintf(stderr, "Domain %u has migrated, but %s.\n", domid, m->failure);
        goto out;
    }

    m->domid = new_domid;
    m->report.other_memkb = memkb_outside(&m->after, &m->nodemap);
    m->report.moved_memkb = memkb_outside(&m->before, &m->nodemap);
    if (m->report.moved_memkb > m->report.other_memkb)
        m->report.moved_memkb -= m->report.other_memkb;
    else
        m->report.moved_memkb = 0;

    if (!m->json)
        printf("Domain %u is now domain %u, with %"PRIu64" KiB outside its "
               "nodes.\n", domid, new_domid, m->report.other_memkb);

 out:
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

static int move_in_place(struct move *m)
{
    uint32_t rate = m->rate | (m->full_speed ? LIBXL_NUMA_MOVE_FULL_SPEED : 0);
    const bool by_hand = !nodelist_is_auto(m->kind);
    char *choice = format_choice(by_hand ? &m->nodemap : &m->auto_nodes,
                                 !by_hand);
    struct updated_config updated;
    int rc;

    rc = amend_updated_config(m->domid, "node_affinity", choice, &updated);
    free(choice);
    if (rc) return rc;

    rc = libxl_domain_move_to_nodes(ctx, m->domid, &m->nodemap, by_hand, rate,
                                    &m->report, NULL);
    if (!rc && !by_hand)
        rc = make_automatic(m, m->domid);
    if (!m->json)
        print_move_report(stdout, m->domid, &m->report,
                          why_stopped(&m->report, rc));

    /* A move that stops half way has still changed the node affinity. */
    finish_updated_config(m->domid, &updated,
                          !libxl_domain_get_locality(ctx, m->domid,
                                                     &m->after) &&
                          m->after.by_hand == by_hand &&
                          has_nodes(m->domid, &m->nodemap));

    if (!rc && m->report.no_room_memkb)
        rc = ERROR_NOMEM;
    m->failure = why_stopped(&m->report, rc);

    return rc;
}

static void refuse(struct move *m)
{
    const libxl_numa_move_check *check = &m->check;

    if (check->obstacle == LIBXL_NUMA_REASON_NO_ROOM) {
        m->failure = "the nodes lack the free memory";
        fprintf(stderr, "Cannot move domain %u: it needs %"PRIu64" MiB there, "
                "and only %"PRIu64" MiB are free%s.\n", m->domid,
                (check->need_memkb + 1023) / 1024, check->free_memkb / 1024,
                autoballoon ? " or can be had from domain 0" : "");
    } else {
        m->failure = obstacle_text(check->obstacle);
        fprintf(stderr, "Cannot move domain %u because %s%s.\n", m->domid,
                m->failure,
                check->obstacle == LIBXL_NUMA_REASON_PV ? ": add -m" : "");
    }
}

/* Has libxl choose m->nodemap, which is empty if nothing fits. */
static int choose_nodes(struct move *m)
{
    const bool within = m->kind == NODELIST_AUTO_WITHIN;
    int rc = 0;

    m->auto_nodes = m->nodemap;
    libxl_bitmap_init(&m->nodemap);

    if (!within)
        rc = libxl_domain_get_auto_nodes(ctx, m->domid, &m->auto_nodes);

    return rc ?: libxl_domain_place_afresh(ctx, m->domid,
                                           within ? &m->auto_nodes : NULL,
                                           &m->nodemap);
}

static void warn_of_striping(const struct move *m)
{
    const int listed = libxl_bitmap_count_set(&m->nodemap);
    libxl_domain_vnodes vnodes;
    libxl_bitmap best;

    libxl_domain_vnodes_init(&vnodes);
    libxl_bitmap_init(&best);

    if (listed > 1 && !libxl_domain_get_vnodes(ctx, m->domid, &vnodes) &&
        !vnodes.num_vnodes &&
        !libxl_domain_suggest_nodes(ctx, m->domid, &m->nodemap, &best) &&
        !libxl_bitmap_is_empty(&best) &&
        libxl_bitmap_count_set(&best) < listed) {
        char *nodes = format_nodes(&best);

        print_domain(stderr, "Warning: striping ", m->domid);
        fprintf(stderr, " over %d nodes leaves about 1/%d of its memory local, "
                "and node(s) %s could hold it. To have the nodes chosen, start "
                "the list with \"auto,\".\n", listed, listed, nodes);
        free(nodes);
    }

    libxl_bitmap_dispose(&best);
    libxl_domain_vnodes_dispose(&vnodes);
}

static int move(struct move *m)
{
    const libxl_numa_move_check *check = &m->check;
    const bool automatic = nodelist_is_auto(m->kind);
    int rc;

    rc = automatic ? choose_nodes(m) : 0;
    if (!rc && libxl_bitmap_is_empty(&m->nodemap)) {
        m->failure = "no open nodes that it may use have the free memory";
        print_domain(stderr, "Cannot move ", m->domid);
        fprintf(stderr, " because %s.\n", m->failure);
        return ERROR_NOMEM;
    }

    if (!rc)
        rc = libxl_domain_check_move(ctx, m->domid, &m->nodemap, m->may_migrate,
                                     &m->check);
    if (!rc && !check->obstacle)
        rc = libxl_domain_get_locality(ctx, m->domid, &m->before);
    if (rc) {
        m->failure = error_text(rc);
        fprintf(stderr, "Cannot move domain %u because %s.\n", m->domid,
                m->failure);
        return rc;
    }

    if (check->obstacle) {
        refuse(m);
        return ERROR_INVAL;
    }

    if (check->by_migration && m->rate) {
        m->failure = "the rate of a migration cannot be limited";
        fprintf(stderr, "The rate of a migration cannot be limited.\n");
        return ERROR_INVAL;
    }

    if (!automatic) {
        warn_of_striping(m);
    } else if (!m->json) {
        char *nodes = format_nodes(&m->nodemap);

        print_domain(stdout, "The best place for ", m->domid);
        printf(" is node(s) %s, with %"PRIu64" MiB to move.\n", nodes,
               (check->need_memkb + 512) / 1024);
        fflush(stdout);
        free(nodes);
    }

    if (m->dry_run) {
        if (!m->json && !automatic)
            printf("Domain %u: would move %"PRIu64" KiB.\n", m->domid,
                   check->need_memkb);
        return 0;
    }

    return check->by_migration && check->need_memkb ? move_by_migration(m)
                                                    : move_in_place(m);
}

static void print_json(const struct move *m, bool taken_from_balancer, int rc)
{
    yajl_gen json = json_begin();

    json_number(json, "domid", m->domid);
    json_nodes(json, "nodes", &m->nodemap, m->nodemap.size * 8);
    json_flag(json, "dry_run", m->dry_run);
    json_flag(json, "by_migration", m->check.by_migration);
    json_number(json, "need_memkb", m->check.need_memkb);
    json_number(json, "moved_memkb", m->report.moved_memkb);
    json_number(json, "large_memkb", m->report.large_memkb);
    json_number(json, "in_use_memkb", m->report.in_use_memkb);
    json_number(json, "no_room_memkb", m->report.no_room_memkb);
    json_number(json, "other_memkb", m->report.other_memkb);
    json_flag(json, "taken_from_balancer", taken_from_balancer);

    json_text(json, "error");
    if (rc)
        json_text(json, m->failure ?: error_text(rc));
    else
        yajl_gen_null(json);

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
    struct move m = { .dry_run = dryrun_only };
    bool taken_from_balancer;
    int opt, rc;

    SWITCH_FOREACH_OPT(opt, "fjmnr:", opts, "numa-move", 2) {
    case 'f':
        m.full_speed = true;
        break;
    case 'j':
        m.json = true;
        break;
    case 'm':
        m.may_migrate = true;
        break;
    case 'n':
        m.dry_run = true;
        break;
    case 'r':
        m.rate = parse_count("rate", optarg, 1 << 20);
        break;
    }

    m.domid = require_domain(argv[optind++]);
    libxl_set_autoballoon(ctx, autoballoon);
    hide_progress_from_logs();

    libxl_bitmap_init(&m.nodemap);
    libxl_bitmap_init(&m.auto_nodes);
    libxl_domain_locality_init(&m.before);
    libxl_domain_locality_init(&m.after);

    m.kind = parse_nodes("nodes", argv + optind, argc - optind, &m.nodemap);
    if (m.kind == NODELIST_ALL) {
        fprintf(stderr, "Name the nodes to move to, not \"all\", or have them "
                "chosen with \"auto\".\n");
        rc = ERROR_INVAL;
        goto out;
    }

    rc = move(&m);

    taken_from_balancer = m.after.by_hand && !m.before.by_hand;
    if (m.json)
        print_json(&m, taken_from_balancer, rc);
    else if (taken_from_balancer)
        printf("Domain %u: its nodes are now chosen by hand, so the balancer "
               "will not change them.\n\"xl node-affinity %u auto\" undoes "
               "that.\n", m.domid, m.domid);

 out:
    libxl_domain_locality_dispose(&m.after);
    libxl_domain_locality_dispose(&m.before);
    libxl_bitmap_dispose(&m.auto_nodes);
    libxl_bitmap_dispose(&m.nodemap);
    return rc ? EXIT_FAILURE : EXIT_SUCCESS;
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
