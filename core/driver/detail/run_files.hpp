#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "core/driver/detail/claims.hpp"
#include "core/driver/detail/invocation.hpp"
#include "core/driver/detail/output_file.hpp"
#include "core/driver/detail/resumption.hpp"
#include "core/driver/detail/schedule.hpp"

namespace millrace::detail {

/// The global attribute that an output file gains with its run's first checkpoint.
inline constexpr const char* checkpointed_attribute = "millrace_checkpointed";

struct OutputFacts {
  std::string run_id;
  bool checkpointed = false;
  std::vector<std::int64_t> steps;

  /// Whether a run of those settings left it, and was killed before its first checkpoint.
  [[nodiscard]] bool is_false_start_of(const std::string& hash) const;
};

/// Nothing if there is no such file, or if it is not sound output of Millrace.
std::optional<OutputFacts> inspect_output(const std::filesystem::path& file);

/// All of a run's output files: the chosen ones, then the module's own.
std::vector<OutputFile> output_files(const Invocation& call);

/// The first of them; empty if there is none.
std::filesystem::path main_output(const Invocation& call);

/// checkpoint.file or its default. `hash` is the settings_hash() from the run's start.
std::filesystem::path checkpoint_path(const Invocation& call, const std::string& hash);

/// What the files that are there mean for this job. Equal on all ranks.
struct StoragePlan {
  bool first_checkpointed = false;  ///< The checkpoint file holds the job's first state already.
  bool first_checkpoint = false;    ///< It holds a later state, whose records are dropped, and must be replaced.
  bool final_checkpoint = true;     ///< Otherwise only if there has been one before.
  bool done = false;                ///< Nothing is left to compute or write.
};

/// Likewise for one output file.
struct OutputPlan {
  bool appends = false;       ///< To records of the same run.
  bool first_record = false;  ///< The job's first state is to be recorded; in a file of means, if the job ends there.
};

struct OutputTarget {
  OutputFile file;
  OutputPlan plan{};
  std::filesystem::path name{};
  std::filesystem::path records{};  ///< The name, or one beside it as long as another run's output is there.

  [[nodiscard]] bool replaces() const { return records != name; }
};

/// The paths are known to rank 0 only.
struct RunFiles {
  StoragePlan plan;
  std::string run_id;  ///< The hash of the settings at the run's start, a dash, and a random part.
  std::vector<OutputTarget> outputs;
  std::filesystem::path checkpoint;
  bool replaces_checkpoint = false;  ///< It is another run's, and must come back if this job fails.

  [[nodiscard]] bool replaces_output() const;
};

/// Collective. Claims the files that the job will write; InputError if it cannot write or must not replace them.
RunFiles plan_files(const Invocation& call, const std::string& hash, const Schedule& schedule,
                    const std::optional<Resumption>& resumption, Claims& claims);

}  // namespace millrace::detail
