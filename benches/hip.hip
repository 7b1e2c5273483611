// usage: hip [callbacks] [paused] call|floor|launch
// Calls the real HIP library. `callbacks` registers an empty tracer.
#include <string_view>

#include "floor.hpp"
#include "hip.hpp"

extern "C" int roctxProfilerPause(uint64_t thread);

__global__ void empty_kernel() {}

namespace {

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
