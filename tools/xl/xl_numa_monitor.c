/* SPDX-License-Identifier: LGPL-2.1-only */
/* What "xl numa-list" gives to monitoring: more JSON, and Prometheus's text. */

#include <inttypes.h>
#include <stdlib.h>

#include <libxl.h>
#include <libxl_utils.h>
#include <libxlutil.h>

#include "xl.h"
#include "xl_numa_domain.h"
#include "xl_numa_monitor.h"
#include "xl_utils.h"

#define PREFIX "xen_numa_"

static const char *obstacle_name(libxl_numa_reason obstacle)
{
    /* A newer Xen may have more obstacles. */
    return libxl_numa_reason_to_string(obstacle) ?: "unknown";
}

void json_domain_status(yajl_gen json, const libxl_domain_numa_status *status,
                        int nr_nodes)
{
    char *pool = libxl_cpupoolid_to_name(ctx, status->poolid), *uuid;

    xasprintf(&uuid, LIBXL_UUID_FMT, LIBXL_UUID_BYTES(status->uuid));

    json_text(json, "uuid");
    json_text(json, uuid);
    json_number(json, "poolid", status->poolid);
    json_text(json, "pool");
    json_text(json, pool ?: "");
    json_number(json, "wait_ns", status->wait_time);
    json_flag(json, "can_move", !status->obstacle);
    json_text(json, "obstacle");
    if (status->obstacle)
        json_text(json, obstacle_name(status->obstacle));
    else
        yajl_gen_null(json);
    json_flag(json, "node_balance", status->node_balance);
    json_nodes(json, "auto_nodes", &status->auto_nodes, nr_nodes);

    free(uuid);
    free(pool);
}

void json_balancer(yajl_gen json)
{
    libxl_numa_balance_totals totals;

    libxl_numa_balancer_get_totals(ctx, &totals);

    json_text(json, "balancer");
    yajl_gen_map_open(json);
    json_number(json, "moves", totals.moves);
    json_number(json, "failures", totals.failures);
    json_number(json, "moved_memkb", totals.moved_memkb);
    yajl_gen_map_close(json);
}

/* Prometheus wants each metric's samples together, so all are read first. */
struct domain {
    uint32_t domid;
    char *name, *pool;
    libxl_domain_locality locality;
    libxl_domain_local_time time;
    libxl_numa_placement_kind placement;
    libxl_domain_numa_status status;
    libxl_domain_vnodes vnodes;
};

static int read_domain(uint32_t domid, struct domain *d)
{
    int rc;

    *d = (struct domain){ domid, libxl_domid_to_name(ctx, domid) };
    libxl_domain_locality_init(&d->locality);
    libxl_domain_local_time_init(&d->time);
    libxl_domain_numa_status_init(&d->status);
    libxl_domain_vnodes_init(&d->vnodes);

    rc = libxl_domain_get_locality(ctx, domid, &d->locality) ?:
         libxl_domain_get_placement(ctx, domid, &d->placement) ?:
         libxl_domain_get_numa_status(ctx, domid, &d->status) ?:
         libxl_domain_get_vnodes(ctx, domid, &d->vnodes);
    if (rc) return rc;

    d->pool = libxl_cpupoolid_to_name(ctx, d->status.poolid);

    rc = libxl_domain_get_local_time(ctx, domid, &d->time);
    return rc == ERROR_NI ? 0 : rc;
}

static void dispose_domain(struct domain *d)
{
    libxl_domain_vnodes_dispose(&d->vnodes);
    libxl_domain_numa_status_dispose(&d->status);
    libxl_domain_local_time_dispose(&d->time);
    libxl_domain_locality_dispose(&d->locality);
    free(d->pool);
    free(d->name);
}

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

static void print_heading(const char *metric, const char *type,
                          const char *help)
{
    printf("# HELP "PREFIX"%s %s\n# TYPE "PREFIX"%s %s\n", metric, help, metric,
           type);
}

/*
 * Leaves the labels open.  The id is one of them because, for a moment, the two
 * copies of a domain that migrates to this host can have one name and UUID.
 */
static void begin_sample(const char *metric, const struct domain *d)
{
    printf(PREFIX"%s", metric);
    print_label("{", "domain", d->name);
    printf(",domid=\"%u\"", d->domid);
}

static void end_sample(double value)
{
    printf("} %.16g\n", value);
}

static void print_info(const struct domain *d)
{
    begin_sample("domain_info", d);
    printf(",uuid=\""LIBXL_UUID_FMT"\"", LIBXL_UUID_BYTES(d->status.uuid));
    print_label(",", "pool", d->pool);
    print_label(",", "placement",
                libxl_numa_placement_kind_to_string(d->placement));
    print_label(",", "obstacle", obstacle_name(d->status.obstacle));
    end_sample(1);
}

/* Each prints a metric's heading, and a sample for each d, or d and item i. */
#define EACH_DOMAIN(metric, type, help, value) do {                     \
    print_heading(metric, type, help);                                  \
    for (d = domains; d < domains + nr; d++) {                          \
        begin_sample(metric, d);                                        \
        end_sample(value);                                              \
    }                                                                   \
} while (0)

#define EACH_ITEM(metric, type, help, label, nr_items, value) do {      \
    print_heading(metric, type, help);                                  \
    for (d = domains; d < domains + nr; d++) {                          \
        for (i = 0; i < (nr_items); i++) {                              \
            begin_sample(metric, d);                                    \
            printf(","label"=\"%d\"", i);                               \
            end_sample(value);                                          \
        }                                                               \
    }                                                                   \
} while (0)

static void print_domains(const struct domain *domains, int nr)
{
    const struct domain *d;
    int i;

    print_heading("domain_info", "gauge", "Always 1. The labels describe the "
                  "domain, and any obstacle to moving it.");
    for (d = domains; d < domains + nr; d++)
        print_info(d);

    EACH_DOMAIN("domain_run_seconds_total", "counter",
                "Time that the vCPUs have run.",
                d->locality.vcpus.run_time / 1e9);
    EACH_DOMAIN("domain_local_seconds_total", "counter",
                "The part of the run time that was beside the memory.",
                d->time.local_time / 1e9);
    EACH_DOMAIN("domain_home_seconds_total", "counter",
                "The part of the run time that was on the preferred nodes.",
                d->locality.vcpus.home_time / 1e9);
    EACH_DOMAIN("domain_away_seconds_total", "counter",
                "The part of the run time that was off the preferred nodes.",
                d->locality.vcpus.away_time / 1e9);
    EACH_DOMAIN("domain_wait_seconds_total", "counter",
                "Time that the vCPUs have waited for a CPU.",
                d->status.wait_time / 1e9);
    EACH_DOMAIN("domain_vcpu_moves_total", "counter",
                "Times that a vCPU has changed node.", d->locality.vcpus.moves);
    EACH_DOMAIN("domain_can_move", "gauge",
                "1 if the memory can move to other nodes in place.",
                !d->status.obstacle);
    EACH_DOMAIN("domain_node_balance", "gauge",
                "0 if the domain has opted out of balancing.",
                d->status.node_balance);
    EACH_ITEM("domain_affinity", "gauge",
              "1 for each node of the node affinity.", "node",
              d->locality.num_memkb,
              libxl_bitmap_test(&d->locality.nodemap, i));
    EACH_ITEM("domain_memory_bytes", "gauge", "Memory on each node.", "node",
              d->locality.num_memkb, d->locality.memkb[i] * 1024.0);
    EACH_ITEM("domain_node_run_seconds_total", "counter",
              "Time that the vCPUs have run on each node.", "node",
              d->time.num_node_time, d->time.node_time[i] / 1e9);
    EACH_ITEM("domain_vnode_pnode", "gauge", "The node of each virtual node.",
              "vnode", d->vnodes.num_vnodes, d->vnodes.vnodes[i].pnode);
}

#define EACH_NODE(metric, help, value) do {                             \
    print_heading(metric, "gauge", help);                               \
    for (n = host->nodes; n < host->nodes + host->num_nodes; n++) {     \
        printf(PREFIX metric"{node=\"%u\"", n->load.node);              \
        end_sample(value);                                              \
    }                                                                   \
} while (0)

static void print_nodes(const libxl_host_node_status *host)
{
    const libxl_node_status *n;

    EACH_NODE("node_cores", "Cores.", n->load.cores);
    EACH_NODE("node_vcpus", "Online vCPUs of the domains that prefer the node.",
              n->load.vcpus / 1000.0);
    EACH_NODE("node_load", "CPUs that those vCPUs have lately kept busy.",
              n->busy / 1000.0);
    EACH_NODE("node_size_bytes", "All of the node's memory.",
              n->size_memkb * 1024.0);
    EACH_NODE("node_free_bytes", "Memory that a new domain could get.",
              n->load.free_memkb * 1024.0);
    EACH_NODE("node_closed", "1 if the node is closed to automatic domains.",
              n->closed);
}

static void print_single(const char *metric, const char *type, const char *help,
                         uint64_t value)
{
    print_heading(metric, type, help);
    printf(PREFIX"%s %"PRIu64"\n", metric, value);
}

static void print_balancer(void)
{
    libxl_numa_balance_totals totals;

    libxl_numa_balancer_get_totals(ctx, &totals);

    print_single("balancer_moves_total", "counter",
                 "Moves that the balancer has completed.", totals.moves);
    print_single("balancer_failures_total", "counter",
                 "Moves that the balancer has skipped, or that have failed.",
                 totals.failures);
    print_single("balancer_moved_bytes_total", "counter",
                 "Memory that the balancer has moved.",
                 totals.moved_memkb * 1024);
}

/*
 * A script installs the output only on success.  So a domain that cannot be
 * read, as when XSM hides it, is counted in a metric and is no failure.
 */
int print_prometheus(const uint32_t *domids, int nr)
{
    struct domain *domains = xcalloc(nr, sizeof(*domains));
    int i, rc, nr_read = 0, unreadable = 0;
    libxl_host_node_status host;

    libxl_host_node_status_init(&host);

    for (i = 0; i < nr; i++) {
        rc = read_domain(domids[i], &domains[nr_read]);
        if (!rc) {
            nr_read++;
            continue;
        }

        dispose_domain(&domains[nr_read]);
        if (rc == ERROR_NI) {
            fprintf(stderr, "This hypervisor does not keep NUMA figures.\n");
            goto out;
        }
        if (rc != ERROR_DOMAIN_NOTFOUND) {
            print_domain(stderr, "Cannot list ", domids[i]);
            fputs(".\n", stderr);
            unreadable++;
        }
    }

    rc = libxl_get_node_status(ctx, &host);
    if (rc) goto out;

    print_domains(domains, nr_read);
    print_single("unreadable_domains", "gauge",
                 "Domains whose figures could not be read.", unreadable);
    print_nodes(&host);
    print_balancer();

    rc = fflush(stdout) || ferror(stdout);
    if (rc)
        perror("Cannot write the metrics");

 out:
    while (nr_read--)
        dispose_domain(&domains[nr_read]);
    free(domains);
    libxl_host_node_status_dispose(&host);
    return rc ? EXIT_FAILURE : EXIT_SUCCESS;
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
