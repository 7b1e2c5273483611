// Feeds the Perfetto SDK's tracing services. src/bridge/service.rs describes each function.
#pragma once

#include <memory>

#include "rust/cxx.h"

namespace rocsys {

enum class Contact : uint8_t;
struct Demands;
struct SessionStatus;

class Recording {
 public:
  virtual ~Recording() = default;
  virtual bool is_in_process() const noexcept = 0;
  virtual rust::String options() const noexcept = 0;
  virtual Demands demands() const noexcept = 0;
  virtual size_t capacity() const noexcept = 0;
  virtual size_t room() const noexcept = 0;
  virtual void hide_category(rust::Str category) noexcept = 0;
  virtual void hide_counters() noexcept = 0;
  virtual void hide_samples() noexcept = 0;
  virtual size_t write(rust::Slice<const uint8_t> packets, size_t most) noexcept = 0;
  virtual void write_time(uint64_t boottime_ns, bool follows_loss) noexcept = 0;
  virtual void commit() noexcept = 0;
  virtual void confirm_flush(uint64_t flush) const noexcept = 0;
};

class Session {
 public:
  virtual ~Session() = default;
  virtual void stop() const noexcept = 0;
  virtual SessionStatus status() const noexcept = 0;
};

class DataSource {
 public:
  virtual ~DataSource() = default;
  virtual rust::String join_system() const noexcept = 0;
  virtual Contact system_contact() const noexcept = 0;
  virtual std::unique_ptr<Recording> next_recording() const noexcept = 0;
  virtual std::shared_ptr<Session> start_session(rust::Slice<const uint8_t> config,
                                                 int32_t file) const noexcept = 0;
};

const DataSource& start_data_source(rust::Str name, rust::Str producer) noexcept;
bool config_records(rust::Slice<const uint8_t> config, rust::Str data_source) noexcept;

}  // namespace rocsys
