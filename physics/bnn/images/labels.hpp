#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace millrace::bnn::detail {

/// Goes once through a file of class numbers. Every failure is an InputError.
class Labels {
 public:
  virtual ~Labels() = default;

  virtual std::optional<std::int64_t> next() = 0;
  /// The start of a message about the latest label.
  virtual std::string place() const = 0;
  /// The picture file that the latest label stands beside, if any.
  virtual std::string image() const { return {}; }
};

/// An IDX or .npy file of numbers or of one-hot rows, or a table as text.
std::unique_ptr<Labels> open_labels(const std::filesystem::path& file);
/// Refuses a table in which more than one column could hold the labels.
std::unique_ptr<Labels> open_text_labels(const std::filesystem::path& file);

/// What its name says of a column: "label", "coarse_label", "image_id", "fold", or anything else.
enum class ColumnRole : std::uint8_t { label, kind_of_label, id, no_label, unknown };
ColumnRole role_of_column(std::string_view name);

/// Whether it is text whose lines have a path before the number.
bool lists_paths(const std::filesystem::path& file);

}  // namespace millrace::bnn::detail
