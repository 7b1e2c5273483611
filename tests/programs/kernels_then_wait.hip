// Runs argv[1] kernels, says so, and then waits until its standard input ends.
#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>

__global__ void work() {}

int main(int, char** argv) {
  int devices = 0;
  if (hipGetDeviceCount(&devices) != hipSuccess) {
    std::puts("no GPU");
    return 7;
  }
  for (int left = std::atoi(argv[1]); left > 0; left--) work<<<1, 64>>>();
  if (hipDeviceSynchronize() != hipSuccess) return 1;
  std::puts("launched");
  std::fflush(stdout);
  while (std::getchar() != EOF) {
  }
}
