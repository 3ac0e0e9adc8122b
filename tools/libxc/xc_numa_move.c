/* SPDX-License-Identifier: LGPL-2.1-only */
/* Moving a domain's pages between NUMA nodes. */

#include "xc_private.h"

int xc_domain_numa_move_timed(xc_interface *xch, uint32_t domid,
                              struct xen_domctl_numa_move *move,
                              uint64_t *stall_ns)
{
    struct xen_domctl domctl = {
        .cmd = XEN_DOMCTL_numa_move,
        .domain = domid,
        .u.numa_move_timed = { .move = *move, .stall_ns = UINT64_MAX },
    };
    int rc = do_domctl(xch, &domctl);

    *move = domctl.u.numa_move_timed.move;
    *stall_ns = domctl.u.numa_move_timed.stall_ns;

    if ( rc < 0 && errno == ENOSYS )
        errno = EOPNOTSUPP;

    return rc;
}

int xc_domain_numa_move(xc_interface *xch, uint32_t domid,
                        struct xen_domctl_numa_move *move)
{
    uint64_t stall_ns;

    return xc_domain_numa_move_timed(xch, domid, move, &stall_ns);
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
