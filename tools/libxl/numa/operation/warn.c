/* SPDX-License-Identifier: LGPL-2.1-only */
/* Saying what will slow a new guest down where it has been placed. */

#include "numa/operation/operation.h"

static void warn_of_striping(libxl__gc *gc, const numa_site *site)
{
    const libxl_domain_build_info *info = &site->d_config->b_info;
    const uint64_t nodes = site->asked.nodes;

    /* vNUMA, or an affinity for each vcpu, shows that the list is meant. */
    if (!nodes || libxl__numa_mask(&info->nodemap) != nodes ||
        site->nr_vnodes || info->num_vcpu_soft_affinity ||
        (info->num_vcpu_hard_affinity && !libxl__numa_hard(info)))
        return;

    if (site->fewer)
        LOGD(WARN, site->domid,
             "Striping the memory over nodes %s leaves about "
             "1/%d of it local, and node(s) %s could hold the domain.  To have "
             "placement choose among the nodes, start the list with \"auto,\"",
             libxl__numa_text(gc, nodes), numa_weight(nodes),
             libxl__numa_text(gc, site->fewer));
}

static void warn_of_no_vnodes(libxl__gc *gc, const numa_site *site)
{
    const numa_host *view = &site->view;

    if (!site->against_vnuma ||
        (numa_weight(site->nodes) == 1 &&
         numa_free_kb(view, site->nodes) >= site->request.memkb))
        return;

    if (numa_weight(libxl__numa_needed(gc, view, site->request,
                                       NUMA_ALL_NODES)) > 1)
        LOGD(WARN, site->domid, "The domain needs several nodes, but cannot "
             "have virtual nodes with %s", site->against_vnuma);
}

static void warn_of_unequal_vnodes(libxl__gc *gc, const numa_site *site)
{
    const vnuma_share *first = site->vnodes, *share;
    const char *list = "";
    bool equal = true;

    for (share = first; share < first + site->nr_vnodes; share++) {
        /* Sizes are in whole 2 MiB pages, and one takes what is left over. */
        equal &= share->vcpus == first->vcpus &&
                 max(share->memkb, first->memkb) -
                 min(share->memkb, first->memkb) < 2 * LARGE_PAGE_KB;
        list = GCSPRINTF("%s%s%"PRIu32" vcpus and %"PRIu64" MiB on node "
                         "%"PRIu32, list, *list ? ", " : "", share->vcpus,
                         share->memkb / KB_A_MIB, share->pnode);
    }

    if (!equal && site->lays_out)
        LOGD(WARN, site->domid, "The vcpus and the free memory do not allow "
             "equal virtual nodes: %s", list);
}

const char *libxl__numa_far_device(libxl__gc *gc, const numa_host *view,
                                   uint64_t nodes, libxl_device_pci pci)
{
    const int node = libxl__numa_device_node(gc, &pci);

    if (node < 0 || (numa_near(view, nodes) & NUMA_NODE(node)))
        return NULL;

    return GCSPRINTF("PCI device %04x:%02x:%02x.%x is on node %d, far from the "
                     "domain's node(s) %s", pci.domain, pci.bus, pci.dev,
                     pci.func, node, libxl__numa_text(gc, nodes));
}

static void warn_of_far_devices(libxl__gc *gc, const numa_site *site)
{
    const libxl_domain_config *d_config = site->d_config;
    const char *text;
    int i;

    if (!site->nodes ||
        !(site->asked.devices & ~numa_near(&site->view, site->nodes)))
        return;

    for (i = 0; i < d_config->num_pcidevs; i++) {
        text = libxl__numa_far_device(gc, &site->view, site->nodes,
                                      d_config->pcidevs[i]);
        if (text)
            LOGD(WARN, site->domid, "%s", text);
    }
}

void libxl__numa_warn_of_site(libxl__gc *gc, const numa_site *site)
{
    warn_of_striping(gc, site);
    warn_of_no_vnodes(gc, site);
    warn_of_unequal_vnodes(gc, site);
    warn_of_far_devices(gc, site);
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
