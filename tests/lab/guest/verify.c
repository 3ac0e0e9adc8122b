/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * verify DISK: keeps writing and checking memory, the disk, and a stream that
 * 10.0.0.1 echoes.  Exits at the first wrong byte or failure.
 */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define MEMORY_BYTES (48 << 20) /* For each of two threads. */
#define BLOCK_BYTES  (64 << 10)
#define DISK_BLOCKS  64

static volatile unsigned int rounds[4];
static const char *disk_path;

static uint64_t word(const void *place, size_t index, uint64_t generation)
{
    return ((uintptr_t)place + index) * 0x9e3779b97f4a7c15 + generation;
}

static void fill(uint64_t *data, size_t bytes, uint64_t generation)
{
    for ( size_t i = 0; i < bytes / 8; i++ )
        data[i] = word(data, i, generation);
}

/* Leaves the next generation behind, so that no write can be lost unseen. */
static void check(const char *what, volatile uint64_t *data, size_t bytes,
                  uint64_t generation)
{
    for ( size_t i = 0; i < bytes / 8; i++ )
        if ( data[i]++ != word((void *)data, i, generation) )
            errx(1, "wrong byte in %s", what);
}

static void *memory(void *counter)
{
    uint64_t *data = aligned_alloc(4096, MEMORY_BYTES);

    fill(data, MEMORY_BYTES, 0);
    for ( uint64_t n = 0; ; n++, ++*(volatile unsigned int *)counter )
        check("memory", data, MEMORY_BYTES, n);

    return NULL;
}

static void *disk(void *counter)
{
    uint64_t *data = aligned_alloc(4096, BLOCK_BYTES);
    int fd = open(disk_path, O_RDWR | O_DIRECT);

    for ( uint64_t n = 0; ; n++, ++*(volatile unsigned int *)counter )
    {
        off_t offset = n % DISK_BLOCKS * BLOCK_BYTES;

        if ( n >= DISK_BLOCKS )
        {
            if ( pread(fd, data, BLOCK_BYTES, offset) != BLOCK_BYTES )
                err(1, "reading the disk");
            check("the disk", data, BLOCK_BYTES, n - DISK_BLOCKS);
        }

        fill(data, BLOCK_BYTES, n);
        if ( pwrite(fd, data, BLOCK_BYTES, offset) != BLOCK_BYTES )
            err(1, "writing the disk");
        usleep(20000);
    }

    return NULL;
}

static void *network(void *counter)
{
    static uint64_t data[2048];
    struct sockaddr_in peer = {
        .sin_family = AF_INET,
        .sin_port = htons(7),
        .sin_addr.s_addr = inet_addr("10.0.0.1"),
    };
    int fd = socket(AF_INET, SOCK_STREAM, 0);

    if ( connect(fd, (struct sockaddr *)&peer, sizeof(peer)) )
        err(1, "connecting");

    for ( uint64_t n = 0; ; n += 2, ++*(volatile unsigned int *)counter )
    {
        fill(data, sizeof(data), n);
        if ( write(fd, data, sizeof(data)) != sizeof(data) )
            err(1, "sending");

        fill(data, sizeof(data), n + 1);
        if ( recv(fd, data, sizeof(data), MSG_WAITALL) != sizeof(data) )
            err(1, "receiving");
        check("the stream", data, sizeof(data), n);
        usleep(20000);
    }

    return NULL;
}

int main(int argc, char **argv)
{
    void *(*const jobs[])(void *) = { memory, memory, disk, network };
    pthread_t thread;

    disk_path = argv[1];

    for ( int i = 0; i < 4; i++ )
        if ( pthread_create(&thread, NULL, jobs[i], (void *)&rounds[i]) )
            errx(1, "no thread");

    for ( ; ; sleep(1) )
    {
        static unsigned int before[4], beats;
        int advanced = 0;

        for ( int i = 0; i < 4; i++ )
            advanced += rounds[i] > before[i];
        if ( advanced < 4 )
            continue;

        for ( int i = 0; i < 4; i++ )
            before[i] = rounds[i];
        dprintf(1, "lab result %u\n", ++beats);
    }
}
