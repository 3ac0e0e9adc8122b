/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Finding out from CPUID which CPUs share a last-level cache.
 *
 * Intel's leaf 4 and AMD's leaf 0x8000001d list a CPU's caches in one format.
 * A cache belongs to an aligned range of APIC ids, whose size is the number of
 * threads in its entry, rounded up to a power of two.  Each CPU reads its own
 * entry, as the caches of one package can differ in size.
 */

/* The tests compile this file in user space. */
#ifdef __XEN__
#include <xen/caches.h>
#include <xen/smp.h>

#include <asm/processor.h>

#include "cpu.h"
#endif

#define CACHE_TYPE       0x0000001fU
#define CACHE_TYPE_NONE  0
#define CACHE_TYPE_BOTH  3      /* Instructions and data. */
#define CACHE_LEVEL      0x000000e0U
#define CACHE_SHARING    0x03ffc000U

/* No processor has this many.  A hypervisor below Xen may not end the list. */
#define MOST_ENTRIES 16

static unsigned int cache_leaf(const struct cpuinfo_x86 *c)
{
    if ( !(c->x86_vendor & (X86_VENDOR_AMD | X86_VENDOR_HYGON)) )
        return c->cpuid_level >= 4 ? 4 : 0;

    /* Before Zen, a cache is a node, and its APIC ids need not be aligned. */
    return c->x86 >= 0x17 && cpu_has(c, X86_FEATURE_TOPOEXT) &&
           c->extended_cpuid_level >= 0x8000001dU ? 0x8000001dU : 0;
}

/* Runs on the CPU that @c describes, once its siblings have been counted. */
void identify_llc(struct cpuinfo_x86 *c)
{
    unsigned int leaf = cache_leaf(c), threads = 0, i, eax, unused;

    for ( i = 0; leaf && i < MOST_ENTRIES; i++ )
    {
        cpuid_count(leaf, i, &eax, &unused, &unused, &unused);
        if ( MASK_EXTR(eax, CACHE_TYPE) == CACHE_TYPE_NONE )
            break;

        if ( MASK_EXTR(eax, CACHE_TYPE) == CACHE_TYPE_BOTH &&
             MASK_EXTR(eax, CACHE_LEVEL) == 3 )
            threads = MASK_EXTR(eax, CACHE_SHARING) + 1;
    }

    /* A cache within one core is no level above the cores, and is ignored. */
    c->llc_order = threads > c->x86_num_siblings ? get_count_order(threads) : 0;
}

unsigned int arch_llc_id(unsigned int cpu)
{
    unsigned int order = cpu_data[cpu].llc_order;

    return order ? cpu_physical_id(cpu) >> order << order : LLC_UNKNOWN;
}

/*
 * Local variables:
 * mode: C
 * c-file-style: "BSD"
 * c-basic-offset: 4
 * tab-width: 4
 * indent-tabs-mode: nil
 * End:
 */
