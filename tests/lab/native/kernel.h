/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What the lab's tiny guests share.  Each is a 32-bit PVH kernel without paging,
 * and starts at boot(const struct hvm_start_info *).
 */
#ifndef KERNEL_H
#define KERNEL_H

#include <stdint.h>

#define __XEN_INTERFACE_VERSION__ __XEN_LATEST_INTERFACE_VERSION__
#define __XEN_TOOLS__
#include <xen.h>
#include <domctl.h>
#include <arch-x86/hvm/start_info.h>
#include <hvm/hvm_vcpu.h>
#include <memory.h>
#include <sched.h>
#include <vcpu.h>

#include "work.h"

#define PAGE_SIZE  4096
#define FIRST_PAGE 512   /* Above this kernel. */
#define REGPARM    __attribute__((regparm(1), noreturn, used))

static uint8_t stacks[WORK_VCPUS][PAGE_SIZE] __attribute__((used));
static volatile union {
    shared_info_t info;
    uint8_t page[PAGE_SIZE];
} shared __attribute__((aligned(PAGE_SIZE)));

asm ( ".pushsection .note.Xen, \"a\", @note\n"
      ".long 4, 4, 18\n" /* XEN_ELFNOTE_PHYS32_ENTRY */
      ".asciz \"Xen\"\n"
      ".long _start\n"
      ".popsection\n"
      ".globl _start\n"
      "_start: mov $stacks + 4096, %esp\n"
      "        mov %ebx, %eax\n"
      "        jmp boot\n" );

/* The vendor does not tell: some lab hosts have Intel's name, and AMD's SVM. */
static uint32_t on_vmx;

static int hypercall(int nr, uint32_t a, uint32_t b, uint32_t c)
{
    /* Bochs gives the host no interrupt while a guest has them off. */
    if ( on_vmx )
        asm volatile ( "sti; vmcall" : "+a" (nr), "+b" (a), "+c" (b), "+d" (c)
                       :: "memory" );
    else
        asm volatile ( "vmmcall" : "+a" (nr), "+b" (a), "+c" (b), "+d" (c)
                       :: "memory" );
    return nr;
}

static uint64_t system_time(uint32_t vcpu)
{
    const volatile struct vcpu_time_info *t = &shared.info.vcpu_info[vcpu].time;
    uint64_t ticks, now;
    uint32_t version;

    do {
        version = t->version;
        ticks = __builtin_ia32_rdtsc() - t->tsc_timestamp;
        ticks = t->tsc_shift < 0 ? ticks >> -t->tsc_shift
                                 : ticks << t->tsc_shift;
        now = t->system_time + (ticks >> 32) * t->tsc_to_system_mul +
              (((ticks & UINT32_MAX) * t->tsc_to_system_mul) >> 32);
    } while ( (version & 1) || version != t->version );

    return now;
}

/* The value of the word that starts with `key`, or 0. */
static uint32_t option(const char *line, const char *key)
{
    for ( ; line && *line; line++ )
    {
        const char *l = line, *k = key;
        uint32_t value = 0;

        while ( *k && *k == *l )
            k++, l++;
        if ( *k )
            continue;
        while ( *l >= '0' && *l <= '9' )
            value = value * 10 + *l++ - '0';
        return value;
    }

    return 0;
}

static void work_unit(uint32_t page, uint32_t slot)
{
    asm volatile ( "movb %c0(%%esi), %%al"
                   :: "i" (WORK_MAGIC), "S" (page * PAGE_SIZE + slot - WORK_MAGIC)
                   : "eax" );
}

/* Maps the shared info page, and has every vCPU call work(its number). */
static __attribute__((noreturn)) void run_everywhere(
    void (*work)(uint32_t) __attribute__((regparm(1), noreturn)))
{
    static xen_add_to_physmap_t map = {
        .domid = DOMID_SELF,
        .space = XENMAPSPACE_shared_info,
    };
    static vcpu_hvm_context_t context = {
        .mode = VCPU_HVM_MODE_32B,
        .cpu_regs.x86_32 = {
            .cr0 = 0x11, .eflags = 2,
            .cs_limit = ~0u, .cs_ar = 0xc9b,
            .ds_limit = ~0u, .ds_ar = 0xc93,
            .ss_limit = ~0u, .ss_ar = 0xc93,
            .es_limit = ~0u, .es_ar = 0xc93,
            .tr_limit = 0x67, .tr_ar = 0x8b,
        },
    };

    context.cpu_regs.x86_32.eflags |= on_vmx ? 0x200 : 0;
    map.gpfn = (uint32_t)&shared / PAGE_SIZE;
    hypercall(__HYPERVISOR_memory_op, XENMEM_add_to_physmap, (uint32_t)&map, 0);

    for ( uint32_t vcpu = 1; vcpu < WORK_VCPUS; vcpu++ )
    {
        context.cpu_regs.x86_32.eip = (uint32_t)work;
        context.cpu_regs.x86_32.eax = vcpu;
        context.cpu_regs.x86_32.esp = (uint32_t)&stacks[vcpu][PAGE_SIZE - 16];
        if ( hypercall(__HYPERVISOR_vcpu_op, VCPUOP_initialise, vcpu,
                       (uint32_t)&context) )
            break;
        hypercall(__HYPERVISOR_vcpu_op, VCPUOP_up, vcpu, 0);
    }

    work(0);
}

#endif
