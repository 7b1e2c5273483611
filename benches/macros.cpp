// usage: macros [system]
// The Perfetto SDK's TRACE_EVENT macros, set up to lose nothing. They write to the in-process
// service, or to a recording of `traced` that is running.
#include <fcntl.h>
#include <unistd.h>

#include "perfetto.h"
#include "rounds.hpp"

PERFETTO_DEFINE_CATEGORIES(perfetto::Category("hip_api"));
PERFETTO_TRACK_EVENT_STATIC_STORAGE();

namespace {

void connect(perfetto::BackendType backend) {
  perfetto::TracingInitArgs options;
  options.backends = backend;
  options.shmem_size_hint_kb = 4096;
  options.shmem_page_size_hint_kb = 32;
  options.track_event_buffer_exhausted_policy = perfetto::BufferExhaustedPolicy::kStall;
  perfetto::Tracing::Initialize(options);
  perfetto::TrackEvent::Register();
}

std::unique_ptr<perfetto::TracingSession> start(int file) {
  connect(perfetto::kInProcessBackend);
  perfetto::TraceConfig config;
  // It must hold all that comes in one write period, which cannot be shorter.
  config.add_buffers()->set_size_kb(64 << 10);
  config.set_file_write_period_ms(100);
  config.set_write_into_file(true);
  config.set_flush_period_ms(5000);
  config.add_data_sources()->mutable_config()->set_name("track_event");
  auto session = perfetto::Tracing::NewTrace();
  session->Setup(config, file);
  session->StartBlocking();
  return session;
}

bool is_whole(perfetto::TracingSession &session) {
  const auto bytes = session.GetTraceStatsBlocking().trace_stats_data;
  perfetto::protos::gen::TraceStats stats;
  if (!stats.ParseFromArray(bytes.data(), bytes.size()) || stats.buffer_stats().empty()) return false;
  const auto &buffer = stats.buffer_stats().front();
  return !buffer.chunks_overwritten() && !buffer.chunks_discarded() &&
         !buffer.trace_writer_packet_loss();
}

void serve() {
  bench::serve([](uint64_t id) {
    const bench::Arguments with(id);
    TRACE_EVENT_BEGIN("hip_api", "hipDeviceGetP2PAttribute", "corr_id", id, "value",
                      static_cast<void *>(with.value), "attr", with.attribute, "srcDevice",
                      with.source, "dstDevice", with.destination);
    TRACE_EVENT_END("hip_api");
  });
  perfetto::TrackEvent::Flush();
}

}  // namespace

int main(int count, char **) {
  if (count > 1) {
    connect(perfetto::kSystemBackend);
    for (int naps = 0; naps < 60000 && !perfetto::TrackEvent::IsEnabled(); naps++) usleep(1000);
    serve();
    return !perfetto::TrackEvent::IsEnabled();
  }
  const auto session = start(open("macros.pftrace", O_RDWR | O_CREAT | O_TRUNC, 0644));
  serve();
  session->FlushBlocking();
  const bool whole = is_whole(*session);
  session->StopBlocking();
  if (!whole) fputs("the SDK lost events\n", stderr);
  return !whole;
}
