// The first argument names a scenario. One that sees harm aborts.
#include <dlfcn.h>
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cassert>
#include <stdexcept>
#include <string_view>
#include <thread>

#include "spin.h"

extern "C" {
int roctxProfilerPause(uint64_t thread);
int roctxProfilerResume(uint64_t thread);

KEPT void before() { spin(100); }
KEPT void during() { spin(100); }
KEPT void after() { spin(100); }
}

static void forks() {
  before();
  const pid_t child = fork();
  if (!child) {
    during();
    exit(0);
  }
  int status;
  assert(waitpid(child, &status, 0) == child && status == 0);
  after();
}

static void pauses() {
  before();
  // The first poll reads symbol tables, and would be late to hear of the pause.
  usleep(200000);
  roctxProfilerPause(0);
  usleep(200000);
  sigset_t all, earlier, pending;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, &earlier);
  during();
  sigpending(&pending);
  assert(sigisemptyset(&pending));
  sigprocmask(SIG_SETMASK, &earlier, nullptr);
  roctxProfilerResume(0);
  after();
}

static void load_and_throw() {
  for (int round = 0; round < 300; round++) {
    void *library = dlopen("libresolv.so.2", RTLD_NOW);
    assert(library);
    for (int i = 0; i < 50; i++) try {
        throw std::runtime_error("thrown");
      } catch (const std::exception &) {
      }
    assert(!poll(nullptr, 0, 0));
    dlclose(library);
  }
}

int main(int, char **arguments) {
  const std::string_view scenario = arguments[1];
  if (scenario == "forks") forks();
  if (scenario == "pauses") pauses();
  if (scenario == "loads") {
    std::thread other(load_and_throw);
    load_and_throw();
    other.join();
  }
}
