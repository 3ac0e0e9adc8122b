/* SPDX-License-Identifier: LGPL-2.1-only */
/* The log of "xl numa-balance": text, or a JSON object on each line. */

#include <time.h>

#include "numa/numa.h"

#define KIND(name) LIBXL_NUMA_BALANCE_EVENT_KIND_##name

struct entry {
    FILE *out;                  /* For the message. */
    char *message;
    size_t length;
    yajl_gen json;              /* NULL if the log is text. */
};

static void begin_entry(struct entry *entry, const struct balance_settings *s,
                        const char *event)
{
    *entry = (struct entry){ .out = stdout };
    if (!s->json)
        return;

    entry->out = open_memstream(&entry->message, &entry->length);
    if (!entry->out) {
        perror("xl");
        exit(EXIT_FAILURE);
    }

    entry->json = json_begin(true);
    json_number(entry->json, "time", time(NULL));
    json_text(entry->json, "event", event);
}

/* The message has ended with a newline. */
static void end_entry(struct entry *entry)
{
    if (!entry->json)
        return;

    fclose(entry->out);
    if (entry->length)
        entry->message[entry->length - 1] = '\0';

    json_text(entry->json, "message", entry->message);
    json_end(entry->json);
    free(entry->message);
}

static const char *why_left_alone(libxl_numa_reason obstacle)
{
    switch (obstacle) {
    case LIBXL_NUMA_REASON_PINNED:
        return "it is pinned";
    case LIBXL_NUMA_REASON_SOFT_AFFINITY:
        return "it has a soft affinity";
    case LIBXL_NUMA_REASON_CPUPOOL:
        return "its cpupool has no CPU on its nodes";
    case LIBXL_NUMA_REASON_NO_ROOM:
        return "no node that suits it has enough free memory";
    default:
        return reason_text(obstacle, 0);
    }
}

static void print_subject(FILE *out, const char *before,
                          const libxl_numa_balance_event *e)
{
    fputs(before, out);
    if (e->is_vnode)
        fprintf(out, "virtual node %u of ", e->vnode);
    print_domain(out, "", e->domid);
}

static void print_event(FILE *out, const libxl_numa_balance_event *e,
                        bool dry_run)
{
    const char *moving = dry_run ? "Would move " : "Moving ";
    char *nodes;

    switch (e->kind) {
    case KIND(LEFT_ALONE):
        print_domain(out, "Leaving alone ", e->domid);
        fprintf(out, " because %s\n", why_left_alone(e->obstacle));
        if (e->obstacle == LIBXL_NUMA_REASON_BY_HAND)
            fputs("  Its memory is still gathered on those nodes, unless it "
                  "has node_balance=0\n", out);
        break;

    case KIND(RESUMED):
        print_domain(out, "No longer leaving alone ", e->domid);
        fputc('\n', out);
        break;

    case KIND(FINDING):
        print_finding(out, "Cannot help ", &e->finding);
        break;

    case KIND(NODE):
        fprintf(out, "Cpupool %u, node %u: load %.1f on %u CPUs, %"PRIu64" MiB "
                "free%s\n", e->poolid, e->node, e->load / 1000.0, e->cpus,
                e->memkb / 1024, e->crowded ? ", crowded" : "");
        if (e->crowded && e->cores < e->cpus)
            fprintf(out, "  Those CPUs are the threads of %u cores\n",
                    e->cores);
        break;

    case KIND(NO_GAIN):
        fprintf(out, "Cpupool %u: ", e->poolid);
        if (e->obstacle) {
            print_domain(out, "moving ", e->domid);
            fprintf(out, " would gain, but %s\n", why_left_alone(e->obstacle));
        } else {
            fputs("no move would gain enough\n", out);
        }
        break;

    case KIND(MOVE):
    case KIND(SWAP):
        print_subject(out, moving, e);
        fprintf(out, " from node %u to node %u", e->from_node, e->node);
        if (e->kind == KIND(SWAP))
            print_domain(out, ", which lacks free memory, in exchange for ",
                         e->other_domid);
        fprintf(out, ": node %u is crowded, and this brings %.1f CPUs of load "
                "home for %"PRIu64" MiB copied\n", e->from_node,
                e->load / 1000.0, e->memkb / 1024);
        break;

    case KIND(GATHER):
        print_subject(out, dry_run ? "Would gather " : "Gathering ", e);
        fprintf(out, ": %"PRIu64" MiB are outside its nodes, which now have "
                "room\n", e->memkb / 1024);
        break;

    case KIND(UNITE):
        print_subject(out, moving, e);
        fprintf(out, " from several nodes to node %u, which now has room for "
                "all of it\n", e->node);
        break;

    case KIND(MAKE_ROOM):
        print_subject(out, moving, e);
        fprintf(out, " from node %u to node %u", e->from_node, e->node);
        print_domain(out, ": it is idle, and its memory is needed for ",
                     e->other_domid);
        fputc('\n', out);
        break;

    case KIND(RESCUE):
        nodes = format_nodes(&e->nodemap);
        print_subject(out, moving, e);
        fprintf(out, " to node %s: %s\n", nodes,
                e->obstacle == LIBXL_NUMA_REASON_CPUPOOL
                ? "its cpupool has no CPU on its own nodes"
                : "its own nodes are closed, or left out by its node_affinity");
        free(nodes);
        break;

    case KIND(SKIPPED):
        print_domain(out, "Skipped ", e->domid);
        fprintf(out, " because %s\n", reason_text(e->obstacle, 0));
        break;

    case KIND(ENDED):
        print_move_report(out, e->domid, &e->report, e->rc);
        break;
    }
}

static void json_domain(yajl_gen json, const libxl_numa_balance_event *e)
{
    char *name = libxl_domid_to_name(ctx, e->domid);

    json_number(json, "domid", e->domid);
    json_text(json, "name", name ?: "");
    if (e->is_vnode)
        json_number(json, "vnode", e->vnode);

    free(name);
}

/* The fields that each kind has are listed in libxl_types.idl. */
static void json_event(yajl_gen json, const libxl_numa_balance_event *e)
{
#define IS(name) (e->kind == KIND(name))
    const bool exchange = IS(SWAP) || IS(MAKE_ROOM);

    if (IS(NODE) || IS(NO_GAIN))
        json_number(json, "poolid", e->poolid);
    if (!IS(NODE) && (!IS(NO_GAIN) || e->obstacle))
        json_domain(json, e);
    if (exchange)
        json_number(json, "other_domid", e->other_domid);
    if (IS(MOVE) || exchange)
        json_number(json, "from_node", e->from_node);
    if (IS(MOVE) || exchange || IS(NODE) || IS(UNITE) || IS(RESCUE))
        json_number(json, "node", e->node);
    if (IS(MOVE) || exchange || IS(GATHER) || IS(RESCUE))
        json_number(json, "memkb", e->memkb);

    if (e->obstacle)
        json_text(json, "reason",
                  libxl_numa_reason_to_string(e->obstacle) ?: "unknown");

    if (IS(FINDING))
        json_finding(json, &e->finding);

    if (IS(ENDED)) {
        json_number(json, "moved_memkb", e->report.moved_memkb);
        json_flag(json, "failed", e->rc && !e->obstacle);
    }
#undef IS
}

void log_balance_event(const struct balance_settings *s,
                       const libxl_numa_balance_event *e)
{
    const char *kind = libxl_numa_balance_event_kind_to_string(e->kind);
    struct entry entry;

    begin_entry(&entry, s, kind);
    print_event(entry.out, e, s->dry_run);
    if (entry.json)
        json_event(entry.json, e);
    end_entry(&entry);
}

/* A limit of 0 is none, and is left out. */
static void log_setting(struct entry *entry, const char *key, uint32_t value)
{
    if (!value)
        return;

    fprintf(entry->out, " %s=%u", key, value);
    if (entry->json)
        json_number(entry->json, key, value);
}

static void log_settings(struct entry *entry, const struct balance_settings *s)
{
    char **pool = s->limits.pools;

    fputs(s->dry_run ? "Only watching, with" : "Balancing with", entry->out);
    log_setting(entry, "interval", s->interval);
    log_setting(entry, "rate", s->rate);
    log_setting(entry, "least_gain_percent", s->limits.least_gain / 10);
    log_setting(entry, "moves_per_hour", s->limits.moves_per_hour);
    log_setting(entry, "mib_per_hour", s->limits.mib_per_hour);

    fputs(pool ? ", in cpupool(s)" : ", in all cpupools", entry->out);
    for (; pool && *pool; pool++)
        fprintf(entry->out, " %s", *pool);
    fputc('\n', entry->out);

    if (entry->json && s->limits.pools) {
        json_open(entry->json, "pools");
        for (pool = s->limits.pools; *pool; pool++)
            json_text(entry->json, NULL, *pool);
        yajl_gen_array_close(entry->json);
    }
}

void log_balance_start(const struct balance_settings *s, bool watch)
{
    struct entry entry;

    begin_entry(&entry, s, "start");
    if (entry.json)
        json_flag(entry.json, "dry_run", s->dry_run);

    if (watch)
        log_settings(&entry, s);
    else
        fprintf(entry.out, "Watching the host for %u s\n",
                s->interval * LIBXL_NUMA_BALANCE_SAMPLES);
    end_entry(&entry);
}

void log_balance_note(const struct balance_settings *s, const char *event,
                      const char *message)
{
    struct entry entry;

    begin_entry(&entry, s, event);
    fprintf(entry.out, "%s\n", message);
    end_entry(&entry);
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
