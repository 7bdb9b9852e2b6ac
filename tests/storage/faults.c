/* Preloaded into a test process, to fail or kill it at its Nth call that changes a file. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

static atomic_int countdown;
static int fault_errno; /* 0 kills */
static int fault_lasts;
static char refused[64];
static int refused_errno;
static int trace_fd = -1;

void fault_at(int nth, int error, int lasts) {
    fault_errno = error;
    fault_lasts = lasts;
    countdown = nth;
}

int fault_is_pending(void) { return countdown > 0; }

void fault_refuse(const char *call, int error) {
    snprintf(refused, sizeof refused, "%s", call);
    refused_errno = error;
}

static char unreadable[4096];
static atomic_int failing_reads;

/* So many reads of the file at this path fail. */
void fault_reads(const char *path, int count) {
    snprintf(unreadable, sizeof unreadable, "%s", path);
    failing_reads = count;
}

static int is_unreadable(int fd) {
    char link[64], target[4096] = "";
    if (failing_reads <= 0) return 0;
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (readlink(link, target, sizeof target - 1) < 0 || strcmp(target, unreadable)) return 0;
    failing_reads--;
    return errno = EIO;
}

ssize_t read(int fd, void *p, size_t n) {
    if (is_unreadable(fd)) return -1;
    return ((ssize_t(*)(int, void *, size_t))dlsym(RTLD_NEXT, "read"))(fd, p, n);
}

ssize_t pread64(int fd, void *p, size_t n, off64_t at) {
    if (is_unreadable(fd)) return -1;
    return ((ssize_t(*)(int, void *, size_t, off64_t))dlsym(RTLD_NEXT, "pread64"))(fd, p, n, at);
}

void fault_trace(int fd) { trace_fd = fd; }

static int fails(const char *call, int fd, const char *path) {
    if (!path && fd <= 2) return 0;
    if (trace_fd >= 0) {
        char link[64], target[4096] = "";
        snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
        if (!path && readlink(link, target, sizeof target - 1) < 0) return 0;
        dprintf(trace_fd, "%s %s\n", call, path ? path : target);
    }
    if (!strcmp(call, refused)) return errno = refused_errno;
    if (countdown == 0) return 0;
    if (countdown > 0 && atomic_fetch_sub(&countdown, 1) != 1) return 0;
    if (fault_errno == 0) raise(SIGKILL);
    countdown = fault_lasts ? -1 : 0;
    return errno = fault_errno;
}

#define WRAP(type, name, call, fd, path, parameters, arguments)                \
    type name parameters {                                                     \
        if (fails(call, fd, path)) return -1;                                  \
        return ((type(*) parameters)dlsym(RTLD_NEXT, #name)) arguments;        \
    }

WRAP(ssize_t, write, "write", fd, NULL, (int fd, const void *p, size_t n), (fd, p, n))
WRAP(ssize_t, pwrite64, "write", fd, NULL, (int fd, const void *p, size_t n, off64_t at), (fd, p, n, at))
WRAP(ssize_t, writev, "write", fd, NULL, (int fd, const struct iovec *v, int n), (fd, v, n))
WRAP(int, ftruncate64, "truncate", fd, NULL, (int fd, off64_t n), (fd, n))
WRAP(int, fsync, "sync", fd, NULL, (int fd), (fd))
WRAP(int, fdatasync, "sync", fd, NULL, (int fd), (fd))
WRAP(int, sync_file_range, "flush", fd, NULL, (int fd, off64_t at, off64_t n, unsigned how), (fd, at, n, how))
WRAP(int, flock, "flock", fd, NULL, (int fd, int how), (fd, how))
WRAP(int, link, "link", -1, to, (const char *from, const char *to), (from, to))
WRAP(int, linkat, "link", -1, to, (int a, const char *from, int b, const char *to, int how), (a, from, b, to, how))
WRAP(int, rename, "rename", -1, to, (const char *from, const char *to), (from, to))
WRAP(int, unlink, "unlink", -1, path, (const char *path), (path))
WRAP(int, unlinkat, "unlink", -1, path, (int at, const char *path, int how), (at, path, how))
WRAP(int, mkdir, "mkdir", -1, path, (const char *path, mode_t mode), (path, mode))
WRAP(int, rmdir, "rmdir", -1, path, (const char *path), (path))

int open64(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    int mode = va_arg(rest, int);
    va_end(rest);
    if ((flags & O_CREAT) && fails("create", -1, path)) return -1;
    return ((int (*)(const char *, int, ...))dlsym(RTLD_NEXT, "open64"))(path, flags, mode);
}
