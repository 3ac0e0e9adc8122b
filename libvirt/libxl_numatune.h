/*
 * libxl_numatune.h: <numatune> as a domain's node affinity
 *
 * SPDX-License-Identifier: LGPL-2.1-or-later
 */

#pragma once

#include <libxl.h>

#include "domain_conf.h"

virDomainNumatuneMemMode
libxlGetNumaMode(virDomainDef *def);

int
libxlMakeNodemap(libxl_ctx *ctx,
                 virBitmap *nodeset,
                 libxl_bitmap *nodemap);

int
libxlMakeNumaTune(virDomainDef *def,
                  libxl_ctx *ctx,
                  libxl_domain_config *d_config);

int
libxlCheckNumaMode(virDomainDef *def);

void
libxlReportNumaRefusal(libxl_ctx *ctx,
                       libxl_domain_config *d_config);

void
libxlBeginReboot(virDomainDef *def,
                 libxl_ctx *ctx);

void
libxlEndReboot(virDomainDef *def,
               libxl_ctx *ctx);

bool
libxlNumaModeSuitsCells(virDomainDef *def,
                        int mode);

int
libxlSetNumaTune(virDomainDef *def,
                 int mode,
                 virBitmap *nodeset);

void
libxlRefreshNumaTune(virDomainDef *def,
                     libxl_ctx *ctx);
