/* SPDX-License-Identifier: LGPL-2.1-only */
/*
 * Locks that lapse with their process.  Their files are empty, and stay until
 * the host reboots.  No memory depends on them: Xen enforces claims.
 */

#include "numa/model/model.h"

/* A holder may be only libxl__numa_is_locked, which lets go at once. */
#define TRIES    3
#define RETRY_US 2000

/* Returns the errno.  Without O_NONBLOCK, a FIFO could block the open. */
static int lock_file(libxl__gc *gc, const char *name, int flags, int how,
                     libxl__carefd **lock_r)
{
    const char *path = GCSPRINTF("%s/numa-%s.lock", libxl__run_dir_path(),
                                 name);
    int fd, error;

    libxl__carefd_begin();
    fd = open(path, O_RDONLY | O_NONBLOCK | flags, 0600);
    *lock_r = libxl__carefd_opened(CTX, fd);

    error = fd < 0 || flock(fd, how | LOCK_NB) ? errno : 0;
    if (error && error != EWOULDBLOCK && flags)
        LOGE(WARN, "Going on without the lock %s", path);
    if (error)
        libxl__numa_unlock(lock_r);

    return error;
}

bool libxl__numa_trylock(libxl__gc *gc, const char *name, int how,
                         libxl__carefd **lock_r)
{
    int tries = TRIES;

    while (lock_file(gc, name, O_CREAT, how, lock_r) == EWOULDBLOCK) {
        if (!--tries)
            return false;
        usleep(RETRY_US);
    }

    return true;
}

bool libxl__numa_is_locked(libxl__gc *gc, const char *name)
{
    libxl__carefd *lock;
    int error = lock_file(gc, name, 0, LOCK_SH, &lock);

    libxl__numa_unlock(&lock);
    return error == EWOULDBLOCK;
}

void libxl__numa_unlock(libxl__carefd **lock)
{
    libxl__carefd_close(*lock);
    *lock = NULL;
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
