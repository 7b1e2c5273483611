// Uses HSA by hand. The first argument is a code object, and the others name steps to take.
#include <fcntl.h>
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef WITH_HIP
#include <hip/hip_runtime_api.h>
#endif

#include <cstdio>
#include <cstring>
#include <map>
#include <string>
#include <vector>

#define CHECK(condition) ((condition) ? (void)0 : fail(#condition, __LINE__))
#define OK(call) CHECK((call) == 0)

extern "C" int roctxProfilerPause(uint64_t), roctxProfilerResume(uint64_t);

constexpr uint64_t FOREVER = uint64_t{1} << 60;
constexpr size_t BUFFER = 1 << 20;

static const char* code_object;
static hsa_agent_t cpu, gpu;
static hsa_queue_t* queue;
static hsa_executable_t executable;
static hsa_code_object_reader_t reader;
static hsa_signal_t done;
static char *host, *device;
static uint64_t* arguments;

static void fail(const char* condition, int line) {
  fprintf(stderr, "line %d: %s\n", line, condition);
  _exit(1);
}

static void* allocate(hsa_agent_t agent) {
  hsa_amd_memory_pool_t pool;
  auto first = [](hsa_amd_memory_pool_t one, void* out) {
    *static_cast<hsa_amd_memory_pool_t*>(out) = one;
    return HSA_STATUS_INFO_BREAK;
  };
  hsa_amd_agent_iterate_memory_pools(agent, first, &pool);
  void* memory;
  OK(hsa_amd_memory_pool_allocate(pool, BUFFER, 0, &memory));
  OK(hsa_amd_agents_allow_access(1, &gpu, nullptr, memory));
  return memory;
}

// It takes the last GPU, and a queue so short that it fills up.
static void start() {
  OK(hsa_init());
  auto keep = [](hsa_agent_t agent, void*) {
    hsa_device_type_t type;
    OK(hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type));
    (type == HSA_DEVICE_TYPE_GPU ? gpu : cpu) = agent;
    return HSA_STATUS_SUCCESS;
  };
  OK(hsa_iterate_agents(keep, nullptr));
  OK(hsa_code_object_reader_create_from_file(open(code_object, O_RDONLY), &reader));
  OK(hsa_executable_create_alt(HSA_PROFILE_BASE, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT, nullptr,
                               &executable));
  OK(hsa_executable_load_agent_code_object(executable, gpu, reader, nullptr, nullptr));
  OK(hsa_executable_freeze(executable, nullptr));
  OK(hsa_queue_create(gpu, 64, HSA_QUEUE_TYPE_MULTI, nullptr, nullptr, 0, 0, &queue));
  OK(hsa_signal_create(1, 0, nullptr, &done));
  host = static_cast<char*>(allocate(cpu));
  device = static_cast<char*>(allocate(gpu));
  arguments = static_cast<uint64_t*>(allocate(cpu));
}

static void stop() {
  OK(hsa_signal_destroy(done));
  OK(hsa_queue_destroy(queue));
  OK(hsa_executable_destroy(executable));
  OK(hsa_code_object_reader_destroy(reader));
  for (void* memory : std::vector<void*>{host, device, arguments}) {
    OK(hsa_amd_memory_pool_free(memory));
  }
  OK(hsa_shut_down());
}

template <typename Packet>
static void submit(const Packet& packet, uint16_t type, bool ring = true) {
  uint64_t index = hsa_queue_add_write_index_relaxed(queue, 1);
  while (index - hsa_queue_load_read_index_scacquire(queue) >= queue->size) usleep(50);
  Packet* slot = static_cast<Packet*>(queue->base_address) + index % queue->size;
  memcpy(&slot->header + 1, &packet.header + 1, sizeof packet - sizeof packet.header);
  __atomic_store_n(&slot->header, type | 1 << HSA_PACKET_HEADER_BARRIER, __ATOMIC_RELEASE);
  if (ring) hsa_signal_store_screlease(queue->doorbell_signal, index);
}

static void dispatch(const std::string& name, hsa_signal_t signal = {}, bool ring = true) {
  hsa_executable_symbol_t symbol;
  hsa_kernel_dispatch_packet_t packet{};
  OK(hsa_executable_get_symbol_by_name(executable, (name + ".kd").c_str(), &gpu, &symbol));
  OK(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT,
                                    &packet.kernel_object));
  packet.setup = 3;
  packet.workgroup_size_x = 32, packet.workgroup_size_y = 4, packet.workgroup_size_z = 2;
  packet.grid_size_x = 640, packet.grid_size_y = 12, packet.grid_size_z = 10;
  packet.group_segment_size = name == "tiled" ? 1024 + 512 : 0;
  packet.kernarg_address = arguments;
  packet.completion_signal = signal;
  submit(packet, HSA_PACKET_TYPE_KERNEL_DISPATCH, ring);
}

static void barrier(hsa_signal_t after, hsa_signal_t signal) {
  hsa_barrier_and_packet_t packet{};
  packet.dep_signal[0] = after;
  packet.completion_signal = signal;
  submit(packet, HSA_PACKET_TYPE_BARRIER_AND);
}

static void await_and_reset(hsa_signal_t signal = done) {
  while (hsa_signal_wait_scacquire(signal, HSA_SIGNAL_CONDITION_LT, 1, UINT64_MAX,
                                   HSA_WAIT_STATE_BLOCKED) > 0) {
  }
  CHECK(hsa_signal_load_relaxed(signal) == 0);
  hsa_signal_store_relaxed(signal, 1);
}

// 316 kernels, with every way of using completion signals.
static void kernels() {
  for (int i = 0; i < 5; i++) dispatch("tiled", done), await_and_reset();

  for (int i = 0; i < 200; i++) dispatch("plain");
  barrier({}, done), await_and_reset();

  for (int i = 0; i < 4; i++) dispatch("plain", {}, false);
  dispatch("plain", done), await_and_reset();

  hsa_signal_t counter;
  OK(hsa_signal_create(100, 0, nullptr, &counter));
  for (int i = 0; i < 100; i++) dispatch("plain", counter);
  barrier({}, done), await_and_reset();
  CHECK(hsa_signal_load_scacquire(counter) == 0);

  for (int i = 0; i < 5; i++) hsa_signal_add_relaxed(counter, 1), dispatch("plain", counter);
  await_and_reset(counter);
  OK(hsa_signal_destroy(counter));

  OK(hsa_amd_profiling_set_profiler_enabled(queue, 0));
  dispatch("plain", done), await_and_reset();
}

static void own_times() {
  hsa_amd_profiling_dispatch_time_t time;
  OK(hsa_amd_profiling_set_profiler_enabled(queue, 1));
  dispatch("plain", done), await_and_reset();
  OK(hsa_amd_profiling_get_dispatch_time(gpu, done, &time));
  printf("%lu %lu\n", time.start, time.end);
}

static void copies() {
  memset(host, 7, 100'000);
  OK(hsa_amd_memory_async_copy(device, gpu, host, cpu, 100'000, 0, nullptr, done));
  await_and_reset();
  OK(hsa_amd_profiling_async_copy_enable(false));
  OK(hsa_amd_memory_async_copy_on_engine(host + 200'000, cpu, device, gpu, 90'000, 0, nullptr, done,
                                         HSA_AMD_SDMA_ENGINE_1, false));
  await_and_reset();
  CHECK(memcmp(host, host + 200'000, 90'000) == 0);

  hsa_pitched_ptr_t to{device, 1024, 65536}, from{host, 1024, 65536};
  hsa_dim3_t origin{}, range{256, 16, 2};
  OK(hsa_amd_memory_async_copy_rect(&to, &origin, &from, &origin, &range, gpu, hsaHostToDevice, 0,
                                    nullptr, done));
  await_and_reset();

  hsa_signal_t gate;
  OK(hsa_signal_create(1, 0, nullptr, &gate));
  hsa_signal_store_relaxed(done, 3);
  for (size_t bytes : {70'001, 70'002, 70'003}) {
    OK(hsa_amd_memory_async_copy(device, gpu, host, cpu, bytes, 1, &gate, done));
  }
  hsa_signal_store_screlease(gate, 0);
  await_and_reset();
  OK(hsa_signal_destroy(gate));
  OK(hsa_amd_memory_async_copy(device, gpu, host, cpu, 0, 0, nullptr, done));
}

static void many() {
  for (int round = 0; round < 2; round++) {
    for (int i = 0; i < 50'000; i++) dispatch("plain");
    barrier({}, done), await_and_reset();
    long pages;
    CHECK(fscanf(fopen("/proc/self/statm", "r"), "%*d %ld", &pages) == 1);
    printf("%ld\n", pages * getpagesize());
  }
}

static void hang() {
  for (int i = 0; i < 100; i++) dispatch("plain");
  arguments[0] = FOREVER;
  dispatch("sim_ns", done);
  dispatch("tiled");
}

static void block() {
  barrier(done, {});
  dispatch("plain");
}

static void idle() {
  puts("idle");
  fflush(stdout);
  pause();
}

static void fork_and_destroy() {
  if (fork() == 0) _exit(hsa_signal_destroy(done));
  int status;
  CHECK(wait(&status) > 0 && status == 0);
}

#ifdef WITH_HIP
static void hip_launch(const char* name, int times) {
  hipModule_t module;
  hipFunction_t function;
  uint64_t ns = FOREVER;
  void* parameters[] = {&ns};
  OK(hipModuleLoad(&module, code_object));
  OK(hipModuleGetFunction(&function, module, name));
  while (times--) {
    OK(hipModuleLaunchKernel(function, 1, 1, 1, 64, 1, 1, 0, nullptr, parameters, nullptr));
  }
}

static void hip() {
  void *there, *here;
  OK(hipMalloc(&there, 8 * BUFFER));
  OK(hipHostMalloc(&here, 8 * BUFFER, 0));
  OK(hipMemcpy(there, here, 8 * BUFFER, hipMemcpyHostToDevice));
  hip_launch("by_hip", 3);
  OK(hipDeviceSynchronize());
}

static void hip_hang() {
  hip_launch("plain", 100);
  hip_launch("sim_ns", 1);
  hip_launch("by_hip", 1);
}
#endif

int main(int count, char** words) {
  const std::map<std::string, void (*)()> steps = {
      {"start", start},
      {"stop", stop},
      {"kernels", kernels},
      {"own_times", own_times},
      {"copies", copies},
      {"many", many},
      {"hang", hang},
      {"block", block},
      {"idle", idle},
      {"fork", fork_and_destroy},
      {"pause", [] { roctxProfilerPause(0); }},
      {"resume", [] { roctxProfilerResume(0); }},
#ifdef WITH_HIP
      {"hip", hip},
      {"hip_hang", hip_hang},
#endif
  };
  code_object = words[1];
  for (int i = 2; i < count; i++) steps.at(words[i])();
}
