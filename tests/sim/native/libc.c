/* SPDX-License-Identifier: GPL-2.0-only */
#include <malloc.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "libc.h"

void *sim_alloc(unsigned long size, unsigned long align)
{
    void *memory = memalign(align, size);

    if ( !memory )
        abort();

    return memset(memory, 0, size);
}

unsigned long sim_size(void *memory)
{
    return malloc_usable_size(memory);
}

void sim_free(void *memory)
{
    free(memory);
}

static int compare(const void *a, const void *b)
{
    return (*(const long *)a > *(const long *)b) -
           (*(const long *)a < *(const long *)b);
}

void sim_sort(long *values, unsigned long nr)
{
    qsort(values, nr, sizeof(*values), compare);
}

void sim_print(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
}

void sim_log(const char *format, va_list arguments)
{
    vfprintf(stderr, format, arguments);
}

char *sim_read_line(void)
{
    static char line[4096];

    return fgets(line, sizeof(line), stdin);
}

unsigned long sim_number(const char *text)
{
    return strtoul(text, NULL, 0);
}

void sim_exit(int status)
{
    fflush(NULL);
    _exit(status);
}

/* swapcontext() would make two system calls at each switch. */
struct coroutine {
    void *stack_pointer;
};

#define SAVED_REGISTERS 6

void switch_stack(void **save, void *next);
asm ( ".pushsection .text\n"
      "switch_stack:\n"
      "push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
      "mov %rsp, (%rdi); mov %rsi, %rsp\n"
      "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
      "ret\n"
      ".popsection" );

struct coroutine *coroutine_new(void (*entry)(void), void *stack,
                                unsigned long size)
{
    struct coroutine *new = sim_alloc(sizeof(*new), 64);
    /* As the ABI has it, the stack is aligned to 16 bytes before a call. */
    void **top = (void **)(((unsigned long)stack + size) & -16UL) - 2;

    *top = entry;
    new->stack_pointer = top - SAVED_REGISTERS;

    return new;
}

void coroutine_switch(struct coroutine *from, struct coroutine *to)
{
    static struct coroutine main_program;

    switch_stack(&(from ?: &main_program)->stack_pointer,
                 (to ?: &main_program)->stack_pointer);
}
