/* SPDX-License-Identifier: LGPL-2.1-only */
/* Level 4: listing what is wrong with the host and its guests, in words. */

#include "numa/service/check.h"

/* Less memory than this in small pages is not worth a word. */
#define LEAST_SMALL_KB (16 * KB_A_MIB)

typedef struct {
    libxl__numa_host *host;
    libxl_numa_findings *list;
} check;

/* The result is valid until the next call. */
static libxl_numa_finding *add_blank(libxl__gc *gc, check *c)
{
    libxl_numa_findings *list = c->list;

    list->findings = libxl__realloc(NOGC, list->findings,
                        (list->num_findings + 1) * sizeof(*list->findings));
    libxl_numa_finding_init(&list->findings[list->num_findings]);

    return &list->findings[list->num_findings++];
}

static libxl_numa_finding *add(libxl__gc *gc, check *c, uint32_t domid,
                               libxl_numa_cause cause, const char *text)
{
    libxl_numa_finding *f = add_blank(gc, c);

    *f = (libxl_numa_finding){ domid, cause, libxl__strdup(NOGC, text) };
    return f;
}

static int check_host(libxl__gc *gc, check *c)
{
    const libxl__numa_host *host = c->host;
    uint64_t firmware[XEN_NUMA_FIRMWARE_NO_DISTANCES + 1];
    libxl_numa_finding *f;
    int node, rc;

    rc = libxl__numa_stats(gc, LIBXL_TOOLSTACK_DOMID, XEN_NUMA_SCOPE_FIRMWARE,
                           0, firmware, ARRAY_SIZE(firmware));
    if (rc) return rc;

    if (firmware[XEN_NUMA_FIRMWARE_NO_NODES])
        add(gc, c, INVALID_DOMID, CAUSE(FIRMWARE_TABLES),
            "Xen has discarded the firmware's table of nodes (SRAT), and takes "
            "the host for one node. Remove any numa= from Xen's boot options, "
            "or else update the firmware.");
    else if (firmware[XEN_NUMA_FIRMWARE_NO_DISTANCES] && host->nr_nodes > 1)
        add(gc, c, INVALID_DOMID, CAUSE(FIRMWARE_TABLES),
            "Xen has discarded the firmware's table of distances (SLIT), and "
            "cannot tell near nodes from far ones. Update the firmware.");

    if (host->closed && libxl__numa_layout_has_changed(gc, host)) {
        f = add(gc, c, INVALID_DOMID, CAUSE(LAYOUT_CHANGED), GCSPRINTF(
                "The host's nodes have changed since node(s) %s were closed, "
                "so those numbers may now mean other memory. Open them, and "
                "close the right ones.", libxl__numa_text(gc, host->closed)));
        libxl__numa_add_step(gc, f, STEP(OPEN_NODES), INVALID_DOMID, 0, 0);
    }

    if (CTX->autoballoon && host->nr_nodes > 1)
        add(gc, c, INVALID_DOMID, CAUSE(BALLOONED_DOM0),
            "Domain 0 is ballooned for each guest, so guests start slowly, "
            "free memory is fragmented, and the balancer has no room. Boot Xen "
            "with a fixed size, such as dom0_mem=4G,max:4G.");

    numa_for_each_node(node, libxl__numa_unused_nodes(host)) {
        f = add(gc, c, INVALID_DOMID, CAUSE(UNUSED_NODE), GCSPRINTF(
                "The CPUs of node %d are in no cpupool, so nothing runs beside "
                "its memory.", node));
        libxl__numa_add_step(gc, f, STEP(ADD_CPUS), INVALID_DOMID,
                             NUMA_NODE(node), 0);
    }

    return 0;
}

/* The load takes time for each domain, and only a remedy needs it. */
static int prepare_remedies(libxl__gc *gc, libxl__numa_host *host)
{
    int rc;

    if (host->nr_loads)
        return 0;

    rc = libxl__numa_read_load(gc, host);
    if (rc) return rc;

    return libxl__numa_refresh_room(gc, host, LIBXL_TOOLSTACK_DOMID);
}

static const char *describe(libxl__gc *gc, const libxl__numa_host *host,
                            const numa_guest *g, const libxl_numa_finding *f)
{
    const uint64_t vcpu_nodes = libxl__numa_vcpu_nodes(g);
    const char *vcpus = libxl__numa_text(gc, vcpu_nodes);
    const char *memory = GCSPRINTF(
        "has its memory on node(s) %s: about %u%% is far from its vcpus",
        libxl__numa_text(gc, libxl__numa_memory_nodes(g)),
        (f->remote + 5) / 10);
    const char *vnodes = f->num_steps || !g->against_vnuma ? "" :
        GCSPRINTF(" A reboot would give it no more virtual nodes, because of "
                  "%s.", g->against_vnuma);

    switch (f->cause) {
    case CAUSE(PINNED_AWAY):
        return GCSPRINTF("It %s node(s) %s, and %s.", g->whole.reach.soft
                         ? "has a soft affinity for" : "is pinned to", vcpus,
                         memory);
    case CAUSE(POOLED_AWAY):
        return GCSPRINTF("Its cpupool keeps it on node(s) %s, and it %s.",
                         vcpus, memory);
    case CAUSE(NO_HOME):
        return GCSPRINTF("It runs on any of nodes %s, and %s.", vcpus, memory);
    case CAUSE(STRIPED):
        return GCSPRINTF("It is striped, and %s.%s", memory, vnodes);
    case CAUSE(SPILLED):
        return GCSPRINTF("It belongs on node(s) %s, but %s.%s", vcpus, memory,
                         f->num_steps || f->obstacle ? "" :
                         " No node has room for all of it.");
    case CAUSE(OLD_CONFIG):
        if (libxl__numa_has_other_toolstack(gc, g->domid))
            return "Its toolstack pins it, which keeps it from idle CPUs and "
                   "from the balancer. With libvirt, use <numatune> instead.";
        return GCSPRINTF("Its config has %s, which %s. Take that out and run "
                         "xl config-update, or a reboot brings it back.",
                         g->wishes.own_soft ? "cpus_soft=" : "cpus=",
                         f->remote >= NUMA_LEAST_REMOTE
                         ? GCSPRINTF("overrides placement, so it %s", memory)
                         : g->wishes.own_soft ? "keeps it from the balancer"
                         : "keeps it from idle CPUs and from the balancer");
    case CAUSE(OUTGROWN):
        return GCSPRINTF("It has %u vcpus online, and its node(s) %s have %u "
                         "CPUs for them.%s", g->whole.online, vcpus,
                         libxl__numa_threads(host, g, vcpu_nodes), vnodes);
    default:
        abort();
    }
}

int libxl__numa_explain(libxl__gc *gc, libxl__numa_host *host,
                        const numa_guest *g, libxl_numa_cause cause,
                        libxl_numa_finding *f)
{
    int rc;

    rc = prepare_remedies(gc, host);
    if (rc) return rc;

    f->domid = g->domid;
    f->cause = cause;
    f->remote = libxl__numa_remote_share(host, g);
    libxl__numa_find_remedy(gc, host, g, f);
    f->text = libxl__strdup(NOGC, describe(gc, host, g, f));
    return 0;
}

static int check_pages(libxl__gc *gc, check *c, const numa_guest *g,
                       bool may_move)
{
    const uint64_t memkb = g->whole.memkb;
    /* A guest that has all of its memory may lack its video RAM. */
    const bool is_ballooned = memkb + LEAST_SMALL_KB < g->max_memkb;
    libxl_numa_finding *f;
    uint64_t large_kb;
    int rc;

    /* A migration splits the pages that it has to watch. */
    if (!(g->info.flags & XEN_DOMINF_hap) ||
        libxl__numa_large_kb(gc, g->domid, &large_kb) ||
        2 * large_kb >= memkb || memkb - large_kb < LEAST_SMALL_KB ||
        libxl__numa_memory_obstacle(gc, g, false) ==
        LIBXL_NUMA_REASON_LOG_DIRTY)
        return 0;

    f = add(gc, c, g->domid, CAUSE(SMALL_PAGES), GCSPRINTF(
            "Only %"PRIu64"%% of its memory is in 2 MiB pages, so its TLB "
            "misses take longer. %s", 100 * large_kb / memkb,
            is_ballooned ? "Its balloon splits them: set memory= to maxmem=." :
            CTX->autoballoon ? "Give domain 0 a fixed size." :
            "A move to another node joins them, and so does a migration."));
    if (is_ballooned || CTX->autoballoon || !may_move)
        return 0;

    rc = prepare_remedies(gc, c->host);
    if (!rc)
        libxl__numa_find_remedy(gc, c->host, g, f);

    return rc;
}

static void check_devices(libxl__gc *gc, check *c, const numa_guest *g)
{
    libxl_device_pci *list;
    const char *text;
    int i, nr = 0;

    list = libxl_device_pci_list(CTX, g->domid, &nr);
    for (i = 0; i < nr; i++) {
        text = libxl__numa_far_device(gc, &c->host->pools->view,
                                      libxl__numa_memory_nodes(g), list[i]);
        if (text)
            add(gc, c, g->domid, CAUSE(FAR_DEVICE), GCSPRINTF(
                "%s. Start it with the device's node in node_affinity=.",
                text));
    }

    libxl_device_pci_list_free(list, nr);
}

static bool is_among(uint32_t domid, const uint32_t *domids, int nr)
{
    while (nr && domids[nr - 1] != domid)
        nr--;

    return nr;
}

/* A guest that cannot be read must not hide the others. */
static int read_all_guests(libxl__gc *gc, const libxl__numa_host *host,
                           numa_guest ***guests_r, int *nr_r)
{
    libxl_dominfo *list;
    numa_guest *g;
    int i, nr;

    list = libxl_list_domain(CTX, &nr);
    if (!list) return ERROR_FAIL;

    GCNEW_ARRAY(*guests_r, nr);
    for (*nr_r = i = 0; i < nr; i++)
        if (!libxl__numa_read_guest(gc, host, list[i].domid, &g) &&
            libxl__numa_is_checked(g))
            (*guests_r)[(*nr_r)++] = g;

    libxl_dominfo_list_free(list, nr);
    return 0;
}

/* A named guest that cannot be checked must not look healthy. */
static int read_named_guests(libxl__gc *gc, const libxl__numa_host *host,
                             const uint32_t *domids, int nr, bool quick,
                             numa_guest ***guests_r, int *nr_r)
{
    numa_guest *g;
    int i, rc;

    GCNEW_ARRAY(*guests_r, nr);
    for (*nr_r = i = 0; i < nr; i++) {
        if (is_among(domids[i], domids, i))
            continue;

        rc = libxl__numa_read_guest(gc, host, domids[i], &g);
        if (rc) return rc;

        if (libxl__numa_is_checked(g)) {
            (*guests_r)[(*nr_r)++] = g;
        } else if (!quick && g->domid && g->config_rc) {
            LOGD(ERROR, g->domid, "Cannot read its stored configuration");
            return g->config_rc;
        }
    }

    return 0;
}

int libxl_numa_check(libxl_ctx *ctx, const uint32_t *domids, int nr_domids,
                     bool quick, libxl_numa_findings *findings_r)
{
    GC_INIT(ctx);
    check c = { .list = findings_r };
    libxl_numa_finding *crowded;
    libxl_numa_cause *causes;
    bool must_watch = false;
    numa_guest **guests;
    int i, nr, rc;

    rc = libxl__numa_read_host(gc, &c.host);
    if (!rc && !c.host->has_figures)
        rc = ERROR_NI;
    if (!rc && !nr_domids && !quick)
        rc = check_host(gc, &c);
    if (!rc)
        rc = nr_domids ? read_named_guests(gc, c.host, domids, nr_domids,
                                           quick, &guests, &nr)
                       : read_all_guests(gc, c.host, &guests, &nr);
    if (rc) goto out;

    GCNEW_ARRAY(causes, nr + 1);
    GCNEW_ARRAY(crowded, nr + 1);
    for (i = 0; i < nr; i++) {
        causes[i] = libxl__numa_cause(c.host, guests[i]);
        must_watch |= !quick && !causes[i] &&
                      libxl__numa_has_roamed(gc, guests[i]);
    }

    rc = must_watch ? prepare_remedies(gc, c.host) : 0;
    if (!rc && must_watch)
        libxl__numa_find_crowds(gc, c.host, guests, nr, crowded);

    for (i = 0; i < nr; i++) {
        if (crowded[i].cause)
            libxl_numa_finding_copy(ctx, add_blank(gc, &c), &crowded[i]);
        if (!rc && causes[i])
            rc = libxl__numa_explain(gc, c.host, guests[i], causes[i],
                                     add_blank(gc, &c));
        if (!rc && !quick)
            rc = check_pages(gc, &c, guests[i],
                             !causes[i] && !crowded[i].cause);
        if (!rc && !quick)
            check_devices(gc, &c, guests[i]);
        libxl_numa_finding_dispose(&crowded[i]);
    }

 out:
    GC_FREE;
    return rc;
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
