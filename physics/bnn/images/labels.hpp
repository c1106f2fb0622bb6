#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>

namespace millrace::bnn::detail {

/// Goes once through a file of class numbers. Every failure is an InputError.
class Labels {
 public:
  virtual ~Labels() = default;

  virtual std::optional<std::int64_t> next() = 0;
  /// The start of a message about the latest label.
  virtual std::string place() const = 0;
};

/// An IDX or .npy file of numbers or of one-hot rows, or text with a number at the end of each line.
std::unique_ptr<Labels> open_labels(const std::filesystem::path& file);

/// Whether it is text whose lines have a path before the number.
bool lists_paths(const std::filesystem::path& file);

}  // namespace millrace::bnn::detail
