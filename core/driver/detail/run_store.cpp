#include "core/driver/detail/run_store.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "core/build_config.hpp"
#include "core/driver/detail/console.hpp"
#include "core/driver/detail/targets.hpp"
#include "core/driver/detail/wall_clock.hpp"

namespace millrace::detail {
namespace {

namespace fs = std::filesystem;

constexpr double seconds_between_commits = 1;

RecordVariable variable_of(const StoredField& field, ElementType real_type) {
  const FieldInfo& info = field.info;
  const bool is_real = field.array.type == ElementType::float32 || field.array.type == ElementType::float64;
  RecordVariable variable{.name = info.name,
                          .type = is_real ? real_type : field.array.type,
                          .per_record = info.output == Output::every_record};
  for (const Axis& axis : info.axes) variable.dimensions.push_back(axis.dimension);
  if (!info.units.empty()) variable.attributes.push_back({"units", info.units});
  if (!info.long_name.empty()) variable.attributes.push_back({"long_name", info.long_name});
  if (!info.standard_name.empty()) variable.attributes.push_back({"standard_name", info.standard_name});
  variable.attributes.insert(variable.attributes.end(), info.attributes.begin(), info.attributes.end());
  return variable;
}

RecordLayout layout_of(const Invocation& call, const State& state) {
  const bool single = call.config.text("output.precision") == "single";
  RecordLayout layout;
  std::set<std::string> used;
  for (const StoredField& field : state.fields()) {
    if (field.info.output == Output::none) continue;
    layout.variables.push_back(variable_of(field, single ? ElementType::float32 : ElementType::float64));
    for (const Axis& axis : field.info.axes) used.insert(axis.dimension);
  }
  for (const Dimension& dimension : state.dimensions()) {
    if (used.contains(dimension.name) || !dimension.coordinates.empty()) layout.dimensions.push_back(dimension);
  }
  layout.attributes = {{"source", call.app + " " MILLRACE_VERSION},
                       {"millrace_version", std::string(MILLRACE_VERSION)},
                       {"millrace_settings", call.config.to_toml()}};
  layout.attributes.insert(layout.attributes.end(), state.attributes().begin(), state.attributes().end());
  return layout;
}

}  // namespace

RunStore::RunStore(const Invocation& call, const State& state, RunFiles files, std::int64_t first_step)
    : files_(std::move(files)),
      replaced_checkpoint_(resolved(files_.checkpoint).string() + ".replaced"),
      header_{call.app, MILLRACE_VERSION, files_.run_id, call.config.to_toml()} {
  for (const StoredField& field : state.fields()) {
    if (field.info.checkpoint) checkpoint_fields_.push_back(checkpoint_field(field));
  }
  if (files_.plan.first_checkpointed) checkpoint_step_ = first_step;
  if (!files_.plan.has_output) return;
  // The job that set it aside was killed.
  old_checkpoint_aside_ =
      files_.plan.first_checkpointed && files_.records != files_.output && is_present(replaced_checkpoint_);

  const RecordLayout layout = layout_of(call, state);
  output_ = files_.plan.appends ? RecordFile::reopen(files_.records, layout)
                                : RecordFile::create(files_.records, layout, files_.run_id);
  if (files_.plan.appends) {
    const std::size_t before = output_->contents().steps.size();
    output_->keep_through(first_step);
    committed_records_ = std::ssize(output_->contents().steps);
    if (output_->contents().steps.size() < before) {
      notice(fmt::format("dropped the records after step {} from {}", first_step, files_.records.string()));
    }
    output_->set_attributes(layout.attributes);
    uncommitted_ = true;
  }
  if (first_step > 0) output_->set_attributes({{checkpointed_attribute, std::int64_t{1}}});
  marked_checkpointed_ = first_step > 0;
}

void RunStore::write_output(const StoredField& field, Slab slab, const void* data) {
  output_->write(field.info.name, slab, field.array.type, data);
}

void RunStore::end_record(const Clock& clock) {
  output_->end_record(clock.step, clock.time);
  uncommitted_ = true;
  commit_when_due();
}

void RunStore::commit_when_due() {
  if (wall_seconds() >= next_commit_) commit();
}

void RunStore::commit() {
  if (!uncommitted_) return;
  output_->commit();
  uncommitted_ = false;
  committed_records_ = std::ssize(output_->contents().steps);
  next_commit_ = wall_seconds() + seconds_between_commits;
}

void RunStore::begin_checkpoint(const Position& position) {
  commit();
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
  if (!output_ || marked_checkpointed_) return;
  output_->set_attributes({{checkpointed_attribute, std::int64_t{1}}});
  marked_checkpointed_ = true;
  uncommitted_ = true;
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
  commit();
  output_.reset();
  if (files_.records != files_.output) move_file(files_.records, files_.output);
  old_checkpoint_aside_ = false;
  std::error_code ignored;
  if (checkpoint_step_) fs::remove(replaced_checkpoint_, ignored);
}

std::string RunStore::abandon() {
  checkpoint_.reset();
  try {
    if (output_) commit();
  } catch (const std::exception&) {
    uncommitted_ = false;  // The output itself has failed, and stays as of its last commit.
  }
  output_.reset();
  std::string kept;
  if (committed_records_ > 0) {
    kept += fmt::format("\nThe records so far ({}) are in {}", committed_records_, files_.records.string());
    kept += files_.records == files_.output ? "." : fmt::format("; {} is unchanged.", files_.output.string());
  }
  if (std::exchange(old_checkpoint_aside_, false)) kept += bring_old_checkpoint_back();
  if (checkpoint_step_) {
    kept += fmt::format("\nThe last good checkpoint is {}, of step {}.", files_.checkpoint.string(), *checkpoint_step_);
  }
  return kept;
}

}  // namespace millrace::detail
