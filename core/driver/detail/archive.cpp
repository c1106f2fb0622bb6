#include "core/driver/detail/archive.hpp"

#include <algorithm>
#include <chrono>
#include <thread>

#include "core/driver/detail/memory.hpp"
#include "core/driver/detail/wall_clock.hpp"
#include "core/error.hpp"

namespace millrace::detail {
namespace {

constexpr std::size_t writer_jobs = 32;            // More than the gathers can have queued, so submit never waits.
constexpr double assumed_bytes_per_second = 50e6;  // Until a write has been timed.

std::vector<const StoredField*> output_fields(const State& state, const RunFiles& files, Output kind) {
  std::vector<const StoredField*> fields;
  const bool needed = files.plan.has_output && (kind == Output::every_record || !files.plan.appends);
  for (const StoredField& field : state.fields()) {
    if (needed && field.info.output == kind) fields.push_back(&field);
  }
  return fields;
}

std::vector<const StoredField*> checkpoint_fields(const State& state) {
  std::vector<const StoredField*> fields;
  for (const StoredField& field : state.fields()) {
    if (field.info.checkpoint) fields.push_back(&field);
  }
  return fields;
}

std::optional<BackgroundWriter> writer_for(const Invocation& call) {
  if (!call.is_root()) return std::nullopt;
  return std::optional<BackgroundWriter>(std::in_place, writer_jobs);
}

const State& with_room_for_snapshots(const Invocation& call, const State& state, const RunFiles& files) {
  double bytes = 0;
  for (const StoredField& field : state.fields()) {
    const bool recorded = files.plan.has_output && field.info.output != Output::none;
    bytes += static_cast<double>(field.bytes()) * ((field.info.checkpoint ? 1 : 0) + (recorded ? 1 : 0));
  }
  require_host_memory(call.comm, bytes, "staging the output and checkpoints");
  return state;
}

}  // namespace

void Sleeper::pause() {
  std::this_thread::sleep_for(std::chrono::microseconds(microseconds_));
  microseconds_ = std::min(microseconds_ + microseconds_ / 4, 2000);
}

Archive::Archive(const Invocation& call, const State& state, const RunFiles& files, Stream& compute)
    : call_(call),
      state_(with_room_for_snapshots(call, state, files)),
      files_(files),
      compute_(compute),
      writer_(writer_for(call)),
      constants_(call.comm, output_fields(state, files, Output::once), writer()),
      records_(call.comm, output_fields(state, files, Output::every_record), writer()),
      checkpoints_(call.comm, checkpoint_fields(state), writer()) {}

Archive::~Archive() {
  writer_.reset();
  if (store_) store_->abandon();
}

void Archive::restore(const CheckpointReader* checkpoint) {
  checkpoints_.snapshot.restore(call_.comm, checkpoint, compute_);
}

void Archive::open(std::int64_t first_step) {
  call_.comm.on_root([&] { store_.emplace(call_, state_, files_, first_step); }, "rank 0 to open the output");
  // A new file must not be committed before its constant fields are in it.
  if (!constants_.snapshot.entries().empty()) start(constants_, output_sink([] {}));
}

SlabSink Archive::output_sink(std::function<void()> end) {
  return {[] {},
          [this](const StoredField& field, Slab slab, const void* data) { store_->write_output(field, slab, data); },
          std::move(end)};
}

void Archive::start_record(const Clock& clock) {
  start(records_, output_sink([this, clock] { store_->end_record(clock); }));
}

void Archive::start_checkpoint(const Position& position) {
  start(checkpoints_,
        {[this, position] { store_->begin_checkpoint(position); },
         [this](const StoredField& field, Slab slab, const void* data) { store_->write_checkpoint(field, slab, data); },
         [this, position] { store_->end_checkpoint(position.step); }});
}

void Archive::start(Channel& channel, SlabSink sink) {
  channel.snapshot.capture(compute_, copy_);
  channel.gather.start(std::move(sink));
  under_way_.push_back(&channel.gather);
  poll();
}

void Archive::poll() {
  while (!under_way_.empty()) {
    under_way_.front()->poll();
    if (under_way_.front()->under_way()) return;
    under_way_.erase(under_way_.begin());
  }
  // A record that came too soon after a commit must not wait for the next record.
  if (writer_ && files_.plan.has_output && wall_seconds() >= next_commit_ && commit_.done()) {
    commit_ = submit_unless_failed(*writer_, [this] { store_->commit_when_due(); });
    next_commit_ = wall_seconds() + 0.5;
  }
}

bool Archive::failed() const {
  try {
    if (writer_) writer_->check();
  } catch (const std::exception&) {
    return true;
  }
  return false;
}

double Archive::seconds_to_stop() const {
  const double record = records_.gather.seconds_writing();
  const double record_bytes = records_.snapshot.global_bytes();
  const double rate = record > 0 && record_bytes > 0 ? record_bytes / record : assumed_bytes_per_second;
  const double checkpoint = checkpoints_.gather.seconds_writing();
  return 2 * record_bytes / rate + (checkpoint > 0 ? checkpoint : checkpoints_.snapshot.global_bytes() / rate);
}

void Archive::finish_gathers() {
  Sleeper sleeper;
  for (poll(); constants_.gather.busy() || record_busy() || checkpoint_busy(); poll()) sleeper.pause();
}

std::string Archive::writer_failure() {
  try {
    writer_->drain();
  } catch (const std::exception& error) {
    return error.what();
  }
  return {};
}

void Archive::close() {
  finish_gathers();
  call_.comm.on_root(
      [&] {
        submit_unless_failed(*writer_, [this] { store_->close(); });
        const std::string failure = writer_failure();
        if (!failure.empty()) throw RunError(failure + store_->abandon());
      },
      "rank 0 to finish writing");
}

void Archive::abandon(const std::string& reason) {
  finish_gathers();
  std::string message = reason;
  if (call_.is_root()) {
    const std::string failure = writer_failure();
    message += (reason.empty() || failure.empty() ? "" : "\n") + failure + store_->abandon();
  }
  call_.comm.broadcast(message, 0, "rank 0 to finish writing");
  throw RunError(message);
}

}  // namespace millrace::detail
