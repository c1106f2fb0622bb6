#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

// The words and numbers of blank-separated text.

namespace millrace::potential::detail {

/// Replaces `fields` by the pieces of a line between blanks, tabs and no-break spaces.
void split_fields(std::string_view line, std::vector<std::string_view>& fields);

/// Equal but for the case of ASCII letters.
bool same_word(std::string_view a, std::string_view b);

/// Whether `text` contains `word`, which is in lower case, in any letter case.
bool mentions_word(std::string_view text, std::string_view word);

/// Of T, true, 1 or their opposites. Throws an InputError about `what` for anything else.
bool truth_of(std::string_view word, std::string_view what);

/// A finite number that is the whole field, also with a plus sign, a typeset minus or Fortran's D exponent.
std::optional<double> finite_number(std::string_view field);
std::optional<std::int64_t> whole_number(std::string_view field);

}  // namespace millrace::potential::detail
