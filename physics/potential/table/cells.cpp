#include "physics/potential/table/cells.hpp"

#include "core/config/detail/numbers.hpp"

#include <algorithm>

namespace millrace::potential::detail {
namespace {

constexpr std::string_view no_break_space = "\xC2\xA0";
constexpr std::string_view narrow_space = "\xE2\x80\xAF";
constexpr std::string_view thin_space = "\xE2\x80\x89";
constexpr std::string_view zero_width_space = "\xE2\x80\x8B";
constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
constexpr std::string_view minus_sign = "\xE2\x88\x92";
constexpr std::string_view apostrophe = "\xE2\x80\x99";

bool skip(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

std::string_view without_padding(std::string_view text) {
  for (std::size_t before = 0; before != text.size();) {
    before = text.size();
    for (const std::string_view blank : {{" "}, {"\t"}, {"\x1A"}, no_break_space, zero_width_space, byte_order_mark}) {
      skip(text, blank);
      if (text.ends_with(blank)) text.remove_suffix(blank.size());
    }
  }
  return text;
}

/// Takes a quoted text whose opening quote is gone. False if it is not closed.
bool take_quoted(std::string_view& rest, std::string& cell) {
  for (std::size_t quote = rest.find('"'); quote != std::string_view::npos; quote = rest.find('"')) {
    cell += rest.substr(0, quote);
    rest.remove_prefix(quote + 1);
    if (!skip(rest, "\"")) return true;
    cell += '"';
  }
  return false;
}

std::size_t take_digits(std::string_view& text, std::string& plain) {
  const std::size_t count = std::min(text.find_first_not_of("0123456789"), text.size());
  plain += text.substr(0, count);
  text.remove_prefix(count);
  return count;
}

/// Moves the digits before the decimal mark to `plain`. False if they are grouped, but not in thousands.
bool take_whole_part(std::string_view& text, char decimal_mark, std::string& plain) {
  const bool leading_zero = text.starts_with('0');
  const std::size_t leading = take_digits(text, plain);
  const std::string_view other_mark = decimal_mark == '.' ? "," : ".";
  for (const std::string_view mark : {other_mark, {" "}, {"'"}, no_break_space, narrow_space, thin_space, apostrophe}) {
    if (!text.starts_with(mark)) continue;
    if (leading_zero || leading == 0 || leading > 3) return false;
    while (skip(text, mark)) {
      if (take_digits(text, plain) != 3) return false;
    }
    return text.find_first_of("eEdD") == std::string_view::npos;
  }
  return true;
}

bool is_utf8(std::string_view text) {
  int expected = 0;
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    const bool continues = (byte & 0xC0) == 0x80;
    if (continues != (expected > 0) || byte > 0xF4) return false;
    expected = continues ? expected - 1 : byte >= 0xF0 ? 3 : byte >= 0xE0 ? 2 : byte >= 0xC0 ? 1 : 0;
  }
  return expected == 0;
}

}  // namespace

bool split_cells(std::string_view record, char separator, std::vector<std::string>& cells) {
  cells.clear();
  const std::string_view separators = separator == blanks_separate ? " \t" : std::string_view(&separator, 1);
  if (separator == blanks_separate) record = without_padding(record);
  for (std::string cell;; cell.clear()) {
    record.remove_prefix(std::min(record.find_first_not_of(separator == '\t' ? " " : " \t"), record.size()));
    // ="1.5" is how exports keep a spreadsheet from reformatting a cell.
    if ((skip(record, "\"") || skip(record, "=\"")) && !take_quoted(record, cell)) return false;
    const std::size_t end = separator == nothing_separates ? std::string_view::npos : record.find_first_of(separators);
    cell += record.substr(0, end);
    cells.emplace_back(without_padding(cell));
    if (end == std::string_view::npos) return true;
    record.remove_prefix(end + 1);
  }
}

std::optional<double> parse_number(std::string_view cell, char decimal_mark) {
  std::string plain;
  skip(cell, "'");
  if (skip(cell, "-") || skip(cell, minus_sign)) {
    plain = "-";
  } else {
    skip(cell, "+");
  }
  const bool percent = cell.ends_with('%');
  if (percent) cell = without_padding(cell.substr(0, cell.size() - 1));
  if (!take_whole_part(cell, decimal_mark, plain)) return std::nullopt;
  if (skip(cell, {&decimal_mark, 1})) take_digits(cell, plain += '.');
  if (cell.find_first_of("eEdD") == 0) (plain += 'e') += cell.substr(1);
  if (!cell.empty() && cell.find_first_of("eEdD") != 0) return std::nullopt;
  const std::optional<double> value = millrace::detail::number_in<double>(plain);
  return value && percent ? *value / 100 : value;
}

std::string as_utf8(std::string_view text) {
  if (is_utf8(text)) return std::string(text);
  std::string converted;
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    if (byte >= 0x80) converted += static_cast<char>(0xC0 | byte >> 6);
    converted += static_cast<char>(byte < 0x80 ? byte : 0x80 | (byte & 0x3F));
  }
  return converted;
}

}  // namespace millrace::potential::detail
