/* SPDX-License-Identifier: LGPL-2.1-only */
/* Virtual nodes in xl: vnuma="auto", and printing them. */

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

#include <libxl.h>
#include <libxl_utils.h>
#include <libxlutil.h>

#include "xl.h"
#include "xl_parse.h"
#include "xl_utils.h"
#include "xl_vnuma.h"

static bool auto_by_default;

static bool is_auto(const char *where, const char *value)
{
    char *word;
    bool result;

    trim(isspace, value, &word);
    result = !strcasecmp(word, "auto");

    if (!result && *word && strcasecmp(word, "none")) {
        fprintf(stderr, "Invalid vnuma%s: \"%s\" is neither \"auto\" nor "
                "\"none\"\n", where, word);
        exit(EXIT_FAILURE);
    }

    free(word);
    return result;
}

/*
 * The value of vnuma= if it is one word, alone or in a list.  It is "none" for
 * any other list, and NULL if the key is absent.
 */
static const char *vnuma_word(XLU_Config *config)
{
    XLU_ConfigList *list;
    const char *value;
    int nr;

    if (!xlu_cfg_get_list(config, "vnuma", &list, &nr, 1))
        return (nr == 1 ? xlu_cfg_get_listitem(list, 0) : NULL) ?: "none";

    return xlu_cfg_get_string(config, "vnuma", &value, 1) ? NULL : value;
}

void parse_default_vnuma(XLU_Config *config)
{
    auto_by_default = is_auto(" in xl.conf", vnuma_word(config) ?: "none");
}

void parse_auto_vnuma(XLU_Config *config, libxl_domain_config *d_config)
{
    const char *word = vnuma_word(config);

    if ((word ? is_auto("", word) : auto_by_default) &&
        libxl_domain_config_set_auto_vnuma(ctx, d_config, word))
        exit(EXIT_FAILURE);
}

void restore_vnuma_memory(libxl_domain_build_info *b_info)
{
    uint64_t memkb = 0;
    int i;

    for (i = 0; i < b_info->num_vnuma_nodes; i++)
        memkb += b_info->vnuma_nodes[i].memkb;

    if (memkb)
        b_info->target_memkb = b_info->max_memkb = memkb;
}

static void json_vcpus(yajl_gen json, const libxl_bitmap *vcpus)
{
    json_nodes(json, "vcpus", vcpus, vcpus->size * 8);
}

void print_vnuma_layout(const libxl_domain_build_info *b_info)
{
    int i, j;

    for (i = 0; i < b_info->num_vnuma_nodes; i++) {
        const libxl_vnode_info *vnode = &b_info->vnuma_nodes[i];

        printf("Virtual node %d: node %"PRIu32", %"PRIu64" MiB, VCPUs ", i,
               vnode->pnode, vnode->memkb / 1024);
        print_bitmap(vnode->vcpus.map, b_info->max_vcpus, stdout);
        for (j = 0; j < vnode->num_distances; j++)
            printf("%s%"PRIu32, j ? "," : ", distances ", vnode->distances[j]);
        printf("\n");
    }
}

void json_vnuma_layout(yajl_gen json, const libxl_domain_build_info *b_info)
{
    int i, j;

    json_text(json, "vnodes");
    yajl_gen_array_open(json);

    for (i = 0; i < b_info->num_vnuma_nodes; i++) {
        const libxl_vnode_info *vnode = &b_info->vnuma_nodes[i];

        yajl_gen_map_open(json);
        json_number(json, "node", vnode->pnode);
        json_vcpus(json, &vnode->vcpus);
        json_number(json, "size_memkb", vnode->memkb);
        json_text(json, "distances");
        yajl_gen_array_open(json);
        for (j = 0; j < vnode->num_distances; j++)
            yajl_gen_integer(json, vnode->distances[j]);
        yajl_gen_array_close(json);
        yajl_gen_map_close(json);
    }

    yajl_gen_array_close(json);
}

void print_pnodes(const libxl_domain_vnodes *list)
{
    int i;

    if (!list->num_vnodes)
        printf(" -");

    for (i = 0; i < list->num_vnodes; i++)
        printf("%c%"PRIu32, i ? ',' : ' ', list->vnodes[i].pnode);
}

void json_vnodes(yajl_gen json, const libxl_domain_vnodes *list)
{
    int i;

    json_text(json, "vnodes");
    yajl_gen_array_open(json);

    for (i = 0; i < list->num_vnodes; i++) {
        const libxl_vnode_locality *vnode = &list->vnodes[i];

        yajl_gen_map_open(json);
        json_number(json, "node", vnode->pnode);
        json_vcpus(json, &vnode->vcpus);
        json_numbers(json, "memkb", vnode->memkb, vnode->num_memkb);
        yajl_gen_map_close(json);
    }

    yajl_gen_array_close(json);
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
