/* SPDX-License-Identifier: LGPL-2.1-only */
/* The keys about NUMA nodes in a domain's config file. */

#include "numa/numa.h"

static void parse_node_affinity(XLU_Config *config,
                                libxl_domain_config *d_config)
{
    static const char key[] = "node_affinity";
    libxl_domain_build_info *b_info = &d_config->b_info;
    enum nodelist_kind kind;
    XLU_ConfigList *list;
    const char *value;
    char *text = NULL;
    int i, nr;

    if (!xlu_cfg_get_list(config, key, &list, &nr, 1)) {
        /* An item that is itself a list has no text. */
        for (text = xstrdup(""), i = 0; i < nr; i++) {
            string_realloc_append(&text,
                                  xlu_cfg_get_listitem(list, i) ?: "[...]");
            string_realloc_append(&text, ",");
        }
    } else if (!xlu_cfg_get_string(config, key, &value, 0)) {
        text = xstrdup(value);
    } else {
        return;
    }

    kind = parse_nodes(key, &text, 1, &b_info->nodemap);
    if (kind == NODELIST_AUTO_WITHIN) {
        libxl_domain_config_set_auto_nodes(ctx, d_config, &b_info->nodemap);
        libxl_bitmap_dispose(&b_info->nodemap);
    } else if (kind != NODELIST_AUTO) {
        libxl_defbool_set(&b_info->numa_placement, false);
    }

    free(text);
}

/* Is text one of the words for yes?  It must be one of those or one for no. */
static bool parse_either(const char *key, const char *text,
                         const char *const words[][2])
{
    const char *const (*pair)[2];
    char *word;
    int yes;

    trim(isspace, text, &word);

    for (pair = words; (*pair)[0]; pair++) {
        for (yes = 0; yes < 2; yes++) {
            if (!strcasecmp(word, (*pair)[yes])) {
                free(word);
                return yes;
            }
        }
    }

    fprintf(stderr, "Invalid %s: \"%s\" is neither \"%s\" nor \"%s\"\n", key,
            word, words[0][0], words[0][1]);
    exit(EXIT_FAILURE);
}

/* The key's value, or NULL if it is absent. */
static const char *value_of(XLU_Config *config, const char *key)
{
    const char *value = "a list";

    return xlu_cfg_get_string(config, key, &value, 1) == ESRCH ? NULL : value;
}

bool parse_node_balance(const char *text)
{
    return parse_either("node_balance", text, (const char *const [][2]){
        { "0", "1" }, { "no", "yes" }, { "off", "on" }, { "false", "true" }, {}
    });
}

/* Is the edit distance between the strings a and b at most edits? */
static bool is_within(const char *a, const char *b, int edits)
{
    while (*a && *a == *b)
        a++, b++;

    if (!*a && !*b)
        return true;

    return edits && ((*a && is_within(a + 1, b, edits - 1)) ||
                     (*b && is_within(a, b + 1, edits - 1)) ||
                     (*a && *b && is_within(a + 1, b + 1, edits - 1)));
}

/* xl ignores the keys that it does not know, so this can only be a warning. */
static void warn_of_near_miss(const char *source, const char *name)
{
    static const struct {
        const char *key, *like;
    } keys[] = {
        { "node_affinity", "node_affinity" },
        { "node_affinity", "numa_affinity" },
        { "node_affinity", "numa_node_affinity" },
        { "node_memory",   "node_memory" },
        { "node_memory",   "numa_memory" },
        { "node_balance",  "node_balance" },
        { "node_balance",  "numa_balance" },
    };
    int i;

    for (i = 0; i < sizeof(keys) / sizeof(*keys); i++) {
        if (!is_within(name, keys[i].like, 2))
            continue;

        if (strcmp(name, keys[i].key))
            fprintf(stderr, "%s: warning: ignoring the unknown key `%s'. Did "
                    "you mean `%s'?\n", source, name, keys[i].key);
        return;
    }
}

/* As for any key, += joins two strings: "0" and "1" would mean node 01. */
static void check_join(const char *source, const char *before,
                       const char *joined)
{
    const char *added = joined + strlen(before);

    if (!*before || !isalnum((unsigned char)added[-1]) ||
        !isalnum((unsigned char)*added))
        return;

    fprintf(stderr,
            "%s: Invalid node_affinity: += joins \"%s\" and \"%s\" into "
            "\"%s\". To add nodes, write += \",%s\" or use lists.\n", source,
            before, added, joined, added);
    exit(EXIT_FAILURE);
}

static void catch_slips(const XLU_Config *config, const char *source)
{
    const char *name, *value, *joined = NULL;
    bool overridden = false;
    enum XLU_Operation op;
    int i;

    for (i = 0; (name = xlu_cfg_get_setting(config, i, &op, &value)); i++) {
        warn_of_near_miss(source, name);

        if (overridden || strcmp(name, "node_affinity"))
            continue;

        if (joined && value)
            check_join(source, value, joined);
        joined = value;
        overridden = op == XLU_OP_ASSIGNMENT;
    }
}

void parse_node_keys(XLU_Config *config, const char *source,
                     libxl_domain_config *d_config)
{
    static const char *const modes[][2] = { { "preferred", "strict" }, {} };
    const char *value;

    catch_slips(config, source);
    parse_node_affinity(config, d_config);

    value = value_of(config, "node_memory");
    if (value && parse_either("node_memory", value, modes))
        libxl_domain_config_set_strict_nodes(ctx, d_config, NULL);

    value = value_of(config, "node_balance");
    if (value)
        libxl_domain_config_set_node_balance(ctx, d_config,
                                             parse_node_balance(value));
}

static const char *const vnuma_words[][2] = {
    { "none", "auto" }, { "", "auto" }, {}
};

/*
 * The value of vnuma= if it is one word, alone or in a list.  It is "none" for
 * any other list, and NULL if the key is absent.
 */
static const char *vnuma_word(XLU_Config *config)
{
    XLU_ConfigList *list;
    int nr;

    if (!xlu_cfg_get_list(config, "vnuma", &list, &nr, 1))
        return (nr == 1 ? xlu_cfg_get_listitem(list, 0) : NULL) ?: "none";

    return value_of(config, "vnuma");
}

bool parse_default_vnuma(XLU_Config *config)
{
    return parse_either("vnuma in xl.conf", vnuma_word(config) ?: "auto",
                        vnuma_words);
}

void parse_auto_vnuma(XLU_Config *config, libxl_domain_config *d_config)
{
    const char *word = vnuma_word(config);

    if (word && !d_config->b_info.num_vnuma_nodes &&
        libxl_domain_config_set_vnuma(ctx, d_config,
                                      parse_either("vnuma", word, vnuma_words)))
        exit(EXIT_FAILURE);
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
