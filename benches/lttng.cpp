// LTTng-UST's tracepoints. Run it through lttng.sh.
#include "rounds.hpp"

#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#include "lttng_events.h"

int main() {
  if (!lttng_ust_tracepoint_enabled(hip, begin)) {
    fputs("no LTTng session records this program\n", stderr);
    return 1;
  }
  bench::serve([](uint64_t id) {
    const bench::Arguments arguments(id);
    lttng_ust_tracepoint(hip, begin, id, &arguments);
    lttng_ust_tracepoint(hip, end);
  });
}
