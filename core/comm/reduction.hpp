#pragma once

#include <cstdint>
#include <type_traits>

namespace millrace {

/// Integer sums and products wrap around; min and max return NaN if any input is NaN; bit operations need integers.
enum class ReduceOp : std::uint8_t { sum, product, min, max, bit_and, bit_or, bit_xor };

namespace detail {

enum class NumberType : std::uint8_t { int8, uint8, int16, uint16, int32, uint32, int64, uint64, float32, float64 };

template <class T>
constexpr NumberType number_type() {
  static_assert((std::is_integral_v<T> && !std::is_same_v<T, bool> && sizeof(T) <= 8) || std::is_same_v<T, float> ||
                    std::is_same_v<T, double>,
                "reductions take integers, float and double");
  constexpr bool is_signed = std::is_signed_v<T>;
  if constexpr (std::is_floating_point_v<T>) {
    return sizeof(T) == 4 ? NumberType::float32 : NumberType::float64;
  } else if constexpr (sizeof(T) == 1) {
    return is_signed ? NumberType::int8 : NumberType::uint8;
  } else if constexpr (sizeof(T) == 2) {
    return is_signed ? NumberType::int16 : NumberType::uint16;
  } else if constexpr (sizeof(T) == 4) {
    return is_signed ? NumberType::int32 : NumberType::uint32;
  } else {
    return is_signed ? NumberType::int64 : NumberType::uint64;
  }
}

/// What an operation makes of two numbers, on the host and in kernels.
template <class T>
constexpr T combined(ReduceOp op, T a, T b) {
  if (op == ReduceOp::min || op == ReduceOp::max) {
    const bool take_b = op == ReduceOp::min ? b < a : a < b;
    return take_b || b != b ? b : a;  // NOLINT(misc-redundant-expression): true of a NaN
  }
  if constexpr (std::is_floating_point_v<T>) {
    return op == ReduceOp::sum ? a + b : a * b;
  } else {
    // Unsigned and at least as wide as int, so that overflow wraps.
    using Wide = std::make_unsigned_t<std::common_type_t<T, unsigned>>;
    const auto x = static_cast<Wide>(static_cast<std::make_unsigned_t<T>>(a));
    const auto y = static_cast<Wide>(static_cast<std::make_unsigned_t<T>>(b));
    if (op == ReduceOp::sum) return static_cast<T>(x + y);
    if (op == ReduceOp::product) return static_cast<T>(x * y);
    if (op == ReduceOp::bit_and) return static_cast<T>(x & y);
    return static_cast<T>(op == ReduceOp::bit_or ? x | y : x ^ y);
  }
}

}  // namespace detail
}  // namespace millrace
