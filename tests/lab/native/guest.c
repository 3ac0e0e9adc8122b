/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The load guest: a 32-bit PVH kernel without paging, whose vCPUs do nothing
 * but work units (see work.h).  If it has virtual nodes, each vCPU keeps to the
 * memory of its own.
 *
 * Command line:
 *   id=N                  The ledger counts it as guest N.
 *   burst=UNITS sleep=MS  Without these it is CPU-bound.
 *   burst=UNITS team=N    Each of its N vCPUs blocks until all have done a burst.
 *   busy=MS rest=MS       It works and rests in turn,
 *   turn=MS               in step with other guests but this much later.
 *   flicker=UNITS         That often, take vCPU 1 down or bring it up.
 *   mmio=1                Only increment the word at WORK_MMIO.
 *   domctl=CMD            Make that call on dom0.  The errno becomes its id.
 */
#include "kernel.h"

#include <event_channel.h>

static uint32_t id, burst, sleep_ms, flicker, nr_pages;
static uint32_t team, busy_ms, rest_ms, turn_ms;

#define MOST_VNODES 8

static xen_vmemrange_t ranges[MOST_VNODES];
static unsigned int vnode_of[WORK_VCPUS], distances[MOST_VNODES * MOST_VNODES];
static xen_vnuma_topology_info_t topology = {
    .domid = DOMID_SELF,
    .nr_vnodes = MOST_VNODES, .nr_vcpus = WORK_VCPUS,
    .nr_vmemranges = MOST_VNODES,
    .vdistance.h = { distances }, .vcpu_to_vnode.h = { vnode_of },
    .vmemrange.h = { ranges },
};

static void sleep_us(uint32_t vcpu, uint32_t us)
{
    sched_poll_t poll = { .timeout = system_time(vcpu) + us * 1000ull };

    hypercall(__HYPERVISOR_sched_op, SCHEDOP_poll, (uint32_t)&poll, 0);
}

/* Without a 64-bit division, a millisecond here is 2^20 ns. */
static void keep_to_phases(uint32_t vcpu)
{
    uint32_t cycle = busy_ms + rest_ms;
    uint32_t ms = ((uint32_t)(system_time(vcpu) >> 20) - turn_ms) % cycle;

    if ( ms >= busy_ms )
        sleep_us(vcpu, (cycle - ms) * 1049);
}

static void wait_for_team(uint32_t vcpu)
{
    static volatile uint32_t arrived, rounds;
    static evtchn_port_t ports[WORK_VCPUS];
    evtchn_bind_ipi_t bind = { .vcpu = vcpu };
    sched_poll_t poll = { .ports = { &ports[vcpu] }, .nr_ports = 1 };
    uint32_t round = rounds;

    if ( !ports[vcpu] )
    {
        hypercall(__HYPERVISOR_event_channel_op, EVTCHNOP_bind_ipi,
                  (uint32_t)&bind, 0);
        ports[vcpu] = bind.port;
    }

    if ( __sync_add_and_fetch(&arrived, 1) == team )
    {
        arrived = 0;
        __sync_add_and_fetch(&rounds, 1);
        for ( uint32_t other = 0; other < team; other++ )
            if ( other != vcpu )
                hypercall(__HYPERVISOR_event_channel_op, EVTCHNOP_send,
                          (uint32_t)&ports[other], 0);
    }

    for ( ; ; )
    {
        shared.info.vcpu_info[vcpu].evtchn_upcall_pending = 0;
        __sync_and_and_fetch(shared.info.evtchn_pending, ~(1u << ports[vcpu]));
        if ( rounds != round )
            break;
        hypercall(__HYPERVISOR_sched_op, SCHEDOP_poll, (uint32_t)&poll, 0);
    }
}

static REGPARM void work(uint32_t vcpu)
{
    uint32_t slot = id * WORK_VCPUS + vcpu, random = slot * 2654435761u + 1;
    uint32_t first = FIRST_PAGE, end = nr_pages;

    for ( uint32_t i = 0; i < MOST_VNODES; i++ )
        if ( ranges[i].end && ranges[i].nid == vnode_of[vcpu] )
        {
            first = ranges[i].start / PAGE_SIZE ?: FIRST_PAGE;
            end = ranges[i].end / PAGE_SIZE;
        }

    for ( uint32_t done = 1; ; done++ )
    {
        uint32_t page;

        random = random * 1664525 + 1013904223;
        page = first + (random >> 8) % (end - first);
        work_unit(page, slot);

        if ( flicker && !vcpu && !(done % flicker) )
            hypercall(__HYPERVISOR_vcpu_op,
                      done / flicker & 1 ? VCPUOP_down : VCPUOP_up, 1, 0);

        if ( rest_ms )
            keep_to_phases(vcpu);

        if ( !burst || done < burst )
            continue;
        done = 0;

        if ( team )
            wait_for_team(vcpu);
        else /* Between 0.5 and 1.5 of the mean, or guests fall into step. */
            sleep_us(vcpu, sleep_ms * (500 + (random >> 8) % 1001));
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
    team = option(line, "team=");
    busy_ms = option(line, "busy=");
    rest_ms = option(line, "rest=");
    turn_ms = option(line, "turn=");
    nr_pages = low_ram->size / PAGE_SIZE;
    flicker = option(line, "flicker=");

    while ( option(line, "mmio=") )
        asm volatile ( "incl %0" : "+m" (*(uint32_t *)WORK_MMIO) );

    if ( (domctl.cmd = option(line, "domctl=")) )
        id = -hypercall(__HYPERVISOR_domctl, (uint32_t)&domctl, 0, 0);

    hypercall(__HYPERVISOR_memory_op, XENMEM_get_vnumainfo, (uint32_t)&topology,
              0);

    run_everywhere(work);
}
