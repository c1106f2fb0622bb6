#pragma once

#include <cmath>
#include <cstdint>
#include <limits>

namespace millrace::bnn::detail {

/// The value of an IEEE 754 binary16 number.
inline double from_half(std::uint16_t bits) {
  const int exponent = bits >> 10 & 31, fraction = bits & 1023;
  double size = exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(fraction + 1024, exponent - 25);
  if (exponent == 31) size = fraction == 0 ? HUGE_VAL : std::numeric_limits<double>::quiet_NaN();
  return bits >> 15 != 0 ? -size : size;
}

}  // namespace millrace::bnn::detail
