/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * plan_policy CORES THREADS [HOME NODE WEIGHT AWAKE]...: plans units on two
 * nodes for 100 periods.  AWAKE has a bit for each of 4 periods, which repeat.
 * Prints each unit's node, and the number of moves.
 */
#include <stdio.h>
#include <stdlib.h>

#include "plan-policy.h"

static struct plan_pool pool = { .nodes = 3, .core_distance = 110 };
static struct plan_unit units[64], *end = units;
static unsigned int patterns[64];

#define for_each_unit(u) for ( struct plan_unit *u = units; u < end; u++ )

static bool is_awake(const struct plan_unit *u)
{
    return (patterns[u - units] >> (pool.passes % 4)) & 1;
}

/* A node's threads go to its units by weight. */
static int32_t running(const struct plan_unit *u)
{
    uint64_t weights = 0, run;

    for_each_unit ( v )
        weights += v->node == u->node && is_awake(v) ? v->weight : 0;

    run = (uint64_t)PLAN_ONE * pool.node[u->node].size[PLAN_THREADS] *
          u->weight / weights;

    return run < PLAN_ONE ? run : PLAN_ONE;
}

int main(int argc, char **argv)
{
    unsigned int moves = 0;

    for ( int n = 0; n < 2; n++ )
        pool.node[n] = (struct plan_node){
            .size = { atoi(argv[1]), atoi(argv[2]) },
            .distance = { n ? 21 : 10, n ? 10 : 21 },
        };
    plan_set_topology(&pool);

    for ( char **arg = argv + 3; *arg; arg += 4 )
    {
        patterns[end - units] = atoi(arg[3]);
        *end++ = (struct plan_unit){
            .home = 1 << atoi(arg[0]), .allowed = 3, .node = atoi(arg[1]),
            .weight = atoi(arg[2]),
        };
    }

    for ( ; pool.passes < 100; pool.passes++ )
    {
        plan_begin(&pool);

        for_each_unit ( u )
        {
            if ( is_awake(u) )
                plan_observe(&pool, u, running(u), PLAN_ONE - running(u), true,
                             0);
            else
                plan_observe(&pool, u, 0, 0, false, PLAN_PERIOD_MS);
            plan_add(&pool, u);
        }

        while ( plan_needs_shares(&pool) )
            for_each_unit ( u )
                plan_share(&pool, u);

        plan_appraise(&pool);

        for_each_unit ( u )
            for ( plan_decide(&pool, u); pool.moved; moves++ )
                pool.moved = pool.moved->next_moved;
    }

    for_each_unit ( u )
        printf("%u ", u->node);
    printf("%u\n", moves);

    return 0;
}
