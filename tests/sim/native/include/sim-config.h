/* SPDX-License-Identifier: GPL-2.0-only */
/* Follows Xen's own configuration, and drops what the simulator does not link. */
#undef CONFIG_HYPFS

#ifdef SIM_NR_CPUS
#undef CONFIG_NR_CPUS
#define CONFIG_NR_CPUS SIM_NR_CPUS
#endif

/* Xen hides every symbol that it declares, but strcmp() and its kin are libc's. */
#pragma GCC visibility push(default)

/* Counts a write to a cache line.  See lines.c. */
void sim_store(const volatile void *address);
