// usage: embed slice|mark|counter [start]
// A program's own events, through the C interface or, with -DRUST, through the Rust one.
#include <cstring>

#include "rounds.hpp"

#ifdef RUST
// In crates/timed.
extern "C" {
int start();
void slice();
void mark();
void counter(double value);
}
#else
#include <rocsys_perfetto.h>

static int start() { return rocsys_perfetto_start(nullptr); }
static void slice() { rocsys_perfetto_end(rocsys_perfetto_begin("forward pass")); }
static void mark() { rocsys_perfetto_mark("batch is ready"); }
static void counter(double value) {
  static rocsys_perfetto_counter waiting = ROCSYS_PERFETTO_COUNTER("Waiting", "requests");
  rocsys_perfetto_counter_set(&waiting, value);
}
#endif

int main(int count, char **words) {
  if (count < 2 || (count > 2 && start())) return 1;
  if (!strcmp(words[1], "slice")) bench::serve([](uint64_t) { slice(); });
  if (!strcmp(words[1], "mark")) bench::serve([](uint64_t) { mark(); });
  if (!strcmp(words[1], "counter")) {
    bench::serve([](uint64_t id) { counter(bench::scramble(id) >> 52); });
  }
}
