#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace millrace::detail {

/// Appends users' text as one cell of a CSV file, in a form that a spreadsheet does not run as a formula.
void append_csv_cell(std::string& line, std::string_view text);
/// One line of such cells.
std::string csv_header(const std::vector<std::string>& names);
/// Appends the shortest text that reads back as the value.
void append_number(std::string& text, double value);

}  // namespace millrace::detail
