/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The load guest: a 32-bit PVH kernel without paging, whose vCPUs do nothing
 * but work units (see work.h).
 *
 * Command line:
 *   id=N                  The ledger counts it as guest N.
 *   burst=UNITS sleep=MS  Without these it is CPU-bound.
 *   flicker=UNITS         That often, take vCPU 1 down or bring it up.
 *   domctl=CMD            Make that call on dom0.  The errno becomes its id.
 */
#include "kernel.h"

static uint32_t id, burst, sleep_ms, flicker, nr_pages;

static REGPARM void work(uint32_t vcpu)
{
    uint32_t slot = id * WORK_VCPUS + vcpu, random = slot * 2654435761u + 1;

    for ( uint32_t done = 1; ; done++ )
    {
        uint32_t page;

        random = random * 1664525 + 1013904223;
        page = FIRST_PAGE + (random >> 8) % (nr_pages - FIRST_PAGE);
        work_unit(page, slot);

        if ( flicker && !vcpu && !(done % flicker) )
            hypercall(__HYPERVISOR_vcpu_op,
                      done / flicker & 1 ? VCPUOP_down : VCPUOP_up, 1, 0);

        if ( sleep_ms && done >= burst )
        {
            /* Between 0.5 and 1.5 of the mean, or guests fall into step. */
            uint32_t us = sleep_ms * (500 + (random >> 8) % 1001);
            sched_poll_t poll = { .timeout = system_time(vcpu) + us * 1000ull };

            hypercall(__HYPERVISOR_sched_op, SCHEDOP_poll, (uint32_t)&poll, 0);
            done = 0;
        }
    }
}

static REGPARM void boot(const struct hvm_start_info *start)
{
    const char *line = (const char *)(uint32_t)start->cmdline_paddr;
    const struct hvm_memmap_table_entry *low_ram =
        (const void *)(uint32_t)start->memmap_paddr;
    static xen_domctl_t domctl = {
        .interface_version = XEN_DOMCTL_INTERFACE_VERSION,
    };

    id = option(line, "id=") % WORK_GUESTS;
    burst = option(line, "burst=");
    sleep_ms = option(line, "sleep=");
    nr_pages = low_ram->size / PAGE_SIZE;
    flicker = option(line, "flicker=");

    if ( (domctl.cmd = option(line, "domctl=")) )
        id = -hypercall(__HYPERVISOR_domctl, (uint32_t)&domctl, 0, 0);

    run_everywhere(work);
}
