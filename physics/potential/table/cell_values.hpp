#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace millrace::potential::detail {

/// A finite number with this decimal mark, '.' or ','. The other mark, a blank or an apostrophe may group thousands.
std::optional<double> parse_number(std::string_view cell, char decimal_mark);

/// With either mark.
bool is_number(std::string_view cell);
/// Spelt with digits alone.
bool is_integer(std::string_view cell);
/// Empty, or a word such as NA.
bool is_missing(std::string_view cell);
/// A number, perhaps with more around it: 2 eV, <0.1, $5, 1.2(3).
bool is_quantity(std::string_view cell);

/// What a column's name says of it. A counter, such as "index" or no name at all, may also be a measured quantity.
enum class NameKind { identifier, counter, remark, other };
NameKind kind_of_name(std::string_view name);

}  // namespace millrace::potential::detail
