/* SPDX-License-Identifier: LGPL-2.1-only */
/* Reading the config file of "xl numa-balance". */

#include <unistd.h>

#include "numa/numa.h"

#define DEFAULT_FILE XEN_CONFIG_DIR "/numa-balance.conf"

struct assignment {
    const XLU_Config *config;
    const char *path, *key;
    const char *value;          /* NULL for a list. */
    int line;
};

#define REFUSE(a, fmt, ...) \
    (fprintf(stderr, "%s:%d: " fmt "\n", (a)->path, (a)->line, __VA_ARGS__), \
     false)

static bool read_count(const struct assignment *a, uint32_t least,
                       uint32_t most, uint32_t *count_r)
{
    const char *text = a->value ?: "[...]";
    char *end;
    long long count = strtoll(text, &end, 10);

    if (end == text || end[strspn(end, " \t")] || count < least || count > most)
        return REFUSE(a, "%s must be a whole number from %u to %u, not \"%s\"",
                      a->key, least, most, text);

    *count_r = count;
    return true;
}

static bool read_log(const struct assignment *a, bool *json_r)
{
    bool valid = true;
    char *word;

    trim(isspace, a->value ?: "[...]", &word);

    *json_r = !strcasecmp(word, "json");
    if (!*json_r && strcasecmp(word, "text"))
        valid = REFUSE(a, "log must be \"text\" or \"json\", not \"%s\"", word);

    free(word);
    return valid;
}

/* Either a list of names, or one string with commas between them. */
static bool read_pools(const struct assignment *a, libxl_string_list *pools_r)
{
    uint32_t poolid;
    char **name, *trimmed;

    if (!a->value)
        xlu_cfg_get_list_as_string_list(a->config, a->key, pools_r, 1);
    else if (a->value[strspn(a->value, ",")])
        split_string_into_string_list(a->value, ",", pools_r);

    if (!*pools_r || !**pools_r)
        return REFUSE(a, "%s names no cpupool; for all, leave it out", a->key);

    for (name = *pools_r; *name; name++) {
        trim(isspace, *name, &trimmed);
        free(*name);
        *name = trimmed;

        if (libxl_name_to_cpupoolid(ctx, *name, &poolid))
            return REFUSE(a, "there is no cpupool named \"%s\"", *name);
    }

    return true;
}

static bool read_assignment(const struct assignment *a,
                            struct balance_settings *s)
{
    libxl_numa_balance_limits *limits = &s->limits;
    uint32_t percent;

    if (!strcmp(a->key, "interval"))
        return read_count(a, 1, BALANCE_MOST_INTERVAL, &s->interval);
    if (!strcmp(a->key, "rate"))
        return read_count(a, 1, MOST_RATE, &s->rate);
    if (!strcmp(a->key, "moves_per_hour"))
        return read_count(a, 1, INT32_MAX, &limits->moves_per_hour);
    if (!strcmp(a->key, "mib_per_hour"))
        return read_count(a, 1, INT32_MAX, &limits->mib_per_hour);
    if (!strcmp(a->key, "pools"))
        return read_pools(a, &limits->pools);
    if (!strcmp(a->key, "log"))
        return read_log(a, &s->json);

    if (strcmp(a->key, "least_gain_percent"))
        return REFUSE(a, "there is no key `%s'. The keys are interval, rate, "
                      "least_gain_percent, moves_per_hour, mib_per_hour, pools "
                      "and log", a->key);

    if (!read_count(a, LIBXL_NUMA_BALANCE_LEAST_GAIN / 10, 100000, &percent))
        return false;

    limits->least_gain = 10 * percent;
    return true;
}

/* Does a later assignment, which has a lower index, have the same key? */
static bool is_overridden(const struct assignment *a, int index)
{
    enum XLU_Operation op;
    const char *value;

    while (index--) {
        if (!strcmp(a->key,
                    xlu_cfg_get_setting(a->config, index, &op, &value, NULL)))
            return true;
    }

    return false;
}

/* Returns an errno value. */
static int parse_file(XLU_Config *config, const char *path)
{
    void *data = NULL;
    int e, length = 0;
    char *text, *cr;

    e = libxl_read_file_contents(ctx, path, &data, &length);
    if (e) return e;

    /* libxlutil needs a newline after a comment on the last line. */
    xasprintf(&text, "%.*s\n", length, length ? (char *)data : "");

    /* It would also refuse Windows line ends. */
    while ((cr = strstr(text, "\r\n")))
        *cr = ' ';

    e = xlu_cfg_readdata(config, text, strlen(text));

    free(text);
    free(data);
    return e;
}

bool read_balance_config(const char *path, struct balance_settings *s)
{
    struct assignment a = { .path = path ?: DEFAULT_FILE };
    enum XLU_Operation op;
    XLU_Config *config;
    bool valid;
    int i, e;

    if (!path && access(a.path, F_OK) && errno == ENOENT)
        return true;

    a.config = config = xlu_cfg_init(stderr, a.path);
    e = config ? parse_file(config, a.path) : ENOMEM;
    valid = !e;
    if (e)
        fprintf(stderr, "Cannot use %s: %s\n", a.path, strerror(e));

    for (i = 0; !e; i++) {
        a.key = xlu_cfg_get_setting(config, i, &op, &a.value, &a.line);
        if (!a.key)
            break;
        valid &= is_overridden(&a, i) || read_assignment(&a, s);
    }

    xlu_cfg_destroy(config);
    return valid;
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
