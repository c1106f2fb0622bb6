#include "core/driver/detail/output_store.hpp"

#include <fmt/format.h>

#include <array>
#include <utility>

#include "core/driver/detail/console.hpp"
#include "core/driver/detail/output_contents.hpp"
#include "core/driver/detail/wall_clock.hpp"

namespace millrace::detail {
namespace {

constexpr double seconds_between_commits = 1;
constexpr const char* provisional_attribute = "millrace_provisional_step";

std::int64_t provisional_step_in(const Attributes& attributes) {
  for (const Attribute& attribute : attributes) {
    const auto* step = std::get_if<std::int64_t>(&attribute.value);
    if (attribute.name == provisional_attribute && step != nullptr) return *step;
  }
  return -1;
}

}  // namespace

OutputStore::OutputStore(OutputTarget target, const RecordLayout& layout, const std::string& run_id,
                         std::int64_t first_step)
    : target_(std::move(target)),
      file_(target_.plan.appends ? RecordFile::reopen(target_.result.working_path(), layout)
                                 : RecordFile::create(target_.result.working_path(), layout, run_id)),
      provisional_step_(provisional_step_in(file_->contents().attributes)),
      uncommitted_(target_.plan.appends || target_.file.means) {  // A first mean may be long in coming.
  if (target_.plan.appends) {
    const std::size_t before = file_->contents().steps.size();
    file_->keep_through(first_step);
    committed_records_ = std::ssize(file_->contents().steps);
    if (file_->contents().steps.size() < before)
      notice(
          fmt::format("dropped the records after step {} from {}", first_step, target_.result.working_path().string()));
    file_->set_attributes(layout.attributes);
  }
  marked_checkpointed_ = first_step > 0;
  if (marked_checkpointed_) file_->set_attributes({{checkpointed_attribute, std::int64_t{1}}});
}

void OutputStore::begin_record() {
  const std::vector<std::int64_t>& steps = file_->contents().steps;
  if (steps.empty() || steps.back() != provisional_step_) return;
  file_->keep_through(provisional_step_ - 1);
  committed_records_ = std::ssize(steps);
}

void OutputStore::write(const StoredField& field, Slab slab, const void* data) {
  file_->write(field.info.name, slab, field.array.type, data);
}

void OutputStore::end_record(const RecordStamp& stamp) {
  double time = stamp.clock.time;
  if (stamp.mean_over) {
    const std::array bounds{stamp.mean_over->begin, stamp.mean_over->end};
    file_->write(time_bounds_name, {0, 2}, ElementType::float64, bounds.data());
    time = (bounds[0] + bounds[1]) / 2;
    provisional_step_ = stamp.provisional ? stamp.clock.step : -1;
    file_->set_attributes({{provisional_attribute, provisional_step_}});
  }
  file_->end_record(stamp.clock.step, time);
  uncommitted_ = true;
  commit_when_due();
}

void OutputStore::commit_when_due() {
  if (wall_seconds() >= next_commit_) commit();
}

void OutputStore::commit() {
  if (!uncommitted_) return;
  file_->commit();
  uncommitted_ = false;
  committed_records_ = std::ssize(file_->contents().steps);
  next_commit_ = wall_seconds() + seconds_between_commits;
}

void OutputStore::mark_checkpointed() {
  if (std::exchange(marked_checkpointed_, true)) return;
  file_->set_attributes({{checkpointed_attribute, std::int64_t{1}}});
  uncommitted_ = true;
}

void OutputStore::close(bool finished) {
  file_.reset();
  if (finished) target_.result.finish();
}

std::string OutputStore::abandon() {
  try {
    if (file_) commit();
  } catch (const std::exception&) {
    uncommitted_ = false;  // The file itself has failed, and stays as of its last commit.
  }
  file_.reset();
  if (committed_records_ == 0) return {};
  return target_.result.kept(fmt::format("The records so far ({})", committed_records_));
}

}  // namespace millrace::detail
