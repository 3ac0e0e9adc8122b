/* SPDX-License-Identifier: LGPL-2.1-only */
/* Placing a new domain on nodes, and checking that its memory went there. */

#include "libxl_osdeps.h" /* must come before any other headers */

#include "libxl_internal.h"
#include "libxl_numa_host.h"

/*
 * No structure that callers allocate may grow, so the setting travels as a
 * pair in xsdata.  Older versions of libxl carry that along unharmed.
 */
#define STRICT_KEY   "node-memory"
#define STRICT_VALUE "strict"

bool libxl_domain_config_has_strict_nodes(const libxl_domain_config *d_config)
{
    char **pair;

    for (pair = d_config->c_info.xsdata; pair && pair[0]; pair += 2) {
        if (!strcmp(pair[0], STRICT_KEY))
            return pair[1] && !strcmp(pair[1], STRICT_VALUE);
    }

    return false;
}

void libxl_domain_config_set_strict_nodes(libxl_ctx *ctx,
                                          libxl_domain_config *d_config)
{
    GC_INIT(ctx);
    libxl_key_value_list *list = &d_config->c_info.xsdata;
    int used = 2 * libxl_key_value_list_length(list);

    if (!libxl_domain_config_has_strict_nodes(d_config)) {
        *list = libxl__realloc(NOGC, *list, (used + 3) * sizeof(**list));
        (*list)[used] = libxl__strdup(NOGC, STRICT_KEY);
        (*list)[used + 1] = libxl__strdup(NOGC, STRICT_VALUE);
        (*list)[used + 2] = NULL;
    }

    GC_FREE;
}

static const char *nodes_text(libxl__gc *gc, uint64_t nodes)
{
    const char *text = "";
    int node;

    numa_for_each_node(node, nodes)
        text = GCSPRINTF("%s%s%d", text, *text ? "," : "", node);

    return text;
}

struct placement {
    numa_host host;
    numa_request request;
    numa_choice choice;
};

static bool is_automatic(const libxl_domain_build_info *info)
{
    int i;

    /* Vcpus that are pinned apart need memory wherever each of them is. */
    for (i = 1; i < info->num_vcpu_hard_affinity; i++) {
        if (!libxl_bitmap_equal(&info->vcpu_hard_affinity[0],
                                &info->vcpu_hard_affinity[i], 0))
            return false;
    }

    return libxl_defbool_val(info->numa_placement) && !info->nodemap.size &&
           !info->cpumap.size && !info->num_vcpu_soft_affinity;
}

/* domid is the domain itself, if it exists yet. */
static int survey(libxl__gc *gc, libxl_domain_config *d_config, uint32_t poolid,
                  uint32_t domid, struct placement *p)
{
    libxl_domain_build_info *info = &d_config->b_info;
    const libxl_bitmap *hard =
        info->num_vcpu_hard_affinity ? &info->vcpu_hard_affinity[0] : NULL;
    int rc;

    p->request.vcpus = info->max_vcpus;
    rc = libxl__domain_need_memory_calculate(gc, info, &p->request.memkb) ?:
         libxl__numa_snapshot(gc, poolid, hard, domid, &p->host);
    if (rc) return rc;

    if (hard && !numa_set_of(&p->host, p->host.eligible).cores) {
        LOG(ERROR, "Hard affinity completely outside of domain's cpupool!");
        return ERROR_INVAL;
    }

    numa_choose(&p->host, &p->request, &p->choice);
    return 0;
}

static int place(libxl__gc *gc, uint32_t domid, libxl_domain_config *d_config)
{
    libxl_domain_build_info *info = &d_config->b_info;
    int rc, poolid = libxl__domain_cpupool(gc, domid);
    struct placement *p;
    numa_set *best;

    if (poolid < 0)
        return poolid;

    GCNEW(p);
    rc = survey(gc, d_config, poolid, domid, p);
    if (rc) return rc;

    best = &p->choice.best;
    if (best->nodes) {
        LOGD(DETAIL, domid, "NUMA placement: nodes %s, with %"PRIu32" cores "
             "and %"PRIu64" MiB free", nodes_text(gc, best->nodes),
             best->cores, best->free_kb / 1024);
    } else {
        LOGD(DETAIL, domid, "NUMA placement: no set of nodes has %"PRIu64" MiB "
             "free", p->request.memkb / 1024);
    }

    /* Someone who uses this config again expects the same nodes. */
    libxl_defbool_set(&info->numa_placement, false);
    return libxl__mask_to_nodes(gc, best->nodes ?: ~UINT64_C(0),
                                &info->nodemap);
}

static int check_room(libxl__gc *gc, uint32_t domid,
                      const libxl_domain_build_info *info, uint64_t nodes)
{
    numa_host *host;
    uint64_t free_kb;
    int rc;

    GCNEW(host);
    rc = libxl__numa_snapshot(gc, LIBXL_CPUPOOL_POOLID_ANY, NULL, domid, host);
    if (rc) return rc;

    nodes &= host->eligible;
    free_kb = numa_set_of(host, nodes).free_kb;
    if (nodes == host->eligible || free_kb >= info->target_memkb)
        return 0;

    LOGD(ERROR, domid, "Node memory is strict: %"PRIu64" MiB are needed, and "
         "node(s) %s can give %"PRIu64" MiB", info->target_memkb / 1024,
         nodes_text(gc, nodes), free_kb / 1024);
    return ERROR_NOMEM;
}

/* The host's lock is held. */
static int reserve(libxl__gc *gc, uint32_t domid, libxl_domain_config *d_config,
                   libxl__domain_build_state *state)
{
    const libxl_domain_build_info *info = &d_config->b_info;
    uint64_t nodes = 0;
    int i, rc = 0;

    for (i = 0; i < info->num_vnuma_nodes; i++)
        nodes |= UINT64_C(1) << info->vnuma_nodes[i].pnode;
    if (!nodes)
        rc = libxl__numa_domain_nodes(gc, domid, &nodes);

    state->strict_nodes = libxl_domain_config_has_strict_nodes(d_config);
    if (!rc && state->strict_nodes)
        rc = check_room(gc, domid, info, nodes);
    if (rc) return rc;

    /* The size of the reservation.  The exact maximum is set later. */
    if (xc_domain_setmaxmem(CTX->xch, domid, info->target_memkb)) {
        LOGED(ERROR, domid, "Couldn't set max memory");
        return ERROR_FAIL;
    }

    state->numa_reservation = libxl__numa_reserve(gc, domid, nodes);
    return state->numa_reservation ? 0 : ERROR_LOCK_FAIL;
}

int libxl__numa_place_domain(libxl__gc *gc, uint32_t domid,
                             libxl_domain_config *d_config,
                             libxl__domain_build_state *state)
{
    libxl_domain_build_info *info = &d_config->b_info;
    libxl__flock *lock = NULL;
    unsigned int nr_nodes = 0;
    int rc = 0;

    /* The domain keeps its memory, so it keeps its nodes. */
    if (state->soft_reset)
        return 0;

    if (libxl_defbool_val(info->numa_placement) && !is_automatic(info))
        LOGD(WARN, domid, "Can't run NUMA placement, as a soft, node or "
             "per-vcpu hard affinity has been specified explicitly");

    /* With one node there is nothing to choose or reserve. */
    if (xc_numainfo(CTX->xch, &nr_nodes, NULL, NULL) || nr_nodes > 1) {
        lock = libxl__numa_lock_host(gc);
        if (!lock)
            return ERROR_LOCK_FAIL;
    }

    if (lock && is_automatic(info))
        rc = place(gc, domid, d_config);
    if (!rc && info->nodemap.size)
        rc = libxl__set_nodeaffinity(gc, domid, &info->nodemap,
                                     info->num_vcpu_soft_affinity);

    if (lock) {
        rc = rc ?: reserve(gc, domid, d_config, state);
        libxl__unlock_file(lock);
    }

    return rc;
}

void libxl__numa_release(libxl__domain_build_state *state)
{
    if (state->numa_reservation)
        libxl__unlock_file(state->numa_reservation);
    state->numa_reservation = NULL;
}

int libxl__numa_check_memory(libxl__gc *gc, uint32_t domid,
                             const libxl_domain_build_info *info,
                             libxl__domain_build_state *state)
{
    uint64_t memkb[NUMA_MAX_NODES], nodes, elsewhere = 0;
    const char *where = "";
    bool placed = state->numa_reservation;
    int node, rc;

    libxl__numa_release(state);

    /* vNUMA says where each part of the memory goes, and Xen holds to that. */
    if (!placed || info->num_vnuma_nodes)
        return 0;

    rc = libxl__numa_domain_memory(gc, domid, memkb) ?:
         libxl__numa_domain_nodes(gc, domid, &nodes);
    if (rc == ERROR_NI && state->strict_nodes)
        LOGD(WARN, domid, "Node memory is strict, but this hypervisor cannot "
             "say where the memory went");
    if (rc)
        return rc == ERROR_NI ? 0 : rc;

    numa_for_each_node(node, ~nodes) {
        if (!memkb[node])
            continue;
        where = GCSPRINTF("%s%s%"PRIu64" MiB on node %d", where,
                          elsewhere ? ", " : "",
                          DIV_ROUNDUP(memkb[node], 1024), node);
        elsewhere += memkb[node];
    }

    if (!elsewhere)
        return 0;

    if (state->strict_nodes) {
        LOGD(ERROR, domid, "Node memory is strict, but node(s) %s ran out: %s",
             nodes_text(gc, nodes), where);
        return ERROR_NOMEM;
    }

    LOGD(WARN, domid, "Not all memory fitted on node(s) %s: %s",
         nodes_text(gc, nodes), where);
    return 0;
}

/* The verdicts are in the order of numa_flaw. */
static int add_candidate(libxl__gc *gc, libxl_numa_candidate *list, int *nr,
                         const struct placement *p, const numa_set *set)
{
    libxl_numa_candidate *c = &list[*nr];
    int i;

    BUILD_BUG_ON((int)LIBXL_NUMA_VERDICT_HIGHER_NUMBERS != NUMA_HIGHER_NUMBERS);

    for (i = 0; i < *nr; i++) {
        if (libxl__nodes_to_mask(&list[i].nodemap) == set->nodes)
            return 0;
    }
    if (!set->nodes)
        return 0;

    ++*nr;
    libxl_numa_candidate_init(c);
    c->free_memkb = set->free_kb;
    c->cores = set->cores;
    c->diameter = set->diameter;
    c->load = set->pool_cores ? set->load / set->pool_cores : 0;
    c->verdict = (libxl_numa_verdict)
        (numa_misfit(&p->host, &p->request, set) ?:
         numa_worse(&p->request, set, &p->choice.best));

    return libxl__mask_to_nodes(gc, set->nodes, &c->nodemap);
}

int libxl_numa_place(libxl_ctx *ctx, libxl_domain_config *d_config,
                     uint64_t *need_memkb_r, libxl_numa_candidate **list_r,
                     int *nr_r)
{
    GC_INIT(ctx);
    libxl_numa_candidate *list = NULL;
    struct placement *p;
    int node, nr = 0, rc;

    GCNEW(p);
    rc = libxl__domain_config_setdefault(gc, d_config, INVALID_DOMID) ?:
         survey(gc, d_config, d_config->c_info.poolid, INVALID_DOMID, p);
    if (rc || !is_automatic(&d_config->b_info))
        goto out;

    list = libxl__calloc(NOGC, 2 * NUMA_MAX_NODES + 1, sizeof(*list));
    rc = add_candidate(gc, list, &nr, p, &p->choice.best);

    numa_for_each_node(node, p->host.eligible) {
        numa_set alone = numa_set_of(&p->host, UINT64_C(1) << node);

        rc = rc ?: add_candidate(gc, list, &nr, p, &alone);
    }

    /* If one node is enough, larger sets need no explaining. */
    if (__builtin_popcountll(p->choice.best.nodes) > 1) {
        numa_for_each_node(node, p->host.eligible)
            rc = rc ?: add_candidate(gc, list, &nr, p,
                                     &p->choice.best_with[node]);
    }

 out:
    if (rc) {
        libxl_numa_candidate_list_free(list, nr);
    } else {
        *need_memkb_r = p->request.memkb;
        *list_r = list;
        *nr_r = nr;
    }
    GC_FREE;
    return rc;
}

void libxl_numa_candidate_list_free(libxl_numa_candidate *list, int nr)
{
    while (nr--)
        libxl_numa_candidate_dispose(&list[nr]);
    free(list);
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
