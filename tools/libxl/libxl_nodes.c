/* SPDX-License-Identifier: LGPL-2.1-only */
/* Converting sets of nodes, and reading a domain's NUMA figures from Xen. */

#include "libxl_osdeps.h" /* must come before any other headers */

#include "libxl_internal.h"
#include "libxl_nodes.h"

uint64_t libxl__nodes_to_mask(const libxl_bitmap *nodemap)
{
    uint64_t nodes = 0;
    int node;

    for (node = 0; node < NUMA_MAX_NODES; node++)
        nodes |= (uint64_t)libxl_bitmap_test(nodemap, node) << node;

    return nodes;
}

int libxl__mask_to_nodes(libxl__gc *gc, uint64_t nodes, libxl_bitmap *nodemap)
{
    int node, rc;

    rc = libxl_node_bitmap_alloc(CTX, nodemap, 0);
    if (rc) return rc;

    numa_for_each_node(node, nodes)
        libxl_bitmap_set(nodemap, node);

    return 0;
}

const char *libxl__numa_nodes_text(libxl__gc *gc, uint64_t nodes)
{
    const char *text = "";
    int node;

    numa_for_each_node(node, nodes)
        text = GCSPRINTF("%s%s%d", text, *text ? "," : "", node);

    return text;
}

int libxl__cpupool_cpus(libxl__gc *gc, uint32_t poolid, libxl_bitmap *cpus_r)
{
    xc_cpupoolinfo_t *info = xc_cpupool_getinfo(CTX->xch, poolid);
    int rc = ERROR_FAIL;

    if (info && info->cpupool_id == poolid)
        rc = libxl_cpu_bitmap_alloc(CTX, cpus_r, 0);
    else
        LOG(ERROR, "Cannot read cpupool %"PRIu32, poolid);

    if (!rc)
        memcpy(cpus_r->map, info->cpumap, cpus_r->size);

    if (info)
        xc_cpupool_infofree(CTX->xch, info);
    return rc;
}

static char **find_setting(const libxl_domain_config *d_config, const char *key)
{
    char **pair;

    for (pair = d_config->c_info.xsdata; pair && pair[0]; pair += 2) {
        if (!strcmp(pair[0], key))
            return pair;
    }

    return NULL;
}

const char *libxl__config_setting(const libxl_domain_config *d_config,
                                  const char *key)
{
    char **pair = find_setting(d_config, key);

    return pair && pair[1] ? pair[1] : "";
}

void libxl__config_set_setting(libxl__gc *gc, libxl_domain_config *d_config,
                               const char *key, const char *value)
{
    libxl_key_value_list *list = &d_config->c_info.xsdata;
    int used = 2 * libxl_key_value_list_length(list);
    char **pair = find_setting(d_config, key);

    if (pair) {
        free(pair[0]);
        free(pair[1]);
        used -= 2;
        memmove(pair, pair + 2, (*list + used + 1 - pair) * sizeof(*pair));
    }

    if (!value)
        return;

    *list = libxl__realloc(NOGC, *list, (used + 3) * sizeof(**list));
    (*list)[used] = libxl__strdup(NOGC, key);
    (*list)[used + 1] = libxl__strdup(NOGC, value);
    (*list)[used + 2] = NULL;
}

const char *libxl__numa_xs_path(libxl__gc *gc, uint32_t domid, const char *key)
{
    return GCSPRINTF("%s/numa/%s", libxl__xs_libxl_path(gc, domid), key);
}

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

    /* Xen returns EINVAL for a scope that it does not know. */
    if (errno == EINVAL)
        return ERROR_NI;

    return libxl__numa_call_failed(gc, domid, "Cannot read NUMA figures");
}

int libxl__numa_domain_nodes(libxl__gc *gc, uint32_t domid, uint64_t *nodes_r)
{
    libxl_bitmap nodemap;
    int rc;

    libxl_bitmap_init(&nodemap);

    rc = libxl_node_bitmap_alloc(CTX, &nodemap, 0);
    if (rc) goto out;

    if (xc_domain_node_getaffinity(CTX->xch, domid, nodemap.map)) {
        rc = libxl__numa_call_failed(gc, domid, "Getting node affinity");
        goto out;
    }

    *nodes_r = libxl__nodes_to_mask(&nodemap);

 out:
    libxl_bitmap_dispose(&nodemap);
    return rc;
}

int libxl__numa_domain_memory(libxl__gc *gc, uint32_t domid,
                              uint64_t memkb_r[NUMA_MAX_NODES])
{
    int node, rc;

    rc = libxl__numa_stats(gc, domid, XEN_NUMA_SCOPE_PAGES, 0, memkb_r,
                           NUMA_MAX_NODES);
    if (rc) return rc;

    for (node = 0; node < NUMA_MAX_NODES; node++)
        memkb_r[node] *= KB_A_PAGE;

    return 0;
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
