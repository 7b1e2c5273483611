// The code object that hsa_dispatch.cpp loads.
#include <hip/hip_runtime.h>

extern "C" __global__ void plain() {}
extern "C" __global__ void by_hip() {}
extern "C" __global__ void sim_ns(unsigned long) {}

extern "C" __global__ void tiled(float* out) {
  __shared__ float tile[256];
  tile[threadIdx.x] = out[threadIdx.x];
  __syncthreads();
  out[threadIdx.x] = tile[255 - threadIdx.x];
}
