/* SPDX-License-Identifier: LGPL-2.1-only */
/* Printing libxl's findings, with their remedies as xl commands. */

#include "numa/numa.h"

#define STEP(name) LIBXL_NUMA_STEP_KIND_##name

/* Ids stand for names, which a shell might not take as text. */
static char *format_step(const libxl_numa_step *step)
{
    char *nodes = format_nodes(&step->nodemap), *cpus = xstrdup(""), item[24];
    const char *to = libxl_bitmap_is_empty(&step->nodemap) ? "auto" : nodes;
    char *command = NULL;
    int node;

    libxl_for_each_set_bit(node, step->nodemap) {
        snprintf(item, sizeof(item), "%snode:%d", *cpus ? "," : "", node);
        string_realloc_append(&cpus, item);
    }

    switch (step->kind) {
    case STEP(FOLLOW_MEMORY):
        xasprintf(&command, "xl node-affinity %u auto", step->domid);
        break;
    case STEP(MOVE):
        xasprintf(&command, "xl numa-move %u %s", step->domid, to);
        break;
    case STEP(MIGRATE):
        xasprintf(&command, "xl numa-move -m %u %s", step->domid, to);
        break;
    case STEP(UNPIN):
        xasprintf(&command, "xl vcpu-pin %u all all all", step->domid);
        break;
    case STEP(CHANGE_POOL):
        xasprintf(&command, "xl cpupool-migrate %u %u", step->domid,
                  step->poolid);
        break;
    case STEP(REBOOT):
        xasprintf(&command, "xl reboot %u", step->domid);
        break;
    case STEP(ADD_CPUS):
        xasprintf(&command, "xl cpupool-cpu-add %u %s", step->poolid, cpus);
        break;
    case STEP(OPEN_NODES):
        command = xstrdup("xl numa-drain --open all");
        break;
    }

    free(cpus);
    free(nodes);
    return command;
}

static char *format_text(const libxl_numa_finding *f)
{
    char *text;

    if (!f->obstacle)
        return xstrdup(f->text);

    xasprintf(&text, "%s %s cannot move because %s.", f->text,
              f->cause == LIBXL_NUMA_CAUSE_CROWDED ? "A domain there" : "It",
              reason_text(f->obstacle, 0));
    return text;
}

void print_finding(FILE *out, const char *before, const libxl_numa_finding *f)
{
    char *text = format_text(f);
    int i;

    if (f->domid == INVALID_DOMID)
        fprintf(out, "%shost", before);
    else
        print_domain(out, before, f->domid);
    fprintf(out, ": %s: %s\n", libxl_numa_cause_to_string(f->cause), text);
    free(text);

    for (i = 0; i < f->num_steps; i++) {
        text = format_step(&f->steps[i]);
        fprintf(out, "%s%s%s", i ? " && " : "To fix this, run: ", text,
                i + 1 == f->num_steps ? "\n" : "");
        free(text);
    }
}

void json_finding(yajl_gen json, const libxl_numa_finding *f)
{
    char *text = format_text(f);
    int i;

    json_text(json, "cause", libxl_numa_cause_to_string(f->cause));
    json_text(json, "text", text);
    free(text);

    json_open(json, "remedy");
    for (i = 0; i < f->num_steps; i++) {
        text = format_step(&f->steps[i]);
        json_text(json, NULL, text);
        free(text);
    }
    yajl_gen_array_close(json);
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
