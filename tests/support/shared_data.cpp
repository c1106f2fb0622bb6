#include "tests/support/shared_data.hpp"

#include <cstdlib>
#include <string_view>

namespace millrace::test {

std::filesystem::path shared_path(const std::filesystem::path& relative) {
  const char* folder = std::getenv("MILLRACE_SHARED");
  return std::filesystem::path(folder != nullptr ? folder : MILLRACE_DEFAULT_SHARED) / relative;
}

bool shared_data_required() {
  const char* value = std::getenv("MILLRACE_REQUIRE_SHARED");
  return value != nullptr && std::string_view(value) == "1";
}

}  // namespace millrace::test
