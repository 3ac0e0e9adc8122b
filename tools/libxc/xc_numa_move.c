/* SPDX-License-Identifier: LGPL-2.1-only */
/* Moving a domain's pages between NUMA nodes. */

#include "xc_private.h"

int xc_domain_numa_move(xc_interface *xch, uint32_t domid,
                        struct xen_domctl_numa_move *move)
{
    struct xen_domctl domctl = {
        .cmd = XEN_DOMCTL_numa_move,
        .domain = domid,
        .u.numa_move = *move,
    };
    int rc = do_domctl(xch, &domctl);

    *move = domctl.u.numa_move;

    if ( rc < 0 && errno == ENOSYS )
        errno = EOPNOTSUPP;

    return rc;
}

/*
 * Local variables:
 * mode: C
 * c-file-style: "BSD"
 * c-basic-offset: 4
 * tab-width: 4
 * indent-tabs-mode: nil
 * End:
 */
