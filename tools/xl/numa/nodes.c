/* SPDX-License-Identifier: LGPL-2.1-only */
/* Lists of this host's nodes, to and from text. */

#include "numa/numa.h"

/* Node numbers can have gaps. */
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

static uint64_t to_mask(const libxl_bitmap *nodemap)
{
    uint64_t nodes = 0;
    int node;

    for (node = 0; node < NODELIST_MAX_NODES; node++)
        nodes |= (uint64_t)libxl_bitmap_test(nodemap, node) << node;

    return nodes;
}

/* Returns start, and then each range of nodes after a comma and mark. */
static char *format_ranges(const char *start, const char *mark, uint64_t nodes)
{
    char *text = xstrdup(start), item[16];
    int first, last;

    while (nodes) {
        first = last = __builtin_ctzll(nodes);
        while ((nodes &= nodes - 1) && __builtin_ctzll(nodes) == last + 1)
            last++;

        snprintf(item, sizeof(item), last > first ? "%s%s%d-%d" : "%s%s%d",
                 *text ? "," : "", mark, first, last);
        string_realloc_append(&text, item);
    }

    return text;
}

char *format_nodes(const libxl_bitmap *nodemap)
{
    const uint64_t nodes = to_mask(nodemap) & host_nodes();

    return nodes == host_nodes() ? xstrdup("all") :
           !nodes ? xstrdup("none") : format_ranges("", "", nodes);
}

char *format_choice(const libxl_bitmap *nodemap, bool automatic)
{
    const uint64_t nodes = to_mask(nodemap);

    if (!automatic && nodes == UINT64_MAX)
        return xstrdup("all");

    /* Only a list that leaves nodes out has those that the host lacks. */
    if (automatic && (nodes & ~host_nodes()))
        return format_ranges("auto", "^", host_nodes() & ~nodes);

    return format_ranges(automatic ? "auto" : "", "", nodes & host_nodes());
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
    char why[128], *text = xstrdup("");
    enum nodelist_kind kind;
    uint64_t nodes;
    int i;

    for (i = 0; i < nr_words; i++) {
        string_realloc_append(&text, i ? " " : "");
        string_realloc_append(&text, words[i]);
    }

    kind = nodelist_parse(text, host_nodes(), &nodes, why, sizeof(why));
    free(text);

    if (kind == NODELIST_INVALID) {
        fprintf(stderr, "Invalid %s: %s. This host's nodes: %s\n",
                what, why, format_ranges("", "", host_nodes()));
        exit(EXIT_FAILURE);
    }

    if (kind == NODELIST_AUTO)
        return kind;

    libxl_bitmap_alloc(ctx, nodemap, NODELIST_MAX_NODES);
    for (i = 0; i < NODELIST_MAX_NODES; i++) {
        if (kind == NODELIST_ALL || nodes >> i & 1)
            libxl_bitmap_set(nodemap, i);
    }

    return kind;
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
