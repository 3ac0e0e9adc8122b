/* SPDX-License-Identifier: LGPL-2.1-only */
/*
 * A guest is fastest if each vcpu has a core, and as much memory beside it as
 * every other vcpu.  So a new guest's vcpus are shared out by the nodes' cores,
 * and its memory by the vcpus.  Where a node lacks the memory for its share,
 * vcpus go with the memory to other nodes, as far as those have the cores.
 */

#include <stdlib.h>
#include <string.h>

#include "layout.h"

/* Boundaries between virtual nodes do not split a 2 MiB page. */
#define UNIT_KB 2048

#define for_each_node(node) numa_for_each_node(node, NUMA_ALL_NODES)

typedef uint64_t by_node[NUMA_MAX_NODES];

/*
 * Adds total to shares[] by weights[], such that no share exceeds its entry in
 * most[], unless that is NULL.  Returns what is left of total.
 */
static uint64_t share_out(uint64_t total, const by_node weights,
                          const by_node most, by_node shares)
{
    while (total) {
        uint64_t open = 0, sum = 0, given = 0;
        int node, next = -1;

        for_each_node(node) {
            if (!weights[node] || (most && shares[node] >= most[node]))
                continue;

            open |= NUMA_NODE(node);
            sum += weights[node];
            if (next < 0 || (2 * shares[node] + 1) * weights[next] <
                            (2 * shares[next] + 1) * weights[node])
                next = node;
        }

        if (!open)
            break;

        numa_for_each_node(node, open) {
            uint64_t part = total * weights[node] / sum;

            if (most && part > most[node] - shares[node])
                part = most[node] - shares[node];
            shares[node] += part;
            given += part;
        }

        /* What rounding leaves goes to the share that is furthest behind. */
        if (!given) {
            shares[next]++;
            given = 1;
        }

        total -= given;
    }

    return total;
}

/* Shares out memory by weights[], as far as the nodes have it free. */
static void share_memory(uint64_t units, const by_node weights,
                         const by_node room, by_node shares)
{
    memset(shares, 0, sizeof(by_node));

    units = share_out(units, weights, room, shares);
    units = share_out(units, room, room, shares);
    /* Xen takes this from other nodes. */
    share_out(units, weights, NULL, shares);
}

/* Adds vcpus to shares[] by the nodes' memory, as far as they have cores. */
static void share_vcpus(uint64_t vcpus, const by_node memory,
                        const by_node cores, by_node shares)
{
    vcpus = share_out(vcpus, memory, cores, shares);
    vcpus = share_out(vcpus, cores, cores, shares);
    share_out(vcpus, cores, NULL, shares);
}

size_t vnuma_lay_out(const numa_host *host, uint64_t nodes,
                     const vnuma_guest *guest,
                     vnuma_share shares_r[NUMA_MAX_NODES])
{
    by_node cores = { 0 }, room = { 0 }, memory, online = { 0 }, all;
    uint64_t units = guest->memkb / UNIT_KB;
    size_t nr = 0, first, last;
    vnuma_share moved;
    int node;

    numa_for_each_node(node, nodes) {
        cores[node] = host->node[node].cores;
        room[node] = host->node[node].free_kb / UNIT_KB * guest->memkb /
                     guest->need_kb;
    }

    share_memory(units, cores, room, memory);
    share_vcpus(guest->vcpus, memory, cores, online);
    memcpy(all, online, sizeof(all));
    share_vcpus(guest->max_vcpus - guest->vcpus, memory, cores, all);
    share_memory(units, online, room, memory);

    numa_for_each_node(node, nodes) {
        if (all[node] || memory[node])
            shares_r[nr++] = (vnuma_share){ node, online[node], all[node],
                                            memory[node] * UNIT_KB };
    }

    /* Virtual node 0 has the boot vcpu, the firmware and the video memory. */
    for (first = 0; first < nr; first++) {
        if (shares_r[first].vcpus && shares_r[first].memkb >= guest->first_kb)
            break;
    }

    if (first == nr || nr > VNUMA_MAX_NODES)
        return 0;

    moved = shares_r[first];
    memmove(shares_r + 1, shares_r, first * sizeof(moved));
    shares_r[0] = moved;

    for (last = nr - 1; last && !shares_r[last].memkb;)
        last--;
    shares_r[last].memkb += guest->memkb % UNIT_KB;

    return nr;
}

/* The host, as the parts that have been given a pnode leave it. */
struct mapping {
    const numa_host *host;
    vnuma_part *parts;
    size_t nr;
    uint32_t mapped;            /* A mask of those parts. */
    by_node free_kb, vcpus, nr_parts;
    uint64_t lack_kb;
};

static uint64_t need_kb(const vnuma_part *part, int node)
{
    return numa_less(part->memkb, part->kb_on[node]);
}

static void assign(struct mapping *m, size_t i, int node)
{
    vnuma_part *part = &m->parts[i];

    m->lack_kb += numa_less(need_kb(part, node), m->free_kb[node]);
    m->free_kb[node] = numa_less(m->free_kb[node], need_kb(part, node));
    m->vcpus[node] += part->vcpus;
    m->nr_parts[node]++;
    m->mapped |= 1U << i;
    part->pnode = node;
}

/* How far the host's distances would be from those that the guest believes. */
static uint64_t mismatch(const struct mapping *m, size_t i, int node)
{
    uint64_t sum = 0;
    size_t other;

    for (other = 0; other < m->nr; other++) {
        if (m->mapped >> other & 1)
            sum += abs(m->host->distance[node][m->parts[other].pnode] -
                       m->parts[i].distance[other]);
    }

    return sum;
}

#define NR_COSTS 9

/* What speaks against the node for part i, the weightiest first. */
static void rate(const struct mapping *m, size_t i, int node,
                 uint64_t costs_r[NR_COSTS])
{
    const vnuma_part *part = &m->parts[i];
    uint64_t cores = m->host->node[node].cores;
    const uint64_t costs[NR_COSTS] = {
        part->vcpus && !(part->allowed & NUMA_NODE(node)),
        numa_less(need_kb(part, node), m->free_kb[node]),
        numa_less(part->vcpus, numa_less(cores, m->vcpus[node])),
        m->nr_parts[node],
        node != part->pnode,
        need_kb(part, node),
        mismatch(m, i, node),
        m->host->node[node].busy / (cores ?: 1),
        UINT64_MAX - m->free_kb[node],
    };

    memcpy(costs_r, costs, sizeof(costs));
}

static int best_node(const struct mapping *m, size_t i, uint64_t nodes)
{
    uint64_t costs[NR_COSTS], least[NR_COSTS] = { 0 };
    int node, c, best = -1;

    numa_for_each_node(node, nodes) {
        rate(m, i, node, costs);
        for (c = 0; c < NR_COSTS - 1 && costs[c] == least[c];)
            c++;

        if (best < 0 || costs[c] < least[c]) {
            best = node;
            memcpy(least, costs, sizeof(least));
        }
    }

    return best;
}

uint64_t vnuma_map(const numa_host *host, uint64_t nodes, bool spread,
                   vnuma_part *parts, size_t nr)
{
    struct mapping m = { .host = host, .parts = parts, .nr = nr };
    size_t i, j, order[VNUMA_MAX_NODES];
    int node;

    for_each_node(node)
        m.free_kb[node] = host->node[node].free_kb;

    /* The largest parts choose first. */
    for (i = 0; i < nr; i++) {
        for (j = i; j && parts[order[j - 1]].memkb < parts[i].memkb; j--)
            order[j] = order[j - 1];
        order[j] = i;
    }

    for (i = 0; i < nr; i++) {
        node = parts[order[i]].pnode;
        if (node >= 0 && (nodes & NUMA_NODE(node)) &&
            !(spread && m.nr_parts[node]))
            assign(&m, order[i], node);
    }

    for (i = 0; i < nr; i++) {
        if (!(m.mapped >> order[i] & 1))
            assign(&m, order[i], best_node(&m, order[i], nodes));
    }

    return m.lack_kb;
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
