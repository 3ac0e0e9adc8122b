/* SPDX-License-Identifier: LGPL-2.1-only */
/* Waiting for xl's lock, which it holds while ballooning dom0 for a domain. */

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include <libxl.h>
#include <libxlutil.h>

#include "xl.h"
#include "xl_utils.h"

#define POLL_US 50000

/*
 * Once one process has held the lock for so many seconds, xl prints its pid, or
 * goes on without the lock if that process is stopped.
 */
#define PATIENCE 10

static time_t seconds(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec;
}

/* This needs Linux's /proc.  On other systems it always returns false. */
static bool is_stopped(pid_t pid)
{
    char path[32], line[128], *end = NULL;
    FILE *file;

    snprintf(path, sizeof(path), "/proc/%ld/stat", (long)pid);
    file = fopen(path, "re");
    if (!file)
        return false;

    /* The state follows the process's name, which is in parentheses. */
    if (fgets(line, sizeof(line), file))
        end = strrchr(line, ')');
    fclose(file);

    return end && (!strncmp(end, ") T", 3) || !strncmp(end, ") t", 3));
}

int wait_for_lock(int fd, const struct flock *wanted)
{
    bool named = false;
    pid_t holder = 0;
    time_t since = seconds();

    while (fcntl(fd, F_SETLK, wanted)) {
        struct flock held = *wanted;

        if ((errno != EAGAIN && errno != EACCES) || fcntl(fd, F_GETLK, &held))
            return -1;
        if (held.l_type == F_UNLCK)
            continue;

        if (held.l_pid != holder) {
            holder = held.l_pid;
            since = seconds();
            named = false;
        }

        if (seconds() - since >= PATIENCE && is_stopped(holder)) {
            fprintf(stderr, "Going on without %s: process %ld holds it, and is "
                    "stopped\n", lockfile, (long)holder);
            return 0;
        }

        if (seconds() - since >= PATIENCE && !named) {
            fprintf(stderr, "Waiting for process %ld, which holds %s\n",
                    (long)holder, lockfile);
            named = true;
        }

        usleep(POLL_US);
    }

    return 0;
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
