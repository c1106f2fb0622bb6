#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "core/config/config.hpp"
#include "core/driver/detail/targets.hpp"
#include "physics/potential/nep/model.hpp"
#include "physics/potential/session/assessment.hpp"
#include "physics/potential/session/history.hpp"

namespace millrace::potential::detail {

/// The files of a training run, for rank 0. Each is replaced at once, and only by a run that ends well or is stopped.
class Outputs {
 public:
  /// Creates the folder of the reports. Throws InputError if a file cannot be written, or is one of the run's others.
  Outputs(const Config& config, bool has_test_set);

  /// Stand for the places of the model and of the reports.
  [[nodiscard]] std::uint64_t model_place() const;
  [[nodiscard]] std::uint64_t reports_place() const;
  /// Throw InputError if a file is in the way.
  void require_no_model() const;
  void require_no_reports() const;

  [[nodiscard]] const std::filesystem::path& model() const { return model_; }
  [[nodiscard]] const std::filesystem::path& reports() const { return reports_; }
  [[nodiscard]] std::filesystem::path loss_record() const { return beside_model(".loss.csv"); }
  [[nodiscard]] std::filesystem::path dimer_curves() const { return beside_model(".dimers.csv"); }

  /// The run so far, under names that end in .partial.
  void write_drafts(const NepModel& model, const History& history) const;
  void write_model(const NepModel& model, const History& history) const;
  void write_dimers(const std::string& csv) const;
  /// `set` is "train" or "test".
  void write_comparison(const char* set, const Comparison::Files& files) const;

 private:
  [[nodiscard]] std::filesystem::path beside_model(const char* ending) const;
  [[nodiscard]] std::filesystem::path report(const std::string& name) const;
  [[nodiscard]] std::vector<millrace::detail::NamedFile> report_files() const;

  std::filesystem::path model_, reports_;  // Empty if not wanted.
  bool has_test_set_, trains_, overwrite_;
};

}  // namespace millrace::potential::detail
