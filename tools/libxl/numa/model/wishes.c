/* SPDX-License-Identifier: LGPL-2.1-only */
/*
 * The NUMA settings in a domain's config.  The ABI forbids growing a structure
 * that callers allocate.  So they are keys in c_info.xsdata, which a libxl that
 * does not know them preserves.
 */

#include "numa/model/model.h"

static char **find(const libxl_domain_config *d_config, const char *key)
{
    char **pair = d_config->c_info.xsdata;

    while (pair && pair[0] && strcmp(pair[0], key))
        pair += 2;

    return pair && pair[0] ? pair : NULL;
}

static const char *get(const libxl_domain_config *d_config, const char *key)
{
    char **pair = find(d_config, key);

    return pair && pair[1] ? pair[1] : "";
}

/* A NULL value removes the key. */
static void set(libxl_ctx *ctx, libxl_domain_config *d_config, const char *key,
                const char *value)
{
    libxl__gc *const nogc = &ctx->nogc_gc;
    libxl_key_value_list *list = &d_config->c_info.xsdata;
    int used = 2 * libxl_key_value_list_length(list);
    char **pair = find(d_config, key);

    if (pair) {
        free(pair[0]);
        free(pair[1]);
        used -= 2;
        memmove(pair, pair + 2, (*list + used + 1 - pair) * sizeof(*pair));
    }

    if (!value)
        return;

    *list = libxl__realloc(nogc, *list, (used + 3) * sizeof(**list));
    (*list)[used] = libxl__strdup(nogc, key);
    (*list)[used + 1] = libxl__strdup(nogc, value);
    (*list)[used + 2] = NULL;
}

numa_wishes libxl__numa_wishes(const libxl_domain_config *d_config)
{
    const bool strict = !strcmp(get(d_config, "node-memory"), "strict");
    const char *vnuma = get(d_config, "vnuma");

    return (numa_wishes){
        .by_hand = d_config->b_info.nodemap.size,
        .strict = strict,
        .vnuma = !strcmp(vnuma, "auto") ? NUMA_VNUMA_AUTO :
                 *vnuma ? NUMA_VNUMA_NONE : NUMA_VNUMA_DEFAULT,
        .opted_out = !strcmp(get(d_config, "node-balance"), "0"),
        .strict_vnodes = strict ? UINT64_MAX
                         : strtoull(get(d_config, "strict-vnodes"), NULL, 16),
        .auto_nodes = strtoull(get(d_config, "auto-nodes"), NULL, 16) ?:
                      NUMA_ALL_NODES,
        .own_soft = d_config->b_info.num_vcpu_soft_affinity,
        .own_hard = find(d_config, "host-affinity")
                    ? 0 : d_config->b_info.num_vcpu_hard_affinity,
    };
}

void libxl__numa_wish_auto_nodes(libxl__gc *gc, libxl_domain_config *d_config,
                                 uint64_t nodes)
{
    set(CTX, d_config, "auto-nodes",
        nodes && nodes != NUMA_ALL_NODES ? GCSPRINTF("%"PRIx64, nodes) : NULL);
}

void libxl_domain_config_set_auto_nodes(libxl_ctx *ctx,
                                        libxl_domain_config *d_config,
                                        const libxl_bitmap *nodemap)
{
    GC_INIT(ctx);

    libxl__numa_wish_auto_nodes(gc, d_config, libxl__numa_mask(nodemap));
    GC_FREE;
}

void libxl_domain_config_set_strict_nodes(libxl_ctx *ctx,
                                          libxl_domain_config *d_config,
                                          const libxl_bitmap *vnodes)
{
    GC_INIT(ctx);

    if (vnodes)
        set(ctx, d_config, "strict-vnodes",
            GCSPRINTF("%"PRIx64, libxl__numa_mask(vnodes)));
    else
        set(ctx, d_config, "node-memory", "strict");
    GC_FREE;
}

void libxl_domain_config_set_node_balance(libxl_ctx *ctx,
                                          libxl_domain_config *d_config,
                                          bool balance)
{
    set(ctx, d_config, "node-balance", balance ? NULL : "0");
}

void libxl_domain_config_set_host_affinity(libxl_ctx *ctx,
                                           libxl_domain_config *d_config)
{
    set(ctx, d_config, "host-affinity", "1");
}

void libxl__vnuma_forget_layout(libxl_domain_config *d_config)
{
    libxl_domain_build_info *info = &d_config->b_info;

    if (libxl__numa_wishes(d_config).vnuma != NUMA_VNUMA_AUTO)
        return;

    while (info->num_vnuma_nodes)
        libxl_vnode_info_dispose(&info->vnuma_nodes[--info->num_vnuma_nodes]);
    free(info->vnuma_nodes);
    info->vnuma_nodes = NULL;
}

const libxl_bitmap *libxl__numa_hard(const libxl_domain_build_info *info)
{
    int i;

    for (i = 1; i < info->num_vcpu_hard_affinity; i++) {
        if (!libxl_bitmap_equal(&info->vcpu_hard_affinity[0],
                                &info->vcpu_hard_affinity[i], 0))
            return NULL;
    }

    return info->num_vcpu_hard_affinity ? &info->vcpu_hard_affinity[0] : NULL;
}

bool libxl__numa_is_set_to(libxl_defbool setting, bool value)
{
    return !libxl_defbool_is_default(setting) &&
           libxl_defbool_val(setting) == value;
}

/* Names the keys of xl.cfg, which other toolstacks' users will recognise. */
const char *libxl__numa_against_vnuma(const libxl_domain_config *d_config,
                                      bool is_asked_for)
{
    const libxl_domain_build_info *info = &d_config->b_info;

#if !defined(__i386__) && !defined(__x86_64__)
    return "this architecture";
#endif

    if (d_config->c_info.type == LIBXL_DOMAIN_TYPE_PV)
        return "type=\"pv\"";
    if (info->type == LIBXL_DOMAIN_TYPE_PVH &&
        libxl__numa_is_set_to(info->u.pvh.pvshim, true))
        return "pvshim=1";
    if (info->num_vcpu_soft_affinity)
        return "cpus_soft=";
    if (info->num_vcpu_hard_affinity && !libxl__numa_hard(info))
        return "a cpus= that differs from vcpu to vcpu";
    if (libxl__numa_is_set_to(info->acpi, false) ||
        (info->type == LIBXL_DOMAIN_TYPE_HVM &&
         libxl__numa_is_set_to(info->u.hvm.acpi, false)))
        return "acpi=0";

    /* hvmloader could no longer move memory to make room for the BARs. */
    if (!is_asked_for && d_config->num_pcidevs &&
        info->type == LIBXL_DOMAIN_TYPE_HVM && info->device_model_version ==
        LIBXL_DEVICE_MODEL_VERSION_QEMU_XEN_TRADITIONAL)
        return "pci= and qemu-xen-traditional";

    return NULL;
}

void libxl__numa_wish_auto_vnuma(libxl__gc *gc, libxl_domain_config *d_config)
{
    set(CTX, d_config, "vnuma", "auto");
}

int libxl_domain_config_set_vnuma(libxl_ctx *ctx, libxl_domain_config *d_config,
                                  bool automatic)
{
    GC_INIT(ctx);
    const char *why = automatic ? libxl__numa_against_vnuma(d_config, true)
                                : NULL;

    if (why)
        LOG(ERROR, "vnuma=\"auto\" cannot work with %s", why);
    else
        set(ctx, d_config, "vnuma", automatic ? "auto" : "none");

    GC_FREE;
    return why ? ERROR_INVAL : 0;
}

void libxl_set_default_vnuma(libxl_ctx *ctx, bool automatic)
{
    ctx->no_default_vnuma = !automatic;
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
