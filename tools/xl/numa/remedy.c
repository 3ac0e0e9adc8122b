/* SPDX-License-Identifier: LGPL-2.1-only */
/* Warning when pinning or a cpupool parts a guest's vCPUs from its memory. */

#include "numa/numa.h"

/* In thousandths.  Pinning one vCPU of 16 away is just enough. */
#define LEAST_LOSS 50

static struct noted {
    uint32_t domid, nearness;
} *noted;
static int nr_noted;

void note_nearness(uint32_t domid)
{
    int i, nr = 0;
    libxl_dominfo *list = libxl_list_domain(ctx, &nr);
    libxl_domain_numa d;

    noted = xcalloc(nr + 1, sizeof(*noted));

    for (i = 0; i < nr; i++) {
        if (!list[i].domid || list[i].dying ||
            (domid != INVALID_DOMID && domid != list[i].domid))
            continue;

        libxl_domain_numa_init(&d);
        if (!libxl_domain_get_numa(ctx, list[i].domid, &d))
            noted[nr_noted++] = (struct noted){ list[i].domid, d.nearness };
        libxl_domain_numa_dispose(&d);
    }

    libxl_dominfo_list_free(list, nr);
}

static void print_remedy(uint32_t domid, const libxl_numa_remedy *remedy)
{
    char *nodes = format_nodes(&remedy->nodemap), *cpus = xstrdup(""), item[24];
    int node;

    libxl_for_each_set_bit(node, remedy->nodemap) {
        snprintf(item, sizeof(item), "%snode:%d", *cpus ? "," : "", node);
        string_realloc_append(&cpus, item);
    }

    fputs("To fix this, run: xl ", stderr);
    switch (remedy->kind) {
    case LIBXL_NUMA_REMEDY_KIND_FOLLOW_MEMORY:
        fprintf(stderr, "node-affinity %u auto\n", domid);
        break;
    case LIBXL_NUMA_REMEDY_KIND_MOVE:
        fprintf(stderr, "numa-move %u %s\n", domid, nodes);
        break;
    case LIBXL_NUMA_REMEDY_KIND_MIGRATE:
        fprintf(stderr, "numa-move -m %u %s\n", domid, nodes);
        break;
    case LIBXL_NUMA_REMEDY_KIND_PIN:
        fprintf(stderr, "vcpu-pin %u all %s all\n", domid, cpus);
        break;
    case LIBXL_NUMA_REMEDY_KIND_ADD_CPUS:
        fprintf(stderr, "cpupool-cpu-add %u %s\n", remedy->poolid, cpus);
        break;
    case LIBXL_NUMA_REMEDY_KIND_CHANGE_POOL:
        fprintf(stderr, "cpupool-migrate %u %u\n", domid, remedy->poolid);
        break;
    }

    free(cpus);
    free(nodes);
}

static void warn(const struct noted *before, const libxl_domain_numa *d)
{
    char *vcpu_nodes = format_nodes(&d->vcpu_nodes);
    char *memory_nodes = format_nodes(&d->memory_nodes);
    libxl_numa_remedy remedy;

    print_domain(stderr, "Warning: ", before->domid);
    fprintf(stderr, " now runs on node(s) %s, and has its memory on node(s) "
            "%s: about %u%% local, down from %u%%.\n", vcpu_nodes, memory_nodes,
            (d->nearness + 5) / 10, (before->nearness + 5) / 10);

    libxl_numa_remedy_init(&remedy);
    libxl_set_autoballoon(ctx, autoballoon);
    if (!libxl_domain_get_numa_remedy(ctx, before->domid, d, &remedy))
        print_remedy(before->domid, &remedy);

    libxl_numa_remedy_dispose(&remedy);
    free(memory_nodes);
    free(vcpu_nodes);
}

void warn_if_parted(void)
{
    libxl_domain_numa d;
    int i;

    for (i = 0; i < nr_noted; i++) {
        libxl_domain_numa_init(&d);
        if (!libxl_domain_get_numa(ctx, noted[i].domid, &d) &&
            d.nearness + LEAST_LOSS <= noted[i].nearness)
            warn(&noted[i], &d);
        libxl_domain_numa_dispose(&d);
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
