#pragma once

#include <initializer_list>
#include <string_view>
#include <vector>

namespace millrace::potential::detail {

/// The columns that the key Properties of an extended XYZ frame lists. It refers to the text, which must outlive it.
/// Failures are InputErrors that name no file.
class XyzProperties {
 public:
  struct Property {
    std::string_view name, kind;
    std::size_t first = 0, width = 0;
  };

  explicit XyzProperties(std::string_view text);

  [[nodiscard]] std::size_t total_width() const { return total_; }

  /// Removes all that have one of the names, and returns them in the order of the names.
  std::vector<Property> take(std::initializer_list<std::string_view> names, std::size_t width,
                             std::size_t other_width = 0);
  [[nodiscard]] const std::vector<Property>& rest() const { return rest_; }

 private:
  std::vector<Property> rest_;
  std::size_t total_ = 0;
};

}  // namespace millrace::potential::detail
