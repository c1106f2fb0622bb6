#include "physics/potential/md/numeric_columns.hpp"

#include <algorithm>
#include <set>

#include "physics/potential/structures/fields.hpp"

namespace millrace::potential::detail::md {
namespace {

std::optional<double> value_of(std::string_view cell) {
  if (same_word(cell, "T") || same_word(cell, "true")) return 1;
  if (same_word(cell, "F") || same_word(cell, "false")) return 0;
  return finite_number(cell);
}

/// Empty unless all are numbers.
std::vector<double> values_of(const OtherColumns& columns, std::size_t first, std::size_t width) {
  std::vector<double> values;
  std::vector<std::string_view> cells;
  for (const std::string& row : columns.rows) {
    split_fields(row, cells);
    for (std::size_t i = first; i < first + width; ++i) {
      const std::optional<double> value = value_of(cells[i]);
      if (!value) return {};
      values.push_back(*value);
    }
  }
  return values;
}

}  // namespace

void for_each_numeric_column(
    const System& system, const std::function<void(const OtherColumns::Heading&, const std::vector<double>&)>& visit) {
  std::set<std::string> names{"", "."};
  std::size_t next = 0;
  for (OtherColumns::Heading heading : system.other_columns.headings) {
    std::vector<double> values = values_of(system.other_columns, next, heading.width);
    next += heading.width;
    std::ranges::replace(heading.name, '/', '_');
    if (values.empty() || same_word(heading.kind, "S") || !names.insert(heading.name).second) continue;
    const std::size_t of_copy = values.size();
    values.resize(system.facts.atoms * heading.width);
    for (std::size_t i = of_copy; i < values.size(); ++i) values[i] = values[i - of_copy];
    visit(heading, values);
  }
}

}  // namespace millrace::potential::detail::md
