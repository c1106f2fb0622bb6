#pragma once

#include <cstdint>

namespace millrace {

/// What a region spends its time on. --profile adds each up apart.
enum class Activity : std::uint8_t { compute, communication, copy, output };

/// The roof that a region's operations are held against.
enum class Arithmetic : std::uint8_t { float32, float64, bits };

/// The least work that the method needs for one pass through a region, on this rank: no padding, no recomputation.
struct Work {
  double operations = 0;  ///< A multiply-add counts 2, of reals or of bits.
  double bytes = 0;       ///< Each input read once and each output written once.
  Arithmetic arithmetic = Arithmetic::float32;
  Activity activity = Activity::compute;

  template <class Real>
  static constexpr Work flops(double count, double bytes) {
    return {count, bytes, sizeof(Real) == sizeof(double) ? Arithmetic::float64 : Arithmetic::float32};
  }
  static constexpr Work bit_operations(double count, double bytes) { return {count, bytes, Arithmetic::bits}; }
  static constexpr Work communication(double bytes = 0) {
    return {.bytes = bytes, .activity = Activity::communication};
  }
  static constexpr Work copy(double bytes = 0) { return {.bytes = bytes, .activity = Activity::copy}; }
  static constexpr Work output(double bytes = 0) { return {.bytes = bytes, .activity = Activity::output}; }
};

}  // namespace millrace
