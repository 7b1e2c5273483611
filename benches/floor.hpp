// The least that any tracer must do for a call: read the clock twice, and store 64 bytes in a ring.
#pragma once

#include "rounds.hpp"

namespace bench {

template <class Call>
inline void record_floor(uint64_t id, const Arguments &arguments, Call call) {
  alignas(64) static uint64_t ring[1 << 14][8];
  uint64_t *record = ring[id % std::size(ring)];
  record[0] = __builtin_ia32_rdtsc();
  record[1] = id;
  record[2] = reinterpret_cast<uint64_t>(arguments.value);
  record[3] = arguments.attribute;
  record[4] = arguments.source;
  record[5] = arguments.destination;
  record[6] = 1;
  call();
  record[7] = __builtin_ia32_rdtsc();
  keep(record);
}

}  // namespace bench
