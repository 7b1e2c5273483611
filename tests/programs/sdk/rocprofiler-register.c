// Stands in for rocprofiler-register, and offers it the tables of runtimes that were built without.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

const char* hipApiName(uint32_t id) __attribute__((weak));

// Like the real one, it aborts if there is a client but no SDK.
int rocprofiler_register_library_api_table(const char* name, void* importer, uint32_t version,
                                           void** tables, uint64_t count, void* id) {
  (void)importer, (void)id;
  if (!dlsym(RTLD_DEFAULT, "rocprofiler_configure") && !getenv("ROCPROFILER_REGISTER_FORCE_LOAD"))
    return 1;
  int (*take)(const char*, uint64_t, uint64_t, void**, uint64_t) =
      dlsym(RTLD_DEFAULT, "rocprofiler_set_api_table");
  if (!take) abort();
  return take(name, version, 0, tables, count);
}

// HIP does not export its table: hundreds of addresses in its code, behind their size.
static int find_table(struct dl_phdr_info* object, size_t size, void* table) {
  (void)size;
  if (!strstr(object->dlpi_name, "libamdhip64")) return 0;
  for (const ElfW(Phdr)* data = object->dlpi_phdr; data < object->dlpi_phdr + object->dlpi_phnum; data++) {
    if (data->p_type != PT_LOAD || !(data->p_flags & PF_W)) continue;
    uintptr_t start = object->dlpi_addr + data->p_vaddr;
    uintptr_t* end = (uintptr_t*)(start + data->p_memsz);
    for (uintptr_t* word = (uintptr_t*)(start & ~7ul); word + 400 < end; word++) {
      size_t count = 1;
      while (count < 400 && word[count] > object->dlpi_addr && word[count] < start) count++;
      if (count == 400 && *word > 8 * count && *word < 8192) return *(void**)table = word, 1;
    }
  }
  return 0;
}

static const char* (*real_name)(uint32_t);
static const char* newer_name(uint32_t id) { return id == 1000 ? "hipFromTheFuture" : real_name(id); }

// With STAND_IN_NEWER_HIP, HIP names a function that no release has.
__attribute__((constructor)) static void offer_hips_table(void) {
  void** table = NULL;
  if (!hipApiName || !hipApiName(0) || !dl_iterate_phdr(find_table, &table)) return;
  if (getenv("STAND_IN_NEWER_HIP")) real_name = table[1], table[1] = newer_name;
  rocprofiler_register_library_api_table("hip", NULL, 0, (void**)&table, 1, NULL);
}

const uint32_t HSA_AMD_TOOL_PRIORITY = 1;

bool OnLoad(void* table) {
  rocprofiler_register_library_api_table("hsa", NULL, 0, &table, 1, NULL);
  return true;
}
