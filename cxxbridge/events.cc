// Track events, which are nearly all packets. They are built from the SDK's schema and wire
// encoders in one sweep: its message objects cost three times as much, in a copy for every field.
#include "perfetto.h"
#include "rocsys-perfetto/cxxbridge/packets.h"
#include "rocsys-perfetto/src/bridge/ffi.rs.h"

namespace rocsys {
namespace {

using namespace perfetto::protos::pbzero;
namespace wire = protozero::proto_utils;

static_assert(same(EventKind::Begin, TrackEvent::TYPE_SLICE_BEGIN));
static_assert(same(EventKind::End, TrackEvent::TYPE_SLICE_END));
static_assert(same(EventKind::Instant, TrackEvent::TYPE_INSTANT));
static_assert(same(EventKind::Counter, TrackEvent::TYPE_COUNTER));
static_assert(same(ValueKind::Bool, DebugAnnotation::kBoolValueFieldNumber));
static_assert(same(ValueKind::Unsigned, DebugAnnotation::kUintValueFieldNumber));
static_assert(same(ValueKind::Signed, DebugAnnotation::kIntValueFieldNumber));
static_assert(same(ValueKind::Pointer, DebugAnnotation::kPointerValueFieldNumber));
static_assert(same(ValueKind::InternedText, DebugAnnotation::kStringValueIidFieldNumber));

constexpr uint32_t kTracePacketField = 1;
// Upper bounds, without text. A flow takes ten bytes, and there are at most sixteen.
constexpr size_t kEventBytes = 256;
constexpr size_t kAnnotationBytes = 32;

// Appends fields to memory that is known to be large enough.
struct Fields {
  uint8_t* out;

  void varint(uint32_t field, uint64_t value) {
    out = wire::WriteVarInt(value, wire::WriteVarInt(wire::MakeTagVarInt(field), out));
  }

  void fixed64(uint32_t field, uint64_t bits) {
    out = wire::WriteVarInt(wire::MakeTagFixed<uint64_t>(field), out);
    raw(&bits, sizeof bits);
  }

  // Takes the next `length` bytes of the batch's text.
  void text(uint32_t field, const char*& text, size_t length) {
    out = wire::WriteVarInt(length, wire::WriteVarInt(wire::MakeTagLengthDelimited(field), out));
    raw(text, length);
    text += length;
  }

  void raw(const void* bytes, size_t length) {
    memcpy(out, bytes, length);
    out += length;
  }

  // Returns where the message's fields start, for end_message.
  uint8_t* begin_message(uint32_t field) {
    return out = wire::WriteVarInt(wire::MakeTagLengthDelimited(field), out) + 1;
  }

  void end_message(uint8_t* start) {
    const size_t length = out - start;
    if (PERFETTO_LIKELY(length <= wire::kMaxOneByteMessageLength)) {
      start[-1] = static_cast<uint8_t>(length);
      return;
    }
    constexpr size_t kMore = wire::kMessageLengthFieldSize - 1;
    memmove(start + kMore, start, length);
    wire::WriteRedundantVarInt(static_cast<uint32_t>(length), start - 1);
    out += kMore;
  }
};

inline void write_annotation(Fields& to, const Annotation annotation, const char*& text) {
  uint8_t* message = to.begin_message(TrackEvent::kDebugAnnotationsFieldNumber);
  to.varint(DebugAnnotation::kNameIidFieldNumber, annotation.name);
  if (PERFETTO_UNLIKELY(annotation.kind == ValueKind::Text))
    to.text(DebugAnnotation::kStringValueFieldNumber, text, annotation.value);
  else if (PERFETTO_UNLIKELY(annotation.kind == ValueKind::Double))
    to.fixed64(DebugAnnotation::kDoubleValueFieldNumber, annotation.value);
  else
    to.varint(static_cast<uint32_t>(annotation.kind), annotation.value);
  to.end_message(message);
}

inline void write_name_and_flows(Fields& to, const Event& event, const char*& text) {
  to.varint(TrackEvent::kCategoryIidsFieldNumber, event.category);
  if (event.name)
    to.varint(TrackEvent::kNameIidFieldNumber, event.name);
  else
    to.text(TrackEvent::kNameFieldNumber, text, event.name_length);
  for (uint8_t flow = 0; flow < std::min<uint8_t>(event.flows, 16); flow++)
    to.fixed64(TrackEvent::kFlowIdsFieldNumber, event.value + flow);
  if (event.ends_flow) to.fixed64(TrackEvent::kTerminatingFlowIdsFieldNumber, event.value);
}

}  // namespace

size_t write_events(Target target, rust::Slice<const Event> events,
                    rust::Slice<const Annotation> annotations, rust::Str batch_text) noexcept {
  const size_t annotation_count = annotations.size();
  if (events.size() * kEventBytes + annotation_count * kAnnotationBytes + batch_text.size() >
      target.bytes.size())
    return 0;

  // Every packet starts alike, and one wide store writes that.
  uint8_t opening[16] = {};
  Fields to{opening};
  to.varint(TracePacket::kTrustedPacketSequenceIdFieldNumber, target.sequence);
  to.varint(TracePacket::kSequenceFlagsFieldNumber, TracePacket::SEQ_NEEDS_INCREMENTAL_STATE);
  const size_t opening_length = to.out - opening;

  to.out = target.bytes.data();
  const char* text = batch_text.data();
  const Annotation* const all = annotations.data();
  for (const Event *next = events.data(), *end = next + events.size(); next != end;) {
    const Event event = *next++;
    uint8_t* packet = to.begin_message(kTracePacketField);
    memcpy(to.out, opening, sizeof opening);
    to.out += opening_length;
    to.varint(TracePacket::kTimestampFieldNumber, event.timestamp);
    if (event.absolute) to.varint(TracePacket::kTimestampClockIdFieldNumber, BUILTIN_CLOCK_BOOTTIME);

    uint8_t* track_event = to.begin_message(TracePacket::kTrackEventFieldNumber);
    to.varint(TrackEvent::kTypeFieldNumber, static_cast<uint8_t>(event.kind));
    if (event.track) to.varint(TrackEvent::kTrackUuidFieldNumber, event.track);
    if (event.kind == EventKind::Counter)
      to.fixed64(TrackEvent::kDoubleCounterValueFieldNumber, event.value);
    else if (event.kind != EventKind::End)
      write_name_and_flows(to, event, text);
    const Annotation* last = all + (next == end ? annotation_count : next->first_annotation);
    for (const Annotation* annotation = all + event.first_annotation; annotation != last;)
      write_annotation(to, *annotation++, text);
    to.end_message(track_event);
    to.end_message(packet);
  }
  return to.out - target.bytes.data();
}

}  // namespace rocsys
