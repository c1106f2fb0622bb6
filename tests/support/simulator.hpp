#pragma once

#include <cstdlib>
#include <string_view>

namespace millrace::test {

/// Whether this is the usual run under tests/cudasim, which leaves minutes of work to `./bootstrap test --cuda --long`.
inline bool is_short_simulation() {
  const char* const is_long = std::getenv("MILLRACE_LONG_TESTS");
  return std::getenv("CUDASIM_ACTIVE") != nullptr && (is_long == nullptr || std::string_view(is_long) != "1");
}

}  // namespace millrace::test
