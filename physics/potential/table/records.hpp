#pragma once

#include <cstdint>
#include <deque>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "core/io/detail/line_reader.hpp"

namespace millrace::potential::detail {

/// A row of a CSV file, without empty cells at its end.
struct Record {
  std::int64_t line = 0;
  std::vector<std::string> cells;
  /// It began with #, which is removed.
  bool comment = false;

  int filled() const;
  int numbers() const;
};

/// Splits a CSV file into records that are not empty. The separator is told from the first lines.
class Records {
 public:
  static constexpr std::size_t lines_examined = 400;
  /// Fewer lines are examined once they take this much memory.
  static constexpr std::size_t bytes_examined = 64 << 20;
  static constexpr std::size_t most_columns = 1 << 16;

  explicit Records(const std::filesystem::path& path);

  std::optional<Record> next();
  char separator() const { return separator_; }
  /// "file:line: "
  std::string place(std::int64_t line) const;

 private:
  struct Line {
    std::int64_t number;
    std::string text;
  };

  std::optional<Line> read_line();
  std::optional<Line> next_line();
  bool splits_into_columns(char separator) const;
  bool is_one_column_with_decimal_commas() const;
  char find_separator();

  millrace::detail::LineReader reader_;
  std::deque<Line> ahead_;
  char separator_ = ',';
};

}  // namespace millrace::potential::detail
