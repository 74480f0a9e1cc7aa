// Preloaded into a site under test, it watches what SQLite does to the database and its write-ahead log.
//
// It appends each write, truncation and sync to the file SWALE_TEST_TRACE, and kills the process in place of sync number
// SWALE_TEST_LAST_SYNC. While the file SWALE_TEST_FULL exists, every write fails as on a full disk. While
// SWALE_TEST_NEARLY_FULL does, the disk says that it has 1 MiB left. While SWALE_TEST_SIZE does, the two files together
// can grow only to that file's length.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum { WRITE, TRUNCATE, SYNC };
static int trace_file;
static long syncs_left;

__attribute__((constructor)) static void open_trace(void) {
    trace_file = open(getenv("SWALE_TEST_TRACE"), O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0600);
    syncs_left = atol(getenv("SWALE_TEST_LAST_SYNC"));
    if (trace_file < 0) abort();
}

// 0 for the database, 1 for its write-ahead log, and -1 for any other file.
static int which(int file) {
    char link[32], path[4096] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    const char *name = readlink(link, path, sizeof path - 1) > 0 ? strrchr(path, '/') : NULL;
    return !name ? -1 : !strcmp(name, "/swale.db") ? 0 : !strcmp(name, "/swale.db-wal") ? 1 : -1;
}

static void trace(int64_t operation, int64_t file, int64_t offset, const void *bytes, size_t length) {
    int64_t head[] = {operation, file, offset, (int64_t)length};
    struct iovec parts[] = {{head, sizeof head}, {(void *)bytes, length}};
    if (file >= 0 && writev(trace_file, parts, 2) < 0) abort();
}

// It is -1 for a file that is missing.
static int64_t length_of(const char *variable) {
    struct stat status;
    return stat(getenv(variable), &status) == 0 ? status.st_size : -1;
}

static int64_t room_left(void) {
    int64_t left = length_of("SWALE_TEST_SIZE") - length_of("SWALE_TEST_DATABASE") - length_of("SWALE_TEST_WAL");
    return left > 0 ? left : 0;
}

static int fits(int file, int64_t end) {
    struct stat status;
    return length_of("SWALE_TEST_SIZE") < 0 || (fstat(file, &status) == 0 && end - status.st_size <= room_left());
}

ssize_t pwrite64(int file, const void *bytes, size_t length, off64_t offset) {
    int watched = which(file);
    if (watched >= 0 && access(getenv("SWALE_TEST_FULL"), F_OK) == 0) return errno = ENOSPC, -1;
    if (watched >= 0 && !fits(file, offset + (int64_t)length)) return errno = ENOSPC, -1;
    trace(WRITE, watched, offset, bytes, length);
    return syscall(SYS_pwrite64, file, bytes, length, offset);
}

int ftruncate64(int file, off64_t length) {
    trace(TRUNCATE, which(file), length, NULL, 0);
    return (int)syscall(SYS_ftruncate, file, length);
}

int fsync(int file) {
    if (--syncs_left == 0) raise(SIGKILL);
    trace(SYNC, which(file), 0, NULL, 0);
    return 0;
}

int statvfs(const char *path, struct statvfs *disk) {
    (void)path;
    int is_nearly_full = access(getenv("SWALE_TEST_NEARLY_FULL"), F_OK) == 0;
    *disk = (struct statvfs){.f_frsize = 1 << 20, .f_blocks = 8192, .f_bavail = is_nearly_full ? 1 : 4096};
    int64_t size = length_of("SWALE_TEST_SIZE");
    if (size >= 0) *disk = (struct statvfs){.f_frsize = 1, .f_blocks = size, .f_bavail = room_left()};
    return 0;
}

int fdatasync(int file) { return fsync(file); }
