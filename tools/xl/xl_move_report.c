/* SPDX-License-Identifier: LGPL-2.1-only */
/* What the commands that move memory share: their reasons and their reports. */

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <libxl.h>
#include <libxl_utils.h>
#include <libxlutil.h>

#include "xl.h"
#include "xl_move_report.h"

const char *obstacle_text(libxl_numa_reason obstacle)
{
    static const char *const texts[] = {
        [LIBXL_NUMA_REASON_DYING] = "it is being destroyed",
        [LIBXL_NUMA_REASON_CONTROL] = "it is the control domain",
        [LIBXL_NUMA_REASON_PASSTHROUGH] = "it has passthrough enabled",
        [LIBXL_NUMA_REASON_VNUMA] =
            "it has vNUMA that this hypervisor does not follow",
        [LIBXL_NUMA_REASON_BUILDING] = "it is still being built",
        [LIBXL_NUMA_REASON_LOG_DIRTY] =
            "it is being migrated or checkpointed",
        [LIBXL_NUMA_REASON_PV] = "it is PV, and can move only by migration",
        [LIBXL_NUMA_REASON_SHADOW] = "it uses shadow paging",
        [LIBXL_NUMA_REASON_NESTED] = "it has nested virtualisation",
        [LIBXL_NUMA_REASON_ALTP2M] = "it has altp2m",
        [LIBXL_NUMA_REASON_SHARING] = "it shares memory",
        [LIBXL_NUMA_REASON_PAGING] = "its memory is being paged",
        [LIBXL_NUMA_REASON_UNSUPPORTED] =
            "this hypervisor cannot move memory",
        [LIBXL_NUMA_REASON_CHANGED] =
            "its settings were changed meanwhile",
        [LIBXL_NUMA_REASON_NO_ROOM] =
            "the nodes no longer have enough free memory",
        [LIBXL_NUMA_REASON_PINNED] =
            "its pinning keeps its vCPUs off those nodes",
        [LIBXL_NUMA_REASON_SOFT_AFFINITY] =
            "its soft affinity keeps its vCPUs off those nodes",
        [LIBXL_NUMA_REASON_CPUPOOL] =
            "its cpupool keeps its vCPUs off those nodes",
        [LIBXL_NUMA_REASON_PAUSED] = "it is paused, and so cannot suspend",
        [LIBXL_NUMA_REASON_DRIVER_DOMAIN] =
            "it is a driver domain, whose id must not change",
        [LIBXL_NUMA_REASON_VIFNAME] =
            "both of its copies would need the same vifname",
        [LIBXL_NUMA_REASON_CONFIG] = "its configuration cannot be read",
        [LIBXL_NUMA_REASON_NOT_RUN] = "it has not run yet",
        [LIBXL_NUMA_REASON_NO_NODE_AFFINITY] = "it has no node affinity",
        [LIBXL_NUMA_REASON_BY_HAND] = "its nodes were chosen by hand",
        [LIBXL_NUMA_REASON_OTHER_TOOLSTACK] =
            "it is PV, and another toolstack such as libvirt manages it",
        [LIBXL_NUMA_REASON_MOVING] = "another move of it is under way",
        [LIBXL_NUMA_REASON_OFF_LIMITS] =
            "those nodes are closed, or left out by its node_affinity",
        [LIBXL_NUMA_REASON_OPTED_OUT] = "it has node_balance=0",
        [LIBXL_NUMA_REASON_OVER_BUDGET] =
            "that would exceed the limit on moves or MiB an hour",
        [LIBXL_NUMA_REASON_STOPPED] = "the balancer was told to stop",
    };

    /* A newer Xen may have more reasons. */
    return obstacle < sizeof(texts) / sizeof(*texts) && texts[obstacle]
           ? texts[obstacle] : "Xen refuses";
}

const char *error_text(int rc)
{
    switch (rc) {
    case ERROR_NI:
        return obstacle_text(LIBXL_NUMA_REASON_UNSUPPORTED);
    case ERROR_NOMEM:
        return obstacle_text(LIBXL_NUMA_REASON_NO_ROOM);
    case ERROR_LOCK_FAIL:
        return "another move of it is under way, or a lock could not be taken";
    case ERROR_DOMAIN_NOTFOUND:
        return "it no longer exists";
    default:
        return "of the error that libxl has logged";
    }
}

const char *why_stopped(const libxl_numa_move_report *report, int rc)
{
    if (!rc)
        return NULL;

    return report->obstacle ? obstacle_text((libxl_numa_reason)report->obstacle)
                            : error_text(rc);
}

void hide_progress_from_logs(void)
{
    if (!progress_use_cr && !isatty(STDERR_FILENO))
        xtl_stdiostream_adjust_flags(logger, XTL_STDIOSTREAM_HIDE_PROGRESS, 0);
}

/* Scripts read these lines, so they keep their ids and KiB. */
void print_move_report(FILE *out, uint32_t domid,
                       const libxl_numa_move_report *report, const char *why)
{
    const struct {
        uint64_t memkb;
        const char *reason;
    } left[] = {
        { report->in_use_memkb, "in use by Xen or a backend" },
        { report->no_room_memkb, "for want of room" },
        { report->other_memkb, "not being ordinary RAM" },
    };
    int i;

    fprintf(out, "Domain %u: moved %"PRIu64" KiB, %"PRIu64" KiB of it as 2 MiB "
            "pages.\n", domid, report->moved_memkb, report->large_memkb);

    if (why)
        fprintf(out, "Domain %u: the move stopped because %s.\n", domid, why);

    for (i = 0; !why && i < sizeof(left) / sizeof(*left); i++) {
        if (left[i].memkb)
            fprintf(out, "Domain %u: %"PRIu64" KiB stayed, %s.\n", domid,
                    left[i].memkb, left[i].reason);
    }
}

uint32_t parse_count(const char *what, const char *text, uint32_t most)
{
    char *end;
    long long value = strtoll(text, &end, 10);

    if (end[strspn(end, " ")] || value < 1 || value > most) {
        fprintf(stderr, "Invalid %s \"%s\": it must be a whole number from 1 "
                "to %u\n", what, text, most);
        exit(EXIT_FAILURE);
    }

    return value;
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
