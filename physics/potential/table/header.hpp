#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "physics/potential/table/csv_reader.hpp"
#include "physics/potential/table/records.hpp"

namespace millrace::potential::detail {

/// Places among the first records of a file.
struct TableStart {
  std::optional<std::size_t> header;
  std::size_t first_row = 0;
};

/// Units in brackets, or a rule of dashes.
bool is_units_row(const Record& record);

/// Throws InputError if there are no rows of numbers, or if the first could as well be the header.
TableStart find_start(const std::vector<Record>& first, const CsvOptions& options, const Records& file);

}  // namespace millrace::potential::detail
