/* SPDX-License-Identifier: LGPL-2.1-only */
/* "xl numa-place". */

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <libxl.h>
#include <libxl_utils.h>
#include <libxlutil.h>

#include "xl.h"
#include "xl_json.h"
#include "xl_node_affinity.h"
#include "xl_parse.h"
#include "xl_utils.h"

static const char *verdict_text(const libxl_numa_prediction *p, int i)
{
    return p->details[i]
           ? libxl_numa_verdict_detail_to_string(p->details[i])
           : libxl_numa_verdict_to_string(p->candidates[i].verdict);
}

static void print_candidate(const libxl_numa_prediction *p, int i)
{
    const libxl_numa_candidate *c = &p->candidates[i];
    char *nodes = format_nodes(&c->nodemap);
    char *verdict = xstrdup(verdict_text(p, i)), *gap;

    while ((gap = strchr(verdict, '_')))
        *gap = ' ';

    printf("%-16s %10"PRIu64" %6u %9u %11.2f  %s\n", nodes,
           c->free_memkb / 1024, c->cores, c->diameter, c->load / 1000.0,
           verdict);

    free(verdict);
    free(nodes);
}

static void json_candidate(yajl_gen json, const libxl_numa_prediction *p, int i)
{
    const libxl_numa_candidate *c = &p->candidates[i];

    yajl_gen_map_open(json);
    json_nodes(json, "nodes", &c->nodemap, NODELIST_MAX_NODES);
    json_number(json, "free_memkb", c->free_memkb);
    json_number(json, "cores", c->cores);
    json_number(json, "distance", c->diameter);
    json_text(json, "vcpus_per_core");
    yajl_gen_double(json, c->load / 1000.0);
    json_text(json, "verdict");
    json_text(json, verdict_text(p, i));
    yajl_gen_map_close(json);
}

/*
 * The nodes that placement chose, or else those in the config.  The map is
 * empty if the domain will have no explicit node affinity.
 */
static const libxl_bitmap *nodes_of(const libxl_domain_config *d_config,
                                    const libxl_numa_prediction *p)
{
    return p->num_candidates &&
           p->candidates[0].verdict == LIBXL_NUMA_VERDICT_CHOSEN
           ? &p->candidates[0].nodemap : &d_config->b_info.nodemap;
}

static void json_prediction(const libxl_domain_config *d_config,
                            const libxl_numa_prediction *p)
{
    const libxl_bitmap *nodemap = nodes_of(d_config, p);
    yajl_gen json = json_begin();
    int i;

    json_text(json, "automatic");
    yajl_gen_bool(json, p->num_candidates);
    json_nodes(json, "nodes", nodemap,
               libxl_bitmap_is_full(nodemap) ? 0 : NODELIST_MAX_NODES);
    json_number(json, "need_memkb", p->need_memkb);
    json_text(json, "candidates");
    yajl_gen_array_open(json);
    for (i = 0; i < p->num_candidates; i++)
        json_candidate(json, p, i);
    yajl_gen_array_close(json);
    json_nodes(json, "device_nodes", &p->device_nodes, NODELIST_MAX_NODES);
    json_number(json, "dom0_memkb", p->dom0_memkb);
    json_number(json, "elsewhere_memkb", p->elsewhere_memkb);
    json_text(json, "refusal");
    if (p->refusal)
        json_text(json, p->refusal);
    else
        yajl_gen_null(json);
    json_end(json);
}

static void print_prediction(const libxl_domain_config *d_config,
                             const libxl_numa_prediction *p)
{
    const libxl_bitmap *nodemap = nodes_of(d_config, p);
    char *nodes = format_nodes(nodemap);
    char *devices = format_nodes(&p->device_nodes);
    int i, nr = p->num_candidates;

    printf("%s needs %"PRIu64" MiB and has %u VCPUs.\n", d_config->c_info.name,
           p->need_memkb / 1024, p->vcpus);
    if (nodemap->size)
        printf("Nodes: %s (%s)\n", nodes,
               nr ? "automatic placement" : "from the config");
    else
        printf("Nodes: not chosen (%s)\n", nr ? "no set of nodes fits" :
               "cpus, cpus_soft or vnuma decides");

    if (!libxl_bitmap_is_empty(&p->device_nodes))
        printf("Its PCI devices are on node(s) %s.\n", devices);

    if (p->refusal) {
        printf("xl create would refuse it: %s.\n", p->refusal);
    } else {
        if (p->dom0_memkb)
            printf("Domain 0 would give up %"PRIu64" MiB there.\n",
                   (p->dom0_memkb + 1023) / 1024);
        if (p->elsewhere_memkb)
            printf("Up to %"PRIu64" MiB would come from other nodes.\n",
                   (p->elsewhere_memkb + 1023) / 1024);
    }

    if (nr)
        printf("\n%-16s %10s %6s %9s %11s  %s\n", "Nodes", "Free(MiB)", "Cores",
               "Distance", "VCPUs/core", "Verdict");
    for (i = 0; i < nr; i++)
        print_candidate(p, i);

    free(devices);
    free(nodes);
}

/* The arguments are as for "xl create": a file, and settings that amend it. */
static void read_config(char **args, int nr_args, libxl_domain_config *d_config)
{
    char *settings = NULL, *text;
    const char *file = NULL;
    void *data = NULL;
    int i, length = 0;

    for (i = 0; i < nr_args; i++) {
        /*
         * An argument with '=' is a setting, unless it is the first argument
         * and a file of that name exists.
         */
        if (strchr(args[i], '=') && (i || access(args[i], F_OK))) {
            string_realloc_append(&settings, args[i]);
            string_realloc_append(&settings, "\n");
        } else if (file) {
            fprintf(stderr, "\"%s\" is not a setting, and the config file is "
                    "%s.\n", args[i], file);
            exit(EXIT_FAILURE);
        } else {
            file = args[i];
        }
    }

    if (!file) {
        fprintf(stderr, "Name a config file, or /dev/null.\n");
        exit(EXIT_FAILURE);
    }

    errno = strcmp(file, "/dev/null")
            ? libxl_read_file_contents(ctx, file, &data, &length) : 0;
    if (errno) {
        fprintf(stderr, "Failed to read config file: %s: %s\n", file,
                strerror(errno));
        exit(EXIT_FAILURE);
    }

    xasprintf(&text, "%.*s\n%s", length, length ? (char *)data : "",
              settings ?: "");
    parse_config_data(file, text, strlen(text), d_config);

    free(text);
    free(data);
    free(settings);
}

int main_numa_place(int argc, char **argv)
{
    static const struct option opts[] = {
        {"ignore-global-affinity-masks", 0, 0, 'i'},
        COMMON_LONG_OPTS
    };
    bool json = false, ignore_masks = false;
    libxl_numa_prediction prediction;
    libxl_domain_config d_config;
    int opt, rc;

    SWITCH_FOREACH_OPT(opt, "ij", opts, "numa-place", 1) {
    case 'i':
        ignore_masks = true;
        break;
    case 'j':
        json = true;
        break;
    }

    libxl_domain_config_init(&d_config);
    libxl_numa_prediction_init(&prediction);

    read_config(argv + optind, argc - optind, &d_config);
    if (!ignore_masks)
        apply_global_masks_to_config(&d_config);

    libxl_set_autoballoon(ctx, autoballoon);
    rc = libxl_numa_predict(ctx, &d_config, &prediction);
    if (!rc)
        (json ? json_prediction : print_prediction)(&d_config, &prediction);

    libxl_numa_prediction_dispose(&prediction);
    libxl_domain_config_dispose(&d_config);
    return rc ? EXIT_FAILURE : EXIT_SUCCESS;
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
