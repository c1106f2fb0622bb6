#include "core/driver/detail/run_files.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <random>
#include <span>

#include "core/driver/detail/console.hpp"
#include "core/driver/detail/keys.hpp"
#include "core/driver/detail/targets.hpp"
#include "core/error.hpp"
#include "core/io/detail/record_file.hpp"

namespace millrace::detail {
namespace {

namespace fs = std::filesystem;

std::string new_run_id(const std::string& hash) {
  std::random_device random;
  return fmt::format("{}-{:08x}{:08x}", hash, random(), random());
}

std::string hash_in(const std::string& run_id) {
  return run_id.substr(0, run_id.find_first_not_of("0123456789abcdef"));
}

fs::path beside(const fs::path& file, const char* suffix) {
  return file.empty() ? file : fs::path(file.string() + suffix);
}

fs::path result_of(const Invocation& call) {
  for (const char* key : call.file_keys) {
    if (call.config.has(key)) return file_setting(call.config, key);
  }
  return call.iterates() ? file_setting(call.config, call.result_key) : fs::path();
}

bool asks_for_checkpoints(const Invocation& call) {
  return call.restart || std::ranges::any_of(call.config.settings(), [](const Config::Setting& setting) {
           return setting.given && setting.key.starts_with("checkpoint.");
         });
}

/// Runs on rank 0.
class Planner {
 public:
  Planner(const Invocation& call, const std::string& hash, const Schedule& schedule,
          const std::optional<Resumption>& resumption)
      : call_(call), hash_(hash), schedule_(schedule), resumption_(resumption) {
    files_.run_id = resumption ? resumption->run_id : new_run_id(hash);
    for (const OutputFile& file : output_files(call)) {
      const fs::path name = file_setting(call.config, file.key);
      files_.outputs.push_back({file, {}, name, name});
    }
    files_.checkpoint = checkpoint_path(call, hash_in(files_.run_id));
    files_.plan.final_checkpoint = !files_.outputs.empty() || !result_of(call).empty() || asks_for_checkpoints(call);
  }

  RunFiles plan(Claims& claims) {
    require_distinct_files();
    for (const char* key : call_.file_keys) claim_file_of_module({key, file_setting(call_.config, key)}, claims);
    if (call_.file_keys.empty() && !result_of(call_).empty())
      claim_result({call_.result_key, result_of(call_)}, claims);
    claim_files(claims);
    for (OutputTarget& output : files_.outputs) plan_output(output);
    plan_checkpoint();
    StoragePlan& plan = files_.plan;
    const auto lacks_record = [](const OutputTarget& output) { return output.plan.first_record; };
    plan.done = resumption_ && !call_.iterates() && schedule_.first_step >= schedule_.last_step &&
                std::ranges::none_of(files_.outputs, lacks_record) && !files_.replaces_output() &&
                (plan.first_checkpointed || !call_.config.has("checkpoint.file"));
    return files_;
  }

 private:
  void require_distinct_files() const {
    std::vector<NamedFile> inputs = files_of_verb(call_.config);
    inputs.push_back({"the case file", call_.case_file});
    std::vector<NamedFile> targets;
    for (const OutputTarget& output : files_.outputs) {
      std::erase_if(inputs, [&](const NamedFile& input) { return input.role == output.file.key; });
      targets.push_back({output.file.key, output.name});
    }
    const NamedFile summary{"summary", file_setting(call_.config, "summary")};
    if (resumption_) {
      for (const NamedFile& target : targets) require_distinct({target}, {{"--restart", resumption_->file}});
      require_distinct({summary}, {{"--restart", resumption_->file}});
    }
    targets.insert(targets.end(), {{"checkpoint.file", files_.checkpoint}, summary});
    for (const OutputTarget& output : files_.outputs) {
      targets.push_back({"the unfinished output", beside(output.name, ".partial")});
      targets.push_back({"the output's draft", beside(output.name, ".draft")});
    }
    targets.insert(targets.end(), {{"the checkpoint's draft", beside(files_.checkpoint, ".draft")},
                                   {"the replaced checkpoint", beside(files_.checkpoint, ".replaced")},
                                   {"the previous checkpoint", previous_checkpoint(files_.checkpoint)}});
    require_distinct(targets, inputs);
  }

  void claim_result(const NamedFile& result, Claims& claims) const {
    require_distinct({result}, {{"the case file", call_.case_file}});
    require_writable(result);
    claims.add(result.path);
    if (!resumption_ && is_present(result.path)) require_permission_to_replace(result.path, call_.result_key);
  }

  void claim_file_of_module(const NamedFile& file, Claims& claims) const {
    if (file.path.empty()) return;
    std::vector<NamedFile> others = files_of_verb(call_.config);
    std::erase_if(others, [&](const NamedFile& other) { return other.role == file.role; });
    others.push_back({"the case file", call_.case_file});
    if (resumption_) others.push_back({"--restart", resumption_->file});
    require_distinct({file, {"the unfinished " + file.role, beside(file.path, ".partial")}}, others);
    require_writable(file);
    claims.add(file.path);
  }

  void claim_files(Claims& claims) const {
    for (const OutputTarget& output : files_.outputs) require_writable({output.file.key, output.name});
    try {
      require_writable({"checkpoint.file", files_.checkpoint});
    } catch (const InputError& error) {
      if (files_.plan.final_checkpoint) throw;
      notice(fmt::format("{}; this run will fail if it needs a checkpoint", error.what()));
    }
    // A run that may never write a file, such as a benchmark, is in nobody's way.
    if (files_.plan.final_checkpoint) claims.add(files_.checkpoint);
    for (const OutputTarget& output : files_.outputs) claims.add(output.name);
  }

  void plan_output(OutputTarget& output) const {
    output.plan.first_record = true;
    const fs::path partial = beside(output.name, ".partial");
    if (resumption_ && (continues(output, partial) || continues(output, output.name))) return;
    if (!is_present(output.name)) {
      if (resumption_) notice(fmt::format("starting {} with step {}", output.name.string(), schedule_.first_step));
      return;
    }
    if (!resumption_ && call_.restarts_automatically()) {
      const std::optional<OutputFacts> facts = inspect_output(output.name);
      if (facts && facts->is_false_start_of(hash_)) {
        if (&output == &files_.outputs.front())
          notice("an earlier attempt ended before its first checkpoint; starting again");
        return;
      }
    }
    require_permission_to_replace(output.name, output.file.key.c_str());
    output.records = partial;
  }

  bool continues(OutputTarget& output, const fs::path& file) const {
    const std::optional<OutputFacts> facts = inspect_output(file);
    if (!facts || facts->run_id != files_.run_id) return false;
    const std::int64_t step = schedule_.first_step;
    Schedule past = schedule_;
    past.timeline = resumption_->position.timeline;
    const bool lacks_step = std::ranges::count(facts->steps, step) == 0;
    if (output.file.means) {
      output.plan.first_record = lacks_step && step >= past.timeline.step_reaching(output.file.first_sample);
    } else {
      const bool keeps_none = facts->steps.empty() || facts->steps.front() > step;
      output.plan.first_record = keeps_none || (lacks_step && output.file.record_due(step, past));
    }
    output.plan.appends = true;
    output.records = file;
    return true;
  }

  void plan_checkpoint() {
    if (!is_present(files_.checkpoint)) return;
    if (resumption_ && resumption_->newest_damaged) {
      // Left in place, it would push out the sound one as the next is written.
      move_file(files_.checkpoint, beside(files_.checkpoint, ".damaged"));
    } else if (resumption_ && same_file(resumption_->file, files_.checkpoint)) {
      files_.plan.first_checkpointed = true;
    } else if (const Owner owner = checkpoint_owner(); owner == Owner::other_run) {
      require_permission_to_replace(files_.checkpoint, "checkpoint.file");
      files_.replaces_checkpoint = true;
    } else {
      files_.plan.first_checkpoint =
          std::ranges::any_of(files_.outputs, [](const OutputTarget& output) { return output.plan.appends; });
      files_.replaces_checkpoint = owner == Owner::finished_run && files_.replaces_output();
    }
  }

  /// A finished run's checkpoint under its default name is in nobody's way.
  enum class Owner { this_run, finished_run, other_run };

  [[nodiscard]] Owner checkpoint_owner() const {
    if (resumption_ && same_file(resumption_->file, previous_checkpoint(files_.checkpoint))) return Owner::this_run;
    try {
      const CheckpointReader present(files_.checkpoint, call_.app);
      if (present.header().run_id == files_.run_id) return Owner::this_run;
      const bool finished = position_in(present, files_.checkpoint).finished;
      return finished && !call_.config.has("checkpoint.file") ? Owner::finished_run : Owner::other_run;
    } catch (const InputError&) {
      return Owner::other_run;
    }
  }

  void require_permission_to_replace(const fs::path& file, const char* key) const {
    if (call_.config.boolean("overwrite")) return;
    const char* obstacle = resumption_     ? "is damaged or belongs to another run than the checkpoint; "
                           : call_.restart ? "exists, and there is no checkpoint to continue it from; "
                                           : "exists; continue its run with --restart auto, ";
    throw InputError(
        fmt::format("{} {}choose another {}, or set overwrite=true to replace it", file.string(), obstacle, key));
  }

  const Invocation& call_;
  const std::string& hash_;
  const Schedule& schedule_;
  const std::optional<Resumption>& resumption_;
  RunFiles files_;
};

}  // namespace

bool OutputFacts::is_false_start_of(const std::string& hash) const { return !checkpointed && hash_in(run_id) == hash; }

std::optional<OutputFacts> inspect_output(const fs::path& file) {
  if (!is_present(file)) return std::nullopt;
  try {
    RecordContents contents = RecordFile::inspect(file);
    const bool checkpointed = std::ranges::count(contents.attributes, checkpointed_attribute, &Attribute::name) != 0;
    return OutputFacts{contents.run_id, checkpointed, std::move(contents.steps)};
  } catch (const InputError&) {
    return std::nullopt;
  }
}

bool RunFiles::replaces_output() const { return std::ranges::any_of(outputs, &OutputTarget::replaces); }

std::vector<OutputFile> output_files(const Invocation& call) {
  if (call.iterates()) return {};
  std::vector<OutputFile> files = chosen_outputs(call.config);
  if (call.hooks.output_files == nullptr) return files;
  for (const OutputFile& file : call.hooks.output_files(call.config)) files.push_back(file);
  return files;
}

fs::path main_output(const Invocation& call) {
  const std::vector<OutputFile> files = output_files(call);
  return files.empty() ? fs::path() : file_setting(call.config, files.front().key);
}

fs::path checkpoint_path(const Invocation& call, const std::string& hash) {
  if (call.config.has("checkpoint.file")) return file_setting(call.config, "checkpoint.file");
  fs::path output = call.iterates() ? result_of(call) : main_output(call);
  if (output.empty()) return fs::current_path() / fmt::format("{}-{}.checkpoint.h5", call.app, hash);
  // Other endings may be all that tells two runs apart, as in run.1 and run.2.
  if (output.extension() == ".nc") output.replace_extension();
  return beside(output, ".checkpoint.h5");
}

RunFiles plan_files(const Invocation& call, const std::string& hash, const Schedule& schedule,
                    const std::optional<Resumption>& resumption, Claims& claims) {
  RunFiles files;
  for (const OutputFile& file : output_files(call)) files.outputs.push_back({file});
  call.comm.on_root([&] { files = Planner(call, hash, schedule, resumption).plan(claims); },
                    "rank 0 to check the files");
  call.comm.broadcast(std::as_writable_bytes(std::span(&files.plan, 1)));
  for (OutputTarget& output : files.outputs) call.comm.broadcast(std::as_writable_bytes(std::span(&output.plan, 1)));
  return files;
}

}  // namespace millrace::detail
