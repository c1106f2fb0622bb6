#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace millrace::potential::detail {

/// The separator that stands for any run of blanks and tabs.
inline constexpr char blanks_separate = ' ';
/// For a table of one column.
inline constexpr char nothing_separates = '\n';

/// Unquotes and trims the cells of a record. Returns false if it ends inside quotes, and so goes on in the next line.
bool split_cells(std::string_view record, char separator, std::vector<std::string>& cells);

/// A finite number with this decimal mark, '.' or ','. The other mark, a blank or an apostrophe may group thousands.
std::optional<double> parse_number(std::string_view cell, char decimal_mark);

/// The text itself if it is UTF-8; otherwise it is taken for Latin-1, as Windows spreadsheets save it.
std::string as_utf8(std::string_view text);

}  // namespace millrace::potential::detail
