/* SPDX-License-Identifier: LGPL-2.1-only */
/*
 * Giving a new x86 guest a socket for each virtual node.  Otherwise its sockets
 * have the size of the host's.  On AMD it takes a socket for one cache, and
 * Linux warns, and taints itself, if that spans nodes.
 */

#include "numa/change/change.h"

enum { EAX, EBX, ECX };

/* Does the config's cpuid= set a register that gives the size of a socket? */
static bool has_own_topology(const libxl_domain_build_info *info)
{
    const struct xc_xend_cpuid *e = info->cpuid ? info->cpuid->cpuid : NULL;

    for (; e && e->leaf != XEN_CPUID_INPUT_UNUSED; e++) {
        if ((e->leaf == 1 && e->policy[EBX]) ||
            (e->leaf == 4 && e->policy[EAX]) ||
            (e->leaf == 0x80000008 && e->policy[ECX]))
            return true;
    }

    return false;
}

/* Desktop editions of Windows leave the CPUs of any further socket unused. */
#define WINDOWS_SOCKETS 2

static bool is_windows(const libxl_domain_build_info *info)
{
    return info->type == LIBXL_DOMAIN_TYPE_HVM &&
           (libxl_defbool_val(info->u.hvm.viridian) ||
            !libxl_bitmap_is_empty(&info->u.hvm.viridian_enable));
}

int libxl__vnuma_set_sockets(libxl__gc *gc, uint32_t domid,
                             const libxl_domain_build_info *info)
{
    uint8_t *vnode_of, *ids;
    int i, vcpu, bits;

    /* Other firmware than our hvmloader may assume the default APIC IDs. */
    if (!info->num_vnuma_nodes || info->num_vnuma_nodes > VNUMA_MAX_NODES ||
        has_own_topology(info) ||
        (info->type == LIBXL_DOMAIN_TYPE_HVM && info->u.hvm.firmware))
        return 0;

    GCNEW_ARRAY(vnode_of, info->max_vcpus);
    GCNEW_ARRAY(ids, info->max_vcpus);
    for (i = 0; i < info->num_vnuma_nodes; i++) {
        for (vcpu = 0; vcpu < info->max_vcpus; vcpu++) {
            if (libxl_bitmap_test(&info->vnuma_nodes[i].vcpus, vcpu))
                vnode_of[vcpu] = i;
        }
    }

    bits = vnuma_apic_ids(vnode_of, info->max_vcpus, ids);
    for (vcpu = 0; vcpu < info->max_vcpus; vcpu++) {
        if (!bits || (is_windows(info) && ids[vcpu] >> bits >= WINDOWS_SOCKETS))
            return 0;
    }

    if (!xc_domain_set_sockets(CTX->xch, domid, bits, ids, info->max_vcpus))
        return 0;

    if (errno == EOPNOTSUPP) {
        LOGD(WARN, domid, "This hypervisor cannot give each virtual node a "
             "socket of its own");
        return 0;
    }

    LOGED(ERROR, domid, "Cannot give each virtual node a socket");
    return ERROR_FAIL;
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
