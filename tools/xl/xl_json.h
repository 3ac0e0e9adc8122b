/* SPDX-License-Identifier: LGPL-2.1-only */
#ifndef XL_JSON_H
#define XL_JSON_H

#include <yajl/yajl_gen.h>

#include <libxl.h>
#include <libxl_utils.h>

/*
 * json_begin() opens a JSON object.  json_end() prints it on stdout, and frees
 * the generator.
 */
yajl_gen json_begin(void);
void json_end(yajl_gen json);
/* As json_begin(), for an object that is printed on one line. */
yajl_gen json_begin_line(void);

/* Bytes that are not UTF-8 become U+FFFD.  The caller frees the result. */
char *valid_utf8(const char *text);

void json_text(yajl_gen json, const char *text);
void json_number(yajl_gen json, const char *key, uint64_t value);
void json_flag(yajl_gen json, const char *key, bool value);
void json_numbers(yajl_gen json, const char *key, const uint64_t *values,
                  int nr);
/* Leaves out the nodes from nr_nodes up. */
void json_nodes(yajl_gen json, const char *key, const libxl_bitmap *nodemap,
                int nr_nodes);

#endif /* XL_JSON_H */

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
