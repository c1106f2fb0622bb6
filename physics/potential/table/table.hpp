#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace millrace::potential::detail {

struct Column {
  std::string name;
  std::vector<double> values;
  /// If not empty, why the values cannot be used, as a whole message.
  std::string fault{};
  /// False for a column of labels, in which no cell is a number.
  bool has_numbers = true;
  /// Most cells that are not numbers hold one with something else, such as a unit.
  bool has_quantities = false;
  /// Every value is missing.
  bool is_empty = false;
  /// If asked for: the cells as they were written, each followed by a line feed.
  std::string text{};
};

/// Columns of one length. A bad cell matters only if its column is used.
struct Table {
  std::string source;
  std::vector<Column> columns;
  /// What was left out in reading, as sentences for the user.
  std::vector<std::string> notes{};

  std::int64_t rows() const { return std::ssize(columns.front().values); }

  /// The column of that name or else, ignoring letter case, the only one; null if none. Throws InputError if several.
  const Column* find(std::string_view name) const;
  /// Likewise, but throws InputError if there is none or it has a fault. `role` says who wants it.
  const Column& require(std::string_view name, std::string_view role) const;
};

}  // namespace millrace::potential::detail
