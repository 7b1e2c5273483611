// usage: odd_calls plain|calls|environment|_exit|exec|wait
// Runs a kernel. `calls` then makes calls that fail, or that pass floats and structures.
#include <unistd.h>

#include <string>

#include "hip_common.h"

__global__ void work() {}

int main(int, char** words) {
  const std::string mode = words[1];
  work<<<1, 1>>>();
  OK(hipDeviceSynchronize());
  if (mode == "calls") {
    textureReference texture{};
    printf("%d\n", hipSetDevice(99));
#pragma clang diagnostic ignored "-Wdeprecated-declarations"
    printf("%d\n", hipTexRefSetMipmapLevelClamp(&texture, 1.5, 2.5));
    hipPitchedPtr box = make_hipPitchedPtr(device_memory(4096), 64, 64, 8);
    OK(hipMemset3DAsync(box, 7, make_hipExtent(64, 8, 2), new_stream()));
    OK(hipDeviceSynchronize());
    return 0;
  }
  if (mode == "environment") return system("env");
  usleep(mode == "wait" ? 500'000 : 10'000);
  if (mode == "_exit") _exit(0);
  if (mode == "exec") execlp("true", "true", nullptr);
}
