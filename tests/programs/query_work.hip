// Kernels of two names, copies both ways, and a pause of 200 ms before the last kernel.
#include <hip/hip_runtime.h>
#include <unistd.h>

__global__ void often() {}
__global__ void once() {}

int main() {
  const size_t bytes = 1 << 20;
  void *host, *device;
  if (hipHostMalloc(&host, bytes) || hipMalloc(&device, bytes)) return 1;
  for (int round = 0; round < 3; round++) {
    if (hipMemcpyAsync(device, host, bytes, hipMemcpyHostToDevice)) return 2;
    often<<<1, 64>>>();
  }
  if (hipMemcpyAsync(host, device, bytes, hipMemcpyDeviceToHost)) return 3;
  if (hipDeviceSynchronize()) return 4;
  usleep(200000);
  once<<<1, 64>>>();
  return hipDeviceSynchronize();
}
