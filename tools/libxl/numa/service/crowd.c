/* SPDX-License-Identifier: LGPL-2.1-only */
/*
 * Level 4: finding the nodes whose guests have to run far away, and the guests
 * that should leave them.  Loads are in thousandths of a CPU.
 *
 * Xen's recent figures do not say on which node a guest has run, and lag ten
 * seconds behind a remedy.  So they only decide whether to watch.
 */

#include "numa/service/check.h"
#include "numa/policy/balance.h"

#define WATCH_US 1000000

/* Less is noise: of a CPU, and of the guest's own time. */
#define LEAST_FAR 100

typedef struct {
    const numa_guest *g;
    uint64_t load[NUMA_MAX_NODES], far[NUMA_MAX_NODES]; /* By its home node. */
    bool is_tried;
} watched;

bool libxl__numa_has_roamed(libxl__gc *gc, const numa_guest *g)
{
    uint64_t figures[XEN_NUMA_LOCAL_INTERVAL_NS + 1] = { 0 }, remote_ns;

    libxl__numa_stats(gc, g->domid, XEN_NUMA_SCOPE_LOCAL, 0, figures,
                      ARRAY_SIZE(figures));
    remote_ns = numa_less(figures[XEN_NUMA_LOCAL_RECENT_RUN_NS],
                          figures[XEN_NUMA_LOCAL_RECENT_NS]);

    return 1000 * remote_ns > LEAST_FAR *
           max(figures[XEN_NUMA_LOCAL_INTERVAL_NS],
               figures[XEN_NUMA_LOCAL_RECENT_RUN_NS]);
}

/* A part with several nodes counts on the first. */
static void compare(const libxl__numa_host *host, const numa_guest *before,
                    uint64_t elapsed_us, watched *w)
{
    int i, node;

    for (i = 0; i < min(before->nr_parts, w->g->nr_parts); i++) {
        const numa_part *part = &w->g->parts[i];
        const uint64_t home = part->nodes & part->reach.nodes;
        const uint64_t near = libxl__numa_near(host, home);

        numa_for_each_node(node, home ? host->with_cpus : 0) {
            uint64_t load = numa_less(part->node_ns[node],
                                      before->parts[i].node_ns[node]) /
                            elapsed_us;

            w->load[numa_first(home)] += load;
            w->far[numa_first(home)] += near & NUMA_NODE(node) ? 0 : load;
        }
    }
}

/* One entry for each of host->loads.  g is NULL for one that does not count. */
static watched *watch(libxl__gc *gc, const libxl__numa_host *host)
{
    const int nr = host->nr_loads;
    numa_guest **before, *after;
    uint64_t *began_us;
    watched *all;
    int i;

    GCNEW_ARRAY(before, nr);
    GCNEW_ARRAY(began_us, nr);
    GCNEW_ARRAY(all, nr);

    for (i = 0; i < nr; i++) {
        if (libxl__numa_read_guest(gc, host, host->loads[i].domid, &before[i]))
            before[i] = NULL;
        began_us[i] = numa_now_us();
    }

    usleep(WATCH_US);

    for (i = 0; i < nr; i++) {
        /* A guest with another finding is not far away for want of room. */
        if (!before[i] || !libxl__numa_is_checked(before[i]) ||
            libxl__numa_cause(host, before[i]) ||
            libxl__numa_read_guest(gc, host, before[i]->domid, &after))
            continue;

        all[i].g = after;
        compare(host, before[i], numa_now_us() - began_us[i] + 1, &all[i]);
    }

    return all;
}

/* Automatic guests go first, and of those the ones with most load a byte. */
static watched *next_to_leave(watched *all, int nr, int node)
{
    watched *w, *best = NULL;

    for (w = all; w < all + nr; w++) {
        if (w->is_tried || w->load[node] < BALANCE_LEAST_GAIN ||
            w->g->wishes.opted_out)
            continue;

        if (!best || (w->g->wishes.by_hand != best->g->wishes.by_hand
                      ? best->g->wishes.by_hand
                      : w->load[node] * best->g->whole.memkb >
                        best->load[node] * w->g->whole.memkb))
            best = w;
    }

    return best;
}

/* Fills in f, but for its domain, if the node is crowded. */
static void examine(libxl__gc *gc, libxl__numa_host *host, watched *all, int nr,
                    int node, libxl_numa_finding *f)
{
    uint64_t far = 0, left;
    watched *w;

    for (w = all; w < all + nr; w++)
        far += w->far[node];
    if (far < BALANCE_LEAST_GAIN)
        return;

    f->cause = CAUSE(CROWDED);
    for (left = far; left >= BALANCE_LEAST_GAIN &&
                     (w = next_to_leave(all, nr, node)); w->is_tried = true) {
        if (libxl__numa_send_away(gc, host, w->g, NUMA_NODE(node), f))
            left = numa_less(left, w->load[node]);
    }

    if (f->num_steps)
        f->obstacle = LIBXL_NUMA_REASON_NONE;
    f->text = libxl__sprintf(NOGC, "Its node %d is crowded: %.1f CPUs of that "
                             "node's load run far from their memory.%s", node,
                             far / 1000.0, f->num_steps || f->obstacle ? "" :
                             " No other node is a better place for its "
                             "domains.");
}

/* Running a remedy twice can fail, so only the first finding has it. */
static void refer_to(libxl__gc *gc, uint32_t domid, libxl_numa_finding *f)
{
    char *text = libxl__sprintf(NOGC, "%s Domain %u's remedy mends this too.",
                                f->text, domid);

    libxl_numa_finding_dispose(f);
    *f = (libxl_numa_finding){ .cause = CAUSE(CROWDED), .text = text };
}

void libxl__numa_find_crowds(libxl__gc *gc, libxl__numa_host *host,
                             numa_guest *const *guests, int nr,
                             libxl_numa_finding *found_r)
{
    watched *all = watch(gc, host), *w;
    libxl_numa_finding f;
    int i, node;

    numa_for_each_node(node, host->with_cpus) {
        libxl_numa_finding_init(&f);
        examine(gc, host, all, host->nr_loads, node, &f);

        for (w = all; f.cause && w < all + host->nr_loads; w++) {
            if (w->far[node] < LEAST_FAR ||
                1000 * w->far[node] < LEAST_FAR * w->load[node])
                continue;

            for (i = 0; i < nr; i++) {
                if (guests[i]->domid != w->g->domid || found_r[i].cause)
                    continue;

                libxl_numa_finding_copy(CTX, &found_r[i], &f);
                found_r[i].domid = w->g->domid;
                if (f.num_steps)
                    refer_to(gc, w->g->domid, &f);
            }
        }

        libxl_numa_finding_dispose(&f);
    }
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
