/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The probe guest, which notices what a move of its memory does to it.  It keeps
 * its findings in a `struct report`, which probe.py reads.
 *
 * By default every vCPU writes and checks every page, at full speed.
 *
 * Command line:
 *   vmx=1      The host has Intel's VMX.
 *   mib=N      Use only the memory below N MiB.
 *   balloon=1  Meanwhile, keep giving back and regaining pages of the top 2 MiB.
 *   inflate=1  Meanwhile, keep using and giving back the next page above mib=.
 *   scatter=N  First put N pages from the top one in each GiB above 4 GiB.
 *   id=N       Instead of checking, write to every 2 MiB between two work units,
 *              and time that.  The ledger counts it as guest N.
 *   every=N    Write only to every Nth 2 MiB, and to the next ones next time.
 *
 * As the firmware of an HVM guest with viridian timers, it counts their ticks.
 */
#include "kernel.h"

#define CHUNK_PAGES 512
#define PAGE_WORDS  (PAGE_SIZE / 4)
#define BIN_US      50
#define BINS        1000

#define BALLOON_ROUNDS 64   /* From one change of the balloon to the next. */
#define MOST_INFLATED  8192

#define TICK_100NS  156250  /* Windows' usual period. */
#define SINT        2

#define MSR_REFERENCE_COUNT 0x40000020
#define MSR_MESSAGE_PAGE    0x40000083
#define MSR_END_OF_MESSAGE  0x40000084
#define MSR_TIMER_CONFIG    0x400000b0
#define MSR_TIMER_COUNT     0x400000b1

/* In the last page below FIRST_PAGE. */
static volatile struct report {
    uint32_t wrong;                     /* Words, and failed hypercalls. */
    uint32_t ticks, tick_us, reference_us;  /* Both times are the last tick's. */
    uint32_t rounds[WORK_VCPUS];
    uint32_t sweeps[BINS];              /* By how long they took. */
} *const report = (void *)((FIRST_PAGE - 1) * PAGE_SIZE);

static uint32_t id, every, balloon, inflate, nr_pages;

static volatile uint32_t *words_of(uint32_t page)
{
    return (void *)(page * PAGE_SIZE);
}

static void expect(int is_so)
{
    if ( !is_so )
        __sync_fetch_and_add(&report->wrong, 1);
}

/* Modulo 2^32.  There is no library for a 64-bit division. */
static uint32_t divided(uint64_t value, uint32_t by)
{
    uint32_t high = (uint32_t)(value >> 32) % by, quotient;

    asm ( "divl %3" : "=a" (quotient), "+d" (high) : "0" ((uint32_t)value),
          "rm" (by) );

    return quotient;
}

static void change_reservation(int command, xen_pfn_t page)
{
    xen_memory_reservation_t op = {
        .extent_start.p = &page, .nr_extents = 1, .domid = DOMID_SELF,
    };

    expect(hypercall(__HYPERVISOR_memory_op, command, (uint32_t)&op, 0) == 1);
}

/* Leave one page of the top 2 MiB out, and take the last one back. */
static void shift_balloon(uint32_t round)
{
    if ( round )
        change_reservation(XENMEM_populate_physmap,
                           nr_pages + (round - 1) % CHUNK_PAGES);
    change_reservation(XENMEM_decrease_reservation,
                       nr_pages + round % CHUNK_PAGES);
}

/* With populate-on-demand, the page comes out of the cache and goes back in. */
static void inflate_balloon(uint32_t page)
{
    for ( uint32_t i = 0; i < PAGE_WORDS; i++ )
    {
        expect(!words_of(page)[i]);
        words_of(page)[i] = ~0u;
    }

    change_reservation(XENMEM_decrease_reservation, page);
}

/* In each page, a vCPU counts in a word of its own.  The other words are fixed. */
static REGPARM void check(uint32_t vcpu)
{
    for ( uint32_t round = 0; ; report->rounds[vcpu] = ++round )
    {
        uint32_t fixed = WORK_VCPUS + round % (PAGE_WORDS - WORK_VCPUS);

        for ( uint32_t page = FIRST_PAGE; page < nr_pages; page++ )
        {
            volatile uint32_t *words = words_of(page);
            uint32_t start = page * PAGE_WORDS;

            expect(words[vcpu] == start + vcpu + round);
            words[vcpu] = start + vcpu + round + 1;
            expect(words[fixed] == start + fixed);
        }

        if ( vcpu || round % BALLOON_ROUNDS )
            continue;

        if ( balloon )
            shift_balloon(round / BALLOON_ROUNDS);
        if ( inflate && round / BALLOON_ROUNDS < MOST_INFLATED )
            inflate_balloon(nr_pages + round / BALLOON_ROUNDS);
    }
}

static REGPARM void sweep(uint32_t vcpu)
{
    for ( uint32_t round = 0; ; report->rounds[vcpu] = ++round )
    {
        uint64_t began = system_time(vcpu);
        uint32_t bin;

        /* A different page of each chunk, to use all of the TLB's sets. */
        for ( uint32_t chunk = 1 + (round + vcpu) % every;
              chunk < nr_pages / CHUNK_PAGES; chunk += every )
            words_of(chunk * CHUNK_PAGES + chunk % CHUNK_PAGES)[vcpu * 16] = round;

        bin = divided(system_time(vcpu) - began, 1000 * BIN_US);
        __sync_fetch_and_add(&report->sweeps[bin < BINS ? bin : BINS - 1], 1);
        work_unit(FIRST_PAGE, id * WORK_VCPUS + vcpu);
    }
}

static void write_msr(uint32_t msr, uint32_t value)
{
    asm volatile ( "wrmsr" :: "c" (msr), "a" (value), "d" (0) : "memory" );
}

static REGPARM void count_ticks(uint32_t vcpu)
{
    static volatile uint32_t messages[16][64] __attribute__((aligned(PAGE_SIZE)));
    uint64_t reference;

    /* Xen delivers a timer's messages only if the local APIC is on. */
    *(volatile uint32_t *)0xfee000f0 = 0x1ff;
    write_msr(MSR_MESSAGE_PAGE, (uint32_t)messages | 1);
    write_msr(MSR_TIMER_COUNT, TICK_100NS);
    write_msr(MSR_TIMER_CONFIG, SINT << 16 | 3 /* Enabled and periodic. */);

    for ( ; ; )
    {
        while ( !messages[SINT][0] )
            asm volatile ( "pause" );
        messages[SINT][0] = 0;
        write_msr(MSR_END_OF_MESSAGE, 0);

        asm volatile ( "rdmsr" : "=A" (reference) : "c" (MSR_REFERENCE_COUNT) );
        report->reference_us = divided(reference, 10);
        report->tick_us = divided(system_time(vcpu), 1000);
        report->ticks++;
    }
}

static int has_viridian(void)
{
    uint32_t a = 0x40000000, b, c = 0, d;

    asm ( "cpuid" : "+a" (a), "=b" (b), "+c" (c), "=d" (d) );

    return b == 0x7263694d; /* "Micr" */
}

static void scatter(uint32_t count)
{
    while ( count-- )
    {
        xen_add_to_physmap_t map = {
            .domid = DOMID_SELF,
            .space = XENMAPSPACE_gmfn,
            .idx = --nr_pages,
            .gpfn = (4 + count) << 18,
        };

        expect(!hypercall(__HYPERVISOR_memory_op, XENMEM_add_to_physmap,
                          (uint32_t)&map, 0));
    }
}

static REGPARM void boot(const struct hvm_start_info *start)
{
    const char *line = (const char *)(uint32_t)start->cmdline_paddr;
    const struct hvm_memmap_table_entry *low_ram =
        (const void *)(uint32_t)start->memmap_paddr;

    on_vmx = option(line, "vmx=");

    for ( uint32_t i = 0; i < PAGE_WORDS; i++ )
        words_of(FIRST_PAGE - 1)[i] = 0;

    if ( has_viridian() )
        run_everywhere(count_ticks);

    id = option(line, "id=") % WORK_GUESTS;
    every = option(line, "every=") ?: 1;
    inflate = option(line, "inflate=");
    balloon = option(line, "balloon=");
    nr_pages = option(line, "mib=") * 256 ?: low_ram->size / PAGE_SIZE;
    nr_pages -= balloon ? CHUNK_PAGES : 0;
    scatter(option(line, "scatter="));

    if ( id )
        run_everywhere(sweep);

    for ( uint32_t i = FIRST_PAGE * PAGE_WORDS; i < nr_pages * PAGE_WORDS; i++ )
        *(volatile uint32_t *)(4 * i) = i;

    run_everywhere(check);
}
