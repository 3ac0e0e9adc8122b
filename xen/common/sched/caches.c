/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Numbering the host's last-level caches, as a level between cores and nodes.
 *
 * With sub-NUMA clustering, the processor reports one cache for several nodes.
 * Each node's part of it counts as a cache, so none spans nodes.  The CPUs of
 * a node that report no usable cache count as sharing one.
 *
 * Locking: the cpupool lock guards changes.  A CPU gets its number before it
 * joins a cpupool, and keeps it while offline, so readers take no lock.
 */

#include <xen/caches.h>
#include <xen/sched.h>

bool __read_mostly nodes_have_caches;
unsigned int __read_mostly nr_caches;
uint8_t __read_mostly cpu_cache[NR_CPUS];
cpumask_t __read_mostly cache_cpus[MAX_CACHES];

static struct {
    unsigned int node, id;
} known[MAX_CACHES];

static unsigned int find_cache(unsigned int node, unsigned int id)
{
    static bool too_many;
    bool node_has_one = false;
    unsigned int cache;

    for ( cache = 0; cache < nr_caches; cache++ )
        if ( known[cache].node == node )
        {
            if ( known[cache].id == id )
                return cache;
            node_has_one = true;
        }

    if ( cache == MAX_CACHES )
    {
        if ( !too_many )
            printk(XENLOG_WARNING
                   "More than %u last-level caches: assuming one a node\n",
                   MAX_CACHES);
        too_many = true;
        ACCESS_ONCE(nodes_have_caches) = false;

        return 0;
    }

    known[cache].node = node;
    known[cache].id = id;
    nr_caches++;
    if ( node_has_one )
        ACCESS_ONCE(nodes_have_caches) = true;

    return cache;
}

void caches_add_cpus(const cpumask_t *cpus)
{
    unsigned int cpu;

    ASSERT(cpupool_lock_is_held());

    for_each_cpu ( cpu, cpus )
    {
        unsigned int cache = find_cache(cpu_to_node(cpu), arch_llc_id(cpu));

        /* After a hot-add, @cpu may be another processor than before. */
        if ( cache != cpu_cache[cpu] )
            cpumask_clear_cpu(cpu, &cache_cpus[cpu_cache[cpu]]);

        cpu_cache[cpu] = cache;
        cpumask_set_cpu(cpu, &cache_cpus[cache]);
    }
}

unsigned int count_cores(cpumask_t *cpus)
{
    unsigned int cpu, cores;

    for ( cores = 0; (cpu = cpumask_first(cpus)) < nr_cpu_ids; cores++ )
    {
        __cpumask_clear_cpu(cpu, cpus);
        cpumask_andnot(cpus, cpus, per_cpu(cpu_sibling_mask, cpu));
    }

    return cores;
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
