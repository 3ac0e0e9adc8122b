/* SPDX-License-Identifier: LGPL-2.1-only */
/*
 * Working out what a domain's config asks of the nodes, and which nodes the
 * domain gets on a given host.  Domain creation and placement prediction share
 * this code.
 */

#include "libxl_osdeps.h" /* must come before any other headers */

#include "libxl_internal.h"
#include "libxl_numa_config.h"
#include "libxl_numa_setting.h"

const libxl_bitmap *libxl__numa_hard_affinity(
    const libxl_domain_build_info *info)
{
    int i;

    for (i = 1; i < info->num_vcpu_hard_affinity; i++) {
        if (!libxl_bitmap_equal(&info->vcpu_hard_affinity[0],
                                &info->vcpu_hard_affinity[i], 0))
            return NULL;
    }

    return info->num_vcpu_hard_affinity ? &info->vcpu_hard_affinity[0] : NULL;
}

/*
 * Is libxl to choose the pnodes?  A pnode of 0 may mean node 0 or "not set", so
 * if every pnode is 0, numa_placement decides.
 */
static bool lacks_pnodes(const libxl_domain_build_info *info)
{
    int i;

    for (i = 0; i < info->num_vnuma_nodes; i++) {
        if (info->vnuma_nodes[i].pnode)
            return false;
    }

    return info->num_vnuma_nodes && libxl_defbool_val(info->numa_placement);
}

static bool is_automatic(const libxl_domain_build_info *info)
{
    /*
     * Vcpus with different hard affinities rule out automatic placement: each
     * needs memory on the nodes that it is pinned to.
     */
    return libxl_defbool_val(info->numa_placement) && !info->nodemap.size &&
           !info->cpumap.size && !info->num_vcpu_soft_affinity &&
           (!info->num_vcpu_hard_affinity || libxl__numa_hard_affinity(info));
}

/* A vcpu beyond the end of the list has every CPU. */
static bool some_vcpu_has(const libxl_bitmap *list, int nr, int vcpus, int cpu)
{
    int i;

    for (i = 0; i < nr; i++) {
        if (libxl_bitmap_test(&list[i], cpu))
            return true;
    }

    return nr < vcpus;
}

/* The node affinity that Xen will derive, once the domain has its vcpus. */
static int derived_nodes(libxl__gc *gc, const libxl_domain_config *d_config,
                         uint64_t *nodes_r)
{
    const libxl_domain_build_info *info = &d_config->b_info;
    uint64_t allowed = 0, preferred = 0;
    libxl_cputopology *cpus;
    libxl_bitmap pool;
    int cpu, nr_cpus, rc;

    cpus = libxl_get_cpu_topology(CTX, &nr_cpus);
    if (!cpus)
        return ERROR_FAIL;

    libxl_bitmap_init(&pool);
    rc = libxl__cpupool_cpus(gc, d_config->c_info.poolid, &pool);
    if (rc) goto out;

    libxl_for_each_set_bit(cpu, pool) {
        if (cpu >= nr_cpus || cpus[cpu].node >= NUMA_MAX_NODES ||
            !some_vcpu_has(info->vcpu_hard_affinity,
                           info->num_vcpu_hard_affinity, info->max_vcpus, cpu))
            continue;

        allowed |= NUMA_NODE(cpus[cpu].node);
        if (some_vcpu_has(info->vcpu_soft_affinity,
                          info->num_vcpu_soft_affinity, info->max_vcpus, cpu))
            preferred |= NUMA_NODE(cpus[cpu].node);
    }

    *nodes_r = preferred ?: allowed ?: NUMA_ALL_NODES;

 out:
    libxl_bitmap_dispose(&pool);
    libxl_cputopology_list_free(cpus, nr_cpus);
    return rc;
}

/* Skips a device that cannot be found: assigning it will report the error. */
static uint64_t device_nodes(libxl__gc *gc, const libxl_domain_config *d_config)
{
    uint64_t nodes = 0;
    int i;

    for (i = 0; i < d_config->num_pcidevs; i++) {
        libxl_device_pci pci = d_config->pcidevs[i];
        physdev_pci_device_t dev;
        uint32_t node;

        if (pci.name && libxl__pci_name2bdf(gc, &pci))
            continue;

        dev.seg = pci.domain;
        dev.bus = pci.bus;
        dev.devfn = PCI_DEVFN(pci.dev, pci.func);
        if (!xc_pcitopoinfo(CTX->xch, 1, &dev, &node) && node < NUMA_MAX_NODES)
            nodes |= NUMA_NODE(node);
    }

    return nodes;
}

int libxl__numa_request(libxl__gc *gc, libxl_domain_config *d_config,
                        numa_request *request)
{
    libxl_domain_build_info *info = &d_config->b_info;
    int i, rc;

    *request = (numa_request){
        .vcpus = min(libxl_bitmap_count_set(&info->avail_vcpus),
                     info->max_vcpus) ?: 1,
        /* Xen allocates a virtual node's memory on its pnode, or fails. */
        .whole = libxl_domain_config_has_strict_nodes(d_config) ||
                 lacks_pnodes(info),
        .devices = device_nodes(gc, d_config),
        .barred = ~libxl__auto_nodes(d_config),
    };

    rc = libxl__domain_need_memory_calculate(gc, info, &request->memkb);
    if (rc) return rc;

    for (i = 0; i < info->num_vnuma_nodes && !lacks_pnodes(info); i++) {
        const libxl_vnode_info *vnode = &info->vnuma_nodes[i];

        if (vnode->pnode >= NUMA_MAX_NODES) {
            LOG(ERROR, "Invalid pnode %"PRIu32" specified", vnode->pnode);
            return ERROR_VNUMA_CONFIG_INVALID;
        }
        request->nodes |= NUMA_NODE(vnode->pnode);
        request->exact_kb[vnode->pnode] += vnode->memkb;
    }

    if (request->nodes || is_automatic(info))
        return 0;

    request->nodes = libxl__nodes_to_mask(&info->nodemap);
    if (request->nodes && !libxl_bitmap_is_full(&info->nodemap))
        return 0;

    return derived_nodes(gc, d_config, &request->nodes);
}

/*
 * Gives each virtual node a pnode out of nodes, preferring one that has enough
 * free memory, and then the least load for each core.  Returns the pnodes used.
 */
static uint64_t assign_pnodes(libxl__gc *gc, libxl_domain_build_info *info,
                              const numa_host *host, uint64_t nodes)
{
    uint64_t used = 0;
    numa_choice *choice;
    numa_request *part;
    numa_host *left;
    int i, node;

    GCNEW(choice);
    GCNEW(part);
    GCNEW(left);
    *left = *host;
    left->eligible &= nodes;

    for (i = 0; i < info->num_vnuma_nodes; i++) {
        libxl_vnode_info *vnode = &info->vnuma_nodes[i];
        numa_domain load = { .vcpus = libxl_bitmap_count_set(&vnode->vcpus) };

        *part = (numa_request){ .memkb = vnode->memkb, .vcpus = 1 };
        numa_choose(left, part, choice);

        /*
         * If nothing fits, use the first node.  The build may still succeed, as
         * free_kb leaves out Xen's DMA reserve.
         */
        node = __builtin_ctzll(choice->best.nodes ?: nodes);
        vnode->pnode = node;
        used |= NUMA_NODE(node);

        load.nodes = load.busy_nodes = NUMA_NODE(node);
        load.busy = 1000 * load.vcpus;
        numa_add_load(left, &load, 1);
        numa_take(left, NUMA_NODE(node), vnode->memkb);
    }

    return used;
}

/* The least memory that the build needs.  request->memkb adds a margin. */
static uint64_t least_memkb(const libxl_domain_build_info *info)
{
    return info->target_memkb +
           (info->type == LIBXL_DOMAIN_TYPE_PV ? 0 : info->shadow_memkb);
}

static const char *strict_refusal(libxl__gc *gc,
                                  const libxl_domain_build_info *info,
                                  const numa_host *host, uint64_t nodes)
{
    uint64_t present = numa_present(host), free_kb = numa_free_kb(host, nodes);

    /* A domain that has all of the host's nodes cannot spill outside them. */
    if (!(present & ~nodes) || free_kb >= least_memkb(info))
        return NULL;

    return GCSPRINTF("Node memory is strict: %"PRIu64" MiB are needed, and "
                     "node(s) %s can give %"PRIu64" MiB",
                     DIV_ROUNDUP(least_memkb(info), 1024),
                     libxl__numa_nodes_text(gc, nodes & present),
                     free_kb / 1024);
}

static const char *pnode_refusal(libxl__gc *gc,
                                 const libxl_domain_build_info *info,
                                 const numa_host *host)
{
    uint64_t need_kb, free_kb;
    int i, node;

    /* A domain that is restored with a balloon needs less than their sizes. */
    if (info->target_memkb < info->max_memkb)
        return NULL;

    numa_for_each_node(node, numa_present(host)) {
        for (need_kb = i = 0; i < info->num_vnuma_nodes; i++)
            if (info->vnuma_nodes[i].pnode == node)
                need_kb += info->vnuma_nodes[i].memkb;

        free_kb = numa_free_kb(host, NUMA_NODE(node));
        if (need_kb > free_kb)
            return GCSPRINTF("Node memory is strict: %"PRIu64" MiB are needed "
                             "on pnode %d, which can give %"PRIu64" MiB",
                             DIV_ROUNDUP(need_kb, 1024), node, free_kb / 1024);
    }

    return NULL;
}

/* Xen knows nothing of closed nodes, and would spill to them. */
static const char *closed_refusal(libxl__gc *gc,
                                  const libxl_domain_build_info *info,
                                  const numa_request *request,
                                  const numa_host *host, uint64_t nodes)
{
    uint64_t free_kb = numa_free_kb(host, nodes);

    if (request->last_nodes ||
        (nodes &&
         !numa_spills_to(host, nodes, least_memkb(info), request->closed)))
        return NULL;

    return GCSPRINTF("Node(s) %s are closed to automatic placement: %"PRIu64
                     " MiB are needed, and the others that the domain may use "
                     "can give %"PRIu64" MiB",
                     libxl__numa_nodes_text(gc, request->closed),
                     DIV_ROUNDUP(least_memkb(info), 1024), free_kb / 1024);
}

/*
 * Chooses nodes for a domain that no set of nodes fits.  The build may still
 * succeed by using Xen's DMA reserve, so choose as if the domain needed only
 * the memory that is free.  A domain that may not spill gets every eligible
 * node.
 */
static uint64_t nodes_without_fit(libxl__gc *gc, const numa_request *request,
                                  const numa_host *host)
{
    numa_request *smaller;
    numa_choice *choice;

    if (request->whole)
        return host->eligible;

    GCNEW(choice);
    GCNEW(smaller);
    *smaller = *request;
    smaller->memkb = numa_free_kb(host, NUMA_ALL_NODES);
    numa_choose(host, smaller, choice);

    return choice->best.nodes;
}

int libxl__numa_decide(libxl__gc *gc, libxl_domain_config *d_config,
                       const numa_request *request, const numa_host *host,
                       libxl__numa_decision *d)
{
    libxl_domain_build_info *info = &d_config->b_info;
    uint32_t cores = 0;
    int node;

    memset(d, 0, sizeof(*d));
    d->nodes = request->nodes;

    if (!d->nodes) {
        numa_for_each_node(node, host->eligible)
            cores += host->node[node].cores;
        if (!cores && request->closed) {
            d->no_fit = true;
            d->refusal = closed_refusal(gc, info, request, host, 0);
            return 0;
        }
        if (!cores) {
            LOG(ERROR, "Hard affinity completely outside of domain's cpupool!");
            return ERROR_INVAL;
        }

        if (host->eligible & request->barred)
            LOG(WARN, "Placing the domain on any node: its cpupool and hard "
                "affinity have no CPU on the nodes that it is limited to");

        numa_choose(host, request, &d->choice);
        d->no_fit = !d->choice.best.nodes;
        d->nodes = d->choice.best.nodes ?: nodes_without_fit(gc, request, host);
    }

    if (lacks_pnodes(info))
        d->nodes = assign_pnodes(gc, info, host, d->nodes);

    if (libxl_domain_config_has_strict_nodes(d_config))
        d->refusal = strict_refusal(gc, info, host, d->nodes) ?:
                     pnode_refusal(gc, info, host);

    if (!d->refusal)
        d->refusal = closed_refusal(gc, info, request, host, d->nodes);

    return 0;
}

void libxl__numa_warn_of_striping(libxl__gc *gc, uint32_t domid,
                                  const libxl_domain_build_info *info,
                                  const numa_request *request,
                                  const numa_host *host)
{
    int listed = __builtin_popcountll(request->nodes);
    numa_request *whole;
    numa_choice *choice;
    numa_host *within;

    /* vNUMA, or an affinity for each vcpu, shows that the list is meant. */
    if (listed < 2 || !info->nodemap.size ||
        libxl_bitmap_is_full(&info->nodemap) || info->num_vnuma_nodes ||
        info->num_vcpu_soft_affinity ||
        (info->num_vcpu_hard_affinity && !libxl__numa_hard_affinity(info)))
        return;

    GCNEW(whole);
    GCNEW(choice);
    GCNEW(within);
    *whole = *request;
    whole->whole = true;
    *within = *host;
    within->eligible &= request->nodes;
    numa_choose(within, whole, choice);

    if (choice->best.nodes && __builtin_popcountll(choice->best.nodes) < listed)
        LOGD(WARN, domid, "Striping the memory over nodes %s leaves about 1/%d "
             "of it local, and node(s) %s could hold the domain.  To have "
             "placement choose among the nodes, start the list with \"auto,\"",
             libxl__numa_nodes_text(gc, request->nodes), listed,
             libxl__numa_nodes_text(gc, choice->best.nodes));
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
