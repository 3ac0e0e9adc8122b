/* SPDX-License-Identifier: LGPL-2.1-only */
/* "xl node-affinity" and "xl node-balance". */

#include "numa/numa.h"

int amend_config(uint32_t domid, const char *key, const char *value)
{
    uint8_t *old = NULL;
    int length = 0, rc;
    char *text;

    rc = libxl_userdata_retrieve(ctx, domid, "xl", &old, &length);
    if (!rc && length) {
        /* The last assignment to a key is the one that counts. */
        xasprintf(&text, "%.*s\n%s = \"%s\"\n", length, old, key, value);
        rc = libxl_userdata_store(ctx, domid, "xl", (uint8_t *)text,
                                  strlen(text));
        free(text);
    }

    if (rc)
        fprintf(stderr, "Cannot amend the config that xl config-update has "
                "left: domain %u will lose its %s when it reboots.\n", domid,
                key);

    free(old);
    return rc;
}

int amend_node_affinity(uint32_t domid)
{
    libxl_domain_numa d;
    char *choice;
    int rc;

    libxl_domain_numa_init(&d);

    rc = libxl_domain_get_numa(ctx, domid, &d);
    if (!rc) {
        choice = d.by_hand && !d.is_explicit ? xstrdup("all") :
                 format_choice(d.by_hand ? &d.nodemap : &d.auto_nodes,
                               !d.by_hand);
        rc = amend_config(domid, "node_affinity", choice);
        free(choice);
    }

    libxl_domain_numa_dispose(&d);
    return rc;
}

static int show_node_affinity(uint32_t domid)
{
    char *name = libxl_domid_to_name(ctx, domid);
    char *nodes = format_node_affinity(domid);
    libxl_domain_numa d;
    int rc;

    libxl_domain_numa_init(&d);
    rc = libxl_domain_get_numa(ctx, domid, &d);

    printf("%-32s %5s %-8s %s\n", "Name", "ID", "Explicit", "Node Affinity");
    printf("%-32s %5u %-8s %s\n", name ?: "-", domid,
           !d.has_figures ? "unknown" : d.is_explicit ? "yes" : "no", nodes);

    libxl_domain_numa_dispose(&d);
    free(nodes);
    free(name);
    return exit_status(rc);
}

static int set_node_affinity(uint32_t domid, char **words, int nr_words)
{
    libxl_bitmap nodemap;
    char *nodes = NULL;
    libxl_domain_numa d;
    bool by_hand;
    int rc;

    libxl_bitmap_init(&nodemap);
    libxl_domain_numa_init(&d);

    by_hand = !nodelist_is_auto(parse_nodes("node affinity", words, nr_words,
                                            &nodemap));

    if (dryrun_only) {
        rc = libxl_domain_get_numa(ctx, domid, &d);
        nodes = format_nodes(by_hand ? &nodemap : &d.memory_nodes);
        printf("nodemap: %s\n", nodes);
    } else if (!(rc = libxl_domain_choose_nodes(ctx, domid, &nodemap,
                                                by_hand))) {
        rc = amend_node_affinity(domid);
        nodes = format_node_affinity(domid);
        printf("Node affinity of domain %u is now %s. "
               "Its memory stays where it is.\n", domid, nodes);
    } else {
        fprintf(stderr, "Cannot set the node affinity of domain %u.\n", domid);
    }

    free(nodes);
    libxl_bitmap_dispose(&nodemap);
    libxl_domain_numa_dispose(&d);
    return exit_status(rc);
}

int main_node_affinity(int argc, char **argv)
{
    int opt, nr_args = argc;
    uint32_t domid;

    /* Hide what follows the domain from getopt: even "-1" is a node list. */
    if (argc > 2 && argv[1][0] != '-')
        argc = 2;

    SWITCH_FOREACH_OPT(opt, "", NULL, "node-affinity", 1) {
        /* No options */
    }

    domid = require_domain(argv[optind++]);

    if (optind == nr_args)
        return show_node_affinity(domid);

    return set_node_affinity(domid, argv + optind, nr_args - optind);
}

int main_node_balance(int argc, char **argv)
{
    libxl_domain_numa d;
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
    libxl_domain_numa_init(&d);

    if (optind < argc) {
        d.node_balance = parse_node_balance(argv[optind]);
        rc = libxl_domain_set_node_balance(ctx, domid, d.node_balance) ?:
             amend_config(domid, "node_balance", d.node_balance ? "1" : "0");
    } else {
        rc = libxl_domain_get_numa(ctx, domid, &d);
    }

    if (rc) {
        print_domain(stderr, optind < argc ? "Cannot set node_balance of "
                                           : "Cannot read node_balance of ",
                                           domid);
        fputs(".\n", stderr);
    } else {
        print_domain(stdout, "node_balance of ", domid);
        printf(" is %d\n", d.node_balance);
    }

    libxl_domain_numa_dispose(&d);
    return exit_status(rc);
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
