/* SPDX-License-Identifier: LGPL-2.1-only */
/* Reading a domain's NUMA figures. */

#include "xc_private.h"

int xc_domain_numa_stats(xc_interface *xch, uint32_t domid, uint32_t scope,
                         uint32_t index, uint64_t *figures, uint32_t nr)
{
    struct xen_domctl domctl = {
        .cmd = XEN_DOMCTL_get_numa_stats,
        .domain = domid,
        .u.numa_stats = { .scope = scope, .index = index, .nr = nr },
    };
    DECLARE_HYPERCALL_BOUNCE(figures, nr * sizeof(*figures),
                             XC_HYPERCALL_BUFFER_BOUNCE_BOTH);
    int rc;

    if ( nr )
        memset(figures, 0, nr * sizeof(*figures));

    if ( xc_hypercall_bounce_pre(xch, figures) )
        return -1;

    set_xen_guest_handle(domctl.u.numa_stats.figures, figures);
    rc = do_domctl(xch, &domctl);

    xc_hypercall_bounce_post(xch, figures);

    /* Flask answers EPERM to a command that it does not know. */
    if ( rc < 0 && (errno == ENOSYS || errno == EPERM) )
        errno = EOPNOTSUPP;

    return rc < 0 ? -1 : domctl.u.numa_stats.nr;
}

static int domain_flag(xc_interface *xch, uint32_t domid, unsigned int which)
{
    uint64_t figures[XEN_NUMA_DOMAIN_SCHEDULED + 1];

    if ( xc_domain_numa_stats(xch, domid, XEN_NUMA_SCOPE_DOMAIN, 0, figures,
                              ARRAY_SIZE(figures)) < 0 )
        return -1;

    return !!figures[which];
}

int xc_domain_node_affinity_is_explicit(xc_interface *xch, uint32_t domid)
{
    return domain_flag(xch, domid, XEN_NUMA_DOMAIN_EXPLICIT);
}

int xc_domain_node_affinity_is_scheduled(xc_interface *xch, uint32_t domid)
{
    int rc = domain_flag(xch, domid, XEN_NUMA_DOMAIN_SCHEDULED);

    return rc < 0 && errno == EOPNOTSUPP ? 0 : rc;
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
