/* SPDX-License-Identifier: GPL-2.0-only */
#include <malloc.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>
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

struct coroutine {
    ucontext_t context;
};

struct coroutine *coroutine_new(void (*entry)(void), void *stack,
                                unsigned long size)
{
    struct coroutine *new = sim_alloc(sizeof(*new), 64);

    getcontext(&new->context);
    new->context.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = size };
    makecontext(&new->context, entry, 0);
    /* Or ASan would clear this stack's shadow at each switch to it. */
    new->context.uc_stack = (stack_t){ 0 };

    return new;
}

void coroutine_switch(struct coroutine *from, struct coroutine *to)
{
    static struct coroutine main_program;

    swapcontext(&(from ?: &main_program)->context,
                &(to ?: &main_program)->context);
}
