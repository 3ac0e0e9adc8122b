/* SPDX-License-Identifier: LGPL-2.1-only */
/* "xl numa-list" and "xl numa-place". */

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include <libxl.h>
#include <libxl_json.h>
#include <libxl_utils.h>
#include <libxlutil.h>

#include "xl.h"
#include "xl_node_affinity.h"
#include "xl_parse.h"
#include "xl_utils.h"

/* With valid arguments, yajl fails only for want of memory. */
static void json_text(yajl_gen json, const char *text)
{
    yajl_gen_string(json, (const unsigned char *)text, strlen(text));
}

static void json_number(yajl_gen json, const char *key, uint64_t value)
{
    json_text(json, key);
    yajl_gen_integer(json, value);
}

static void json_nodes(yajl_gen json, const libxl_bitmap *nodemap, int nr_nodes)
{
    int node;

    json_text(json, "nodes");
    yajl_gen_array_open(json);
    libxl_for_each_set_bit(node, *nodemap) {
        if (node < nr_nodes)
            yajl_gen_integer(json, node);
    }
    yajl_gen_array_close(json);
}

static yajl_gen json_begin(void)
{
    yajl_gen json = libxl_yajl_gen_alloc(NULL);

    if (!json) {
        fprintf(stderr, "unable to allocate JSON generator\n");
        exit(EXIT_FAILURE);
    }

    yajl_gen_map_open(json);
    return json;
}

static void json_end(yajl_gen json)
{
    const unsigned char *text;
    libxl_yajl_length length;

    yajl_gen_map_close(json);
    yajl_gen_get_buf(json, &text, &length);
    fwrite(text, 1, length, stdout);
    yajl_gen_free(json);
}

/* A column for part's share of whole: a dash if there is no whole. */
static void print_percent(uint64_t part, uint64_t whole)
{
    if (whole)
        printf(" %7.1f", 100.0 * part / whole);
    else
        printf(" %7s", "-");
}

static void list_domain(yajl_gen json, uint32_t domid,
                        const libxl_domain_locality *d)
{
    char *name = libxl_domid_to_name(ctx, domid);
    char *nodes = format_nodes(&d->nodemap);
    uint64_t at_home = 0, total = 0;
    const char *space = "";
    int node;

    for (node = 0; node < d->num_memkb; node++) {
        total += d->memkb[node];
        if (libxl_bitmap_test(&d->nodemap, node))
            at_home += d->memkb[node];
    }

    if (json) {
        yajl_gen_map_open(json);
        json_text(json, "name");
        json_text(json, name ?: "");
        json_number(json, "domid", domid);
        json_nodes(json, &d->nodemap, d->num_memkb);
        json_text(json, "by_hand");
        yajl_gen_bool(json, d->by_hand);
        json_text(json, "memkb");
        yajl_gen_array_open(json);
        for (node = 0; node < d->num_memkb; node++)
            yajl_gen_integer(json, d->memkb[node]);
        yajl_gen_array_close(json);
        json_number(json, "home_memkb", at_home);
        json_number(json, "run_ns", d->vcpus.run_time);
        json_number(json, "home_ns", d->vcpus.home_time);
        json_number(json, "away_ns", d->vcpus.away_time);
        json_number(json, "moves", d->vcpus.moves);
        yajl_gen_map_close(json);
    } else {
        printf("%-24s %5u %-9s %-6s", name ?: "-", domid, nodes,
               d->by_hand ? "hand" : "auto");
        print_percent(at_home, total);
        printf(" %9.1f %9.1f %7"PRIu64"  ", d->vcpus.home_time / 1e9,
               d->vcpus.away_time / 1e9, d->vcpus.moves);
        for (node = 0; node < d->num_memkb; node++) {
            if (!d->memkb[node])
                continue;
            printf("%s%d:%"PRIu64, space, node, (d->memkb[node] + 512) / 1024);
            space = " ";
        }
        printf("\n");
    }

    free(nodes);
    free(name);
}

static int list_nodes(yajl_gen json)
{
    int i, nr;
    libxl_node_load *nodes = libxl_list_node_load(ctx, &nr);

    if (!nodes)
        return EXIT_FAILURE;

    if (json) {
        json_text(json, "nodes");
        yajl_gen_array_open(json);
    } else {
        printf("\n%4s %6s %7s %10s\n", "Node", "Cores", "VCPUs", "Free(MiB)");
    }

    for (i = 0; i < nr; i++) {
        const libxl_node_load *n = &nodes[i];

        if (json) {
            yajl_gen_map_open(json);
            json_number(json, "node", n->node);
            json_number(json, "cores", n->cores);
            json_text(json, "vcpus");
            yajl_gen_double(json, n->vcpus / 1000.0);
            json_number(json, "free_memkb", n->free_memkb);
            yajl_gen_map_close(json);
        } else {
            printf("%4u %6u %7.1f %10"PRIu64"\n", n->node, n->cores,
                   n->vcpus / 1000.0, n->free_memkb / 1024);
        }
    }

    if (json)
        yajl_gen_array_close(json);

    libxl_node_load_list_free(nodes, nr);
    return EXIT_SUCCESS;
}

/* The domains named, or all of them. */
static uint32_t *find_domains(char **names, int *nr)
{
    libxl_dominfo *all = *nr ? NULL : libxl_list_domain(ctx, nr);
    uint32_t *domids;
    int i;

    if (!*nr)
        exit(EXIT_FAILURE);

    domids = xcalloc(*nr, sizeof(*domids));
    for (i = 0; i < *nr; i++)
        domids[i] = all ? all[i].domid : find_domain(names[i]);

    if (all)
        libxl_dominfo_list_free(all, *nr);
    return domids;
}

int main_numa_list(int argc, char **argv)
{
    yajl_gen json = NULL;
    uint32_t *domids;
    int opt, i, nr, rc = 0;

    SWITCH_FOREACH_OPT(opt, "j", NULL, "numa-list", 0) {
    case 'j':
        json = json ?: json_begin();
        break;
    }

    nr = argc - optind;
    domids = find_domains(argv + optind, &nr);

    if (json) {
        json_text(json, "domains");
        yajl_gen_array_open(json);
    } else {
        printf("%-24s %5s %-9s %-6s %7s %9s %9s %7s  %s\n", "Name", "ID",
               "Nodes", "Chosen", "Home(%)", "Home(s)", "Away(s)", "Moves",
               "Memory (Node:MiB)");
    }

    for (i = 0; i < nr && !rc; i++) {
        libxl_domain_locality locality;

        libxl_domain_locality_init(&locality);
        rc = libxl_domain_get_locality(ctx, domids[i], &locality);
        if (!rc)
            list_domain(json, domids[i], &locality);
        libxl_domain_locality_dispose(&locality);

        /* One that nobody named may have gone since it was listed. */
        if (rc == ERROR_DOMAIN_NOTFOUND && optind == argc)
            rc = 0;
    }

    free(domids);

    if (rc) {
        fprintf(stderr, rc == ERROR_NI
                ? "This hypervisor does not keep NUMA figures.\n"
                : "Cannot read a domain's NUMA figures.\n");
        return EXIT_FAILURE;
    }

    if (json)
        yajl_gen_array_close(json);

    rc = list_nodes(json);
    if (json && !rc)
        json_end(json);

    return rc;
}

static void print_candidate(const libxl_numa_candidate *c)
{
    char *nodes = format_nodes(&c->nodemap);
    char *verdict = xstrdup(libxl_numa_verdict_to_string(c->verdict)), *gap;

    while ((gap = strchr(verdict, '_')))
        *gap = ' ';

    printf("%-16s %10"PRIu64" %6u %9u %11.2f  %s\n", nodes,
           c->free_memkb / 1024, c->cores, c->diameter, c->load / 1000.0,
           verdict);

    free(verdict);
    free(nodes);
}

static void json_candidate(yajl_gen json, const libxl_numa_candidate *c)
{
    yajl_gen_map_open(json);
    json_nodes(json, &c->nodemap, NODELIST_MAX_NODES);
    json_number(json, "free_memkb", c->free_memkb);
    json_number(json, "cores", c->cores);
    json_number(json, "distance", c->diameter);
    json_text(json, "vcpus_per_core");
    yajl_gen_double(json, c->load / 1000.0);
    json_text(json, "verdict");
    json_text(json, libxl_numa_verdict_to_string(c->verdict));
    yajl_gen_map_close(json);
}

int main_numa_place(int argc, char **argv)
{
    libxl_domain_config d_config;
    libxl_numa_candidate *list;
    const libxl_bitmap *nodemap;
    yajl_gen json = NULL;
    uint64_t need_memkb;
    void *text;
    int opt, i, nr, length;

    SWITCH_FOREACH_OPT(opt, "j", NULL, "numa-place", 1) {
    case 'j':
        json = json ?: json_begin();
        break;
    }

    errno = libxl_read_file_contents(ctx, argv[optind], &text, &length);
    if (errno) {
        fprintf(stderr, "Failed to read config file: %s: %s\n", argv[optind],
                strerror(errno));
        return EXIT_FAILURE;
    }

    libxl_domain_config_init(&d_config);
    parse_config_data(argv[optind], text, length, &d_config);
    free(text);
    apply_global_masks_to_config(&d_config);

    if (libxl_numa_place(ctx, &d_config, &need_memkb, &list, &nr))
        return EXIT_FAILURE;

    /* Empty if there will be no preference, or one that is derived. */
    nodemap = nr && list[0].verdict == LIBXL_NUMA_VERDICT_CHOSEN ?
              &list[0].nodemap : &d_config.b_info.nodemap;

    if (json) {
        json_text(json, "automatic");
        yajl_gen_bool(json, nr);
        json_nodes(json, nodemap,
                   libxl_bitmap_is_full(nodemap) ? 0 : NODELIST_MAX_NODES);
        json_number(json, "need_memkb", need_memkb);
        json_text(json, "candidates");
        yajl_gen_array_open(json);
        for (i = 0; i < nr; i++)
            json_candidate(json, &list[i]);
        yajl_gen_array_close(json);
        json_end(json);
    } else {
        char *nodes = format_nodes(nodemap);

        printf("%s needs %"PRIu64" MiB and has %d VCPUs.\n",
               d_config.c_info.name, need_memkb / 1024,
               d_config.b_info.max_vcpus);
        if (nodemap->size)
            printf("Nodes: %s (%s)\n", nodes,
                   nr ? "automatic placement" : "from the config");
        else
            printf("Nodes: not chosen (%s)\n", nr ? "no set of nodes fits" :
                   "cpus, cpus_soft or vnuma decides");
        if (nr)
            printf("\n%-16s %10s %6s %9s %11s  %s\n", "Nodes", "Free(MiB)",
                   "Cores", "Distance", "VCPUs/core", "Verdict");
        for (i = 0; i < nr; i++)
            print_candidate(&list[i]);

        free(nodes);
    }

    libxl_numa_candidate_list_free(list, nr);
    libxl_domain_config_dispose(&d_config);
    return EXIT_SUCCESS;
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
