#pragma once

#include <optional>
#include <string_view>
#include <vector>

namespace millrace::potential::detail {

/// The key=value pairs on the second line of an extended XYZ frame. It refers to the line, which must outlive it.
/// Failures are InputErrors that name no file.
class XyzComment {
 public:
  struct Pair {
    std::string_view key;
    std::string_view value;  ///< Without its quotes.
    std::string_view text;   ///< The whole pair.
  };

  explicit XyzComment(std::string_view line);

  [[nodiscard]] const std::vector<Pair>& pairs() const { return pairs_; }

  /// Letter case counts only between keys that differ in nothing else.
  [[nodiscard]] std::optional<std::string_view> find(std::string_view key) const;
  /// The items of a value, between blanks, brackets and commas. Empty if there is no such key.
  [[nodiscard]] std::vector<std::string_view> items(std::string_view key) const;
  /// Those items as numbers, of which there must be `count` or `other_count`.
  [[nodiscard]] std::vector<double> numbers(std::string_view key, std::size_t count, std::size_t other_count = 0) const;

 private:
  std::vector<Pair> pairs_;
};

}  // namespace millrace::potential::detail
