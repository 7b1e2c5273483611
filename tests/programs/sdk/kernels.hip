// The code object that play.c loads.
#include <hip/hip_runtime.h>

__device__ __forceinline__ void inlined(volatile int* out) {
  out[0] = 1;  // in inlined
}

__device__ __noinline__ void called(volatile int* out) {
  out[1] = 2;  // in called
}

extern "C" __global__ void first(volatile int* out) {
  inlined(out);
  called(out);
}

extern "C" __global__ void second(volatile int* out) {
  out[2] = 3;  // in second
}
