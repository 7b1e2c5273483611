// Stands in for rocprofiler-sdk 0.4 to 1.x, with one client.
#include <unistd.h>

#include <cstring>
#include <ctime>

#include "interception.hpp"

using namespace sdk;

namespace {

struct Configuration {
  size_t size;
  int (*initialize)(void*, void*);
  void (*finalize)(void*);
  void* data;
};

const Configuration* configuration;

// By KFD node.
Words gpu_ids() {
  Words ids;
  for (;;) {
    const auto path = "/sys/class/kfd/kfd/topology/nodes/" + std::to_string(ids.size()) + "/gpu_id";
    FILE* file = fopen(path.c_str(), "r");
    if (!file) return ids;
    if (fscanf(file, "%lu", &ids.emplace_back()) != 1) abort();
    fclose(file);
  }
}

int name_kind(const Kinds& kinds, uint32_t kind, const char** name) {
  if (!kinds.count(kind)) return kKindNotFound;
  *name = kinds.at(kind).c_str();
  return kSuccess;
}

// The simulated GPUs run no code, so the scratch memory that STAND_IN_SCRATCH asks for is made up.
void use_scratch() {
  const auto change = [](uint32_t operation, uint64_t queue, uint64_t bytes) {
    for (auto phase : {kEnter, kExit})
      client.tell("SCRATCH_MEMORY", operation, phase, {56, handle_of(1), queue, 0, 0, bytes, 0});
    usleep(1000);
  };
  change(1, 1, 4096), change(1, 2, 8192), change(2, 1, 0);
}

// Three pages go to the first GPU, in 5 µs.
void migrate() {
  timespec now;
  clock_gettime(CLOCK_BOOTTIME, &now);
  const uint64_t begin = now.tv_sec * 1'000'000'000ul + now.tv_nsec, end = begin + 5000;
  const uint64_t pid = getpid(), first = 0x10000, past = 0x13000, from = handle_of(0), to = handle_of(1);
  if (VERSION >= 600) {
    const char* kind = kIs1x ? "KFD_EVENT_PAGE_MIGRATE" : "PAGE_MIGRATION";
    client.store(kind, kIs1x ? 4 : 2, {end, pid, first, past, from, to});
    client.store(kind, 1, {begin, pid, first, past, from, to});
  } else {
    client.store("PAGE_MIGRATION", 1, {begin, end, pid, first, past - 1, both(0, gpu_ids()[1])});
  }
}

void finalize() {
  while (in_flight > 0) usleep(100);
  if (getenv("STAND_IN_SCRATCH")) use_scratch();
  migrate();
  configuration->finalize(configuration->data);
}

}  // namespace

extern "C" {

int rocprofiler_get_version(uint32_t* major, uint32_t* minor, uint32_t* patch) {
  *major = VERSION / 10000, *minor = VERSION / 100 % 100, *patch = VERSION % 100;
  return kSuccess;
}

const char* rocprofiler_get_status_string(int status) { return status == kLocked ? "Locked" : "Error"; }

int rocprofiler_force_configure(const Configuration* (*configure)(uint32_t, const char*, uint32_t, void*)) {
  if (configuration || getenv("STAND_IN_LOCKED")) return kLocked;
  setenv("ROCPROFILER_REGISTER_FORCE_LOAD", "1", 1);
  const char* id[3] = {};
  configuration = configure(VERSION, "", 0, id);
  if (!id[kIs1x] || id[!kIs1x]) abort();
  configuration->initialize(nullptr, configuration->data);
  return kSuccess;
}

int rocprofiler_set_api_table(const char* name, uint64_t, uint64_t, void** tables, uint64_t) {
  has_hip |= strcmp(name, "hip") == 0;
  if (strcmp(name, "hsa") == 0) {
    setenv("HSA_TOOLS_ROCPROFILER_V1_TOOLS", "0", 0);
    intercept(static_cast<HsaApiTable*>(*tables));
    if (configuration) atexit(finalize);
  }
  return kSuccess;
}

int rocprofiler_query_available_agents(int, int (*visit)(int, const void**, size_t, void*), size_t, void* data) {
  std::vector<std::array<uint64_t, 36>> agents;
  std::vector<const void*> pointers;
  for (uint64_t gpu_id : gpu_ids()) {
    const uint32_t node = agents.size();
    auto& agent = agents.emplace_back();
    agent[1] = handle_of(node), agent[24] = gpu_id, agent[35] = node;
  }
  for (auto& agent : agents) pointers.push_back(&agent);
  return visit(1, pointers.data(), pointers.size(), data);
}

int rocprofiler_create_context(Context** context) {
  return *context = client.contexts.emplace_back(new Context{}), kSuccess;
}

int rocprofiler_start_context(Context* context) {
  return start_counting(context), context->is_started = true, kSuccess;
}

int rocprofiler_stop_context(Context* context) { return context->is_started = false, kSuccess; }

int rocprofiler_create_buffer(Context*, size_t, size_t, int, decltype(Buffer::deliver) deliver, void* data,
                              Buffer** buffer) {
  *buffer = new Buffer{deliver, data, {}, {}};
  return kSuccess;
}

int rocprofiler_flush_buffer(Buffer* buffer) { return buffer->flush(), kSuccess; }

int rocprofiler_query_buffer_tracing_kind_name(uint32_t kind, const char** name, uint64_t*) {
  return name_kind(buffer_kinds(), kind, name);
}

int rocprofiler_query_callback_tracing_kind_name(uint32_t kind, const char** name, uint64_t*) {
  return name_kind(callback_kinds(), kind, name);
}

int rocprofiler_configure_buffer_tracing_service(Context*, uint32_t kind, void*, size_t, Buffer* buffer) {
  client.buffers[buffer_kinds().at(kind)] = {kind, buffer};
  return kSuccess;
}

int rocprofiler_configure_callback_tracing_service(Context* context, uint32_t kind, uint32_t* operations,
                                                   size_t count, decltype(Listener::tell) tell, void* data) {
  const Listener listener{{operations, operations + count}, tell, data};
  return context->listeners.emplace(callback_kinds().at(kind), listener).second ? kSuccess : kAlreadyConfigured;
}

int rocprofiler_configure_external_correlation_id_request_service(Context*, void*, size_t,
                                                                  decltype(Client::request) request, void*) {
  client.request = request;
  return kSuccess;
}
}
