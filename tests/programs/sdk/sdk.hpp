// What a client has configured in the stand-in for rocprofiler-sdk, and the ways to report to it.
// VERSION is 10000 x major + 100 x minor + patch. Structures are spelled as words.
#pragma once
#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

namespace sdk {

using Words = std::vector<uint64_t>;
enum Status {
  kSuccess = 0,
  kKindNotFound = 4,
  kNotStarted = 11,
  kAlreadyConfigured = 15,
  kLocked = 16,
  kNotImplemented = 17,
  kExceedsHardware = 38,
};
enum Phase { kNoPhase, kEnter, kExit };
enum Category { kTracing = 1, kPcSampling, kCounters };
enum CodeObjectOperation { kLoad = 1, kKernelSymbol, kHostSymbol };
enum DispatchOperation { kEnqueue = 1, kComplete };

constexpr bool kIs1x = VERSION >= 10000;

// Two 32-bit fields.
constexpr uint64_t both(uint64_t low, uint64_t high) { return low | high << 32; }

// An agent's handle, and its KFD node.
constexpr uint64_t handle_of(uint32_t node) { return 7000 + node; }
constexpr uint32_t node_of(uint64_t handle) { return handle - handle_of(0); }

using Kinds = std::map<uint32_t, std::string>;
inline const Kinds& callback_kinds() {
  static const auto& kinds = *new Kinds{
      {10, "CODE_OBJECT"}, {11, "SCRATCH_MEMORY"}, {12, "KERNEL_DISPATCH"}, {13, "MEMORY_COPY"}};
  return kinds;
}
inline const Kinds& buffer_kinds() {
  static const auto& kinds = *new Kinds{
      {10, "MEMORY_COPY"},
      {11, "KERNEL_DISPATCH"},
      kIs1x ? Kinds::value_type{24, "KFD_EVENT_PAGE_MIGRATE"} : Kinds::value_type{12, "PAGE_MIGRATION"}};
  return kinds;
}

struct Dispatch {
  uint64_t size = sizeof(Dispatch), agent, queue, kernel, id;
  uint32_t scratch, lds, workgroup[3], grid[3], reserved[14] = {};

  Words behind(Words words) const {
    const auto* own = reinterpret_cast<const uint64_t*>(this);
    words.insert(words.end(), own, own + size / 8);
    return words;
  }
};

struct Header {
  uint32_t category, kind;
  const void* payload;
};

struct Buffer {
  void (*deliver)(uint64_t, uint64_t, Header**, size_t, void*, uint64_t);
  void* data;
  std::mutex lock;
  std::vector<std::pair<Header, Words>> records;

  void add(Category category, uint32_t kind, Words payload) {
    std::lock_guard guard(lock);
    records.emplace_back(Header{category, kind, nullptr}, std::move(payload));
  }

  // The real SDK keeps no order either.
  void flush() {
    decltype(records) taken;
    {
      std::lock_guard guard(lock);
      taken.swap(records);
    }
    std::vector<Header*> headers;
    for (auto& [header, payload] : taken) header.payload = payload.data(), headers.push_back(&header);
    std::reverse(headers.begin(), headers.end());
    if (!taken.empty()) deliver(0, 0, headers.data(), headers.size(), data, 0);
  }
};

// The record goes by value, and its correlation id is a word longer from 1.0 on.
struct Event {
  uint64_t context_thread_and_correlation[kIs1x ? 5 : 4];
  uint32_t kind, operation, phase;
  const void* payload;
};

struct Listener {
  std::set<uint32_t> operations;
  void (*tell)(Event, uint64_t*, void*);
  void* data;
};

struct Context {
  std::atomic<bool> is_started;
  std::map<std::string, Listener> listeners;
};

struct Client {
  std::vector<Context*> contexts;
  std::map<std::string, std::pair<uint32_t, Buffer*>> buffers;
  int (*request)(uint64_t, uint64_t, uint32_t, uint32_t, uint64_t, uint64_t*, void*) = nullptr;

  uint64_t external_id(uint32_t kind) const {
    uint64_t id = 0;
    if (request) request(0, 0, kind, 0, 0, &id, nullptr);
    return id;
  }

  // Reports `operation` to those who asked for `asked`, which is the same unless it is given.
  void tell(const char* kind, uint32_t operation, Phase phase, const Words& payload, uint32_t asked = 0) const {
    for (const auto* context : contexts) {
      const auto found = context->listeners.find(kind);
      if (found == context->listeners.end() || !context->is_started) continue;
      const auto& [operations, tell, data] = found->second;
      uint64_t user_data = 0;
      if (operations.empty() || operations.count(asked ? asked : operation))
        tell({{}, 0, operation, phase, payload.data()}, &user_data, data);
    }
  }

  // `fields` follow a record's size, kind and operation.
  void store(const char* kind, uint32_t operation, Words fields) const {
    const auto found = buffers.find(kind);
    if (found == buffers.end()) return;
    const auto [number, buffer] = found->second;
    fields.insert(fields.begin(), {8 * (fields.size() + 2), both(number, operation)});
    buffer->add(kTracing, number, std::move(fields));
  }
};

inline Client& client = *new Client;

}  // namespace sdk
