// Records with a Perfetto SDK of its own, into own.trace, while it makes ROCTx marks.
#include <perfetto_c.h>
#include <stdio.h>

extern "C" void roctxMarkA(const char*);

#define CATEGORIES(C) C(own, "own", "The program's events")
PERFETTO_TE_CATEGORIES_DEFINE(CATEGORIES)

static void save(struct PerfettoTracingSessionImpl* session, const void* bytes, size_t length,
                 bool more, void* file) {
  (void)session, (void)more;
  fwrite(bytes, 1, length, (FILE*)file);
}

int main(void) {
  // buffers { size_kb: 1024 }
  // data_sources { config { name: "track_event" track_event_config { enabled_categories: "own" } } }
  char config[] = "\x0a\x03\x08\x80\x08\x12\x17\x0a\x15\x0a\x0btrack_event\x8a\x07\x05\x12\x03own";
  struct PerfettoProducerInitArgs arguments = PERFETTO_PRODUCER_INIT_ARGS_INIT();
  arguments.backends = PERFETTO_BACKEND_IN_PROCESS;
  PerfettoProducerInit(arguments);
  PerfettoTeInit();
  PERFETTO_TE_REGISTER_CATEGORIES(CATEGORIES);
  struct PerfettoTracingSessionImpl* session = PerfettoTracingSessionInProcessCreate();
  PerfettoTracingSessionSetup(session, config, sizeof config - 1);
  PerfettoTracingSessionStartBlocking(session);
  for (int i = 0; i < 100; i++) {
    PERFETTO_TE(own, PERFETTO_TE_INSTANT("own"));
    roctxMarkA("ours");
  }
  PerfettoTracingSessionFlushBlocking(session, 60000);
  PerfettoTracingSessionStopBlocking(session);
  FILE* file = fopen("own.trace", "w");
  PerfettoTracingSessionReadTraceBlocking(session, save, file);
  return fclose(file);
}
