// usage: hip [callbacks] [paused] call|floor|launch
// Calls the real HIP library. `callbacks` registers a tracer that wants everything and does nothing.
#include <hip/hip_runtime.h>

#include <cstdlib>
#include <string_view>

#include "floor.hpp"

extern "C" void hipRegisterTracerCallback(int (*)(uint32_t, uint32_t, void *));
extern "C" int roctxProfilerPause(uint64_t thread);

__global__ void empty_kernel() {}

namespace {

void check(hipError_t status) {
  if (status == hipSuccess) return;
  fprintf(stderr, "HIP failed: %s\n", hipGetErrorName(status));
  exit(1);
}

// What HIP 6 keeps on its stack for a call.
struct Block {
  uint64_t correlation;
  char arguments[1512];
  uint64_t spare[2];
  void (*enter)(uint32_t, Block *), (*exit)(uint32_t, Block *);
};

int on_activity(uint32_t domain, uint32_t operation, void *data) {
  constexpr uint32_t kCommands = 2, kApi = 3, kCopy = 1;
  constexpr int kWanted = 0, kDeclined = -1;
  if (domain != kApi) return domain == kCommands && operation <= kCopy ? kWanted : kDeclined;
  static uint64_t calls;
  auto *block = static_cast<Block *>(data);
  block->correlation = ++calls;
  block->enter = block->exit = [](uint32_t, Block *) {};
  return kWanted;
}

void call(const bench::Arguments &with) {
  check(hipDeviceGetP2PAttribute(with.value, static_cast<hipDeviceP2PAttr>(with.attribute),
                                 with.source, with.destination));
}

void serve_launches() {
  hipStream_t stream;
  check(hipStreamCreate(&stream));
  bench::serve(
      [&](uint64_t id) {
        const dim3 blocks(1 + (bench::scramble(id) >> 58));
        check(hipLaunchKernel(reinterpret_cast<void *>(empty_kernel), blocks, 64, nullptr, 0, stream));
      },
      [&] { check(hipStreamSynchronize(stream)); });
}

}  // namespace

int main(int count, char **words) {
  for (int index = 1; index < count; index++) {
    const std::string_view word = words[index];
    if (word == "callbacks") {
      hipRegisterTracerCallback(on_activity);
    } else if (word == "paused") {
      roctxProfilerPause(0);
    } else if (word == "call") {
      bench::serve([](uint64_t id) { call(bench::Arguments(id)); });
    } else if (word == "floor") {
      bench::serve([](uint64_t id) {
        const bench::Arguments arguments(id);
        bench::record_floor(id, arguments, [&] { call(arguments); });
      });
    } else if (word == "launch") {
      serve_launches();
    } else {
      fprintf(stderr, "there is no mode %s\n", words[index]);
      return 2;
    }
  }
}
