/* SPDX-License-Identifier: LGPL-2.1-only */
/* Lists of NUMA nodes, as people write them.  Needs nothing from libxl. */

#include <ctype.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "nodelist.h"

#define SPACE     " \t\r\n"
#define SEPARATOR SPACE ","
#define QUOTED    24 /* Characters of the input that a message repeats. */

struct reader {
    const char *at;
    uint64_t host;
    char *why;
    size_t why_len;
};

static bool __attribute__((format(printf, 2, 3)))
fail(struct reader *r, const char *fmt, ...)
{
    va_list ap;

    va_start(ap, fmt);
    vsnprintf(r->why, r->why_len, fmt, ap);
    va_end(ap);

    return false;
}

static bool junk(struct reader *r, const char *from)
{
    return fail(r, "\"%.*s\" is not a node, a range of nodes or \"all\"",
                QUOTED, from);
}

/* Consumes word, in any case and after any space, if it comes next. */
static bool take(struct reader *r, const char *word)
{
    const char *at = r->at + strspn(r->at, SPACE);

    if (strncasecmp(at, word, strlen(word)))
        return false;

    r->at = at + strlen(word);
    return true;
}

static bool read_node(struct reader *r, const char *item, unsigned int *node_r)
{
    const char *digits = r->at + strspn(r->at, SPACE);
    unsigned long node;
    char *end;

    if (!isdigit((unsigned char)*digits))
        return junk(r, item);

    node = strtoul(digits, &end, 10);
    r->at = end;

    if (node >= NODELIST_MAX_NODES)
        return fail(r, "%.*s%s is too large for a node number",
                    end - digits > QUOTED ? QUOTED : (int)(end - digits),
                    digits, end - digits > QUOTED ? "..." : "");

    *node_r = node;
    return true;
}

static bool read_range(struct reader *r, const char *item, uint64_t *nodes)
{
    unsigned int first = 0, last, node;

    if (!read_node(r, item, &first))
        return false;

    last = first;
    if (take(r, "-") && !read_node(r, item, &last))
        return false;

    if (last < first)
        return fail(r, "the range %u-%u is reversed", first, last);

    for (node = first; node <= last; node++) {
        if (!(r->host >> node & 1))
            return fail(r, "there is no node %u", node);
        *nodes |= UINT64_C(1) << node;
    }

    return true;
}

enum nodelist_kind nodelist_parse(const char *text, uint64_t host,
                                  uint64_t *nodes_r, char *why, size_t why_len)
{
    struct reader r = { text, host, why, why_len };
    uint64_t added = 0, removed = 0;
    bool bracket = take(&r, "["), all = false, automatic = false;

    for (;;) {
        const char *item = r.at += strspn(r.at, SEPARATOR);
        bool negated;

        if (bracket && take(&r, "]")) {
            bracket = false;
            continue;
        }
        if (!*item)
            break;

        negated = take(&r, "^");
        if (!take(&r, "node:"))
            take(&r, "nodes:");

        if (r.at == item && take(&r, "auto")) {
            automatic = true;
        } else if (take(&r, "all")) {
            *(negated ? &removed : &added) |= host;
            all = true;
        } else if (!read_range(&r, item, negated ? &removed : &added)) {
            return NODELIST_INVALID;
        }

        if (*r.at && !strchr(SEPARATOR "]", *r.at)) {
            junk(&r, item);
            return NODELIST_INVALID;
        }
    }

    /* On a larger host, "auto,^1" is to leave out only node 1. */
    *nodes_r = (automatic && (all || !added) ? UINT64_MAX : added) & ~removed;

    if (bracket)
        fail(&r, "\"[\" is not closed");
    else if (removed && !added && !automatic)
        fail(&r, "the set of nodes is empty; to leave nodes out, "
             "start with \"auto,\" or \"all,\"");
    else if (!(*nodes_r & host))
        fail(&r, "the set of nodes is empty");
    else if (automatic)
        return added || removed ? NODELIST_AUTO_WITHIN : NODELIST_AUTO;
    else
        return all && !removed ? NODELIST_ALL : NODELIST_NODES;

    return NODELIST_INVALID;
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
