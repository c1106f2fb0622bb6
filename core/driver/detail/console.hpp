#pragma once

#include <string>
#include <string_view>

namespace millrace::detail {

/// Writes to standard output or standard error at once. A closed pipe does not end a run.
void print_result(std::string_view text);
void print_message(std::string_view text);
/// One line on standard error, starting with "note: ".
void notice(std::string_view sentence);

/// Three digits in a unit that suits the size: "1.25 ms", "36 min", "1200 days".
std::string duration_text(double seconds);
/// "12.6 MB"
std::string bytes_text(double bytes);

}  // namespace millrace::detail
