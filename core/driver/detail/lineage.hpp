#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "core/driver/detail/invocation.hpp"
#include "core/driver/detail/provenance.hpp"
#include "core/driver/detail/targets.hpp"
#include "core/io/detail/checkpoint_file.hpp"

namespace millrace::detail {

/// A checkpoint names its run's files as they were when it was written. Since then it may have been moved, copied or
/// overtaken. This is what a job that starts from it makes of them.
struct Lineage {
  /// What the job inherits, with each file where it is now, or where a branch gets its own.
  std::string settings;
  /// Those that --restart auto leaves behind, since its command no longer has them.
  std::vector<Config::Setting> dropped;
  /// Of the checkpoint's inputs, by key, whose contents are others now.
  std::vector<std::string> changed_inputs;
  /// For the job's own checkpoints.
  Provenance provenance;

  /// A result or checkpoint of the run that this job branches from, or of another branch.
  struct Kept {
    std::filesystem::path file;
    std::filesystem::path checkpoint;
    std::int64_t step = 0;
  };
  std::vector<Kept> kept;
  /// If the checkpoint is the NAME.previous of a finished run, that run's last step.
  std::int64_t finished_at = 0;
  std::filesystem::path main_result;  ///< The checkpoint's, where it is now.
  std::vector<NamedFile> results;     ///< Likewise.
  bool branches = false;
  bool has_moved = false;
  bool keeps_its_results = false;  ///< The job's are the very files that the checkpoint names.

  [[nodiscard]] const Kept* keeper_of(const std::filesystem::path& file) const;
};

/// Reads files and changes none. `call` has not inherited anything yet.
Lineage trace_lineage(const Invocation& call, const std::filesystem::path& file, const CheckpointReader& checkpoint);

/// The files that a run's keys name as its results, without the summary and the trace.
std::vector<NamedFile> results_of(const Config& config);

}  // namespace millrace::detail
