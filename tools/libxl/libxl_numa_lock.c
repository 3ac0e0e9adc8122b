/* SPDX-License-Identifier: LGPL-2.1-only */
/*
 * The placement lock, which is held from a snapshot of the host's free memory
 * until the memory that was chosen has been reserved.
 *
 * The lock only improves placement: without it, two domains may count on the
 * same free memory.  That is better than creating no domain at all.  So whoever
 * cannot get the lock in time warns, and goes ahead without it.
 */

#include "libxl_osdeps.h" /* must come before any other headers */

#ifdef __linux__
#include <sys/sysmacros.h>
#endif

#include "libxl_internal.h"
#include "libxl_numa_lock.h"

/* How many seconds to wait for any one holder of the lock, and in total. */
#define HOLDER_LIMIT 10
#define QUEUE_LIMIT  120
/* The limit for a caller that sleeps, and so holds up the whole ctx. */
#define BRIEF_LIMIT  2

#define LOCK_NAME "numa-placement.lock"

libxl__flock *libxl__try_lock_file(libxl__gc *gc, const char *path)
{
    struct stat opened, named;
    libxl__carefd *carefd;
    libxl__flock *lock;
    int fd, r, error;

    libxl__carefd_begin();
    fd = open(path, O_RDWR | O_CREAT | O_NONBLOCK, 0600);
    carefd = libxl__carefd_opened(CTX, fd);
    if (fd < 0) goto fail;

    r = flock(fd, LOCK_EX | LOCK_NB);
    if (r) goto fail;

    r = fstat(fd, &opened);
    if (r) goto fail;

    /* The last holder may have unlinked the file: see libxl__unlock_file. */
    r = stat(path, &named);
    if (r || named.st_dev != opened.st_dev || named.st_ino != opened.st_ino) {
        errno = EWOULDBLOCK;
        goto fail;
    }

    lock = libxl__zalloc(NOGC, sizeof(*lock));
    lock->carefd = carefd;
    lock->path = libxl__strdup(NOGC, path);
    return lock;

 fail:
    error = errno;
    libxl__carefd_close(carefd);
    errno = error;
    return NULL;
}

bool libxl__lock_is_held(libxl__gc *gc, const char *path)
{
    libxl__carefd *carefd;
    bool held = false;
    int fd;

    /* Without O_NONBLOCK, a FIFO of this name would block the open. */
    libxl__carefd_begin();
    fd = open(path, O_RDONLY | O_NONBLOCK);
    carefd = libxl__carefd_opened(CTX, fd);

    /*
     * Probe with a shared lock, so that two processes probing at once do not
     * mistake each other for the lock's holder.
     */
    if (fd >= 0) {
        held = flock(fd, LOCK_SH | LOCK_NB);
        if (!held)
            unlink(path);
    }

    libxl__carefd_close(carefd);
    return held;
}

/* Returns 0 if the holder is unknown, as it is on systems other than Linux. */
static long holder_pid(const char *path)
{
    unsigned int major_nr, minor_nr;
    unsigned long long inode;
    long pid, holder = 0;
    struct stat file;
    char line[128];
    FILE *locks;

    if (stat(path, &file))
        return 0;

    locks = fopen("/proc/locks", "re");
    if (!locks)
        return 0;

    while (!holder && fgets(line, sizeof(line), locks)) {
        if (sscanf(line, "%*d: FLOCK %*s %*s %ld %x:%x:%llu", &pid, &major_nr,
                   &minor_nr, &inode) == 4 &&
            makedev(major_nr, minor_nr) == file.st_dev && inode == file.st_ino)
            holder = pid;
    }

    fclose(locks);
    return holder;
}

const char *libxl__lock_holder(libxl__gc *gc, const char *path)
{
    long pid = holder_pid(path);
    char name[32] = "?";
    FILE *comm;

    if (!pid)
        return "another process";

    comm = fopen(GCSPRINTF("/proc/%ld/comm", pid), "re");
    if (comm) {
        if (fgets(name, sizeof(name), comm))
            name[strcspn(name, "\n")] = 0;
        fclose(comm);
    }

    return GCSPRINTF("process %ld (%s)", pid, name);
}

time_t libxl__monotonic_seconds(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec;
}

static bool trylock(libxl__gc *gc, libxl__placement_lock *lock, time_t limit)
{
    const char *path = GCSPRINTF("%s/"LOCK_NAME, libxl__run_dir_path());
    time_t now = libxl__monotonic_seconds();
    struct stat file = { 0 };

    if (lock->gave_up)
        return true;

    lock->held = libxl__try_lock_file(gc, path);
    if (lock->held) {
        lock->is_waiting = false;
        return true;
    }

    if (errno != EWOULDBLOCK) {
        LOGE(WARN, "Going on without the NUMA placement lock: cannot lock %s",
             path);
        lock->gave_up = true;
        return true;
    }

    if (!lock->is_waiting)
        lock->began = lock->holder_since = now;
    lock->is_waiting = true;

    /* Each holder unlinks the file, so another file means another holder. */
    if (stat(path, &file) || file.st_ino != lock->inode ||
        file.st_ctime != lock->ctime)
        lock->holder_since = now;
    lock->inode = file.st_ino;
    lock->ctime = file.st_ctime;

    lock->gave_up = now - lock->holder_since >= HOLDER_LIMIT ||
                    now - lock->began >= limit;
    if (lock->gave_up)
        LOG(WARN, "Going on without the NUMA placement lock after %ld s: %s "
            "holds %s", (long)(now - lock->began), libxl__lock_holder(gc, path),
            path);

    return lock->gave_up;
}

bool libxl__placement_trylock(libxl__gc *gc, libxl__placement_lock *lock)
{
    return trylock(gc, lock, QUEUE_LIMIT);
}

void libxl__placement_lock_briefly(libxl__gc *gc, libxl__placement_lock *lock)
{
    while (!trylock(gc, lock, BRIEF_LIMIT))
        usleep(PLACEMENT_LOCK_POLL_MS * 1000);
}

void libxl__placement_unlock(libxl__placement_lock *lock)
{
    if (lock->held)
        libxl__unlock_file(lock->held);
    lock->held = NULL;
}

/*
 * Local variables:
 * mode: C
 * c-basic-offset: 4
 * indent-tabs-mode: nil
 * End:
 */
