// Puts a range and a kernel across each edge of a window, in a process that starts paused.
//
// With argv[1] "api" it opens and closes the window itself. Otherwise it waits for that, and exits
// with 75 if it may have missed an edge, as it has when it is not ready in argv[2] milliseconds.
#include <rocsys_perfetto.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstring>

#include "hip_common.h"
#include "roctx/api.h"

using Clock = std::chrono::steady_clock;

__global__ void before() {}
__global__ void across_opening() {}
__global__ void inside() {}
__global__ void across_closing() {}
__global__ void after() {}

static std::atomic<bool> is_held;
static bool by_api;

// Work that follows in the stream waits until `release`.
static void hold(hipStream_t stream) {
  is_held = true;
  auto wait = [](hipStream_t, hipError_t, void*) {
    while (is_held) usleep(500);
  };
  OK(hipStreamAddCallback(stream, wait, nullptr, 0));
}

static void release(hipStream_t stream) {
  is_held = false;
  OK(hipStreamSynchronize(stream));
}

static void reach(bool is_recording) {
  if (by_api) is_recording ? roctxProfilerResume(0) : roctxProfilerPause(0);
  printf("awaits %s\n", is_recording ? "start" : "stop");
  fflush(stdout);
  while (rocsys_perfetto_is_recording() != is_recording) usleep(500);
}

int main(int, char** argv) {
  auto started = Clock::now();
  by_api = !strcmp(argv[1], "api");
  hipStream_t stream = new_stream();
  before<<<1, 1, 0, stream>>>();
  OK(hipStreamSynchronize(stream));

  rocsys_perfetto_slice slice = rocsys_perfetto_begin("across opening");
  hold(stream);
  across_opening<<<1, 1, 0, stream>>>();
  bool was_late = Clock::now() - started > std::chrono::milliseconds(atoi(argv[2]));
  was_late |= rocsys_perfetto_is_recording();
  if (!was_late) reach(true);
  rocsys_perfetto_slice outer = rocsys_perfetto_begin("across closing");
  rocsys_perfetto_end(slice);
  release(stream);

  inside<<<1, 1, 0, stream>>>();
  hold(stream);
  across_closing<<<1, 1, 0, stream>>>();
  was_late |= !rocsys_perfetto_is_recording();
  if (!was_late) reach(false);
  release(stream);
  after<<<1, 1, 0, stream>>>();
  OK(hipStreamSynchronize(stream));
  rocsys_perfetto_end(outer);
  return was_late ? 75 : 0;
}
