// What the examples share: checking calls, and running on the simulated GPU.
#pragma once

#include <hip/hip_runtime.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>

// HIP, RCCL and MPI all return 0 for success.
#define CHECK(call) check((call), #call)

inline void check(int status, const char* call) {
  if (status != 0) {
    std::fprintf(stderr, "%s: error %d\n", call, status);
    std::exit(1);
  }
}

// The simulated GPU runs no shader code. It lets a kernel with `sim_ns` in its name last as many
// nanoseconds as its first argument says. A real GPU ignores that argument.
struct sim_ns {
  uint64_t duration;
};

// Prints what a GPU did, and whether its results are right. Returns an exit status.
inline int conclude(int device, int count, const char* unit, bool is_right) {
  hipDeviceProp_t properties;
  CHECK(hipGetDeviceProperties(&properties, device));
  const bool is_simulated = strcasestr(properties.name, "simulated");
  const char* verdict = is_simulated ? "there are no results to check"
                        : is_right   ? "the results are right"
                                     : "THE RESULTS ARE WRONG";
  std::printf("%s: %d %s, and %s\n", properties.name, count, unit, verdict);
  return is_simulated || is_right ? 0 : 1;
}
