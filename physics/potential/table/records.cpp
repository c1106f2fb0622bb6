#include "physics/potential/table/records.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/config/detail/words.hpp"
#include "core/error.hpp"
#include "physics/potential/table/cells.hpp"

namespace millrace::potential::detail {

using millrace::detail::trim;

namespace {

/// A spreadsheet's error value is none.
bool is_comment(std::string_view line) {
  line = trim(line);
  for (const char* error : {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"}) {
    if (line.starts_with(error)) return false;
  }
  return line.starts_with('#');
}

}  // namespace

int Record::filled() const {
  return static_cast<int>(std::count_if(cells.begin(), cells.end(), [](const auto& cell) { return !cell.empty(); }));
}

int Record::numbers() const {
  const auto is_number = [](const std::string& cell) { return parse_number(cell, '.') || parse_number(cell, ','); };
  return static_cast<int>(std::count_if(cells.begin(), cells.end(), is_number));
}

Records::Records(const std::filesystem::path& path) : reader_(path) {
  for (std::size_t bytes = 0; ahead_.size() < lines_examined && bytes < bytes_examined;) {
    std::optional<Line> line = read_line();
    if (!line) break;
    bytes += line->text.size();
    ahead_.push_back(std::move(*line));
  }
  separator_ = find_separator();
}

std::string Records::place(std::int64_t line) const { return fmt::format("{}:{}: ", reader_.name(), line); }

std::optional<Records::Line> Records::read_line() {
  while (const std::optional<std::string_view> text = reader_.next()) {
    if (text->find('\0') != std::string_view::npos) reader_.refuse("this is not text; save a workbook as CSV");
    if (!trim(*text).empty()) return Line{reader_.line_number(), as_utf8(*text)};
  }
  return std::nullopt;
}

std::optional<Records::Line> Records::next_line() {
  if (ahead_.empty()) return read_line();
  Line line = std::move(ahead_.front());
  ahead_.pop_front();
  return line;
}

/// Whether most lines with a digit fall into several cells, among them a number.
bool Records::splits_into_columns(char separator) const {
  int split = 0;
  int with_digits = 0;
  Record record;
  for (const Line& line : ahead_) {
    if (is_comment(line.text)) continue;
    const std::size_t digit = line.text.find_first_of("0123456789");
    split_cells(line.text, separator, record.cells);
    const bool sound = record.filled() > 1 && record.numbers() > 0;
    split += sound ? 1 : 0;
    with_digits += digit != std::string::npos ? 1 : 0;
  }
  return 2 * split > with_digits;
}

/// Lines such as 0,5 under a single name.
bool Records::is_one_column_with_decimal_commas() const {
  const auto is_number = [](const Line& line) { return parse_number(trim(line.text), ',').has_value(); };
  const auto first = std::find_if(ahead_.begin(), ahead_.end(), is_number);
  return first != ahead_.begin() && first != ahead_.end() && (first - 1)->text.find(',') == std::string::npos &&
         std::all_of(first, ahead_.end(), is_number);
}

char Records::find_separator() {
  if (ahead_.empty()) return nothing_separates;
  std::string_view first = ahead_.front().text;
  if (first.starts_with('"')) first.remove_prefix(1);
  if (first.size() > 4 && millrace::detail::lower_case(first.substr(0, 4)) == "sep=") {
    const char declared = first[4];
    ahead_.pop_front();
    return declared;
  }
  if (is_one_column_with_decimal_commas()) return nothing_separates;
  // A comma may be a decimal mark, and a blank padding, so they come last.
  for (const char separator : {';', '\t', '|', ',', blanks_separate}) {
    if (splits_into_columns(separator)) return separator;
  }
  for (const char separator : {';', '\t', ','}) {
    if (ahead_.back().text.find(separator) != std::string::npos) return separator;
  }
  return nothing_separates;
}

std::optional<Record> Records::next() {
  while (std::optional<Line> line = next_line()) {
    Record record{line->number, {}, is_comment(line->text)};
    if (record.comment) line->text.erase(line->text.find('#'), 1);
    constexpr int most_lines_in_a_cell = 1000;
    for (int lines = 1; !split_cells(line->text, separator_, record.cells) && !record.comment; ++lines) {
      const bool has_room =
          lines < most_lines_in_a_cell && line->text.size() < millrace::detail::LineReader::longest_line;
      const std::optional<Line> more = has_room ? next_line() : std::nullopt;
      if (!more) throw InputError(place(record.line) + "a quote is never closed");
      (line->text += ' ') += more->text;
    }
    while (!record.cells.empty() && record.cells.back().empty()) record.cells.pop_back();
    if (record.cells.size() > most_columns && !record.comment) {
      throw InputError(fmt::format("{}a table has at most {} columns", place(record.line), most_columns));
    }
    if (!record.cells.empty()) return record;
  }
  return std::nullopt;
}

}  // namespace millrace::potential::detail
