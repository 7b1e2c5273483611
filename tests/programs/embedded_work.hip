// GPU work for a program that traces itself. As a program, it works before, in and after a trace.
#include <rocsys_perfetto.h>

#include "hip_common.h"

constexpr size_t kBytes = 1 << 20;

__global__ void kernel() {}

extern "C" void work() {
  static hipStream_t stream = new_stream();
  static char *device = device_memory(kBytes), *host = pinned_memory(kBytes);
  kernel<<<1, 64, 0, stream>>>();
  OK(hipMemcpyAsync(host, device, kBytes, hipMemcpyDeviceToHost, stream));
  OK(hipStreamSynchronize(stream));
}

#ifdef PROGRAM
int main() {
  work();
  if (rocsys_perfetto_start(nullptr)) return 1;
  work();
  work();
  if (rocsys_perfetto_stop()) return 2;
  work();
}
#endif
