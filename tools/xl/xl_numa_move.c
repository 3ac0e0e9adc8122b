/* SPDX-License-Identifier: LGPL-2.1-only */
/* "xl numa-move". */

#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <libxl.h>
#include <libxl_utils.h>
#include <libxlutil.h>

#include "xl.h"
#include "xl_node_affinity.h"
#include "xl_numa_move.h"
#include "xl_reach.h"
#include "xl_utils.h"

static const char *obstacle_text(libxl_numa_obstacle obstacle)
{
    static const char *const texts[] = {
        [LIBXL_NUMA_OBSTACLE_DYING] = "it is being destroyed",
        [LIBXL_NUMA_OBSTACLE_CONTROL] = "it is the control domain",
        [LIBXL_NUMA_OBSTACLE_PASSTHROUGH] = "it has passthrough enabled",
        [LIBXL_NUMA_OBSTACLE_VNUMA] = "it has vNUMA",
        [LIBXL_NUMA_OBSTACLE_BUILDING] = "it is still being built",
        [LIBXL_NUMA_OBSTACLE_LOG_DIRTY] = "it is being migrated or checkpointed",
        [LIBXL_NUMA_OBSTACLE_PV] = "it is PV, and can move only by migration",
        [LIBXL_NUMA_OBSTACLE_SHADOW] = "it uses shadow paging",
        [LIBXL_NUMA_OBSTACLE_NESTED] = "it has nested virtualisation",
        [LIBXL_NUMA_OBSTACLE_ALTP2M] = "it has altp2m",
        [LIBXL_NUMA_OBSTACLE_POD] = "it has populate-on-demand memory",
        [LIBXL_NUMA_OBSTACLE_SHARING] = "it shares memory",
        [LIBXL_NUMA_OBSTACLE_PAGING] = "its memory is being paged",
    };

    return obstacle < sizeof(texts) / sizeof(*texts) ? texts[obstacle]
                                                     : "Xen refuses";
}

static const char *error_text(int rc)
{
    return rc == ERROR_NI ? "this hypervisor cannot move memory" :
           rc == ERROR_DOMAIN_NOTFOUND ? "it no longer exists" :
           rc == ERROR_NOMEM ? "the nodes no longer have the room" :
           "of an error";
}

const char *why_immovable(uint32_t domid, libxl_numa_obstacle *obstacle_r)
{
    int rc;

    /* Flask's policy does not let domain 0 so much as ask about itself. */
    *obstacle_r = LIBXL_NUMA_OBSTACLE_CONTROL;
    rc = domid ? libxl_domain_numa_obstacle(ctx, domid, obstacle_r) : 0;

    return rc ? error_text(rc) : obstacle_text(*obstacle_r);
}

uint64_t memkb_outside(const libxl_domain_locality *domain,
                       const libxl_bitmap *nodemap)
{
    uint64_t memkb = 0;
    int node;

    for (node = 0; node < domain->num_memkb; node++) {
        if (!libxl_bitmap_test(nodemap, node))
            memkb += domain->memkb[node];
    }

    return memkb;
}

void print_move_report(uint32_t domid, const libxl_numa_move_report *report,
                       int rc)
{
    printf("Domain %u: moved %"PRIu64" KiB, %"PRIu64" KiB of it as 2 MiB "
           "pages.\n", domid, report->moved_memkb, report->large_memkb);

    if (rc) {
        printf("Domain %u: the move stopped because %s.\n", domid,
               obstacle_text(report->obstacle) ?: error_text(rc));
        return;
    }

    if (report->in_use_memkb)
        printf("Domain %u: %"PRIu64" KiB stayed, in use by Xen or a backend.\n",
               domid, report->in_use_memkb);
    if (report->no_room_memkb)
        printf("Domain %u: %"PRIu64" KiB stayed, for want of room.\n",
               domid, report->no_room_memkb);
    if (report->other_memkb)
        printf("Domain %u: %"PRIu64" KiB stayed, not being ordinary RAM.\n",
               domid, report->other_memkb);
}

uint32_t parse_count(const char *what, const char *text, uint32_t most)
{
    char *end;
    long long value = strtoll(text, &end, 10);

    if (end[strspn(end, " ")] || value < 1 || value > most) {
        fprintf(stderr, "Invalid %s \"%s\": it must be a whole number from 1 "
                "to %u\n", what, text, most);
        exit(EXIT_FAILURE);
    }

    return value;
}

static bool has_room(uint32_t domid, const libxl_bitmap *nodemap,
                     uint64_t need_memkb)
{
    uint64_t free_memkb;

    if (libxl_numa_available_memory(ctx, nodemap, &free_memkb))
        return false;

    if (free_memkb < need_memkb)
        fprintf(stderr, "Cannot move domain %u: it needs %"PRIu64" MiB there, "
                "and only %"PRIu64" MiB are free%s.\n", domid,
                (need_memkb + 1023) / 1024, free_memkb / 1024,
                autoballoon ? " or can be had from domain 0" : "");

    return free_memkb >= need_memkb;
}

/* Memory on a node without CPUs is as near to one vCPU as to another. */
static bool vcpus_can_follow(uint32_t domid, const libxl_bitmap *old_nodes,
                             const libxl_bitmap *new_nodes)
{
    uint64_t nodes = mask_of_nodes(new_nodes);
    struct reach reach;

    if (read_reach(domid, old_nodes, &reach))
        return false;
    if ((nodes & reach.nodes) || !(nodes & reach.with_cpus))
        return true;

    fprintf(stderr, "Cannot move domain %u because its %s keeps its vCPUs off "
            "those nodes.\n", domid, reach.pinned ? "pinning" :
                                     reach.soft ? "soft affinity" : "cpupool");
    return false;
}

/* A migration would find these out only after it has copied the memory. */
static const char *why_not_by_migration(uint32_t domid)
{
    libxl_domain_config config;
    const char *why = NULL;
    libxl_dominfo info;
    int i;

    libxl_dominfo_init(&info);
    libxl_domain_config_init(&config);

    if (libxl_domain_info(ctx, &info, domid) ||
        libxl_retrieve_domain_configuration(ctx, domid, &config, NULL))
        why = "its configuration cannot be read";
    else if (info.paused)
        why = "it is paused, and so cannot suspend";
    else if (!libxl_defbool_is_default(config.c_info.driver_domain) &&
             libxl_defbool_val(config.c_info.driver_domain))
        why = "it is a driver domain, whose id must not change";

    for (i = 0; i < config.num_nics; i++) {
        if (config.nics[i].ifname)
            why = "both of its copies would need the same vifname";
    }

    libxl_domain_config_dispose(&config);
    libxl_dominfo_dispose(&info);
    return why;
}

/*
 * A migration that is cut short can leave the guest suspended.  So it gets a
 * session of its own, and goes on whatever happens to this process.
 */
static bool migrate_locally(uint32_t domid)
{
    char id[16], receiver[64];
    int status;

    snprintf(id, sizeof(id), "%u", domid);
    fflush(stdout);

    if (!xl_fork(child_migration, "local migration")) {
        setsid();
        signal(SIGPIPE, SIG_IGN);
        snprintf(receiver, sizeof(receiver), "exec /proc/%d/exe migrate-receive",
                 (int)getpid());
        execl("/proc/self/exe", "xl", "migrate", "-s", "", id, receiver, NULL);
        perror("xl migrate");
        _exit(EXIT_FAILURE);
    }

    return xl_waitpid(child_migration, &status, 0) > 0 && !status;
}

static int move_by_migration(uint32_t domid, libxl_domain_locality *before,
                             libxl_bitmap *nodemap)
{
    char *name = libxl_domid_to_name(ctx, domid);
    libxl_domain_locality after;
    bool was_explicit = true;
    uint32_t new_domid;
    int rc;

    libxl_domain_locality_init(&after);

    rc = libxl_domain_nodeaffinity_is_explicit(ctx, domid, &was_explicit) ?:
         libxl_domain_choose_nodeaffinity(ctx, domid, nodemap, true);
    if (rc) goto out;

    if (!migrate_locally(domid)) {
        fprintf(stderr, "Migrating domain %u failed: see above.\n", domid);
        if (!was_explicit)
            libxl_bitmap_set_any(&before->nodemap);
        libxl_domain_choose_nodeaffinity(ctx, domid, &before->nodemap,
                                         before->by_hand);
        rc = ERROR_FAIL;
        goto out;
    }

    rc = libxl_name_to_domid(ctx, name ?: "", &new_domid) ?:
         libxl_domain_get_locality(ctx, new_domid, &after);
    if (!rc)
        printf("Domain %u is now domain %u, with %"PRIu64" KiB outside its "
               "nodes.\n", domid, new_domid, memkb_outside(&after, nodemap));

 out:
    libxl_domain_locality_dispose(&after);
    free(name);
    return rc;
}

static bool has_nodes(uint32_t domid, const libxl_bitmap *nodemap)
{
    char *wanted = format_nodes(nodemap), *has = format_node_affinity(domid);
    bool same = !strcmp(wanted, has);

    free(has);
    free(wanted);
    return same;
}

static int move_in_place(uint32_t domid, libxl_bitmap *nodemap, uint32_t rate)
{
    libxl_numa_move_report report;
    uint8_t *updated = NULL;
    int length = 0, rc;

    /* This goes first, as the choice stands even if the move is interrupted. */
    rc = libxl_userdata_retrieve(ctx, domid, "xl", &updated, &length);
    if (!rc)
        rc = amend_updated_config(domid, nodemap);
    if (rc) {
        free(updated);
        return rc;
    }

    rc = libxl_domain_move_to_nodes(ctx, domid, nodemap, true, rate, &report,
                                    NULL);
    print_move_report(domid, &report, rc);

    if (rc && length && !has_nodes(domid, nodemap) &&
        libxl_userdata_store(ctx, domid, "xl", updated, length))
        fprintf(stderr, "Domain %u will still take those nodes when it "
                "reboots.\n", domid);
    free(updated);

    return rc ?: report.no_room_memkb ? ERROR_NOMEM : 0;
}

static int move(uint32_t domid, libxl_bitmap *nodemap, uint32_t rate,
                bool may_migrate)
{
    libxl_numa_obstacle obstacle;
    const char *why = why_immovable(domid, &obstacle);
    bool pv = obstacle == LIBXL_NUMA_OBSTACLE_PV;
    libxl_domain_locality domain;
    libxl_bitmap none;
    uint64_t memkb;
    int rc;

    if (pv && may_migrate)
        why = why_not_by_migration(domid);
    if (why) {
        fprintf(stderr, "Cannot move domain %u because %s%s.\n", domid, why,
                pv && !may_migrate ? ": add -m" : "");
        return ERROR_INVAL;
    }
    if (pv && rate) {
        fprintf(stderr, "The rate of a migration cannot be limited.\n");
        return ERROR_INVAL;
    }

    libxl_bitmap_init(&none);
    libxl_domain_locality_init(&domain);
    rc = libxl_domain_get_locality(ctx, domid, &domain);
    if (rc) goto out;

    /* Migration makes a whole second copy. */
    memkb = memkb_outside(&domain, nodemap);
    if (pv && memkb)
        memkb = memkb_outside(&domain, &none);

    if (!vcpus_can_follow(domid, &domain.nodemap, nodemap))
        rc = ERROR_INVAL;
    else if (!has_room(domid, nodemap, memkb))
        rc = ERROR_NOMEM;
    else if (dryrun_only)
        printf("Domain %u: would move %"PRIu64" KiB.\n", domid, memkb);
    else if (pv && memkb)
        rc = move_by_migration(domid, &domain, nodemap);
    else
        rc = move_in_place(domid, nodemap, rate);

 out:
    libxl_domain_locality_dispose(&domain);
    return rc;
}

int main_numa_move(int argc, char **argv)
{
    static const struct option opts[] = {
        {"migrate", 0, 0, 'm'},
        {"rate", 1, 0, 'r'},
        COMMON_LONG_OPTS
    };
    libxl_bitmap nodemap;
    bool may_migrate = false;
    uint32_t domid, rate = 0;
    int opt, rc;

    SWITCH_FOREACH_OPT(opt, "mr:", opts, "numa-move", 2) {
    case 'm':
        may_migrate = true;
        break;
    case 'r':
        rate = parse_count("rate", optarg, 1 << 20);
        break;
    }

    domid = find_domain(argv[optind++]);
    libxl_set_autoballoon(ctx, autoballoon);

    libxl_bitmap_init(&nodemap);
    if (parse_nodes("nodes", argv + optind, argc - optind, &nodemap) ==
        NODELIST_NODES) {
        rc = move(domid, &nodemap, rate, may_migrate);
    } else {
        fprintf(stderr, "Name the nodes to move to, not \"all\" or \"auto\".\n");
        rc = ERROR_INVAL;
    }

    libxl_bitmap_dispose(&nodemap);
    return rc ? EXIT_FAILURE : EXIT_SUCCESS;
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
