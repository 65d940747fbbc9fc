/* Preloaded into a server, this makes every sync take a millisecond longer, like a networked disk. */
#define _GNU_SOURCE
#include <errno.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static int delayed(long call, int file) {
    struct timespec left = {0, 1000000};
    while (nanosleep(&left, &left) != 0 && errno == EINTR) {}
    return (int)syscall(call, file);
}

int fsync(int file) { return delayed(SYS_fsync, file); }
int fdatasync(int file) { return delayed(SYS_fdatasync, file); }
