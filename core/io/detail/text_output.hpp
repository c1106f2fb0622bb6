#pragma once

#include <cstdio>
#include <filesystem>
#include <string_view>

namespace millrace::detail {

/// A text file, written piece by piece, that takes its name only when it is complete. A pipe or a device is written
/// directly. Failures are RunErrors.
class TextOutput {
 public:
  explicit TextOutput(std::filesystem::path path);
  /// Removes what was not committed.
  ~TextOutput();
  TextOutput(const TextOutput&) = delete;
  TextOutput& operator=(const TextOutput&) = delete;

  void append(std::string_view text);
  void commit();

 private:
  [[noreturn]] void fail() const;

  std::filesystem::path path_;
  std::filesystem::path draft_;  // Empty if there is none.
  std::FILE* file_ = nullptr;
  bool nameless_ = false;
};

}  // namespace millrace::detail
