// Creates eleven streams on each GPU, then uses GPUs and streams from last to first, so that
// neither the order of first use nor that of their names is their numeric order.
#include <hip/hip_runtime.h>

#include <vector>

__global__ void work() {}

int main() {
  int devices = 0;
  if (hipGetDeviceCount(&devices) != hipSuccess) return 1;
  std::vector<std::vector<hipStream_t>> streams(devices, std::vector<hipStream_t>(11));
  for (int device = 0; device < devices; device++) {
    if (hipSetDevice(device) != hipSuccess) return 2;
    for (hipStream_t& stream : streams[device])
      if (hipStreamCreate(&stream) != hipSuccess) return 3;
  }
  for (int device = devices - 1; device >= 0; device--) {
    if (hipSetDevice(device) != hipSuccess) return 4;
    for (auto stream = streams[device].rbegin(); stream != streams[device].rend(); ++stream)
      work<<<1, 64, 0, *stream>>>();
    work<<<1, 64>>>();
    if (hipDeviceSynchronize() != hipSuccess) return 5;
  }
}
