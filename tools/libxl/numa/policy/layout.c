/* SPDX-License-Identifier: LGPL-2.1-only */
/*
 * A guest is fastest if each vcpu has a core, and as much memory beside it as
 * every other vcpu.  Databases expect nodes with equal numbers of vcpus.  So a
 * new guest's vcpus are shared out equally, as far as the nodes have cores, and
 * its memory by the vcpus.  Only if a node lacks much of the memory for its
 * share do vcpus go with the memory to other nodes.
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

/*
 * Shares out memory by weights[], as far as the nodes have it free.  Nodes
 * without cores get only what the others cannot hold.
 */
static void share_memory(uint64_t units, const by_node weights,
                         const by_node cores, const by_node room,
                         by_node shares)
{
    memset(shares, 0, sizeof(by_node));

    units = share_out(units, weights, room, shares);
    units = share_out(units, cores, room, shares);
    units = share_out(units, room, room, shares);
    /* Xen takes this from other nodes. */
    share_out(units, weights, NULL, shares);
}

/* Adds vcpus to shares[] by weights[], as far as the nodes have cores. */
static void share_vcpus(uint64_t vcpus, const by_node weights,
                        const by_node cores, by_node shares)
{
    vcpus = share_out(vcpus, weights, cores, shares);
    vcpus = share_out(vcpus, cores, cores, shares);
    share_out(vcpus, cores, NULL, shares);
}

/* Has each node room for two thirds of its vcpus' share of the memory? */
static bool has_room(const by_node room, const by_node memory,
                     const by_node cores, const by_node online, uint64_t vcpus)
{
    uint64_t units = 0;
    int node;

    for_each_node(node)
        units += cores[node] ? memory[node] : 0;

    for_each_node(node) {
        if (3 * room[node] * vcpus < 2 * units * online[node])
            return false;
    }

    return true;
}

size_t vnuma_lay_out(const numa_host *host, uint64_t nodes,
                     const vnuma_guest *guest,
                     vnuma_share shares_r[NUMA_MAX_NODES])
{
    by_node cores = { 0 }, room = { 0 }, memory, online = { 0 }, all;
    by_node equally = { 0 };
    const uint64_t *weights = equally;
    uint64_t units = guest->memkb / UNIT_KB;
    size_t nr = 0, first, last;
    vnuma_share moved;
    int node;

    numa_for_each_node(node, nodes) {
        cores[node] = host->node[node].cores;
        equally[node] = !!cores[node];
        room[node] = host->node[node].free_kb / UNIT_KB * guest->memkb /
                     guest->need_kb;
    }

    share_memory(units, cores, cores, room, memory);
    share_vcpus(guest->vcpus, weights, cores, online);
    if (!has_room(room, memory, cores, online, guest->vcpus)) {
        weights = memory;
        memset(online, 0, sizeof(online));
        share_vcpus(guest->vcpus, weights, cores, online);
    }

    memcpy(all, online, sizeof(all));
    share_vcpus(guest->max_vcpus - guest->vcpus, weights, cores, all);
    share_memory(units, online, cores, room, memory);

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

#define MOST_APIC_ID 254
#define MOST_CORES   64 /* Intel's CPUID would show any more as threads. */

unsigned int vnuma_apic_ids(const uint8_t *vnode_of, size_t nr_vcpus,
                            uint8_t *ids_r)
{
    uint32_t socket[VNUMA_MAX_NODES], count[VNUMA_MAX_NODES] = { 0 };
    uint32_t sockets = 0, most = 0, bits, step, id;
    size_t i;

    for (i = 0; i < nr_vcpus; i++) {
        if (!count[vnode_of[i]]++)
            socket[vnode_of[i]] = sockets++;
        if (count[vnode_of[i]] > most)
            most = count[vnode_of[i]];
    }

    if (sockets < 2 || most > MOST_CORES)
        return 0;

    /*
     * Even IDs come first.  They are often those that Xen gives by default, and
     * then any host can take the guest.
     */
    for (step = 2; step; step--) {
        for (bits = 1; 1U << bits < most * step;)
            bits++;

        memset(count, 0, sizeof(count));
        for (i = 0; i < nr_vcpus; i++) {
            id = (socket[vnode_of[i]] << bits) + step * count[vnode_of[i]]++;
            if (id > MOST_APIC_ID)
                break;
            ids_r[i] = id;
        }

        if (i == nr_vcpus)
            return bits;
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
