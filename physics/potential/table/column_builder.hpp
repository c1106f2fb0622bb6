#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "physics/potential/table/csv_reader.hpp"
#include "physics/potential/table/records.hpp"

namespace millrace::potential::detail {

/// Gathers a column's numbers before the decimal mark is known. 1,234 and 1.234 are doubtful until then.
class ColumnBuilder {
 public:
  ColumnBuilder(std::string name, const CsvOptions& options)
      : column_{std::move(name), {}, {}, false}, options_(options) {}

  void add(const std::string& cell, std::int64_t line, const Records& records);

  /// Whether the cell is about the sum, or the mean, of all numbers so far or of those of the present group.
  bool is_summed_up_by(const std::string& cell, bool mean) const;
  void end_group() { group_ = {}; }

  bool has_numbers() const { return column_.has_numbers; }
  bool has_words() const { return words_ > 0; }

  /// `of_file` is what the other columns show, if they agree. Without any evidence, a point is a decimal point unless
  /// the file is of the kind that decimal commas come in.
  Column finish(DecimalMark of_file, bool commas_likely);

  bool shows_point = false;
  bool shows_comma = false;

 private:
  /// With a decimal point, and with a decimal comma.
  struct Sums {
    std::array<double, 2> values{};
    std::array<double, 2> magnitudes{};
    double count = 0;
  };

  bool sound() const { return column_.fault.empty(); }

  Column column_;
  const CsvOptions& options_;
  /// Rows, and their values if the mark is a comma.
  std::vector<std::pair<std::size_t, double>> doubtful_;
  std::string first_doubt_;
  bool doubts_a_comma_ = false;
  std::int64_t words_ = 0;
  std::int64_t quantities_ = 0;
  Sums all_;
  Sums group_;
};

}  // namespace millrace::potential::detail
