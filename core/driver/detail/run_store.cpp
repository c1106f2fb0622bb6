#include "core/driver/detail/run_store.hpp"

#include <fmt/format.h>

#include <utility>

#include "core/build_config.hpp"
#include "core/driver/detail/targets.hpp"
#include "core/error.hpp"
#include "core/io/detail/posix_file.hpp"

namespace millrace::detail {

namespace fs = std::filesystem;

RunStore::RunStore(const Invocation& call, const State& state, const std::vector<OutputContents>& contents,
                   RunFiles files, std::int64_t first_step)
    : files_(std::move(files)), header_{call.app, MILLRACE_VERSION, files_.run_id, call.config.to_toml(),
                                        {},       files_.provenance} {
  for (const StoredField& field : state.fields()) {
    if (field.info.checkpoint) checkpoint_fields_.push_back(checkpoint_field(field));
  }
  if (files_.plan.first_checkpointed) checkpoint_step_ = first_step;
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
  if (!files_.checkpoint.wanted()) throw RunError("there is no place for a checkpoint; set checkpoint.file");
  checkpoint_.emplace(files_.checkpoint.working_path(), header_, checkpoint_fields_);
}

void RunStore::write_checkpoint(const StoredField& field, Slab slab, const void* data) {
  checkpoint_->write(field.info.name, slab, data);
}

void RunStore::end_checkpoint(std::int64_t step) {
  if (files_.checkpoint.make_way()) remove_file(previous_checkpoint(files_.checkpoint.path()));
  checkpoint_->commit();
  checkpoint_.reset();
  checkpoint_step_ = step;
  for (OutputStore& output : outputs_) output.mark_checkpointed();
}

void RunStore::close(bool finished) {
  // No file replaces an earlier run's until all are safe.
  for (OutputStore& output : outputs_) output.commit();
  for (OutputStore& output : outputs_) output.close(finished);
}

std::string RunStore::abandon() {
  checkpoint_.reset();
  std::string kept;
  for (OutputStore& output : outputs_) kept += output.abandon();
  if (checkpoint_step_) {
    kept += fmt::format("\nThe last good checkpoint is {}, of step {}.", files_.checkpoint.working_path().string(),
                        *checkpoint_step_);
  }
  return kept;
}

void finish_checkpoint(ResultFile& checkpoint) {
  const fs::path draft = checkpoint.draft_path();
  if (!checkpoint.replaces() || !is_present(draft)) return;
  remove_file(previous_checkpoint(checkpoint.path()));
  checkpoint.finish();
  if (is_present(previous_checkpoint(draft)))
    move_file(previous_checkpoint(draft), previous_checkpoint(checkpoint.path()));
}

}  // namespace millrace::detail
