// Copies to the last GPU, and prints the times that ROCr reports for the copy engine's work.
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#include <stdio.h>
#include <stdlib.h>

#define HSA(call) ((call) == HSA_STATUS_SUCCESS ? (void)0 : (fputs(#call, stderr), exit(1)))

static hsa_status_t keep_last_of_each_type(hsa_agent_t agent, void* agents) {
  hsa_device_type_t type;
  HSA(hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type));
  ((hsa_agent_t*)agents)[type] = agent;
  return HSA_STATUS_SUCCESS;
}

static hsa_status_t keep_first(hsa_amd_memory_pool_t pool, void* first) {
  *(hsa_amd_memory_pool_t*)first = pool;
  return HSA_STATUS_INFO_BREAK;
}

static void* allocate(hsa_agent_t owner, hsa_agent_t gpu, size_t bytes) {
  hsa_amd_memory_pool_t pool = {0};
  void* memory;
  hsa_amd_agent_iterate_memory_pools(owner, keep_first, &pool);
  HSA(hsa_amd_memory_pool_allocate(pool, bytes, 0, &memory));
  HSA(hsa_amd_agents_allow_access(1, &gpu, NULL, memory));
  return memory;
}

int main(void) {
  const size_t bytes = 10000000;
  hsa_agent_t agents[4];
  HSA(hsa_init());
  HSA(hsa_iterate_agents(keep_last_of_each_type, agents));
  hsa_agent_t cpu = agents[HSA_DEVICE_TYPE_CPU], gpu = agents[HSA_DEVICE_TYPE_GPU];
  void *from = allocate(cpu, gpu, bytes), *to = allocate(gpu, gpu, bytes);

  hsa_signal_t done;
  hsa_amd_profiling_async_copy_time_t time;
  HSA(hsa_signal_create(1, 0, NULL, &done));
  HSA(hsa_amd_profiling_async_copy_enable(true));
  HSA(hsa_amd_memory_async_copy(to, gpu, from, cpu, bytes, 0, NULL, done));
  while (hsa_signal_wait_scacquire(done, HSA_SIGNAL_CONDITION_EQ, 0, -1, HSA_WAIT_STATE_BLOCKED)) {
  }
  HSA(hsa_amd_profiling_get_async_copy_time(done, &time));
  printf("%lu %lu\n", time.start, time.end);
}
