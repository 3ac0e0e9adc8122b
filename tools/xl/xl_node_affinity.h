/* SPDX-License-Identifier: LGPL-2.1-only */
#ifndef XL_NODE_AFFINITY_H
#define XL_NODE_AFFINITY_H

#include <stdio.h>

#include <libxl.h>
#include <libxlutil.h>

#include "xl_nodelist.h"

/*
 * Parses the node list in words[] into nodemap, which is full for NODELIST_ALL
 * and untouched for NODELIST_AUTO.  If the list is not valid on this host,
 * prints "Invalid <what>: ..." and exits.
 */
enum nodelist_kind parse_nodes(const char *what, char *const *words,
                               int nr_words, libxl_bitmap *nodemap);

/* Reads node_affinity=.  Exits if it is not valid. */
void parse_node_affinity(XLU_Config *config, libxl_domain_config *d_config);

/*
 * After "xl config-update", the next reboot uses that command's file, and not
 * libxl's stored configuration.  So a later setting has to go into both.
 *
 * If the domain has such a file, amend_updated_config() adds an assignment to
 * it.  After it succeeds, call finish_updated_config(), which puts the old text
 * back if keep is false.  Both functions print their errors.
 */
struct updated_config {
    uint8_t *text;
    int length;
};

int amend_updated_config(uint32_t domid, const char *key, const char *value,
                         struct updated_config *old_r);
void finish_updated_config(uint32_t domid, struct updated_config *old,
                           bool keep);

/* These return a node list as text, which the caller frees. */
char *format_nodes(const libxl_bitmap *nodemap);
char *format_node_affinity(uint32_t domid);
/* As a value of node_affinity=.  With automatic, nodemap is the auto nodes. */
char *format_choice(const libxl_bitmap *nodemap, bool automatic);

#endif /* XL_NODE_AFFINITY_H */

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
