// Good and bad habits of GPU programs. The first argument names one.
#include <unistd.h>

#include <string>
#include <vector>

#include "hip_common.h"
#include "roctx/api.h"

constexpr uint64_t US = 1000, MS = 1000 * US;
constexpr size_t MIB = 1 << 20;

// The simulated GPU lets these last as long as their argument says.
__global__ void long_sim_ns(uint64_t) {}
__global__ void short_sim_ns(uint64_t) {}

static void steps(hipStream_t stream) {
  char *device = device_memory(MIB), *pinned = pinned_memory(MIB);
  hipStream_t other = new_stream();
  hipGraph_t graph;
  hipGraphExec_t replay;
  OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  for (int node = 1; node <= 3; ++node) short_sim_ns<<<1, 1, 0, stream>>>(node * 20 * US);
  OK(hipStreamEndCapture(stream, &graph));
  OK(hipGraphInstantiate(&replay, graph, nullptr, nullptr, 0));
  for (int step = 0; step < 5; ++step) {
    roctxRangePushA(("step " + std::to_string(step)).c_str());
    OK(hipMemcpyAsync(device, pinned, MIB, hipMemcpyHostToDevice, other));
    long_sim_ns<<<2, 64, 0, other>>>(2 * MS);
    long_sim_ns<<<2, 64, 0, stream>>>(MS);
    OK(hipGraphLaunch(replay, stream));
    OK(hipMemcpyAsync(pinned, device, MIB / 2, hipMemcpyDeviceToHost, other));
    OK(hipDeviceSynchronize());
    roctxRangePop();
  }
}

int main(int, char** arguments) {
  const std::string habit = arguments[1];
  hipStream_t stream = new_stream();
  if (habit == "steps") {
    steps(stream);
  } else if (habit == "gap") {
    long_sim_ns<<<1, 1, 0, stream>>>(MS);
    OK(hipDeviceSynchronize());
    roctxRangePushA("load data");
    usleep(500'000);
    roctxRangePop();
    long_sim_ns<<<1, 1, 0, stream>>>(MS);
  } else if (habit == "short kernels") {
    for (int i = 0; i < 3000; ++i) {
      short_sim_ns<<<1, 1, 0, stream>>>(US);
      OK(hipStreamSynchronize(stream));
    }
  } else if (habit == "synchronous" || habit == "pageable") {
    std::vector<char> pageable(MIB);
    char *device = device_memory(MIB), *pinned = pinned_memory(MIB);
    for (int i = 0; i < 10; ++i) {
      OK(habit == "pageable" ? hipMemcpyAsync(device, pageable.data(), MIB, hipMemcpyHostToDevice)
                             : hipMemcpy(device, pinned, MIB, hipMemcpyHostToDevice));
    }
    OK(hipDeviceSynchronize());
  } else if (habit == "hang") {
    long_sim_ns<<<1, 1, 0, stream>>>(1'000'000 * MS);
  } else if (habit == "good") {
    char *device = device_memory(MIB), *pinned = pinned_memory(MIB);
    // Long enough for all the rest to be queued behind it.
    long_sim_ns<<<1, 1, 0, stream>>>(1000 * MS);
    for (int i = 0; i < 200; ++i) long_sim_ns<<<1, 1, 0, stream>>>(MS);
    for (int i = 0; i < 10; ++i) {
      OK(hipMemcpyAsync(device, pinned, MIB, hipMemcpyHostToDevice, stream));
    }
  } else if (habit == "marks") {
    for (char** text = arguments + 2; *text; ++text) {
      roctxRangePushA(*text);
      roctxRangePop();
    }
  } else if (habit == "calls") {
    for (long i = 0, device = 0; i < atol(arguments[2]); ++i) {
      if (i % 100'000 == 0) roctxRangePushA(("part " + std::to_string(i / 100'000)).c_str());
      OK(hipSetDevice(device));
      if (i % 100'000 == 99'999) roctxRangePop();
    }
  }
  OK(hipDeviceSynchronize());
}
