#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "core/driver/detail/invocation.hpp"
#include "core/driver/detail/output_contents.hpp"
#include "core/driver/detail/output_store.hpp"
#include "core/driver/detail/resumption.hpp"
#include "core/driver/detail/run_files.hpp"
#include "core/io/detail/checkpoint_file.hpp"
#include "core/state/state.hpp"

namespace millrace::detail {

inline CheckpointField checkpoint_field(const StoredField& field) {
  return {field.info.name, field.array.type, field.shape};
}

/// A run's output and checkpoint files, and the order in which they are committed. It lives on rank 0, and one
/// thread at a time uses it.
class RunStore {
 public:
  /// Opens the outputs, and drops their records after `first_step`.
  RunStore(const Invocation& call, const State& state, const std::vector<OutputContents>& contents, RunFiles files,
           std::int64_t first_step);

  OutputStore& output(std::size_t file) { return outputs_[file]; }
  void commit_when_due();

  /// Commits the records first, since a restart counts on them.
  void begin_checkpoint(const Position& position);
  void write_checkpoint(const StoredField& field, Slab slab, const void* data);
  void end_checkpoint(std::int64_t step);

  /// For a run that ends or stops cleanly. Only a `finished` one replaces earlier output.
  void close(bool finished);
  /// For a run that has failed: saves what can be saved, and returns lines that say what there is.
  std::string abandon();

 private:
  RunFiles files_;
  CheckpointHeader header_;
  std::vector<CheckpointField> checkpoint_fields_;
  std::vector<OutputStore> outputs_;
  std::optional<CheckpointWriter> checkpoint_;
  std::optional<std::int64_t> checkpoint_step_;
};

/// The last act of a run that replaces another: until then, a restart finds its checkpoint and completes the rest.
void finish_checkpoint(ResultFile& checkpoint);

}  // namespace millrace::detail
