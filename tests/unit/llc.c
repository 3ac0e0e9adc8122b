/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * llc VENDOR FAMILY TOPOEXT LEAF SIBLINGS APIC-ID EAX...: prints the id of a CPU's
 * last-level cache, or -1.  LEAF is its greatest leaf, and lists the caches EAX.
 */
#include <stdio.h>
#include <stdlib.h>

enum { X86_VENDOR_AMD = 2, X86_VENDOR_HYGON = 16 };

#define LLC_UNKNOWN          (~0U)
#define MASK_EXTR(v, m)      (((v) & (m)) / ((m) & -(m)))
#define get_count_order(n)   (32 - __builtin_clz((n) - 1))
#define cpu_has(c, feature)  ((c)->topoext)
#define cpu_physical_id(cpu) apic_id

static struct cpuinfo_x86 {
    unsigned int x86_vendor, x86, topoext, cpuid_level, extended_cpuid_level;
    unsigned int x86_num_siblings, llc_order;
} cpu_data[1];
static unsigned int apic_id, the_leaf, nr_entries;
static char **entries;

/* Other leaves, like those of a broken hypervisor, repeat the last entry. */
static void cpuid_count(unsigned int leaf, unsigned int index, unsigned int *eax,
                        unsigned int *ebx, unsigned int *ecx, unsigned int *edx)
{
    if ( leaf != the_leaf || index >= nr_entries )
        index = nr_entries - 1;

    *ebx = *ecx = *edx = 0;
    *eax = strtoul(entries[index], NULL, 0);
}

#include "cpu/llc.c"

int main(int argc, char **argv)
{
    the_leaf = strtoul(argv[4], NULL, 0);
    cpu_data[0] = (struct cpuinfo_x86){
        atoi(argv[1]), atoi(argv[2]), atoi(argv[3]),
        the_leaf >> 31 ? 0x10 : the_leaf, the_leaf >> 31 ? the_leaf : 0x80000008,
        atoi(argv[5]), 0,
    };
    apic_id = atoi(argv[6]);
    entries = argv + 7;
    nr_entries = argc - 7;

    identify_llc(cpu_data);
    printf("%d\n", arch_llc_id(0));

    return 0;
}
