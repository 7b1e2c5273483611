// Loads two modules that each have a kernel named `tuned`, as a JIT compiler does, and runs both.
#include <hip/hip_ext.h>
#include <hip/hiprtc.h>

#include <string>

#include "hip_common.h"

static hipModule_t compile(int lds_bytes) {
  std::string source = "extern \"C\" __global__ void tuned() { __shared__ volatile char tile[" +
                       std::to_string(lds_bytes) + "]; tile[threadIdx.x] = 1; }";
  hiprtcProgram program;
  size_t size;
  if (hiprtcCreateProgram(&program, source.c_str(), "tuned.hip", 0, nullptr, nullptr) ||
      hiprtcCompileProgram(program, 0, nullptr) || hiprtcGetCodeSize(program, &size))
    exit(2);
  char* code = new char[size];
  if (hiprtcGetCode(program, code)) exit(2);
  hipModule_t module;
  OK(hipModuleLoadData(&module, code));
  return module;
}

int main() {
  hipModule_t small = compile(1024), large = compile(8192);
  hipFunction_t first, second;
  OK(hipModuleGetFunction(&first, small, "tuned"));
  OK(hipModuleGetFunction(&second, large, "tuned"));
  OK(hipModuleLaunchKernel(first, 2, 3, 4, 16, 2, 1, 100, nullptr, nullptr, nullptr));
  OK(hipExtModuleLaunchKernel(second, 100, 1, 1, 50, 1, 1, 0, nullptr, nullptr, nullptr));
  OK(hipDeviceSynchronize());
}
