// Pauses, forks and two libraries at once. The first argument names the scenario.
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "api.h"

static void pauses(void) {
  roctxRangePushA("across");
  roctxRangePushA("ends in the pause");
  uint64_t before = roctxRangeStartA("stops in the pause");
  roctxProfilerPause(0);
  roctxProfilerPause(0);
  roctxRangePop();
  roctxRangeStop(before);
  roctxMarkA("hidden");
  roctxRangePushA("hidden");
  uint64_t hidden = roctxRangeStartA("hidden");
  roctxProfilerResume(0);
  roctxRangePushA("after");
  roctxRangePop();
  roctxRangePop();
  roctxRangeStop(hidden);
  roctxMarkA("still across");
  roctxRangePop();
}

// Every third level is pushed in a pause, and each level ends with a mark.
static void deep(void) {
  char text[16];
  for (int level = 0; level < 200; level++) {
    if (level % 3 == 2) roctxProfilerPause(0);
    sprintf(text, "level %d", level);
    roctxRangePushA(text);
    roctxProfilerResume(0);
  }
  for (int level = 199; level >= 0; level--) {
    sprintf(text, "mark %d", level);
    roctxMarkA(text);
    roctxRangePop();
  }
}

static void* mark(void* text) {
  roctxMarkA(text);
  return NULL;
}

static void one_thread(void) {
  uint64_t own;
  pthread_t other;
  roctxGetThreadId(&own);
  roctxProfilerPause(own);
  roctxMarkA("hidden");
  if (pthread_create(&other, NULL, mark, "other thread") || pthread_join(other, NULL)) exit(1);
  roctxProfilerResume(own);
  roctxMarkA("resumed");
}

static void forks(void) {
  roctxRangePushA("parent");
  uint64_t id = roctxRangeStartA("parent's own");
  for (int is_busy = 0; is_busy < 2; is_busy++) {
    if (fork() == 0) {
      if (is_busy) {
        roctxRangePushA("child");
        roctxRangePop();
      }
      roctxRangePop();
      roctxRangeStop(id);
      exit(0);
    }
    wait(NULL);
  }
  roctxMarkA("children ended");
  roctxRangeStop(id);
  roctxRangePop();
}

// Both libraries give their first range the id 1.
static void two_libraries(const char* other) {
  void* library = dlopen(other, RTLD_NOW);
  uint64_t (*start)(const char*) = dlsym(library, "roctxRangeStartA");
  void (*stop)(uint64_t) = dlsym(library, "roctxRangeStop");
  uint64_t outer = roctxRangeStartA("new");
  stop(start("old"));
  roctxMarkA("between");
  roctxRangeStop(outer);
}

int main(int count, char** arguments) {
  if (count < 2) return 1;
  if (!strcmp(arguments[1], "pauses")) pauses();
  if (!strcmp(arguments[1], "deep")) deep();
  if (!strcmp(arguments[1], "one_thread")) one_thread();
  if (!strcmp(arguments[1], "forks")) forks();
  if (!strcmp(arguments[1], "two_libraries")) two_libraries(arguments[2]);
}
