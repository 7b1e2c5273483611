// What a client has configured in the stand-in for rocprofiler-sdk, and the ways to report to it.
#pragma once
#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>
#include <string>
#include <vector>

namespace sdk {

using Words = std::vector<uint64_t>;
enum Status { kSuccess = 0, kKindNotFound = 4, kLocked = 16 };
enum Phase { kEnter = 1, kExit = 2 };

// Two 32-bit fields.
constexpr uint64_t both(uint64_t low, uint64_t high) { return low | high << 32; }

// STAND_IN_SDK names the version to play, which comes back as 10000 x major + 100 x minor + patch.
inline uint32_t version() {
  static const uint32_t number = [] {
    unsigned major = 1, minor = 0, patch = 0;
    if (const char* text = getenv("STAND_IN_SDK")) sscanf(text, "%u.%u.%u", &major, &minor, &patch);
    return 10000 * major + 100 * minor + patch;
  }();
  return number;
}
inline bool is_1x() { return version() >= 10000; }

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
      is_1x() ? Kinds::value_type{24, "KFD_EVENT_PAGE_MIGRATE"} : Kinds::value_type{12, "PAGE_MIGRATION"}};
  return kinds;
}

struct Header {
  uint32_t category, kind;
  const void* payload;
};

struct Buffer {
  void (*deliver)(uint64_t, uint64_t, Header**, size_t, void*, uint64_t);
  void* data;
  std::mutex lock;
  std::vector<Words> records;

  // The real SDK keeps no order either.
  void flush() {
    std::vector<Words> taken;
    {
      std::lock_guard guard(lock);
      taken.swap(records);
    }
    std::vector<Header> headers;
    std::vector<Header*> pointers;
    for (auto& record : taken) headers.push_back({1, uint32_t(record[1]), record.data()});
    for (auto& header : headers) pointers.push_back(&header);
    std::reverse(pointers.begin(), pointers.end());
    if (!taken.empty()) deliver(0, 0, pointers.data(), pointers.size(), data, 0);
  }
};

struct Client {
  std::map<std::string, std::pair<void*, void*>> listeners;
  std::map<std::string, std::pair<uint32_t, Buffer*>> buffers;
  int (*request)(uint64_t, uint64_t, uint32_t, uint32_t, uint64_t, uint64_t*, void*) = nullptr;

  uint64_t external_id(uint32_t kind) const {
    uint64_t id = 0;
    if (request) request(0, 0, kind, 0, 0, &id, nullptr);
    return id;
  }

  // The record goes by value, and its correlation id is a word longer from 1.0 on.
  void tell(const char* kind, uint32_t operation, Phase phase, const Words& payload) const {
    const auto found = listeners.find(kind);
    if (found == listeners.end()) return;
    const auto call = [&](auto record) {
      record.end()[-3] = both(0, operation);
      record.end()[-2] = phase;
      record.back() = uint64_t(payload.data());
      uint64_t user_data = 0;
      const auto [listener, data] = found->second;
      reinterpret_cast<void (*)(decltype(record), uint64_t*, void*)>(listener)(record, &user_data, data);
    };
    is_1x() ? call(std::array<uint64_t, 8>{}) : call(std::array<uint64_t, 7>{});
  }

  // `fields` follow a record's size, kind and operation.
  void store(const char* kind, uint32_t operation, Words fields) const {
    const auto found = buffers.find(kind);
    if (found == buffers.end()) return;
    const auto [number, buffer] = found->second;
    fields.insert(fields.begin(), {8 * (fields.size() + 2), both(number, operation)});
    std::lock_guard guard(buffer->lock);
    buffer->records.push_back(std::move(fields));
  }
};

inline Client& client = *new Client;

// The handle of the agent that is this KFD node.
constexpr uint64_t handle_of(uint32_t node) { return 7000 + node; }

}  // namespace sdk
