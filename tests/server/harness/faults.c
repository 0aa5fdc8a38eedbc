// Preloaded into a server under test. A fault lasts while a file of its name is in the server's
// working directory. See faults.rs.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>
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
