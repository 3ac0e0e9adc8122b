/* SPDX-License-Identifier: LGPL-2.1-only */
/* Catching typing mistakes in node_affinity= and node_memory=. */

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include <libxl.h>
#include <libxlutil.h>

#include "xl.h"
#include "xl_parse.h"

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

    fprintf(stderr, "%s: Invalid node_affinity: += joins \"%s\" and \"%s\" into "
            "\"%s\". To add nodes, write += \",%s\" or use lists.\n", source,
            before, added, joined, added);
    exit(EXIT_FAILURE);
}

void check_node_keys(const XLU_Config *config, const char *source)
{
    const char *name, *value, *joined = NULL;
    bool overridden = false;
    enum XLU_Operation op;
    int i;

    for (i = 0; (name = xlu_cfg_get_setting(config, i, &op, &value, NULL));
         i++) {
        warn_of_near_miss(source, name);

        if (overridden || strcmp(name, "node_affinity"))
            continue;

        if (joined && value)
            check_join(source, value, joined);
        joined = value;
        overridden = op == XLU_OP_ASSIGNMENT;
    }
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
