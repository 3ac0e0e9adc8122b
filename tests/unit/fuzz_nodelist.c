/* SPDX-License-Identifier: LGPL-2.1-only */
/* For libFuzzer: the first 8 bytes are the host's nodes, the rest is the list. */
#include <assert.h>
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "numa/nodelist.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char why[128] = "", plain[4 * NODELIST_MAX_NODES], *end = plain, *text;
    uint64_t host, nodes = 0, again = 0;
    enum nodelist_kind kind;

    if ( size < sizeof(host) )
        return 0;
    memcpy(&host, data, sizeof(host));
    host |= 1;
    text = strndup((const char *)data + sizeof(host), size - sizeof(host));

    kind = nodelist_parse(text, host, &nodes, why, sizeof(why));
    assert((kind == NODELIST_INVALID) == !!*why);

    for ( char *c = text; *c; c++ )
        *c = toupper((unsigned char)*c);
    assert(nodelist_parse(text, host, &again, why, sizeof(why)) == kind);

    if ( kind == NODELIST_AUTO_WITHIN )
        assert((nodes & host) && again == nodes);

    if ( kind == NODELIST_NODES )
    {
        assert(nodes && !(nodes & ~host) && again == nodes);

        for ( int node = 0; node < NODELIST_MAX_NODES; node++ )
            if ( nodes >> node & 1 )
                end += sprintf(end, "%d,", node);
        assert(nodelist_parse(plain, host, &again, why, sizeof(why)) == kind);
        assert(again == nodes);
    }

    free(text);

    return 0;
}
