/* SPDX-License-Identifier: LGPL-2.1-only */
/* node_balance= in a domain's config file, and "xl node-balance". */

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <strings.h>

#include <libxl.h>
#include <libxl_utils.h>
#include <libxlutil.h>

#include "xl.h"
#include "xl_node_affinity.h"
#include "xl_numa_domain.h"
#include "xl_parse.h"
#include "xl_utils.h"

#define KEY "node_balance"

/* Exits unless text says yes or no. */
static bool parse_switch(const char *text)
{
    /* Each word for no is followed by one for yes. */
    static const char *const words[] = {
        "0", "1", "no", "yes", "off", "on", "false", "true",
    };
    char *word;
    int i;

    trim(isspace, text, &word);

    for (i = 0; i < sizeof(words) / sizeof(*words); i++) {
        if (!strcasecmp(word, words[i])) {
            free(word);
            return i % 2;
        }
    }

    fprintf(stderr, "Invalid "KEY": \"%s\" is neither 0 nor 1\n", word);
    exit(EXIT_FAILURE);
}

void parse_node_balance(XLU_Config *config, libxl_domain_config *d_config)
{
    const char *value = "a list";

    if (xlu_cfg_get_string(config, KEY, &value, 1) != ESRCH)
        libxl_domain_config_set_node_balance(ctx, d_config,
                                             parse_switch(value));
}

static int set_node_balance(uint32_t domid, bool balance)
{
    struct updated_config updated;
    int rc;

    rc = amend_updated_config(domid, KEY, balance ? "1" : "0", &updated);
    if (rc) return rc;

    rc = libxl_domain_set_node_balance(ctx, domid, balance);
    finish_updated_config(domid, &updated, !rc);

    return rc;
}

int main_node_balance(int argc, char **argv)
{
    bool setting, balance;
    uint32_t domid;
    int opt, rc;

    SWITCH_FOREACH_OPT(opt, "", NULL, "node-balance", 1) {
        /* No options */
    }

    if (argc - optind > 2) {
        fprintf(stderr, "xl node-balance takes one domain and one value.\n");
        return EXIT_FAILURE;
    }

    domid = require_domain(argv[optind++]);
    setting = optind < argc;

    if (setting) {
        balance = parse_switch(argv[optind]);
        rc = set_node_balance(domid, balance);
    } else {
        rc = libxl_domain_get_node_balance(ctx, domid, &balance);
    }

    if (rc) {
        print_domain(stderr, setting ? "Cannot set "KEY" of "
                                     : "Cannot read "KEY" of ", domid);
        fputs(".\n", stderr);
        return EXIT_FAILURE;
    }

    print_domain(stdout, KEY" of ", domid);
    printf(" is %d\n", balance);
    return EXIT_SUCCESS;
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
