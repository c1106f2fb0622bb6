#include "core/io/detail/csv_text.hpp"

#include <fmt/format.h>

#include <iterator>

namespace millrace::detail {

void append_csv_cell(std::string& line, std::string_view text) {
  const bool quoted = text.find_first_of(",;|\t\r\n\"#") != std::string::npos;
  if (quoted) line += '"';
  // A spreadsheet would run a cell that starts like a formula. Our reader drops the blank again.
  if (text.find_first_of("=+-@\t\r") == 0) line += ' ';
  for (const char letter : text) line.append(letter == '"' ? 2 : 1, letter);
  if (quoted) line += '"';
}

std::string csv_header(const std::vector<std::string>& names) {
  std::string line;
  for (const std::string& name : names) {
    if (&name != names.data()) line += ',';
    append_csv_cell(line, name);
  }
  return line + '\n';
}

void append_number(std::string& text, double value) { fmt::format_to(std::back_inserter(text), "{}", value); }

}  // namespace millrace::detail
