/* SPDX-License-Identifier: LGPL-2.1-only */
/*
 * Reading the config file of "xl numa-balance".
 *
 * The syntax is that of xl.conf, but libxlutil is not used: it insists on
 * quotes around a word or a unit, and its errors do not say what to write.
 */

#define _GNU_SOURCE

#include <unistd.h>

#include "numa/numa.h"

#define DEFAULT_FILE XEN_CONFIG_DIR "/numa-balance.conf"

struct unit {
    const char *names;          /* With a space on both sides of each. */
    uint32_t factor;
};

static const struct unit seconds[] = {
    { " s sec second seconds ", 1 }, { " m min minute minutes ", 60 },
    { " h hour ", 3600 }, {}
}, mib[] = {
    { " m mb mib ", 1 }, { " g gb gib ", 1 << 10 }, { " t tb tib ", 1 << 20 },
    {}
}, mib_a_second[] = {
    { " m mb mib m/s mb/s mib/s ", 1 },
    { " g gb gib g/s gb/s gib/s ", 1 << 10 }, {}
}, percent[] = { { " % ", 1 }, {} }, no_unit[] = { {} };

enum { INTERVAL, RATE, LEAST_GAIN, MOVES, MIB, POOLS, LOG_FORMAT, DRY_RUN,
       NR_KEYS };

static const char *const keys[NR_KEYS] = {
    "interval", "rate", "least_gain_percent", "moves_per_hour", "mib_per_hour",
    "pools", "log", "dry_run",
};

struct assignment {
    const char *path, *key;
    int line;                   /* 0 if the file does not set the key. */
    libxl_string_list items;    /* Trimmed, and none is empty. */
    int nr;
};

#define REFUSE(a, fmt, ...) \
    (fprintf(stderr, "%s:%d: " fmt "\n", (a)->path, (a)->line, \
             ##__VA_ARGS__), false)

static bool is_one_of(const char *word, const char *names)
{
    char *spaced;
    bool found;

    xasprintf(&spaced, " %s ", word);
    found = strcasestr(names, spaced);
    free(spaced);
    return found;
}

static const char *only_item(const struct assignment *a)
{
    return a->nr == 1 ? a->items[0] : a->nr ? "a list" : "";
}

/* A limit may be "unlimited", which gives 0. */
static bool read_count(const struct assignment *a, const struct unit *unit,
                       uint32_t least, uint32_t most, bool is_limit,
                       uint32_t *count_r)
{
    char *end;
    double count = strtod(only_item(a), &end);

    *count_r = 0;
    if (is_limit && !strcasecmp(only_item(a), "unlimited"))
        return true;

    end += strspn(end, " \t");
    while (unit->names && !is_one_of(end, unit->names))
        unit++;
    count *= *end ? unit->factor : 1;

    if (!(count >= least && count <= most) || count != (uint32_t)count)
        return REFUSE(a, "%s must be a whole number from %u to %u, not "
                      "\"%s\"%s", a->key, least, most, only_item(a),
                      is_limit ? ". For no limit, write \"unlimited\". To only "
                      "watch, write dry_run = 1" : "");

    *count_r = count;
    return true;
}

static bool read_either(const struct assignment *a, const char *no,
                        const char *yes, const char *choice, bool *value_r)
{
    *value_r = is_one_of(only_item(a), yes);

    return *value_r || is_one_of(only_item(a), no) ||
           REFUSE(a, "%s must be %s, not \"%s\"", a->key, choice, only_item(a));
}

static bool read_pools(struct assignment *a, libxl_string_list *pools_r)
{
    uint32_t poolid;
    int i;

    if (!a->nr)
        return REFUSE(a, "%s names no cpupool; for all, leave it out", a->key);

    for (i = 0; i < a->nr; i++) {
        if (libxl_name_to_cpupoolid(ctx, a->items[i], &poolid))
            return REFUSE(a, "there is no cpupool named \"%s\"; for all, leave "
                          "%s out", a->items[i], a->key);
    }

    libxl_string_list_copy(ctx, pools_r, &a->items);
    return true;
}

static bool read_value(int key, struct assignment *a,
                       struct balance_settings *s)
{
    libxl_numa_balance_limits *limits = &s->limits;
    bool valid;

    switch (key) {
    case INTERVAL:
        return read_count(a, seconds, 1, BALANCE_MOST_INTERVAL, false,
                          &s->interval);
    case RATE:
        return read_count(a, mib_a_second, 1, MOST_RATE, true, &s->rate);
    case LEAST_GAIN:
        valid = read_count(a, percent, LIBXL_NUMA_BALANCE_LEAST_GAIN / 10,
                           100000, false, &limits->least_gain);
        limits->least_gain *= 10;
        return valid;
    case MOVES:
        return read_count(a, no_unit, 1, INT32_MAX, true,
                          &limits->moves_per_hour);
    case MIB:
        return read_count(a, mib, 1, INT32_MAX, true, &limits->mib_per_hour);
    case POOLS:
        return read_pools(a, &limits->pools);
    case LOG_FORMAT:
        return read_either(a, " text ", " json ", "\"text\" or \"json\"",
                           &s->json);
    default:
        return read_either(a, " 0 no off false ", " 1 yes on true ", "0 or 1",
                           &s->dry_run);
    }
}

static void add_item(struct assignment *a, char *text)
{
    char *item;

    trim(isspace, text, &item);
    if (!*item) {
        free(item);
        return;
    }

    a->items = xrealloc(a->items, (a->nr + 2) * sizeof(*a->items));
    a->items[a->nr++] = item;
    a->items[a->nr] = NULL;
}

/*
 * Adds the items of the value at *at, and leaves *at at its end.  Commas part
 * the items, also within quotes unless those are in brackets.
 */
static bool parse_value(struct assignment *a, const char **at, int *line)
{
    char *item = xmalloc(strlen(*at) + 1), *end = item, quote = 0, c;
    bool in_list = false;

    for (; (c = **at) && (c != '\n' || (in_list && !quote)); ++*at) {
        *line += c == '\n';

        if (quote && c == '\\' && (*at)[1]) {
            *end++ = *++*at;
        } else if (quote ? c == quote : c == '"' || c == '\'') {
            quote = quote ? 0 : c;
        } else if (c == ',' && !(quote && in_list)) {
            *end = '\0';
            add_item(a, end = item);
        } else if (!quote && c == (in_list ? ']' : '[')) {
            in_list = !in_list;
        } else if (!quote && c == '#') {
            *at += strcspn(*at, "\n") - 1;
        } else if (!quote && c == ';') {
            break;
        } else {
            *end++ = c;
        }
    }

    *end = '\0';
    add_item(a, item);
    free(item);

    return (!quote && !in_list) ||
           REFUSE(a, "the value of %s lacks a closing %c", a->key,
                  quote ?: ']');
}

/* Letter case does not matter, and a hyphen stands for an underscore. */
static int find_key(const char *name, size_t length)
{
    int key;
    size_t i;

    for (key = 0; key < NR_KEYS; key++) {
        for (i = 0; i < length; i++) {
            if (keys[key][i] !=
                (name[i] == '-' ? '_' : tolower((unsigned char)name[i])))
                break;
        }
        if (i == length && !keys[key][i])
            break;
    }

    return key;
}

/* Of several assignments to a key, the last counts. */
static bool parse(const char *path, const char *at, struct assignment *last)
{
    struct assignment here = { path, .line = 1 }, *a;
    int key, length;
    bool adds;

    while (*(at += strspn(at, " \t;"))) {
        if (*at == '#' || *at == '\n') {
            here.line += *at == '\n';
            at += strcspn(at, "\n") ?: 1;
            continue;
        }

        length = strcspn(at, " \t\n;#+=:");
        key = find_key(at, length);
        if (key == NR_KEYS)
            return REFUSE(&here, "there is no key `%.*s'. The keys are "
                          "interval, rate, least_gain_percent, moves_per_hour, "
                          "mib_per_hour, pools, log and dry_run", length, at);

        at += length + strspn(at + length, " \t");
        adds = key == POOLS && *at == '+';
        at += adds;
        if (*at++ != '=')
            return REFUSE(&here, "write %s = VALUE", keys[key]);

        a = &last[key];
        if (!adds)
            libxl_string_list_dispose(&a->items);
        *a = (struct assignment){ path, keys[key], here.line, a->items,
                                  adds ? a->nr : 0 };
        if (!parse_value(a, &at, &here.line))
            return false;
    }

    return true;
}

/* Undoes what editors and web pages leave in a file. */
static void clean(char *text)
{
    /* CR LF comes first: what is left of CR ends a line by itself. */
    static const char *const forms[][2] = {
        { "\r\n", " \n" }, { "\r", "\n" },
        { "\xef\xbb\xbf", "   " }, /* A byte order mark. */
        { "\xc2\xa0", "  " },      /* A no-break space. */
    };
    char *at;
    int i;

    for (i = 0; i < sizeof(forms) / sizeof(*forms); i++) {
        for (at = text; (at = strstr(at, forms[i][0]));)
            memcpy(at, forms[i][1], strlen(forms[i][1]));
    }
}

bool read_balance_config(const char *path, struct balance_settings *s)
{
    struct assignment last[NR_KEYS] = { 0 };
    bool is_parsed, valid = true;
    int key, e, length = 0;
    void *data = NULL;
    char *text;

    if (!path && access(DEFAULT_FILE, F_OK) && errno == ENOENT)
        return true;

    path = path ?: DEFAULT_FILE;
    e = libxl_read_file_contents(ctx, path, &data, &length);
    if (e || (length && memchr(data, 0, length))) {
        fprintf(stderr, "Cannot use %s: %s\n", path,
                e ? strerror(e) : "save it as UTF-8, not UTF-16");
        free(data);
        return false;
    }

    xasprintf(&text, "%.*s", length, length ? (char *)data : "");
    clean(text);
    is_parsed = parse(path, text, last);

    for (key = 0; key < NR_KEYS; key++) {
        if (is_parsed && last[key].line)
            valid &= read_value(key, &last[key], s);
        libxl_string_list_dispose(&last[key].items);
    }

    free(text);
    free(data);
    return is_parsed && valid;
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
