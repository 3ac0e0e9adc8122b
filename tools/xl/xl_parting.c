/* SPDX-License-Identifier: LGPL-2.1-only */
/* Warning when pinning or a cpupool parts a guest's vCPUs from its memory. */

#include <stdlib.h>

#include <libxl.h>
#include <libxl_utils.h>
#include <libxlutil.h>

#include "xl.h"
#include "xl_node_affinity.h"
#include "xl_parting.h"
#include "xl_utils.h"

/* In thousandths.  Pinning one vCPU of 16 away is a little more than this. */
#define LEAST_LOSS 50

static struct noted {
    uint32_t domid, poolid, local;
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
            noted[nr_noted++] =
                (struct noted){ list[i].domid, list[i].cpupool, near.local };
        libxl_domain_nearness_dispose(&near);
    }

    if (list)
        libxl_dominfo_list_free(list, nr);
}

/* The command that takes the vCPUs back to the memory. */
static void print_way_back(const struct noted *before, uint32_t poolid,
                           const libxl_bitmap *memory)
{
    const char *comma = "";
    int node;

    if (poolid != before->poolid) {
        fprintf(stderr, "xl cpupool-migrate %u %u\n", before->domid,
                before->poolid);
        return;
    }

    fprintf(stderr, "xl vcpu-pin %u all ", before->domid);
    libxl_for_each_set_bit(node, *memory) {
        fprintf(stderr, "%snode:%d", comma, node);
        comma = ",";
    }
    fprintf(stderr, " all\n");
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

static void warn(const struct noted *before, const libxl_domain_nearness *near,
                 const libxl_bitmap *memory, uint32_t poolid)
{
    char *vcpu_nodes = format_nodes(&near->vcpu_nodes);
    char *memory_nodes = format_nodes(memory);
    libxl_numa_obstacle obstacle;
    uint32_t domid = before->domid;
    bool movable = near->vcpus_agree &&
                   !libxl_domain_numa_obstacle(ctx, domid, &obstacle) &&
                   (!obstacle || obstacle == LIBXL_NUMA_OBSTACLE_PV);

    fprintf(stderr, "Warning: domain %u now runs on node(s) %s, and has its "
            "memory on node(s) %s: about %u%% local, down from %u%%.\n"
            "To mend that: ", domid, vcpu_nodes, memory_nodes,
            (near->local + 5) / 10, (before->local + 5) / 10);

    if (movable && !contains(&near->vcpu_nodes, memory))
        fprintf(stderr, "xl numa-move %s%u %s\n", obstacle ? "-m " : "", domid,
                vcpu_nodes);
    else if (movable && !contains(memory, &near->vcpu_nodes))
        fprintf(stderr, "xl node-affinity %u auto\n", domid);
    else
        print_way_back(before, poolid, memory);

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
            warn(&noted[i], &near, &memory, info.cpupool);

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
