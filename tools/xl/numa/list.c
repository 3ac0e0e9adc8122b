/* SPDX-License-Identifier: LGPL-2.1-only */
/* "xl numa-list". */

#include "numa/numa.h"

#define MEMORY_WIDTH 26
#define VNODES_WIDTH 7

/* The domain's memory on the nodes in nodemap, or on all nodes if NULL. */
static uint64_t memkb_on(const libxl_domain_numa *d,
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

static void json_percent(yajl_gen json, const char *key, uint64_t part,
                         uint64_t whole)
{
    char text[16];

    json_text(json, NULL, key);
    if (whole)
        yajl_gen_number(json, text, snprintf(text, sizeof(text), "%.1f",
                                             100.0 * part / whole));
    else
        yajl_gen_null(json);
}

static void json_domain(yajl_gen json, const struct listed *l)
{
    const libxl_domain_numa *d = &l->numa;
    char uuid[2 * sizeof(d->uuid) + 8];
    int i;

    snprintf(uuid, sizeof(uuid), LIBXL_UUID_FMT, LIBXL_UUID_BYTES(d->uuid));

    json_open(json, NULL);
    json_text(json, "name", l->name ?: "");
    json_number(json, "domid", l->domid);
    json_bits(json, "nodes", &d->nodemap, d->num_memkb);
    json_flag(json, "by_hand", d->by_hand);
    json_numbers(json, "memkb", d->memkb, d->num_memkb);
    json_number(json, "home_memkb", memkb_on(d, &d->nodemap));
    json_number(json, "large_memkb", d->large_memkb);
    json_percent(json, "large_percent", d->large_memkb, memkb_on(d, NULL));
    json_number(json, "run_ns", d->run_time);
    json_number(json, "home_ns", d->home_time);
    json_number(json, "away_ns", d->away_time);
    json_number(json, "moves", d->moves);
    json_text(json, "placement",
              libxl_numa_placement_kind_to_string(d->placement));
    json_numbers(json, "node_run_ns", d->node_time, d->num_node_time);
    json_number(json, "local_ns", d->local_time);
    json_percent(json, "local_percent", d->local_time, d->sampled_time);
    json_number(json, "recent_interval_ns", d->recent_interval);
    json_number(json, "recent_run_ns", d->recent_run_time);
    json_percent(json, "recent_local_percent", d->recent_local_time,
                 d->recent_run_time);
    json_percent(json, "recent_cache_percent", d->recent_cache_time,
                 d->has_caches ? d->recent_run_time : 0);

    json_open(json, "vnodes");
    for (i = 0; i < d->num_vnodes; i++) {
        json_open(json, NULL);
        json_number(json, "node", d->vnodes[i].pnode);
        json_bits(json, "vcpus", &d->vnodes[i].vcpus, INT32_MAX);
        json_numbers(json, "memkb", d->vnodes[i].memkb, d->vnodes[i].num_memkb);
        yajl_gen_map_close(json);
    }
    yajl_gen_array_close(json);

    json_text(json, "uuid", uuid);
    json_number(json, "poolid", d->poolid);
    json_text(json, "pool", l->pool ?: "");
    json_number(json, "wait_ns", d->wait_time);
    json_flag(json, "can_move", !d->obstacle);
    json_text(json, "obstacle", !d->obstacle ? NULL :
              libxl_numa_reason_to_string(d->obstacle) ?: "unknown");
    json_flag(json, "node_balance", d->node_balance);
    json_bits(json, "auto_nodes", &d->auto_nodes, d->num_memkb);
    yajl_gen_map_close(json);
}

static void print_json(const libxl_host_numa *host,
                       const struct listed *domains,
                       int nr)
{
    yajl_gen json = json_begin(false);
    const libxl_node_status *n;
    int i;

    json_open(json, "domains");
    while (nr--)
        json_domain(json, domains++);
    yajl_gen_array_close(json);

    json_open(json, "nodes");
    for (n = host->nodes; n < host->nodes + host->num_nodes; n++) {
        json_open(json, NULL);
        json_number(json, "node", n->node);
        json_number(json, "cores", n->cores);
        json_thousandths(json, "vcpus", n->vcpus);
        json_number(json, "free_memkb", n->free_memkb);
        json_number(json, "claimed_memkb", n->claimed_memkb);
        json_number(json, "size_memkb", n->size_memkb);
        json_thousandths(json, "load", n->busy);
        json_flag(json, "closed", n->closed);

        json_open(json, "caches");
        for (i = 0; i < n->num_caches; i++) {
            json_open(json, NULL);
            json_bits(json, "cpus", &n->caches[i], INT32_MAX);
            yajl_gen_map_close(json);
        }
        yajl_gen_array_close(json);

        yajl_gen_map_close(json);
    }
    yajl_gen_array_close(json);

    json_text(json, NULL, "balancer");
    json_open(json, NULL);
    json_number(json, "moves", host->balancer.moves);
    json_number(json, "failures", host->balancer.failures);
    json_number(json, "moved_memkb", host->balancer.moved_memkb);
    yajl_gen_map_close(json);

    json_end(json);
}

/* Prints part as a percentage of whole, or a dash if whole is 0. */
static void print_percent(int width, uint64_t part, uint64_t whole)
{
    if (whole)
        printf(" %*.1f", width, 100.0 * part / whole);
    else
        printf(" %*s", width, "-");
}

static void print_row(const struct listed *l)
{
    const libxl_domain_numa *d = &l->numa;
    char *nodes = format_nodes(&d->nodemap);
    char *memory = format_nodes(&d->memory_nodes);

    printf("%-24s %5u", l->name ?: "-", l->domid);
    print_percent(8, d->local_time, d->sampled_time);
    print_percent(9, d->recent_local_time, d->recent_run_time);
    printf(" %-9s %-9s %s\n", libxl_numa_placement_kind_to_string(d->placement),
           nodes, memory);

    free(memory);
    free(nodes);
}

static void print_long_row(const struct listed *l)
{
    const libxl_domain_numa *d = &l->numa;
    char *nodes = format_nodes(&d->nodemap);
    int i, width = 0;

    printf("%-24s %5u %-9s %-6s", l->name ?: "-", l->domid, nodes,
           d->by_hand ? "hand" : d->is_explicit ? "auto" : "-");
    print_percent(10, memkb_on(d, &d->nodemap), memkb_on(d, NULL));
    printf(" %9.1f %9.1f %7"PRIu64"  ", d->home_time / 1e9, d->away_time / 1e9,
           d->moves);

    for (i = 0; i < d->num_memkb; i++) {
        if (d->memkb[i])
            width += printf("%s%d:%"PRIu64, width ? " " : "", i,
                            (d->memkb[i] + 512) / 1024);
    }

    printf("%*s %-9s", width < MEMORY_WIDTH ? MEMORY_WIDTH - width : 0, "",
           libxl_numa_placement_kind_to_string(d->placement));
    print_percent(8, d->local_time, d->sampled_time);
    print_percent(9, d->recent_local_time, d->recent_run_time);

    width = d->num_vnodes ? 0 : printf(" -");
    for (i = 0; i < d->num_vnodes; i++)
        width += printf("%c%"PRIu32, i ? ',' : ' ', d->vnodes[i].pnode);

    if (d->has_caches) {
        printf("%*s", width < VNODES_WIDTH ? VNODES_WIDTH - width : 0, "");
        print_percent(8, d->recent_cache_time, d->recent_run_time);
    }
    putchar('\n');

    free(nodes);
}

/* Scripts read the columns by position, so new ones go at the end. */
static void print_tables(const libxl_host_numa *host,
                         const struct listed *domains, int nr, bool is_long)
{
    const bool caches = nr && domains->numa.has_caches;
    const libxl_node_status *n;

    if (is_long)
        printf("%-24s %5s %-9s %-6s %10s %9s %9s %7s  %-*s %-9s %8s %9s %s%s\n",
               "Name", "ID", "Nodes", "Chosen", "MemHome(%)", "Home(s)",
               "Away(s)", "Moves", MEMORY_WIDTH, "Memory (Node:MiB)",
               "Placement", "Local(%)", "Recent(%)", "Vnodes",
               caches ? " Cache(%)" : "");
    else
        printf("%-24s %5s %8s %9s %-9s %-9s %s\n", "Name", "ID", "Local(%)",
               "Recent(%)", "Placement", "Nodes", "Memory");
    while (nr--)
        (is_long ? print_long_row : print_row)(domains++);

    printf("\n%4s %6s %7s %10s %10s %6s %s%s\n", "Node", "Cores", "VCPUs",
           "Free(MiB)", "Size(MiB)", "Load", "State", caches ? "  Caches" : "");
    for (n = host->nodes; n < host->nodes + host->num_nodes; n++) {
        printf("%4u %6u %7.1f %10"PRIu64" %10"PRIu64" %6.1f %-*s", n->node,
               n->cores, n->vcpus / 1000.0, n->free_memkb / 1024,
               (n->size_memkb + 512) / 1024, n->busy / 1000.0,
               caches ? 6 : 0, n->closed ? "closed" : "open");
        if (caches)
            printf(" %6d", n->num_caches);
        putchar('\n');
    }
}

/*
 * Returns false if the domain is left out.  That it has gone may be no error.
 */
static bool read_domain(struct listed *l, bool is_named, int *unreadable)
{
    int rc;

    libxl_domain_numa_init(&l->numa);
    rc = libxl_domain_get_numa(ctx, l->domid, &l->numa);
    if (!rc && l->numa.has_figures) {
        l->name = libxl_domid_to_name(ctx, l->domid);
        l->pool = libxl_cpupoolid_to_name(ctx, l->numa.poolid);
        return true;
    }

    libxl_domain_numa_dispose(&l->numa);
    if (rc != ERROR_DOMAIN_NOTFOUND || is_named) {
        print_domain(stderr, "Cannot list ", l->domid);
        fputs(rc == ERROR_DOMAIN_NOTFOUND ? ": no such domain.\n" : ".\n",
              stderr);
        ++*unreadable;
    }

    return false;
}

int main_numa_list(int argc, char **argv)
{
    static const struct option opts[] = {
        {"json", 0, 0, 'j'},
        {"long", 0, 0, 'l'},
        {"prometheus", 0, 0, 'p'},
        COMMON_LONG_OPTS
    };
    int opt, format = 0, i, nr_asked, nr = 0, absent = 0, unreadable = 0;
    libxl_dominfo *all = NULL;
    struct listed *domains;
    libxl_numa_findings findings;
    bool is_long = false;
    libxl_host_numa host;

    SWITCH_FOREACH_OPT(opt, "jlp", opts, "numa-list", 0) {
    case 'l':
        is_long = true;
        break;
    case 'p':
    case 'j':
        if (format && format != opt) {
            fprintf(stderr, "Give either -j or --prometheus, not both.\n");
            return EXIT_FAILURE;
        }
        format = opt;
        break;
    }

    libxl_host_numa_init(&host);
    if (libxl_get_host_numa(ctx, &host))
        return EXIT_FAILURE;

    if (!host.has_figures) {
        fprintf(stderr, "This hypervisor does not keep NUMA figures.\n");
        return EXIT_FAILURE;
    }

    nr_asked = argc - optind;
    if (!nr_asked && !(all = libxl_list_domain(ctx, &nr_asked)))
        return EXIT_FAILURE;

    domains = xcalloc(nr_asked, sizeof(*domains));
    for (i = 0; i < nr_asked; i++) {
        domains[nr].domid = all ? all[i].domid : 0;
        if (all || look_up_domain(argv[optind + i], &domains[nr].domid))
            nr += read_domain(&domains[nr], !all, &unreadable);
        else
            absent++;
    }

    if (absent == nr_asked)
        return EXIT_FAILURE;

    libxl_numa_findings_init(&findings);
    if (format == 'p' && libxl_numa_check(ctx, NULL, 0, false, &findings))
        return EXIT_FAILURE;

    if (format == 'j')
        print_json(&host, domains, nr);
    else if (format == 'p')
        print_prometheus(&host, domains, nr, unreadable, &findings);
    else
        print_tables(&host, domains, nr, is_long);

    while (nr--) {
        libxl_domain_numa_dispose(&domains[nr].numa);
        free(domains[nr].name);
        free(domains[nr].pool);
    }
    free(domains);
    if (all)
        libxl_dominfo_list_free(all, nr_asked);
    libxl_numa_findings_dispose(&findings);
    libxl_host_numa_dispose(&host);

    /* A script installs the metrics only on success, so they count those. */
    return exit_status(absent || (unreadable && format != 'p'));
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
