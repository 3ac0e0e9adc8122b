/* SPDX-License-Identifier: LGPL-2.1-only */
/*
 * The list of closed nodes.  Its file holds their numbers, with commas between
 * them.  It is written under the placement lock, so a placement either sees a
 * node closed, or has published its choice by the time that the node is closed.
 */

#include "libxl_osdeps.h" /* must come before any other headers */

#include "libxl_internal.h"
#include "libxl_numa_closed.h"
#include "libxl_numa_lock.h"

#define CLOSED_FILE XEN_LIB_DIR "/numa-closed-nodes"
#define SEPARATORS  ", \t\r\n"

uint64_t libxl__closed_nodes(libxl__gc *gc)
{
    uint64_t nodes = 0;
    char *word, *rest, *end;
    void *data = NULL;
    int length = 0;

    if (libxl_read_file_contents(CTX, CLOSED_FILE, &data, &length) || !length)
        return 0;

    rest = libxl__strndup(gc, data, length);
    free(data);

    while ((word = strsep(&rest, SEPARATORS))) {
        unsigned long node = strtoul(word, &end, 10);

        if (*end || node >= NUMA_MAX_NODES)
            LOG(WARN, "Ignoring \"%.24s\" in "CLOSED_FILE": it is not a node",
                word);
        else if (*word)
            nodes |= NUMA_NODE(node);
    }

    return nodes;
}

int libxl_get_closed_nodes(libxl_ctx *ctx, libxl_bitmap *nodemap_r)
{
    GC_INIT(ctx);
    int rc;

    rc = libxl__mask_to_nodes(gc, libxl__closed_nodes(gc), nodemap_r);

    GC_FREE;
    return rc;
}

int libxl_set_nodes_closed(libxl_ctx *ctx, const libxl_bitmap *nodemap,
                           bool closed)
{
    GC_INIT(ctx);
    uint64_t nodes = libxl__nodes_to_mask(nodemap), list;
    libxl__placement_lock lock = { 0 };
    const char *text;
    int rc;

    libxl__placement_lock_briefly(gc, &lock);

    list = libxl__closed_nodes(gc);
    list = closed ? list | nodes : list & ~nodes;
    text = GCSPRINTF("%s\n", libxl__numa_nodes_text(gc, list));
    rc = libxl__replace_file(gc, CLOSED_FILE, text, strlen(text));

    libxl__placement_unlock(&lock);
    GC_FREE;
    return rc;
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
