/*
 * libxl_nodemove.h: moving a running domain to other NUMA nodes
 *
 * SPDX-License-Identifier: LGPL-2.1-or-later
 */

#pragma once

#include <libxl.h>

#include "domain_conf.h"

int
libxlDomainMoveToNodes(virDomainObj *vm,
                       libxl_ctx *ctx,
                       libxl_bitmap *nodemap);

void
libxlDomainAbortMove(virDomainObj *vm,
                     libxl_ctx *ctx);
