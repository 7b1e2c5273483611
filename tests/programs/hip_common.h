// What the HIP test programs share.
#pragma once
#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>

#define OK(call)                                                            \
  do {                                                                      \
    if (hipError_t error = (call)) {                                        \
      fprintf(stderr, "%s: %s\n", #call, hipGetErrorName(error));           \
      exit(1);                                                              \
    }                                                                       \
  } while (0)

inline hipStream_t new_stream() {
  hipStream_t stream;
  OK(hipStreamCreate(&stream));
  return stream;
}

inline char* device_memory(size_t bytes) {
  char* memory;
  OK(hipMalloc(&memory, bytes));
  return memory;
}

inline char* pinned_memory(size_t bytes) {
  char* memory;
  OK(hipHostMalloc(&memory, bytes));
  return memory;
}
