#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace millrace::detail {

/// ASCII letters only, whatever the locale.
std::string lower_case(std::string_view text);

std::string_view trim(std::string_view text);

/// Users' text for a message: in quotes, on one line, and cut short if it is long.
std::string cite(std::string_view text);

/// The candidate that `word` most likely was meant to be, or "" if none is close.
std::string nearest_word(std::string_view word, const std::vector<std::string>& candidates);

/// `; did you mean "x"?`, or "" if no candidate is close.
std::string suggestion(std::string_view word, const std::vector<std::string>& candidates);

}  // namespace millrace::detail
