#include "core/driver/detail/archive.hpp"

#include <algorithm>
#include <chrono>
#include <thread>

#include "core/driver/detail/memory.hpp"
#include "core/driver/detail/wall_clock.hpp"
#include "core/error.hpp"

namespace millrace::detail {
namespace {

constexpr std::size_t writer_jobs_per_file = 16;   // More than the gathers can have queued, so submit never waits.
constexpr double assumed_bytes_per_second = 50e6;  // Until a write has been timed.

std::vector<const StoredField*> output_fields(const OutputContents& contents, Output kind) {
  std::vector<const StoredField*> fields;
  for (const StoredField& field : contents.fields) {
    if (field.info.output == kind) fields.push_back(&field);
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

std::optional<BackgroundWriter> writer_for(const Invocation& call, const RunFiles& files) {
  if (!call.is_root()) return std::nullopt;
  return std::optional<BackgroundWriter>(std::in_place, writer_jobs_per_file * (files.outputs.size() + 2));
}

const State& with_room_for_snapshots(const Invocation& call, const State& state,
                                     const std::vector<OutputContents>& contents) {
  double bytes = 0;
  for (const StoredField* field : checkpoint_fields(state)) bytes += static_cast<double>(field->bytes());
  for (const OutputContents& file : contents) {
    for (const StoredField& field : file.fields) bytes += static_cast<double>(field.bytes());
  }
  require_host_memory(call.comm, bytes, "staging the output and checkpoints");
  return state;
}

}  // namespace

void Sleeper::pause() {
  std::this_thread::sleep_for(std::chrono::microseconds(microseconds_));
  microseconds_ = std::min(microseconds_ + microseconds_ / 4, 2000);
}

Archive::Archive(const Invocation& call, const State& state, std::vector<OutputContents> contents,
                 const RunFiles& files, Stream& compute)
    : call_(call),
      state_(with_room_for_snapshots(call, state, contents)),
      contents_(std::move(contents)),
      files_(files),
      compute_(compute),
      writer_(writer_for(call, files)),
      checkpoints_(call.comm, checkpoint_fields(state), writer()) {
  for (std::size_t file = 0; file < contents_.size(); ++file) {
    std::vector<const StoredField*> constants = output_fields(contents_[file], Output::once);
    if (files.outputs[file].plan.appends) constants.clear();
    constants_.emplace_back(call.comm, constants, writer());
    records_.emplace_back(call.comm, output_fields(contents_[file], Output::every_record), writer());
  }
}

Archive::~Archive() {
  writer_.reset();
  if (store_) store_->abandon();
}

void Archive::restore(const CheckpointReader* checkpoint, const IsOptional& is_optional, bool skips_optional) {
  checkpoints_.snapshot.restore(call_.comm, checkpoint, compute_, is_optional, skips_optional);
}

void Archive::open(std::int64_t first_step) {
  call_.comm.on_root([&] { store_.emplace(call_, state_, contents_, files_, first_step); },
                     "rank 0 to open the output");
  // A new file must not be committed before its constant fields are in it.
  for (std::size_t file = 0; file < constants_.size(); ++file) {
    if (!constants_[file].snapshot.entries().empty())
      start(constants_[file], output_sink(
                                  file, [] {}, [] {}));
  }
  poll();
}

SlabSink Archive::output_sink(std::size_t file, std::function<void()> begin, std::function<void()> end) {
  const auto write = [this, file](const StoredField& field, Slab slab, const void* data) {
    store_->output(file).write(field, slab, data);
  };
  return {std::move(begin), write, std::move(end)};
}

void Archive::release_output_fields() {
  for (const Channel& channel : constants_) compute_.wait(channel.snapshot.captured());
  for (const Channel& channel : records_) compute_.wait(channel.snapshot.captured());
}

void Archive::start_record(std::size_t file, const RecordStamp& stamp) {
  const auto begin = [this, file] { store_->output(file).begin_record(); };
  const auto end = [this, file, stamp] { store_->output(file).end_record(stamp); };
  start(records_[file], output_sink(file, begin, end));
  poll();
}

void Archive::start_checkpoint(const Position& position) {
  start(checkpoints_,
        {[this, position] { store_->begin_checkpoint(position); },
         [this](const StoredField& field, Slab slab, const void* data) { store_->write_checkpoint(field, slab, data); },
         [this, position] { store_->end_checkpoint(position.step); }});
  poll();
}

void Archive::start(Channel& channel, SlabSink sink) {
  channel.snapshot.capture(compute_, copy_);
  channel.gather.start(std::move(sink));
  under_way_.push_back(&channel.gather);
}

void Archive::poll() {
  while (!under_way_.empty()) {
    under_way_.front()->poll();
    if (under_way_.front()->under_way()) return;
    under_way_.erase(under_way_.begin());
  }
  // A record that came too soon after a commit must not wait for the next record.
  if (writer_ && !records_.empty() && wall_seconds() >= next_commit_ && commit_.done()) {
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
  double record = 0;
  double timed_bytes = 0;
  double record_bytes = 0;
  for (const Channel& channel : records_) {
    record += channel.gather.seconds_writing();
    if (channel.gather.seconds_writing() > 0) timed_bytes += channel.snapshot.global_bytes();
    record_bytes += channel.snapshot.global_bytes();
  }
  const double rate = record > 0 && timed_bytes > 0 ? timed_bytes / record : assumed_bytes_per_second;
  const double checkpoint = checkpoints_.gather.seconds_writing();
  return 2 * record_bytes / rate + (checkpoint > 0 ? checkpoint : checkpoints_.snapshot.global_bytes() / rate);
}

void Archive::finish_gathers() {
  Sleeper sleeper;
  const auto busy = [](Channel& channel) { return channel.gather.busy(); };
  for (poll(); std::ranges::any_of(constants_, busy) || std::ranges::any_of(records_, busy) || checkpoint_busy();
       poll())
    sleeper.pause();
}

std::string Archive::writer_failure() {
  try {
    writer_->drain();
  } catch (const std::exception& error) {
    return error.what();
  }
  return {};
}

void Archive::close(bool finished) {
  finish_gathers();
  call_.comm.on_root(
      [&] {
        submit_unless_failed(*writer_, [this, finished] { store_->close(finished); });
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
