/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Which nodes are home to more than they can run.
 *
 * A node's entitlement is the credit granted to the units that belong there.
 * If that is more than its CPUs can supply, the node is crowded, and those
 * units can only get their share by running elsewhere for the excess.  If it
 * is less, the node has time to spare, until it has given that much to units
 * of other nodes.  Any other move gains no fairness and loses locality.
 *
 * The credit of a unit that belongs on several nodes goes to the one that has
 * least for its size.  A unit that is content anywhere counts for no node.
 *
 * Locking: the caller's lock for accounting guards all of struct entitlement.
 * Units' node masks are single words, and are read without their locks.
 */

#include <xen/sched.h>

#include "entitlement.h"
#include "room.h"

/*
 * Grants swing from period to period, as units drop off the active list and
 * return.  16 periods, half a second by default, smooth that out.
 */
#define PERIODS 16

/*
 * A node must be this many percent off to be crowded or behind.  Less lets
 * noise through; all of it is an error in fairness, of which 5% is tolerable.
 */
#define MARGIN_PERCENT 3

static uint64_t next_average(uint64_t average, uint64_t sample)
{
    return average - average / PERIODS + sample;
}

/* The units still to come in this period are guessed from the last one. */
static uint64_t expected(const struct entitlement_node *node)
{
    return next_average(node->average, node->last_fixed + node->movable);
}

void entitlement_add(struct entitlement *e, const struct sched_unit *unit,
                     unsigned int credit)
{
    unsigned long nodes = unit_home_nodes(unit) ?: unit_allowed_nodes(unit);
    struct entitlement_node *least;

    e->total += credit;

    nodes &= e->nodes;
    if ( !nodes || nodes == e->nodes )
        return;

    least = &e->node[find_first_set_bit(nodes)];
    if ( !(nodes &= nodes - 1) )
    {
        least->fixed += credit;
        return;
    }

    for ( ; nodes; nodes &= nodes - 1 )
    {
        struct entitlement_node *node = &e->node[find_first_set_bit(nodes)];

        if ( expected(node) * least->cpus < expected(least) * node->cpus )
            least = node;
    }

    least->movable += credit;
}

void entitlement_close(struct entitlement *e, const cpumask_t *cpus,
                       unsigned int credit_per_cpu)
{
    unsigned long crowded = 0, spare = 0, behind = 0;
    uint64_t supply;
    unsigned int n;

    /* More is granted than exists when the balance is negative. */
    e->average_total = next_average(e->average_total, e->total);
    supply = max_t(uint64_t, e->average_total / cpumask_weight(cpus),
                   credit_per_cpu * PERIODS);
    e->total = e->nodes = 0;

    for_each_online_node ( n )
    {
        struct entitlement_node *node = &e->node[n];
        uint64_t capacity, margin, given;
        cpumask_t its_cpus;

        node->average = next_average(node->average,
                                     node->fixed + node->movable);
        node->average_hosted = next_average(node->average_hosted,
                                            atomic_xchg(&node->hosted, 0));
        node->last_fixed = node->fixed;
        node->fixed = node->movable = 0;

        cpumask_and(&its_cpus, cpus, &node_to_cpumask(n));
        node->cpus = cpumask_weight(&its_cpus);
        if ( node->cpus )
            e->nodes |= 1UL << n;

        /* Hosted time is real, and so is scaled up as the grants are. */
        capacity = supply * node->cpus;
        margin = capacity * MARGIN_PERCENT / 100;
        given = node->average +
                node->average_hosted * supply / (credit_per_cpu * PERIODS);

        if ( node->average > capacity + margin )
            crowded |= 1UL << n;
        if ( given < capacity )
            spare |= 1UL << n;
        if ( given + margin < capacity )
            behind |= 1UL << n;
    }

    if ( crowded != e->crowded || (crowded && spare != e->spare) )
        TRACE_4D(TRC_HOME_ENTITLED, crowded, crowded >> 32, spare, spare >> 32);

    ACCESS_ONCE(e->crowded) = crowded;
    ACCESS_ONCE(e->spare) = spare;
    ACCESS_ONCE(e->behind) = crowded ? behind : 0;
}

/*
 * Local variables:
 * mode: C
 * c-file-style: "BSD"
 * c-basic-offset: 4
 * tab-width: 4
 * indent-tabs-mode: nil
 * End:
 */
