// Loads a code object on each GPU, and has the stand-in for rocprofiler-sdk report dispatches.
// Each further argument is one, as KERNEL,GPU,OFFSET; a PC sample finds it at that offset.
#include <dlfcn.h>
#include <hsa/hsa.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define OK(call) ((call) ? abort() : (void)0)

static hsa_agent_t agents[8];
static hsa_executable_t executables[8];
static int agent_count;

static hsa_status_t keep(hsa_agent_t agent, void* unused) {
  (void)unused;
  agents[agent_count++] = agent;
  return HSA_STATUS_SUCCESS;
}

int main(int count, char** words) {
  static char elf[1 << 20];
  size_t bytes = fread(elf, 1, sizeof elf, fopen(words[1], "rb"));
  OK(hsa_init());
  OK(hsa_iterate_agents(keep, NULL));
  void (*load)(uint64_t, void*, size_t) = dlsym(RTLD_DEFAULT, "stand_in_load");
  void (*run)(uint64_t, const char*, uint64_t, uint64_t) = dlsym(RTLD_DEFAULT, "stand_in_run");
  if (!run) return 0;

  hsa_code_object_reader_t reader;
  OK(hsa_code_object_reader_create_from_memory(elf, bytes, &reader));
  for (int gpu = 1; gpu < agent_count; gpu++) {
    OK(hsa_executable_create_alt(HSA_PROFILE_BASE, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT, NULL,
                                 &executables[gpu]));
    OK(hsa_executable_load_agent_code_object(executables[gpu], agents[gpu], reader, NULL, NULL));
    OK(hsa_executable_freeze(executables[gpu], NULL));
    char* copy = memcpy(malloc(bytes), elf, bytes);
    load(gpu, copy, bytes);
    explicit_bzero(copy, bytes);
  }
  for (int i = 2; i < count; i++) {
    char name[64];
    uint64_t gpu, offset, object;
    hsa_executable_symbol_t symbol;
    OK(sscanf(words[i], "%32[^,],%lu,%lu", name, &gpu, &offset) != 3);
    OK(hsa_executable_get_symbol_by_name(executables[gpu], strcat(name, ".kd"), &agents[gpu],
                                         &symbol));
    OK(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT, &object));
    run(gpu, name, object, offset);
  }
}
