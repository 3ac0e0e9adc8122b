/* SPDX-License-Identifier: LGPL-2.1-only */
/* Host-wide locks with a time limit.  Include after libxl_internal.h. */
#ifndef LIBXL_NUMA_LOCK_H
#define LIBXL_NUMA_LOCK_H

/*
 * As libxl__lock_file, but neither waits nor logs.  Returns NULL with errno set,
 * to EWOULDBLOCK if the lock is held.
 */
_hidden libxl__flock *libxl__try_lock_file(libxl__gc *gc, const char *path);
/* Who holds that lock, for a message: "process 123 (xl)". */
_hidden const char *libxl__lock_holder(libxl__gc *gc, const char *path);

/* One attempt to get the placement lock.  Zeroed at first. */
typedef struct {
    libxl__flock *held;
    bool gave_up;
    const char *holder;         /* Who had the lock at the last try, */
    time_t holder_since;        /* and since when. */
    time_t began;
} libxl__placement_lock;

#define PLACEMENT_LOCK_POLL_MS 20

/*
 * Returns false if the lock is busy: call again, with the same gc, a little
 * later.  Returns true if the caller is to go ahead.  It then has the lock,
 * unless a time limit has passed or the file cannot be made.  In those cases
 * this has logged a warning, and later calls return true at once.
 */
_hidden bool libxl__placement_trylock(libxl__gc *gc,
                                      libxl__placement_lock *lock);
/* Sleeps until libxl__placement_trylock returns true. */
_hidden void libxl__placement_lock_wait(libxl__gc *gc,
                                        libxl__placement_lock *lock);
/* Idempotent. */
_hidden void libxl__placement_unlock(libxl__placement_lock *lock);

#endif /* LIBXL_NUMA_LOCK_H */

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
