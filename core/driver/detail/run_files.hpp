#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "core/driver/detail/claims.hpp"
#include "core/driver/detail/invocation.hpp"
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

/// checkpoint.file or its default. `hash` is the settings_hash() from the run's start.
std::filesystem::path checkpoint_path(const Invocation& call, const std::string& hash);

/// What the files that are there mean for this job. Equal on all ranks.
struct StoragePlan {
  bool has_output = false;
  bool appends = false;             ///< To records of the same run.
  bool first_record = false;        ///< The job's first state is to be recorded.
  bool first_checkpointed = false;  ///< The checkpoint file holds the job's first state already.
  bool first_checkpoint = false;    ///< It holds a later state, whose records are dropped, and must be replaced.
  bool final_checkpoint = true;     ///< Otherwise only if there has been one before.
  bool done = false;                ///< Nothing is left to compute or write.
};

/// The paths are known to rank 0 only.
struct RunFiles {
  StoragePlan plan;
  std::string run_id;  ///< The hash of the settings at the run's start, a dash, and a random part.
  std::filesystem::path output;
  std::filesystem::path records;  ///< The output, or a name beside it as long as another run's output is there.
  std::filesystem::path checkpoint;
  bool replaces_checkpoint = false;  ///< It is another run's, and must come back if this job fails.
};

/// Collective. Claims the files that the job will write; InputError if it cannot write or must not replace them.
RunFiles plan_files(const Invocation& call, const std::string& hash, const Schedule& schedule,
                    const std::optional<Resumption>& resumption, Claims& claims);

}  // namespace millrace::detail
