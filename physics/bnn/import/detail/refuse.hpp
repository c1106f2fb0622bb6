#pragma once

#include <string>
#include <string_view>

#include "core/error.hpp"
#include "core/text.hpp"

namespace millrace::bnn::detail {

template <class... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  throw InputError(concat(parts...));
}

/// Text from a file, made fit for a message: short, in quotes and without control characters.
inline std::string in_quotes(std::string_view text) {
  constexpr std::size_t longest = 120;
  std::string result = "\"";
  for (const char letter : text.substr(0, longest)) result += letter >= ' ' && letter <= '~' ? letter : '?';
  return result + (text.size() > longest ? "...\"" : "\"");
}

}  // namespace millrace::bnn::detail
