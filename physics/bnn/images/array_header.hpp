#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace millrace::bnn::detail {

/// What an IDX or .npy file says of itself. An item is an entry along the first axis: an image or a label.
struct ArrayHeader {
  static constexpr std::size_t max_bytes = 1 << 16;
  static constexpr std::size_t max_axes = 4;
  static constexpr std::int64_t max_items = std::int64_t{1} << 32;
  static constexpr std::int64_t max_item_size = std::int64_t{1} << 27;

  enum class Kind : std::uint8_t { unsigned_integer, signed_integer, real };

  std::size_t bytes = 0;  ///< of the header itself
  Kind kind = Kind::unsigned_integer;
  int element_bytes = 1;
  bool big_endian = false;
  bool fortran_order = false;
  std::vector<std::int64_t> axes{};

  std::int64_t items() const { return axes.front(); }
  std::int64_t item_size() const;
  /// Such as "(10000, 28, 28)".
  std::string axes_text() const;
  /// The value of one stored element.
  double number(const char* element) const;
};

bool starts_like_array(std::string_view head);

/// `head` holds the first ArrayHeader::max_bytes of a file, or all of it. Throws ImageFault.
ArrayHeader parse_array_header(std::string_view head);

}  // namespace millrace::bnn::detail
