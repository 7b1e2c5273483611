// Runs 50 kernels and says "ready". Then it stays "busy", waits in a "sync", or ends.
#include <hip/hip_runtime.h>
#include <unistd.h>

#include <cstdio>
#include <string>

__global__ void work() {}

static void* memory;

static void block(hipStream_t, hipError_t, void*) {
  for (;;) pause();
}

struct Teardown {
  ~Teardown() { (void)hipFree(memory); }
};

extern "C" int launch_kernels() {
  for (int i = 0; i < 50; i++) work<<<1, 64>>>();
  return hipDeviceSynchronize();
}

int main(int, char** arguments) {
  std::string then = arguments[1];
  if (hipMalloc(&memory, 4096) != hipSuccess || launch_kernels()) return 1;
  static Teardown teardown;
  puts("ready");
  fflush(stdout);
  while (then == "busy") launch_kernels(), usleep(20000);
  if (then == "sync") {
    if (hipStreamAddCallback(nullptr, block, nullptr, 0) != hipSuccess) return 2;
    work<<<1, 64>>>();
    return hipStreamSynchronize(nullptr);
  }
}
