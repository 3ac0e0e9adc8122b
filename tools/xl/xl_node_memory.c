/* SPDX-License-Identifier: LGPL-2.1-only */
/* Parsing node_memory= in a domain's config file. */

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <strings.h>

#include <libxl.h>
#include <libxlutil.h>

#include "xl.h"
#include "xl_parse.h"

void parse_node_memory(XLU_Config *config, libxl_domain_config *d_config)
{
    const char *value = "a list";
    char *word;

    if (xlu_cfg_get_string(config, "node_memory", &value, 1) == ESRCH)
        return;

    trim(isspace, value, &word);

    if (!strcasecmp(word, "strict")) {
        libxl_domain_config_set_strict_nodes(ctx, d_config);
    } else if (strcasecmp(word, "preferred")) {
        fprintf(stderr, "Invalid node_memory: \"%s\" is neither \"preferred\" "
                "nor \"strict\"\n", word);
        exit(EXIT_FAILURE);
    }

    free(word);
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
