/* SPDX-License-Identifier: LGPL-2.1-only */
/* "xl numa-place". */

#include <unistd.h>

#include "numa/numa.h"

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
    const libxl_domain_build_info *b_info = &d_config->b_info;
    const libxl_bitmap *nodemap = nodes_of(d_config, p);
    yajl_gen json = json_begin(false);
    const libxl_numa_candidate *c;
    int i, j;

    json_flag(json, "automatic", p->num_candidates);
    json_bits(json, "nodes", nodemap,
              libxl_bitmap_is_full(nodemap) ? 0 : NODELIST_MAX_NODES);
    json_number(json, "need_memkb", p->need_memkb);

    json_open(json, "candidates");
    for (c = p->candidates; c < p->candidates + p->num_candidates; c++) {
        json_open(json, NULL);
        json_bits(json, "nodes", &c->nodemap, NODELIST_MAX_NODES);
        json_number(json, "free_memkb", c->free_memkb);
        json_number(json, "cores", c->cores);
        json_number(json, "distance", c->diameter);
        json_thousandths(json, "vcpus_per_core", c->load);
        json_text(json, "verdict", libxl_numa_verdict_to_string(c->verdict));
        yajl_gen_map_close(json);
    }
    yajl_gen_array_close(json);

    json_bits(json, "device_nodes", &p->device_nodes, NODELIST_MAX_NODES);
    json_number(json, "dom0_memkb", p->dom0_memkb);
    json_number(json, "elsewhere_memkb", p->elsewhere_memkb);
    json_text(json, "refusal", p->refusal);

    json_open(json, "vnodes");
    for (i = 0; i < b_info->num_vnuma_nodes; i++) {
        const libxl_vnode_info *vnode = &b_info->vnuma_nodes[i];

        json_open(json, NULL);
        json_number(json, "node", vnode->pnode);
        json_bits(json, "vcpus", &vnode->vcpus, b_info->max_vcpus);
        json_number(json, "size_memkb", vnode->memkb);
        json_open(json, "distances");
        for (j = 0; j < vnode->num_distances; j++)
            yajl_gen_integer(json, vnode->distances[j]);
        yajl_gen_array_close(json);
        yajl_gen_map_close(json);
    }
    yajl_gen_array_close(json);

    json_end(json);
}

static void print_candidate(const libxl_numa_candidate *c)
{
    char *nodes = format_nodes(&c->nodemap), *gap;
    char *verdict = xstrdup(libxl_numa_verdict_to_string(c->verdict));

    while ((gap = strchr(verdict, '_')))
        *gap = ' ';

    printf("%-16s %10"PRIu64" %6u %9u %11.2f  %s\n", nodes,
           c->free_memkb / 1024, c->cores, c->diameter, c->load / 1000.0,
           verdict);

    free(verdict);
    free(nodes);
}

static void print_prediction(const libxl_domain_config *d_config,
                             const libxl_numa_prediction *p)
{
    const libxl_domain_build_info *b_info = &d_config->b_info;
    const libxl_bitmap *nodemap = nodes_of(d_config, p);
    char *nodes = format_nodes(nodemap);
    char *devices = format_nodes(&p->device_nodes);
    int i, j, nr = p->num_candidates;

    printf("%s needs %"PRIu64" MiB and has %u VCPUs.\n", d_config->c_info.name,
           p->need_memkb / 1024, p->vcpus);
    if (nodemap->size)
        printf("Nodes: %s (%s)\n", nodes,
               nr ? "automatic placement" : "from the config");
    else
        printf("Nodes: not chosen (%s)\n", nr ? "no set of nodes fits" :
               "cpus, cpus_soft or vnuma decides");

    for (i = 0; i < b_info->num_vnuma_nodes; i++) {
        const libxl_vnode_info *vnode = &b_info->vnuma_nodes[i];

        printf("Virtual node %d: node %"PRIu32", %"PRIu64" MiB, VCPUs ", i,
               vnode->pnode, vnode->memkb / 1024);
        print_bitmap(vnode->vcpus.map, b_info->max_vcpus, stdout);
        for (j = 0; j < vnode->num_distances; j++)
            printf("%s%"PRIu32, j ? "," : ", distances ", vnode->distances[j]);
        printf("\n");
    }

    if (!libxl_bitmap_is_empty(&p->device_nodes))
        printf("Its PCI devices are on node(s) %s.\n", devices);

    if (p->refusal)
        printf("xl create would refuse it: %s.\n", p->refusal);
    if (!p->refusal && p->dom0_memkb)
        printf("Domain 0 would give up %"PRIu64" MiB there.\n",
               (p->dom0_memkb + 1023) / 1024);
    if (!p->refusal && p->elsewhere_memkb)
        printf("Up to %"PRIu64" MiB would come from other nodes.\n",
               (p->elsewhere_memkb + 1023) / 1024);

    if (nr)
        printf("\n%-16s %10s %6s %9s %11s  %s\n", "Nodes", "Free(MiB)", "Cores",
               "Distance", "VCPUs/core", "Verdict");
    for (i = 0; i < nr; i++)
        print_candidate(&p->candidates[i]);

    free(devices);
    free(nodes);
}

/* xl's parser warns of a bad number and goes on, and leaves the field unset. */
static void check_numbers(const char *file, const char *text)
{
    static const char *const keys[][2] = {
        { "memory", "MiB, such as 4096" }, { "maxmem", "MiB, such as 4096" },
        { "vcpus", "VCPUs" }, { "maxvcpus", "VCPUs" },
    };
    XLU_Config *config = xlu_cfg_init(stderr, file);
    long value;
    int i, e;

    if (!config || xlu_cfg_readdata(config, text, strlen(text)))
        exit(EXIT_FAILURE);

    for (i = 0; i < sizeof(keys) / sizeof(*keys); i++) {
        e = xlu_cfg_get_bounded_long(config, keys[i][0], 1, INT32_MAX, &value,
                                     1);
        if (e && e != ESRCH) {
            fprintf(stderr, "%s: %s must be a plain number of %s.\n",
                    file, keys[i][0], keys[i][1]);
            exit(EXIT_FAILURE);
        }
    }

    xlu_cfg_destroy(config);
}

/* The arguments are as for "xl create": a file, and settings that amend it. */
static void read_config(char **args, int nr_args, libxl_domain_config *d_config)
{
    char *settings = NULL, *text;
    const char *file = NULL;
    void *data = NULL;
    int i, length = 0;

    for (i = 0; i < nr_args; i++) {
        /* The first argument is a file if that exists, even with a '='. */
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
    check_numbers(file, text);
    parse_config_data(file, text, strlen(text), d_config);
    if (d_config->b_info.max_memkb == LIBXL_MEMKB_DEFAULT) {
        fprintf(stderr, "%s: memory must be set, to a number of MiB.\n", file);
        exit(EXIT_FAILURE);
    }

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

    rc = libxl_numa_predict(ctx, &d_config, &prediction);
    if (!rc)
        (json ? json_prediction : print_prediction)(&d_config, &prediction);

    libxl_numa_prediction_dispose(&prediction);
    libxl_domain_config_dispose(&d_config);
    return exit_status(rc);
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
