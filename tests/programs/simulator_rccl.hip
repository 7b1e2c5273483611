// One all-reduce over two GPUs.
#include <hip/hip_runtime.h>
#include <rccl/rccl.h>

int main() {
  const int count = 1024;
  ncclComm_t comms[2];
  float* data[2];
  if (ncclCommInitAll(comms, 2, nullptr)) return 1;
  for (int gpu : {0, 1})
    if (hipSetDevice(gpu) || hipMalloc(&data[gpu], count * sizeof(float))) return 2;
  if (ncclGroupStart()) return 3;
  for (int gpu : {0, 1})
    if (ncclAllReduce(data[gpu], data[gpu], count, ncclFloat, ncclSum, comms[gpu], 0)) return 4;
  if (ncclGroupEnd()) return 5;
  for (int gpu : {0, 1})
    if (hipSetDevice(gpu) || hipDeviceSynchronize() || ncclCommDestroy(comms[gpu])) return 6;
}
