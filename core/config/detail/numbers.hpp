#pragma once

#include <charconv>
#include <optional>
#include <string_view>

namespace millrace::detail {

/// The number that all of `text` spells, whatever the locale. A real one may be infinite or NaN.
template <class Number, class... Base>
std::optional<Number> number_in(std::string_view text, Base... base) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number, base...);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return number;
}

/// The same, where a plus sign may come first.
template <class Number>
std::optional<Number> signed_number_in(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  return number_in<Number>(text);
}

}  // namespace millrace::detail
