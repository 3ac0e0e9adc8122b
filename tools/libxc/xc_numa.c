/* SPDX-License-Identifier: LGPL-2.1-only */
/* The domctls about a domain's NUMA nodes that stock Xen lacks. */

#include "xc_private.h"

static int numa_domctl(xc_interface *xch, struct xen_domctl *domctl)
{
    int rc = do_domctl(xch, domctl);

    /* Flask answers EPERM to a command that it does not know. */
    if ( rc < 0 && (errno == ENOSYS || errno == EPERM) )
        errno = EOPNOTSUPP;

    return rc;
}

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
    rc = numa_domctl(xch, &domctl);

    xc_hypercall_bounce_post(xch, figures);

    return rc < 0 ? -1 : domctl.u.numa_stats.nr;
}

int xc_domain_claim_memory(xc_interface *xch, uint32_t domid,
                           xen_memory_claim_t *claims, uint32_t nr,
                           uint16_t seconds, const xen_domain_handle_t heir)
{
    struct xen_domctl domctl = {
        .cmd = XEN_DOMCTL_claim_memory,
        .domain = domid,
        .u.claim_memory = { .nr_claims = nr, .seconds = seconds },
    };
    DECLARE_HYPERCALL_BOUNCE(claims, nr * sizeof(*claims),
                             XC_HYPERCALL_BUFFER_BOUNCE_IN);
    int rc;

    if ( heir )
    {
        domctl.u.claim_memory.flags = XEN_CLAIM_MEMORY_HEIR;
        memcpy(domctl.u.claim_memory.heir, heir, sizeof(xen_domain_handle_t));
    }

    if ( xc_hypercall_bounce_pre(xch, claims) )
        return -1;

    set_xen_guest_handle(domctl.u.claim_memory.claims, claims);
    rc = numa_domctl(xch, &domctl);

    xc_hypercall_bounce_post(xch, claims);

    return rc;
}

int xc_domain_numa_move(xc_interface *xch, uint32_t domid,
                        struct xen_domctl_numa_move *move)
{
    struct xen_domctl domctl = {
        .cmd = XEN_DOMCTL_numa_move,
        .domain = domid,
        .u.numa_move = *move,
    };
    int rc = numa_domctl(xch, &domctl);

    *move = domctl.u.numa_move;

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
