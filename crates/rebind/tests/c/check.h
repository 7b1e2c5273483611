#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* What one pass through a hook adds to a result. */
#define WRAPPED 1000

#define EQUAL(actual, expected) \
  do { \
    long got = (long)(actual); \
    if (got != (long)(expected)) { \
      fprintf(stderr, "%s:%d: %s is %ld\n", __FILE__, __LINE__, #actual, got); \
      _exit(1); \
    } \
  } while (0)
#define CHECK(condition) EQUAL(!!(condition), 1)

int answer(void);

/* From the preloaded library. */
void install_hooks(void) __attribute__((weak));
void start_listening(void) __attribute__((weak));
int take_last_heard(void) __attribute__((weak));
int take_signals(void) __attribute__((weak));
int identity_behind(int copy) __attribute__((weak));
int answer_was_missed(void) __attribute__((weak));

static inline void *load(const char *path, int flags) {
  void *handle = dlopen(path, flags);
  if (!handle) fprintf(stderr, "%s\n", dlerror());
  CHECK(handle);
  return handle;
}

static inline int call_in(void *handle, const char *name) {
  int (*function)(void) = dlsym(handle, name);
  CHECK(function);
  return function();
}
