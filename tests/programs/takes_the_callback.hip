// Takes HIP's tracer callback for one launch of three, as roctracer does: through `dlsym`.
#include <dlfcn.h>
#include <unistd.h>

#include "hip_common.h"

__global__ void work() {}
static int calls;

static int count(unsigned domain, unsigned, void*) { return calls += domain == 3, -1; }

int main() {
  Dl_info hip;
  dladdr(dlsym(RTLD_DEFAULT, "hipApiName"), &hip);
  auto* take = reinterpret_cast<void (*)(decltype(&count))>(
      dlsym(dlopen(hip.dli_fname, RTLD_LAZY | RTLD_NOLOAD), "hipRegisterTracerCallback"));
  OK(hipInit(0));
  for (int blocks = 1; blocks <= 3; blocks++) {
    take(blocks == 2 ? count : nullptr);
    work<<<blocks, 1>>>();
    OK(hipDeviceSynchronize());
    // HIP may report a kernel a moment after it has finished.
    usleep(200'000);
  }
  printf("%s\n", calls > 0 ? "saw calls" : "saw none");
}
