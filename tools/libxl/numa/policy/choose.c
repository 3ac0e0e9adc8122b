/* SPDX-License-Identifier: LGPL-2.1-only */
/*
 * A set of nodes fits as a domain's home if the set has a core for each vcpu,
 * and the host as a whole has the memory.  (With request->whole, the set itself
 * must have the memory.)  A domain with more vcpus than there are cores asks
 * for all of the cores.  numa_worse() ranks the sets that fit.
 *
 * Xen stripes memory evenly over a home, and spills what does not fit there to
 * the nearest other nodes.  So a domain that is a little too large for one node
 * has more of its memory local with that node as its home than with two nodes.
 * For the same reason, a thread for each vcpu is enough if the memory would be
 * striped.  Xen then lends the domain idle cores of other nodes, so that at
 * most half of its vcpus are remote, and only while they are all busy.
 */

#include <string.h>

#include "choose.h"

/* With up to this many nodes, every set is tried: at most 4096 sets. */
#define EXHAUSTIVE_NODES 12

#define LOCAL_DISTANCE 10

/* Measured loads that are within this share of a core count as equal. */
#define BUSY_STEP (1000 / 8)

/* Unlike numa_for_each_node(), takes no time for the nodes that are absent. */
#define for_each_set_node(node, left)                                    \
    for (; (left) && ((node) = numa_first(left), true);             \
         (left) &= (left) - 1)

static uint64_t pool_cores_of(const numa_host *host, uint64_t nodes)
{
    uint64_t cores = 0;
    unsigned int node;

    for_each_set_node(node, nodes)
        cores += host->node[node].pool_cores;

    return cores;
}

void numa_add_load(numa_host *host, const numa_domain *domain, int sign)
{
    uint64_t cores = pool_cores_of(host, domain->nodes);
    unsigned int node;

    numa_for_each_node(node, cores ? domain->nodes : 0)
        host->node[node].load += sign * (UINT64_C(1000) * domain->vcpus *
                                         host->node[node].pool_cores / cores);

    cores = pool_cores_of(host, domain->busy_nodes);
    numa_for_each_node(node, cores ? domain->busy_nodes : 0)
        host->node[node].busy += sign * ((uint64_t)domain->busy *
                                         host->node[node].pool_cores / cores);
}

uint64_t numa_free_kb(const numa_host *host, uint64_t nodes)
{
    uint64_t free_kb = 0;
    unsigned int node;

    for_each_set_node(node, nodes)
        free_kb += host->node[node].free_kb;

    return free_kb;
}

uint64_t numa_take(numa_host *host, uint64_t nodes, uint64_t memkb)
{
    while (nodes) {
        uint64_t share = memkb / numa_weight(nodes), emptied = 0;
        unsigned int node;

        numa_for_each_node(node, nodes) {
            if (host->node[node].free_kb <= share) {
                memkb -= host->node[node].free_kb;
                host->node[node].free_kb = 0;
                emptied |= NUMA_NODE(node);
            }
        }

        if (!emptied) {
            numa_for_each_node(node, nodes)
                host->node[node].free_kb -= share;
            return 0;
        }
        nodes &= ~emptied;
    }

    return memkb;
}

uint64_t numa_with_cores(const numa_host *host, uint64_t nodes)
{
    uint64_t with = 0;
    unsigned int node;

    for_each_set_node(node, nodes)
        with |= host->node[node].cores ? NUMA_NODE(node) : 0;

    return with;
}

static uint32_t numa_distance(const numa_host *host, uint64_t nodes,
                              unsigned int to)
{
    uint32_t least = NUMA_UNREACHABLE;
    unsigned int from;

    for_each_set_node(from, nodes) {
        if (host->distance[from][to] < least)
            least = host->distance[from][to];
    }

    return least;
}

/* Memory at this distance is so little slower that nothing is said of it. */
#define NEAR_DISTANCE 12

uint64_t numa_near(const numa_host *host, uint64_t nodes)
{
    uint64_t near = nodes, left = numa_present(host);
    unsigned int node;

    nodes &= left;
    for_each_set_node(node, left) {
        if (numa_distance(host, nodes, node) <= NEAR_DISTANCE)
            near |= NUMA_NODE(node);
    }

    return near;
}

struct neighbour {
    uint8_t node, distance;
};

/* Lists the other nodes with free memory, in the order Xen spills to them. */
static unsigned int list_neighbours(const numa_host *host, uint64_t nodes,
                                    struct neighbour list[NUMA_MAX_NODES])
{
    unsigned int node, i, nr = 0;

    for (node = 0; node < NUMA_MAX_NODES; node++) {
        struct neighbour new = { .node = node };

        if (!host->node[node].free_kb || (nodes & NUMA_NODE(node)))
            continue;

        new.distance = numa_distance(host, nodes, node);
        for (i = nr++; i && list[i - 1].distance > new.distance; i--)
            list[i] = list[i - 1];
        list[i] = new;
    }

    return nr;
}

void numa_take_nearby(numa_host *host, uint64_t nodes, uint64_t memkb)
{
    struct neighbour list[NUMA_MAX_NODES];
    unsigned int i, nr = list_neighbours(host, nodes, list);

    for (i = 0; i < nr; i++)
        memkb = numa_take(host, NUMA_NODE(list[i].node), memkb);
}

bool numa_spills_to(const numa_host *host, uint64_t nodes, uint64_t memkb,
                    uint64_t guarded)
{
    struct neighbour list[NUMA_MAX_NODES];
    unsigned int i, nr = list_neighbours(host, nodes, list), reached = 0;
    uint64_t left = numa_less(memkb, numa_free_kb(host, nodes));

    /* Xen may take from any of the nodes that are equally near. */
    for (i = 0; i < nr && (left || list[i].distance == reached); i++) {
        if (guarded & NUMA_NODE(list[i].node))
            return true;

        reached = list[i].distance;
        left = numa_less(left, host->node[list[i].node].free_kb);
    }

    return false;
}

uint64_t numa_present(const numa_host *host)
{
    uint64_t nodes = 0;
    unsigned int node;

    for (node = 0; node < NUMA_MAX_NODES; node++)
        nodes |= host->distance[node][node] ? NUMA_NODE(node) : 0;

    return nodes;
}

void numa_limit(numa_host *host, numa_request *request, uint64_t closed)
{
    uint64_t present = numa_present(host), out;
    uint64_t reach = numa_with_cores(host, host->eligible);

    if (request->nodes)
        return;

    out = numa_unless_all(reach, request->barred & present);
    closed = numa_unless_all(reach, closed & present);

    /* A domain that reboots must not be lost because its nodes have closed. */
    if (request->last_nodes &&
        (!(reach & ~out & ~closed) ||
         numa_free_kb(host, host->eligible & ~out & ~closed) < request->memkb))
        closed = numa_unless_all(reach & ~out, closed & ~request->last_nodes);

    request->closed = closed;
    request->whole |= out || closed;
    host->eligible &= ~out & ~closed;
}

/* Firmware's distances need not be symmetric. */
static uint32_t distance(const numa_host *host, unsigned int a, unsigned int b)
{
    uint32_t there = host->distance[a][b], back = host->distance[b][a];

    return there > back ? there : back;
}

/*
 * Returns set with node added.  reach is the largest distance between node and
 * any node of the new set, including node itself.
 */
static numa_set with_node(const numa_host *host, numa_set set,
                          unsigned int node, uint32_t reach)
{
    set.nodes |= NUMA_NODE(node);
    set.free_kb += host->node[node].free_kb;
    set.load += host->node[node].load;
    set.busy += host->node[node].busy;
    set.cores += host->node[node].cores;
    set.pool_cores += host->node[node].pool_cores;
    if (reach > set.diameter)
        set.diameter = reach;

    return set;
}

static uint32_t reach_of(const numa_host *host, uint64_t nodes,
                         unsigned int node)
{
    uint32_t reach = host->distance[node][node];

    for (; nodes; nodes &= nodes - 1) {
        uint32_t d = distance(host, node, numa_first(nodes));

        if (d > reach)
            reach = d;
    }

    return reach;
}

/*
 * Sets set->spill to the mean distance that spilling adds to a memory access,
 * in half units of distance, rounded up.  The rounding makes homes that lack
 * about the same amount of memory tie, so that later criteria such as load
 * decide.
 */
static void rate_spill(const numa_host *host, uint64_t memkb, numa_set *set)
{
    struct neighbour list[NUMA_MAX_NODES];
    unsigned int i, nr = list_neighbours(host, set->nodes, list);
    uint64_t left = memkb - set->free_kb, weighted = 0;

    for (i = 0; i < nr && left; i++) {
        uint64_t rest = numa_less(left, host->node[list[i].node].free_kb);

        weighted += (left - rest) * numa_less(list[i].distance, LOCAL_DISTANCE);
        set->out_of_reach |= list[i].distance == NUMA_UNREACHABLE;
        left = rest;
    }

    set->spill = (2 * weighted + memkb - 1) / memkb ?: 1;
}

/*
 * Returns n such that about 1 / n of the domain's memory is local to a vcpu.
 * That is the number of nodes in the set, scaled up if some memory spills.
 */
static uint32_t spread_of(const numa_request *request, const numa_set *set)
{
    uint64_t spread = numa_weight(set->nodes);

    if (set->free_kb < request->memkb)
        spread = spread * request->memkb / (set->free_kb ?: 1);

    return spread < NUMA_MAX_NODES ? spread : NUMA_MAX_NODES;
}

/*
 * Has the set a node without CPUs, such as CXL memory, and not a nearer one
 * with CPUs that could hold a noticeable part of the domain?
 */
static bool skips_nearer(const numa_host *host, const numa_request *request,
                         uint64_t nodes)
{
    uint64_t with_cores = numa_with_cores(host, nodes);
    uint64_t left = nodes & ~with_cores;
    uint32_t furthest = 0;
    unsigned int node;

    for_each_set_node(node, left) {
        if (numa_distance(host, with_cores, node) > furthest)
            furthest = numa_distance(host, with_cores, node);
    }

    left = furthest ? numa_with_cores(host, host->eligible & ~nodes) : 0;
    for_each_set_node(node, left) {
        if (host->node[node].free_kb > request->memkb / 64 &&
            numa_distance(host, with_cores, node) < furthest)
            return true;
    }

    return false;
}

static void rate(const numa_host *host, const numa_request *request,
                 numa_set *set)
{
    uint64_t devices = request->devices;
    unsigned int node;

    set->spread = spread_of(request, set);
    set->out_of_reach = set->diameter == NUMA_UNREACHABLE;
    set->skips_nearer = skips_nearer(host, request, set->nodes);
    if (set->free_kb < request->memkb)
        rate_spill(host, request->memkb, set);

    for_each_set_node(node, devices)
        set->device_distance += numa_distance(host, set->nodes, node);
}

numa_set numa_rate(const numa_host *host, const numa_request *request,
                   uint64_t nodes)
{
    numa_set set = { 0 };
    unsigned int node;

    for_each_set_node(node, nodes)
        set = with_node(host, set, node, reach_of(host, set.nodes, node));

    rate(host, request, &set);
    return set;
}

static uint32_t cores_needed(const numa_host *host, const numa_request *request)
{
    uint32_t cores = 0, most = request->vcpus;
    unsigned int node;

    numa_for_each_node(node, host->eligible)
        cores += host->node[node].cores;

    if (request->striped && host->has_siblings)
        most = (most + 1) / 2;
    if (cores > most)
        cores = most;

    return cores ?: 1;
}

numa_flaw numa_misfit(const numa_host *host, const numa_request *request,
                      const numa_set *set)
{
    bool has_cores = set->cores >= cores_needed(host, request);

    if (set->free_kb < request->memkb &&
        (request->whole || !has_cores ||
         numa_free_kb(host, NUMA_ALL_NODES) < request->memkb))
        return NUMA_SHORT_OF_MEMORY;

    return has_cores ? NUMA_NO_WORSE : NUMA_SHORT_OF_CORES;
}

numa_flaw numa_worse(const numa_request *request, const numa_set *a,
                     const numa_set *b)
{
    /*
     * Compare the load for each core, including the new domain's vcpus.
     * Cross-multiplying avoids a division.
     */
    uint64_t own = UINT64_C(1000) * request->vcpus;
    uint64_t load_a = (a->load + own) * b->pool_cores;
    uint64_t load_b = (b->load + own) * a->pool_cores;

#define LESS_IS_BETTER(of_a, of_b, flaw)              \
    if ((of_a) != (of_b))                             \
        return (of_a) > (of_b) ? (flaw) : NUMA_NO_WORSE

    LESS_IS_BETTER(a->out_of_reach, b->out_of_reach, NUMA_OUT_OF_REACH);
    LESS_IS_BETTER(a->skips_nearer, b->skips_nearer, NUMA_FURTHER_APART);
    LESS_IS_BETTER(a->spread, b->spread,
                   a->spill ? NUMA_SHORT_OF_MEMORY : NUMA_MORE_NODES);
    LESS_IS_BETTER(a->spill, b->spill, NUMA_SHORT_OF_MEMORY);
    LESS_IS_BETTER(numa_weight(a->nodes),
                   numa_weight(b->nodes), NUMA_MORE_NODES);
    LESS_IS_BETTER(a->diameter, b->diameter, NUMA_FURTHER_APART);
    LESS_IS_BETTER(a->device_distance, b->device_distance,
                   NUMA_FURTHER_FROM_DEVICES);
    LESS_IS_BETTER((a->busy + own) / a->pool_cores / BUSY_STEP,
                   (b->busy + own) / b->pool_cores / BUSY_STEP,
                   load_a > load_b ? NUMA_MORE_LOAD : NUMA_BUSIER);
    LESS_IS_BETTER(load_a, load_b, NUMA_MORE_LOAD);
    LESS_IS_BETTER(b->free_kb, a->free_kb, NUMA_LESS_FREE_MEMORY);
    LESS_IS_BETTER(a->nodes, b->nodes, NUMA_HIGHER_NUMBERS);

#undef LESS_IS_BETTER

    return NUMA_NO_WORSE;
}

bool numa_as_fast(const numa_request *request, const numa_set *a,
                  const numa_set *b)
{
    numa_flaw flaw = numa_worse(request, a, b);

    return flaw == NUMA_NO_WORSE || flaw == NUMA_LESS_FREE_MEMORY ||
           flaw == NUMA_HIGHER_NUMBERS;
}

struct search {
    const numa_host *host;
    const numa_request *request;
    uint64_t nodes;             /* The nodes that a set may contain. */
    uint32_t cores;
    numa_choice *choice;
};

/* Has the set enough memory and cores?  More nodes would only make it worse. */
static bool is_enough(const struct search *s, const numa_set *set)
{
    return set->free_kb >= s->request->memkb && set->cores >= s->cores &&
           !skips_nearer(s->host, s->request, set->nodes);
}

static void keep_better(const struct search *s, numa_set *kept,
                        const numa_set *set)
{
    if (!kept->nodes || numa_worse(s->request, kept, set))
        *kept = *set;
}

static void offer(const struct search *s, numa_set set)
{
    const numa_set *best = &s->choice->best;
    uint64_t nodes = set.nodes;
    unsigned int node;

    if (set.cores < s->cores)
        return;

    /* Rating a spill takes time, so leave out the sets that cannot win. */
    if (set.free_kb < s->request->memkb &&
        (s->request->whole || (best->nodes && !best->out_of_reach &&
                               spread_of(s->request, &set) > best->spread)))
        return;

    rate(s->host, s->request, &set);
    keep_better(s, &s->choice->best, &set);
    for_each_set_node(node, nodes)
        keep_better(s, &s->choice->best_with[node], &set);
}

static void try_all(const struct search *s, numa_set set, uint64_t others)
{
    offer(s, set);
    if (is_enough(s, &set))
        return;

    while (others) {
        unsigned int node = numa_first(others);

        others &= others - 1;
        try_all(s, with_node(s->host, set, node,
                             reach_of(s->host, set.nodes, node)), others);
    }
}

/* How much is still missing, where 1.0 is all of the memory or the cores. */
static double shortfall(const struct search *s, const numa_set *set)
{
    double missing = 0;

    if (set->free_kb < s->request->memkb)
        missing += 1 - (double)set->free_kb / s->request->memkb;
    if (set->cores < s->cores)
        missing += 1 - (double)set->cores / s->cores;

    return missing;
}

/*
 * Starting from seed, adds one node at a time until the set is enough, and
 * offers each set on the way.  The node added is the one that cuts the
 * shortfall most or, with nearest_first, the nearest one that cuts it at all.
 */
static void grow(const struct search *s, unsigned int seed, bool nearest_first)
{
    numa_set set = with_node(s->host, (numa_set){ 0 }, seed,
                             reach_of(s->host, 0, seed));
    uint32_t reach[NUMA_MAX_NODES] = { 0 };
    unsigned int node, added = seed;

    for (offer(s, set); !is_enough(s, &set); offer(s, set)) {
        double now = shortfall(s, &set), least = now;
        unsigned int last = added;
        numa_set next = { 0 };

        numa_for_each_node(node, s->nodes & ~set.nodes) {
            numa_set trial;
            double missing;
            bool better;

            if (distance(s->host, last, node) > reach[node])
                reach[node] = distance(s->host, last, node);

            trial = with_node(s->host, set, node, reach[node]);
            missing = shortfall(s, &trial);

            if (missing >= now)
                continue;
            if (!next.nodes)
                better = true;
            else if (nearest_first && trial.diameter != next.diameter)
                better = trial.diameter < next.diameter;
            else if (missing != least)
                better = missing < least;
            else if (trial.diameter != next.diameter)
                better = trial.diameter < next.diameter;
            else
                better = s->host->node[node].busy < s->host->node[added].busy;

            if (better) {
                next = trial;
                least = missing;
                added = node;
            }
        }

        if (!next.nodes)
            return;
        set = next;
    }
}

void numa_choose(const numa_host *host, const numa_request *request,
                 numa_choice *choice)
{
    struct search s = {
        host, request, host->eligible, cores_needed(host, request), choice
    };
    unsigned int node;

    memset(choice, 0, sizeof(*choice));

    if (numa_free_kb(host, NUMA_ALL_NODES) < request->memkb)
        return;

    /*
     * Leave out nodes without usable cores, as memory can spill to them anyway.
     * With request->whole it cannot, so the set may need such nodes.
     */
    numa_for_each_node(node, request->whole ? 0 : host->eligible) {
        if (!host->node[node].cores)
            s.nodes &= ~NUMA_NODE(node);
    }

    if (numa_weight(s.nodes) <= EXHAUSTIVE_NODES) {
        try_all(&s, (numa_set){ 0 }, s.nodes);
        return;
    }

    numa_for_each_node(node, s.nodes) {
        grow(&s, node, true);
        grow(&s, node, false);
    }
}

static uint64_t shortfall_on(const numa_host *now, const numa_host *possible,
                             uint64_t nodes, uint64_t memkb)
{
    uint64_t most = numa_free_kb(possible, nodes);

    return numa_less(memkb < most ? memkb : most, numa_free_kb(now, nodes));
}

static uint64_t shortfall_of_choice(const numa_host *now,
                                    const numa_host *possible,
                                    const numa_request *request)
{
    numa_choice choice;
    numa_set ideal;

    numa_choose(possible, request, &choice);
    ideal = choice.best;
    numa_choose(now, request, &choice);

    if (ideal.nodes && choice.best.nodes &&
        numa_as_fast(request, &choice.best, &ideal))
        return 0;

    return shortfall_on(now, possible, ideal.nodes, request->memkb);
}

uint64_t numa_shortfall(const numa_host *now, const numa_host *possible,
                        const numa_request *request)
{
    uint64_t at_home, exact = 0;
    uint64_t anywhere = shortfall_on(now, possible, NUMA_ALL_NODES,
                                     request->memkb);
    unsigned int node;

    /* The domain cannot fit even with all possible memory, so free none. */
    if (request->whole &&
        numa_free_kb(possible, request->nodes ?: possible->eligible) <
        request->memkb)
        return 0;

    for (node = 0; node < NUMA_MAX_NODES; node++)
        exact += shortfall_on(now, possible, NUMA_NODE(node),
                              request->exact_kb[node]);

    at_home = request->nodes
              ? shortfall_on(now, possible, request->nodes, request->memkb)
              : shortfall_of_choice(now, possible, request);
    if (at_home < exact)
        at_home = exact;

    return at_home > anywhere ? at_home : anywhere;
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
