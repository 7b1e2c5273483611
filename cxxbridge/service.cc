// Uses the SDK's producer and consumer endpoints, not `perfetto::Tracing`. That one cannot tell
// whether a service has answered or how much room is left, and it has process-wide state.
#include "rocsys-perfetto/cxxbridge/service.h"

#include <sys/stat.h>

#include <deque>

#include "perfetto.h"
#include "rocsys-perfetto/cxxbridge/event_filter.h"
#include "rocsys-perfetto/src/bridge/service.rs.h"

namespace rocsys {
namespace {

using perfetto::DataSourceInstanceID;
using perfetto::protos::pbzero::TracePacket;
using Lock = std::lock_guard<std::mutex>;

constexpr uint32_t kSharedBytes = 8 << 20;
// A page holds at most 1022 packets, and with this size its bytes run out first.
constexpr uint32_t kPageBytes = 16 << 10;
constexpr size_t kPageHeaderBytes = 64;
constexpr uint32_t kReconnectMs = 250;
// Full pages are announced together, since each announcement wakes two threads.
constexpr uint32_t kCommitBatchMs = 2;
// A free page is in the cache of the service's core, and is asked for this far ahead.
constexpr size_t kPrefetchBytes = 1024;

// What the service's thread and the writer share. It is never destroyed.
struct Hub {
  std::string name, producer, socket;
  perfetto::base::ThreadTaskRunner runner =
      perfetto::base::ThreadTaskRunner::CreateAndStart("rocsys-service");
  std::atomic<Contact> contact{Contact::Pending};
  std::mutex mutex;
  std::deque<std::unique_ptr<Recording>> started;
};

// Our end of one connection. Only `take_demands` may be used off the service's thread.
class Connection final : public perfetto::Producer {
 public:
  // It lives while it is connected or has recordings, whose writers point into its endpoint.
  static void open(Hub& hub, bool in_process) {
    auto* self = new Connection(hub, in_process);
    self->self_.reset(self, [&hub](auto* old) { hub.runner.PostTask([old] { delete old; }); });
    if (!in_process) {
      self->endpoint = perfetto::ProducerIPCClient::Connect(
          hub.socket.c_str(), self, hub.producer, hub.runner.get(),
          perfetto::TracingService::ProducerSMBScrapingMode::kEnabled, kSharedBytes, kPageBytes);
      return;
    }
    perfetto::TracingBackend::ConnectProducerArgs args;
    args.producer_name = hub.producer;
    args.producer = self;
    args.task_runner = hub.runner.get();
    args.shmem_size_hint_bytes = kSharedBytes;
    args.shmem_page_size_hint_bytes = kPageBytes;
    self->endpoint =
        perfetto::internal::InProcessTracingBackend::GetInstance()->ConnectProducer(args);
  }

  Demands take_demands(DataSourceInstanceID id) {
    const Lock lock(hub.mutex);
    Demands& asked = demands_[id];
    return std::exchange(asked, Demands{0, false, asked.stop, asked.gone});
  }

  void forget(DataSourceInstanceID id) {
    const bool was_asked = take_demands(id).stop;
    {
      const Lock lock(hub.mutex);
      demands_.erase(id);
    }
    if (was_asked) endpoint->NotifyDataSourceStopped(id);
  }

  Hub& hub;
  const bool in_process;
  std::unique_ptr<perfetto::ProducerEndpoint> endpoint;

 private:
  Connection(Hub& shared, bool is_in_process) : hub(shared), in_process(is_in_process) {}

  void OnConnect() override {
    perfetto::DataSourceDescriptor descriptor;
    descriptor.set_name(hub.name);
    descriptor.set_will_notify_on_start(true);
    descriptor.set_will_notify_on_stop(true);
    descriptor.set_handles_incremental_state_clear(true);
    endpoint->RegisterDataSource(descriptor);
    if (!in_process) endpoint->Sync([&hub = hub] { hub.contact = Contact::Made; });
  }

  void OnDisconnect() override {
    if (!self_) return;
    {
      const Lock lock(hub.mutex);
      for (auto& entry : demands_) entry.second.gone = true;
    }
    hub.contact = Contact::Failed;
    hub.runner.PostDelayedTask([&hub = hub] { open(hub, false); }, kReconnectMs);
    self_.reset();
  }

  void OnTracingSetup() override {}
  void SetupDataSource(DataSourceInstanceID, const perfetto::DataSourceConfig&) override {}
  void StartDataSource(DataSourceInstanceID, const perfetto::DataSourceConfig&) override;

  void StopDataSource(DataSourceInstanceID id) override {
    if (!demand(&id, 1, [](Demands& asked) { asked.stop = true; }))
      endpoint->NotifyDataSourceStopped(id);
  }

  void Flush(perfetto::FlushRequestID flush, const DataSourceInstanceID* ids, size_t count,
             perfetto::FlushFlags) override {
    if (!demand(ids, count, [flush](Demands& asked) { asked.flush = flush; }))
      endpoint->NotifyFlushComplete(flush);
  }

  void ClearIncrementalState(const DataSourceInstanceID* ids, size_t count) override {
    demand(ids, count, [](Demands& asked) { asked.new_epoch = true; });
  }

  // False if none of the recordings is there to answer.
  template <typename Change>
  bool demand(const DataSourceInstanceID* ids, size_t count, Change change) {
    const Lock lock(hub.mutex);
    bool any = false;
    for (auto& [id, asked] : demands_) {
      if (std::find(ids, ids + count, id) == ids + count) continue;
      change(asked);
      any = true;
    }
    return any;
  }

  std::shared_ptr<Connection> self_;
  std::map<DataSourceInstanceID, Demands> demands_;
};

class Sequence final : public Recording {
 public:
  Sequence(std::shared_ptr<Connection> connection, DataSourceInstanceID id,
           const perfetto::DataSourceConfig& config)
      : connection_(std::move(connection)), id_(id), options_(config.legacy_config()) {
    auto& endpoint = *connection_->endpoint;
    // The other policies freeze for half a minute, or end the process.
    writer_ = endpoint.CreateTraceWriter(static_cast<perfetto::BufferID>(config.target_buffer()),
                                         perfetto::BufferExhaustedPolicy::kDrop);
    endpoint.MaybeSharedMemoryArbiter()->SetBatchCommitsDuration(kCommitBatchMs);
    auto* memory = endpoint.shared_memory();
    pages_.Initialize(static_cast<uint8_t*>(memory->start()), memory->size(),
                      endpoint.shared_buffer_page_size_kb() << 10,
                      perfetto::SharedMemoryABI::ShmemMode::kDefault);
  }

  ~Sequence() override {
    commit();
    writer_.reset();
    connection_->hub.runner.PostTask([connection = connection_, id = id_] { connection->forget(id); });
  }

  bool is_in_process() const noexcept override { return connection_->in_process; }
  rust::String options() const noexcept override { return rust::String::lossy(options_); }
  Demands demands() const noexcept override { return connection_->take_demands(id_); }
  size_t capacity() const noexcept override { return pages_.num_pages() * page_payload(); }

  size_t room() const noexcept override {
    size_t free = 0;
    for (size_t page = 0; page < pages_.num_pages(); page++) free += pages_.is_page_free(page);
    return free * page_payload();
  }

  void hide_category(rust::Str name) noexcept override { filter_.hidden_categories.emplace(name); }
  void hide_counters() noexcept override { filter_.hides_counters = true; }
  void hide_samples() noexcept override { filter_.hides_samples = true; }

  size_t write(rust::Slice<const uint8_t> packets, size_t most) noexcept override {
    using protozero::proto_utils::ParseVarInt;
    const uint8_t *const first = packets.data(), *const last = first + packets.size();
    const uint64_t drops = writer_->drop_count();
    const bool keeps_all = filter_.is_idle();
    const uint8_t* next = first;
    // Each tag has one byte. Every packet starts with the same sequence, which the service refuses.
    uint64_t length, sequence;
    const uint8_t* const head = ParseVarInt(first + 1, last, &length);
    const size_t sequence_bytes = ParseVarInt(head + 1, last, &sequence) - head;
    while (next != last) {
      const uint8_t* const start = ParseVarInt(next + 1, last, &length);
      const uint8_t* const end = start + length;
      if (next != first && static_cast<size_t>(end - first) > most) break;
      const uint8_t* const fields = start + sequence_bytes;
      if (keeps_all || passes_filter(fields, end - fields)) append(fields, end - fields);
      next = end;
    }
    return writer_->drop_count() == drops ? next - first : 0;
  }

  void write_time(uint64_t boottime_ns, bool follows_loss) noexcept override {
    auto packet = writer_->NewTracePacket();
    packet->set_timestamp(boottime_ns);
    packet->set_timestamp_clock_id(perfetto::protos::pbzero::BUILTIN_CLOCK_BOOTTIME);
    if (!follows_loss) return;
    packet->set_previous_packet_dropped(TracePacket::DATA_LOSS_PRESENT);
    filter_.forget_open_slices();
    filter_.take_skipped_ns();
  }

  void commit() noexcept override { writer_->Flush(); }

  void confirm_flush(uint64_t flush) const noexcept override {
    connection_->hub.runner.PostTask(
        [connection = connection_, flush] { connection->endpoint->NotifyFlushComplete(flush); });
  }

 private:
  size_t page_payload() const { return pages_.page_size() - kPageHeaderBytes; }

  void append(const uint8_t* fields, size_t length) {
    auto packet = writer_->NewTracePacket();
    asm volatile("prefetchw (%0)" : : "r"(packet->stream_writer()->write_ptr() + kPrefetchBytes));
    packet->AppendRawProtoBytes(fields, length);
  }

  bool passes_filter(const uint8_t* fields, size_t length) {
    if (filter_.hides(fields, length)) return false;
    if (const uint64_t skipped_ns = filter_.take_skipped_ns()) {
      auto packet = writer_->NewTracePacket();
      packet->set_sequence_flags(TracePacket::SEQ_NEEDS_INCREMENTAL_STATE);
      packet->set_timestamp(skipped_ns);
    }
    return true;
  }

  const std::shared_ptr<Connection> connection_;
  const DataSourceInstanceID id_;
  const std::string options_;
  std::unique_ptr<perfetto::TraceWriter> writer_;
  mutable perfetto::SharedMemoryABI pages_;
  EventFilter filter_;
};

void Connection::StartDataSource(DataSourceInstanceID id, const perfetto::DataSourceConfig& config) {
  if (!self_) return;
  auto recording = std::make_unique<Sequence>(self_, id, config);
  {
    const Lock lock(hub.mutex);
    demands_[id] = Demands{};
    hub.started.push_back(std::move(recording));
  }
  endpoint->NotifyDataSourceStarted(id);
}

// Runs one TraceConfig on the in-process service, and writes its trace.
class OwnSession final : public Session, perfetto::Consumer {
 public:
  OwnSession(Hub& hub, rust::Slice<const uint8_t> config, int file) : hub_(hub), file_(file) {
    config_.ParseFromArray(config.data(), config.size());
    config_.set_output_path("");
    config_.set_deferred_start(false);
  }

  void connect(std::shared_ptr<OwnSession> self) {
    // The endpoint may call back at any time, so a session is never destroyed.
    self_ = std::move(self);
    perfetto::TracingBackend::ConnectConsumerArgs args;
    args.consumer = this;
    args.task_runner = hub_.runner.get();
    endpoint_ = perfetto::internal::InProcessTracingBackend::GetInstance()->ConnectConsumer(args);
  }

  void stop() const noexcept override {
    hub_.runner.PostTask([this] {
      if (!is_disabled_) endpoint_->DisableTracing();
    });
  }

  SessionStatus status() const noexcept override {
    struct stat file = {};
    fstat(*file_, &file);
    const Lock lock(hub_.mutex);
    return {is_over_, rust::String::lossy(error_), static_cast<uint64_t>(file.st_size), lost_chunks_};
  }

 private:
  void OnConnect() override {
    const int streamed = config_.write_into_file() ? dup(*file_) : -1;
    endpoint_->EnableTracing(config_, perfetto::base::ScopedFile(streamed));
  }

  void OnTracingDisabled(const std::string& error) override {
    if (std::exchange(is_disabled_, true)) return;
    if (!error.empty()) return end(error);
    endpoint_->GetTraceStats();
  }

  void OnTraceStats(bool, const perfetto::TraceStats& stats) override {
    for (const auto& buffer : stats.buffer_stats()) {
      const Lock lock(hub_.mutex);
      lost_chunks_ += buffer.chunks_overwritten() + buffer.chunks_discarded();
    }
    if (config_.write_into_file()) return end("");
    endpoint_->ReadBuffers();
  }

  void OnTraceData(std::vector<perfetto::TracePacket> packets, bool has_more) override {
    std::string bytes;
    for (auto& packet : packets) {
      const auto [preamble, length] = packet.GetProtoPreamble();
      bytes.append(preamble, length);
      for (const auto& slice : packet.slices())
        bytes.append(static_cast<const char*>(slice.start), slice.size);
    }
    const auto written = perfetto::base::WriteAll(*file_, bytes.data(), bytes.size());
    if (written != static_cast<ssize_t>(bytes.size()))
      end(strerror(errno));
    else if (!has_more)
      end("");
  }

  void OnDisconnect() override {}
  void OnDetach(bool) override {}
  void OnAttach(bool, const perfetto::TraceConfig&) override {}
  void OnObservableEvents(const perfetto::ObservableEvents&) override {}

  void end(const std::string& error) {
    hub_.runner.PostTask([this, error] {
      endpoint_->FreeBuffers();
      const Lock lock(hub_.mutex);
      if (!std::exchange(is_over_, true)) error_ = error;
    });
  }

  Hub& hub_;
  const perfetto::base::ScopedFile file_;
  perfetto::TraceConfig config_;
  std::shared_ptr<OwnSession> self_;
  std::unique_ptr<perfetto::ConsumerEndpoint> endpoint_;
  bool is_disabled_ = false;
  // The hub's mutex guards these.
  bool is_over_ = false;
  std::string error_;
  uint64_t lost_chunks_ = 0;
};

class Source final : public DataSource {
 public:
  Source(rust::Str name, rust::Str producer) {
    hub_.name = std::string(name);
    hub_.producer = std::string(producer);
  }

  rust::String join_system() const noexcept override {
    hub_.socket = perfetto::GetProducerSocket();
    hub_.runner.PostTask([this] { Connection::open(hub_, false); });
    return rust::String::lossy(hub_.socket);
  }

  Contact system_contact() const noexcept override { return hub_.contact; }

  std::unique_ptr<Recording> next_recording() const noexcept override {
    const Lock lock(hub_.mutex);
    if (hub_.started.empty()) return nullptr;
    auto recording = std::move(hub_.started.front());
    hub_.started.pop_front();
    return recording;
  }

  std::shared_ptr<Session> start_session(rust::Slice<const uint8_t> config,
                                         int32_t file) const noexcept override {
    auto session = std::make_shared<OwnSession>(hub_, config, file);
    hub_.runner.PostTask([this, session] {
      if (!std::exchange(has_own_service_, true)) Connection::open(hub_, true);
      session->connect(session);
    });
    return session;
  }

 private:
  mutable Hub hub_;
  mutable bool has_own_service_ = false;
};

}  // namespace

const DataSource& start_data_source(rust::Str name, rust::Str producer) noexcept {
  perfetto::base::SetLogMessageCallback([](perfetto::base::LogMessageCallbackArgs) {});
  return *new Source(name, producer);
}

bool config_records(rust::Slice<const uint8_t> bytes, rust::Str data_source) noexcept {
  perfetto::TraceConfig config;
  if (!config.ParseFromArray(bytes.data(), bytes.size())) return false;
  const auto& sources = config.data_sources();
  return std::any_of(sources.begin(), sources.end(), [&](const auto& source) {
    return source.config().name() == std::string(data_source);
  });
}

}  // namespace rocsys
