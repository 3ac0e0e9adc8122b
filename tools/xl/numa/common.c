/* SPDX-License-Identifier: LGPL-2.1-only */
/* Finding and naming domains, and ending a command. */

#include "numa/numa.h"

bool look_up_domain(const char *name_or_id, uint32_t *domid_r)
{
    int rc = libxl_domain_qualifier_to_domid(ctx, name_or_id, domid_r) ?:
             libxl_domain_get_numa(ctx, *domid_r, NULL);

    if (rc)
        fprintf(stderr, "%s: %s\n", name_or_id,
                rc == ERROR_INVAL || rc == ERROR_DOMAIN_NOTFOUND
                ? "no such domain" : "cannot look the domain up");

    return !rc;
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

int exit_status(bool failed)
{
    if (fflush(stdout) || ferror(stdout)) {
        perror("Cannot write the output");
        failed = true;
    }

    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
