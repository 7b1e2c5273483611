/* Traces a program from inside. Link with -lrocsys_perfetto, and see docs/embedding.md.
 *
 * Any thread may call any function. While nothing is recorded, events cost one test. A name is
 * copied, and NULL is an empty one. */
#ifndef ROCSYS_PERFETTO_H
#define ROCSYS_PERFETTO_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* What start, stop and snapshot return. */
enum {
  ROCSYS_PERFETTO_OK = 0,
  ROCSYS_PERFETTO_BAD_SETTING = 1,
  /* A trace is running already, or none is. */
  ROCSYS_PERFETTO_WRONG_STATE = 2,
  /* The trace could not be written. */
  ROCSYS_PERFETTO_FAILED = 3
};

/* `settings` is NULL, or a list of "name=value" that ends with NULL. */
int rocsys_perfetto_start(const char* const* settings);
/* Completes the trace. Another start may follow. */
int rocsys_perfetto_stop(void);
/* Writes what the flight recorder keeps, or brings the trace file up to date. */
int rocsys_perfetto_snapshot(void);
/* Of this thread's last call of those three: why it failed, or else the file that it wrote, or "".
 * The text lasts until the thread's next such call. */
const char* rocsys_perfetto_message(void);

/* For the whole process. Pauses do not nest. */
void rocsys_perfetto_pause(void);
void rocsys_perfetto_resume(void);
/* Whether an event of this thread would be recorded now. */
bool rocsys_perfetto_is_recording(void);

/* A slice on this thread. Give `end` what `begin` returned, on the same thread, innermost first. */
typedef uint32_t rocsys_perfetto_slice;
rocsys_perfetto_slice rocsys_perfetto_begin(const char* name);
void rocsys_perfetto_end(rocsys_perfetto_slice slice);

/* An instant on this thread. */
void rocsys_perfetto_mark(const char* name);
/* A mark with an arrow to the next one that has this id, on any thread. */
void rocsys_perfetto_flow(const char* name, uint64_t id);
/* The last mark of a flow, whose id is then free for another. */
void rocsys_perfetto_flow_end(const char* name, uint64_t id);

/* A counter track under the process. Its texts must last as long as it does.
 *
 *   static rocsys_perfetto_counter waiting = ROCSYS_PERFETTO_COUNTER("Waiting", "requests"); */
typedef struct {
  const char* name;
  const char* unit;
  uint64_t private_state;
} rocsys_perfetto_counter;
#define ROCSYS_PERFETTO_COUNTER(name, unit) {name, unit, 0}
void rocsys_perfetto_counter_set(rocsys_perfetto_counter* counter, double value);

#ifdef __cplusplus
}
#endif
#endif
