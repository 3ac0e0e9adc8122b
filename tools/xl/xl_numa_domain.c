/* SPDX-License-Identifier: LGPL-2.1-only */
/* Finding and naming domains, for the NUMA commands. */

#include <ctype.h>
#include <stdlib.h>

#include <libxl.h>
#include <libxl_utils.h>
#include <libxlutil.h>

#include "xl.h"
#include "xl_numa_domain.h"

/* libxl_domain_info() would log an error of its own. */
static bool exists(uint32_t domid)
{
    int nr = 0;
    libxl_dominfo *list = libxl_list_domain(ctx, &nr);
    bool found = false;
    int i;

    for (i = 0; i < nr; i++)
        found |= list[i].domid == domid;

    libxl_dominfo_list_free(list, nr);
    return found;
}

bool look_up_domain(const char *name_or_id, uint32_t *domid_r)
{
    if (!libxl_domain_qualifier_to_domid(ctx, name_or_id, domid_r) &&
        exists(*domid_r))
        return true;

    fprintf(stderr, "%s: no such domain\n", name_or_id);
    return false;
}

uint32_t require_domain(const char *name_or_id)
{
    uint32_t domid;

    if (!look_up_domain(name_or_id, &domid))
        exit(EXIT_FAILURE);

    return domid;
}

/* Replaces control characters, so that a name cannot forge a log line. */
void print_domain(FILE *out, const char *before, uint32_t domid)
{
    char *name = libxl_domid_to_name(ctx, domid);
    const char *c;

    fprintf(out, "%sdomain %u (", before, domid);
    for (c = name ?: "-"; *c; c++)
        fputc(iscntrl((unsigned char)*c) ? '?' : *c, out);
    fputc(')', out);

    free(name);
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
