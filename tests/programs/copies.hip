// Every kind of copy and fill, on two GPUs. Before each it prints what a trace must say of it:
// function, direction, bytes, source, destination and whether the host's memory is pinned.
#include <vector>

#include "hip_common.h"

constexpr size_t MIB = 1 << 20;
__device__ char symbol[MIB];
__global__ void use_symbol() { symbol[0] = 1; }

#define COPY(direction, bytes, from, to, pinned, function, ...)                           \
  printf(#function "|" direction "|%zu|%d|%d|" pinned "\n", size_t(bytes), from, to);     \
  OK(function(__VA_ARGS__));                                                              \
  OK(hipDeviceSynchronize())

int main() {
  enum { CPU, GPU, OTHER_GPU };
  std::vector<char> vector(16 * MIB), to_register(2 * MIB);
  char *pageable = vector.data(), *registered = to_register.data();
  OK(hipSetDevice(1));
  char* far = device_memory(MIB);
  OK(hipSetDevice(0));
  char *a = device_memory(16 * MIB), *b = device_memory(16 * MIB), *pinned = pinned_memory(4 * MIB);
  OK(hipHostRegister(registered, 2 * MIB, hipHostRegisterDefault));
  hipStream_t stream = new_stream();
  auto up = hipMemcpyHostToDevice, down = hipMemcpyDeviceToHost, either = hipMemcpyDefault;

  COPY("Host to device", 16 * MIB, CPU, GPU, "0", hipMemcpy, a, pageable, 16 * MIB, up);
  COPY("Device to device", 16 * MIB, GPU, GPU, "", hipMemcpy, b, a, 16 * MIB, hipMemcpyDeviceToDevice);
  COPY("Device to host", 16 * MIB, GPU, CPU, "0", hipMemcpy, pageable, b, 16 * MIB, down);
  COPY("Host to device", 12, CPU, GPU, "0", hipMemcpy, a, pageable, 12, up);
  COPY("Device to host", 12, GPU, CPU, "0", hipMemcpy, pageable, a, 12, either);
  COPY("Host to device", MIB, CPU, GPU, "1", hipMemcpyAsync, a, pinned + 64, MIB, either, stream);
  COPY("Device to host", MIB, GPU, CPU, "1", hipMemcpyAsync, pinned, a + 64, MIB, down, stream);
  COPY("Host to device", MIB, CPU, GPU, "1", hipMemcpyWithStream, a, registered, MIB, up, stream);
  COPY("Host to device", MIB, CPU, GPU, "0", hipMemcpyHtoD, a, pageable, MIB);
  COPY("Device to host", MIB, GPU, CPU, "1", hipMemcpyDtoHAsync, pinned, a, MIB, stream);
  COPY("Device to device", MIB, GPU, OTHER_GPU, "", hipMemcpyPeer, far, 1, a, 0, MIB);
  COPY("Device to device", MIB, OTHER_GPU, GPU, "", hipMemcpyAsync, a, far, MIB, either, stream);
  COPY("Host to device", 256 * 100, CPU, GPU, "1", hipMemcpy2D, a, 512, pinned, 1024, 256, 100, up);
  COPY("Host to device", 4096, CPU, GPU, "0", hipMemcpyToSymbol, symbol, pageable, 4096, 0, up);
  COPY("Device to host", 4096, GPU, CPU, "0", hipMemcpyFromSymbol, pageable, symbol, 4096, 0, down);
  COPY("Fill", MIB + 3, GPU, GPU, "", hipMemset, a + 1, 7, MIB + 3);
  COPY("Fill", 4000, GPU, GPU, "", hipMemsetD32Async, a, 7, 1000, stream);
  COPY("Fill", 256 * 100, GPU, GPU, "", hipMemset2D, a, 256, 7, 256, 100);

  hipMemcpy3DParms box{};
  box.srcPtr = make_hipPitchedPtr(pinned, 256, 256, 16);
  box.dstPtr = make_hipPitchedPtr(a, 512, 512, 16);
  box.extent = make_hipExtent(256, 16, 4);
  box.kind = up;
  COPY("Host to device", 256 * 16 * 4, CPU, GPU, "1", hipMemcpy3D, &box);

  // Neither needs the GPU, so neither may count as a launch without a record.
  OK(hipMemcpy(a, pageable, 0, up));
  OK(hipMemcpy(pageable, pageable + MIB, 100, hipMemcpyHostToHost));

  OK(hipFree(b));
  OK(hipHostUnregister(registered));
}
