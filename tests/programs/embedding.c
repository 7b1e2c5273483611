// The C interface, with no GPU. argv[1] is the scenario.
#include <rocsys_perfetto.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static rocsys_perfetto_counter level = ROCSYS_PERFETTO_COUNTER("Level", NULL);

static void show(int code) {
  printf("%d %s\n", code, rocsys_perfetto_message());
  fflush(stdout);
}

#define START(...) show(rocsys_perfetto_start((const char*[]){__VA_ARGS__, NULL}))

static void events(const char* name, double value) {
  rocsys_perfetto_slice slice = rocsys_perfetto_begin(name);
  rocsys_perfetto_counter_set(&level, value);
  rocsys_perfetto_counter_set(NULL, value);
  rocsys_perfetto_end(slice);
}

static void mistakes(void) {
  events("before", 1);
  show(rocsys_perfetto_stop());
  show(rocsys_perfetto_snapshot());
  START("sources=kernal");
  START("paused");
  START("output=/dev/null/trace");
  rocsys_perfetto_slice too_early = rocsys_perfetto_begin("too early");
  START(" Output = one ");
  rocsys_perfetto_slice outer = rocsys_perfetto_begin("outer");
  rocsys_perfetto_end(too_early);
  START("output=again");
  events("one", 2);
  rocsys_perfetto_end(outer);
  show(rocsys_perfetto_stop());
  events("between", 3);
  START("output=two", "compress=off");
  START("output=/dev/null/trace");
  START("output=two", "paused=on");
  events("paused", 4);
  rocsys_perfetto_resume();
  events("two", 5);
}

static void family(void) {
  START("output=parent");
  events("parent", 1);
  rocsys_perfetto_slice inherited = rocsys_perfetto_begin("inherited");
  if (fork() == 0) {
    rocsys_perfetto_slice own = rocsys_perfetto_begin("own");
    rocsys_perfetto_end(inherited);
    events("child", 2);
    rocsys_perfetto_end(own);
    show(rocsys_perfetto_stop());
    exit(0);
  }
  wait(NULL);
  rocsys_perfetto_end(inherited);
  show(rocsys_perfetto_stop());
}

// Marks all through `count` windows.
static void windows(int count) {
  for (; count > 0; count--) {
    while (!rocsys_perfetto_is_recording()) usleep(500);
    while (rocsys_perfetto_is_recording()) {
      rocsys_perfetto_mark("inside");
      usleep(500);
    }
  }
}

int main(int count, char** arguments) {
  if (count < 2) return 2;
  if (!strcmp(arguments[1], "mistakes")) mistakes();
  if (!strcmp(arguments[1], "family")) family();
  if (!strcmp(arguments[1], "windows")) windows(3);
}
