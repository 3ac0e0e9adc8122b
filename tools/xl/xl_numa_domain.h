/* SPDX-License-Identifier: LGPL-2.1-only */
#ifndef XL_NUMA_DOMAIN_H
#define XL_NUMA_DOMAIN_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/*
 * Unlike find_domain(), these also check that an id is in use.  Both print an
 * error if there is no such domain, and require_domain() then exits.
 */
bool look_up_domain(const char *name_or_id, uint32_t *domid_r);
uint32_t require_domain(const char *name_or_id);

/* Prints before, and then such as "domain 3 (web)". */
void print_domain(FILE *out, const char *before, uint32_t domid);

#endif /* XL_NUMA_DOMAIN_H */

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
