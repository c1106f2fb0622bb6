#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "core/driver/detail/invocation.hpp"
#include "core/driver/detail/resumption.hpp"
#include "core/driver/detail/run_files.hpp"
#include "core/io/detail/checkpoint_file.hpp"
#include "core/io/detail/record_file.hpp"
#include "core/state/state.hpp"

namespace millrace::detail {

inline CheckpointField checkpoint_field(const StoredField& field) {
  return {field.info.name, field.array.type, field.shape};
}

/// A run's output and checkpoint files, and the order in which they are committed. It lives on rank 0, and one
/// thread at a time uses it.
class RunStore {
 public:
  /// Opens the output, and drops its records after `first_step`.
  RunStore(const Invocation& call, const State& state, RunFiles files, std::int64_t first_step);

  void write_output(const StoredField& field, Slab slab, const void* data);
  void end_record(const Clock& clock);
  /// Commits waiting records, unless the last commit was a moment ago.
  void commit_when_due();

  /// Commits the records first, since a restart counts on them.
  void begin_checkpoint(const Position& position);
  void write_checkpoint(const StoredField& field, Slab slab, const void* data);
  void end_checkpoint(std::int64_t step);

  /// For a run that ends or stops cleanly: the output takes its name.
  void close();
  /// For a run that has failed: saves what can be saved, and returns lines that say what there is.
  std::string abandon();

  [[nodiscard]] std::int64_t records() const { return committed_records_; }

 private:
  void commit();
  void set_old_checkpoint_aside();
  /// Renames this run's checkpoints to make way. Returns a line that says where the old one is.
  std::string bring_old_checkpoint_back();

  RunFiles files_;
  std::filesystem::path replaced_checkpoint_;
  CheckpointHeader header_;
  std::vector<CheckpointField> checkpoint_fields_;
  std::optional<RecordFile> output_;
  std::optional<CheckpointWriter> checkpoint_;
  std::optional<std::int64_t> checkpoint_step_;
  std::int64_t committed_records_ = 0;
  bool uncommitted_ = false;
  bool marked_checkpointed_ = false;
  bool old_checkpoint_aside_ = false;
  double next_commit_ = 0;
};

}  // namespace millrace::detail
