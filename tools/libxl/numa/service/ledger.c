/* SPDX-License-Identifier: LGPL-2.1-only */
/*
 * The balancer's totals since the host booted, and its moves of the last hour.
 * They are in xenstore, so that other processes can report them, and so that
 * neither a restart nor a full disk renews the budget.
 */

#include "numa/service/balancer.h"

/* The present minute has only begun, so an hour takes one more. */
#define MINUTES 61

#define TOTALS_PATH    "/libxl/0/numa/balancer/totals"
#define PASS_PATH      "/libxl/0/numa/balancer/last-pass"
#define MINUTE_PATH(n) GCSPRINTF("/libxl/0/numa/balancer/%d", (int)(n))
#define THREE(format)  "%"format" %"format" %"format

static void read_three(libxl__gc *gc, const char *path, uint64_t *a,
                       uint64_t *b, uint64_t *c)
{
    *a = *b = *c = 0;
    sscanf(libxl__xs_read(gc, XBT_NULL, path) ?: "", THREE(SCNu64), a, b, c);
}

libxl_numa_balance_totals libxl__numa_ledger_totals(libxl__gc *gc)
{
    libxl_numa_balance_totals t;

    read_three(gc, TOTALS_PATH, &t.moves, &t.failures, &t.moved_memkb);
    t.last_pass = strtoull(libxl__xs_read(gc, XBT_NULL, PASS_PATH) ?: "", NULL,
                           10);
    return t;
}

int libxl__numa_ledger_pass(libxl__gc *gc)
{
    return libxl__xs_printf(gc, XBT_NULL, PASS_PATH, "%"PRIu64,
                            (uint64_t)time(NULL));
}

int libxl__numa_ledger_add(libxl__gc *gc, uint64_t moved_kb, bool failed)
{
    const libxl_numa_balance_totals t = libxl__numa_ledger_totals(gc);
    const uint64_t now = numa_now_s() / 60;
    uint64_t minute, moves, memkb;
    int rc;

    read_three(gc, MINUTE_PATH(now % MINUTES), &minute, &moves, &memkb);
    if (minute != now)
        moves = memkb = 0;

    /* A move that failed after it had copied memory has used the budget. */
    rc = libxl__xs_printf(gc, XBT_NULL, MINUTE_PATH(now % MINUTES),
                          THREE(PRIu64), now, moves + !!moved_kb,
                          memkb + moved_kb);
    if (rc) return rc;

    return libxl__xs_printf(gc, XBT_NULL, TOTALS_PATH, THREE(PRIu64),
                            t.moves + (moved_kb && !failed),
                            t.failures + failed,
                            t.moved_memkb + moved_kb);
}

numa_budget libxl__numa_budget(libxl__gc *gc,
                               const libxl_numa_balance_limits *limits)
{
    numa_budget left = {
        limits->moves_per_hour ?: UINT64_MAX,
        limits->mib_per_hour ? (uint64_t)limits->mib_per_hour * KB_A_MIB
                             : UINT64_MAX,
    };
    uint64_t minute, moves, memkb;
    int i;

    for (i = 0; i < MINUTES && (limits->moves_per_hour || limits->mib_per_hour);
         i++) {
        read_three(gc, MINUTE_PATH(i), &minute, &moves, &memkb);
        if (numa_now_s() / 60 - minute < MINUTES) {
            left.moves = numa_less(left.moves, moves);
            left.memkb = numa_less(left.memkb, memkb);
        }
    }

    return left;
}

bool libxl__numa_afford(numa_budget *left, uint64_t memkb)
{
    if (!left->moves || left->memkb < memkb)
        return false;

    left->moves--;
    left->memkb -= memkb;
    return true;
}

/* The index of the first move that the budget does not cover, or nr_moves. */
static int first_too_dear(numa_budget left, const balance_guest *guests,
                          const balance_move *moves, int nr_moves)
{
    int i;

    for (i = 0; i < nr_moves; i++) {
        const balance_guest *g = &guests[moves[i].guest];

        if (!libxl__numa_afford(&left, moves[i].kind == BALANCE_GATHER
                                       ? g->stray_kb : g->memkb) ||
            (moves[i].kind == BALANCE_SWAP &&
             !libxl__numa_afford(&left, guests[moves[i].other].memkb)))
            break;
    }

    return i;
}

int libxl__numa_plan_within(numa_budget left, const balance_terms *terms,
                            const balance_node nodes[NUMA_MAX_NODES],
                            balance_guest *guests, int nr,
                            balance_move moves[BALANCE_MOVES])
{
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

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
