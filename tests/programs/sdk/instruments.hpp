// Counters, PC sampling and thread trace, whose values are made up: the simulator has none.
#pragma once
#include <unistd.h>

#include <cstring>

#include "sdk.hpp"

#if VERSION < 500
#define rocprofiler_configure_callback_dispatch_counting_service \
  rocprofiler_configure_callback_dispatch_profile_counting_service
#define rocprofiler_configure_device_counting_service rocprofiler_configure_agent_profile_counting_service
#define rocprofiler_sample_device_counting_service rocprofiler_sample_agent_profile_counting_service
#endif
#if VERSION < 10000
#define rocprofiler_create_counter_config rocprofiler_create_profile_config
#endif

namespace sdk {

// A counter's id is its place here. The first is a constant, and the second has four instances.
constexpr std::array kCounterNames{"simd_count", "SQ_WAVES", "GRBM_COUNT", "SQ_INSTS", "SQ_CYCLES"};

// An instance, a value, a dispatch, user data and, from 0.5 on, an agent.
using Reading = std::array<uint64_t, VERSION < 500 ? 4 : 5>;

// A configuration has a bit for each counter.
inline std::vector<Reading> read_counters(uint64_t configuration, double waves, uint64_t user_data) {
  std::vector<Reading> readings;
  for (uint64_t id = 0; id < kCounterNames.size(); id++) {
    const auto value = __builtin_bit_cast(uint64_t, id == 1 ? waves : id + 0.5);
    for (uint64_t engine = 0; configuration >> id & 1 && engine < (id == 1 ? 4 : 1); engine++)
      readings.push_back({id << 48 | engine, value, 0, user_data});
  }
  return readings;
}

struct Counted {
  uint64_t size_correlation_and_times[VERSION < 500 ? 3 : 5];
  Dispatch dispatch;
};
inline void (*before_counting)(Counted, uint64_t*, uint64_t*, void*);
inline void (*after_counting)(Counted, const Reading*, size_t, uint64_t, void*);

struct DeviceCounting {
  Buffer* buffer;
  uint64_t agent, configuration;
  void (*choose)(Context*, uint64_t, int (*)(Context*, uint64_t), void*);
};
inline auto& device_counting = *new std::map<Context*, DeviceCounting>;

inline void start_counting(Context* context) {
  const auto found = device_counting.find(context);
  if (found == device_counting.end()) return;
  const auto set = [](Context* one, uint64_t id) -> int { return device_counting.at(one).configuration = id, kSuccess; };
  found->second.choose(context, found->second.agent, set, nullptr);
}

enum Method : uint32_t { kStochastic = 1, kHostTrap };
// By agent.
inline auto& sampling = *new std::map<uint64_t, std::pair<Method, Buffer*>>;

struct Correlation {
  uint64_t internal, external;
};
inline uint32_t (*before_tracing)(uint64_t, uint64_t, Correlation, uint64_t, uint64_t, void*, uint64_t*);
inline void (*on_shader_data)(uint64_t, int64_t, const void*, size_t, uint64_t, uint64_t);

// What the instruments take of one dispatch.
class Measurement {
 public:
  // A PC sample finds a kernel at the offset that its first argument holds.
  Measurement(const Dispatch& dispatch, uint64_t code_object, const void* arguments)
      : dispatch_(dispatch), code_object_(code_object) {
    if (sampling.count(dispatch.agent)) memcpy(&offset_, arguments, sizeof offset_);
    if (before_counting) before_counting({{}, dispatch}, &configuration_, &user_data_, nullptr);
    is_traced_ = before_tracing && before_tracing(dispatch.agent, dispatch.queue, {}, dispatch.kernel,
                                                  dispatch.id, nullptr, &user_data_);
  }

  // Odd dispatches are reported before they `complete`. For the rest the tracer has to wait.
  template <class Complete>
  void finish(uint64_t begin_ns, Complete complete) const {
    sample(begin_ns + 10);
    const bool is_late = (configuration_ || is_traced_) && dispatch_.id % 2 == 0;
    if (is_late) complete(), usleep(150'000);
    count(), trace();
    if (!is_late) complete();
  }

 private:
  // Dispatch N has N + 1 waves on each engine.
  void count() const {
    const auto readings = read_counters(configuration_, dispatch_.id + 1, 0);
    if (configuration_) after_counting({{}, dispatch_}, readings.data(), readings.size(), user_data_, nullptr);
  }

  void sample(uint64_t ns) const {
    if (!sampling.count(dispatch_.agent)) return;
    const auto [method, buffer] = sampling.at(dispatch_.agent);
    if (method == kHostTrap)
      return buffer->add(kPcSampling, kIs1x ? 2 : 1, {88, 0, code_object_, offset_, 0, ns, dispatch_.id, 0, 0, 0, 0});
    // One that is invalid, one that waits at a barrier, and one that issues.
    buffer->add(kPcSampling, 1, {8});
    for (uint64_t issues : {0, 1})
      buffer->add(kPcSampling, 3,
                  {104, issues << 16, 0, code_object_, offset_, 0, 0, 0, ns + issues, dispatch_.id, 0, 0, 0xff5});
  }

  // From 1.2.3 on, flags come before the user data.
  void trace() const {
    if (!is_traced_) return;
    const auto data = "waves of dispatch " + std::to_string(dispatch_.id);
    const bool has_flags = VERSION >= 10203;
    on_shader_data(dispatch_.agent, 0, data.data(), data.size(), has_flags ? 1 : user_data_, has_flags ? user_data_ : 0);
  }

  Dispatch dispatch_;
  uint64_t code_object_, offset_ = 0, configuration_ = 0, user_data_ = 0;
  bool is_traced_;
};

extern "C" {

int rocprofiler_iterate_agent_supported_counters(uint64_t agent, int (*visit)(uint64_t, uint64_t*, size_t, void*),
                                                 void* data) {
  Words ids;
  while (ids.size() < kCounterNames.size()) ids.push_back(ids.size());
  return visit(agent, ids.data(), ids.size(), data);
}

int rocprofiler_query_counter_info(uint64_t id, uint32_t version, uint64_t* info) {
  info[1] = uint64_t(kCounterNames.at(id)), info[2] = uint64_t("What it\ncounts"), info[5] = id == 0;
  return version != 1;
}

int rocprofiler_query_record_counter_id(uint64_t instance, uint64_t* id) { return *id = instance >> 48, kSuccess; }

int rocprofiler_create_counter_config(uint64_t, uint64_t* ids, size_t count, uint64_t* configuration) {
  for (size_t i = 0; i < count; i++) *configuration |= 1 << ids[i];
  return count > 3 ? kExceedsHardware : kSuccess;
}

int rocprofiler_configure_callback_dispatch_counting_service(Context*, decltype(before_counting) before, void*,
                                                             decltype(after_counting) after, void*) {
  return before_counting = before, after_counting = after, kSuccess;
}

int rocprofiler_configure_device_counting_service(Context* context, Buffer* buffer, uint64_t agent,
                                                  decltype(DeviceCounting::choose) choose, void*) {
  return device_counting[context] = {buffer, agent, 0, choose}, kSuccess;
}

// GPU N has N waves on each engine.
int rocprofiler_sample_device_counting_service(Context* context, uint64_t user_data) {
  if (!context->is_started) return kNotStarted;
  const auto& device = device_counting.at(context);
  for (const auto& one : read_counters(device.configuration, node_of(device.agent), user_data))
    device.buffer->add(kCounters, 2, Words(one.begin(), one.end()));
  return kSuccess;
}

// Only GPU 2 samples stochastically, and only from 1.0 on.
int rocprofiler_query_pc_sampling_agent_configurations(uint64_t agent, int (*visit)(const void*, size_t, void*),
                                                       void* data) {
  // A size, a method with its unit, the least and the greatest interval, and flags.
  const uint64_t offers[][5] = {{40, both(kHostTrap, 3), 1, 100'000, 0}, {40, both(kStochastic, 2), 256, 1u << 31, 1}};
  if (!getenv("ROCPROFILER_PC_SAMPLING_BETA_ENABLED")) return kNotImplemented;
  return visit(offers, 1 + (kIs1x && node_of(agent) == 2), data);
}

int rocprofiler_configure_pc_sampling_service(Context*, uint64_t agent, Method method, uint32_t unit,
                                              uint64_t interval, Buffer* buffer) {
  printf("GPU %u: method %u, unit %u, interval %lu\n", node_of(agent), method, unit, interval);
  return sampling[agent] = {method, buffer}, kSuccess;
}

int rocprofiler_configure_dispatch_thread_trace_service(Context*, uint64_t, void*, size_t,
                                                        decltype(before_tracing) before,
                                                        decltype(on_shader_data) on_data, void*) {
  return before_tracing = before, on_shader_data = on_data, kSuccess;
}
}

}  // namespace sdk
