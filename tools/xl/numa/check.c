/* SPDX-License-Identifier: LGPL-2.1-only */
/* "xl numa-check". */

#include "numa/numa.h"

#define EXIT_FOUND 2

static void print_json(const libxl_numa_findings *list)
{
    yajl_gen json = json_begin(false);
    const libxl_numa_finding *f;
    char *name;

    json_open(json, "findings");
    for (f = list->findings; f < list->findings + list->num_findings; f++) {
        json_open(json, NULL);
        if (f->domid == INVALID_DOMID) {
            json_text(json, "domid", NULL);
            json_text(json, "name", NULL);
        } else {
            name = libxl_domid_to_name(ctx, f->domid);
            json_number(json, "domid", f->domid);
            json_text(json, "name", name ?: "");
            free(name);
        }
        json_finding(json, f);
        yajl_gen_map_close(json);
    }
    yajl_gen_array_close(json);

    json_end(json);
}

int main_numa_check(int argc, char **argv)
{
    static const struct option opts[] = {
        {"json", 0, 0, 'j'},
        COMMON_LONG_OPTS
    };
    libxl_numa_findings list;
    bool json = false, found;
    uint32_t *domids;
    int opt, i, rc;

    SWITCH_FOREACH_OPT(opt, "j", opts, "numa-check", 0) {
    case 'j':
        json = true;
        break;
    }

    domids = xcalloc(argc, sizeof(*domids));
    for (i = optind; i < argc; i++)
        domids[i - optind] = require_domain(argv[i]);

    libxl_numa_findings_init(&list);
    rc = libxl_numa_check(ctx, domids, argc - optind, false, &list);
    free(domids);

    found = list.num_findings;
    if (rc)
        fprintf(stderr, "Cannot check the placement%s.\n", rc == ERROR_NI
                ? ": this hypervisor does not keep NUMA figures" : "");
    else if (json)
        print_json(&list);
    else if (!found)
        puts("Nothing is badly placed.");
    else
        for (i = 0; i < list.num_findings; i++)
            print_finding(stdout, i ? "\n" : "", &list.findings[i]);

    libxl_numa_findings_dispose(&list);
    return exit_status(rc) ?: found ? EXIT_FOUND : EXIT_SUCCESS;
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
