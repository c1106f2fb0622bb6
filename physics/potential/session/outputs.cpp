#include "physics/potential/session/outputs.hpp"

#include <fmt/format.h>

#include <system_error>

#include "core/error.hpp"
#include "core/random.hpp"
#include "physics/potential/nep/model_file.hpp"

namespace millrace::potential::detail {
namespace {

namespace fs = std::filesystem;
using millrace::detail::file_setting;
using millrace::detail::NamedFile;
using millrace::detail::resolved;
using millrace::detail::write_text_file;

fs::path draft_of(const fs::path& file) { return file.string() + ".partial"; }

std::uint64_t hash_of(const fs::path& path) {
  std::uint64_t hash = 0;
  for (const char letter : path.string()) hash = millrace::detail::mix_bits(hash ^ static_cast<unsigned char>(letter));
  return hash;
}

void require_absent(const NamedFile& file) {
  if (!millrace::detail::is_present(file.path)) return;
  throw InputError(
      fmt::format("{} exists; choose another {}, or set overwrite=true to replace it", file.path.string(), file.role));
}

}  // namespace

Outputs::Outputs(const Config& config, bool has_test_set)
    : model_(file_setting(config, "output.model")),
      reports_(file_setting(config, "output.reports")),
      has_test_set_(has_test_set),
      trains_(!config.boolean("evaluate_only")),
      overwrite_(config.boolean("overwrite")) {
  std::error_code error;
  if (!reports_.empty()) fs::create_directories(reports_, error);
  if (error) config.reject("output.reports", "cannot make this folder: " + error.message());

  std::vector<NamedFile> files = report_files();
  if (!model_.empty()) {
    files.insert(files.end(), {{"output.model", model_},
                               {"the unfinished model", draft_of(model_)},
                               {"the loss record", loss_record()},
                               {"the dimer curves", dimer_curves()}});
  }
  std::vector<NamedFile> others;
  for (const char* key : {"data.train", "data.test", "model.initial", "model.zbl_file", "summary", "checkpoint.file"}) {
    others.push_back({key, file_setting(config, key)});
  }
  millrace::detail::require_distinct(files, others);
  for (const NamedFile& file : files) millrace::detail::require_writable(file);
}

std::uint64_t Outputs::model_place() const { return hash_of(model_); }
std::uint64_t Outputs::reports_place() const { return hash_of(reports_); }

void Outputs::require_no_model() const {
  if (!overwrite_) require_absent({"output.model", model_});
}

void Outputs::require_no_reports() const {
  if (overwrite_) return;
  for (const NamedFile& file : report_files()) require_absent(file);
}

fs::path Outputs::beside_model(const char* ending) const {
  fs::path stem = model_;
  if (stem.extension() == ".txt") stem.replace_extension();
  return resolved(stem.string() + ending);
}

fs::path Outputs::report(const std::string& name) const { return resolved(reports_ / (name + ".out")); }

std::vector<NamedFile> Outputs::report_files() const {
  std::vector<NamedFile> files;
  if (reports_.empty()) return files;
  if (trains_) files.push_back({"output.reports", report("loss")});
  for (const std::string quantity : {"energy", "force", "virial"}) {
    files.push_back({"output.reports", report(quantity + "_train")});
    if (has_test_set_) files.push_back({"output.reports", report(quantity + "_test")});
  }
  return files;
}

void Outputs::write_drafts(const NepModel& model, const History& history) const {
  if (model_.empty()) return;
  write_text_file(draft_of(model_), nep_text(model));
  write_text_file(draft_of(loss_record()), history.csv());
}

void Outputs::write_model(const NepModel& model, const History& history) const {
  if (!model_.empty()) {
    write_text_file(model_, nep_text(model));
    write_text_file(loss_record(), history.csv());
    std::error_code ignored;
    for (const fs::path& file : {model_, loss_record()}) fs::remove(draft_of(file), ignored);
  }
  if (!reports_.empty()) write_text_file(report("loss"), history.loss_out());
  if (reports_.empty() || has_test_set_ || !overwrite_) return;
  // An earlier run's would pass for this model's.
  std::error_code ignored;
  for (const char* name : {"energy_test", "force_test", "virial_test"}) fs::remove(report(name), ignored);
}

void Outputs::write_dimers(const std::string& csv) const {
  if (!model_.empty()) write_text_file(dimer_curves(), csv);
}

void Outputs::write_comparison(const char* set, const Comparison::Files& files) const {
  write_text_file(report(fmt::format("energy_{}", set)), files.energy);
  write_text_file(report(fmt::format("force_{}", set)), files.force);
  write_text_file(report(fmt::format("virial_{}", set)), files.virial);
}

}  // namespace millrace::potential::detail
