// Names for tracks, a range around kernels, and a pause between them.
#include <hip/hip_runtime.h>
#include <hsa/hsa.h>

#include "api.h"

__global__ void before() {}
__global__ void hidden() {}
__global__ void after() {}

static hsa_status_t name_cpu(hsa_agent_t agent, void*) {
  roctxNameHsaAgent("socket", &agent);
  return HSA_STATUS_INFO_BREAK;
}

int main() {
  roctxRangePushA("before HIP");
  roctxNameOsThread("trainer");
  roctxNameHipDevice("left", 0);
  hipStream_t stream;
  if (hipStreamCreate(&stream)) return 1;
  roctxRangePop();

  roctxRangePushA("step");
  before<<<1, 1, 0, stream>>>();
  roctxProfilerPause(0);
  roctxNameHipStream("compute", stream);
  roctxNameHipDevice("right", 1);
  hsa_iterate_agents(name_cpu, nullptr);
  hidden<<<1, 1, 0, stream>>>();
  roctxProfilerResume(0);
  after<<<1, 1, 0, stream>>>();
  roctxRangePop();

  roctxNameOsThread(nullptr);
  roctxNameHipDevice("absent", 99);
  roctxNameHsaAgent("absent", nullptr);
  return hipDeviceSynchronize();
}
