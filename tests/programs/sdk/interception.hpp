// Times kernels and copies on the real ROCr as rocprofiler-sdk does: with a signal of its own on
// each, and the program's signal behind it.
#pragma once
#define AMD_INTERNAL_BUILD
#include <hsa/hsa_api_trace.h>
#include <hsa/hsa_ven_amd_loader.h>

#include <functional>

#include "instruments.hpp"
#include "sdk.hpp"

namespace sdk {

inline CoreApiTable core;
inline AmdExtTable amd;
inline hsa_ven_amd_loader_1_01_pfn_t loader;
inline std::atomic<int> in_flight;
inline std::atomic<uint64_t> dispatch_count, code_object_count;
inline bool has_hip;

// The code object of each kernel.
inline auto& homes = *new std::map<uint64_t, uint64_t>;
inline std::mutex homes_lock;
inline uint64_t& home_of(uint64_t kernel) {
  std::lock_guard guard(homes_lock);
  return homes[kernel];
}

inline uint64_t handle_of(hsa_agent_t agent) {
  uint32_t node = 0;
  core.hsa_agent_get_info_fn(agent, hsa_agent_info_t(HSA_AMD_AGENT_INFO_DRIVER_NODE_ID), &node);
  return handle_of(node);
}

// A signal that runs `then` once it has dropped.
inline hsa_signal_t watched(std::function<void(hsa_signal_t)> then) {
  using Watch = std::pair<hsa_signal_t, decltype(then)>;
  hsa_signal_t signal;
  core.hsa_signal_create_fn(1, 0, nullptr, &signal);
  in_flight++;
  const auto run = [](hsa_signal_value_t, void* data) {
    auto* watch = static_cast<Watch*>(data);
    watch->second(watch->first);
    core.hsa_signal_destroy_fn(watch->first);
    delete watch;
    in_flight--;
    return false;
  };
  amd.hsa_amd_signal_async_handler_fn(signal, HSA_SIGNAL_CONDITION_LT, 1, run, new Watch{signal, then});
  return signal;
}

struct Queue {
  hsa_agent_t agent;
  uint64_t id;
};

// A kernel's id is its object's address, inverted.
inline void on_packets(const void* packets, uint64_t count, uint64_t, void* data,
                       hsa_amd_queue_intercept_packet_writer write) {
  const Queue queue = *static_cast<Queue*>(data);
  const auto* first = static_cast<const hsa_kernel_dispatch_packet_t*>(packets);
  std::vector<hsa_kernel_dispatch_packet_t> rewritten;
  for (const auto* one = first; one < first + count; one++) {
    rewritten.push_back(*one);
    if (uint8_t(one->header) != HSA_PACKET_TYPE_KERNEL_DISPATCH) continue;
    const Dispatch dispatch{sizeof dispatch, handle_of(queue.agent), queue.id, ~one->kernel_object,
                            ++dispatch_count, one->private_segment_size, one->group_segment_size,
                            {one->workgroup_size_x, one->workgroup_size_y, one->workgroup_size_z},
                            {one->grid_size_x, one->grid_size_y, one->grid_size_z}};
    const auto external_id = client.external_id(11);
    client.tell("KERNEL_DISPATCH", kEnqueue, kEnter, dispatch.behind({0, 0, 0}));
    const Measurement measurement(dispatch, home_of(dispatch.kernel), one->kernarg_address);
    client.tell("KERNEL_DISPATCH", kEnqueue, kExit, dispatch.behind({0, 0, 0}));
    rewritten.back().completion_signal = watched([=](hsa_signal_t signal) {
      hsa_amd_profiling_dispatch_time_t time;
      amd.hsa_amd_profiling_get_dispatch_time_fn(queue.agent, signal, &time);
      measurement.finish(time.start, [&] {
        client.tell("KERNEL_DISPATCH", kComplete, kNoPhase, dispatch.behind({0, time.start, time.end}));
        client.store("KERNEL_DISPATCH", kComplete, dispatch.behind({0, external_id, 0, time.start, time.end}));
      });
    });
    if (one->completion_signal.handle != 0) {
      auto& barrier = rewritten.emplace_back();
      barrier.header = HSA_PACKET_TYPE_BARRIER_AND | 1 << HSA_PACKET_HEADER_BARRIER;
      barrier.completion_signal = one->completion_signal;
    }
  }
  write(rewritten.data(), rewritten.size());
}

inline hsa_status_t create_queue(hsa_agent_t agent, uint32_t size, hsa_queue_type32_t type,
                                 void (*on_error)(hsa_status_t, hsa_queue_t*, void*), void* data,
                                 uint32_t scratch, uint32_t lds, hsa_queue_t** queue) {
  const auto status =
      amd.hsa_amd_queue_intercept_create_fn(agent, size, type, on_error, data, scratch, lds, queue);
  if (status != HSA_STATUS_SUCCESS) return status;
  amd.hsa_amd_profiling_set_profiler_enabled_fn(*queue, true);
  return amd.hsa_amd_queue_intercept_register_fn(*queue, on_packets, new Queue{agent, (*queue)->id});
}

inline hsa_status_t announce_code(hsa_executable_t, hsa_loaded_code_object_t code, void* id) {
  const auto ask = [&](auto attribute) {
    uint64_t value = 0;
    loader.hsa_ven_amd_loader_loaded_code_object_get_info(code, attribute, &value);
    return value;
  };
  client.tell("CODE_OBJECT", kLoad, kEnter,
              {88, *static_cast<uint64_t*>(id) = ++code_object_count, 0, 0, 0, 0, 0, 0,
               ask(HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_CODE_OBJECT_STORAGE_TYPE),
               ask(HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_CODE_OBJECT_STORAGE_MEMORY_BASE),
               ask(HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_CODE_OBJECT_STORAGE_MEMORY_SIZE)});
  return HSA_STATUS_SUCCESS;
}

inline hsa_status_t announce_symbol(hsa_executable_t, hsa_executable_symbol_t symbol, void* code_object) {
  const auto ask = [&](auto attribute, void* value) {
    core.hsa_executable_symbol_get_info_fn(symbol, attribute, value);
  };
  uint64_t object = 0, length = 0;
  ask(HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT, &object);
  if (!object) return HSA_STATUS_SUCCESS;
  ask(HSA_EXECUTABLE_SYMBOL_INFO_NAME_LENGTH, &length);
  std::string name(length, 0);
  ask(HSA_EXECUTABLE_SYMBOL_INFO_NAME, name.data());
  const auto home = home_of(~object) = *static_cast<uint64_t*>(code_object);
  client.tell("CODE_OBJECT", kKernelSymbol, kEnter, {40, ~object, home, uint64_t(name.c_str()), object});
  // SDK 1.0 reports HIP's host functions to whoever asked for kernels.
  if (kIs1x && has_hip) client.tell("CODE_OBJECT", kHostSymbol, kEnter, {120, 1, ~object, home, 1}, kKernelSymbol);
  return HSA_STATUS_SUCCESS;
}

inline hsa_status_t freeze(hsa_executable_t executable, const char* options) {
  const auto status = core.hsa_executable_freeze_fn(executable, options);
  if (status != HSA_STATUS_SUCCESS) return status;
  uint64_t code_object = 0;
  loader.hsa_ven_amd_loader_executable_iterate_loaded_code_objects(executable, announce_code, &code_object);
  return core.hsa_executable_iterate_symbols_fn(executable, announce_symbol, &code_object);
}

// Runs `copy` with a signal of our own. The real SDK reports nothing of a copy that ROCr refuses.
template <class Copy>
hsa_status_t time_copy(hsa_agent_t to, hsa_agent_t from, uint64_t bytes, hsa_signal_t programs, Copy copy) {
  amd.hsa_amd_profiling_async_copy_enable_fn(true);
  const auto status = copy(watched([=, id = client.external_id(10)](hsa_signal_t signal) {
    hsa_amd_profiling_async_copy_time_t time;
    amd.hsa_amd_profiling_get_async_copy_time_fn(signal, &time);
    client.store("MEMORY_COPY", 0, {0, id, 0, time.start, time.end, handle_of(to), handle_of(from), bytes});
    core.hsa_signal_subtract_screlease_fn(programs, 1);
  }));
  in_flight -= status != HSA_STATUS_SUCCESS;
  return status;
}

inline void intercept(HsaApiTable* table) {
  core = *table->core_, amd = *table->amd_ext_;
  core.hsa_system_get_major_extension_table_fn(HSA_EXTENSION_AMD_LOADER, 1, sizeof loader, &loader);
  table->core_->hsa_executable_freeze_fn = freeze;
  if (client.buffers.count("KERNEL_DISPATCH")) table->core_->hsa_queue_create_fn = create_queue;
  if (!client.buffers.count("MEMORY_COPY")) return;
  table->amd_ext_->hsa_amd_memory_async_copy_fn =
      [](auto to, auto owner, auto from, auto source, auto bytes, auto count, auto waits, auto signal) {
        return time_copy(owner, source, bytes, signal, [&](auto ours) {
          return amd.hsa_amd_memory_async_copy_fn(to, owner, from, source, bytes, count, waits, ours);
        });
      };
  table->amd_ext_->hsa_amd_memory_async_copy_on_engine_fn =
      [](auto to, auto owner, auto from, auto source, auto bytes, auto count, auto waits, auto signal,
         auto engine, auto force) {
        return time_copy(owner, source, bytes, signal, [&](auto ours) {
          return amd.hsa_amd_memory_async_copy_on_engine_fn(to, owner, from, source, bytes, count, waits,
                                                            ours, engine, force);
        });
      };
  table->amd_ext_->hsa_amd_memory_async_copy_rect_fn =
      [](auto to, auto to_offset, auto from, auto from_offset, auto range, auto agent, auto direction,
         auto count, auto waits, auto signal) {
        return time_copy(agent, agent, range->x * range->y * range->z, signal, [&](auto ours) {
          return amd.hsa_amd_memory_async_copy_rect_fn(to, to_offset, from, from_offset, range, agent,
                                                       direction, count, waits, ours);
        });
      };
}

}  // namespace sdk
