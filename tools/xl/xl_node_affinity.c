/* SPDX-License-Identifier: LGPL-2.1-only */
/* Node affinity in xl: node_affinity= and "xl node-affinity". */

#include <stdlib.h>
#include <string.h>

#include <libxl.h>
#include <libxl_utils.h>
#include <libxlutil.h>

#include "xl.h"
#include "xl_node_affinity.h"
#include "xl_numa_domain.h"
#include "xl_utils.h"

/* A mask of the host's nodes.  Node numbers can have gaps. */
static uint64_t host_nodes(void)
{
    static uint64_t nodes;
    libxl_numainfo *info;
    int node, nr_nodes;

    if (nodes)
        return nodes;

    info = libxl_get_numainfo(ctx, &nr_nodes);
    if (!info) {
        fprintf(stderr, "Cannot list the host's NUMA nodes\n");
        exit(EXIT_FAILURE);
    }

    for (node = 0; node < nr_nodes && node < NODELIST_MAX_NODES; node++) {
        if (info[node].size != LIBXL_NUMAINFO_INVALID_ENTRY)
            nodes |= UINT64_C(1) << node;
    }

    libxl_numainfo_list_free(info, nr_nodes);
    return nodes;
}

/* Unlike print_bitmap(), never says "all". */
static char *format_ranges(uint64_t nodes)
{
    uint8_t map[NODELIST_MAX_NODES / 8 + 1] = { 0 };
    char *text;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    int i;

    if (!stream) {
        perror("xl");
        exit(EXIT_FAILURE);
    }

    for (i = 0; i < NODELIST_MAX_NODES / 8; i++)
        map[i] = nodes >> (8 * i);

    print_bitmap(map, NODELIST_MAX_NODES + 1, stream);
    fclose(stream);

    return text;
}

static uint64_t present_nodes(const libxl_bitmap *nodemap)
{
    uint64_t nodes = 0;
    int node;

    for (node = 0; node < NODELIST_MAX_NODES; node++)
        nodes |= (uint64_t)libxl_bitmap_test(nodemap, node) << node;

    return nodes & host_nodes();
}

char *format_nodes(const libxl_bitmap *nodemap)
{
    uint64_t nodes = present_nodes(nodemap);

    return nodes == host_nodes() ? xstrdup("all") : format_ranges(nodes);
}

char *format_choice(const libxl_bitmap *nodemap, bool automatic)
{
    const uint64_t nodes = present_nodes(nodemap);
    char *text, *ranges;
    int node;

    if (libxl_bitmap_is_full(nodemap))
        return xstrdup(automatic ? "auto" : "all");

    ranges = format_ranges(nodes);
    if (!automatic)
        return ranges;

    /* Only a list that leaves nodes out has those that the host lacks. */
    if (libxl_bitmap_count_set(nodemap) == __builtin_popcountll(nodes)) {
        xasprintf(&text, "auto,%s", ranges);
    } else {
        text = xstrdup("auto");
        for (node = 0; node < NODELIST_MAX_NODES; node++) {
            char item[8];

            snprintf(item, sizeof(item), ",^%d", node);
            if ((host_nodes() & ~nodes) >> node & 1)
                string_realloc_append(&text, item);
        }
    }

    free(ranges);
    return text;
}

char *format_node_affinity(uint32_t domid)
{
    libxl_bitmap nodemap;
    char *text;

    libxl_bitmap_init(&nodemap);

    if (libxl_node_bitmap_alloc(ctx, &nodemap, 0) ||
        libxl_domain_get_nodeaffinity(ctx, domid, &nodemap))
        text = xstrdup("-");
    else
        text = format_nodes(&nodemap);

    libxl_bitmap_dispose(&nodemap);
    return text;
}

enum nodelist_kind parse_nodes(const char *what, char *const *words,
                               int nr_words, libxl_bitmap *nodemap)
{
    enum nodelist_kind kind;
    uint64_t nodes;
    size_t size = 1;
    char why[128], *text, *end;
    int i;

    for (i = 0; i < nr_words; i++)
        size += strlen(words[i]) + 1;
    end = text = xcalloc(size, 1);
    for (i = 0; i < nr_words; i++)
        end += sprintf(end, "%s%s", i ? " " : "", words[i]);

    kind = nodelist_parse(text, host_nodes(), &nodes, why, sizeof(why));
    free(text);

    if (kind == NODELIST_INVALID) {
        fprintf(stderr, "Invalid %s: %s. This host's nodes: %s\n",
                what, why, format_ranges(host_nodes()));
        exit(EXIT_FAILURE);
    }

    if (kind == NODELIST_AUTO)
        return kind;

    if (libxl_node_bitmap_alloc(ctx, nodemap, 0))
        exit(EXIT_FAILURE);

    if (kind == NODELIST_ALL)
        libxl_bitmap_set_any(nodemap);

    for (i = 0; i < NODELIST_MAX_NODES; i++) {
        if (nodes >> i & 1)
            libxl_bitmap_set(nodemap, i);
    }

    return kind;
}

void parse_node_affinity(XLU_Config *config, libxl_domain_config *d_config)
{
    static const char key[] = "node_affinity";
    libxl_domain_build_info *b_info = &d_config->b_info;
    enum nodelist_kind kind;
    XLU_ConfigList *list;
    const char *value;
    char **words;
    int i, nr_words;

    if (!xlu_cfg_get_list(config, key, &list, &nr_words, 1)) {
        words = xcalloc(nr_words + 1, sizeof(*words));
        for (i = 0; i < nr_words; i++) {
            /* An item that is itself a list has no text. */
            xasprintf(&words[i], "%s,",
                      xlu_cfg_get_listitem(list, i) ?: "[...]");
        }
    } else if (!xlu_cfg_get_string(config, key, &value, 0)) {
        nr_words = 1;
        words = xmalloc(sizeof(*words));
        words[0] = xstrdup(value);
    } else {
        return;
    }

    kind = parse_nodes(key, words, nr_words, &b_info->nodemap);
    if (kind == NODELIST_AUTO_WITHIN) {
        libxl_domain_config_set_auto_nodes(ctx, d_config, &b_info->nodemap);
        libxl_bitmap_dispose(&b_info->nodemap);
        libxl_bitmap_init(&b_info->nodemap);
    } else if (kind != NODELIST_AUTO) {
        libxl_defbool_set(&b_info->numa_placement, false);
    }

    for (i = 0; i < nr_words; i++)
        free(words[i]);
    free(words);
}

int amend_updated_config(uint32_t domid, const char *key, const char *value,
                         struct updated_config *old_r)
{
    char *text;
    int rc;

    *old_r = (struct updated_config){ 0 };
    rc = libxl_userdata_retrieve(ctx, domid, "xl", &old_r->text,
                                 &old_r->length);
    if (rc || !old_r->length) goto out;

    /* The last assignment to a key is the one that counts. */
    xasprintf(&text, "%.*s\n%s = \"%s\"\n", old_r->length, old_r->text, key,
              value);
    rc = libxl_userdata_store(ctx, domid, "xl", (uint8_t *)text, strlen(text));

    free(text);

 out:
    if (rc) {
        fprintf(stderr, "Cannot amend the config that xl config-update has "
                "left for domain %u.\n", domid);
        free(old_r->text);
    }
    return rc;
}

void finish_updated_config(uint32_t domid, struct updated_config *old,
                           bool keep)
{
    if (!keep && old->length &&
        libxl_userdata_store(ctx, domid, "xl", old->text, old->length))
        fprintf(stderr, "Cannot restore the config that xl config-update has "
                "left: domain %u will take the new setting when it reboots.\n",
                domid);

    free(old->text);
}

static int show_node_affinity(uint32_t domid)
{
    bool is_explicit = false;
    int rc = libxl_domain_nodeaffinity_is_explicit(ctx, domid, &is_explicit);
    char *name, *nodes;

    if (rc && rc != ERROR_NI)
        return EXIT_FAILURE;

    name = libxl_domid_to_name(ctx, domid);
    nodes = format_node_affinity(domid);

    printf("%-32s %5s %-8s %s\n", "Name", "ID", "Explicit", "Node Affinity");
    printf("%-32s %5u %-8s %s\n", name ?: "-", domid,
           rc ? "unknown" : is_explicit ? "yes" : "no", nodes);

    free(nodes);
    free(name);
    return EXIT_SUCCESS;
}

static int store_choice(uint32_t domid, libxl_bitmap *nodemap,
                        enum nodelist_kind kind, const libxl_bitmap *auto_nodes)
{
    const bool automatic = nodelist_is_auto(kind);
    char *choice = format_choice(automatic ? auto_nodes : nodemap, automatic);
    struct updated_config updated;
    int rc;

    rc = amend_updated_config(domid, "node_affinity", choice, &updated);
    free(choice);
    if (rc) return rc;

    rc = libxl_domain_choose_nodeaffinity(ctx, domid, nodemap, !automatic);
    if (!rc && kind == NODELIST_AUTO_WITHIN)
        rc = libxl_domain_set_auto_nodes(ctx, domid, auto_nodes);

    finish_updated_config(domid, &updated, !rc);
    if (rc)
        fprintf(stderr, "Cannot set the node affinity of domain %u.\n", domid);

    return rc;
}

static int set_node_affinity(uint32_t domid, char **words, int nr_words)
{
    libxl_bitmap listed, holding, *nodemap = &listed;
    enum nodelist_kind kind;
    char *nodes = NULL;
    int rc = EXIT_FAILURE;

    libxl_bitmap_init(&listed);
    libxl_bitmap_init(&holding);

    kind = parse_nodes("node affinity", words, nr_words, &listed);
    if (kind == NODELIST_AUTO &&
        libxl_domain_get_auto_nodes(ctx, domid, &listed))
        goto out;

    if (nodelist_is_auto(kind)) {
        nodemap = &holding;
        if (libxl_domain_get_memory_nodes(ctx, domid, nodemap))
            goto out;
    }

    nodes = format_nodes(nodemap);

    if (dryrun_only)
        printf("nodemap: %s\n", nodes);
    else if (store_choice(domid, nodemap, kind, &listed))
        goto out;
    else
        printf("Node affinity of domain %u is now %s. "
               "Its memory stays where it is.\n", domid, nodes);

    rc = EXIT_SUCCESS;
 out:
    free(nodes);
    libxl_bitmap_dispose(&holding);
    libxl_bitmap_dispose(&listed);
    return rc;
}

int main_node_affinity(int argc, char **argv)
{
    int opt, nr_args = argc;
    uint32_t domid;

    /*
     * Hide the arguments after the domain from getopt: even "-1" is a node
     * list, not an option.
     */
    if (argc > 2 && argv[1][0] != '-')
        argc = 2;

    SWITCH_FOREACH_OPT(opt, "", NULL, "node-affinity", 1) {
        /* No options */
    }

    domid = require_domain(argv[optind++]);

    if (optind == nr_args)
        return show_node_affinity(domid);

    return set_node_affinity(domid, argv + optind, nr_args - optind);
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
