// Builds trace packets with the Perfetto SDK. src/bridge/ffi.rs describes each type.
#pragma once

#include "rust/cxx.h"

namespace rocsys {

struct Annotation;
struct Event;
struct Target;
struct TrackDescription;
enum class InternTable : uint8_t;

// Whether a value of one of our enums is the SDK's.
template <typename Enum>
constexpr bool same(Enum ours, int theirs) {
  return static_cast<int>(ours) == theirs;
}

size_t write_epoch_start(Target target) noexcept;
size_t write_clock(Target target, uint64_t boottime_ns) noexcept;
size_t write_default_track(Target target, uint64_t uuid) noexcept;
size_t write_interned(Target target, InternTable table, uint32_t id, rust::Str text) noexcept;
size_t write_track(Target target, const TrackDescription& track) noexcept;
size_t write_events(Target target, rust::Slice<const Event> events,
                    rust::Slice<const Annotation> annotations, rust::Str text) noexcept;
size_t write_function(Target target, uint32_t id, rust::Str name) noexcept;
size_t write_mapping(Target target, uint32_t id, rust::Str path,
                     rust::Slice<const uint8_t> build_id) noexcept;
size_t write_frame(Target target, uint32_t id, uint32_t function, uint32_t mapping,
                   uint64_t pc) noexcept;
size_t write_callstack(Target target, uint32_t id, rust::Slice<const uint32_t> frames) noexcept;
size_t write_sample(Target target, uint64_t boottime_ns, uint32_t pid, uint32_t tid,
                    uint32_t stack) noexcept;
size_t write_compressed(Target target, rust::Slice<const uint8_t> deflated) noexcept;

}  // namespace rocsys
