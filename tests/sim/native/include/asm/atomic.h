/* SPDX-License-Identifier: GPL-2.0-only */
/* As in bitops.h.  Read and write locks are built on these. */
#ifndef SIM_ASM_ATOMIC_H
#define SIM_ASM_ATOMIC_H

#include_next <asm/atomic.h>

#ifdef SIM_COUNT_STORES
#define atomic_set(v, i)            (sim_store(v), atomic_set(v, i))
#define atomic_add(i, v)            (sim_store(v), atomic_add(i, v))
#define atomic_sub(i, v)            (sim_store(v), atomic_sub(i, v))
#define atomic_inc(v)               (sim_store(v), atomic_inc(v))
#define atomic_dec(v)               (sim_store(v), atomic_dec(v))
#define atomic_add_return(i, v)     (sim_store(v), atomic_add_return(i, v))
#define atomic_cmpxchg(v, old, new) (sim_store(v), atomic_cmpxchg(v, old, new))
#endif

#endif
