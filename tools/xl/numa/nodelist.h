/* SPDX-License-Identifier: LGPL-2.1-only */
#ifndef XL_NODELIST_H
#define XL_NODELIST_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Sets of nodes are bit masks: Xen has no more than 64 nodes. */
#define NODELIST_MAX_NODES 64

enum nodelist_kind {
    NODELIST_INVALID,
    NODELIST_AUTO,
    NODELIST_ALL,
    NODELIST_NODES,
    NODELIST_AUTO_WITHIN,
};

static inline bool nodelist_is_auto(enum nodelist_kind kind)
{
    return kind == NODELIST_AUTO || kind == NODELIST_AUTO_WITHIN;
}

/*
 * Reads a list of nodes, as described in xl.cfg(5), on a host that has the
 * nodes in host.  For NODELIST_NODES, *nodes_r is a non-empty subset of host.
 * For NODELIST_AUTO_WITHIN, it has some node of host, and also has the nodes
 * that host lacks unless the list names those to choose from.
 * For NODELIST_INVALID, why holds the cause.
 */
enum nodelist_kind nodelist_parse(const char *text, uint64_t host,
                                  uint64_t *nodes_r, char *why, size_t why_len);

#endif /* XL_NODELIST_H */
