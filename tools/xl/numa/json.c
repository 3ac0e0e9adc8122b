/* SPDX-License-Identifier: LGPL-2.1-only */
/*
 * Writing the JSON of the NUMA commands.  yajl's errors are ignored: with valid
 * arguments, it fails only when out of memory.
 */

#include <libxl.h>
#include <libxl_json.h>

#include "numa/numa.h"

/* The length of the UTF-8 character at s, or 0 if there is none. */
static int utf8_length(const unsigned char *s)
{
    static const uint32_t least[] = { [2] = 0x80, 0x800, 0x10000 };
    const int length = *s < 0x80 ? 1 : *s < 0xc0 ? 0 : *s < 0xe0 ? 2 :
                       *s < 0xf0 ? 3 : *s < 0xf8 ? 4 : 0;
    uint32_t code = *s & (0x7f >> length);
    int i;

    for (i = 1; i < length; i++) {
        if ((s[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (s[i] & 0x3f);
    }

    return code < least[length] || code > 0x10ffff ||
           (code >= 0xd800 && code <= 0xdfff) ? 0 : length;
}

char *valid_utf8(const char *text)
{
    static const char replacement[] = "\xef\xbf\xbd";
    char *valid = xcalloc(strlen(text) + 1, strlen(replacement));
    int length;

    for (; *text; text += length ?: 1) {
        length = utf8_length((const unsigned char *)text);
        if (length)
            strncat(valid, text, length);
        else
            strcat(valid, replacement);
    }

    return valid;
}

void json_text(yajl_gen json, const char *key, const char *text)
{
    char *valid = valid_utf8(text ?: "");

    if (key)
        json_text(json, NULL, key);
    if (text)
        yajl_gen_string(json, (const unsigned char *)valid, strlen(valid));
    else
        yajl_gen_null(json);

    free(valid);
}

/* Opens the key's array or, without a key, an object in an array. */
void json_open(yajl_gen json, const char *key)
{
    if (key)
        json_text(json, NULL, key);
    (key ? yajl_gen_array_open : yajl_gen_map_open)(json);
}

void json_number(yajl_gen json, const char *key, uint64_t value)
{
    json_text(json, NULL, key);
    yajl_gen_integer(json, value);
}

void json_thousandths(yajl_gen json, const char *key, uint64_t value)
{
    json_text(json, NULL, key);
    yajl_gen_double(json, value / 1000.0);
}

void json_flag(yajl_gen json, const char *key, bool value)
{
    json_text(json, NULL, key);
    yajl_gen_bool(json, value);
}

void json_numbers(yajl_gen json, const char *key, const uint64_t *values,
                  int nr)
{
    json_open(json, key);
    while (nr--)
        yajl_gen_integer(json, *values++);
    yajl_gen_array_close(json);
}

void json_bits(yajl_gen json, const char *key, const libxl_bitmap *map, int nr)
{
    int bit;

    json_open(json, key);
    libxl_for_each_set_bit(bit, *map) {
        if (bit < nr)
            yajl_gen_integer(json, bit);
    }
    yajl_gen_array_close(json);
}

yajl_gen json_begin(bool on_one_line)
{
    yajl_gen json = on_one_line ? yajl_gen_alloc(NULL)
                                : libxl_yajl_gen_alloc(NULL);

    if (!json) {
        fprintf(stderr, "unable to allocate JSON generator\n");
        exit(EXIT_FAILURE);
    }

    yajl_gen_map_open(json);
    return json;
}

void json_end(yajl_gen json)
{
    const unsigned char *text;
    libxl_yajl_length length;

    yajl_gen_map_close(json);
    yajl_gen_get_buf(json, &text, &length);
    fwrite(text, 1, length, stdout);
    if (length && text[length - 1] != '\n')
        putchar('\n');
    yajl_gen_free(json);
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
