/* SPDX-License-Identifier: LGPL-2.1-only */
/* Warning when pinning or a cpupool parts a guest's vCPUs from its memory. */

#include "numa/numa.h"

/* In thousandths of its memory. */
#define LEAST_LOSS 50

static libxl_numa_findings noted;
static uint32_t noted_domid;
static bool has_noted;

static int check(libxl_numa_findings *findings_r)
{
    return libxl_numa_check(ctx, &noted_domid, noted_domid != INVALID_DOMID,
                            true, findings_r);
}

void note_findings(uint32_t domid)
{
    libxl_numa_findings_init(&noted);
    noted_domid = domid;
    has_noted = !check(&noted);
}

static uint32_t remote_before(uint32_t domid)
{
    int i;

    for (i = 0; i < noted.num_findings; i++) {
        if (noted.findings[i].domid == domid)
            return noted.findings[i].remote;
    }

    return 0;
}

void warn_if_parted(void)
{
    const libxl_numa_finding *f;
    libxl_numa_findings now;

    libxl_numa_findings_init(&now);
    if (has_noted)
        check(&now);

    for (f = now.findings; f < now.findings + now.num_findings; f++) {
        if (f->remote >= remote_before(f->domid) + LEAST_LOSS)
            print_finding(stderr, "Warning: ", f);
    }

    libxl_numa_findings_dispose(&now);
    libxl_numa_findings_dispose(&noted);
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
