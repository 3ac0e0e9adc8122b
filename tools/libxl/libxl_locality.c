/* SPDX-License-Identifier: LGPL-2.1-only */
/* Reading how near to home a domain is. */

#include "libxl_osdeps.h" /* must come before any other headers */

#include "libxl_internal.h"

int libxl__numa_call_failed(libxl__gc *gc, uint32_t domid, const char *what)
{
    if (errno == EOPNOTSUPP)
        return ERROR_NI;
    if (errno == ESRCH)
        return ERROR_DOMAIN_NOTFOUND;

    LOGED(ERROR, domid, "%s", what);
    return ERROR_FAIL;
}

int libxl__numa_stats(libxl__gc *gc, uint32_t domid, uint32_t scope,
                      uint32_t index, uint64_t *figures, uint32_t nr)
{
    if (xc_domain_numa_stats(CTX->xch, domid, scope, index, figures, nr) >= 0)
        return 0;

    /* That is Xen's answer to a scope that it does not have. */
    if (errno == EINVAL)
        return ERROR_NI;

    return libxl__numa_call_failed(gc, domid, "Reading NUMA figures");
}

int libxl_vcpu_get_locality(libxl_ctx *ctx, uint32_t domid, uint32_t vcpuid,
                            libxl_vcpu_locality *locality_r)
{
    GC_INIT(ctx);
    uint64_t figures[XEN_NUMA_VCPU_HOME_NS + 1];
    int rc;

    rc = libxl__numa_stats(gc, domid, XEN_NUMA_SCOPE_VCPU, vcpuid, figures,
                           ARRAY_SIZE(figures));
    if (rc) goto out;

    locality_r->run_time = figures[XEN_NUMA_VCPU_RUN_NS];
    locality_r->home_time = figures[XEN_NUMA_VCPU_HOME_NS];
    locality_r->away_time = figures[XEN_NUMA_VCPU_AWAY_NS];
    locality_r->moves = figures[XEN_NUMA_VCPU_MOVES];

 out:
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
