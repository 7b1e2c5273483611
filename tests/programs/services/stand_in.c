// Stands in for rocprofiler-sdk's counters, PC sampling and thread trace, for which the simulator
// has no values. Dispatch N has N + 1 waves on each of four engines.
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "core.h"

#if VERSION < 500
#define rocprofiler_configure_callback_dispatch_counting_service \
  rocprofiler_configure_callback_dispatch_profile_counting_service
#define rocprofiler_configure_device_counting_service \
  rocprofiler_configure_agent_profile_counting_service
#define rocprofiler_sample_device_counting_service rocprofiler_sample_agent_profile_counting_service
#endif
#if VERSION < 10000
#define rocprofiler_create_counter_config rocprofiler_create_profile_config
#endif

typedef struct {
  u64 size, agent, queue, kernel, id;
  u32 scratch, lds, workgroup[3], grid[3], reserved[14];
} Dispatch;

typedef struct {
  u64 size_correlation_and_times[VERSION < 500 ? 3 : 5];
  Dispatch dispatch;
} Counted;

typedef struct {
  u64 instance;
  double value;
  u64 dispatch, user_data, agent[VERSION >= 500];
} Reading;

typedef struct {
  u64 internal, external;
} Correlation;

static const char* counters[] = {"simd_count", "SQ_WAVES", "GRBM_COUNT", "SQ_INSTS", "SQ_CYCLES"};
static void (*before_counting)(Counted, u64*, u64*, void*);
static void (*after_counting)(Counted, Reading*, size_t, u64, void*);

// By context.
static struct {
  u64 buffer, agent, configuration;
  void (*choose)(u64, u64, int (*)(u64, u64), void*);
} devices[16];

int rocprofiler_iterate_agent_supported_counters(u64 agent, int (*visit)(u64, u64*, size_t, void*),
                                                 void* data) {
  return visit(agent, (u64[]){0, 1, 2, 3, 4}, COUNT(counters), data);
}

int rocprofiler_query_counter_info(u64 id, u32 version, u64* info) {
  info[1] = (u64)counters[id], info[2] = (u64) "What it\ncounts", info[5] = id == 0;
  return version != 1;
}

int rocprofiler_query_record_counter_id(u64 instance, u64* id) { return *id = instance >> 48, 0; }

// A configuration has a bit for each counter, and room for three.
int rocprofiler_create_counter_config(u64 agent, u64* ids, size_t count, u64* configuration) {
  for (size_t i = 0; i < count; i++) *configuration |= 1 << ids[i];
  return count > 3 ? 38 : 0;
}

static size_t read_counters(u64 configuration, u64 waves, u64 user_data, Reading* readings) {
  size_t count = 0;
  for (u64 id = 0; id < COUNT(counters); id++) {
    for (u64 engine = 0; configuration >> id & 1 && engine < (id == 1 ? 4 : 1); engine++) {
      double value = id == 1 ? waves : id + 0.5;
      readings[count++] =
          (Reading){.instance = id << 48 | engine, .value = value, .user_data = user_data};
    }
  }
  return count;
}

int rocprofiler_configure_callback_dispatch_counting_service(u64 context, void* before, void* data,
                                                             void* after) {
  return before_counting = before, after_counting = after, 0;
}

int rocprofiler_configure_device_counting_service(u64 context, u64 buffer, u64 agent, void* choose) {
  return devices[context] = (typeof(*devices)){buffer, agent, 0, choose}, 0;
}

static int set_configuration(u64 context, u64 id) { return devices[context].configuration = id, 0; }

int rocprofiler_start_context(u64 id) {
  if (devices[id].choose) devices[id].choose(id, devices[id].agent, set_configuration, NULL);
  is_started[id] = 1;
  return 0;
}

int rocprofiler_stop_context(u64 id) { return is_started[id] = 0; }

// GPU N has N waves on each engine.
int rocprofiler_sample_device_counting_service(u64 id, u64 user_data) {
  Reading readings[16];
  u64 waves = devices[id].agent - HANDLE(0);
  size_t count = read_counters(devices[id].configuration, waves, user_data, readings);
  for (size_t i = 0; i < count; i++) emplace(devices[id].buffer, 3, 2, readings + i, sizeof *readings);
  return is_started[id] ? 0 : 11;
}

enum { STOCHASTIC = 1, HOST_TRAP };
static u64 sample_buffer, sampling_method[3];

// Only GPU 2 samples stochastically, and only from 1.0 on.
int rocprofiler_query_pc_sampling_agent_configurations(u64 agent, int (*visit)(void*, size_t, void*),
                                                       void* data) {
  struct {
    u64 size;
    u32 method, unit;
    u64 least, most, flags;
  } offers[] = {{40, HOST_TRAP, 3, 1, 100000, 0}, {40, STOCHASTIC, 2, 256, 1u << 31, 1}};
  if (!getenv("ROCPROFILER_PC_SAMPLING_BETA_ENABLED")) return 17;
  return visit(offers, 1 + (agent == HANDLE(2) && VERSION >= 10000), data);
}

int rocprofiler_configure_pc_sampling_service(u64 context, u64 agent, u32 method, u32 unit,
                                              u64 interval, u64 buffer) {
  printf("GPU %lu: method %u, unit %u, interval %lu\n", agent - HANDLE(0), method, unit, interval);
  return sample_buffer = buffer, sampling_method[agent - HANDLE(0)] = method, 0;
}

static void sample(u64 gpu, u64 offset, u64 ns, u64 id) {
  if (sampling_method[gpu] == HOST_TRAP) {
    u64 words[11] = {88, [2] = gpu, offset, [5] = ns, id};
    emplace(sample_buffer, 2, VERSION < 10000 ? 1 : 2, words, sizeof words);
  } else if (sampling_method[gpu] == STOCHASTIC) {
    // One that is invalid, one that waits at a barrier, and one that issues.
    u64 words[13] = {104, [3] = gpu, offset, [8] = ns, id, [12] = 0xff5};
    emplace(sample_buffer, 2, 1, words, 8);
    emplace(sample_buffer, 2, 3, words, sizeof words);
    words[1] = 1 << 16, words[8]++;
    emplace(sample_buffer, 2, 3, words, sizeof words);
  }
}

static u32 (*before_tracing)(u64, u64, Correlation, u64, u64, void*, u64*);
static void (*on_shader_data)(u64, int64_t, void*, size_t, u64, u64);

int rocprofiler_configure_dispatch_thread_trace_service(u64 context, u64 agent, void* parameters,
                                                        size_t count, void* before, void* on_data) {
  return before_tracing = before, on_shader_data = on_data, 0;
}

void stand_in_load(u64 id, void* elf, size_t bytes) {
  tell(CODE_OBJECT, 1, 1, (u64[]){88, id, [8] = 2, (u64)elf, bytes});
}

static u64 now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_BOOTTIME, &now);
  return now.tv_sec * 1000000000ul + now.tv_nsec;
}

void stand_in_run(u64 gpu, const char* symbol, u64 object, u64 offset) {
  static u64 id;
  Dispatch dispatch = {128, HANDLE(gpu), 1, object, ++id, 0, 0, {64, 1, 1}, {64, 1, 1}, {0}};
  struct {
    u64 size, begin, end;
    Dispatch dispatch;
  } timed = {152, 0, 0, dispatch};
  Counted counted = {{0}, dispatch};
  u64 ticket, configuration = 0, user_data = 0;
  tell(CODE_OBJECT, 2, 1, (u64[]){72, object, gpu, (u64)symbol, object});
  request_id(0, 0, 11, 1, id, &ticket, NULL);
  tell(KERNEL_DISPATCH, 1, 1, &timed);
  if (before_counting) before_counting(counted, &configuration, &user_data, NULL);
  int is_traced = before_tracing && before_tracing(dispatch.agent, 1, (Correlation){id, 0}, object,
                                                   id, NULL, &user_data);
  tell(KERNEL_DISPATCH, 1, 2, &timed);
  timed.begin = now_ns(), usleep(1000), timed.end = now_ns();
  sample(gpu, offset, timed.begin + 10, id);

  // Odd dispatches are counted before they complete. For the rest the tracer has to wait.
  Reading readings[16];
  size_t count = read_counters(configuration, id + 1, 0, readings);
  if (count && id % 2) after_counting(counted, readings, count, user_data, NULL);
  tell(KERNEL_DISPATCH, 2, 0, &timed);
  struct {
    u64 words[7];
    Dispatch dispatch;
  } finished = {{184, KERNEL_DISPATCH, id, ticket, 0, timed.begin, timed.end}, dispatch};
  emplace(dispatch_buffer, 1, KERNEL_DISPATCH, &finished, sizeof finished);
  rocprofiler_flush_buffer(dispatch_buffer);
  if (id % 2 == 0) usleep(150000);
  if (count && id % 2 == 0) after_counting(counted, readings, count, user_data, NULL);
  if (is_traced) {
    char data[32];
    size_t bytes = sprintf(data, "waves of dispatch %lu", id);
    u64 flags_or_data = VERSION < 10203 ? user_data : 1;
    on_shader_data(dispatch.agent, 0, data, bytes, flags_or_data, VERSION < 10203 ? 0 : user_data);
  }
}
