/* SPDX-License-Identifier: LGPL-2.1-only */
/*
 * The balancer's totals since the host booted, and its moves of the last hour.
 * They are in a file, so that other processes can report them, and so that
 * restarting the balancer does not renew its budget.
 */

#include "libxl_osdeps.h" /* must come before any other headers */

#include "libxl_internal.h"
#include "libxl_balance_ledger.h"
#include "libxl_numa_lock.h"

/* The present minute has only begun, so an hour takes one more. */
#define MINUTES 61

typedef struct {
    uint64_t moves, failures, moved_kb;
    struct minute {
        uint64_t number, moves, moved_kb;
    } minutes[MINUTES];
} ledger;

static const char *ledger_path(libxl__gc *gc)
{
    return GCSPRINTF("%s/numa-balance.ledger", libxl__run_dir_path());
}

static uint64_t this_minute(void)
{
    return libxl__monotonic_seconds() / 60;
}

/* A file that is absent or has the wrong size counts as empty. */
static ledger *read_ledger(libxl__gc *gc)
{
    void *data = NULL;
    int length = 0;
    ledger *l;

    GCNEW(l);
    if (!libxl_read_file_contents(CTX, ledger_path(gc), &data, &length) &&
        length == sizeof(*l))
        memcpy(l, data, sizeof(*l));

    free(data);
    return l;
}

void libxl__ledger_add(libxl__gc *gc, uint64_t moved_kb, bool failed)
{
    const uint64_t now = this_minute();
    ledger *l = read_ledger(gc);
    struct minute *m = &l->minutes[now % MINUTES];

    if (m->number != now)
        *m = (struct minute){ now };

    /* A move that failed after it had copied memory has used the budget. */
    m->moves += moved_kb != 0;
    m->moved_kb += moved_kb;
    l->moves += moved_kb && !failed;
    l->failures += failed;
    l->moved_kb += moved_kb;

    libxl__replace_file(gc, ledger_path(gc), l, sizeof(*l));
}

typedef struct {
    uint64_t moves, memkb;
} budget;

static budget budget_left(libxl__gc *gc,
                          const libxl_numa_balance_limits *limits)
{
    budget left = {
        limits->moves_per_hour ?: UINT64_MAX,
        limits->mib_per_hour ? limits->mib_per_hour * UINT64_C(1024)
                             : UINT64_MAX,
    };
    const uint64_t now = this_minute();
    const ledger *l = read_ledger(gc);
    const struct minute *m;

    for (m = l->minutes; m < l->minutes + MINUTES; m++) {
        if (now - m->number < MINUTES) {
            left.moves -= min(left.moves, m->moves);
            left.memkb -= min(left.memkb, m->moved_kb);
        }
    }

    return left;
}

static bool afford(budget *left, uint64_t memkb)
{
    if (!left->moves || left->memkb < memkb)
        return false;

    left->moves--;
    left->memkb -= memkb;
    return true;
}

/* The index of the first move that the budget does not cover, or nr_moves. */
static int first_too_dear(budget left, const balance_guest *guests,
                          const balance_move *moves, int nr_moves)
{
    int i;

    for (i = 0; i < nr_moves; i++) {
        const balance_guest *g = &guests[moves[i].guest];

        if (!afford(&left, moves[i].kind == BALANCE_GATHER ? g->stray_kb
                                                           : g->memkb) ||
            (moves[i].kind == BALANCE_SWAP &&
             !afford(&left, guests[moves[i].other].memkb)))
            break;
    }

    return i;
}

int libxl__plan_within_budget(libxl__gc *gc,
                              const libxl_numa_balance_limits *limits,
                              const balance_terms *terms,
                              const balance_node nodes[NUMA_MAX_NODES],
                              balance_guest *guests, int nr,
                              balance_move moves[BALANCE_MOVES])
{
    const budget left = budget_left(gc, limits);
    int i, tries, nr_moves;

    /* A move that is too dear must not hold up cheaper ones. */
    for (i = 0; i < nr; i++) {
        guests[i].keeps_nodes |= guests[i].memkb > left.memkb;
        guests[i].movable &= guests[i].stray_kb <= left.memkb;
    }

    for (tries = 0; left.moves && tries < BALANCE_MOVES; tries++) {
        nr_moves = balance_plan(nodes, guests, nr, terms, moves);
        i = first_too_dear(left, guests, moves, nr_moves);
        if (i == nr_moves)
            return i;

        guests[moves[i].guest].movable = false;

        /* Make no room for a move that has been left out. */
        while (moves[i].with_last && moves[i - 1].kind == BALANCE_MAKE_ROOM)
            i--;
        if (i)
            return i;
    }

    return 0;
}

void libxl_numa_balancer_get_totals(libxl_ctx *ctx,
                                    libxl_numa_balance_totals *totals_r)
{
    GC_INIT(ctx);
    const ledger *l = read_ledger(gc);

    totals_r->moves = l->moves;
    totals_r->failures = l->failures;
    totals_r->moved_memkb = l->moved_kb;

    GC_FREE;
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
