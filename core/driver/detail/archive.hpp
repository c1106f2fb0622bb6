#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "core/driver/detail/gather.hpp"
#include "core/driver/detail/run_store.hpp"
#include "core/driver/detail/snapshot.hpp"

namespace millrace::detail {

/// Stores a module's state in the background: at most one record for each file and one checkpoint at a time, in the
/// order in which they were started. All calls but the questions are collective.
class Archive {
 public:
  /// Changes no file yet.
  Archive(const Invocation& call, const State& state, std::vector<OutputContents> contents, const RunFiles& files,
          Stream& compute);
  Archive(const Archive&) = delete;
  Archive& operator=(const Archive&) = delete;
  ~Archive();

  /// Only rank 0 passes the checkpoint.
  void restore(const CheckpointReader* checkpoint, const IsOptional& is_optional = {}, bool skips_optional = false);
  /// Opens the output files and writes the constant fields of new ones, which must have been filled.
  void open(std::int64_t first_step);

  /// Makes the compute stream wait until it may fill output fields again, which files may share.
  void release_output_fields();
  /// These need the snapshot of their kind to be free on all ranks.
  void start_record(std::size_t file, const RecordStamp& stamp);
  void start_checkpoint(const Position& position);

  /// Moves data on, without blocking.
  void poll();
  [[nodiscard]] bool record_busy(std::size_t file) { return records_[file].gather.busy(); }
  [[nodiscard]] bool checkpoint_busy() { return checkpoints_.gather.busy(); }
  [[nodiscard]] bool failed() const;
  /// An estimate of the time to finish the records under way and then write a checkpoint and more records.
  [[nodiscard]] double seconds_to_stop() const;

  /// Finishes all that was started. Throws RunError on all ranks if any of it has failed.
  void close(bool finished);
  /// Likewise for a run that has failed for `reason`. Always throws RunError, saying what has been kept.
  [[noreturn]] void abandon(const std::string& reason);

  /// Null but on rank 0.
  BackgroundWriter* writer() { return writer_ ? &*writer_ : nullptr; }

  /// After close(), on rank 0.
  [[nodiscard]] std::int64_t records(std::size_t file) { return store_ ? store_->output(file).records() : 0; }

 private:
  struct Channel {
    Channel(const Communicator& comm, const std::vector<const StoredField*>& fields, BackgroundWriter* writer)
        : snapshot(comm, fields), gather(comm, snapshot, writer) {}
    Snapshot snapshot;
    Gather gather;
  };

  void start(Channel& channel, SlabSink sink);
  SlabSink output_sink(std::size_t file, std::function<void()> begin, std::function<void()> end);
  void finish_gathers();
  std::string writer_failure();

  const Invocation& call_;
  const State& state_;
  const std::vector<OutputContents> contents_;
  const RunFiles& files_;
  Stream& compute_;
  std::optional<RunStore> store_;           // Rank 0 only, like the next.
  std::optional<BackgroundWriter> writer_;  // Ended by the destructor, before what its jobs use.
  Channel checkpoints_;
  std::deque<Channel> constants_;  // One for each file, like the next.
  std::deque<Channel> records_;
  std::vector<Gather*> under_way_;
  Ticket commit_;
  double next_commit_ = 0;
  Stream copy_{"snapshots"};  // Last, so that it drains before the snapshots are freed.
};

/// For waits on the writer thread, which needs the core. Sleeps a little longer each time.
class Sleeper {
 public:
  void pause();

 private:
  int microseconds_ = 20;
};

}  // namespace millrace::detail
