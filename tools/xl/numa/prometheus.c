/* SPDX-License-Identifier: LGPL-2.1-only */
/* "xl numa-list --prometheus". */

#include "numa/numa.h"

#define PREFIX "xen_numa_"

static void print_label(const char *before, const char *key, const char *text)
{
    char *valid = valid_utf8(text ?: ""), *c;

    printf("%s%s=\"", before, key);
    for (c = valid; *c; c++) {
        if (*c == '\n' || *c == '"' || *c == '\\')
            putchar('\\');
        putchar(*c == '\n' ? 'n' : *c);
    }
    putchar('"');

    free(valid);
}

static void print_heading(const char *metric, const char *help)
{
    printf("# HELP "PREFIX"%s %s\n# TYPE "PREFIX"%s %s\n", metric, help, metric,
           strstr(metric, "_total") ? "counter" : "gauge");
}

/*
 * Leaves the labels open.  The id is one of them because, for a moment, the two
 * copies of a domain that migrates to this host can have one name and UUID.
 */
static void begin_sample(const char *metric, const struct listed *l)
{
    printf(PREFIX"%s", metric);
    print_label("{", "domain", l->name);
    printf(",domid=\"%u\"", l->domid);
}

/* Each prints a metric's heading, and its samples: for each d, i or n. */
#define EACH_ITEM(metric, help, label, nr_items, value) do {            \
    print_heading("domain_" metric, help);                              \
    for (l = domains; d = &l->numa, l < domains + nr; l++) {            \
        for (i = 0; i < (nr_items); i++) {                              \
            begin_sample("domain_" metric, l);                          \
            if (*label)                                                 \
                printf(",%s=\"%d\"", label, i);                         \
            printf("} %.16g\n", (double)(value));                       \
        }                                                               \
    }                                                                   \
} while (0)

#define EACH_DOMAIN(metric, help, value) EACH_ITEM(metric, help, "", 1, value)

#define EACH_NODE(metric, help, value) do {                             \
    print_heading("node_" metric, help);                                \
    for (n = host->nodes; n < host->nodes + host->num_nodes; n++)       \
        printf(PREFIX"node_" metric "{node=\"%u\"} %.16g\n", n->node,   \
               (double)(value));                                        \
} while (0)

static void print_single(const char *metric, const char *help, uint64_t value)
{
    print_heading(metric, help);
    printf(PREFIX"%s %"PRIu64"\n", metric, value);
}

/* Several devices or nodes can have one cause, and a series must be unique. */
static void print_findings(const libxl_numa_findings *list,
                           const struct listed *domains, int nr)
{
    const libxl_numa_finding *f;
    const struct listed *l;

    print_heading("finding", "1 for each cause that xl numa-check reports.");
    for (f = list->findings; f < list->findings + list->num_findings; f++) {
        const char *cause = libxl_numa_cause_to_string(f->cause);

        if (f > list->findings && f[-1].domid == f->domid &&
            f[-1].cause == f->cause)
            continue;

        if (f->domid == INVALID_DOMID)
            printf(PREFIX"finding{cause=\"%s\"} 1\n", cause);

        for (l = domains; l < domains + nr; l++) {
            if (l->domid == f->domid) {
                begin_sample("finding", l);
                printf(",cause=\"%s\"} 1\n", cause);
            }
        }
    }
}

void print_prometheus(const libxl_host_numa *host, const struct listed *domains,
                      int nr, int unreadable, const libxl_numa_findings *list)
{
    const libxl_node_status *n;
    const libxl_domain_numa *d;
    const struct listed *l;
    int i;

    print_heading("domain_info", "Always 1. The labels describe the domain.");
    for (l = domains; d = &l->numa, l < domains + nr; l++) {
        begin_sample("domain_info", l);
        printf(",uuid=\""LIBXL_UUID_FMT"\"", LIBXL_UUID_BYTES(d->uuid));
        print_label(",", "pool", l->pool);
        print_label(",", "placement",
                    libxl_numa_placement_kind_to_string(d->placement));
        print_label(",", "obstacle",
                    libxl_numa_reason_to_string(d->obstacle) ?: "unknown");
        printf("} 1\n");
    }

    EACH_DOMAIN("run_seconds_total", "Time that the vCPUs have run.",
                d->run_time / 1e9);
    EACH_DOMAIN("local_seconds_total",
                "The part of the run time that was beside the memory.",
                d->local_time / 1e9);
    EACH_DOMAIN("home_seconds_total",
                "The part of the run time that was on the preferred nodes.",
                d->home_time / 1e9);
    EACH_DOMAIN("away_seconds_total",
                "The part of the run time that was off the preferred nodes.",
                d->away_time / 1e9);
    EACH_DOMAIN("wait_seconds_total",
                "Time that the vCPUs have waited for a CPU.",
                d->wait_time / 1e9);
    EACH_DOMAIN("vcpu_moves_total", "Times that a vCPU has changed node.",
                d->moves);
    EACH_ITEM("recent_cache_ratio",
              "The part of the recent run time that was in the main caches.",
              "", d->has_caches && d->recent_run_time,
              (double)d->recent_cache_time / d->recent_run_time);
    EACH_DOMAIN("can_move", "1 if the memory can move to other nodes in place.",
                !d->obstacle);
    EACH_DOMAIN("node_balance", "0 if the domain has opted out of balancing.",
                d->node_balance);
    EACH_ITEM("affinity", "1 for each node of the node affinity.", "node",
              d->num_memkb, libxl_bitmap_test(&d->nodemap, i));
    EACH_ITEM("memory_bytes", "Memory on each node.", "node", d->num_memkb,
              d->memkb[i] * 1024);
    EACH_DOMAIN("large_page_bytes", "Memory in pages of 2 MiB or more.",
                d->large_memkb * 1024);
    EACH_ITEM("node_run_seconds_total",
              "Time that the vCPUs have run on each node.", "node",
              d->num_node_time, d->node_time[i] / 1e9);
    EACH_ITEM("vnode_pnode", "The node of each virtual node.", "vnode",
              d->num_vnodes, d->vnodes[i].pnode);
    print_single("unreadable_domains",
                 "Domains whose figures could not be read.",
                 unreadable);

    EACH_NODE("cores", "Cores.", n->cores);
    EACH_NODE("caches", "Last-level caches.", n->num_caches);
    EACH_NODE("vcpus", "Online vCPUs of the domains that prefer the node.",
              n->vcpus / 1000.0);
    EACH_NODE("load", "CPUs that those vCPUs have lately kept busy.",
              n->busy / 1000.0);
    EACH_NODE("size_bytes", "All of the node's memory.", n->size_memkb * 1024);
    EACH_NODE("free_bytes", "Memory that a new domain could get.",
              n->free_memkb * 1024);
    EACH_NODE("closed", "1 if the node is closed to automatic domains.",
              n->closed);

    print_single("balancer_moves_total",
                 "Moves that the balancer has completed.",
                 host->balancer.moves);
    print_single("balancer_failures_total",
                 "Moves that the balancer has skipped, or that have failed.",
                 host->balancer.failures);
    print_single("balancer_moved_bytes_total",
                 "Memory that the balancer has moved.",
                 host->balancer.moved_memkb * 1024);
    print_single("balancer_last_pass_timestamp_seconds",
                 "When a balancer with --watch last made a pass; 0 if never.",
                 host->balancer.last_pass);

    print_findings(list, domains, nr);
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
