#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace millrace::detail {

/// Takes `prefix` off the text, if it begins with it.
bool skip(std::string_view& text, std::string_view prefix);

/// The separator that stands for any run of blanks and tabs.
inline constexpr char blanks_separate = ' ';
/// For a table of one column.
inline constexpr char nothing_separates = '\n';

/// Without the blanks, visible or not, that spreadsheets and web pages leave around a cell.
std::string_view without_padding(std::string_view text);

/// Unquotes and trims the cells of a record. Returns false if it ends inside quotes, and so goes on in the next line.
bool split_cells(std::string_view record, char separator, std::vector<std::string>& cells);

/// The words of a column's name in lower case: "sampleID" and "Sample id" both give sample, id.
std::vector<std::string> words_of_name(std::string_view name);

}  // namespace millrace::detail
