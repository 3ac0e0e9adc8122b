/* SPDX-License-Identifier: LGPL-2.1-only */
/* Writing the JSON of the NUMA commands. */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <libxl.h>
#include <libxl_json.h>

#include "xl_json.h"

/*
 * yajl's errors are ignored: with valid arguments, it fails only when out of
 * memory.
 */
void json_text(yajl_gen json, const char *text)
{
    yajl_gen_string(json, (const unsigned char *)text, strlen(text));
}

void json_number(yajl_gen json, const char *key, uint64_t value)
{
    json_text(json, key);
    yajl_gen_integer(json, value);
}

void json_numbers(yajl_gen json, const char *key, const uint64_t *values,
                  int nr)
{
    json_text(json, key);
    yajl_gen_array_open(json);
    while (nr--)
        yajl_gen_integer(json, *values++);
    yajl_gen_array_close(json);
}

void json_nodes(yajl_gen json, const char *key, const libxl_bitmap *nodemap,
                int nr_nodes)
{
    int node;

    json_text(json, key);
    yajl_gen_array_open(json);
    libxl_for_each_set_bit(node, *nodemap) {
        if (node < nr_nodes)
            yajl_gen_integer(json, node);
    }
    yajl_gen_array_close(json);
}

yajl_gen json_begin(void)
{
    yajl_gen json = libxl_yajl_gen_alloc(NULL);

    if (!json) {
        fprintf(stderr, "unable to allocate JSON generator\n");
        exit(EXIT_FAILURE);
    }

    yajl_gen_map_open(json);
    return json;
}

void json_end(yajl_gen json)
{
    const unsigned char *text;
    libxl_yajl_length length;

    yajl_gen_map_close(json);
    yajl_gen_get_buf(json, &text, &length);
    fwrite(text, 1, length, stdout);
    yajl_gen_free(json);
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
