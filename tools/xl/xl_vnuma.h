/* SPDX-License-Identifier: LGPL-2.1-only */
#ifndef XL_VNUMA_H
#define XL_VNUMA_H

#include <libxlutil.h>

#include "xl_json.h"

/* Read vnuma= in xl.conf, and in a domain's config.  They exit if invalid. */
void parse_default_vnuma(XLU_Config *config);
/* Call this last: whether "auto" can work depends on other keys. */
void parse_auto_vnuma(XLU_Config *config, libxl_domain_config *d_config);

/*
 * For a reboot: undoes "xl mem-set" and "xl mem-max" if the config lists
 * virtual nodes.  libxl builds those only with exactly their own memory.
 */
void restore_vnuma_memory(libxl_domain_build_info *b_info);

/* The virtual nodes that a domain would get, for "xl numa-place". */
void print_vnuma_layout(const libxl_domain_build_info *b_info);
void json_vnuma_layout(yajl_gen json, const libxl_domain_build_info *b_info);

/* The virtual nodes that a domain has, for "xl numa-list". */
void print_pnodes(const libxl_domain_vnodes *list);
void json_vnodes(yajl_gen json, const libxl_domain_vnodes *list);

#endif /* XL_VNUMA_H */

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
