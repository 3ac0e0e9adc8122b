/* SPDX-License-Identifier: GPL-2.0-only */
/* Each second, the mean microseconds from fork() to the end of wait(). */
#include <stdio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static double now(void)
{
    struct timespec t;

    clock_gettime(CLOCK_MONOTONIC, &t);

    return t.tv_sec + t.tv_nsec / 1e9;
}

int main(void)
{
    for ( ; ; )
    {
        double start = now(), end;
        unsigned int forks = 0;

        do {
            pid_t child = fork();

            if ( !child )
                _exit(0);
            if ( child < 0 || wait(NULL) != child )
                return 1;
            forks++;
        } while ( (end = now()) < start + 1 );

        dprintf(1, "lab result %.1f\n", 1e6 * (end - start) / forks);
    }
}
