// Preloaded into a server under test. A fault lasts while a file of its name is in the server's
// working directory. See faults.rs.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define REAL(function) ((__typeof__(&function))dlsym(RTLD_NEXT, #function))

static int is_on(const char *fault) { return access(fault, F_OK) == 0; }

static int has_type(int fd, mode_t type) {
    struct stat file;
    return fstat(fd, &file) == 0 && (file.st_mode & S_IFMT) == type;
}

// Makes the file grow, which tells the test that a thread has met the fault.
static void stall_while(const char *fault) {
    int marker = open(fault, O_WRONLY);
    if (marker < 0) return;
    REAL(write)(marker, "!", 1);
    close(marker);
    while (is_on(fault)) usleep(1000);
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                   void *argument) {
    return is_on("no-threads") ? EAGAIN : REAL(pthread_create)(thread, attributes, run, argument);
}

ssize_t write(int fd, const void *bytes, size_t len) {
    if (fd > STDERR_FILENO && has_type(fd, S_IFREG)) stall_while("stalled-writes");
    return REAL(write)(fd, bytes, len);
}

int fdatasync(int fd) {
    stall_while("stalled-syncs");
    return REAL(fdatasync)(fd);
}

int fsync(int fd) {
    if (has_type(fd, S_IFDIR) && is_on("unsyncable-directories")) {
        errno = EINVAL;
        return -1;
    }
    stall_while("stalled-syncs");
    return REAL(fsync)(fd);
}

static int is_schedstat(int fd) {
    char link[32], path[128] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    return readlink(link, path, sizeof path - 1) > 0 && strstr(path, "/schedstat");
}

// A thread has run for a tenth of all time, and has waited for its CPU for all of it.
ssize_t pread64(int fd, void *bytes, size_t len, off64_t offset) {
    if (!is_on("crowded-cpus") || !is_schedstat(fd)) return REAL(pread64)(fd, bytes, len, offset);
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    long long nanoseconds = now.tv_sec * 1000000000LL + now.tv_nsec;
    return snprintf(bytes, len, "%lld %lld 0\n", nanoseconds / 10, nanoseconds);
}
