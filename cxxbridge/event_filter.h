// Tells which packets of one sequence hold events that a recording has not asked for.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "perfetto.h"

namespace rocsys {

class EventFilter {
 public:
  std::set<std::string> hidden_categories;
  bool hides_counters = false;
  bool hides_samples = false;

  bool is_idle() const { return hidden_categories.empty() && !hides_counters && !hides_samples; }

  // Must see every packet, in order.
  bool hides(const uint8_t* bytes, size_t length) {
    const Packet::Decoder packet(bytes, length);
    if (packet.sequence_flags() & Packet::SEQ_INCREMENTAL_STATE_CLEARED) hidden_ids_.clear();
    if (packet.has_trace_packet_defaults()) note_defaults(packet.trace_packet_defaults());
    if (packet.has_interned_data()) note_categories(packet.interned_data());
    const bool is_hidden = packet.has_track_event() ? hides_event(packet.track_event())
                                                    : hides_samples && packet.has_perf_sample();
    if (!is_hidden) return false;
    if (!packet.has_timestamp_clock_id()) skipped_ns_ += packet.timestamp();
    return true;
  }

  // How far the hidden events would have moved the incremental clock.
  uint64_t take_skipped_ns() { return std::exchange(skipped_ns_, 0); }

  void forget_open_slices() { open_.clear(); }

 private:
  using Packet = perfetto::protos::pbzero::TracePacket;
  using TrackEvent = perfetto::protos::pbzero::TrackEvent;

  void note_defaults(protozero::ConstBytes bytes) {
    const perfetto::protos::pbzero::TracePacketDefaults::Decoder all(bytes);
    const perfetto::protos::pbzero::TrackEventDefaults::Decoder own(all.track_event_defaults());
    default_track_ = own.track_uuid();
  }

  void note_categories(protozero::ConstBytes bytes) {
    const perfetto::protos::pbzero::InternedData::Decoder interned(bytes);
    for (auto entry = interned.event_categories(); entry; ++entry) {
      const perfetto::protos::pbzero::EventCategory::Decoder category(*entry);
      if (hidden_categories.count(category.name().ToStdString())) hidden_ids_.insert(category.iid());
    }
  }

  bool hides_event(protozero::ConstBytes bytes) {
    const TrackEvent::Decoder event(bytes);
    if (event.type() == TrackEvent::TYPE_COUNTER) return hides_counters;
    const uint64_t track = event.has_track_uuid() ? event.track_uuid() : default_track_;
    if (event.type() == TrackEvent::TYPE_SLICE_END) return end_slice(track);
    const auto category = event.category_iids();
    const bool is_hidden = category && hidden_ids_.count(*category);
    if (event.type() == TrackEvent::TYPE_SLICE_BEGIN) open_[track].push_back(is_hidden);
    return is_hidden;
  }

  bool end_slice(uint64_t track) {
    const auto open = open_.find(track);
    if (open == open_.end()) return true;
    const bool is_hidden = open->second.back();
    open->second.pop_back();
    if (open->second.empty()) open_.erase(open);
    return is_hidden;
  }

  std::set<uint64_t> hidden_ids_;
  // By track, whether each open slice is hidden.
  std::map<uint64_t, std::vector<bool>> open_;
  uint64_t default_track_ = 0;
  uint64_t skipped_ns_ = 0;
};

}  // namespace rocsys
