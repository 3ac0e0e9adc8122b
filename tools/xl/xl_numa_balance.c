/* SPDX-License-Identifier: LGPL-2.1-only */
/* "xl numa-balance": carrying out the policy's moves, and saying why. */

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include <libxl.h>
#include <libxl_utils.h>
#include <libxlutil.h>

#include "xl.h"
#include "xl_balance_watch.h"
#include "xl_numa_move.h"
#include "xl_utils.h"

#define LOCK_FILE XEN_RUN_DIR "/numa-balance.lock"

/* Whoever asks for a single pass expects the load to last: this long. */
#define ONCE_HORIZON_S 600

struct options {
    bool watch, dry_run;
    uint32_t interval, rate;
};

/* A name cannot forge a line of the log. */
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

static void explain_nodes(const struct watched_pool *pool, const int64_t *load)
{
    int node;

    for (node = 0; node < BALANCE_NODES; node++) {
        const balance_node *n = &pool->nodes[node];

        if (n->cpus)
            printf("Cpupool %u, node %d: load %.1f on %u CPUs, %"PRIu64" MiB "
                   "free%s\n", pool->poolid, node, load[node] / 1000.0, n->cpus,
                   n->free_kb / 1024, n->crowded_s ? ", crowded" : "");
    }
}

static void explain_domains(struct watch *watch)
{
    int i;

    for (i = 0; i < watch->nr_domains; i++) {
        struct watched_domain *w = &watch->domains[i];

        if (w->left_alone && w->left_alone != w->logged) {
            print_domain("Leaving alone ", w->domid);
            printf(" because %s\n", w->left_alone);
        }
        w->logged = w->left_alone;
    }
}

static void explain_move(const struct options *o, const balance_move *move,
                         const struct watched_domain *a,
                         const struct watched_domain *b)
{
    if (move->kind == BALANCE_GATHER) {
        print_domain(o->dry_run ? "Would gather " : "Gathering ", a->domid);
        printf(": %"PRIu64" MiB are outside its nodes, which now have room\n",
               a->guest.stray_kb / 1024);
        return;
    }

    print_domain(o->dry_run ? "Would move " : "Moving ", a->domid);
    if (move->kind == BALANCE_NARROW || move->kind == BALANCE_RESETTLE) {
        printf(" from several nodes to node %u, which now has room for all of "
               "it\n", move->to);
        return;
    }

    printf(" from node %u to node %u", move->from, move->to);
    if (b)
        print_domain(", for want of room in exchange for ", b->domid);
    printf(": node %u is crowded, and this brings %.1f CPUs of load home for "
           "%"PRIu64" MiB copied\n", move->from, move->gain / 1000.0,
           (a->guest.memkb + (b ? b->guest.memkb : 0)) / 1024);
}

static void conclude(struct watched_domain *w,
                     const libxl_numa_move_report *report, int rc)
{
    print_move_report(w->domid, report, rc);

    w->stuck_at = w->seen_at;
    /* If nothing moved although there was room, more room will not help. */
    w->stuck_kb = report->moved_memkb || report->no_room_memkb
                  ? report->in_use_memkb + report->other_memkb : UINT64_MAX;
}

/* Without a report, only the vCPUs go. */
static int rehome(const struct options *o, struct watched_domain *w, int node,
                  libxl_numa_move_report *report)
{
    uint64_t nodes = UINT64_C(1) << node;
    libxl_bitmap nodemap;
    int rc;

    libxl_bitmap_init(&nodemap);
    rc = libxl_node_bitmap_alloc(ctx, &nodemap, 0);
    if (rc) return rc;

    libxl_bitmap_set(&nodemap, node);
    rc = report ? libxl_domain_move_to_nodes(ctx, w->domid, &nodemap, false,
                                             o->rate, report, NULL)
                : libxl_domain_choose_nodeaffinity(ctx, w->domid, &nodemap,
                                                   false);
    if (!rc)
        w->guest.nodes = nodes;

    libxl_bitmap_dispose(&nodemap);
    return rc;
}

/* Each makes room for the other in turn. */
static int gather_both(const struct options *o, struct watched_domain *ws[2])
{
    libxl_numa_move_report sum[2] = { { 0 } }, report;
    int i, rc[2] = { 0 };
    bool progress, wanting;

    do {
        progress = wanting = false;

        for (i = 0; i < 2; i++) {
            if (rc[i])
                continue;

            rc[i] = libxl_domain_gather_memory(ctx, ws[i]->domid, o->rate,
                                               &report, NULL);
            /* A guest that balloons could keep this up for ever. */
            progress |= report.moved_memkb &&
                        sum[i].moved_memkb < ws[i]->guest.memkb;
            wanting |= report.no_room_memkb;
            report.moved_memkb += sum[i].moved_memkb;
            report.large_memkb += sum[i].large_memkb;
            sum[i] = report;
        }
    } while (progress && wanting);

    for (i = 0; i < 2; i++)
        conclude(ws[i], &sum[i], rc[i]);

    return rc[0] ?: rc[1];
}

static int swap(const struct options *o, const balance_move *move,
                struct watched_domain *a, struct watched_domain *b)
{
    balance_node now[BALANCE_NODES] = { { 0 } };
    int rc = read_memory(now);

    if (rc) return rc;

    if (!balance_can_swap(&now[move->from], &now[move->to], &a->guest,
                          &b->guest)) {
        printf("Not after all: the nodes no longer have the room\n");
        return ERROR_NOMEM;
    }

    /* If this is killed in between, it is the idler one that lacks room. */
    rc = rehome(o, b, move->from, NULL) ?: rehome(o, a, move->to, NULL);
    if (rc)
        rehome(o, b, move->to, NULL);

    return rc ?: gather_both(o, (struct watched_domain *[]){ a, b });
}

static int carry_out(const struct options *o, const balance_move *move,
                     struct watched_domain *a, struct watched_domain *b)
{
    libxl_numa_move_report report = { 0 };
    int rc;

    /* Earlier moves have taken time. */
    if (has_changed(a) || (b && has_changed(b))) {
        printf("Not after all: the domain has changed meanwhile\n");
        return ERROR_ABORTED;
    }

    if (b)
        return swap(o, move, a, b);

    rc = move->kind == BALANCE_GATHER
         ? libxl_domain_gather_memory(ctx, a->domid, o->rate, &report, NULL)
         : rehome(o, a, move->to, &report);
    conclude(a, &report, rc);

    return rc;
}

static int balance_pool(const struct options *o, struct watch *watch,
                        struct watched_pool *pool, uint32_t seconds, bool act)
{
    struct watched_domain **members =
        xcalloc(watch->nr_domains + 1, sizeof(*members));
    balance_guest *guests = xcalloc(watch->nr_domains + 1, sizeof(*guests));
    balance_move moves[BALANCE_MOVES];
    int64_t load[BALANCE_NODES];
    int i, nr = 0, nr_moves, rc = 0;

    for (i = 0; i < watch->nr_domains; i++) {
        if (watch->domains[i].poolid == pool->poolid) {
            members[nr] = &watch->domains[i];
            guests[nr++] = watch->domains[i].guest;
        }
    }

    balance_observe(pool->nodes, guests, nr, seconds);

    if (!act) goto out;

    nr_moves = balance_plan(pool->nodes, guests, nr, o->rate, moves);

    if (nr_moves || !o->watch) {
        balance_loads(pool->nodes, guests, nr, 0, load);
        explain_nodes(pool, load);
    }
    if (!nr_moves && !o->watch)
        printf("Cpupool %u: no move would gain enough\n", pool->poolid);

    /* Each move counts on those before it. */
    for (i = 0; i < nr_moves && !rc; i++) {
        struct watched_domain *a = members[moves[i].guest];
        struct watched_domain *b =
            moves[i].kind == BALANCE_SWAP ? members[moves[i].other] : NULL;

        explain_move(o, &moves[i], a, b);
        if (!o->dry_run)
            rc = carry_out(o, &moves[i], a, b);
    }

 out:
    free(guests);
    free(members);
    return rc;
}

/* A service outlives a failed move: the next pass looks afresh. */
static int balance(const struct options *o)
{
    uint32_t seconds = o->watch ? o->interval : ONCE_HORIZON_S;
    struct watch watch = { 0 };
    int i, samples = 0, failed = 0, rc;

    for (rc = watch_host(&watch); !rc; ) {
        sleep(o->interval);
        rc = watch_host(&watch);
        if (rc) break;

        samples += samples < BALANCE_SAMPLES;
        explain_domains(&watch);

        for (i = 0; i < watch.nr_pools; i++)
            failed |= balance_pool(o, &watch, &watch.pools[i], seconds,
                                   samples == BALANCE_SAMPLES);

        if (!o->watch && samples == BALANCE_SAMPLES)
            break;
    }

    if (rc)
        fprintf(stderr, rc == ERROR_NI
                ? "This hypervisor does not keep NUMA figures.\n"
                : "Cannot read the state of the host.\n");

    free(watch.domains);
    free(watch.pools);
    return rc || failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

int main_numa_balance(int argc, char **argv)
{
    static const struct option opts[] = {
        {"dry-run", 0, 0, 'n'},
        {"interval", 1, 0, 'i'},
        {"rate", 1, 0, 'r'},
        {"watch", 0, 0, 'w'},
        COMMON_LONG_OPTS
    };
    struct options o = { .dry_run = dryrun_only, .interval = 5 };
    int opt, lock;

    SWITCH_FOREACH_OPT(opt, "ni:r:w", opts, "numa-balance", 0) {
    case 'n':
        o.dry_run = true;
        break;
    case 'i':
        o.interval = parse_count("interval", optarg, 3600);
        break;
    case 'r':
        o.rate = parse_count("rate", optarg, 1 << 20);
        break;
    case 'w':
        o.watch = true;
        break;
    }

    if (optind < argc) {
        fprintf(stderr, "xl numa-balance takes no argument \"%s\": it looks at "
                "every domain.\n", argv[optind]);
        return EXIT_FAILURE;
    }

    /* The lock lasts as long as the process. */
    if (!o.dry_run &&
        ((lock = open(LOCK_FILE, O_RDWR | O_CREAT | O_CLOEXEC, 0600)) < 0 ||
         flock(lock, LOCK_EX | LOCK_NB))) {
        fprintf(stderr, "Cannot lock %s: %s\n", LOCK_FILE,
                errno == EWOULDBLOCK ? "another xl numa-balance is running"
                                     : strerror(errno));
        return EXIT_FAILURE;
    }

    setlinebuf(stdout);
    if (!o.watch)
        printf("Watching the host for %u s\n", o.interval * BALANCE_SAMPLES);

    return balance(&o);
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
