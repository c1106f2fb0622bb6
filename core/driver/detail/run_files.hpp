#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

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

/// The result after which checkpoints are named. Its path is empty if there is none.
NamedFile main_result(const Invocation& call);

/// checkpoint.file or its default. A run without results has it in `folder`, named for the settings_hash() of its
/// start.
std::filesystem::path checkpoint_path(const Invocation& call, const std::string& hash,
                                      const std::filesystem::path& folder);

std::string hash_in(const std::string& run_id);

/// Whether it is that of a run which is to replace another.
bool is_unfinished_checkpoint(const std::filesystem::path& file);

/// What the files that are there mean for this job. Equal on all ranks.
struct StoragePlan {
  bool first_checkpointed = false;  ///< The checkpoint file holds the job's first state already.
  bool first_checkpoint = false;    ///< It holds a later state or another run's, so the first state needs one.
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
  ResultFile result{};
};

/// The files are known to rank 0 only.
struct RunFiles {
  StoragePlan plan;
  std::string run_id;  ///< The hash of the settings at the run's start, a dash, and a random part.
  std::vector<OutputTarget> outputs;
  ResultFile checkpoint;
  std::string provenance{};
  std::vector<ResultFile> of_module{};  ///< Claimed before the module reads its inputs. It does the rest.
  bool on_copies = false;               ///< The job takes a run back, whose results stay until it is finished.

  [[nodiscard]] bool replaces() const;
  [[nodiscard]] ResultFile::Continuation continuation() const {
    return on_copies ? ResultFile::Continuation::on_a_copy : ResultFile::Continuation::in_place;
  }
};

/// Collective. Claims the files that the job will write; InputError if it cannot write or must not replace them.
RunFiles plan_files(const Invocation& call, const std::string& hash, const Schedule& schedule,
                    const std::optional<Resumption>& resumption);

/// Collective. Refuses a job from NAME.previous that would leave a finished run with less, or other results.
void require_no_loss(const Invocation& call, const Resumption& resumption, std::int64_t last_step);

/// Why a file of a run in several jobs is in the way, for ResultFile::begin().
const char* obstacle_to_run(bool resumed, bool restarts);

}  // namespace millrace::detail
