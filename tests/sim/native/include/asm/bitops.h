/* SPDX-License-Identifier: GPL-2.0-only */
/* The compiler does not see stores in inline assembly, so report them here. */
#ifndef SIM_ASM_BITOPS_H
#define SIM_ASM_BITOPS_H

#include_next <asm/bitops.h>

#ifdef SIM_COUNT_STORES
#undef set_bit
#undef clear_bit
#undef test_and_set_bit
#undef test_and_clear_bit
#undef __set_bit
#undef __clear_bit
#define BIT_STORE(op, nr, addr) \
    (sim_store((const volatile char *)(addr) + (nr) / 8), (op)(nr, addr))
#define set_bit(nr, addr)            BIT_STORE(set_bit, nr, addr)
#define clear_bit(nr, addr)          BIT_STORE(clear_bit, nr, addr)
#define test_and_set_bit(nr, addr)   BIT_STORE(test_and_set_bit, nr, addr)
#define test_and_clear_bit(nr, addr) BIT_STORE(test_and_clear_bit, nr, addr)
#define __set_bit(nr, addr)          BIT_STORE(variable_set_bit, nr, addr)
#define __clear_bit(nr, addr)        BIT_STORE(variable_clear_bit, nr, addr)
#endif

#endif
