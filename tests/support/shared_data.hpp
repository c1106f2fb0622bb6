#pragma once

#include <gtest/gtest.h>

#include <filesystem>

namespace millrace::test {

/// A path in the folder of reference data: $MILLRACE_SHARED, or else `shared` beside the source tree.
std::filesystem::path shared_path(const std::filesystem::path& relative);

/// Whether MILLRACE_REQUIRE_SHARED=1 makes missing reference data a failure.
bool shared_data_required();

}  // namespace millrace::test

/// Skips the test when shared_path(relative) does not exist.
#define MILLRACE_SKIP_WITHOUT_SHARED(relative)                                       \
  do {                                                                               \
    const auto needed_path = ::millrace::test::shared_path(relative);                \
    if (std::filesystem::exists(needed_path)) break;                                 \
    if (::millrace::test::shared_data_required()) FAIL() << "needs " << needed_path; \
    GTEST_SKIP() << "needs " << needed_path;                                         \
  } while (false)
