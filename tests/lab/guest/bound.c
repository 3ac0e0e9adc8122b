/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * bound NODE: work units (see work.h) on memory that is bound to one of the
 * guest's nodes.  The ledger counts them for guest 1, as vCPU number NODE.
 */
#include <linux/mempolicy.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../native/work.h"

#define PAGES 2048

int main(int argc, char **argv)
{
    unsigned long node = atoi(argv[1]), nodes = 1ul << node;
    char *memory;

    if ( syscall(SYS_set_mempolicy, MPOL_BIND, &nodes, 8 * sizeof(nodes)) ||
         (memory = mmap(NULL, PAGES * 4096, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1,
                        0)) == MAP_FAILED )
    {
        perror("bound");
        return 1;
    }

    for ( ; ; )
        asm volatile ( "movb %c0(%%rsi), %%al"
                       :: "i" (WORK_MAGIC),
                          "S" (memory + random() % PAGES * 4096 + WORK_VCPUS +
                               node - WORK_MAGIC)
                       : "rax" );
}
