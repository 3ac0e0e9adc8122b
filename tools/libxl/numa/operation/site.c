/* SPDX-License-Identifier: LGPL-2.1-only */
/* What a new guest's config asks of the nodes, and which nodes it gets. */

#include "numa/operation/operation.h"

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
static uint64_t derived_nodes(const libxl__numa_host *host,
                              const libxl_domain_config *d_config)
{
    const numa_pool *pool = libxl__numa_pool(host, d_config->c_info.poolid);
    const libxl_domain_build_info *info = &d_config->b_info;
    uint64_t allowed = 0, preferred = 0;
    int cpu;

    for (cpu = 0; cpu < host->nr_cpus; cpu++) {
        if (!libxl_bitmap_test(&pool->cpus, cpu) ||
            !some_vcpu_has(info->vcpu_hard_affinity,
                           info->num_vcpu_hard_affinity, info->max_vcpus, cpu))
            continue;

        allowed |= host->cpus[cpu].node;
        if (some_vcpu_has(info->vcpu_soft_affinity,
                          info->num_vcpu_soft_affinity, info->max_vcpus, cpu))
            preferred |= host->cpus[cpu].node;
    }

    return preferred ?: allowed ?: NUMA_ALL_NODES;
}

int libxl__numa_device_node(libxl__gc *gc, libxl_device_pci *pci)
{
    physdev_pci_device_t dev;
    uint32_t node;

    if (pci->name && libxl__pci_name2bdf(gc, pci))
        return -1;

    dev = (physdev_pci_device_t){ pci->domain, pci->bus,
                                  PCI_DEVFN(pci->dev, pci->func) };
    return !xc_pcitopoinfo(CTX->xch, 1, &dev, &node) && node < NUMA_MAX_NODES
           ? node : -1;
}

/* Skips a device that cannot be found: assigning it will report the error. */
static uint64_t device_nodes(libxl__gc *gc, const libxl_domain_config *d_config)
{
    uint64_t nodes = 0;
    int i, node;

    for (i = 0; i < d_config->num_pcidevs; i++) {
        libxl_device_pci pci = d_config->pcidevs[i];

        node = libxl__numa_device_node(gc, &pci);
        nodes |= node < 0 ? 0 : NUMA_NODE(node);
    }

    return nodes;
}

/* Vcpus with different hard affinities each need memory where they are. */
static bool is_automatic(const libxl_domain_build_info *info)
{
    return libxl_defbool_val(info->numa_placement) && !info->nodemap.size &&
           !info->cpumap.size && !info->num_vcpu_soft_affinity &&
           (!info->num_vcpu_hard_affinity || libxl__numa_hard(info));
}

/* How much memory to count on for a virtual node of this size. */
static uint64_t vnode_kb(const numa_site *site, uint64_t memkb)
{
    const libxl_domain_build_info *info = &site->d_config->b_info;

    /* Its balloon may have taken all from this one.  The stream will say. */
    if (site->restoring)
        return numa_less(memkb,
                         numa_less(info->max_memkb, info->target_memkb));

    return (double)memkb * info->target_memkb / info->max_memkb;
}

/* Stock Xen cannot let virtual nodes spill, so they are not its default. */
static bool wants_vnuma(libxl__gc *gc, const libxl__numa_host *host,
                        const numa_site *site)
{
    const libxl_domain_build_info *info = &site->d_config->b_info;

    if (site->wishes.vnuma != NUMA_VNUMA_DEFAULT)
        return site->wishes.vnuma == NUMA_VNUMA_AUTO;

    /* A full nodemap asks for no placement and no preference. */
    return !CTX->no_default_vnuma && host->has_figures &&
           !info->num_vnuma_nodes &&
           libxl_bitmap_count_set(&info->nodemap) < libxl_get_max_nodes(CTX);
}

int libxl__numa_describe(libxl__gc *gc, const libxl__numa_host *host,
                         libxl_domain_config *d_config, uint32_t domid,
                         bool restoring, numa_site *site)
{
    libxl_domain_build_info *info = &d_config->b_info;
    numa_request *asked = &site->asked;
    int i;

    site->d_config = d_config;
    site->domid = domid;
    site->restoring = restoring;
    site->wishes = libxl__numa_wishes(d_config);
    site->lacks_pnodes = info->num_vnuma_nodes &&
                         !libxl__vnuma_names_pnodes(info);
    if (!restoring && wants_vnuma(gc, host, site)) {
        site->against_vnuma = libxl__numa_against_vnuma(
            d_config, site->wishes.vnuma == NUMA_VNUMA_AUTO);
        site->may_lay_out = !site->against_vnuma;
    }

    asked->vcpus = min(libxl_bitmap_count_set(&info->avail_vcpus),
                       info->max_vcpus) ?: 1;
    asked->devices = device_nodes(gc, d_config);
    asked->barred = ~site->wishes.auto_nodes;
    asked->striped = !site->may_lay_out && !info->num_vnuma_nodes;
    asked->whole = site->wishes.strict || site->lacks_pnodes;

    for (i = 0; i < info->num_vnuma_nodes && !site->lacks_pnodes; i++) {
        const libxl_vnode_info *vnode = &info->vnuma_nodes[i];

        if (vnode->pnode >= NUMA_MAX_NODES) {
            LOG(ERROR, "Invalid pnode %"PRIu32" specified", vnode->pnode);
            return ERROR_VNUMA_CONFIG_INVALID;
        }
        asked->nodes |= NUMA_NODE(vnode->pnode);
        asked->exact_kb[vnode->pnode] += vnode_kb(site, vnode->memkb);
    }

    if (info->num_vnuma_nodes > VNUMA_MAX_NODES) {
        LOG(ERROR, "A domain can have at most %d virtual nodes",
            VNUMA_MAX_NODES);
        return ERROR_VNUMA_CONFIG_INVALID;
    }

    if (!asked->nodes && !is_automatic(info)) {
        asked->nodes = libxl__numa_mask(&info->nodemap);
        if (!asked->nodes || asked->nodes == NUMA_ALL_NODES)
            asked->nodes = derived_nodes(host, d_config);
    }

    return libxl__domain_need_memory_calculate(gc, info, &asked->memkb);
}

static int lay_out(const numa_site *site, const numa_host *view, uint64_t nodes,
                   vnuma_share shares_r[NUMA_MAX_NODES])
{
    const libxl_domain_build_info *info = &site->d_config->b_info;
    vnuma_guest guest = {
        .memkb = info->max_memkb,
        .need_kb = site->request.memkb,
        .first_kb = info->video_memkb + LARGE_PAGE_KB,
        .vcpus = 1,
        .max_vcpus = info->max_vcpus,
    };
    int i;

    for (i = 1; i < info->max_vcpus; i++)
        guest.vcpus += libxl_bitmap_test(&info->avail_vcpus, i);

    return vnuma_lay_out(view, nodes & view->eligible, &guest, shares_r);
}

uint64_t libxl__numa_needed(libxl__gc *gc, const numa_host *view,
                            numa_request request, uint64_t nodes)
{
    numa_choice *choice;
    numa_host *within;

    *GCNEW(within) = *view;
    within->eligible &= nodes;
    request.whole = true;
    numa_choose(within, &request, GCNEW(choice));

    return choice->best.nodes;
}

void libxl__numa_survey(libxl__gc *gc, const libxl__numa_host *host,
                        numa_site *site)
{
    const libxl_domain_config *d_config = site->d_config;
    numa_request *request = &site->request;
    const vnuma_share *share = site->vnodes;
    numa_host *possible;
    int nr;

    *request = site->asked;
    site->view = *libxl__numa_view(gc, host, d_config->c_info.poolid,
                                   libxl__numa_hard(&d_config->b_info),
                                   site->domid);

    /*
     * A rebooting guest needs no closed node if dom0 can make room elsewhere.
     */
    possible = libxl__numa_with_spare(gc, host, &site->view);
    numa_limit(possible, request, host->closed);
    site->view.eligible = possible->eligible;

    /* By default, a list of more nodes than the guest needs stripes it. */
    site->fewer = numa_weight(request->nodes) < 2 ? 0 :
                  libxl__numa_needed(gc, possible, *request, request->nodes);
    if (site->fewer == request->nodes)
        site->fewer = 0;
    site->lays_out = site->may_lay_out &&
                     (site->wishes.vnuma == NUMA_VNUMA_AUTO || !site->fewer);
    if (!site->lays_out)
        return;

    /* Virtual nodes should not spill, but that is no reason to fail. */
    site->may_spill = !request->whole;
    request->whole |= numa_free_kb(possible, request->nodes ?:
                                   possible->eligible) >= request->memkb;

    /*
     * Without these, the layout would follow what dom0 happens to leave free.
     */
    if (!request->nodes)
        numa_choose(possible, request, &site->choice);
    nr = lay_out(site, possible, request->nodes ?: site->choice.best.nodes,
                 site->vnodes);

    for (; nr > 1 && share < site->vnodes + nr; share++)
        request->exact_kb[share->pnode] = 2 * LARGE_PAGE_KB +
            (double)share->memkb * request->memkb / d_config->b_info.max_memkb;
}

/* Takes the virtual nodes from the config, and maps them if it does not. */
static void list_vnodes(libxl__gc *gc, numa_site *site)
{
    const libxl_domain_build_info *info = &site->d_config->b_info;
    const int nr = site->nr_vnodes = info->num_vnuma_nodes;
    const uint64_t nodes = site->nodes & site->view.eligible ?: site->nodes;
    vnuma_part *parts;
    int i, j;

    GCNEW_ARRAY(parts, nr);
    for (i = 0; i < nr; i++) {
        const libxl_vnode_info *vnode = &info->vnuma_nodes[i];

        parts[i].pnode = site->lacks_pnodes ? -1 : vnode->pnode;
        parts[i].memkb = vnode_kb(site, vnode->memkb);
        parts[i].vcpus = libxl_bitmap_count_set(&vnode->vcpus);
        parts[i].allowed = nodes;
        for (j = 0; j < nr && j < vnode->num_distances; j++)
            parts[i].distance[j] = vnode->distances[j];
    }

    if (site->lacks_pnodes)
        vnuma_map(&site->view, nodes, true, parts, nr);

    for (site->nodes = i = 0; i < nr; i++) {
        site->vnodes[i] = (vnuma_share){ parts[i].pnode,
                                         .memkb = info->vnuma_nodes[i].memkb };
        site->nodes |= NUMA_NODE(parts[i].pnode);
    }
}

/* Says why the guest cannot be built, if nodes lack what it must have there. */
static const char *strict_lack(libxl__gc *gc, const numa_site *site,
                               uint64_t nodes, uint64_t need_kb)
{
    const uint64_t free_kb = numa_free_kb(&site->view, nodes);

    return free_kb >= need_kb ? NULL :
           GCSPRINTF("Node memory is strict: %"PRIu64" MiB are needed, and "
                     "node(s) %s can give %"PRIu64" MiB",
                     DIV_ROUNDUP(need_kb, KB_A_MIB),
                     libxl__numa_text(gc, nodes),
                     free_kb / KB_A_MIB);
}

static const char *refusal(libxl__gc *gc, const numa_site *site)
{
    const libxl_domain_build_info *info = &site->d_config->b_info;
    const uint64_t present = numa_present(&site->view);
    /* The least that the build needs.  request.memkb adds a margin. */
    const uint64_t least_kb = info->target_memkb +
        (info->type == LIBXL_DOMAIN_TYPE_PV ? 0 : info->shadow_memkb);
    uint64_t strict_kb[NUMA_MAX_NODES] = { 0 };
    const char *why = NULL;
    int i;

    /* A guest that is rebooting is not lost for the sake of its settings. */
    if (site->request.last_nodes)
        return NULL;

    /* A guest that has all of the host's nodes cannot spill outside them. */
    if (site->wishes.strict && site->nodes && (present & ~site->nodes))
        why = strict_lack(gc, site, site->nodes & present, least_kb);

    for (i = 0; i < site->nr_vnodes && !site->lays_out && !why; i++) {
        const vnuma_share *vnode = &site->vnodes[i];

        if (site->wishes.strict_vnodes >> i & 1)
            why = strict_lack(gc, site, NUMA_NODE(vnode->pnode),
                              strict_kb[vnode->pnode] +=
                              vnode_kb(site, vnode->memkb));
    }

    /* Xen knows nothing of closed nodes, and would spill to them. */
    if (why || (site->nodes && !numa_spills_to(&site->view, site->nodes,
                                               least_kb, site->request.closed)))
        return why;

    return GCSPRINTF("Node(s) %s are closed to automatic placement: %"PRIu64
                     " MiB are needed, and the others that the domain may use "
                     "can give %"PRIu64" MiB",
                     libxl__numa_text(gc, site->request.closed),
                     DIV_ROUNDUP(least_kb, KB_A_MIB),
                     numa_free_kb(&site->view, site->nodes) / KB_A_MIB);
}

static int choose(libxl__gc *gc, numa_site *site)
{
    const numa_host *view = &site->view;
    numa_request smaller = site->request;
    numa_choice *choice;
    uint32_t cores = 0;
    int node;

    numa_for_each_node(node, view->eligible)
        cores += view->node[node].cores;
    if (!cores && !site->request.closed) {
        LOG(ERROR, "Hard affinity completely outside of domain's cpupool!");
        return ERROR_INVAL;
    }

    if (view->eligible & site->request.barred)
        LOG(WARN, "Placing the domain on any node: its cpupool and hard "
            "affinity have no CPU on the nodes that it is limited to");

    numa_choose(view, &site->request, &site->choice);
    if (!site->choice.best.nodes && site->may_spill) {
        smaller.whole = site->request.whole = false;
        numa_choose(view, &site->request, &site->choice);
    }

    site->nodes = site->choice.best.nodes;
    site->no_fit = !site->nodes;
    if (site->nodes || !cores)
        return 0;

    /*
     * The build may still succeed from Xen's DMA reserve, so choose as if it
     * needed only what is free.  A guest that may not spill gets every node.
     */
    smaller.memkb = numa_free_kb(view, NUMA_ALL_NODES);
    numa_choose(view, &smaller, GCNEW(choice));
    site->nodes = smaller.whole ? view->eligible : choice->best.nodes;

    return 0;
}

void libxl__numa_take(numa_host *left, uint64_t nodes, uint64_t memkb,
                      uint64_t taken_kb[NUMA_MAX_NODES])
{
    int node;

    for (node = 0; node < NUMA_MAX_NODES; node++)
        taken_kb[node] += left->node[node].free_kb;

    numa_take_nearby(left, nodes, numa_take(left, nodes, memkb));

    for (node = 0; node < NUMA_MAX_NODES; node++)
        taken_kb[node] -= left->node[node].free_kb;
}

int libxl__numa_decide(libxl__gc *gc, numa_site *site)
{
    uint64_t rest_kb = site->request.memkb;
    numa_host *left;
    int i, rc;

    site->nodes = site->request.nodes;
    site->nr_vnodes = 0;

    rc = site->nodes ? 0 : choose(gc, site);
    if (rc) return rc;

    if (site->nodes && site->d_config->b_info.num_vnuma_nodes) {
        list_vnodes(gc, site);
    } else if (site->lays_out && !site->no_fit &&
               numa_weight(site->nodes & site->view.eligible) > 1) {
        i = lay_out(site, &site->view, site->nodes, site->vnodes);
        site->nr_vnodes = i > 1 ? i : 0;
        if (!i)
            LOGD(WARN, site->domid, "The domain gets no virtual nodes, as it "
                 "cannot be shared out over nodes %s",
                 libxl__numa_text(gc, site->nodes & site->view.eligible));
    }

    site->refusal = refusal(gc, site);

    /* Xen would stripe over nodes without CPUs too, but can spill to them. */
    site->first_nodes = numa_with_cores(&site->view, site->nodes);
    if (site->request.nodes || site->nr_vnodes || !site->first_nodes ||
        numa_spills_to(&site->view, site->first_nodes, rest_kb, ~site->nodes))
        site->first_nodes = site->nodes;

    *GCNEW(left) = site->view;
    memset(site->take_kb, 0, sizeof(site->take_kb));
    for (i = 0; i < site->nr_vnodes; i++) {
        const uint64_t memkb = vnode_kb(site, site->vnodes[i].memkb);

        libxl__numa_take(left, NUMA_NODE(site->vnodes[i].pnode), memkb,
                         site->take_kb);
        rest_kb = numa_less(rest_kb, memkb);
    }
    libxl__numa_take(left, site->first_nodes, rest_kb, site->take_kb);

    return 0;
}

/* Gives the virtual node so many more of the vcpus that are online, or not. */
static void take_vcpus(const libxl_domain_build_info *info, bool online,
                       uint32_t nr, int *next, libxl_vnode_info *vnode)
{
    for (; nr && *next < info->max_vcpus; ++*next) {
        if ((!*next || libxl_bitmap_test(&info->avail_vcpus, *next)) != online)
            continue;

        libxl_bitmap_set(&vnode->vcpus, *next);
        nr--;
    }
}

void libxl__numa_write_vnodes(libxl__gc *gc, const numa_site *site)
{
    libxl_domain_build_info *info = &site->d_config->b_info;
    const int nr = site->nr_vnodes;
    int i, j, next_online = 0, next_offline = 0;

    if (site->lays_out && nr) {
        info->vnuma_nodes = libxl__calloc(NOGC, nr, sizeof(*info->vnuma_nodes));
        info->num_vnuma_nodes = nr;
        libxl__numa_wish_auto_vnuma(gc, site->d_config);
    }

    for (i = 0; i < nr; i++) {
        const vnuma_share *share = &site->vnodes[i];
        const uint8_t *distance = site->view.distance[share->pnode];
        libxl_vnode_info *vnode = &info->vnuma_nodes[i];

        vnode->pnode = share->pnode;
        if (!site->lays_out)
            continue;

        vnode->memkb = share->memkb;
        libxl_bitmap_alloc(CTX, &vnode->vcpus, info->max_vcpus);
        take_vcpus(info, true, share->vcpus, &next_online, vnode);
        take_vcpus(info, false, share->max_vcpus - share->vcpus, &next_offline,
                   vnode);

        /* Firmware's table may have a node nearer to another than to itself. */
        vnode->distances = libxl__calloc(NOGC, nr, sizeof(*vnode->distances));
        vnode->num_distances = nr;
        for (j = 0; j < nr; j++)
            vnode->distances[j] = max(distance[site->vnodes[j].pnode],
                                      distance[share->pnode]);
    }
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
