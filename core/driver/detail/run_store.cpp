#include "core/driver/detail/run_store.hpp"

#include <fmt/format.h>

#include <utility>

#include "core/build_config.hpp"
#include "core/driver/detail/targets.hpp"

namespace millrace::detail {

namespace fs = std::filesystem;

RunStore::RunStore(const Invocation& call, const State& state, const std::vector<OutputContents>& contents,
                   RunFiles files, std::int64_t first_step)
    : files_(std::move(files)),
      replaced_checkpoint_(resolved(files_.checkpoint).string() + ".replaced"),
      header_{call.app, MILLRACE_VERSION, files_.run_id, call.config.to_toml()} {
  for (const StoredField& field : state.fields()) {
    if (field.info.checkpoint) checkpoint_fields_.push_back(checkpoint_field(field));
  }
  if (files_.plan.first_checkpointed) checkpoint_step_ = first_step;
  // The job that set it aside was killed.
  old_checkpoint_aside_ =
      files_.plan.first_checkpointed && files_.replaces_output() && is_present(replaced_checkpoint_);
  for (std::size_t file = 0; file < files_.outputs.size(); ++file) {
    const OutputTarget& target = files_.outputs[file];
    outputs_.emplace_back(target, layout_of(call, target.file, contents[file]), files_.run_id, first_step);
  }
}

void RunStore::commit_when_due() {
  for (OutputStore& output : outputs_) output.commit_when_due();
}

void RunStore::begin_checkpoint(const Position& position) {
  for (OutputStore& output : outputs_) output.commit();
  header_.values = values_of(position);
  checkpoint_.emplace(files_.checkpoint, header_, checkpoint_fields_);
}

void RunStore::write_checkpoint(const StoredField& field, Slab slab, const void* data) {
  checkpoint_->write(field.info.name, slab, data);
}

void RunStore::end_checkpoint(std::int64_t step) {
  checkpoint_->commit();
  checkpoint_.reset();
  checkpoint_step_ = step;
  if (std::exchange(files_.replaces_checkpoint, false)) set_old_checkpoint_aside();
  for (OutputStore& output : outputs_) output.mark_checkpointed();
}

void RunStore::set_old_checkpoint_aside() {
  const fs::path old = previous_checkpoint(files_.checkpoint);
  if (!is_present(old)) return;
  // One that is there already belongs to the last run that ended well, and its successor was killed.
  if (!is_present(replaced_checkpoint_)) move_file(old, replaced_checkpoint_);
  old_checkpoint_aside_ = true;
}

std::string RunStore::bring_old_checkpoint_back() {
  const fs::path name = resolved(files_.checkpoint);
  const fs::path failed = name.string() + ".failed";
  std::error_code error;
  fs::rename(previous_checkpoint(name), previous_checkpoint(failed), error);  // There may be none.
  fs::rename(name, failed, error);
  if (!error) {
    files_.checkpoint = failed;
    fs::rename(replaced_checkpoint_, name, error);
  }
  return fmt::format("\nThe earlier run's checkpoint is in {}.", (error ? replaced_checkpoint_ : name).string());
}

void RunStore::close() {
  // No file replaces an earlier run's until all are safe.
  for (OutputStore& output : outputs_) output.commit();
  for (OutputStore& output : outputs_) output.close();
  old_checkpoint_aside_ = false;
  std::error_code ignored;
  if (checkpoint_step_) fs::remove(replaced_checkpoint_, ignored);
}

std::string RunStore::abandon() {
  checkpoint_.reset();
  std::string kept;
  for (OutputStore& output : outputs_) kept += output.abandon();
  if (std::exchange(old_checkpoint_aside_, false)) kept += bring_old_checkpoint_back();
  if (checkpoint_step_) {
    kept += fmt::format("\nThe last good checkpoint is {}, of step {}.", files_.checkpoint.string(), *checkpoint_step_);
  }
  return kept;
}

}  // namespace millrace::detail
