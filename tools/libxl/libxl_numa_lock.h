/* SPDX-License-Identifier: LGPL-2.1-only */
/* Host-wide locks with a time limit.  Include after libxl_internal.h. */
#ifndef LIBXL_NUMA_LOCK_H
#define LIBXL_NUMA_LOCK_H

/* The clock for time limits.  Setting the date does not affect it. */
_hidden time_t libxl__monotonic_seconds(void);

/*
 * As libxl__lock_file, but neither waits nor logs.  On failure, returns NULL
 * and sets errno, to EWOULDBLOCK if the lock is held.
 */
_hidden libxl__flock *libxl__try_lock_file(libxl__gc *gc, const char *path);
/*
 * Is that lock held?  If not, this removes its file.  A libxl__try_lock_file at
 * the same moment can fail, and should be repeated.
 */
_hidden bool libxl__lock_is_held(libxl__gc *gc, const char *path);
/* Who holds that lock, for a message: "process 123 (xl)". */
_hidden const char *libxl__lock_holder(libxl__gc *gc, const char *path);

/* One attempt to get the placement lock.  Zeroed at first. */
typedef struct {
    libxl__flock *held;
    bool gave_up;
    bool is_waiting;
    time_t began;               /* When the wait began. */
    time_t holder_since;        /* When the lock last changed hands. */
    ino_t inode;                /* These two identify the holder's file. */
    time_t ctime;
} libxl__placement_lock;

#define PLACEMENT_LOCK_POLL_MS 20

/*
 * Returns false if the lock is busy: call again a little later.  Returns true
 * if the caller is to go ahead.  It then has the lock, unless a time limit has
 * passed or the file cannot be made.  In those cases this has logged a warning,
 * and later calls return true at once.
 */
_hidden bool libxl__placement_trylock(libxl__gc *gc,
                                      libxl__placement_lock *lock);
/*
 * For callers that cannot poll: sleeps for at most two seconds, and then goes
 * on with or without the lock.  The lock is normally held for milliseconds.
 */
_hidden void libxl__placement_lock_briefly(libxl__gc *gc,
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
