#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/driver/detail/schedule.hpp"

namespace millrace::detail {

/// One netCDF file of a run, as its settings describe it.
struct OutputFile {
  std::string key;    ///< That names the file, such as "output.daily.file".
  std::string table;  ///< Whose keys `precision` and `compression` apply.
  Cadence cadence{};
  /// Each record is a mean that ends at its step. A job that ends within a mean records what there is, and the next
  /// record replaces that one.
  bool means = false;
  double first_sample = 0;  ///< The time before which there is no mean.

  [[nodiscard]] bool record_due(std::int64_t step, const Schedule& schedule) const;
};

/// Declares the keys of the tables [output] and [output.NAME].
void describe_output_keys(Schema& schema);

/// Those of these tables that name a file, in the same order on all ranks.
std::vector<OutputFile> chosen_outputs(const Config& config);

}  // namespace millrace::detail
