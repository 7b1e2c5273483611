// Loads a code object on each GPU through HSA. Each further argument is KERNEL,GPU,OFFSET, which
// runs that kernel with the offset for its argument.
#include <hsa/hsa.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define OK(call) ((call) ? abort() : (void)0)

static struct {
  hsa_agent_t agent;
  hsa_executable_t executable;
  hsa_queue_t* queue;
} nodes[8];
static int node_count;

static hsa_status_t keep(hsa_agent_t agent, void* unused) {
  (void)unused;
  nodes[node_count++].agent = agent;
  return HSA_STATUS_SUCCESS;
}

static void load(int gpu, const char* file) {
  static char elf[1 << 20];
  size_t bytes = fread(elf, 1, sizeof elf, fopen(file, "rb"));
  hsa_code_object_reader_t reader;
  hsa_executable_t* executable = &nodes[gpu].executable;
  OK(hsa_code_object_reader_create_from_memory(elf, bytes, &reader));
  OK(hsa_executable_create_alt(HSA_PROFILE_BASE, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT, NULL,
                               executable));
  OK(hsa_executable_load_agent_code_object(*executable, nodes[gpu].agent, reader, NULL, NULL));
  OK(hsa_executable_freeze(*executable, NULL));
  // The tracer has to keep a copy of its own.
  explicit_bzero(elf, bytes);
  OK(hsa_queue_create(nodes[gpu].agent, 64, HSA_QUEUE_TYPE_MULTI, NULL, NULL, 0, 0,
                      &nodes[gpu].queue));
}

static void run(int gpu, const char* name, uint64_t argument) {
  hsa_kernel_dispatch_packet_t packet = {
      .header = HSA_PACKET_TYPE_KERNEL_DISPATCH,
      .setup = 1,
      .workgroup_size_x = 64, .workgroup_size_y = 1, .workgroup_size_z = 1,
      .grid_size_x = 64, .grid_size_y = 1, .grid_size_z = 1,
      .kernarg_address = &argument,
  };
  hsa_executable_symbol_t symbol;
  OK(hsa_executable_get_symbol_by_name(nodes[gpu].executable, name, &nodes[gpu].agent, &symbol));
  OK(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT,
                                    &packet.kernel_object));
  OK(hsa_signal_create(1, 0, NULL, &packet.completion_signal));
  hsa_queue_t* queue = nodes[gpu].queue;
  uint64_t index = hsa_queue_add_write_index_relaxed(queue, 1);
  ((hsa_kernel_dispatch_packet_t*)queue->base_address)[index % queue->size] = packet;
  hsa_signal_store_screlease(queue->doorbell_signal, index);
  while (hsa_signal_wait_scacquire(packet.completion_signal, HSA_SIGNAL_CONDITION_LT, 1, UINT64_MAX,
                                   HSA_WAIT_STATE_BLOCKED) > 0) {
  }
}

int main(int count, char** words) {
  OK(hsa_init());
  OK(hsa_iterate_agents(keep, NULL));
  for (int gpu = 1; gpu < node_count; gpu++) load(gpu, words[1]);
  for (int i = 2; i < count; i++) {
    char name[64];
    int gpu;
    uint64_t offset;
    OK(sscanf(words[i], "%32[^,],%d,%lu", name, &gpu, &offset) != 3);
    run(gpu, strcat(name, ".kd"), offset);
  }
}
