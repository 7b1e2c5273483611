// Preloaded, it stands in for a file system that is slow, fills up or hangs under trace files.
#define _GNU_SOURCE
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static int is_trace(int file) {
  char link[64], path[4096] = "";
  sprintf(link, "/proc/thread-self/fd/%d", file);
  return readlink(link, path, sizeof path - 1) > 0 && strstr(path, ".pftrace");
}

ssize_t pwrite64(int file, const void* bytes, size_t length, off64_t at) {
  const char *delay = getenv("DISK_DELAY_US"), *size = getenv("DISK_SIZE");
  const char* blocker = getenv("DISK_HANGS_WHILE");
  if (is_trace(file)) {
    if (delay) usleep(atoi(delay));
    while (blocker && !access(blocker, F_OK)) usleep(10000);
    if (size && at >= atol(size)) return errno = ENOSPC, -1;
    if (size && at + (long)length > atol(size)) length = atol(size) - at;
  }
  return syscall(SYS_pwrite64, file, bytes, length, at);
}
