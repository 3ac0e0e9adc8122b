/* SPDX-License-Identifier: GPL-2.0-only */
/* What the shim needs from libc, in words that Xen's headers accept too. */
#ifndef SIM_LIBC_H
#define SIM_LIBC_H

void *sim_alloc(unsigned long size, unsigned long align);
unsigned long sim_size(void *memory);
void sim_free(void *memory);
void sim_sort(long *values, unsigned long nr);

void sim_print(const char *format, ...) __attribute__((format(printf, 1, 2)));
void sim_log(const char *format, __builtin_va_list arguments);
char *sim_read_line(void);
unsigned long sim_number(const char *text);
void sim_exit(int status) __attribute__((__noreturn__));

/* Coroutines.  NULL stands for the main program. */
struct coroutine;
struct coroutine *coroutine_new(void (*entry)(void), void *stack,
                                unsigned long size);
void coroutine_switch(struct coroutine *from, struct coroutine *to);

#endif
