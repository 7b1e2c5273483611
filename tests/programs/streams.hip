// Launches on every kind of stream. A kernel's grid x is a label for its stream.
#include <thread>

#include "hip_common.h"

__global__ void labelled() {}

static void launch(unsigned label, hipStream_t stream) {
  labelled<<<label, 1, 0, stream>>>();
  OK(hipStreamSynchronize(stream));
}

int main() {
  launch(1, nullptr);
  launch(2, hipStreamPerThread);
  std::thread([] {
    launch(3, nullptr);
    launch(4, hipStreamPerThread);
  }).join();

  // The allocator hands a destroyed stream's address to a later one.
  hipStream_t last = nullptr;
  for (unsigned label = 10; label < 40; label++) {
    hipStream_t stream = new_stream();
    if (stream == last) puts("reused");
    launch(label, stream);
    OK(hipStreamDestroy(last = stream));
  }

  hipStream_t on_first = new_stream();
  OK(hipSetDevice(1));
  launch(5, nullptr);
  launch(6, on_first);

  // HIP refuses a workgroup this large.
  labelled<<<7, 4096>>>();
  if (hipGetLastError() == hipSuccess) return 1;
}
