/* SPDX-License-Identifier: LGPL-2.1-only */
/* "xl numa-list". */

#include <inttypes.h>
#include <stdlib.h>

#include <libxl.h>
#include <libxl_utils.h>
#include <libxlutil.h>

#include "xl.h"
#include "xl_json.h"
#include "xl_node_affinity.h"
#include "xl_numa_domain.h"
#include "xl_utils.h"

#define MEMORY_HEADING "Memory (Node:MiB)"
#define MEMORY_WIDTH   26

struct row {
    uint32_t domid;
    libxl_domain_locality locality;
    libxl_domain_local_time time;       /* Zero if Xen does not count it. */
    libxl_numa_placement_kind placement;
};

/* Prints part as a percentage of whole, or a dash if whole is 0. */
static void print_percent(int width, uint64_t part, uint64_t whole)
{
    if (whole)
        printf(" %*.1f", width, 100.0 * part / whole);
    else
        printf(" %*s", width, "-");
}

static void json_percent(yajl_gen json, const char *key, uint64_t part,
                         uint64_t whole)
{
    char text[16];

    json_text(json, key);
    if (whole)
        yajl_gen_number(json, text, snprintf(text, sizeof(text), "%.1f",
                                             100.0 * part / whole));
    else
        yajl_gen_null(json);
}

/* The domain's memory on the nodes in nodemap, or on all nodes if NULL. */
static uint64_t memkb_on(const libxl_domain_locality *d,
                         const libxl_bitmap *nodemap)
{
    uint64_t memkb = 0;
    int node;

    for (node = 0; node < d->num_memkb; node++) {
        if (!nodemap || libxl_bitmap_test(nodemap, node))
            memkb += d->memkb[node];
    }

    return memkb;
}

static void json_row(yajl_gen json, const struct row *row, const char *name)
{
    const libxl_domain_locality *d = &row->locality;
    const libxl_domain_local_time *t = &row->time;

    yajl_gen_map_open(json);
    json_text(json, "name");
    json_text(json, name ?: "");
    json_number(json, "domid", row->domid);
    json_nodes(json, "nodes", &d->nodemap, d->num_memkb);
    json_flag(json, "by_hand", d->by_hand);
    json_numbers(json, "memkb", d->memkb, d->num_memkb);
    json_number(json, "home_memkb", memkb_on(d, &d->nodemap));
    json_number(json, "run_ns", d->vcpus.run_time);
    json_number(json, "home_ns", d->vcpus.home_time);
    json_number(json, "away_ns", d->vcpus.away_time);
    json_number(json, "moves", d->vcpus.moves);
    json_text(json, "placement");
    json_text(json, libxl_numa_placement_kind_to_string(row->placement));
    json_numbers(json, "node_run_ns", t->node_time, t->num_node_time);
    json_number(json, "local_ns", t->local_time);
    json_percent(json, "local_percent", t->local_time, t->run_time);
    json_number(json, "recent_interval_ns", t->recent_interval);
    json_number(json, "recent_run_ns", t->recent_run_time);
    json_percent(json, "recent_local_percent", t->recent_local_time,
                 t->recent_run_time);
    yajl_gen_map_close(json);
}

/* Scripts read the columns by position, so new ones go at the end. */
static void print_heading(void)
{
    printf("%-24s %5s %-9s %-6s %7s %9s %9s %7s  %-*s %-9s %8s %9s\n", "Name",
           "ID", "Nodes", "Chosen", "Home(%)", "Home(s)", "Away(s)", "Moves",
           MEMORY_WIDTH, MEMORY_HEADING, "Placement", "Local(%)", "Recent(%)");
}

static void print_row(const struct row *row, const char *name)
{
    const libxl_domain_locality *d = &row->locality;
    char *nodes = format_nodes(&d->nodemap);
    int node, width = 0;

    printf("%-24s %5u %-9s %-6s", name ?: "-", row->domid, nodes,
           d->by_hand ? "hand" : "auto");
    print_percent(7, memkb_on(d, &d->nodemap), memkb_on(d, NULL));
    printf(" %9.1f %9.1f %7"PRIu64"  ", d->vcpus.home_time / 1e9,
           d->vcpus.away_time / 1e9, d->vcpus.moves);

    for (node = 0; node < d->num_memkb; node++) {
        if (d->memkb[node])
            width += printf("%s%d:%"PRIu64, width ? " " : "", node,
                            (d->memkb[node] + 512) / 1024);
    }

    printf("%*s %-9s", width < MEMORY_WIDTH ? MEMORY_WIDTH - width : 0, "",
           libxl_numa_placement_kind_to_string(row->placement));
    print_percent(8, row->time.local_time, row->time.run_time);
    print_percent(9, row->time.recent_local_time, row->time.recent_run_time);
    printf("\n");

    free(nodes);
}

static int list_domain(yajl_gen json, uint32_t domid)
{
    struct row row = { .domid = domid };
    char *name = NULL;
    int rc;

    libxl_domain_locality_init(&row.locality);
    libxl_domain_local_time_init(&row.time);

    rc = libxl_domain_get_locality(ctx, domid, &row.locality);
    if (rc) goto out;

    rc = libxl_domain_get_placement(ctx, domid, &row.placement);
    if (rc) goto out;

    rc = libxl_domain_get_local_time(ctx, domid, &row.time);
    if (rc && rc != ERROR_NI) goto out;

    name = libxl_domid_to_name(ctx, domid);
    if (json)
        json_row(json, &row, name);
    else
        print_row(&row, name);
    rc = 0;

 out:
    free(name);
    libxl_domain_local_time_dispose(&row.time);
    libxl_domain_locality_dispose(&row.locality);
    return rc;
}

static void json_node(yajl_gen json, const libxl_node_status *n)
{
    yajl_gen_map_open(json);
    json_number(json, "node", n->load.node);
    json_number(json, "cores", n->load.cores);
    json_text(json, "vcpus");
    yajl_gen_double(json, n->load.vcpus / 1000.0);
    json_number(json, "free_memkb", n->load.free_memkb);
    json_number(json, "size_memkb", n->size_memkb);
    json_text(json, "load");
    yajl_gen_double(json, n->busy / 1000.0);
    json_flag(json, "closed", n->closed);
    yajl_gen_map_close(json);
}

static int list_nodes(yajl_gen json)
{
    libxl_host_node_status host;
    int i, rc;

    libxl_host_node_status_init(&host);

    rc = libxl_get_node_status(ctx, &host);
    if (rc) goto out;

    if (json) {
        json_text(json, "nodes");
        yajl_gen_array_open(json);
    } else {
        printf("\n%4s %6s %7s %10s %10s %6s %s\n", "Node", "Cores", "VCPUs",
               "Free(MiB)", "Size(MiB)", "Load", "State");
    }

    for (i = 0; i < host.num_nodes; i++) {
        const libxl_node_status *n = &host.nodes[i];

        if (json)
            json_node(json, n);
        else
            printf("%4u %6u %7.1f %10"PRIu64" %10"PRIu64" %6.1f %s\n",
                   n->load.node, n->load.cores, n->load.vcpus / 1000.0,
                   n->load.free_memkb / 1024, n->size_memkb / 1024,
                   n->busy / 1000.0, n->closed ? "closed" : "open");
    }

    if (json)
        yajl_gen_array_close(json);

 out:
    libxl_host_node_status_dispose(&host);
    return rc ? EXIT_FAILURE : EXIT_SUCCESS;
}

/* Those of the *nr domains named that exist or, with no names, all domains. */
static uint32_t *find_domains(char **names, int *nr)
{
    libxl_dominfo *all = *nr ? NULL : libxl_list_domain(ctx, nr);
    uint32_t *domids = xcalloc(*nr + 1, sizeof(*domids));
    int i, found = 0;

    for (i = 0; i < *nr; i++) {
        if (all)
            domids[found++] = all[i].domid;
        else
            found += look_up_domain(names[i], &domids[found]);
    }

    if (!found)
        exit(EXIT_FAILURE);

    if (all)
        libxl_dominfo_list_free(all, *nr);
    *nr = found;
    return domids;
}

int main_numa_list(int argc, char **argv)
{
    yajl_gen json = NULL;
    uint32_t *domids;
    int opt, i, nr, rc = 0;
    bool incomplete;

    SWITCH_FOREACH_OPT(opt, "j", NULL, "numa-list", 0) {
    case 'j':
        json = json ?: json_begin();
        break;
    }

    nr = argc - optind;
    domids = find_domains(argv + optind, &nr);
    incomplete = nr < argc - optind;

    if (json) {
        json_text(json, "domains");
        yajl_gen_array_open(json);
    } else {
        print_heading();
    }

    for (i = 0; i < nr && rc != ERROR_NI; i++) {
        rc = list_domain(json, domids[i]);

        /* A domain that has gone is an error only if the user named it. */
        if (!rc || rc == ERROR_NI ||
            (rc == ERROR_DOMAIN_NOTFOUND && optind == argc))
            continue;

        print_domain(stderr, "Cannot list ", domids[i]);
        fprintf(stderr, "%s.\n",
                rc == ERROR_DOMAIN_NOTFOUND ? ": no such domain" : "");
        incomplete = true;
    }

    free(domids);

    if (rc == ERROR_NI) {
        fprintf(stderr, "This hypervisor does not keep NUMA figures.\n");
        return EXIT_FAILURE;
    }

    if (json)
        yajl_gen_array_close(json);

    rc = list_nodes(json);
    if (json && !rc)
        json_end(json);

    return incomplete ? EXIT_FAILURE : rc;
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
