// A program that traces two of its own phases, each into a file, with no preload.
//
//   hipcc -Iinclude examples/embed.hip -Ltarget/release -lrocsys_perfetto -o embed
//   LD_LIBRARY_PATH=target/release ./embed
#include <hip/hip_runtime.h>
#include <rocsys_perfetto.h>

#include <cstdio>
#include <cstdlib>

constexpr int kCount = 256;

__global__ void scale(float* values) { values[threadIdx.x] *= 2; }

static void check(hipError_t error) {
  if (error == hipSuccess) return;
  std::fprintf(stderr, "%s\n", hipGetErrorString(error));
  std::exit(1);
}

static void check_tracer(int code) {
  if (code == ROCSYS_PERFETTO_OK) return;
  std::fprintf(stderr, "%s\n", rocsys_perfetto_message());
  std::exit(1);
}

static void trace_steps(const char* output, int steps) {
  static rocsys_perfetto_counter done = ROCSYS_PERFETTO_COUNTER("Steps done", "steps");
  static float on_host[kCount];
  const char* settings[] = {output, "quiet=on", nullptr};
  check_tracer(rocsys_perfetto_start(settings));

  float* values;
  check(hipMalloc(&values, sizeof on_host));
  for (int step = 1; step <= steps; step++) {
    rocsys_perfetto_slice slice = rocsys_perfetto_begin("step");
    scale<<<1, kCount>>>(values);
    check(hipDeviceSynchronize());
    rocsys_perfetto_end(slice);
    rocsys_perfetto_counter_set(&done, step);
  }
  check(hipMemcpy(on_host, values, sizeof on_host, hipMemcpyDeviceToHost));
  check(hipFree(values));

  check_tracer(rocsys_perfetto_stop());
  std::puts(rocsys_perfetto_message());
}

int main() {
  trace_steps("output=first.pftrace", 2);
  trace_steps("output=second.pftrace", 3);
}
