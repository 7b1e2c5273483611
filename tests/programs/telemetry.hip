// Keeps the first visible GPU busy. An argument NAME=VALUE is first put into the environment.
#include <hip/hip_runtime.h>

#include <cstdlib>

extern "C" __global__ void sim_ns(unsigned long) {}

int main(int count, char** words) {
  if (count > 1) putenv(words[1]);
  void* memory;
  if (hipMalloc(&memory, 1 << 30) != hipSuccess) return 1;
  for (int round = 0; round < 3; round++) {
    sim_ns<<<1, 1>>>(200'000'000);
    if (hipDeviceSynchronize() != hipSuccess) return 1;
  }
}
