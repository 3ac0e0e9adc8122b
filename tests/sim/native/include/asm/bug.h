/* SPDX-License-Identifier: GPL-2.0-only */
/* A failed check ends the simulator with a message, not with a trap. */
#ifndef SIM_ASM_BUG_H
#define SIM_ASM_BUG_H

#include_next <asm/bug.h>

void panic(const char *format, ...)
    __attribute__((__noreturn__, format(printf, 1, 2)));

#undef BUG
#undef WARN
#undef assert_failed
#define BUG()              panic("BUG at %s:%d\n", __FILE__, __LINE__)
#define WARN()             BUG()
#define assert_failed(msg) panic("Assertion '%s' failed at %s:%d\n", msg, \
                                 __FILE__, __LINE__)

#endif
