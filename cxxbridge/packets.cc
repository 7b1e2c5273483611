#include "rocsys-perfetto/cxxbridge/packets.h"

#include "perfetto.h"
#include "rocsys-perfetto/src/bridge/ffi.rs.h"

namespace rocsys {
namespace {

using namespace perfetto::protos::pbzero;

constexpr uint32_t kIncrementalClock = 64;  // the first id that is local to a sequence

static_assert(same(InternTable::Category, InternedData::kEventCategoriesFieldNumber));
static_assert(same(InternTable::EventName, InternedData::kEventNamesFieldNumber));
static_assert(same(InternTable::AnnotationName, InternedData::kDebugAnnotationNamesFieldNumber));
static_assert(same(InternTable::AnnotationValue,
                   InternedData::kDebugAnnotationStringValuesFieldNumber));

// A `Trace` message in a flat buffer. What does not fit is thrown away, and finish() says so.
class FlatTrace : protozero::ScatteredStreamWriter::Delegate {
 public:
  explicit FlatTrace(Target& target) : writer_(this), sequence_(target.sequence) {
    writer_.Reset({target.bytes.data(), target.bytes.data() + target.bytes.size()});
    trace_.Reset(&writer_);
  }

  TracePacket* packet() {
    auto* packet = trace_.BeginNestedMessage<TracePacket>(1);
    packet->set_trusted_packet_sequence_id(sequence_);
    return packet;
  }

  // A packet that means nothing without the start of its epoch.
  TracePacket* packet_in_epoch() {
    auto* result = packet();
    result->set_sequence_flags(TracePacket::SEQ_NEEDS_INCREMENTAL_STATE);
    return result;
  }

  size_t finish() {
    size_t size = trace_.Finalize();
    return overflowed_ ? 0 : size;
  }

 private:
  protozero::ContiguousMemoryRange GetNewBuffer() override {
    overflowed_ = true;
    return {overflow_, overflow_ + sizeof overflow_};
  }

  protozero::ScatteredStreamWriter writer_;
  protozero::RootMessage<protozero::Message> trace_;
  uint32_t sequence_;
  bool overflowed_ = false;
  uint8_t overflow_[256];
};

TracePacketDefaults* set_defaults(TracePacket* packet) {
  auto* defaults = packet->set_trace_packet_defaults();
  defaults->set_timestamp_clock_id(kIncrementalClock);
  return defaults;
}

// Perfetto's interned ids start at 1.
constexpr uint64_t iid(uint32_t id) { return uint64_t{id} + 1; }

template <typename Bytes>
void set_string(InternedString* entry, uint32_t id, Bytes bytes) {
  entry->set_iid(iid(id));
  entry->set_str(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
}

}  // namespace

size_t write_epoch_start(Target target) noexcept {
  FlatTrace trace(target);
  auto* packet = trace.packet();
  packet->set_sequence_flags(TracePacket::SEQ_INCREMENTAL_STATE_CLEARED);
  set_defaults(packet);
  return trace.finish();
}

size_t write_clock(Target target, uint64_t boottime_ns) noexcept {
  FlatTrace trace(target);
  auto* snapshot = trace.packet_in_epoch()->set_clock_snapshot();
  auto* boottime = snapshot->add_clocks();
  boottime->set_clock_id(BUILTIN_CLOCK_BOOTTIME);
  boottime->set_timestamp(boottime_ns);
  auto* incremental = snapshot->add_clocks();
  incremental->set_clock_id(kIncrementalClock);
  incremental->set_timestamp(boottime_ns);
  incremental->set_is_incremental(true);
  return trace.finish();
}

size_t write_default_track(Target target, uint64_t uuid) noexcept {
  FlatTrace trace(target);
  set_defaults(trace.packet_in_epoch())->set_track_event_defaults()->set_track_uuid(uuid);
  return trace.finish();
}

size_t write_interned(Target target, InternTable table, uint32_t id, rust::Str text) noexcept {
  FlatTrace trace(target);
  // The entries of all four tables have the fields of InternedString.
  auto* entry = trace.packet_in_epoch()->set_interned_data()->BeginNestedMessage<InternedString>(
      static_cast<uint32_t>(table));
  entry->set_iid(id);
  entry->set_str(reinterpret_cast<const uint8_t*>(text.data()), text.size());
  return trace.finish();
}

size_t write_track(Target target, const TrackDescription& track) noexcept {
  FlatTrace trace(target);
  auto* descriptor = trace.packet()->set_track_descriptor();
  protozero::ConstChars name{track.name.data(), track.name.size()};
  descriptor->set_uuid(track.uuid);
  if (track.kind == TrackKind::Process) {
    auto* process = descriptor->set_process();
    process->set_pid(track.pid);
    process->set_process_name(name);
  } else if (track.kind == TrackKind::Thread) {
    auto* thread = descriptor->set_thread();
    thread->set_pid(track.pid);
    thread->set_tid(track.tid);
    thread->set_thread_name(name);
  } else {
    descriptor->set_parent_uuid(track.parent);
    descriptor->set_name(name);
    descriptor->set_sibling_order_rank(track.rank);
    if (!track.description.empty())
      descriptor->set_description(track.description.data(), track.description.size());
    if (track.kind == TrackKind::Group) {
      descriptor->set_child_ordering(TrackDescriptor::EXPLICIT);
      // Only a track that merges with no other can be given a new name.
      descriptor->set_sibling_merge_behavior(TrackDescriptor::SIBLING_MERGE_BEHAVIOR_NONE);
    }
    if (track.kind == TrackKind::Counter)
      descriptor->set_counter()->set_unit_name(track.unit.data(), track.unit.size());
  }
  return trace.finish();
}

size_t write_function(Target target, uint32_t id, rust::Str name) noexcept {
  FlatTrace trace(target);
  set_string(trace.packet_in_epoch()->set_interned_data()->add_function_names(), id, name);
  return trace.finish();
}

size_t write_mapping(Target target, uint32_t id, rust::Str path,
                     rust::Slice<const uint8_t> build_id) noexcept {
  FlatTrace trace(target);
  auto* interned = trace.packet_in_epoch()->set_interned_data();
  set_string(interned->add_mapping_paths(), id, path);
  set_string(interned->add_build_ids(), id, build_id);
  auto* mapping = interned->add_mappings();
  mapping->set_iid(iid(id));
  mapping->set_build_id(iid(id));
  if (!path.empty()) mapping->add_path_string_ids(iid(id));
  return trace.finish();
}

size_t write_frame(Target target, uint32_t id, uint32_t function, uint32_t mapping,
                   uint64_t pc) noexcept {
  FlatTrace trace(target);
  auto* frame = trace.packet_in_epoch()->set_interned_data()->add_frames();
  frame->set_iid(iid(id));
  frame->set_function_name_id(iid(function));
  frame->set_mapping_id(iid(mapping));
  frame->set_rel_pc(pc);
  return trace.finish();
}

size_t write_callstack(Target target, uint32_t id, rust::Slice<const uint32_t> frames) noexcept {
  FlatTrace trace(target);
  auto* callstack = trace.packet_in_epoch()->set_interned_data()->add_callstacks();
  callstack->set_iid(iid(id));
  for (uint32_t frame : frames) callstack->add_frame_ids(iid(frame));
  return trace.finish();
}

size_t write_sample(Target target, uint64_t boottime_ns, uint32_t pid, uint32_t tid,
                    uint32_t stack) noexcept {
  FlatTrace trace(target);
  auto* packet = trace.packet_in_epoch();
  packet->set_timestamp(boottime_ns);
  packet->set_timestamp_clock_id(BUILTIN_CLOCK_BOOTTIME);
  auto* sample = packet->set_perf_sample();
  sample->set_pid(pid);
  sample->set_tid(tid);
  sample->set_callstack_iid(iid(stack));
  return trace.finish();
}

size_t write_compressed(Target target, rust::Slice<const uint8_t> deflated) noexcept {
  FlatTrace trace(target);
  trace.packet()->set_compressed_packets(deflated.data(), deflated.size());
  return trace.finish();
}

}  // namespace rocsys
