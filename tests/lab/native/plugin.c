/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A QEMU plugin that counts the load guests' work units, without asking Xen,
 * and makes each one take as long as the distance to its page says, or longer
 * while the other thread of its core is working too.
 *
 * It takes one argument, ledger=PATH.  That file, a `struct ledger`, is written
 * by ledger.py and shared with it.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <sched.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>

#include "work.h"

/* Version 4 of QEMU's plugin interface, for which Debian ships no header. */
struct tb;
struct insn;
struct hwaddr;
enum { NO_REGS = 0, MEM_ANY = 3 };
void qemu_plugin_register_vcpu_tb_trans_cb(
    uint64_t id, void (*cb)(uint64_t, struct tb *));
void qemu_plugin_register_vcpu_mem_cb(
    struct insn *, void (*cb)(unsigned int, uint32_t, uint64_t, void *),
    int flags, int rw, void *data);
void qemu_plugin_register_vcpu_insn_exec_cb(
    struct insn *, void (*cb)(unsigned int, void *), int flags, void *data);
size_t qemu_plugin_tb_n_insns(const struct tb *);
struct insn *qemu_plugin_tb_get_insn(const struct tb *, size_t index);
size_t qemu_plugin_insn_data(const struct insn *, void *dest, size_t len);
size_t qemu_plugin_insn_size(const struct insn *);
struct hwaddr *qemu_plugin_get_hwaddr(uint32_t info, uint64_t vaddr);
uint64_t qemu_plugin_hwaddr_phys_addr(const struct hwaddr *);

int qemu_plugin_version = 4;

#define MAX_NODES 64
#define MAX_CPUS  64

static struct ledger {
    uint64_t nr_cpus, nr_nodes;
    uint64_t shared_percent;                /* Of the cost.  0 without SMT. */
    uint64_t node_end[MAX_NODES];           /* Physical addresses. */
    uint64_t cost_ns[MAX_CPUS][MAX_NODES];
    uint64_t units[][2];        /* [slot][pCPU][node of the page][shared core] */
} *ledger;

/* A pCPU counts as working for this long after a unit, as the next one starts. */
#define GAP_NS 300000

static volatile uint64_t working_until[MAX_CPUS];

static uint64_t now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);

    return now.tv_sec * 1000000000ULL + now.tv_nsec;
}

static void work_unit(unsigned int cpu, uint32_t info, uint64_t vaddr,
                      void *unused)
{
    const struct hwaddr *hw = qemu_plugin_get_hwaddr(info, vaddr);
    uint64_t address = qemu_plugin_hwaddr_phys_addr(hw);
    uint64_t slot = vaddr % WORK_SLOTS, node = 0, cost;
    bool shared = ledger->shared_percent && working_until[cpu ^ 1] > now_ns();

    while ( node < ledger->nr_nodes - 1 && address >= ledger->node_end[node] )
        node++;

    /* Each cell is written by one pCPU's thread only. */
    ledger->units[(slot * ledger->nr_cpus + cpu) * ledger->nr_nodes + node][shared]++;
    cost = ledger->cost_ns[cpu][node] * (shared ? ledger->shared_percent : 100) / 100;

    /* Xen sees a busy vCPU while the real core is free. */
    working_until[cpu] = UINT64_MAX;
    clock_nanosleep(CLOCK_MONOTONIC, 0, &(struct timespec){ .tv_nsec = cost }, NULL);
    working_until[cpu] = now_ns() + GAP_NS;
}

/* With more pCPUs than real cores, Xen's ticket locks would convoy. */
static void spinning(unsigned int cpu, void *unused)
{
    sched_yield();
}

static bool is(const struct insn *insn, const uint8_t *code, size_t size)
{
    uint8_t bytes[16];

    return qemu_plugin_insn_size(insn) == size &&
           qemu_plugin_insn_data(insn, bytes, size) == size &&
           !memcmp(bytes, code, size);
}

static void translated(uint64_t id, struct tb *tb)
{
    static const uint8_t work[] = WORK_OPCODE, pause[] = { 0xf3, 0x90 };

    for ( size_t i = 0; i < qemu_plugin_tb_n_insns(tb); i++ )
    {
        struct insn *insn = qemu_plugin_tb_get_insn(tb, i);

        if ( is(insn, work, sizeof(work)) )
            qemu_plugin_register_vcpu_mem_cb(insn, work_unit, NO_REGS, MEM_ANY,
                                             NULL);
        else if ( is(insn, pause, sizeof(pause)) )
            qemu_plugin_register_vcpu_insn_exec_cb(insn, spinning, NO_REGS,
                                                   NULL);
    }
}

/*
 * Whenever any pCPU loads its FPU state, QEMU's cpu_clear_ignne() clears a bit
 * in pCPU 0's flags, with no lock.  That can undo a concurrent VMRUN's change to
 * the same word.  pCPU 0 then takes no more interrupts, and the host hangs at
 * the next TLB flush.  Only software that uses FERR# needs that function, so
 * make it return at once.
 */
static int disable_cpu_clear_ignne(void)
{
    uint8_t *code = dlsym(dlopen(NULL, RTLD_NOW), "cpu_clear_ignne");
    void *page = (void *)((uintptr_t)code & ~(uintptr_t)0xfff);

    if ( !code || mprotect(page, 0x1000, PROT_READ | PROT_WRITE | PROT_EXEC) )
        return -1;
    *code = 0xc3; /* RET */

    return mprotect(page, 0x1000, PROT_READ | PROT_EXEC);
}

int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv)
{
    int fd = argc == 1 ? open(strchr(argv[0], '=') + 1, O_RDWR) : -1;
    struct stat st;

    if ( fd < 0 || fstat(fd, &st) ||
         (ledger = mmap(NULL, st.st_size, PROT_READ | PROT_WRITE, MAP_SHARED,
                        fd, 0)) == MAP_FAILED )
    {
        perror("the plugin needs ledger=PATH");
        return -1;
    }

    if ( disable_cpu_clear_ignne() )
    {
        perror("the plugin cannot disable cpu_clear_ignne()");
        return -1;
    }

    qemu_plugin_register_vcpu_tb_trans_cb(id, translated);

    return 0;
}
