/* SPDX-License-Identifier: LGPL-2.1-only */
/*
 * Warning when a change of pinning or cpupool separates a guest's vCPUs from
 * its memory.
 */

#include <stdlib.h>

#include <libxl.h>
#include <libxl_utils.h>
#include <libxlutil.h>

#include "xl.h"
#include "xl_node_affinity.h"
#include "xl_numa_domain.h"
#include "xl_parting.h"
#include "xl_utils.h"

/*
 * The least drop in libxl_domain_nearness.local, in thousandths, that gets a
 * warning.  Pinning one vCPU of 16 away from the memory is just enough.
 */
#define LEAST_LOSS 50

static struct noted {
    uint32_t domid, local;
} *noted;
static int nr_noted;

void note_nearness(uint32_t domid)
{
    int i, nr = 0;
    libxl_dominfo *list = libxl_list_domain(ctx, &nr);

    noted = xcalloc(nr + 1, sizeof(*noted));

    for (i = 0; i < nr; i++) {
        libxl_domain_nearness near;

        if (!list[i].domid || list[i].dying ||
            (domid != INVALID_DOMID && domid != list[i].domid))
            continue;

        libxl_domain_nearness_init(&near);
        if (!libxl_domain_get_nearness(ctx, list[i].domid, &near))
            noted[nr_noted++] = (struct noted){ list[i].domid, near.local };
        libxl_domain_nearness_dispose(&near);
    }

    if (list)
        libxl_dominfo_list_free(list, nr);
}

static bool contains(const libxl_bitmap *all, const libxl_bitmap *some)
{
    int node;

    libxl_for_each_set_bit(node, *some) {
        if (!libxl_bitmap_test(all, node))
            return false;
    }

    return true;
}

/*
 * Finds a cpupool with CPUs on every node in nodemap, preferring own_pool.
 * Returns LIBXL_CPUPOOL_POOLID_ANY if there is none.
 */
static uint32_t pool_with(const libxl_bitmap *nodemap, uint32_t own_pool)
{
    uint32_t found = LIBXL_CPUPOOL_POOLID_ANY;
    libxl_bitmap pool_nodes;
    int i, nr = 0;
    libxl_cpupoolinfo *pools = libxl_list_cpupool(ctx, &nr);

    libxl_bitmap_init(&pool_nodes);
    if (pools && !libxl_node_bitmap_alloc(ctx, &pool_nodes, 0)) {
        for (i = 0; i < nr && found != own_pool; i++) {
            if (!libxl_cpumap_to_nodemap(ctx, &pools[i].cpumap, &pool_nodes) &&
                contains(&pool_nodes, nodemap))
                found = pools[i].poolid;
        }
    }

    libxl_bitmap_dispose(&pool_nodes);
    libxl_cpupoolinfo_list_free(pools, nr);
    return found;
}

static void print_cpus_of(const libxl_bitmap *nodemap)
{
    const char *comma = "";
    int node;

    libxl_for_each_set_bit(node, *nodemap) {
        fprintf(stderr, "%snode:%d", comma, node);
        comma = ",";
    }
}

/* Prints the command that takes the vCPUs back to the memory. */
static void print_way_back(const libxl_dominfo *info,
                           const libxl_bitmap *memory)
{
    uint32_t poolid = pool_with(memory, info->cpupool);

    if (poolid == info->cpupool) {
        fprintf(stderr, "xl vcpu-pin %u all ", info->domid);
        print_cpus_of(memory);
        fprintf(stderr, " all\n");
    } else if (poolid == LIBXL_CPUPOOL_POOLID_ANY) {
        fprintf(stderr, "xl cpupool-cpu-add %u ", info->cpupool);
        print_cpus_of(memory);
        fprintf(stderr, "\n");
    } else {
        fprintf(stderr, "xl cpupool-migrate %u %u\n", info->domid, poolid);
    }
}

/* Prints the command that takes the memory to the vCPUs, if there is one. */
static bool print_move(uint32_t domid, const libxl_domain_nearness *near)
{
    libxl_numa_move_check check;
    libxl_numa_obstacle obstacle;
    libxl_bitmap best;
    bool can_move;

    libxl_bitmap_init(&best);
    libxl_set_autoballoon(ctx, autoballoon);

    can_move = near->vcpus_agree &&
               !libxl_domain_numa_obstacle(ctx, domid, &obstacle) &&
               (!obstacle || obstacle == LIBXL_NUMA_OBSTACLE_PV) &&
               !libxl_domain_suggest_nodes(ctx, domid, &near->vcpu_nodes,
                                           &best) &&
               !libxl_bitmap_is_empty(&best) &&
               !libxl_domain_check_move(ctx, domid, &best, false, &check) &&
               check.obstacle != LIBXL_NUMA_REASON_OTHER_TOOLSTACK;
    if (can_move) {
        char *nodes = format_nodes(&best);

        fprintf(stderr, "xl numa-move %s%u %s\n", obstacle ? "-m " : "", domid,
                nodes);
        free(nodes);
    }

    libxl_bitmap_dispose(&best);
    return can_move;
}

static void warn(const libxl_dominfo *info, uint32_t local_before,
                 const libxl_domain_nearness *near, const libxl_bitmap *memory)
{
    char *vcpu_nodes = format_nodes(&near->vcpu_nodes);
    char *memory_nodes = format_nodes(memory);
    bool has_home = true;

    libxl_domain_nodeaffinity_is_explicit(ctx, info->domid, &has_home);

    print_domain(stderr, "Warning: ", info->domid);
    fprintf(stderr, " now runs on node(s) %s, and has its memory on node(s) "
            "%s: about %u%% local, down from %u%%.\n"
            "To fix this, run: ", vcpu_nodes, memory_nodes,
            (near->local + 5) / 10, (local_before + 5) / 10);

    /* If each vCPU can still reach the memory, nothing needs to be copied. */
    if (near->vcpus_agree && contains(&near->vcpu_nodes, memory) && !has_home)
        fprintf(stderr, "xl node-affinity %u auto\n", info->domid);
    else if (contains(&near->vcpu_nodes, memory) ||
             !print_move(info->domid, near))
        print_way_back(info, memory);

    free(memory_nodes);
    free(vcpu_nodes);
}

void warn_if_parted(void)
{
    int i;

    for (i = 0; i < nr_noted; i++) {
        libxl_domain_nearness near;
        libxl_bitmap memory;
        libxl_dominfo info;

        libxl_domain_nearness_init(&near);
        libxl_bitmap_init(&memory);
        libxl_dominfo_init(&info);

        if (!libxl_domain_info(ctx, &info, noted[i].domid) &&
            !libxl_domain_get_nearness(ctx, info.domid, &near) &&
            near.local + LEAST_LOSS <= noted[i].local &&
            !libxl_domain_get_memory_nodes(ctx, info.domid, &memory))
            warn(&info, noted[i].local, &near, &memory);

        libxl_dominfo_dispose(&info);
        libxl_bitmap_dispose(&memory);
        libxl_domain_nearness_dispose(&near);
    }

    free(noted);
    noted = NULL;
    nr_noted = 0;
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
